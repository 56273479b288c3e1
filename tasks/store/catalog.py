"""The catalog (`recordings/`): a row for every recording of a camera, deleted footage included.

Any command may add to it without a lease. No published data depends on it, and a row that is lost
in a race only costs another probe.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

import pyarrow as pa

from tasks.footage.recording import Recording
from tasks.store.store import CameraStore, read_table_or_none
from tasks.timestamps import UNDATED, to_local_date

# Each stored column, with its type and the field of `Recording` that it holds.
_COLUMNS = (
    ("source", pa.string(), "source"),
    ("url", pa.string(), "url"),
    ("size", pa.int64(), "size_bytes"),
    ("modified", pa.float64(), "mtime_seconds"),
    ("is_folder", pa.bool_(), "is_image_sequence"),
    ("fps", pa.float64(), "fps"),
    ("id", pa.string(), "id"),
    ("start", pa.int64(), "start"),
    ("created", pa.int64(), "creation_time_us"),
    ("length", pa.int64(), "duration_us"),
    ("frames", pa.int64(), "frame_count"),
    ("width", pa.int64(), "width"),
    ("height", pa.int64(), "height"),
    ("index", pa.binary(), "packed_index"),
    ("failure", pa.string(), "failure_message"),
    ("loss", pa.string(), "truncation_message"),
    ("opening", pa.string(), "first_frame_hash"),
    ("cadence", pa.string(), "packet_size_hash"),
    ("indexer", pa.int64(), "indexer_version"),
    ("overrides_stamps", pa.bool_(), "overrides_timestamps"),
    ("stretched_width", pa.int64(), "corrected_width"),
)
RECORDINGS_SCHEMA = pa.schema([(column, data_type) for column, data_type, _ in _COLUMNS])
_FIELD_BY_COLUMN = {column: field for column, _, field in _COLUMNS}


def read_catalog(store: CameraStore, days: Iterable[date]) -> list[Recording]:
    """Return the catalogued recordings that start on `days`, skipping unreadable files."""
    tables = (
        read_table_or_none(store.get_file_url("recordings", day)) for day in sorted(set(days))
    )
    rows = (row for table in tables if table is not None for row in table.to_pylist())
    return [Recording(**{_FIELD_BY_COLUMN[column]: row[column] for column in row}) for row in rows]


def update_catalog(
    store: CameraStore,
    added_recordings: Iterable[Recording],
    removed_keys: Iterable[tuple[str, int | None]] = (),
) -> None:
    """Upsert the rows of `added_recordings`, and delete those of `removed_keys`.

    A key is a recording's source and its start in microseconds, or None if it is undated.
    """
    changes_by_day: dict[date, dict[str, Recording | None]] = defaultdict(dict)
    for source, start_us in removed_keys:
        changes_by_day[to_local_date(start_us, store.tzinfo)][source] = None
    for recording in added_recordings:
        changes_by_day[to_local_date(recording.start, store.tzinfo)][recording.source] = recording
    for day, changes in changes_by_day.items():
        by_source = {stored.source: stored for stored in read_catalog(store, [day])} | changes
        rows = [row for source in sorted(by_source) if (row := by_source[source])]
        columns = [[getattr(row, field) for row in rows] for field in _FIELD_BY_COLUMN.values()]
        store.root.write_table(
            store.get_file_url("recordings", day), pa.table(columns, schema=RECORDINGS_SCHEMA)
        )


def get_first_recording_day(store: CameraStore) -> date:
    """Return the day of the camera's first dated recording, or `date.max` if it has none.

    No footage is expected before that day.
    """
    return min(set(store.list_days("recordings")) - {UNDATED}, default=date.max)
