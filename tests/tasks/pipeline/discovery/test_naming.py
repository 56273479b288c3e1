"""Recordings that share a file name are stored as distinct sources."""

from countcore.datasets import synthetic_scene
from countcore.time_units import HOUR_US, MICROSECONDS_PER_SECOND
from tasks.pipeline.discovery.identity import RecordingMatch
from tasks.pipeline.discovery.naming import assign_source_names
from tasks.store.manifest import RecordingSnapshot
from tests.support import inline, videos
from tests.support.inputs.recording_metadata import NOON_US, build_recording

CROWD = synthetic_scene.generate_crowd(5, 30)


def test_two_recordings_with_same_file_name_both_keep_their_counts(weights, tmp_path):
    for directory_name, duration_seconds in (("monday", 3), ("tuesday", 4)):
        frames = videos.render_scene_frames(CROWD, duration_seconds)
        video = videos.write_video(tmp_path / directory_name / "a.mp4", frames)
        inline.count_and_read_table(video, weights, tmp_path)
    (counts,) = inline.read_store_tables(tmp_path, ["counts"]).values()
    assert counts.to_pandas().source.value_counts().to_dict() == {"a.mp4": 21, "tuesday/a.mp4": 28}


def test_reused_file_name_keeps_counts_of_earlier_day(weights, tmp_path):
    for day, duration_seconds in ((1, 2), (8, 3), (8, 3)):

        def set_creation_time(container, _, day=day):
            container.metadata["creation_time"] = f"2026-03-0{day}T10:00:00Z"

        frames = videos.render_scene_frames(CROWD, duration_seconds)
        video = videos.write_video(tmp_path / "card/0001.MP4", frames, prepare=set_creation_time)
        inline.count_and_read_table(video, weights, tmp_path)
    daily_tables = inline.read_store_tables(tmp_path, ["counts"]).values()
    assert [len(table) for table in daily_tables] == [14, 21]


def assign_sources(*recordings, counted=()):
    """Return the source of each of `recordings` by URL, in a store that has counted `counted`."""
    snapshots = [RecordingSnapshot.from_recording(recording) for recording in counted]
    matches = assign_source_names([RecordingMatch(item) for item in recordings], snapshots, counted)
    return {match.recording.url: match.recording.source for match in matches}


def test_colliding_name_gets_its_directory_as_a_prefix():
    counted = build_recording("a.mp4", directory="/monday")
    new = build_recording("a.mp4", content="b", directory="/tuesday")
    assert assign_sources(new, counted=[counted]) == {"/tuesday/a.mp4": "tuesday/a.mp4"}


def test_recording_keeps_its_source_when_its_file_is_renamed():
    renamed = build_recording("b.mp4")
    assert assign_sources(renamed, counted=[build_recording("a.mp4")]) == {renamed.url: "a.mp4"}


def test_duplicate_is_dropped_in_favour_of_the_known_file():
    known = build_recording("a.mp4", directory="/z-main")
    mirrored = build_recording("a.mp4", directory="/mirror")
    assert assign_sources(mirrored, known, counted=[known]) == {known.url: "a.mp4"}


def test_other_footage_in_a_known_file_gets_its_start_as_a_suffix():
    start_us = NOON_US + HOUR_US
    new = build_recording("a.mp4", content="b", start_us=start_us)
    expected_source = f"a.mp4@{start_us // MICROSECONDS_PER_SECOND}"
    assert assign_sources(new, counted=[build_recording("a.mp4")]) == {new.url: expected_source}


def test_grown_recording_keeps_its_source():
    grown = build_recording("a.mp4", duration_seconds=90)
    assert assign_sources(grown, counted=[build_recording("a.mp4")]) == {grown.url: "a.mp4"}
