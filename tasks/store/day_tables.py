"""Conversion between a camera-day's series and its published tables."""

import hashlib
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.counting.frame_counts import (
    AUDIT_DETECTOR_COLUMN,
    AUDIT_POINTS_COLUMN,
    HEAT_GRID_SIZE,
)
from countcore.counting.time_series import SERIES_SCHEMA
from countcore.detection.drift import DriftStatistics
from countcore.signal.intervals import Interval, IntervalSet
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.frame_quality import Quality
from tasks.store.manifest import Failure, Manifest
from tasks.store.minute_tables import MinuteTables
from tasks.store.series import PLACEHOLDER_FRAME_INDEX, PublishedDay
from tasks.store.tables import (
    AUDIT_SCHEMA,
    COUNTS_SCHEMA,
    FAILURES_SCHEMA,
    HEAT_SCHEMA,
    RESTATEMENTS_SCHEMA,
    UTC_TIME,
)
from tasks.timestamps import get_day_bounds

REQUIRED_TABLE_NAMES = ("counts", "summary")
"""The tables that have a file for every published day. Others have none on a day without rows."""

_MILLISECONDS_PER_SECOND = 1000


def build_day_tables(day: PublishedDay) -> dict[str, pa.Table]:
    """Return every published table of `day`, empty ones included, keyed by table name."""
    minute_tables = MinuteTables(day)
    counts = _build_counts_table(day)
    restatement_rows = [restatement.model_dump() for restatement in day.manifest.restatements]
    return {
        "counts": counts,
        "zone_summary": minute_tables.build_zone_summary(),
        "zone_passages": minute_tables.build_zone_passages(),
        "crossings": minute_tables.build_crossings(),
        "heat": _build_heat_table(day),
        "audit": _build_audit_table(day),
        "failures": _build_failures_table(day.manifest, counts),
        "restatements": pa.Table.from_pylist(restatement_rows, RESTATEMENTS_SCHEMA),
        "summary": minute_tables.build_summary(),
    }


def compute_file_digest(data: bytes) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 hash of `data`."""
    return hashlib.sha256(data).hexdigest()[:16]


def get_withdrawn_intervals(manifest: Manifest) -> IntervalSet:
    """Return the withdrawals of `manifest` as an interval set."""
    return manifest.build_interval_set(
        Interval("", *withdrawal) for withdrawal in manifest.withdrawals
    )


def get_row_timestamps_us(table: pa.Table) -> np.ndarray:
    """Return the timestamp in microseconds of each row of `counts` or of a minute table.

    It counts from the Unix epoch for dated footage, and from the recording's start for undated.
    """
    if table["time"].null_count:
        return np.rint(table["seconds"].to_numpy() * MICROSECONDS_PER_SECOND).astype(np.int64)
    return table["time"].cast(pa.int64()).to_numpy()


def convert_counts_to_series(counts: pa.Table) -> pa.Table:
    """Convert rows of `counts` to a `SERIES_SCHEMA` table, in which a null count is NaN."""
    converted_columns = {
        "clock": get_row_timestamps_us(counts),
        "quality": pc.index_in(counts["quality"], pa.array(Quality.list_names())),
        "people": counts["people"].fill_null(np.nan),
        "people_raw": counts["people_raw"].fill_null(np.nan),
    }
    columns = {
        name: converted_columns[name] if name in converted_columns else counts[name]
        for name in SERIES_SCHEMA.names
    }
    return pa.table(columns).cast(SERIES_SCHEMA)


def convert_heat_to_cells(heat: pa.Table) -> np.ndarray:
    """Convert rows of `heat` to person-milliseconds in each cell of the flat, row-major grid."""
    x, y = ((heat[axis].to_numpy() * HEAT_GRID_SIZE).astype(int) for axis in "xy")
    return np.bincount(
        y * HEAT_GRID_SIZE + x,
        heat["person_seconds"].to_numpy() * _MILLISECONDS_PER_SECOND,
        HEAT_GRID_SIZE**2,
    )


def compute_visible_heat(day: PublishedDay) -> np.ndarray:
    """Return the person-milliseconds of `day` in each grid cell, excluding withdrawn intervals."""
    if not day.manifest.withdrawals:
        return day.heat.sum(0)
    withdrawn = get_withdrawn_intervals(day.manifest)
    visible_fractions = day.compute_heat_fractions(
        [withdrawn.find_uncovered_intervals(segment.intervals) for segment in day.manifest.segments]
    )
    return np.rint(visible_fractions @ day.heat)


def _build_counts_table(day: PublishedDay) -> pa.Table:
    """Return `counts`, without placeholder rows and the frame carried over from the previous day.

    Withdrawn frames keep their rows, with null counts.
    """
    frames, manifest = day.frames, day.manifest
    is_included = frames["frame"].to_numpy() != PLACEHOLDER_FRAME_INDEX
    if manifest.is_dated:
        day_start_us = get_day_bounds(manifest.day, ZoneInfo(manifest.timezone))[0]
        is_included &= frames["clock"].to_numpy() >= day_start_us
    frames = frames if is_included.all() else frames.filter(is_included)
    is_withdrawn = get_withdrawn_intervals(manifest).contains_frames(frames)
    quality_codes = np.where(is_withdrawn, Quality.WITHDRAWN, frames["quality"].to_numpy())
    converted_columns = {
        "time": frames["clock"] if manifest.is_dated else pa.nulls(len(frames), UTC_TIME),
        "quality": pa.array(Quality.list_names()).take(quality_codes),
    }
    for name in ("people", "people_raw"):
        counts = frames[name].to_numpy()
        converted_columns[name] = pa.array(counts, mask=is_withdrawn | np.isnan(counts))
    columns = {
        name: converted_columns[name] if name in converted_columns else frames[name]
        for name in COUNTS_SCHEMA.names
    }
    return pa.table(columns).cast(COUNTS_SCHEMA)


def _build_heat_table(day: PublishedDay) -> pa.Table:
    """Return `heat`: a row for each grid cell with person-seconds that are not withdrawn."""
    cells = compute_visible_heat(day)
    y, x = np.divmod(np.flatnonzero(cells), HEAT_GRID_SIZE)
    cell_centres = [(indices + 0.5) / HEAT_GRID_SIZE for indices in (x, y)]
    person_seconds = cells[cells > 0] / _MILLISECONDS_PER_SECOND
    return pa.table([*cell_centres, person_seconds], HEAT_SCHEMA.names).cast(HEAT_SCHEMA)


def _build_audit_table(day: PublishedDay) -> pa.Table:
    """Return `audit`: one row of drift statistics, or none without unwithdrawn audited frames."""
    if AUDIT_POINTS_COLUMN not in day.frames.column_names:
        return AUDIT_SCHEMA.empty_table()
    point_counts, detector_counts = (
        day.frames[name].to_numpy().astype(float)
        for name in (AUDIT_POINTS_COLUMN, AUDIT_DETECTOR_COLUMN)
    )
    is_withdrawn = get_withdrawn_intervals(day.manifest).contains_frames(day.frames)
    is_audited = ~np.isnan(point_counts) & ~is_withdrawn
    rows = (
        [vars(DriftStatistics.from_counts(point_counts[is_audited], detector_counts[is_audited]))]
        if is_audited.any()
        else []
    )
    return pa.Table.from_pylist(rows, AUDIT_SCHEMA)


def _build_failures_table(manifest: Manifest, counts: pa.Table) -> pa.Table:
    """Return `failures`: those of `manifest`, and any other source with damaged frames."""
    damaged_frames = counts.filter(pc.field("quality") == Quality.DAMAGED.name.lower())
    totals = damaged_frames.group_by("source").aggregate([("duration", "sum"), ("time", "min")])
    rows_by_source = {}
    for total in totals.to_pylist():
        cause = f"{total['duration_sum']:.1f} s of it are damaged"
        failure = Failure(time=None, source=total["source"], cause=cause, is_partial=True)
        rows_by_source[failure.source] = failure.model_dump() | {"time": total["time_min"]}
    rows_by_source |= {failure.source: failure.model_dump() for failure in manifest.failures}
    return pa.Table.from_pylist(
        [rows_by_source[source] for source in sorted(rows_by_source)], FAILURES_SCHEMA
    )
