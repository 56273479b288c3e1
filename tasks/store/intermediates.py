"""The intermediate files: `points/`, `detections/` and frame counts (`tallies/`).

Each file is named by a hash of its inputs.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from countcore.detection.detections_table import DETECTIONS_SCHEMA
from countcore.signal.intervals import IntervalSet
from countcore.signal.timeline import replace_column
from countcore.vision.points import POINT_FIELDS, POINTS_SCHEMA
from tasks.store.manifest import DetectionBatch, PointsFileRef, Segment
from tasks.store.migrations import format1_files
from tasks.store.store import CameraStore, StoreFileError, read_table
from tasks.timestamps import UNDATED

PRUNED_MARKER_NAME = "_pruned"
"""An empty file among a day's points, which marks the missing ones as pruned and not lost."""

_SAMPLING_METADATA_KEY = b"sampling"
_SAMPLING_FIELDS = {"rate", "kind", "extractor"}
# These columns ascend, so their deltas are small.
_DELTA_ENCODED_COLUMNS = ("frame", "clock", "points.list.element.y")
_POINTS_PARQUET_OPTIONS = {
    "column_encoding": dict.fromkeys(_DELTA_ENCODED_COLUMNS, "DELTA_BINARY_PACKED"),
    "use_dictionary": [
        column
        for column in (
            *POINTS_SCHEMA.names,
            *(f"points.list.element.{field}" for field in POINT_FIELDS),
        )
        if column not in _DELTA_ENCODED_COLUMNS
    ],
    "write_statistics": False,
}


def get_points_url(store: CameraStore, points_file: PointsFileRef) -> str:
    """Return the URL of the file that `points_file` refers to."""
    return store.get_file_url("points", points_file.day, points_file.key)


def get_detections_url(store: CameraStore, segment: Segment, batch: DetectionBatch) -> str:
    """Return the URL of the file of `batch`, which is under the day of `segment`'s points file."""
    assert segment.points_file
    return store.get_file_url("detections", segment.points_file.day, batch.id)


def get_frame_counts_url(store: CameraStore, segment: Segment) -> str:
    """Return the URL of the frame counts file of `segment`."""
    return store.get_file_url("tallies", segment.day, segment.frame_counts_key)


def get_intermediate_urls(store: CameraStore, segments: Sequence[Segment]) -> list[str]:
    """Return the URLs of the points, detections and frame counts files of `segments`."""
    points_urls = [
        get_points_url(store, segment.points_file) for segment in segments if segment.points_file
    ]
    detections_urls = [
        get_detections_url(store, segment, batch)
        for segment in segments
        for batch in segment.detection_batches
    ]
    return [
        *points_urls,
        *detections_urls,
        *(get_frame_counts_url(store, segment) for segment in segments),
    ]


def write_points(store: CameraStore, points_file: PointsFileRef, frames: pa.Table) -> None:
    """Write `frames` to `points_file`, with its sampling parameters in the schema metadata."""
    metadata = {_SAMPLING_METADATA_KEY: points_file.model_dump_json(include=_SAMPLING_FIELDS)}
    table = frames.replace_schema_metadata(metadata)
    store.root.write_table(get_points_url(store, points_file), table, **_POINTS_PARQUET_OPTIONS)


def get_sampling_metadata(points: pa.Table) -> dict[str, Any]:
    """Return the `rate`, `kind` and `extractor` in the metadata of `points`, or format 1's.

    They describe a points file that no manifest refers to.
    """
    sampling_json = (points.schema.metadata or {}).get(_SAMPLING_METADATA_KEY)
    return json.loads(sampling_json) if sampling_json else dict(format1_files.POINTS_SAMPLING)


def read_points(store: CameraStore, segment: Segment) -> pa.Table:
    """Return the frames and points of `segment`, with current sources and timestamps.

    Raise StoreFileError if the points file is unknown, missing or corrupt.
    """
    if segment.points_file is None:
        raise StoreFileError(f"the points of {segment.intervals[0].source} are lost")
    points_url = get_points_url(store, segment.points_file)
    frames = read_table(points_url).replace_schema_metadata(None)
    return _select_segment_frames(
        shift_and_rename_frames(frames, segment.shift_us, segment.renamed_sources), segment
    )


def read_detections(store: CameraStore, segment: Segment) -> pa.Table:
    """Return the detected frames of `segment`, with current sources and timestamps.

    Raise StoreFileError if the file of a batch is missing or corrupt.
    """
    batch_tables = [
        read_table(get_detections_url(store, segment, batch)) for batch in segment.detection_batches
    ]
    detections = pa.concat_tables([DETECTIONS_SCHEMA.empty_table(), *batch_tables]).combine_chunks()
    return (
        _select_segment_frames(
            shift_and_rename_frames(detections, segment.shift_us, segment.renamed_sources), segment
        )
        if batch_tables
        else detections
    )


def read_frame_counts(store: CameraStore, segment: Segment) -> pa.Table:
    """Return the frame counts of `segment`, less the per-band columns, which only analysts need.

    Raise StoreFileError if the file is missing or corrupt.
    """
    frame_counts = read_table(get_frame_counts_url(store, segment))
    return _select_segment_frames(
        frame_counts.drop_columns(["band_points", "band_people"]), segment
    )


def shift_and_rename_frames(
    frames: pa.Table, shift_us: int, renamed_sources: Mapping[str, str]
) -> pa.Table:
    """Return `frames` with `shift_us` added to `clock` and `renamed_sources` applied to `source`.

    `renamed_sources` maps old sources to new ones. A source that it lacks is unchanged.
    """
    if renamed_sources:
        rename_indices = pc.index_in(frames["source"], pa.array(list(renamed_sources)))
        sources = pc.coalesce(
            pa.array(renamed_sources.values()).take(rename_indices), frames["source"]
        )
        frames = replace_column(frames, "source", sources.combine_chunks())
    return (
        replace_column(frames, "clock", frames["clock"].to_numpy() + shift_us)
        if shift_us
        else frames
    )


def _select_segment_frames(frames: pa.Table, segment: Segment) -> pa.Table:
    """Return the `frames` that lie within the intervals of `segment`."""
    segment_intervals = IntervalSet(segment.intervals, is_dated=segment.day != UNDATED)
    is_in_segment = segment_intervals.contains_frames(frames)
    return frames if is_in_segment.all() else frames.filter(is_in_segment)
