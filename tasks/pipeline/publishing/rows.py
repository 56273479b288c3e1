"""Conversion of segments' frame counts to series rows, and merging of those rows into a day."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.counting import frame_counts, time_series
from countcore.time_units import MICROSECONDS_PER_SECOND, MINUTE_US
from tasks.pipeline.file_verification import remove_corrupt_files_on_error
from tasks.store.intermediates import read_frame_counts
from tasks.store.manifest import Manifest, Segment, build_timeline, collect_intervals
from tasks.store.series import PublishedDay
from tasks.store.store import CameraStore, StoreFileError
from tasks.timestamps import UNDATED, get_day_bounds

SMOOTHING_CONTEXT_US = MINUTE_US
"""The time on each side of a frame that affects its smoothing and its quality classification."""

_OVERLAP_TOLERANCE_SECONDS = 0.001  # A shorter overlap of two frames is rounding error.


def build_segment_rows(
    store: CameraStore,
    manifest: Manifest,
    segments: Sequence[Segment],
    neighbour_segments: Sequence[Segment],
) -> PublishedDay:
    """Return the day of `manifest` with only the rows of `segments`, from their frame counts.

    Nearby `neighbour_segments` are context for smoothing and quality classification. A segment
    whose frame counts are missing or corrupt is omitted.
    """
    segment_tables = _read_available_frame_counts(store, segments)
    readable_segments = [
        segment.replace(publisher_version=time_series.PUBLISHER_VERSION)
        for segment, _ in segment_tables
    ]
    padded_intervals = manifest.build_interval_set(
        interval._replace(
            start=interval.start - SMOOTHING_CONTEXT_US, end=interval.end + SMOOTHING_CONTEXT_US
        )
        for interval in collect_intervals(readable_segments)
    )
    is_dated = manifest.day != UNDATED
    intervals = manifest.build_interval_set(collect_intervals(readable_segments))
    candidates = (segment for segment in neighbour_segments if (segment.day != UNDATED) == is_dated)
    context_segments = [
        segment
        for segment in candidates
        if padded_intervals.intersect_intervals(
            intervals.find_uncovered_intervals(segment.intervals)
        )
    ]
    tables = [table for _, table in segment_tables]
    tables += [
        table.filter(~intervals.contains_frames(table))
        for _, table in _read_available_frame_counts(store, context_segments)
    ]
    frames = time_series.compute_time_series(
        frame_counts.concatenate_frame_counts(tables),
        build_timeline([*readable_segments, *context_segments]),
    )
    is_kept = intervals.contains_frames(frames) | _mask_carryover_frames(
        frames, manifest, readable_segments
    )
    heat = [frame_counts.decode_heat(table) for _, table in segment_tables]
    return PublishedDay.from_segments(
        manifest.replace(segments=readable_segments), [frames.filter(is_kept)], heat
    )


def merge_day_rows(day: PublishedDay, new_rows: PublishedDay) -> PublishedDay:
    """Return `day` with `new_rows` added, each shortened to end by the next existing frame.

    Existing rows are unchanged, except that a frame carried over from the previous day is replaced
    if `new_rows` has one.
    """
    day_start_us = get_day_bounds(day.manifest.day, ZoneInfo(day.manifest.timezone))[0]
    old_frames = day.frames
    timeline = build_timeline([*day.manifest.segments, *new_rows.manifest.segments])
    new_timestamps_us = timeline.get_timestamps_us(new_rows.frames)
    if (new_timestamps_us < day_start_us).any():
        old_frames = old_frames.filter(pc.field("clock") >= day_start_us)
    # A frame lasts until the next analysed frame, which may be one that is already published.
    old_timestamps_us = np.append(timeline.get_timestamps_us(old_frames), np.iinfo(np.int64).max)
    next_timestamps_us = old_timestamps_us[np.searchsorted(old_timestamps_us, new_timestamps_us)]
    max_durations_seconds = (next_timestamps_us - new_timestamps_us) / MICROSECONDS_PER_SECOND
    durations_seconds = new_rows.frames["duration"].to_numpy()
    is_too_long = durations_seconds > max_durations_seconds + _OVERLAP_TOLERANCE_SECONDS
    if is_too_long.any():
        new_rows = new_rows.with_durations(
            np.where(is_too_long, max_durations_seconds, durations_seconds).astype(np.float32)
        )
    return replace(day, frames=old_frames).merge_segments(new_rows)


def _read_available_frame_counts(
    store: CameraStore, segments: Sequence[Segment]
) -> list[tuple[Segment, pa.Table]]:
    """Return each of `segments` that has valid frame counts, with them. Delete corrupt files."""
    segment_tables = []
    for segment in segments:
        with suppress(StoreFileError), remove_corrupt_files_on_error(store, segment):
            segment_tables.append((segment, read_frame_counts(store, segment)))
    return segment_tables


def _mask_carryover_frames(
    frames: pa.Table, manifest: Manifest, segments: Sequence[Segment]
) -> np.ndarray:
    """Return a mask of the previous day's `frames` that last into the day of `manifest`.

    The mask is all False unless one of `segments` starts at midnight.
    """
    day_start_us = get_day_bounds(manifest.day, ZoneInfo(manifest.timezone))[0]
    timestamps_us = frames["clock"].to_numpy()
    if not any(segment.start == day_start_us for segment in segments):
        return np.zeros(len(frames), bool)
    durations_seconds = frames["duration"].to_numpy().astype(float) - _OVERLAP_TOLERANCE_SECONDS
    ends_us = timestamps_us + durations_seconds * MICROSECONDS_PER_SECOND
    return np.asarray((timestamps_us < day_start_us) & (ends_us > day_start_us))
