"""Reconstruction of a day's series from its other files, after a loss or for a day of format 1.

The published tables take precedence, and frame counts supply what they lack. Where only a minute's
totals remain, placeholder frames are generated that sum to those totals.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from countcore.counting.frame_counts import HEAT_GRID_SIZE, ZONE_PREFIX
from countcore.counting.time_series import SERIES_SCHEMA, list_extra_columns
from countcore.signal.intervals import Interval
from countcore.time_units import MICROSECONDS_PER_SECOND, MINUTE_US
from countcore.vision.frame_quality import Quality
from tasks import files
from tasks.pipeline.publishing.rows import build_segment_rows
from tasks.store.day_tables import (
    compute_file_digest,
    compute_visible_heat,
    convert_counts_to_series,
    convert_heat_to_cells,
    get_row_timestamps_us,
    get_withdrawn_intervals,
)
from tasks.store.manifest import AssumedUptime, Manifest, Segment, collect_intervals
from tasks.store.minute_tables import LINE_COLUMNS_BY_PREFIX, ZONE_COLUMNS_BY_PREFIX, MinuteTables
from tasks.store.series import PLACEHOLDER_FRAME_INDEX, PublishedDay
from tasks.store.store import CameraStore, read_table_or_none
from tasks.store.tables import ASSUMED_FLAG

# A smaller shortfall in a minute's observed time is rounding error.
_MIN_MISSING_SECONDS = 0.01
# The duration of a placeholder frame whose only purpose is to restore a quality flag.
_FLAG_PLACEHOLDER_SECONDS = 1 / MICROSECONDS_PER_SECOND

Row = dict[str, Any]


@dataclass(frozen=True)
class RebuiltSeries:
    """A day that `rebuild_series` has reconstructed, with what was lost."""

    day: PublishedDay
    unrecoverable_tables: list[str]
    """The tables with rows that could not be recovered; also "the withdrawn minutes" if lost."""
    published_summary: pa.Table | None
    """The `summary` table as it was published, or None if it failed verification."""


def rebuild_series(
    store: CameraStore, manifest: Manifest, neighbour_segments: Sequence[Segment]
) -> RebuiltSeries:
    """Reconstruct the series of the day of `manifest` from its tables and frame counts.

    `neighbour_segments` are the adjacent days' segments, for smoothing. Nothing is published.
    """
    table_names = ("counts", "summary", "zone_summary", "zone_passages", "crossings", "heat")
    tables = {
        name: table
        for name in table_names
        if (table := _read_verified_table(store, manifest, name)) is not None
    }
    recomputed_day = build_segment_rows(store, manifest, manifest.segments, neighbour_segments)
    heat_by_key = {
        segment.frame_counts_key: heat
        for segment, heat in zip(recomputed_day.manifest.segments, recomputed_day.heat, strict=True)
    }
    # These are the segments whose frame counts are missing or corrupt.
    lost_segments = [
        segment for segment in manifest.segments if segment.frame_counts_key not in heat_by_key
    ]
    frames = recomputed_day.frames
    if "counts" in tables:
        frames = _merge_published_frames(
            recomputed_day, manifest, convert_counts_to_series(tables["counts"])
        )
    zero_heat = np.zeros(HEAT_GRID_SIZE**2)
    day = PublishedDay.from_segments(
        manifest,
        [frames],
        [heat_by_key.get(segment.frame_counts_key, zero_heat) for segment in manifest.segments],
    )
    placeholder_tables = [
        pa.Table.from_pylist(rows)
        for rows in _iter_placeholder_batches(day, tables, lost_segments)
        if rows
    ]
    day = PublishedDay.from_segments(
        manifest, [day.frames, *map(_cast_to_series, placeholder_tables)], list(day.heat)
    )
    if lost_segments and "heat" in tables:
        day = _distribute_residual_heat(day, convert_heat_to_cells(tables["heat"]), lost_segments)
    unrecoverable_tables = [
        name
        for name in table_names
        if name in manifest.table_digests and name not in tables and lost_segments
    ]
    if "counts" in tables and "summary" in unrecoverable_tables:
        unrecoverable_tables.remove("summary")
    if "audit" in manifest.table_digests and lost_segments:
        unrecoverable_tables.append("audit")
    if get_withdrawn_intervals(manifest).intersect_intervals(collect_intervals(lost_segments)):
        unrecoverable_tables.append("the withdrawn minutes")
    return RebuiltSeries(day, unrecoverable_tables, tables.get("summary"))


def _read_verified_table(
    store: CameraStore, manifest: Manifest, table_name: str
) -> pa.Table | None:
    """Return a table of the day, or None if it is unreadable or `manifest` has another digest.

    The digest rejects a table that an interrupted commit wrote.
    """
    url = store.get_file_url(table_name, manifest.day)
    table = read_table_or_none(url)
    return (
        table
        if table is not None
        and compute_file_digest(files.read_file(url)) == manifest.table_digests.get(table_name)
        else None
    )


def _merge_published_frames(
    recomputed_day: PublishedDay, manifest: Manifest, published_frames: pa.Table
) -> pa.Table:
    """Return `published_frames` with the zone, line and audit columns of `recomputed_day`.

    `counts` has no values for withdrawn frames, and lacks the frame carried over from the previous
    day, so those rows come entirely from `recomputed_day`.
    """
    is_withdrawn = published_frames["quality"].to_numpy() == Quality.WITHDRAWN
    visible_frames = published_frames.filter(~is_withdrawn)
    timeline = manifest.timeline
    recomputed_frames = recomputed_day.frames
    recomputed_timestamps_us = timeline.get_timestamps_us(recomputed_frames)
    visible_timestamps_us = timeline.get_timestamps_us(visible_frames)
    indices = np.searchsorted(recomputed_timestamps_us, visible_timestamps_us)
    is_unmatched = np.append(recomputed_timestamps_us, -1)[indices] != visible_timestamps_us
    matching_frames = recomputed_frames.take(pa.array(indices, mask=is_unmatched))
    for column in list_extra_columns(recomputed_frames):
        visible_frames = visible_frames.append_column(column, matching_frames[column])
    is_hidden = np.isin(
        recomputed_timestamps_us, timeline.get_timestamps_us(published_frames)[is_withdrawn]
    )
    is_carryover = ~manifest.build_interval_set(manifest.intervals).contains_frames(
        recomputed_frames
    )
    return pa.concat_tables([visible_frames, recomputed_frames.filter(is_hidden | is_carryover)])


def _iter_placeholder_batches(
    day: PublishedDay, tables: Mapping[str, pa.Table], lost_segments: Sequence[Segment]
) -> Iterator[list[Row]]:
    """Yield, for each minute row of `tables` in `lost_segments`, placeholders for what `day` lacks.

    A batch is empty if the frames of `day` already account for the row.
    """
    if not lost_segments:
        return
    minute_tables = MinuteTables(day.replace_manifest_fields(assumed_uptime=AssumedUptime()))
    lost_intervals = collect_intervals(lost_segments)
    assumed_seconds = MinuteTables(day).compute_assumed_seconds()
    table_builders = {
        "summary": minute_tables.build_summary,
        "zone_summary": minute_tables.build_zone_summary,
        "zone_passages": minute_tables.build_zone_passages,
        "crossings": minute_tables.build_crossings,
    }
    for table_name in table_builders.keys() & tables.keys():
        rebuilt_rows = _index_minute_rows(table_builders[table_name]())
        for key, row in _index_minute_rows(tables[table_name]).items():
            start_us = key[0]
            minute = day.manifest.build_interval_set(
                [Interval(row["source"] or "", start_us, start_us + MINUTE_US)]
            )
            if row["weights_id"] and (intervals := minute.intersect_intervals(lost_intervals)):
                row["observed_seconds"] -= assumed_seconds.get(start_us, 0)
                yield list(_iter_placeholder_frames(row, rebuilt_rows.get(key, {}), intervals))


def _index_minute_rows(table: pa.Table) -> dict[tuple[int, str, str], Row]:
    """Return the rows of a minute table by (start in microseconds, source, zone or line)."""
    timestamped_rows = zip(get_row_timestamps_us(table).tolist(), table.to_pylist(), strict=True)
    return {
        (start_us, row["source"], row.get("zone", row.get("line"))): row
        for start_us, row in timestamped_rows
    }


def _iter_placeholder_frames(
    published_row: Row, rebuilt_row: Row, intervals: Sequence[Interval]
) -> Iterator[Row]:
    """Yield frames in `intervals` that add what `rebuilt_row` lacks of `published_row`.

    One frame per interval restores the totals, one of zero duration restores the peak, and one
    restores each missing quality flag.
    """

    def build_frame(interval: Interval, duration_seconds: float, values: Row) -> Row:
        base_fields = {
            "source": interval.source,
            "clock": interval.start,
            "weights_id": published_row["weights_id"],
        }
        return base_fields | {"duration": duration_seconds, "quality": Quality.OK} | values

    # `total_columns` maps each series column to the minute table's column of its time integral.
    if "line" in published_row:
        total_columns = {
            prefix + published_row["line"]: total_column
            for prefix, total_column in LINE_COLUMNS_BY_PREFIX.items()
        }
    elif "entries" in published_row:
        total_columns = {
            prefix + published_row["zone"]: total_column
            for prefix, total_column in ZONE_COLUMNS_BY_PREFIX.items()
        }
    else:
        count_column = ZONE_PREFIX + published_row["zone"] if "zone" in published_row else "people"
        total_columns = {count_column: "person_seconds"}
    missing_seconds = published_row["observed_seconds"] - rebuilt_row.get("observed_seconds", 0)
    if missing_seconds > _MIN_MISSING_SECONDS:
        means = {
            series_column: max(0, published_row[column] - (rebuilt_row.get(column) or 0))
            / missing_seconds
            for series_column, column in total_columns.items()
        }
        total_us = sum(interval.end - interval.start for interval in intervals)
        yield from (
            build_frame(
                interval, missing_seconds * (interval.end - interval.start) / total_us, means
            )
            for interval in intervals
        )
        if (published_row.get("people_peak") or 0) > (rebuilt_row.get("people_peak") or 0):
            peak_us = (
                round(published_row["peak_time"].timestamp() * MICROSECONDS_PER_SECOND)
                if published_row["peak_time"]
                else intervals[0].start
            )
            peak_interval = next(
                (interval for interval in intervals if peak_us < interval.end), intervals[-1]
            )
            peak_interval = peak_interval._replace(
                start=min(max(peak_us, peak_interval.start), peak_interval.end - 1)
            )
            yield build_frame(
                peak_interval, 0.0, dict.fromkeys(total_columns, published_row["people_peak"])
            )
    published_flags = set((published_row.get("flags") or "").split(","))
    missing_flags = published_flags - set((rebuilt_row.get("flags") or "").split(","))
    for flag in sorted(missing_flags - {"", ASSUMED_FLAG}):
        values = dict.fromkeys(total_columns, np.nan) | {"quality": Quality[flag.upper()]}
        yield build_frame(intervals[0], _FLAG_PLACEHOLDER_SECONDS, values)


def _cast_to_series(placeholders: pa.Table) -> pa.Table:
    """Return `placeholders` in the series schema, with defaults for the columns that it lacks."""
    defaults = {
        "frame": PLACEHOLDER_FRAME_INDEX,
        "seconds": 0.0,
        "people": np.nan,
        "people_raw": np.nan,
    }
    for column in defaults.keys() - placeholders.column_names:
        placeholders = placeholders.append_column(
            column, pa.repeat(defaults[column], len(placeholders))
        )
    schema = pa.schema(
        [*SERIES_SCHEMA, *((column, pa.float32()) for column in list_extra_columns(placeholders))]
    )
    return placeholders.select(schema.names).cast(schema)


def _distribute_residual_heat(
    day: PublishedDay, published_heat: np.ndarray, lost_segments: Sequence[Segment]
) -> PublishedDay:
    """Return `day` with the `published_heat` that it lacks divided among `lost_segments`.

    Each segment receives a fraction in proportion to its person-seconds.
    """
    residual_heat = (published_heat - compute_visible_heat(day)).clip(min=0)
    frame_person_seconds = (
        np.nan_to_num(day.frames["people"].to_numpy()) * day.frames["duration"].to_numpy()
    )
    segment_person_seconds = np.array(
        [
            frame_person_seconds[
                day.manifest.build_interval_set(segment.intervals).contains_frames(day.frames)
            ].sum()
            if segment in lost_segments
            else 0
            for segment in day.manifest.segments
        ]
    )
    # Rounding the cumulative sums, and not each segment's heat, preserves every cell's total.
    fractions = np.cumsum(segment_person_seconds) / max(segment_person_seconds.sum(), 1e-9)
    cumulative_heat = np.rint(np.outer(fractions, residual_heat))
    return replace(
        day, heat=day.heat + np.diff(cumulative_heat, axis=0, prepend=0).astype(np.int64)
    )
