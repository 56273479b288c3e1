"""Loading a day's manifest from its file, or else from its series, or else from its tables."""

from collections.abc import Iterable, Iterator
from datetime import date

import pyarrow as pa

from countcore.signal.intervals import Interval, IntervalSet
from countcore.time_units import MINUTE_US
from countcore.vision.frame_quality import Quality
from tasks import files
from tasks.store.catalog import read_catalog
from tasks.store.day_tables import REQUIRED_TABLE_NAMES, compute_file_digest, get_row_timestamps_us
from tasks.store.manifest import (
    AssumedUptime,
    Failure,
    Manifest,
    RecordingSnapshot,
    Restatement,
    Segment,
    Withdrawal,
    collect_intervals,
    read_manifest_file,
)
from tasks.store.manifest_inference import infer_segments
from tasks.store.migrations import format1_manifests
from tasks.store.series import PublishedDay, parse_revision, read_series
from tasks.store.store import CameraStore, load_json_model, read_table_or_none
from tasks.store.tables import ASSUMED_FLAG, TABLE_SCHEMAS
from tasks.store.views import StoredView
from tasks.timestamps import expand_days

# Recorded for an expected table that is unreadable. It matches no file, so repair rewrites it.
_MISSING_TABLE_DIGEST = "lost"
_WITHDRAWN_FLAG = Quality.WITHDRAWN.name.lower()


def list_published_days(store: CameraStore) -> list[date]:
    """Return the days that have a partition in `ledger/`, `series/` or `summary/`, in order."""
    return sorted(
        {day for table in ("ledger", "series", "summary") for day in store.list_days(table)}
    )


def load_manifests(store: CameraStore, days: Iterable[date]) -> dict[date, Manifest]:
    """Return the manifest of each of `days`, in date order. An unpublished day's is empty."""
    sorted_days = sorted(set(days))
    return dict(zip(sorted_days, iter_manifests(store, sorted_days), strict=True))


def iter_manifests(store: CameraStore, days: Iterable[date]) -> Iterator[Manifest]:
    """Yield the manifest of each of `days`. An unpublished day's is empty.

    They are loaded lazily, because a year of manifests can take much memory.
    """
    published_days = set(list_published_days(store))
    for day in days:
        yield (
            load_manifest(store, day)
            if day in published_days
            else _create_empty_manifest(store, day)
        )


def load_manifest(store: CameraStore, day: date) -> Manifest:
    """Return the manifest of `day` from its file, else from its series, else from its tables.

    If nothing of the day is readable, the manifest is empty, with revision 0.
    """
    if manifest := read_manifest_file(store, day):
        return manifest
    series = find_series(store, day, None)
    return series.manifest if series else _infer_manifest(store, day)


def find_series(store: CameraStore, day: date, manifest: Manifest | None) -> PublishedDay | None:
    """Return the series that `manifest` names, or else the oldest readable series of `day`.

    Any later revision was left by a run that was killed before it committed. Return None if no
    series is readable, or if `manifest` is given and has no series name.
    """
    if manifest and not manifest.series_name:
        return None
    if manifest and (series := read_series(store, day, manifest.series_name)):
        return series
    series_names = sorted(store.list_files("series", day), key=parse_revision)
    return next(filter(None, (read_series(store, day, name) for name in series_names)), None)


def _create_empty_manifest(store: CameraStore, day: date) -> Manifest:
    return Manifest(day=day, timezone=store.tzinfo.key)


def _infer_manifest(store: CameraStore, day: date) -> Manifest:
    """Infer the manifest of a format 1 day, or of one without manifest and series, from tables."""
    optional_tables = {
        name: read_table_or_none(store.get_file_url(name, day)) for name in TABLE_SCHEMAS
    }
    tables = {name: table for name, table in optional_tables.items() if table is not None}
    legacy_segments, is_managed = format1_manifests.read_legacy_segments(store, day)
    if not tables and not legacy_segments:
        return _create_empty_manifest(store, day)
    catalog = read_catalog(store, expand_days([day]))
    segments = infer_segments(store, day, tables, legacy_segments, catalog)
    sources = {interval.source for interval in collect_intervals(segments)}
    snapshots_by_source = {
        recording.source: RecordingSnapshot.from_recording(recording)
        for recording in catalog
        if recording.source in sources
    }
    digests = {
        name: compute_file_digest(files.read_file(store.get_file_url(name, day))) for name in tables
    }
    summary = tables.get("summary")
    expected_tables = _list_expected_tables(store, segments)
    return Manifest(
        day=day,
        timezone=store.tzinfo.key,
        revision=1,
        table_digests=dict.fromkeys(expected_tables, _MISSING_TABLE_DIGEST) | digests,
        is_managed=is_managed,
        segments=segments,
        recordings=list(snapshots_by_source.values()),
        failures=[Failure(**row) for row in _to_row_dicts(tables.get("failures"))],
        withdrawals=[
            Withdrawal(*bounds_us) for bounds_us in _find_flagged_bounds(summary, _WITHDRAWN_FLAG)
        ],
        assumed_uptime=AssumedUptime(interval_bounds=_find_flagged_bounds(summary, ASSUMED_FLAG)),
        restatements=[Restatement(**row) for row in _to_row_dicts(tables.get("restatements"))],
    )


def _list_expected_tables(store: CameraStore, segments: list[Segment]) -> list[str]:
    """Return the tables that a day with `segments` must have, given its views' zones and lines."""
    view_ids = {view_id for segment in segments for _, view_id in segment.views}
    views = [
        load_json_model(store.root.build_url("views", f"{view_id}.json"), StoredView)
        for view_id in view_ids
    ]
    view_shapes = [view.shapes for view in views if view]
    is_expected = {
        "zone_summary": any(shapes.zones for shapes in view_shapes),
        "crossings": any(shapes.lines for shapes in view_shapes),
    }
    return [*REQUIRED_TABLE_NAMES, *(table for table in is_expected if is_expected[table])]


def _to_row_dicts(table: pa.Table | None) -> list[dict]:
    """Return the rows of `table`, if any, with its first column, `time`, in microseconds."""
    if table is None:
        return []
    return table.set_column(0, "time", table["time"].cast(pa.int64())).to_pylist()


def _find_flagged_bounds(summary: pa.Table | None, flag: str) -> list[tuple[int, int]]:
    """Return the start and end in microseconds of each run of `summary` minutes with `flag`."""
    if summary is None:
        return []
    rows = zip(get_row_timestamps_us(summary).tolist(), summary["flags"].to_pylist(), strict=True)
    flagged_minutes = [
        Interval("", start_us, start_us + MINUTE_US)
        for start_us, flags in rows
        if flag in (flags or "")
    ]
    return IntervalSet(flagged_minutes, is_dated=True).merged_bounds
