"""A counted recording keeps its rows when its file is renamed, copied, modified or retimed."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

import flows
from tests.support import fault_injection, videos
from tests.support.counted_footage import SHAPES_TOML, STORE_OPTIONS, query_source_rows
from tests.support.site_fixture import (
    NOON,
    SEGMENT_SECONDS,
    SITE_CROWD,
    encode_video_segment,
    write_recording,
)

pytestmark = pytest.mark.usefixtures("without_reports")

HOUR = timedelta(hours=1)
TOTALS_SQL = """SELECT (SELECT sum(person_seconds) FROM summary),
    (SELECT sum(person_seconds) FROM heat), (SELECT sum(person_seconds) FROM zone_summary),
    (SELECT sum(forward + backward) FROM crossings)"""
FILE_MODIFIERS = {
    "truncated": lambda path: fault_injection.remux_recording(path, frame_count=14),
    "remuxed": fault_injection.remux_recording,
    "remuxed to another container": lambda path: fault_injection.remux_recording(
        path, path.with_suffix(".ts")
    ),
    "corrupted": lambda path: write_recording(path, path.read_bytes()[:5000]),
}


@pytest.mark.parametrize("offset", [HOUR, 24 * HOUR, 12 * HOUR - timedelta(seconds=2), -48 * HOUR])
def test_renamed_recording_moves_its_rows_and_logs_restatement(counted_site, offset):
    totals_before = counted_site.query_single_row(TOTALS_SQL)
    rows_before = query_source_rows(counted_site, "/00.00.mp4")
    counted_site.write_site_file(camera_toml=SHAPES_TOML, weights="b.json")
    moved_path = counted_site.get_recording_path(NOON + offset)
    fault_injection.move_file(counted_site.get_recording_path(NOON), moved_path)
    camera_result = counted_site.run_nightly().cameras[0]
    assert counted_site.query_single_row(TOTALS_SQL) == pytest.approx(totals_before, abs=0.02)
    moved_source = str(moved_path.relative_to(counted_site.directory / "nas"))
    moved_rows = query_source_rows(counted_site, moved_source)
    assert [(row["time"] - offset, row["people"]) for row in moved_rows] == [
        (row["time"], row["people"]) for row in rows_before
    ]
    assert camera_result.frames == 0
    restatements = [restatement for _, restatement in camera_result.restatements]
    assert {restatement.cause for restatement in restatements} == {"moved"}
    net_person_seconds = sum(
        restatement.new_person_seconds - restatement.old_person_seconds
        for restatement in restatements
    )
    assert net_person_seconds == pytest.approx(0, abs=1e-3)

    # The points moved with the rows, so a recount does not need the footage.
    moved_path.unlink()
    flows.prune(counted_site.site_file, delete=True)
    flows.recount(counted_site.site_file)
    doubled_totals = [2 * total for total in totals_before]
    assert counted_site.query_single_row(TOTALS_SQL) == pytest.approx(doubled_totals, rel=0.02)
    joined_row_count_sql = "SELECT count(*) FROM points JOIN counts USING (source, frame, date)"
    assert counted_site.query_single_row(joined_row_count_sql) == 84


def test_truncated_recording_in_new_container_moves_all_rows_after_redo(site_fixture):
    (original_path,) = site_fixture.add_recordings(0)
    site_fixture.run_nightly()
    remuxed_path = fault_injection.remux_recording(
        original_path, original_path.with_suffix(".mkv"), frame_count=14
    )
    site_fixture.run_nightly(redo=True)
    moved_path = site_fixture.get_recording_path(NOON + HOUR).with_suffix(".mkv")
    fault_injection.move_file(remuxed_path, moved_path)
    site_fixture.run_nightly()
    row_count, first_time = site_fixture.query_single_row("SELECT count(*), min(time) FROM counts")
    assert (row_count, first_time) == (28, NOON + HOUR)


def test_recordings_renamed_in_a_chain_keep_their_rows(counted_site):
    people_sql = "SELECT list(people ORDER BY time) FROM counts"
    people_before = counted_site.query_single_row(people_sql)
    segment_duration = timedelta(seconds=SEGMENT_SECONDS)
    for index in (2, 1, 0):
        fault_injection.move_file(
            counted_site.get_recording_path(NOON + index * segment_duration),
            counted_site.get_recording_path(NOON + (index + 1) * segment_duration),
        )
    assert counted_site.run_nightly().cameras[0].frames == 0
    assert counted_site.query_single_row(people_sql) == people_before
    assert counted_site.query_single_row("SELECT min(time) FROM counts") == NOON + segment_duration
    source_suffixes = counted_site.query_single_row(
        "SELECT list(source[-6:] ORDER BY source) FROM recordings"
    )
    assert source_suffixes == ["04.mp4", "08.mp4", "12.mp4"]


def test_recordings_with_identical_content_are_not_treated_as_a_move(site_fixture):
    for hour_index in range(2):
        write_recording(
            site_fixture.get_recording_path(NOON + hour_index * HOUR),
            encode_video_segment(0),
            age_seconds=9000 - hour_index,
        )
    site_fixture.run_nightly()
    site_fixture.get_recording_path(NOON).unlink()
    site_fixture.add_recordings(0, start=NOON + 2 * HOUR)
    site_fixture.run_nightly()
    assert site_fixture.query_single_row("SELECT count(*) FROM counts") == 84


@pytest.mark.parametrize("modification", FILE_MODIFIERS)
def test_modified_recording_keeps_its_published_counts(counted_site, modification):
    tables_before = counted_site.read_tables()
    FILE_MODIFIERS[modification](counted_site.get_recording_path(NOON))
    assert counted_site.run_nightly().cameras[0].frames == 0
    assert counted_site.read_tables() == tables_before


@pytest.mark.parametrize("modification", [*FILE_MODIFIERS, "renamed", "copied"])
def test_modified_undated_recording_is_not_counted_again(site_fixture, modification):
    path = write_recording(site_fixture.directory / "in/a.mp4", encode_video_segment(0))
    flows.count("in", weights="a.json", **STORE_OPTIONS)
    tables_before = site_fixture.read_tables()
    target_path = path.with_name("b.mp4")
    modifiers = FILE_MODIFIERS | {
        "renamed": lambda _: path.rename(target_path),
        "copied": lambda _: shutil.copy(path, target_path),
    }
    modifiers[modification](path)
    flows.count("in", weights="a.json", **STORE_OPTIONS)
    assert site_fixture.read_tables() == tables_before


def test_overwritten_undated_recording_is_counted_as_new_source(site_fixture, undated_path):
    rows_before = query_source_rows(site_fixture, "a.mp4")
    write_recording(undated_path, encode_video_segment(5))
    result = flows.count(undated_path, weights="a.json", **STORE_OPTIONS)
    assert query_source_rows(site_fixture, "a.mp4") == rows_before
    assert site_fixture.query_single_row("SELECT count(*) FROM counts") == 56
    new_source_mean = site_fixture.query_single_row(
        "SELECT avg(people) FROM counts WHERE source LIKE 'a.mp4@%'"
    )
    assert result.cameras[0].mean == pytest.approx(new_source_mean)


def test_extended_recording_adds_only_its_new_frames(site_fixture):
    complete_video = videos.write_video(
        site_fixture.directory / "complete.mp4", videos.render_scene_frames(SITE_CROWD, 8)
    ).read_bytes()
    path = write_recording(site_fixture.get_recording_path(NOON), complete_video)
    fault_injection.remux_recording(path, frame_count=28)
    site_fixture.run_nightly()
    rows_before = site_fixture.query_rows("FROM counts")
    write_recording(path, complete_video)
    site_fixture.run_nightly()
    rows = site_fixture.query_rows("FROM counts")
    assert rows[:28] == rows_before
    assert [row["frame"] for row in rows] == list(range(56))


def test_start_option_moves_rows_of_counted_recording(site_fixture, undated_path):
    people_sql = "SELECT list(people ORDER BY frame) FROM counts"
    people_before = site_fixture.query_single_row(people_sql)
    for start in (datetime(2026, 3, 1, 8), datetime(2026, 5, 1, 8), None):
        flows.count(undated_path, start=start, **STORE_OPTIONS)
        assert site_fixture.query_single_row(people_sql) == people_before
    first_time = site_fixture.query_single_row("SELECT min(time) FROM counts")
    assert first_time == datetime(2026, 5, 1, 8, tzinfo=UTC)
    observed_seconds = site_fixture.query_single_row("SELECT sum(observed_seconds) FROM summary")
    assert observed_seconds == pytest.approx(SEGMENT_SECONDS)


def test_elementary_stream_frame_rate_changes_only_with_fps_option_of_count(site_fixture):
    path = videos.write_video(
        site_fixture.directory / "a.h264",
        videos.render_scene_frames(SITE_CROWD, 4),
        options={"bf": "0"},
    )
    frames_and_seconds_sql = "SELECT count(*), round(sum(duration)) FROM counts"
    flows.count(path, weights="a.json", fps=7, **STORE_OPTIONS)
    flows.evaluate(path, weights=["a.json", "b.json"], fps=2, **STORE_OPTIONS)
    flows.count(path, **STORE_OPTIONS)
    assert site_fixture.query_single_row(frames_and_seconds_sql) == (28, 4)
    flows.count(path, weights="a.json", fps=3.5, **STORE_OPTIONS)
    assert site_fixture.query_single_row(frames_and_seconds_sql) == (28, 8)
