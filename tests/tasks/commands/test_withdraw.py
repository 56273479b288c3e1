"""The `withdraw` and `restore` commands."""

from datetime import datetime, timedelta

import pytest

import flows
from tests.support.site_fixture import NOON, TODAY

HOUR = timedelta(hours=1)
SHAPES_TOML = (
    "zones.all = [[0, 0], [768, 0], [768, 432], [0, 432]]\nlines.door = [[400, 0], [400, 432]]"
)
NOON_HOUR_OPTIONS = {"camera": "gate", "first": NOON, "last": NOON + HOUR}
# One row for each table, with its number of non-null values from 12:00 to 13:00.
NOON_VALUE_COUNTS_SQL = " UNION ALL ".join(
    f"SELECT count({column}) AS n FROM {table} WHERE hour(time) = 12"
    for table, column in {
        "counts": "people_raw",
        "summary": "people_peak",
        "zone_summary": "person_seconds",
        "crossings": "forward",
    }.items()
)
WITHDRAWN_MINUTE_COUNT_SQL = "SELECT count(*) FROM summary WHERE flags = 'withdrawn'"


def publish_recordings(site):
    site.write_site_file(camera_toml=SHAPES_TOML)
    site.add_recordings(0, 1)
    site.add_recordings(2, start=NOON + HOUR)
    site.run_nightly()


@pytest.fixture
def site(prepared_site_factory):
    """Return a site with published counts in the hours from 12:00 and from 13:00."""
    return prepared_site_factory(publish_recordings)


def test_withdraw_nulls_counts_restore_reinstates_them_and_both_log_restatements(site):
    original_tables = site.read_tables()
    total_sql = "SELECT sum(person_seconds) FROM summary"
    total_person_seconds = site.query_single_row(total_sql)
    remaining_person_seconds = site.query_single_row(f"{total_sql} WHERE hour(time) = 13")

    flows.withdraw(site.site_file, reason="=a window cleaner", **NOON_HOUR_OPTIONS)
    assert site.query_rows(NOON_VALUE_COUNTS_SQL) == [{"n": 0}] * 4
    assert site.query_single_row(WITHDRAWN_MINUTE_COUNT_SQL) == 60
    heat_person_seconds = site.query_single_row("SELECT sum(person_seconds) FROM heat")
    assert heat_person_seconds == pytest.approx(remaining_person_seconds, rel=0.02)
    restatement = site.query_single_row(
        "SELECT cause, reason, old_person_seconds, new_person_seconds FROM restatements"
    )
    assert restatement == (
        "withdraw",
        f"{NOON:%F} 12:00 to {NOON:%F} 13:00: =a window cleaner",
        pytest.approx(total_person_seconds),
        remaining_person_seconds,
    )

    flows.restore(site.site_file, **NOON_HOUR_OPTIONS)
    assert site.read_tables() == original_tables
    causes = site.query_single_row("SELECT list(cause ORDER BY time) FROM restatements")
    assert causes == ["withdraw", "restore"]


def test_withdrawal_persists_through_late_footage_recount_and_redo(site):
    flows.withdraw(site.site_file, reason="fog", **NOON_HOUR_OPTIONS)
    site.add_recordings(2)
    site.write_site_file(camera_toml=SHAPES_TOML, weights="b.json")
    site.run_nightly()
    flows.recount(site.site_file)
    site.run_nightly(redo=True)
    assert site.query_rows(NOON_VALUE_COUNTS_SQL) == [{"n": 0}] * 4
    flows.restore(site.site_file, **NOON_HOUR_OPTIONS)
    assert site.read_tables() == site.compute_reference_tables()


def test_date_withdraws_the_whole_local_day_which_can_be_partially_restored(site):
    flows.withdraw(site.site_file, camera="gate", first=NOON.date(), reason="fog")
    redundant_result = flows.withdraw(site.site_file, reason="fog", **NOON_HOUR_OPTIONS)
    assert "withdrawn already" in redundant_result.notes[0]
    flows.restore(site.site_file, **NOON_HOUR_OPTIONS)
    assert site.query_single_row(WITHDRAWN_MINUTE_COUNT_SQL) == 23 * 60
    assert site.query_single_row("SELECT count(people), count(*) FROM counts") == (56, 84)


def test_withdrawn_days_are_exempt_from_min_coverage(site):
    site.write_site_file(camera_toml=SHAPES_TOML, min_coverage=0.5)
    with pytest.raises(flows.RunFailedError, match="coverage"):
        site.run_nightly()
    flows.withdraw(
        site.site_file, camera="gate", first=NOON.date(), last=TODAY.date(), reason="dead"
    )
    assert site.run_nightly().problems == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"reason": " "}, "give a reason"),
        ({"camera": "gat"}, "did you mean 'gate'"),
        ({"last": NOON - HOUR}, "not after the start"),
        ({"first": datetime(2001, 1, 1)}, "at most 366 days"),
        ({"last": TODAY + timedelta(days=3)}, "after today"),
    ],
)
def test_invalid_withdrawal_is_rejected_and_changes_no_table(site, overrides, message):
    original_tables = site.read_tables()
    options = NOON_HOUR_OPTIONS | {"reason": "fog"} | overrides
    with pytest.raises(flows.InputError, match=message):
        flows.withdraw(site.site_file, **options)
    assert site.read_tables() == original_tables
