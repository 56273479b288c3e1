"""Assigning start times to recordings, and finding recordings that cover the same time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from countcore.signal.intervals import Interval, IntervalSet
from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.footage.recording import Recording

# The disagreement that is tolerated between the boundaries of two recordings.
_BOUNDARY_TOLERANCE_US = 2 * MICROSECONDS_PER_SECOND
# An estimate of the start selects a candidate only if it is closer to it than this.
_MAX_START_ESTIMATE_ERROR_US = 900 * MICROSECONDS_PER_SECOND
# The fraction of a sub-stream recording that may lie outside the main stream's recordings.
_MAX_UNCOVERED_FRACTION = 0.1


def assign_start_times(
    probed_recordings: Iterable[tuple[Recording, tuple[int, ...]]],
) -> list[Recording]:
    """Return each recording with `start` set to one of its candidates, or None if it has none.

    `probed_recordings` pairs each recording with its candidate starts, by which the result is
    sorted. There are two candidates in the hour that repeats when summer time ends. The recording's
    previous start then decides, or else its creation time, or else its modification time. Failing
    those, it takes the second only if the first would overlap an earlier recording.
    """
    recordings = []
    first_fold_end_us = 0
    for recording, candidates_us in sorted(
        probed_recordings, key=lambda pair: (pair[1], pair[0].mtime_seconds)
    ):
        start_us = candidates_us[0] if candidates_us else None
        if len(candidates_us) == 2:
            estimates_us = [
                recording.start,
                recording.creation_time_us,
                recording.mtime_seconds * MICROSECONDS_PER_SECOND - recording.duration_us,
            ]
            supported_us = [
                candidate_us
                for estimate_us in estimates_us
                for candidate_us in candidates_us
                if estimate_us and abs(candidate_us - estimate_us) < _MAX_START_ESTIMATE_ERROR_US
            ]
            start_us = (
                supported_us[0]
                if supported_us
                else candidates_us[candidates_us[0] < first_fold_end_us - _BOUNDARY_TOLERANCE_US]
            )
        if candidates_us and start_us == candidates_us[0]:
            first_fold_end_us = max(first_fold_end_us, candidates_us[0] + recording.duration_us)
        recordings.append(
            recording if start_us == recording.start else replace(recording, start=start_us)
        )
    return recordings


def find_overlapped_recordings(recordings: Iterable[Recording]) -> list[Recording]:
    """Return the dated, readable `recordings` of which more than half lies within earlier ones."""
    overlapped_recordings = []
    covered_until_us = 0
    for recording in sorted(
        recordings, key=lambda recording: (recording.start_or_zero, -recording.duration_us)
    ):
        if recording.start is not None and not recording.failure_message:
            midpoint_us = recording.start_or_zero + recording.duration_us // 2
            overlapped_recordings += [recording] if covered_until_us > midpoint_us else []
            covered_until_us = max(covered_until_us, recording.end)
    return overlapped_recordings


def find_sub_streams(recordings: Sequence[Recording]) -> list[Recording]:
    """Return the dated, readable `recordings` that higher-resolution ones cover almost entirely."""
    dated_recordings = [
        recording
        for recording in recordings
        if recording.start is not None and not recording.failure_message
    ]
    sub_streams = []
    for pixel_count in sorted({recording.pixel_count for recording in dated_recordings})[:-1]:
        higher_resolution_intervals = IntervalSet(
            (
                Interval("", recording.start_or_zero, recording.end)
                for recording in dated_recordings
                if recording.pixel_count > pixel_count
            ),
            is_dated=True,
        )
        for recording in (
            candidate for candidate in dated_recordings if candidate.pixel_count == pixel_count
        ):
            uncovered_us = sum(
                interval.end - interval.start
                for interval in higher_resolution_intervals.find_uncovered_intervals(
                    [Interval("", recording.start_or_zero, recording.end)]
                )
            )
            if uncovered_us <= min(
                max(_BOUNDARY_TOLERANCE_US, _MAX_UNCOVERED_FRACTION * recording.duration_us),
                recording.duration_us / 2,
            ):
                sub_streams.append(recording)
    return sub_streams


def exclude_sub_streams(recordings: Sequence[Recording]) -> list[Recording]:
    """Return `recordings` without the low-resolution duplicates that `find_sub_streams` finds."""
    sub_stream_sources = {recording.source for recording in find_sub_streams(recordings)}
    return [recording for recording in recordings if recording.source not in sub_stream_sources]
