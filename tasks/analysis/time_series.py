"""The time series of extracted footage, from its frame counts or from the published tables."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from countcore.counting import frame_counts
from countcore.counting.prediction import PointPredictions, predict_frames
from countcore.counting.time_series import SERIES_SCHEMA, compute_time_series, list_extra_columns
from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.analysis.totals import iter_published_frames
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.store.day_tables import get_withdrawn_intervals
from tasks.store.intermediates import read_detections, read_frame_counts, read_points
from tasks.store.manifest import Segment, collect_intervals
from tasks.store.manifest_loading import find_series, load_manifests
from tasks.store.views import group_frames_by_view


class CountSeries(NamedTuple):
    """The count at each analysed frame, in timeline order. The fields are series column names."""

    clock: np.ndarray
    """Each frame's timestamp on the footage's timeline, in microseconds."""
    duration: np.ndarray
    """The seconds that each frame represents."""
    people: np.ndarray
    """The smoothed count, or NaN for a frame that is not counted."""

    @classmethod
    def from_daily_tables(cls, footage: ExtractedFootage, daily_tables: Iterable[pa.Table]) -> Self:
        """Concatenate series tables on the timeline of `footage`, holding only three columns."""
        shifted_tables = (
            footage.timeline.shift_to_timeline(table).select(cls._fields) for table in daily_tables
        )
        frames = pa.concat_tables(
            [SERIES_SCHEMA.empty_table().select(cls._fields), *shifted_tables]
        )
        return cls(*(column.to_numpy() for column in frames.sort_by("clock").columns))


class ShapeSeries:
    """The zone and line columns of one candidate's series tables, on the footage's timeline."""

    def __init__(self, footage: ExtractedFootage, daily_tables: Iterable[pa.Table]) -> None:
        shifted_tables = (footage.timeline.shift_to_timeline(table) for table in daily_tables)
        shape_tables = [
            table.select(["clock", "duration", *list_extra_columns(table)])
            for table in shifted_tables
        ]
        empty_table = SERIES_SCHEMA.empty_table().select(["clock", "duration"])
        self._frames = pa.concat_tables(
            [empty_table, *shape_tables], promote_options="default"
        ).sort_by("clock")
        self.timestamps_us, self.durations_seconds = (
            self[column] for column in ("clock", "duration")
        )

    def __getitem__(self, column: str) -> np.ndarray:
        """Return the value of `column` at each frame: NaN if not counted, or if it is absent."""
        if column not in self._frames.column_names:
            return np.full(len(self._frames), np.nan)
        return self._frames[column].to_numpy()

    def list_shape_names(self, prefix: str) -> list[str]:
        """Return the names of the zones or lines whose column with `prefix` is not all NaN."""
        columns = (column for column in self._frames.column_names if column.startswith(prefix))
        return [
            column.removeprefix(prefix) for column in columns if not np.isnan(self[column]).all()
        ]

    def integrate_column(self, column: str) -> float:
        """Return the integral of `column` over time in seconds, ignoring NaN."""
        return float(np.nansum(self[column].astype(float) * self.durations_seconds))

    def integrate_over_intervals(
        self, column: str, intervals_us: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the integral of `column` over seconds, and the counted fraction, per interval.

        `intervals_us` has shape (n, 2), with starts and ends. Both results have shape (n,).
        """
        values = self[column].astype(float)
        ends_us = (
            self.timestamps_us + self.durations_seconds.astype(float) * MICROSECONDS_PER_SECOND
        )
        # The cumulative integral is piecewise linear, with a knot at each frame's start and end.
        knots_us = np.append(
            0, np.maximum.accumulate(np.column_stack([self.timestamps_us, ends_us]).ravel())
        )

        def integrate_rates(rates: np.ndarray) -> np.ndarray:
            cumulative = np.append(0, np.cumsum(rates * self.durations_seconds)).repeat(2)[:-1]
            return np.diff(np.interp(intervals_us, knots_us, cumulative))[:, 0]

        interval_seconds = np.diff(intervals_us)[:, 0] / MICROSECONDS_PER_SECOND
        return (
            integrate_rates(np.nan_to_num(values)),
            integrate_rates(~np.isnan(values)) / interval_seconds,
        )


def iter_predicted_series(
    footage: ExtractedFootage, segments: Sequence[Segment]
) -> Iterator[pa.Table]:
    """Yield a series table for each day of the ordered `segments`, from their frame counts."""
    for _, day_segments in groupby(segments, key=lambda segment: segment.day):
        yield compute_time_series(
            frame_counts.concatenate_frame_counts(
                [read_frame_counts(footage.store, segment) for segment in day_segments]
            ),
            footage.timeline,
        )


def iter_published_series(footage: ExtractedFootage) -> Iterator[pa.Table]:
    """Yield the published series of `footage` for each labelled day, without withdrawn frames.

    Unlabelled footage yields every day. A day without a series, as in format 1, is skipped.
    """
    for day, manifest in load_manifests(
        footage.store, {segment.day for segment in footage.select_labelled_segments()}
    ).items():
        if published_day := find_series(footage.store, day, manifest):
            footage_intervals = manifest.build_interval_set(
                collect_intervals(segment for segment in footage.segments if segment.day == day)
            )
            is_in_footage = footage_intervals.contains_frames(published_day.frames)
            is_withdrawn = get_withdrawn_intervals(manifest).contains_frames(published_day.frames)
            yield published_day.frames.filter(is_in_footage & ~is_withdrawn)


def read_predicted_counts(footage: ExtractedFootage, segments: Sequence[Segment]) -> CountSeries:
    """Return the count series of `segments` of `footage`, from their stored frame counts."""
    return CountSeries.from_daily_tables(footage, iter_predicted_series(footage, segments))


def read_published_counts(footage: ExtractedFootage) -> CountSeries:
    """Return the count series of the recordings of `footage`, from the `counts` table."""
    days = sorted({segment.day for segment in footage.segments})
    return CountSeries.from_daily_tables(
        footage, iter_published_frames(footage.store, days, footage.recordings)
    )


def predict_frames_by_source(
    footage: ExtractedFootage, segments: Sequence[Segment], bounds_us: tuple[int, int]
) -> Iterator[tuple[pa.Table, Weights, Shapes, PointPredictions]]:
    """Yield (frames, weights, shapes, predictions) for each view and source in a time range.

    `bounds_us` is a start and an end on the timeline of `footage`. Each of `segments` that overlaps
    it is predicted and yielded in full.
    """
    for segment in segments:
        start_us, end_us = footage.get_segment_bounds(segment)
        if end_us <= bounds_us[0] or start_us >= bounds_us[1]:
            continue
        points = read_points(footage.store, segment)
        detections = read_detections(footage.store, segment)
        for frames, weights, shapes in group_frames_by_view(
            footage.store.root, segment.views, points
        ):
            if not len(frames):
                continue
            predictions = predict_frames(frames, detections, weights, shapes)
            sources = frames["source"].to_numpy()
            for source in dict.fromkeys(sources):
                mask = sources == source
                yield frames.filter(mask), weights, shapes, predictions.filter_frames(mask)
