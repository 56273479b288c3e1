"""The intervals of intermediate files that are published, to which queries are restricted."""

import pyarrow as pa

from tasks import files
from tasks.store.cameras import open_camera
from tasks.store.intermediates import get_detections_url, get_frame_counts_url, get_points_url
from tasks.store.manifest import Segment
from tasks.store.manifest_loading import list_published_days, load_manifest
from tasks.store.store import CameraStore, Store

# A published interval of an intermediate file. `stored_source`, `start_us` and `end_us` are as in
# the file; `shift_us`, `source` and `date` convert its rows to their published time and name.
_INTERVALS_SCHEMA = pa.schema(
    {
        "filename": pa.string(),
        "stored_source": pa.string(),
        **dict.fromkeys(("start_us", "end_us", "shift_us"), pa.int64()),
        "source": pa.string(),
        "date": pa.date32(),
    }
)
PUBLISHED_ROWS_SQL = """
    SELECT stored.* EXCLUDE (filename)
        REPLACE (intervals.source AS source, clock + shift_us AS clock, intervals.date AS date)
    FROM {scan} AS stored JOIN {intervals} AS intervals
    ON stored.filename = intervals.filename AND stored.source = stored_source
        AND clock >= intervals.start_us AND clock < intervals.end_us"""


def build_intervals_table(root: Store, table_name: str) -> pa.Table:
    """Return the published intervals of the existing files of an intermediate table."""
    rows = []
    for camera_name in root.list_cameras("summary"):
        store = open_camera(root, camera_name)
        stored_urls = {
            entry.url for entry in files.list_files_recursively(store.get_directory_url(table_name))
        }
        for day in list_published_days(store):
            for segment in load_manifest(store, day).segments:
                rows += [
                    row
                    for row in _build_interval_rows(store, segment, table_name)
                    if row[0] in stored_urls
                ]
    return pa.Table.from_pylist(
        [dict(zip(_INTERVALS_SCHEMA.names, row, strict=True)) for row in rows],
        _INTERVALS_SCHEMA,
    )


def _build_interval_rows(store: CameraStore, segment: Segment, table_name: str) -> list[tuple]:
    """Return an `_INTERVALS_SCHEMA` row for each interval and `table_name` file of `segment`.

    Points and detections keep the times and sources that they were extracted with. Frame counts are
    computed after a recording has moved, so they need no conversion.
    """
    shift_us = segment.shift_us
    stored_sources = {current: original for original, current in segment.renamed_sources.items()}
    if table_name == "tallies":
        urls = [get_frame_counts_url(store, segment)]
        shift_us = 0
        stored_sources = {}
    elif table_name == "points":
        urls = [get_points_url(store, segment.points_file)] if segment.points_file else []
    else:
        urls = [get_detections_url(store, segment, batch) for batch in segment.detection_batches]
    return [
        (
            url,
            stored_sources.get(source, source),
            start_us - shift_us,
            end_us - shift_us,
            shift_us,
            source,
            segment.day,
        )
        for url in urls
        for source, start_us, end_us in segment.intervals
    ]
