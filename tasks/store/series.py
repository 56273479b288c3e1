"""Series files (`series/`): a camera-day's published frames, with a copy of its manifest.

Every published table is an aggregate of this one file. A table can therefore be rebuilt exactly,
even if the footage, the intermediates or the counting algorithms have changed since.
"""

import base64
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from countcore.counting.frame_counts import HEAT_GRID_SIZE
from countcore.counting.time_series import SERIES_SCHEMA, list_extra_columns
from countcore.signal.intervals import Interval
from countcore.signal.timeline import replace_column
from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.store.manifest import Manifest
from tasks.store.store import CameraStore, read_table_or_none, to_parquet

PLACEHOLDER_FRAME_INDEX = -1
"""The `frame` of a placeholder row, which replaces frames of which only minute totals remain."""

UNDO_DIRECTORY = "undo"
"""The directory of the series files that hold the rows which recounts replaced."""

_MANIFEST_METADATA_KEY = b"ledger"
_HEAT_METADATA_KEY = b"heat"
_PARQUET_OPTIONS = {
    "use_dictionary": ["source", "weights_id", "quality"],
    "write_statistics": False,
}


@dataclass(frozen=True)
class PublishedDay:
    """The content of a series file: one camera-day's manifest, frames and heat."""

    manifest: Manifest
    frames: pa.Table
    """A `SERIES_SCHEMA` table, sorted by the manifest's timeline. Withdrawn frames keep values.

    It may begin with the last frame of the previous day, whose duration extends into this one.
    """
    heat: np.ndarray
    """Person-milliseconds in each grid cell, of shape (segment count, `HEAT_GRID_SIZE`**2)."""

    @classmethod
    def from_segments(
        cls,
        manifest: Manifest,
        frame_tables: Sequence[pa.Table] = (),
        segment_heat: Sequence[np.ndarray] = (),
    ) -> Self:
        """Build a day by concatenating and sorting `frame_tables`, whose extra columns may differ.

        Zone, line and audit columns that are entirely null are dropped. `segment_heat` has one
        array for each segment of `manifest`.
        """
        frames = pa.concat_tables(
            [SERIES_SCHEMA.empty_table(), *frame_tables], promote_options="default"
        )
        extra_columns = [
            name for name in list_extra_columns(frames) if frames[name].null_count < len(frames)
        ]
        frames = manifest.timeline.sort_frames(
            frames.select([*SERIES_SCHEMA.names, *sorted(extra_columns)])
        )
        return cls(
            manifest, frames, np.array(segment_heat, np.int64).reshape(-1, HEAT_GRID_SIZE**2)
        )

    def replace_manifest_fields(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied to the manifest, and the same frames and heat."""
        return replace(self, manifest=self.manifest.replace(**changes))

    def merge_segments(self, other: PublishedDay) -> PublishedDay:
        """Return a copy with the segments, frames and heat of `other`, which must not overlap."""
        segments = [*self.manifest.segments, *other.manifest.segments]
        manifest = self.manifest.replace(segments=segments)
        return self.from_segments(manifest, [self.frames, other.frames], [*self.heat, *other.heat])

    def select_intervals(
        self, selector: Callable[[list[Interval]], list[Interval]]
    ) -> PublishedDay:
        """Return a copy restricted to what `selector` returns for each segment's intervals."""
        intervals_by_segment = [selector(segment.intervals) for segment in self.manifest.segments]
        is_selected = self.manifest.build_interval_set(
            chain(*intervals_by_segment)
        ).contains_frames(self.frames)
        return self._restrict_to_intervals(intervals_by_segment, is_selected)

    def exclude_intervals(self, intervals: Sequence[Interval]) -> PublishedDay:
        """Return a copy with `intervals` cut out of the segments, the frames and the heat."""
        excluded = self.manifest.build_interval_set(intervals)
        remaining_intervals = [
            excluded.find_uncovered_intervals(segment.intervals)
            for segment in self.manifest.segments
        ]
        return self._restrict_to_intervals(
            remaining_intervals, ~excluded.contains_frames(self.frames)
        )

    def _restrict_to_intervals(
        self, intervals_by_segment: list[list[Interval]], is_frame_kept: np.ndarray
    ) -> PublishedDay:
        """Return a copy with new segment intervals, scaled heat, and the frames in `is_frame_kept`.

        A segment whose list in `intervals_by_segment` is empty is dropped.
        """
        kept_indices = np.flatnonzero([bool(intervals) for intervals in intervals_by_segment])
        segments = [
            self.manifest.segments[index].replace_fields(intervals=intervals_by_segment[index])
            for index in kept_indices
        ]
        heat_fractions = self.compute_heat_fractions(intervals_by_segment)
        heat = np.rint(self.heat * heat_fractions[:, None])[kept_indices]
        manifest = self.manifest.replace(segments=segments)
        return self.from_segments(manifest, [self.frames.filter(is_frame_kept)], list(heat))

    def with_durations(self, durations_seconds: np.ndarray) -> PublishedDay:
        """Return a copy whose frames have `durations_seconds`, with the heat rescaled to match."""
        updated = replace(self, frames=replace_column(self.frames, "duration", durations_seconds))
        intervals_by_segment = [segment.intervals for segment in self.manifest.segments]
        new_person_seconds = updated._sum_person_seconds(intervals_by_segment)
        old_person_seconds = self._sum_person_seconds(intervals_by_segment)
        ratios = new_person_seconds / old_person_seconds.clip(min=1 / MICROSECONDS_PER_SECOND)
        return replace(updated, heat=np.rint(self.heat * ratios[:, None]).astype(np.int64))

    def compute_heat_fractions(self, intervals_by_segment: Sequence[list[Interval]]) -> np.ndarray:
        """Return the fraction of each segment's person-seconds within `intervals_by_segment`.

        Heat is stored only for a whole segment, so it is apportioned by these fractions.
        """
        full_intervals = [segment.intervals for segment in self.manifest.segments]
        selected_person_seconds = self._sum_person_seconds(intervals_by_segment)
        total_person_seconds = self._sum_person_seconds(full_intervals)
        fractions = selected_person_seconds / total_person_seconds.clip(
            min=1 / MICROSECONDS_PER_SECOND
        )
        is_fully_selected = [
            selected == full
            for selected, full in zip(intervals_by_segment, full_intervals, strict=True)
        ]
        return np.where(is_fully_selected, 1, fractions)

    def _sum_person_seconds(self, interval_lists: Sequence[list[Interval]]) -> np.ndarray:
        """Return the person-seconds of the frames within each list of `interval_lists`.

        Like heat, they come from raw counts. Placeholder rows have none, and use smoothed counts.
        """
        timeline = self.manifest.timeline
        timestamps_us = timeline.get_timestamps_us(self.frames)
        raw, smoothed = (self.frames[name].to_numpy() for name in ("people_raw", "people"))
        counts = np.nan_to_num(np.where(np.isnan(raw), smoothed, raw)).astype(float)
        prefix_sums = np.append(0, np.cumsum(counts * self.frames["duration"].to_numpy()))

        def sum_over_intervals(intervals: list[Interval]) -> float:
            bounds_us = [
                np.add(interval[1:], timeline.get_offset_us(interval.source))
                for interval in intervals
            ]
            frame_bounds = np.searchsorted(timestamps_us, np.reshape(bounds_us, (-1, 2)))
            return float(np.diff(prefix_sums[frame_bounds]).sum())

        return np.array(list(map(sum_over_intervals, interval_lists)))


def write_series(store: CameraStore, day: PublishedDay, directory: str = "series") -> None:
    """Commit `day` as the series file in `directory` that its manifest names.

    The manifest and the heat are compressed into the Parquet schema metadata.
    """
    payloads = {
        _MANIFEST_METADATA_KEY: day.manifest.model_dump_json().encode(),
        _HEAT_METADATA_KEY: day.heat.astype("<i8").tobytes(),
    }
    metadata = {
        key: base64.b64encode(zlib.compress(payload, 1)) for key, payload in payloads.items()
    }
    parquet_bytes = to_parquet(day.frames.replace_schema_metadata(metadata), **_PARQUET_OPTIONS)
    store.commit_file(
        store.get_file_url(directory, day.manifest.day, day.manifest.series_name), parquet_bytes
    )


def read_series(
    store: CameraStore, day: date, series_name: str, directory: str = "series"
) -> PublishedDay | None:
    """Read the series file `series_name` of `day`. Return None if it is missing or corrupt."""
    frames = read_table_or_none(store.get_file_url(directory, day, series_name))
    if frames is None:
        return None
    try:
        metadata = frames.schema.metadata or {}
        manifest_json, heat_bytes = (
            zlib.decompress(base64.b64decode(metadata[key]))
            for key in (_MANIFEST_METADATA_KEY, _HEAT_METADATA_KEY)
        )
        manifest = Manifest.model_validate_json(manifest_json)
    except KeyError, ValueError, ValidationError, zlib.error:
        return None
    heat = np.frombuffer(heat_bytes, "<i8").reshape(-1, HEAT_GRID_SIZE**2)
    return PublishedDay(manifest, frames.replace_schema_metadata(None), heat)


def parse_revision(series_name: str) -> int:
    """Return the revision in a `series_name` of the form `<revision>-<commit id>`, or else 0."""
    prefix = series_name.partition("-")[0]
    return int(prefix) if prefix.isdigit() else 0
