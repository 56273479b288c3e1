"""Choosing the detector's input: the full image, or four overlapping tiles."""

import numpy as np
import pyarrow as pa

from countcore.detection.detections_table import PERSON_CLASS, flatten_boxes
from countcore.vision.image_size import Size
from countcore.vision.points import Points

Tile = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the image size."""

FULL_IMAGE_TILES: list[Tile] = [(0, 0, 1, 1)]
TILES: list[Tile] = [(left, top, left + 0.6, top + 0.6) for top in (0, 0.4) for left in (0, 0.4)]

_INPUT_AREA_PIXELS = 640 * 480  # per inference; 50% more pixels detected no more people
_INPUT_STRIDE_PIXELS = 32
_SUFFICIENT_TILED_FRAME_COUNT = 15

TILING_PROBE_COUNT = 4
"""The number of detected frames, those with the most points, that decide whether to tile."""

# Scores relative to the detector's threshold. A box between the two is uncertain.
_MIN_RELATIVE_SCORE = 0.375
_CONFIDENT_RELATIVE_SCORE = 1.125

# Tiles are needed if the uncertain boxes exceed both limits, or if the median box is too small.
_MAX_UNCERTAIN_PER_FRAME = 8
_MAX_UNCERTAIN_PER_CONFIDENT = 0.85  # a busy street has 0.7, and crowds have 1 or more
_MIN_BOX_HEIGHT_FRACTION = 0.08  # of the image height

_MAX_TEMPORAL_CORRELATION = 0.88  # a box above it is a static object


def compute_input_size(size: Size) -> Size:
    """Return the detector's input size for an image or tile of `size`.

    It has about the same aspect ratio and a fixed area, with sides rounded to the stride.
    """
    scale = (_INPUT_AREA_PIXELS / (size[0] * size[1])) ** 0.5
    width, height = (
        max(1, round(side * scale / _INPUT_STRIDE_PIXELS)) * _INPUT_STRIDE_PIXELS for side in size
    )
    return width, height


def is_in_tile_quadrant(boxes_xyxy: np.ndarray, tile_indices: np.ndarray) -> np.ndarray:
    """Return whether each box's centre is in the image quadrant of the tile that detected it.

    `boxes_xyxy` is in fractions of the image size. Keeping only these boxes avoids counting a
    person twice where tiles overlap.
    """
    is_right, is_lower = ((boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2 >= 0.5).T
    return np.asarray(tile_indices == is_right + 2 * is_lower)


def needs_tiles(detections: pa.Table) -> bool:
    """Return whether full-image `detections` show very small people or many uncertain ones.

    Only the TILING_PROBE_COUNT frames with the most points are examined. The result is always
    True if any frame is already tiled.
    """
    if (detections["passes"].to_numpy() > 1).any():
        return True
    points_per_frame = np.diff(Points.from_table(detections).frame_offsets)
    probes = detections.take(np.argsort(-points_per_frame, kind="stable")[:TILING_PROBE_COUNT])
    boxes = flatten_boxes(probes)
    relative_scores = boxes["score"] / probes["threshold"].to_numpy()[boxes["row_index"]]
    is_person = (
        (boxes["class"] == PERSON_CLASS)
        & (boxes["stillness"] < _MAX_TEMPORAL_CORRELATION)
        & (relative_scores > _MIN_RELATIVE_SCORE)
    )
    confident_count, uncertain_count = (
        np.count_nonzero(is_person & score_mask)
        for score_mask in (
            relative_scores > _CONFIDENT_RELATIVE_SCORE,
            relative_scores <= _CONFIDENT_RELATIVE_SCORE,
        )
    )
    heights = (boxes["bottom"] - boxes["top"])[is_person]
    are_people_small = (
        len(heights) >= 2 * len(probes) > 0 and np.median(heights) < _MIN_BOX_HEIGHT_FRACTION
    )
    max_uncertain_count = max(
        _MAX_UNCERTAIN_PER_FRAME * len(probes), _MAX_UNCERTAIN_PER_CONFIDENT * confident_count
    )
    return bool(are_people_small or uncertain_count > max_uncertain_count)


def select_best_detections(detections: pa.Table) -> pa.Table:
    """Return only the tiled rows of `detections` if there are enough of them, else all rows.

    Where tiles are needed, full-image inference undercounts.
    """
    is_tiled = detections["passes"].to_numpy() > 1
    has_enough_tiled = is_tiled.sum() >= max(
        1, min(_SUFFICIENT_TILED_FRAME_COUNT, (~is_tiled).sum())
    )
    return detections.filter(is_tiled) if has_enough_tiled else detections
