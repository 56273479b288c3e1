"""A renamed line or zone keeps its history, and its place keeps its visitors."""

import json

import pytest

import flows
from tests.support import fault_injection
from tests.support.detector import patch_detector
from tests.support.door_site import (
    ZONE_POLYGON,
    add_door_clip,
    get_day_time,
    query_visitors,
    write_door_site,
)
from tests.support.inputs.door_clips import HOME, REAIMED

pytestmark = pytest.mark.usefixtures("without_reports")

SECOND_LINE_TOML = "lines.second = [[100, 200], [100, 432]]"
LINES_SQL = (
    "SELECT line, list(round(forward) ORDER BY date) AS counts FROM line_daily "
    "WHERE forward > 0.5 GROUP BY line"
)


def count_first_day(site):
    write_door_site(
        site, extra_toml=f"zones.porch = {ZONE_POLYGON}\n{SECOND_LINE_TOML}", weights="a.json"
    )
    add_door_clip(site, 0)
    site.run_nightly()


@pytest.fixture
def site(prepared_site_factory):
    with patch_detector():
        yield prepared_site_factory(count_first_day)


def query_line_counts(site):
    return {row["line"]: row["counts"] for row in site.query_rows(LINES_SQL)}


@pytest.mark.parametrize("shift_x", [0, 15], ids=["renamed", "also moved"])
def test_rename_in_the_site_file_carries_the_history(site, shift_x):
    zone_sql = "SELECT sum(person_seconds) FROM zone_daily WHERE zone = '{}'"
    zone_seconds = site.query_single_row(zone_sql.format("porch"))
    line = [[x + shift_x, y] for x, y in HOME.get_door_line()]
    write_door_site(site, line, "front", f"zones.step = {ZONE_POLYGON}", weights="a.json")
    assert query_visitors(site) == [3]  # No run has seen the new name yet.
    result = site.run_nightly()
    assert any("renamed line door to front, zone porch to step" in note for note in result.notes)
    assert result.place_restatements == []
    assert site.query_single_row(zone_sql.format("step")) == zone_seconds
    add_door_clip(site, 1)
    site.run_nightly()
    assert query_line_counts(site) == {"front": [3, 3]}
    assert query_visitors(site) == [3, 3]
    assert site.query_rows("FROM restatements") == []

    expected_tables = site.read_tables()
    fault_injection.corrupt_store_files(site.store, "series", "crossings", mode="removed")
    flows.repair(site.site_file)
    assert site.read_tables() == expected_tables


def test_line_elsewhere_under_another_name_takes_no_history(site):
    write_door_site(site, [[600, 200], [600, 432]], "till", weights="a.json")
    with pytest.raises(flows.RunFailedError, match="not drawn on that footage"):
        site.run_nightly()
    assert query_line_counts(site) == {"door": [3]}
    assert query_visitors(site) == [None]


@pytest.mark.parametrize("file_change_count", [4, 7, 10, 1000])
def test_rename_command_carries_the_history_and_can_be_repeated(site, file_change_count):
    with fault_injection.shorten_lease_timeout():
        with fault_injection.kill_after_file_changes(file_change_count):
            flows.rename("gate.door", "gate.front", store=site.site_file)
        flows.rename("gate.door", "front", store=site.site_file)
    assert query_line_counts(site) == {"front": [3]}
    assert query_visitors(site) == [3]  # The site file still has the old name.
    stored_sql = "SELECT round(sum(visitors_in)) AS visitors FROM place_daily"
    assert flows.query(stored_sql, store=site.store).to_pylist() == [{"visitors": 3}]


@pytest.mark.parametrize(
    ("old_name", "new_name", "expected_message"),
    [
        ("gate.dor", "front", "did you mean 'door'"),
        ("gat.door", "front", "did you mean 'gate'"),
        ("gate.door", "gate.second", "both were counted on"),
        ("gate.door", "gate.", "another name"),
    ],
)
def test_rename_command_rejects_a_mistake_and_changes_nothing(
    site, old_name, new_name, expected_message
):
    expected_tables = site.read_tables()
    with pytest.raises(flows.InputError, match=expected_message):
        flows.rename(old_name, new_name, store=site.site_file)
    assert site.read_tables() == expected_tables


@pytest.mark.parametrize(
    ("later_pose", "entrance_names"),
    [(HOME, ["door"]), (HOME, ["front"]), (REAIMED, ["door", "front"])],
)
def test_line_with_another_name_in_a_later_view_is_the_same_door(site, later_pose, entrance_names):
    entrances = [f"gate.{name}:forward" for name in entrance_names]
    site.write_site_file(
        f"[places.shop]\nentrances = {entrances}",
        f"lines.door = {HOME.get_door_line()}\n[[cameras.gate.views]]\n"
        f"from = {get_day_time(1).date()}\nlines.front = {later_pose.get_door_line()}",
    )
    add_door_clip(site, 1, later_pose)
    assert site.run_nightly().problems == []
    assert query_visitors(site) == [3, 3]


def test_renamed_line_keeps_its_clicker_factor(site):
    weights = json.loads((site.directory / "a.json").read_text()) | {"line_factors": {"door": 2}}
    (site.directory / "a.json").write_text(json.dumps(weights))
    flows.recount(site.site_file)
    write_door_site(site, name="front", weights="a.json")
    add_door_clip(site, 1)
    site.run_nightly()
    assert query_visitors(site) == [6, 6]
    flows.recount(site.site_file, undo=True)
    assert query_line_counts(site) == {"front": [3, 6]}


def test_renamed_camera_keeps_the_files_of_the_setup_page(site):
    (site.directory / "gate.anchors.json").write_text("{}")
    flows.rename("gate", "street", store=site.site_file)
    assert [path.name for path in site.directory.glob("*.anchors.json")] == ["street.anchors.json"]


def test_rename_to_the_name_of_a_deleted_line_counts_no_day_twice(site):
    second_toml = "lines.second = [[370, 200], [370, 432]]"
    write_door_site(site, extra_toml=second_toml, weights="a.json")
    flows.recount(site.site_file)
    write_door_site(site, weights="a.json")
    site.run_nightly()
    write_door_site(site, name="second", weights="a.json")
    assert any("did not rename line door" in note for note in site.run_nightly().notes)
    assert query_visitors(site) == [3]


def test_rename_command_carries_the_history_of_a_zone(site):
    zone_sql = "SELECT list(zone), sum(person_seconds) FROM zone_daily WHERE person_seconds > 0"
    _, expected_seconds = site.query_single_row(zone_sql)
    flows.rename("gate.porch", "gate.step", store=site.site_file)
    assert site.query_single_row(zone_sql) == (["step"], expected_seconds)
