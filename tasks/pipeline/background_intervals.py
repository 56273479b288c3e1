"""Splitting segments into intervals that each have a single background."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from countcore.signal.intervals import clip_intervals
from countcore.vision.frame_quality import Quality
from countcore.vision.points import THUMBNAIL_COLUMN
from tasks.execution.executor import Executor, split_into_batches
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.store.intermediates import read_points
from tasks.store.manifest import Segment, collect_intervals
from tasks.store.store import CameraStore

_MAX_SEGMENTS_PER_BATCH = 16


class BackgroundInterval(NamedTuple):
    """An interval of one segment in which the background thumbnail does not change."""

    segment_index: int
    """The index of the segment in `ExtractedFootage.segments`."""
    start: int
    end: int
    thumbnail: bytes
    """The encoded background thumbnail, or empty if the interval has no usable frame."""
    usable_seconds: float
    """The total duration of the frames whose quality is OK."""


def find_background_intervals(
    executor: Executor, footage: ExtractedFootage, split_timestamps_us: Sequence[int]
) -> list[BackgroundInterval]:
    """Split `footage`'s segments at each thumbnail change and at each of `split_timestamps_us`.

    The returned intervals cover all segments, in order.
    """
    calls = [
        (footage.store, batch, split_timestamps_us)
        for batch in split_into_batches(list(enumerate(footage.segments)), _MAX_SEGMENTS_PER_BATCH)
    ]
    return [
        interval
        for batch in executor.map_calls(_split_segments, calls, label="Comparing views")
        for interval in batch
    ]


def restrict_footage_to_intervals(
    footage: ExtractedFootage, background_intervals: Sequence[BackgroundInterval]
) -> ExtractedFootage:
    """Return `footage` clipped to `background_intervals`, which must be in order.

    The result has no labels and no `available_recordings`.
    """
    segments = []
    for segment_index, group in groupby(
        background_intervals, lambda interval: interval.segment_index
    ):
        segment = footage.segments[segment_index]
        intervals = [
            interval
            for bounds in group
            for interval in clip_intervals(segment.intervals, bounds.start, bounds.end)
        ]
        segments += [segment.replace_fields(intervals=intervals)] if intervals else []
    sources = {interval.source for interval in collect_intervals(segments)}
    recordings = [recording for recording in footage.recordings if recording.source in sources]
    return ExtractedFootage.from_recordings(
        footage.name, footage.store, recordings, segments, footage.shapes
    )


def split_segment(
    store: CameraStore, segment: Segment, split_timestamps_us: Sequence[int], segment_index: int = 0
) -> list[BackgroundInterval]:
    """Split one segment as `find_background_intervals` does, reading its points in this process."""
    frames = read_points(store, segment)
    frames = frames.filter(frames["quality"].to_numpy() == Quality.OK)
    timestamps_us = frames["clock"].to_numpy()
    thumbnails = frames[THUMBNAIL_COLUMN].combine_chunks()
    changes_us = timestamps_us[1:][np.diff(thumbnails.indices.to_numpy()) != 0].tolist()
    splits_us = (
        split_us for split_us in split_timestamps_us if segment.start < split_us < segment.end
    )
    starts_us = sorted({segment.start, *changes_us, *splits_us})
    intervals = []
    for start_us, end_us in zip(starts_us, [*starts_us[1:], segment.end], strict=True):
        start_index, end_index = np.searchsorted(timestamps_us, [start_us, end_us])
        thumbnail = thumbnails[start_index].as_py() if start_index < end_index else b""
        usable_seconds = float(frames["duration"].to_numpy()[start_index:end_index].sum())
        intervals.append(
            BackgroundInterval(segment_index, start_us, end_us, thumbnail, usable_seconds)
        )
    return intervals


def _split_segments(
    store: CameraStore,
    indexed_segments: Sequence[tuple[int, Segment]],
    split_timestamps_us: Sequence[int],
) -> list[BackgroundInterval]:
    return [
        interval
        for segment_index, segment in indexed_segments
        for interval in split_segment(store, segment, split_timestamps_us, segment_index)
    ]
