"""Aggregation of a camera-day's series into the tables that have a row for each minute."""

from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.counting.crossing_rates import (
    BACKWARD_PREFIX,
    ENTERED_PREFIX,
    FORWARD_PREFIX,
    LEFT_PREFIX,
)
from countcore.counting.frame_counts import ZONE_PREFIX
from countcore.counting.minute_bins import MinuteBins
from countcore.signal.intervals import MERGE_TOLERANCE_US, Interval, IntervalSet
from countcore.time_units import MICROSECONDS_PER_SECOND, MINUTE_US
from countcore.vision.frame_quality import Quality
from tasks.store.series import PublishedDay
from tasks.store.tables import (
    ASSUMED_FLAG,
    CROSSINGS_SCHEMA,
    SUMMARY_SCHEMA,
    UTC_TIME,
    ZONE_PASSAGES_SCHEMA,
    ZONE_SUMMARY_SCHEMA,
)
from tasks.timestamps import get_day_bounds

LINE_COLUMNS_BY_PREFIX = {FORWARD_PREFIX: "forward", BACKWARD_PREFIX: "backward"}
"""The column of `crossings` that sums the series columns with each prefix."""
ZONE_COLUMNS_BY_PREFIX = {ENTERED_PREFIX: "entries", LEFT_PREFIX: "exits"}
"""The column of `zone_passages` that sums the series columns with each prefix."""

# Published values are rounded so that they do not depend on the order of summation.
_DECIMAL_PLACES = 4


class MinuteTables:
    """A builder of one day's minute tables.

    They cover every minute of the local day or, for undated footage, of each recording.
    """

    def __init__(self, day: PublishedDay) -> None:
        manifest, timeline = day.manifest, day.manifest.timeline
        self._frames, self._is_dated = day.frames, manifest.is_dated
        timestamps_us = timeline.get_timestamps_us(day.frames)
        if manifest.is_dated:
            self._minute_starts_us = np.arange(
                *get_day_bounds(manifest.day, ZoneInfo(manifest.timezone)), MINUTE_US
            )
            utc_times = pa.array(self._minute_starts_us, UTC_TIME)
            local_times = pc.local_timestamp(utc_times.cast(pa.timestamp("us", manifest.timezone)))
            self._key_columns = {"time": utc_times, "local_time": local_times}
        else:
            source_starts_us = np.array(
                [timeline.get_offset_us(source) for source in timeline.undated_sources], np.int64
            )
            last_frames_us = source_starts_us - 1  # a source without frames gets no minutes
            source_indices = np.searchsorted(source_starts_us, timestamps_us, "right") - 1
            np.maximum.at(last_frames_us, source_indices, timestamps_us)
            minutes_by_source = [
                np.arange(start_us, last_frame_us + 1, MINUTE_US)
                for start_us, last_frame_us in zip(source_starts_us, last_frames_us, strict=True)
            ]
            self._minute_starts_us = np.concatenate([np.empty(0, np.int64), *minutes_by_source])
            sources, offsets_us = timeline.locate_timestamps(self._minute_starts_us)
            self._key_columns = {"source": sources, "seconds": offsets_us / MICROSECONDS_PER_SECOND}
        self._is_withdrawn = np.zeros(len(self._minute_starts_us), bool)
        for start_us, end_us in manifest.withdrawals:
            self._is_withdrawn |= (start_us <= self._minute_starts_us) & (
                self._minute_starts_us < end_us
            )
        durations_seconds = day.frames["duration"].to_numpy()
        self._bins = MinuteBins(
            self._minute_starts_us, timestamps_us, durations_seconds, is_excluded=self._is_withdrawn
        )
        self._assumed_uptime = manifest.assumed_uptime
        self._imputed_gaps = _ImputedGaps(day, self._minute_starts_us)

    def build_summary(self) -> pa.Table:
        """Return `summary`: the occupancy of the whole image and the flags, for each minute."""
        quality_codes = self._frames["quality"].to_numpy()
        has_flag = np.array(
            [self._bins.sum_observed_seconds(quality_codes == quality) > 0 for quality in Quality]
        )
        has_flag[Quality.OK], has_flag[Quality.WITHDRAWN] = False, self._is_withdrawn
        has_flag = np.vstack([has_flag, self._compute_imputed_seconds("people") > 0])
        flag_names = np.array([*Quality.list_names(), ASSUMED_FLAG])
        flags = [",".join(flag_names[minute_mask]) or None for minute_mask in has_flag.T]
        return self._build_table(
            SUMMARY_SCHEMA, [self._compute_occupancy_columns("people") | {"flags": flags}]
        )

    def build_zone_summary(self) -> pa.Table:
        """Return `zone_summary`: the occupancy for each zone and minute."""
        column_groups = [
            self._compute_occupancy_columns(ZONE_PREFIX + zone_name)
            | {"zone": pa.repeat(zone_name, len(self._minute_starts_us))}
            for zone_name in self._list_shape_names(ZONE_PREFIX)
        ]
        return self._build_table(ZONE_SUMMARY_SCHEMA, column_groups)

    def build_crossings(self) -> pa.Table:
        """Return `crossings`: the forward and backward crossings for each line and minute."""
        return self._build_table(
            CROSSINGS_SCHEMA, self._compute_crossing_columns("line", LINE_COLUMNS_BY_PREFIX)
        )

    def build_zone_passages(self) -> pa.Table:
        """Return `zone_passages`: the entries and exits for each zone and minute."""
        return self._build_table(
            ZONE_PASSAGES_SCHEMA, self._compute_crossing_columns("zone", ZONE_COLUMNS_BY_PREFIX)
        )

    def compute_totals(self) -> dict[str, float]:
        """Return the day's `person_seconds`, `observed_seconds` and `crossings` (all lines)."""
        person_seconds, observed_seconds = self._integrate_column("people")
        crossing_columns = [
            prefix + line_name
            for line_name in self._list_shape_names(FORWARD_PREFIX)
            for prefix in (FORWARD_PREFIX, BACKWARD_PREFIX)
        ]
        minute_values: dict[str, Any] = {
            "person_seconds": person_seconds,
            "observed_seconds": observed_seconds,
            "crossings": [self._integrate_column(column)[0] for column in crossing_columns],
        }
        return {
            name: round(float(np.nansum(np.round(values, _DECIMAL_PLACES))), _DECIMAL_PLACES)
            for name, values in minute_values.items()
        }

    def compute_assumed_seconds(self) -> dict[int, float]:
        """Return each minute's seconds that are assumed empty, by its start in microseconds."""
        return dict(
            zip(
                self._minute_starts_us.tolist(),
                self._compute_imputed_seconds("people").tolist(),
                strict=True,
            )
        )

    def _list_shape_names(self, prefix: str) -> list[str]:
        """Return the zones or lines that have a series column with `prefix`.

        A day without frames takes them from its assumed uptime.
        """
        if not len(self._frames):
            return (
                self._assumed_uptime.lines
                if prefix == FORWARD_PREFIX
                else self._assumed_uptime.zones
            )
        columns = self._frames.column_names
        return [column.removeprefix(prefix) for column in columns if column.startswith(prefix)]

    def _get_column_values(self, column: str) -> np.ndarray:
        """Return the values of the series `column`, which need not exist if there are no frames."""
        return self._frames[column].to_numpy() if len(self._frames) else np.empty(0)

    def _compute_imputed_seconds(self, column: str) -> np.ndarray:
        """Return each minute's seconds in which `column` is assumed 0. Withdrawn ones have none."""
        return self._imputed_gaps.compute_assumed_seconds(column) * ~self._is_withdrawn

    def _integrate_column(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each minute's integral of `column` over seconds, and its observed seconds.

        Imputed seconds count as observed, with the value 0. An unobserved minute's integral is NaN.
        """
        values = self._get_column_values(column)
        imputed_seconds = self._compute_imputed_seconds(column)
        integrals = self._bins.integrate_values(values)
        counted_seconds = self._bins.sum_observed_seconds(~np.isnan(values))
        integrals = np.where(imputed_seconds > 0, np.nan_to_num(integrals), integrals)
        return integrals, np.minimum(counted_seconds + imputed_seconds, 60)

    def _compute_crossing_columns(
        self, shape_column: str, columns_by_prefix: dict[str, str]
    ) -> list[dict[str, Any]]:
        """Return a column group for each line or zone, with its crossings in each direction.

        `shape_column` is the column that holds the shape's name: "line" or "zone".
        """
        column_groups = []
        for shape_name in self._list_shape_names(next(iter(columns_by_prefix))):
            group = {shape_column: pa.repeat(shape_name, len(self._minute_starts_us))}
            for prefix, column in columns_by_prefix.items():
                group[column], group["observed_seconds"] = self._integrate_column(
                    prefix + shape_name
                )
            column_groups.append(group)
        return column_groups

    def _compute_occupancy_columns(self, column: str) -> dict[str, Any]:
        """Return each minute's mean, peak and integral of the people in the series `column`."""
        counts = self._get_column_values(column)
        person_seconds, observed_seconds = self._integrate_column(column)
        frames = pa.table({"clock": self._frames["clock"], "people": counts})
        peak_frames = _select_rows(frames, self._bins.find_peak_frames(counts))
        peak_counts = peak_frames["people"].to_numpy()
        columns = {
            "people_mean": person_seconds / np.maximum(observed_seconds, 1e-9),
            "people_peak": np.where(
                self._compute_imputed_seconds(column) > 0, np.nan_to_num(peak_counts), peak_counts
            ),
            "person_seconds": person_seconds,
            "observed_seconds": observed_seconds,
        }
        if self._is_dated:
            # The peak frame may have started in the previous minute.
            peak_times_us = pc.max_element_wise(
                peak_frames["clock"], self._minute_starts_us, skip_nulls=False
            )
            columns["peak_time"] = peak_times_us.cast(UTC_TIME)
        return columns

    def _build_table(self, schema: pa.Schema, column_groups: list[dict[str, Any]]) -> pa.Table:
        """Return a sorted table with a row for each minute and each of `column_groups`.

        The key columns and `weights_id` are added. Any other column that a group lacks is null.
        """
        last_frames = _select_rows(
            self._frames.select(["weights_id"]), self._bins.find_last_frames()
        )
        tables = [schema.empty_table()]
        for group in column_groups:
            columns = self._key_columns | group | {"weights_id": last_frames["weights_id"]}
            arrays = [
                _to_arrow_array(columns.get(field.name), field, len(self._minute_starts_us))
                for field in schema
            ]
            tables.append(pa.table(arrays, schema=schema))
        sort_columns = [
            name for name in ("time", "source", "seconds", "zone", "line") if name in schema.names
        ]
        return pa.concat_tables(tables).sort_by([(name, "ascending") for name in sort_columns])


class _ImputedGaps:
    """The gaps in a day's footage that lie within its assumed uptime, and so count as empty."""

    def __init__(self, day: PublishedDay, minute_starts_us: np.ndarray) -> None:
        self._frames = day.frames
        self._bin_edges_us = np.append(minute_starts_us, minute_starts_us[-1:] + MINUTE_US)
        uptime = day.manifest.assumed_uptime.intervals
        recorded = IntervalSet(_merge_frame_intervals(day.frames) if uptime else [], is_dated=True)
        self._gap_bounds_us = np.array(
            [gap[1:] for gap in recorded.find_uncovered_intervals(uptime)], np.int64
        ).reshape(-1, 2)

    def compute_assumed_seconds(self, column: str) -> np.ndarray:
        """Return the seconds of each minute that lie in a gap to which the series `column` applies.

        A gap inherits the view, zones and lines of the footage before it. It is skipped if the
        camera had moved at the preceding frame, or `column` is null for the minute up to it.
        """
        gap_bounds_us, frames = self._gap_bounds_us, self._frames
        if len(gap_bounds_us) and len(frames):
            timestamps_us = frames["clock"].to_numpy()
            preceding_indices = np.searchsorted(timestamps_us[1:], gap_bounds_us[:, 0])
            valid_timestamps_us = timestamps_us[frames[column].is_valid().to_numpy()]
            window_starts, window_ends = np.searchsorted(
                valid_timestamps_us, timestamps_us[preceding_indices] + [[-MINUTE_US], [1]]
            )
            is_unmoved = frames["quality"].take(preceding_indices).to_numpy() != Quality.MOVED
            gap_bounds_us = gap_bounds_us[(window_starts < window_ends) & is_unmoved]
        if not len(gap_bounds_us):
            return np.zeros(max(len(self._bin_edges_us) - 1, 0))
        # Cumulative gap time is piecewise linear, so it can be interpolated at the bin edges.
        cumulative_us = np.append(0, np.cumsum(np.diff(gap_bounds_us))).repeat(2)[1:-1]
        gap_seconds = (
            np.diff(np.interp(self._bin_edges_us, gap_bounds_us.ravel(), cumulative_us))
            / MICROSECONDS_PER_SECOND
        )
        return gap_seconds * (gap_seconds > MERGE_TOLERANCE_US / MICROSECONDS_PER_SECOND)


def _merge_frame_intervals(frames: pa.Table) -> list[Interval]:
    """Return the contiguous intervals that the sorted `frames` cover with their durations."""
    starts_us = frames["clock"].to_numpy()
    ends_us = starts_us + np.rint(
        frames["duration"].to_numpy().astype(float) * MICROSECONDS_PER_SECOND
    ).astype(np.int64)
    ends_us = np.maximum.accumulate(ends_us)
    is_run_start = starts_us - np.append(-np.inf, ends_us[:-1]) > MERGE_TOLERANCE_US
    run_bounds_us = starts_us[is_run_start].tolist(), ends_us[np.roll(is_run_start, -1)].tolist()
    return [Interval("", *bounds_us) for bounds_us in zip(*run_bounds_us, strict=True)]


def _select_rows(table: pa.Table, indices: np.ndarray) -> pa.Table:
    """Return the rows of `table` at `indices`, with a row of nulls for each -1."""
    return table.take(pa.array(indices, mask=indices < 0))


def _to_arrow_array(values: Any, field: pa.Field, row_count: int) -> pa.Array:
    """Convert `values` to a column: None is all nulls, and NumPy is rounded, with NaN as null."""
    if values is None:
        return pa.nulls(row_count, field.type)
    if isinstance(values, np.ndarray):
        return pa.array(values.astype(float).round(_DECIMAL_PLACES), from_pandas=True)
    return pa.array(values, field.type) if isinstance(values, list) else values
