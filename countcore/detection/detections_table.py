"""The table of detections, with one row per detected frame.

Each row also holds its frame's points, so the table alone is enough to train on.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.vision.points import POINTS_SCHEMA

DETECTION_VERSION = 1
"""Incremented whenever the same frame and detector would give different boxes."""

DEFAULT_INFERENCE_PERIOD_SECONDS = 60.0
"""The duration of footage per inference of the detector."""

MIN_INFERENCE_PERIOD_SECONDS = 1.0
MAX_INFERENCE_PERIOD_SECONDS = 86_400.0

MIN_STORED_SCORE = 0.05
"""The detector score below which boxes are not stored."""

PERSON_CLASS = "person"
XYXY_FIELDS = ("left", "top", "right", "bottom")

BOX_TYPE = pa.struct(
    [
        ("class", pa.string()),
        ("score", pa.float32()),
        *((name, pa.float32()) for name in XYXY_FIELDS),  # fractions of the image size
        ("tile", pa.int8()),  # the index of the tile in which it was detected
        ("stillness", pa.float32()),  # temporal correlation: 1 if its content never changes
    ]
)

DETECTIONS_SCHEMA = pa.schema(
    [
        *POINTS_SCHEMA,
        ("detector", pa.string()),
        ("looker", pa.int16()),  # the DETECTION_VERSION that wrote the row
        ("passes", pa.int8()),  # the inference count: 1 for the full image, else one per tile
        ("threshold", pa.float32()),  # the score at which half of this detector's boxes are correct
        ("watched_seconds", pa.float32()),  # the time over which `stillness` was measured
        ("boxes", pa.list_(BOX_TYPE)),
    ]
)


def compute_frame_ids(detections: pa.Table) -> np.ndarray:
    """Return an id for each frame of `detections` that survives renaming or moving its file."""
    return np.asarray(detections["keyframe_crc"].to_numpy() ^ detections["frame"].to_numpy())


def deduplicate_detections(detections: pa.Table) -> pa.Table:
    """Sort `detections` by time, keeping for each frame only the row with the most inferences."""
    detections = detections.sort_by([("clock", "ascending"), ("passes", "descending")])
    return detections.filter(np.diff(detections["clock"].to_numpy(), prepend=-1) > 0)


def flatten_boxes(detections: pa.Table) -> dict[str, np.ndarray]:
    """Return an array for each field of BOX_TYPE, over the boxes of all rows of `detections`.

    Two keys are added: "row_index", the row of each box, and "xyxy", its coordinates as
    fractions of the image size, of shape (boxes, 4).
    """
    box_lists = detections["boxes"].combine_chunks()
    fields = zip(BOX_TYPE.names, box_lists.flatten().flatten(), strict=True)
    boxes = {name: values.to_numpy(zero_copy_only=False) for name, values in fields}
    boxes_xyxy = np.column_stack([boxes[name] for name in XYXY_FIELDS]).astype(float)
    return boxes | {"row_index": pc.list_parent_indices(box_lists).to_numpy(), "xyxy": boxes_xyxy}
