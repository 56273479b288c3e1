"""Converting a table of points to unsmoothed counts per frame, band, zone and line."""

import base64
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.counting.crossing_rates import compute_crossing_rates
from countcore.counting.prediction import predict_frames
from countcore.geometry import shapes as geometry
from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from countcore.vision.frame_quality import Quality
from countcore.vision.image_size import compute_working_size
from countcore.vision.points import FRAME_SCHEMA

PREDICTOR_VERSION = 3
"""Incremented whenever the same points, weights and shapes would give different frame counts."""

FRAME_COUNTS_SCHEMA = pa.schema(
    [
        *FRAME_SCHEMA,
        ("weights_id", pa.string()),
        ("people_raw", pa.float32()),
        ("band_points", pa.list_(pa.int32())),
        ("band_people", pa.list_(pa.float32())),
    ]
)
"""The fixed columns of a table of frame counts.

Each zone adds the column ZONE_PREFIX + name, and zones and lines add their crossing rates.
Detected frames that audit the weights add AUDIT_POINTS_COLUMN and AUDIT_DETECTOR_COLUMN, which are
null on other frames. The schema metadata holds the heat map under HEAT_METADATA_KEY.
"""

ZONE_PREFIX = "zone:"
AUDIT_PREFIX = "audit:"
AUDIT_POINTS_COLUMN = f"{AUDIT_PREFIX}points"
AUDIT_DETECTOR_COLUMN = f"{AUDIT_PREFIX}detector"
HEAT_METADATA_KEY = b"heat"
HEAT_GRID_SIZE = 48
"""The number of heat map cells along each side of the image."""


def compute_frame_counts(
    frames: pa.Table, weights: Weights, shapes: Shapes, detections: pa.Table, extractor_version: int
) -> pa.Table:
    """Count the people on `frames` (POINTS_SCHEMA), aided by `detections` (DETECTIONS_SCHEMA).

    The result has FRAME_COUNTS_SCHEMA, with its rows grouped by source size. Frames that do not
    show the view of `weights` are marked in the `quality` column.
    """
    source_sizes = frames.select(["width", "height"]).group_by(["width", "height"]).aggregate([])
    tables = []
    for size in sorted((row["width"], row["height"]) for row in source_sizes.to_pylist()):
        has_size = (pc.field("width") == size[0]) & (pc.field("height") == size[1])
        group = frames.filter(has_size) if len(source_sizes) > 1 else frames
        tables.append(
            _count_same_size_frames(
                group, detections, weights, shapes.with_default_size(size), extractor_version
            )
        )
    return concatenate_frame_counts(tables)


def concatenate_frame_counts(tables: list[pa.Table]) -> pa.Table:
    """Concatenate `tables` of frame counts and sum their heat maps. Missing columns become null."""
    heat = np.zeros(HEAT_GRID_SIZE**2)
    for table in tables:
        heat += decode_heat(table)
    concatenated = pa.concat_tables(
        tables or [FRAME_COUNTS_SCHEMA.empty_table()], promote_options="default"
    )
    return _attach_heat(concatenated, heat)


def decode_heat(frame_counts: pa.Table) -> np.ndarray:
    """Return the heat map of `frame_counts` as a flat row-major array, all zeros if it has none.

    A cell holds whole person-milliseconds, so that sums do not depend on the order of addition.
    """
    encoded = (frame_counts.schema.metadata or {}).get(HEAT_METADATA_KEY)
    if not encoded:
        return np.zeros(HEAT_GRID_SIZE**2)
    return np.frombuffer(zlib.decompress(base64.b64decode(encoded)), "<i8")


def _attach_heat(frame_counts: pa.Table, heat: np.ndarray) -> pa.Table:
    """Return `frame_counts` with its schema metadata replaced by the encoded `heat` map."""
    encoded = base64.b64encode(zlib.compress(heat.astype("<i8").tobytes(), 1))
    return frame_counts.replace_schema_metadata({HEAT_METADATA_KEY: encoded})


def _count_same_size_frames(
    frames: pa.Table, detections: pa.Table, weights: Weights, shapes: Shapes, extractor_version: int
) -> pa.Table:
    """Return the frame counts, with their heat map, of `frames` that have one source size."""
    frame_size = weights.frame_size
    working_size = compute_working_size(frame_size)
    perspective = weights.working_perspective
    predictions = predict_frames(frames, detections, weights, shapes)
    points, stationary = predictions.points, predictions.stationary_people

    # The appended arrays have one entry per point, followed by one per stationary person.
    frame_indices = np.append(points.frame_indices, stationary.frame_indices)
    counts = np.append(predictions.point_counts, stationary.counts)
    point_x, point_y = geometry.estimate_foot_positions(points, perspective, working_size)
    box_centres = (stationary.boxes_xyxy[:, :2] + stationary.boxes_xyxy[:, 2:]) / 2
    stationary_x, stationary_y = geometry.clip_to_image(
        box_centres[:, 0], stationary.boxes_xyxy[:, 3], working_size
    )
    foot_x, foot_y = np.append(point_x, stationary_x), np.append(point_y, stationary_y)
    band_count = len(perspective.compute_band_edges()) - 1
    image_rows = np.append(points["y"], box_centres[:, 1].astype(np.int16).clip(min=0))
    band_by_row = perspective.find_band_indices(np.arange(image_rows.max(initial=0) + 1))
    frame_band_indices = frame_indices * band_count + band_by_row[image_rows]

    def sum_per_frame(values: np.ndarray) -> pa.Array:
        sums = np.bincount(frame_indices[: len(values)], values, len(frames))
        return pa.array(sums.astype(np.float32))

    def sum_per_band(values: np.ndarray) -> pa.Array:
        sums = np.bincount(frame_band_indices[: len(values)], values, len(frames) * band_count)
        offsets = np.arange(len(frames) + 1, dtype=np.int32) * band_count
        return pa.ListArray.from_arrays(offsets, sums)

    columns = {name: frames[name] for name in FRAME_SCHEMA.names} | {
        "quality": predictions.quality,
        "is_rigid": predictions.is_rigid,
        "weights_id": pa.repeat(weights.id, len(frames)),
        "people_raw": sum_per_frame(counts),
        "band_points": sum_per_band(predictions.point_counts > 0),
        "band_people": sum_per_band(counts),
    }
    table = pa.table(columns).cast(FRAME_COUNTS_SCHEMA)
    for name, zone in shapes.zones.items():
        is_inside = geometry.is_inside_polygon(
            shapes.scale_coordinates(zone.polygon, frame_size), foot_x, foot_y
        )
        table = table.append_column(ZONE_PREFIX + name, sum_per_frame(counts * is_inside))
    for name, rates in compute_crossing_rates(
        frames, predictions, weights, shapes, extractor_version
    ).items():
        table = table.append_column(name, pa.array(rates, pa.float32()))
    if not np.isnan(predictions.audit_counts).all():
        for name, values in zip(
            (AUDIT_POINTS_COLUMN, AUDIT_DETECTOR_COLUMN), predictions.audit_counts, strict=True
        ):
            table = table.append_column(name, pa.array(values, pa.float32(), from_pandas=True))

    usable_seconds = frames["duration"].to_numpy() * (predictions.quality == Quality.OK)
    cell_columns, cell_rows = (
        (coordinates * (HEAT_GRID_SIZE / side)).astype(int)
        for coordinates, side in zip((foot_x, foot_y), working_size, strict=True)
    )
    heat = np.bincount(
        cell_rows * HEAT_GRID_SIZE + cell_columns,
        np.rint(counts * usable_seconds[frame_indices] * 1e3),
        HEAT_GRID_SIZE**2,
    )
    return _attach_heat(table, heat)
