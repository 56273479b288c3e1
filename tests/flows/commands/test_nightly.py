"""`nightly` and the commands that maintain a site, through the Python API."""

import shutil
from datetime import UTC, date, datetime, timedelta

import pytest
from prefect.client.orchestration import get_client

import flows
from tasks.store.cameras import lease_camera, update_camera_record
from tasks.store.store import Store
from tests.support.site_fixture import (
    NOON,
    SEGMENT_SECONDS,
    TODAY,
    encode_video_segment,
    write_recording,
)


def test_nightly_publishes_every_minute_and_rerun_reads_and_writes_nothing(
    site_fixture, install_read_spy
):
    def read_modification_times():
        return {path: path.stat().st_mtime_ns for path in site_fixture.store.rglob("*.parquet")}

    site_fixture.write_site_file(cameras=["gate", "yard"])
    site_fixture.add_recordings(0, 1, 2)
    site_fixture.add_recordings(0, camera="yard")
    camera_results = site_fixture.run_nightly().cameras
    frame_counts = [(result.camera, result.frames) for result in camera_results]
    assert frame_counts == [("gate", 84), ("yard", 28)]
    minutes_sql = (
        "SELECT count(*), count(people_mean), round(sum(observed_seconds)) FROM summary "
        "WHERE camera = 'gate'"
    )
    assert site_fixture.query_single_row(minutes_sql) == (3 * 1440, 1, 12)

    modification_times = read_modification_times()
    with install_read_spy() as read_spy:
        site_fixture.run_nightly()
    assert read_spy.recording_urls == set()
    assert read_modification_times() == modification_times


def test_late_recording_adds_rows_without_restatement_and_reads_only_its_neighbours(
    site_fixture, install_read_spy
):
    neighbour_paths = site_fixture.add_recordings(0, 2)
    site_fixture.add_recordings(3, start=NOON + timedelta(hours=1))
    site_fixture.run_nightly()
    late_paths = site_fixture.add_recordings(1)
    rows_before = site_fixture.query_rows("FROM counts ORDER BY time")

    with install_read_spy() as read_spy:
        site_fixture.run_nightly()
    assert read_spy.recording_urls == set(map(str, neighbour_paths + late_paths))
    old_rows_sql = "FROM counts WHERE source NOT LIKE '%04.mp4' ORDER BY time"
    assert site_fixture.query_rows(old_rows_sql) == rows_before
    row_counts_sql = "SELECT count(*), (SELECT count(*) FROM restatements) FROM counts"
    assert site_fixture.query_single_row(row_counts_sql) == (112, 0)

    site_fixture.run_nightly(redo=True)
    assert site_fixture.read_tables() == site_fixture.compute_reference_tables()


def test_footage_across_midnight_is_smoothed_as_one_stream(site_fixture):
    start = NOON + timedelta(hours=12, seconds=-6)
    site_fixture.add_recordings(0, 1, 2, start=start)
    site_fixture.run_nightly()
    rows_per_day = site_fixture.query_rows("SELECT count(*) AS n FROM counts GROUP BY date")
    assert rows_per_day == [{"n": 42}] * 2
    people_sql = "SELECT list(people ORDER BY time) FROM counts"
    counts_across_midnight = site_fixture.query_single_row(people_sql)

    site_fixture.write_site_file(store="one-day", timezone="Europe/Berlin")
    site_fixture.run_nightly()
    assert counts_across_midnight == site_fixture.query_single_row(people_sql)


@pytest.mark.parametrize(("day", "hour_count"), [(date(2025, 3, 30), 23), (date(2025, 10, 26), 25)])
def test_days_follow_site_time_zone_across_dst_transitions(site_fixture, day, hour_count):
    site_fixture.write_site_file(timezone="Europe/Berlin")
    utc_midnight = datetime(day.year, day.month, day.day, tzinfo=UTC)
    for offset_hours in (-0.5, 0.5, 1.5):
        site_fixture.add_recordings(0, start=utc_midnight + timedelta(hours=offset_hours))
    site_fixture.run_nightly(first=day, last=day)

    minutes_sql = "SELECT count(*), count(DISTINCT time), count(people_mean) FROM summary"
    assert site_fixture.query_single_row(minutes_sql) == (60 * hour_count, 60 * hour_count, 3)
    hours_sql = "SELECT count(*), count(people_mean) FROM hourly"
    assert site_fixture.query_single_row(hours_sql) == (hour_count, 3)
    counted_local_hours = site_fixture.query_single_row(
        "SELECT list(hour(local_time) ORDER BY time) FROM summary WHERE people_mean IS NOT NULL"
    )
    assert counted_local_hours == ([0, 1, 3] if hour_count == 23 else [1, 2, 2])


def test_days_since_last_run_are_backfilled_beyond_lookback_days(site_fixture):
    site_fixture.write_site_file("lookback_days = 2")
    site_fixture.add_recordings(0)
    site_fixture.run_nightly()
    with lease_camera(Store.open_location(site_fixture.store), "gate") as camera_store:
        update_camera_record(camera_store, counted_through=(NOON - timedelta(days=10)).date())
    site_fixture.add_recordings(1, start=NOON - timedelta(days=9))
    site_fixture.add_recordings(1, start=NOON - timedelta(days=14))
    site_fixture.run_nightly()
    assert site_fixture.query_single_row("SELECT count(DISTINCT date) FROM counts") == 2


def test_recording_still_being_written_is_deferred_to_next_run(site_fixture):
    site_fixture.add_recordings(0)
    path = site_fixture.get_recording_path(NOON + timedelta(seconds=SEGMENT_SECONDS))
    write_recording(path, encode_video_segment(1)[:9000], age_seconds=3)
    assert "still being written" in site_fixture.run_nightly().notes[0]

    write_recording(path, encode_video_segment(1))
    site_fixture.run_nightly()
    assert site_fixture.query_single_row("SELECT count(*) FROM counts") == 56


def test_footage_moved_to_another_mount_is_not_extracted_again(site_fixture):
    site_fixture.add_recordings(0, 1)
    site_fixture.run_nightly()
    tables_before = site_fixture.read_tables()
    shutil.copytree(site_fixture.directory / "nas", site_fixture.directory / "new/mount")
    shutil.rmtree(site_fixture.directory / "nas")
    site_fixture.write_site_file(footage="new")
    assert site_fixture.run_nightly().cameras[0].frames == 0
    assert site_fixture.read_tables() == tables_before


def test_missing_footage_and_clock_reset_fail_run_and_are_reported(site_fixture):
    site_fixture.write_site_file(cameras=["gate", "yard"], min_coverage=0.5)
    site_fixture.add_recordings(0)
    write_recording(site_fixture.get_recording_path(datetime(2000, 1, 1)), encode_video_segment(0))
    with pytest.raises(flows.RunFailedError) as exc_info:
        site_fixture.run_nightly()
    problems = "\n".join(exc_info.value.result.problems)
    assert f"gate: coverage on {(TODAY - timedelta(days=1)).date()} is 0%" in problems
    assert "gate: the recorder's clock was reset" in problems
    assert "yard: no footage from" in problems

    site_fixture.write_site_file("stale_hours = 72", cameras=["gate", "yard"])
    findings = flows.status(site_fixture.site_file)
    assert findings.table.rows[0][:3] == ["gate", "no footage", f"{NOON:%Y-%m-%d %H:%M}"]
    assert findings.problems == ["yard is stale: last counted never"]
    with get_client(sync_client=True) as client:
        assert any("clock was reset" in artifact.data for artifact in client.read_artifacts())


def test_preview_lists_pending_and_unmatched_recordings_without_writing(site_fixture):
    site_fixture.add_recordings(0, 1)
    unmatched_path = write_recording(
        site_fixture.directory / "nas/export.mp4", encode_video_segment(0)
    )
    findings = flows.preview(site_fixture.site_file)
    assert findings.table.rows[0][2:4] == ["2", "2"]
    assert findings.notes == [f"gate: {unmatched_path} matches no layout"]
    assert not site_fixture.store.exists()


def test_prune_defaults_to_dry_run_and_deletes_only_superseded_or_expired_files(site_fixture):
    def count_intermediate_files():
        """Return the number of points files and the number of frame counts files."""
        return [
            len(list((site_fixture.store / directory_name).rglob("*.parquet")))
            for directory_name in ("points", "tallies")
        ]

    site_fixture.add_recordings(0)
    site_fixture.run_nightly()
    site_fixture.add_recordings(1)
    site_fixture.run_nightly(redo=True)
    tables_before = site_fixture.read_tables()

    flows.prune(site_fixture.site_file, points_older_than=0)
    assert count_intermediate_files() == [2, 3]
    row_counts_sql = "SELECT (SELECT count(*) FROM points), (SELECT count(*) FROM tallies)"
    assert site_fixture.query_single_row(row_counts_sql) == (56, 56)
    flows.prune(site_fixture.site_file, delete=True)
    assert count_intermediate_files() == [1, 2]
    flows.prune(site_fixture.site_file, points_older_than=1, delete=True)
    assert site_fixture.run_nightly().cameras[0].frames == 0
    assert count_intermediate_files() == [0, 2]

    site_fixture.write_site_file(weights="b.json")
    assert "no points any more" in flows.recount(site_fixture.site_file).notes[0]
    assert site_fixture.read_tables() == tables_before
    site_fixture.run_nightly(redo=True)
    assert flows.recount(site_fixture.site_file).notes == []
    assert site_fixture.read_tables() == site_fixture.compute_reference_tables() != tables_before


def test_mirrored_recording_is_not_read_again_and_retired_camera_is_skipped(
    site_fixture, install_read_spy
):
    site_fixture.add_recordings(0)
    shutil.copytree(site_fixture.directory / "nas", site_fixture.directory / "mirror")
    site_fixture.write_site_file(footage=["nas", "mirror"])
    site_fixture.run_nightly()
    with install_read_spy() as read_spy:
        site_fixture.run_nightly()
    assert read_spy.recording_urls == set()
    assert site_fixture.query_single_row("SELECT count(*) FROM counts") == 28

    site_fixture.write_site_file("lookback_days = 0", f"retired = {TODAY.date()}")
    site_fixture.run_nightly()
    shutil.rmtree(site_fixture.directory / "nas")
    assert site_fixture.run_nightly().problems == []
