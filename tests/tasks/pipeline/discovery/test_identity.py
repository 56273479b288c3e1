"""Matching listed recordings with counted ones, from their metadata alone."""

from dataclasses import replace

import pytest

from countcore.time_units import HOUR_US
from tasks.pipeline.discovery.identity import match_recordings
from tasks.store.manifest import RecordingSnapshot
from tests.support.inputs.recording_metadata import NOON_US, build_recording

COUNTED = build_recording("12.mp4")
SNAPSHOT = RecordingSnapshot.from_recording(COUNTED)
RENAMED = build_recording("13.mp4", start_us=NOON_US + HOUR_US)


def match_dated(*recordings, snapshots=(SNAPSHOT,)):
    """Match `recordings`, all of whose start times come from their paths."""
    return match_recordings(recordings, {recording.url for recording in recordings}, snapshots)


@pytest.mark.parametrize(
    "recording",
    [
        COUNTED,
        build_recording("12.mkv", id="remuxed"),
        build_recording("12.mp4", duration_seconds=30),
        build_recording("12.mp4", duration_seconds=90),
    ],
    ids=["unchanged", "remuxed", "truncated", "grown"],
)
def test_version_with_same_start_matches_without_moving(recording):
    (match,) = match_dated(recording)
    assert (match.snapshot, match.has_moved) == (SNAPSHOT, False)


def test_other_content_with_same_start_does_not_match():
    (match,) = match_dated(build_recording("12.mp4", content="b"))
    assert match.snapshot is None


def test_recording_renamed_to_another_time_has_moved():
    (match,) = match_dated(RENAMED)
    assert (match.snapshot, match.has_moved) == (SNAPSHOT, True)


def test_copy_at_another_time_is_new_footage_while_the_original_is_listed():
    original_match, copy_match = match_dated(COUNTED, RENAMED)
    assert (original_match.snapshot, copy_match.snapshot) == (SNAPSHOT, None)


def test_one_counted_recording_moves_only_once():
    second_copy = build_recording("14.mp4", start_us=NOON_US + 2 * HOUR_US)
    assert [match.snapshot for match in match_dated(RENAMED, second_copy)] == [SNAPSHOT, None]


@pytest.mark.parametrize(("mtime_seconds", "expected_source"), [(2.0, "11.mp4"), (3.0, None)])
def test_identical_recordings_are_told_apart_by_mtime(mtime_seconds, expected_source):
    twin = build_recording("11.mp4", start_us=NOON_US - HOUR_US, mtime_seconds=2.0)
    snapshots = [SNAPSHOT, RecordingSnapshot.from_recording(twin)]
    (match,) = match_dated(replace(RENAMED, mtime_seconds=mtime_seconds), snapshots=snapshots)
    assert (match.snapshot and match.snapshot.source) == expected_source


def test_undated_copy_takes_the_start_of_its_counted_original():
    (match,) = match_recordings([build_recording("copy.mp4", start_us=None)], set(), [SNAPSHOT])
    assert (match.snapshot, match.recording.start, match.has_moved) == (SNAPSHOT, NOON_US, False)


def test_same_file_at_another_frame_rate_is_retimed():
    slowed = replace(COUNTED, fps=5, overrides_timestamps=True, duration_us=2 * COUNTED.duration_us)
    (match,) = match_dated(slowed)
    assert (match.is_retimed, match.has_moved) == (True, True)


def test_failed_recording_matches_nothing():
    (match,) = match_dated(replace(COUNTED, failure_message="it is empty"))
    assert match.snapshot is None
