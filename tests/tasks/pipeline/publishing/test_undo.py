"""`recount --undo`, which restores the rows that each segment's last recount replaced."""

import re
from datetime import timedelta

import pytest

import flows
from tests.support.site_fixture import NOON, encode_video_segment, write_recording
from tests.support.two_door_site import (
    CAMERAS,
    FIRST_NOON,
    count_two_door_site,
    write_two_door_site,
)

pytestmark = pytest.mark.usefixtures("without_reports")

VIEWS_SQL = "SELECT DISTINCT camera, date, weights_id FROM tallies ORDER BY ALL"


@pytest.fixture
def site(prepared_site_factory):
    return prepared_site_factory(count_two_door_site)


def recount_with(site, **site_changes):
    write_two_door_site(site, **site_changes)
    flows.recount(site.site_file)


def test_undo_restores_every_table_and_is_logged(site):
    old_tables, old_views = site.read_tables(), site.query_rows(VIEWS_SQL)
    old_visitors = site.query_rows("FROM place_daily")
    recount_with(site, weights="b.json", door_x=300, extra_toml="lines.b = [[9, 0], [9, 99]]")
    flows.prune(site.site_file, delete=True)
    (site.directory / "b.json").unlink()
    assert site.query_rows("FROM place_daily") != old_visitors

    result = flows.recount(site.site_file, undo=True)
    assert site.read_tables() == old_tables
    assert site.query_rows("FROM place_daily") == old_visitors
    assert site.query_rows(VIEWS_SQL) == old_views
    assert [row[2] for row in result.restatements.rows] == ["undo"] * 4
    recount, undo = site.query_rows(
        f"FROM restatements WHERE camera = 'gate' AND date = '{NOON.date()}' ORDER BY time"
    )
    for column in ("weights", "person_seconds", "crossings"):
        assert undo[f"new_{column}"] == recount[f"old_{column}"] != undo[f"old_{column}"]
    assert not list(site.store.glob("undo/**/*.parquet"))


def test_undo_reverses_only_the_last_recount_that_changed_rows_and_is_idempotent(site):
    recount_with(site, weights="b.json")
    expected_tables = site.read_tables()
    recount_with(site, weights="b.json", door_x=300)
    recount_with(site, weights="b.json", door_x=300)
    assert len(list(site.store.glob("undo/**/*.parquet"))) == 4
    flows.recount(site.site_file, undo=True)
    result = flows.recount(site.site_file, undo=True)
    assert site.read_tables() == expected_tables
    assert "gate: there is no recount to undo on those days" in result.notes


def test_undo_is_limited_to_the_camera_and_days(site):
    old_tables = site.read_tables()
    recount_with(site, weights="b.json")
    new_tables = site.read_tables()
    flows.recount(site.site_file, camera="gate", first=NOON.date(), last=NOON.date(), undo=True)
    assert site.read_tables() == new_tables | {
        path: table for path, table in old_tables.items() if f"gate/date={NOON.date()}" in path
    }


def test_undo_needs_no_points_and_survives_a_camera_rename(site):
    old_tables = site.read_tables()
    recount_with(site, weights="b.json")
    flows.prune(site.site_file, points_older_than=0, delete=True)
    site_text = site.site_file.read_text()
    flows.rename("gate", "street", store=site.site_file)
    site.site_file.write_text(re.sub(r"\bgate\b", "street", site_text))
    flows.recount(site.site_file, undo=True)
    assert site.read_tables() == {
        path.replace("gate", "street"): table for path, table in old_tables.items()
    }


def test_undo_keeps_footage_and_withdrawals_that_came_after_the_recount(site):
    old_counts = site.query_rows(f"FROM counts WHERE date = '{NOON.date()}' ORDER BY ALL")
    recount_with(site, weights="b.json")
    site.add_recordings(2)
    site.run_nightly()
    for camera in CAMERAS:
        flows.withdraw(
            site.site_file,
            camera=camera,
            first=FIRST_NOON.date(),
            last=FIRST_NOON.date(),
            reason="test",
        )
    new_counts = site.query_rows("FROM counts WHERE camera = 'gate' AND source LIKE '%00.08.mp4'")
    flows.recount(site.site_file, undo=True)
    counts = site.query_rows("FROM counts WHERE people IS NOT NULL")
    assert len(counts) == len(old_counts) + len(new_counts) > len(old_counts)
    assert all(row in counts for row in [*old_counts, *new_counts])


def test_undo_restores_footage_across_midnight_and_assumed_uptime(site_fixture):
    site_fixture.add_recordings(0, 1, start=NOON - timedelta(hours=12, seconds=3))
    site_fixture.run_nightly()
    old_tables = site_fixture.read_tables()
    site_fixture.write_site_file(camera_toml="records = 'motion'", weights="b.json")
    flows.recount(site_fixture.site_file)
    assert site_fixture.query_single_row("SELECT sum(observed_seconds) FROM summary") > 3600
    flows.recount(site_fixture.site_file, undo=True)
    assert site_fixture.read_tables() == old_tables


def count_again_at_another_rate(site):
    write_two_door_site(site, weights="b.json", extra_toml="rate = 2")
    site.run_nightly(camera="gate", redo=True)


def move_recordings(site):
    for start in (FIRST_NOON, NOON):
        directory = site.get_recording_path(start).parent
        target = site.get_recording_path(start + timedelta(hours=1)).parent
        target.parent.mkdir()
        directory.rename(target)
    site.run_nightly(camera="gate")


def damage_retained_rows(site):
    for path in site.store.glob("undo/camera=gate/*/*.parquet"):
        path.write_bytes(b"damaged")


def lose_manifests_and_series(site):
    for directory in ("ledger", "series"):
        for path in site.store.glob(f"{directory}/camera=gate/date=*/*"):
            path.unlink()
    flows.repair(site.site_file)


@pytest.mark.parametrize(
    ("disturb", "expected_reason"),
    [
        (count_again_at_another_rate, "has been counted again since"),
        (move_recordings, "has moved in time since"),
        (damage_retained_rows, "is damaged or missing"),
        (lose_manifests_and_series, "were not kept"),
    ],
)
def test_undo_names_the_days_that_it_cannot_restore_and_restores_others(
    site, disturb, expected_reason
):
    old_tables = site.read_tables()
    recount_with(site, weights="b.json")
    disturb(site)
    expected_tables = {
        path: table if "camera=gate" in path else old_tables[path]
        for path, table in site.read_tables().items()
    }
    with pytest.raises(flows.RunFailedError) as exc_info:
        flows.recount(site.site_file, undo=True)
    (problem,) = exc_info.value.result.problems
    assert problem.startswith(f"gate: the recount of {FIRST_NOON.date()}, {NOON.date()} cannot")
    assert expected_reason in problem
    assert site.read_tables() == expected_tables


def test_undo_without_a_site_file_restores_an_undated_recording(site_fixture):
    video_path = write_recording(site_fixture.directory / "clip.mp4", encode_video_segment(0))
    flows.count(video_path, weights="a.json", store="store")
    old_tables = site_fixture.read_tables()
    flows.recount(camera="clip", weights="b.json", store="store")
    assert site_fixture.read_tables() != old_tables
    flows.recount(camera="clip", store="store", undo=True)
    assert site_fixture.read_tables() == old_tables


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({}, "--undo needs a site file or --camera"),
        ({"camera": "gate", "weights": "a.json"}, "--weights does not apply with --undo"),
        ({"camera": "gate"}, "a site file counts camera gate"),
    ],
)
def test_undo_rejects_invalid_arguments(site, options, expected_message):
    with pytest.raises(flows.InputError, match=expected_message):
        flows.recount(store="store", undo=True, **options)
