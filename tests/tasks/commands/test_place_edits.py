"""The log of site file edits that alter past place figures."""

import shutil
from datetime import date, datetime, timedelta
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import pytest

import flows
from tasks.commands.rollup_refresh import refresh_rollups
from tasks.config.site import Site
from tasks.store.sites.records import read_site_record
from tasks.store.store import Store
from tests.support.fault_injection import corrupt_store_files, kill_after_file_changes
from tests.support.shop_site import (
    HALF_HOUR_STAYS,
    MONDAY,
    ONE_ENTRANCE_TOML,
    TIMEZONE,
    TWO_ENTRANCES_TOML,
    configure_shop,
    publish_days,
)
from tests.support.synthetic_days import make_line_series, make_pulse

pytestmark = pytest.mark.usefixtures("without_reports")

TUESDAY = date(2026, 3, 3)
OLD_HOURS_TOML = 'hours = "10:00-18:00"'
OLD_PLACE_TOML = f"{ONE_ENTRANCE_TOML}\n{OLD_HOURS_TOML}"
LATER_OPENING_TOML = f'{ONE_ENTRANCE_TOML}\nhours = "11:00-18:00"'
LATER_OPENING_ROWS = [("hours", MONDAY, 240, 120), ("hours", TUESDAY, 240, 120)]


def publish_shop(site):
    """Publish two days with 240 visitors at `front`, and 60 in and 30 out at `side`."""
    configure_shop(site, OLD_PLACE_TOML)
    publish_days(site, [MONDAY, TUESDAY], HALF_HOUR_STAYS)
    side_series = make_line_series(make_pulse("14:00", "14:30"), make_pulse("13:00", "14:00"))
    publish_days(site, [MONDAY, TUESDAY], side_series, camera="side")
    refresh_site(site)


@pytest.fixture
def shop(prepared_site_factory):
    return prepared_site_factory(publish_shop)


def refresh_site(site):
    return refresh_rollups(Store.open_location(site.store), Site(site.site_file), [])


def run_nightly(site):
    """Return the result of a nightly run, which fails here because no camera has footage."""
    with pytest.raises(flows.RunFailedError) as exc_info:
        site.run_nightly(first=MONDAY, last=MONDAY)
    return exc_info.value.result


def query_log(site, total="visitors_in"):
    sql = f"SELECT cause, date, old_{total}, new_{total} FROM place_restatements ORDER BY time, 2"
    return [tuple(row.values()) for row in flows.query(sql, store=site.store).to_pylist()]


def test_undated_change_of_hours_is_logged_and_reported_once(shop):
    configure_shop(shop, LATER_OPENING_TOML)
    (preview_note,) = [note for note in flows.preview(shop.site_file).notes if "restates" in note]
    assert query_log(shop) == []

    (warning,) = run_nightly(shop).warnings
    assert warning == preview_note
    assert "hours: mon-sun 10:00-18:00 -> mon-sun 11:00-18:00" in warning
    assert "2 past days, 2026-03-02 to 2026-03-03: visitors 480 -> 240" in warning
    assert "`hours_from = {" in warning
    assert run_nightly(shop).warnings == []
    assert query_log(shop) == LATER_OPENING_ROWS
    stored_rows = duckdb.sql(f"FROM '{shop.store}/place_restatements/*/*.parquet'")
    assert stored_rows.select("place, new_visitors_in").fetchall() == [("shop", 120)] * 2


@pytest.mark.parametrize(
    ("place_toml", "total", "expected_values"),
    [
        (f"{OLD_PLACE_TOML}\nclosed = [{TUESDAY}]", "visitors_in", [("closed", 240, None)]),
        (
            f"{OLD_PLACE_TOML}\nhours_on.{TUESDAY} = '09:00-11:00'",
            "visitors_in",
            [("hours_on", 240, 120)],
        ),
        (
            f"{OLD_PLACE_TOML}\nhours_from.{TUESDAY} = '11:30-18:00'",
            "visitors_in",
            [("hours_from", 240, 60)],
        ),
        (f"{TWO_ENTRANCES_TOML}\n{OLD_HOURS_TOML}", "visitors_in", [("entrances", 240, 300)] * 2),
        (
            f"entrances = 'front.door:backward'\n{OLD_HOURS_TOML}",
            "inside_peak",
            [("entrances", 60, 0)] * 2,
        ),
        # More than 59 are inside from the end of minute 10:29 to the end of 11:59.
        (f"{OLD_PLACE_TOML}\ncapacity = 59", "over_capacity_minutes", [("capacity", 0, 91)] * 2),
        (f"{OLD_PLACE_TOML}\ncapacity = 500", "visitors_in", []),
        (f"{OLD_PLACE_TOML}\ndisplay_name = 'Shop'\nclosed = [2020-01-01]", "visitors_in", []),
    ],
)
def test_edit_is_logged_for_the_days_that_it_changes(shop, place_toml, total, expected_values):
    configure_shop(shop, place_toml)
    refresh_site(shop)
    assert [(cause, *totals) for cause, _, *totals in query_log(shop, total)] == expected_values


def test_removed_place_is_logged_and_printed_by_any_publishing_command(shop):
    shop.site_file.write_text(shop.site_file.read_text().partition("[places")[0])
    (warning,) = flows.repair(shop.site_file).warnings
    assert "put the place back" in warning
    assert query_log(shop) == [("removed", MONDAY, 240, None), ("removed", TUESDAY, 240, None)]
    assert flows.repair(shop.site_file).warnings == []
    assert run_nightly(shop).warnings == [warning]  # Only this command notifies.


def test_change_dated_from_the_day_of_the_last_run_restates_nothing(shop):
    record_path = next((shop.store / "sites").iterdir())
    record = read_site_record(Store.open_location(shop.store), Site(shop.site_file))
    assert record.refresh_date >= datetime.now(ZoneInfo(TIMEZONE)).date() - timedelta(1)
    record_path.write_text(record.replace(refresh_date=TUESDAY).model_dump_json())
    configure_shop(shop, f"{OLD_PLACE_TOML}\nhours_from.{TUESDAY} = '11:00-18:00'")
    assert refresh_site(shop).restatements == []
    assert shop.query_single_row("SELECT list(visitors_in ORDER BY date) FROM place_daily") == [
        pytest.approx(240),
        pytest.approx(120),
    ]


def test_report_names_an_edit_of_its_last_day(shop):
    configure_shop(shop, LATER_OPENING_TOML)
    refresh_site(shop)
    message = "2 earlier days. They had 480 visitors, and now have 240."
    assert message in Path(flows.report(shop.site_file)).read_text()
    assert message not in Path(flows.report(shop.site_file, first=MONDAY, last=MONDAY)).read_text()


def test_following_the_remedy_restores_the_past(shop):
    configure_shop(shop, LATER_OPENING_TOML)
    refresh_site(shop)
    configure_shop(shop, f"{OLD_PLACE_TOML}\nhours_from.2026-04-01 = '11:00-18:00'")
    refresh_site(shop)
    assert [row[2:] for row in query_log(shop)] == [(240, 120)] * 2 + [(120, 240)] * 2


def test_old_totals_survive_a_recount_that_replaces_the_entrance(shop):
    configure_shop(shop, OLD_PLACE_TOML)
    shop.site_file.write_text(shop.site_file.read_text().replace("door", "gate"))
    series = make_line_series(make_pulse("10:00", "11:00"), make_pulse("11:00", "12:00"), "gate")
    publish_days(shop, [MONDAY, TUESDAY], series)
    refresh_site(shop)
    assert [row[2:] for row in query_log(shop)] == [(240, 60)] * 2


@pytest.mark.parametrize("is_moved", [False, True])
def test_edit_is_logged_exactly_once_whenever_a_run_is_killed(shop, tmp_path, is_moved):
    configure_shop(shop, LATER_OPENING_TOML)
    if is_moved:
        shop.site_file = shop.site_file.rename(shop.directory / "moved.toml")
    snapshot = shutil.copytree(shop.store, tmp_path / "snapshot")
    for change_count in count():
        shutil.rmtree(shop.store)
        shutil.copytree(snapshot, shop.store)
        with kill_after_file_changes(change_count):
            refresh_site(shop)
        is_log_written = (shop.store / "place_restatements").exists()
        sql = "SELECT round(sum(visitors_in)) FROM place_daily"
        visitor_count = flows.query(sql, store=shop.store)[0][0].as_py()
        assert (visitor_count, query_log(shop)) in [(480, []), (240, LATER_OPENING_ROWS)]

        shutil.rmtree(shop.store / "_locks")  # The killed run's process is still alive.
        refresh_site(shop)
        assert query_log(shop) == LATER_OPENING_ROWS
        record = read_site_record(Store.open_location(shop.store), Site(shop.site_file))
        assert len(record.pending_restatements) == 1
        if is_log_written:
            break


def test_repair_names_a_corrupt_log_file_and_makes_the_table_readable(shop):
    configure_shop(shop, LATER_OPENING_TOML)
    run_nightly(shop)
    corrupt_store_files(shop.store, "place_restatements")
    with pytest.raises(flows.PeoplecountError, match="is damaged"):
        query_log(shop)
    assert "These files are damaged" in Path(flows.report(shop.site_file)).read_text()
    with pytest.raises(flows.RunFailedError, match="rows of place_restatements are lost"):
        flows.repair(shop.site_file)
    assert query_log(shop) == []
