"""Time intervals of recordings, and set operations on them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from countcore.signal.timeline import Timeline

MERGE_TOLERANCE_US = 1000
"""The largest gap across which two intervals are merged. It absorbs the rounding of timestamps."""


class Interval(NamedTuple):
    """The half-open interval [start, end) of the recording `source`, in microseconds."""

    source: str
    start: int
    end: int


class IntervalSet:
    """A union of intervals.

    If `is_dated`, all recordings share one time axis. Otherwise each recording has its own.
    """

    def __init__(self, intervals: Iterable[Interval], *, is_dated: bool) -> None:
        intervals = list(intervals)
        # An unknown source gets offset 0. The placeholder "" reserves that slot, so it stays empty.
        self._timeline = Timeline(
            () if is_dated else ["", *(interval.source for interval in intervals)]
        )
        self._starts_us: list[int] = []
        self._ends_us: list[int] = []
        for start_us, end_us in sorted(map(self._to_timeline_bounds, intervals)):
            if self._ends_us and start_us <= self._ends_us[-1] + MERGE_TOLERANCE_US:
                self._ends_us[-1] = max(self._ends_us[-1], end_us)
            else:
                self._starts_us.append(start_us)
                self._ends_us.append(end_us)

    @property
    def merged_bounds(self) -> list[tuple[int, int]]:
        """The sorted (start, end) of each merged interval: timestamps, if the set is dated."""
        return list(zip(self._starts_us, self._ends_us, strict=True))

    def contains_frames(self, frames: pa.Table) -> np.ndarray:
        """Return a mask of the rows of `frames` that are in the set, by `source` and `clock`."""
        timestamps_us = self._timeline.get_timestamps_us(frames)
        started_counts, ended_counts = (
            np.searchsorted(np.array(bounds_us, np.int64), timestamps_us, "right")
            for bounds_us in (self._starts_us, self._ends_us)
        )
        return np.asarray(started_counts > ended_counts)

    def intersect_intervals(self, intervals: Iterable[Interval]) -> list[Interval]:
        """Return the sub-intervals of `intervals` that are in the set."""
        return [overlap for interval in intervals for overlap in self._iter_overlaps(interval)]

    def find_uncovered_intervals(self, intervals: Iterable[Interval]) -> list[Interval]:
        """Return the non-empty sub-intervals of `intervals` that are not in the set."""
        gaps = []
        for interval in intervals:
            start_us = interval.start
            for overlap in self._iter_overlaps(interval):
                gaps.append(Interval(interval.source, start_us, overlap.start))
                start_us = overlap.end
            gaps.append(Interval(interval.source, start_us, interval.end))
        return [gap for gap in gaps if gap.start < gap.end]

    def _to_timeline_bounds(self, interval: Interval) -> tuple[int, int]:
        offset_us = self._timeline.get_offset_us(interval.source)
        return interval.start + offset_us, interval.end + offset_us

    def _iter_overlaps(self, interval: Interval) -> Iterator[Interval]:
        """Yield the sub-intervals of `interval` that are in the set, in its recording's time."""
        start_us, end_us = self._to_timeline_bounds(interval)
        offset_us = start_us - interval.start
        for index in range(
            bisect_right(self._ends_us, start_us), bisect_left(self._starts_us, end_us)
        ):
            overlap_start_us = max(self._starts_us[index], start_us)
            overlap_end_us = min(self._ends_us[index], end_us)
            yield Interval(
                interval.source, overlap_start_us - offset_us, overlap_end_us - offset_us
            )


def clip_intervals(intervals: Iterable[Interval], start_us: int, end_us: int) -> list[Interval]:
    """Return `intervals` clipped to [start_us, end_us), without those that become empty."""
    clipped = (
        Interval(interval.source, max(interval.start, start_us), min(interval.end, end_us))
        for interval in intervals
    )
    return [interval for interval in clipped if interval.start < interval.end]
