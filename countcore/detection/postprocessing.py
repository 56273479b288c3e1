"""Post-processing a detector's raw boxes into people with confidences."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from countcore.detection import tiling
from countcore.detection.detections_table import PERSON_CLASS, flatten_boxes
from countcore.detection.person_detections import PersonDetections
from countcore.geometry.boxes import compute_iou_and_ios
from countcore.geometry.perspective import Perspective
from countcore.geometry.shapes import Shapes
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.image_size import Size, compute_working_size
from countcore.vision.points import Points

BORDER_MARGIN_PIXELS = 4
"""The distance from the image border, in working pixels, within which a box is truncated."""

_MIN_SCORE = 0.1

# Non-maximum suppression treats two boxes that exceed either overlap as one.
_MAX_IOU = 0.6
_MAX_IOS = 0.85

# Evidence is in log odds above the detector's threshold. Confidence is 0 at -1, and 1 at +1.
_PRIOR_PENALTY = 0.35  # for every box
_FOREGROUND_BONUS = 0.5  # for a box with points; the other two bonuses also require points
_TILED_BONUS = 0.8  # tiles are only used on crowds
_CROWD_BONUS_PER_PERSON = 0.05  # in the same inference, because scores fall in a crowd
_MAX_CROWD_SIZE = 25
_STATIC_PENALTY_START_CORRELATION = 0.88
_STATIC_PENALTY_FULL_CORRELATION = 0.95
_STATIC_SECONDS_PER_LOG_ODDS = 25  # at full penalty, a static box loses 1 in this time

# Of a person's height, visible below the top border. The confidence factor rises from 0 for legs
# alone to 1 for nearly the whole person.
_MIN_VISIBLE_FRACTION = 0.4
_FULL_VISIBLE_FRACTION = 0.8


def postprocess_detections(
    detections: pa.Table, shapes: Shapes, frame_size: Size, perspective: Perspective | None = None
) -> PersonDetections:
    """Convert the person boxes of `detections` (DETECTIONS_SCHEMA) to people in working pixels.

    Duplicate and masked boxes are removed; `frame_size` is that of the recording of `shapes`.
    Confidence combines a box's score, foreground, crowding and temporal correlation. With a
    `perspective`, it is reduced for people truncated by the top border.
    """
    boxes = flatten_boxes(detections)
    frame_indices = boxes["row_index"]
    scores = boxes["score"].astype(float)
    is_tiled = detections["passes"].to_numpy()[frame_indices] > 1
    is_person = (boxes["class"] == PERSON_CLASS) & (scores > _MIN_SCORE)
    inference_ids = frame_indices * len(tiling.TILES) + boxes["tile"]
    crowd_sizes = np.bincount(inference_ids, scores * is_person)[inference_ids].clip(
        max=_MAX_CROWD_SIZE
    )
    box_indices = np.flatnonzero(
        is_person & (~is_tiled | tiling.is_in_tile_quadrant(boxes["xyxy"], boxes["tile"]))
    )
    box_indices = _suppress_duplicate_boxes(
        box_indices[np.argsort(-scores[box_indices], kind="stable")], frame_indices, boxes["xyxy"]
    )

    boxes_xyxy = boxes["xyxy"][box_indices] * np.tile(compute_working_size(frame_size), 2)
    temporal_correlation = boxes["stillness"][box_indices]
    points = shapes.remove_masked_points(Points.from_table(detections), frame_size)
    times_seconds = detections["clock"].to_numpy() / MICROSECONDS_PER_SECOND
    people = PersonDetections(
        points,
        times_seconds,
        frame_indices[box_indices],
        boxes_xyxy,
        np.ones(len(box_indices)),
        temporal_correlation,
    )
    thresholds, observed_seconds = (
        detections[name].to_numpy()[people.frame_indices]
        for name in ("threshold", "watched_seconds")
    )
    evidence = _to_log_odds(scores[box_indices]) - _to_log_odds(thresholds) - _PRIOR_PENALTY
    evidence += people.foreground_fraction * (
        _FOREGROUND_BONUS
        + _TILED_BONUS * is_tiled[box_indices]
        + _CROWD_BONUS_PER_PERSON * crowd_sizes[box_indices]
    )
    static_weights = np.interp(
        temporal_correlation,
        (_STATIC_PENALTY_START_CORRELATION, _STATIC_PENALTY_FULL_CORRELATION),
        (0, 1),
    )
    evidence -= static_weights * observed_seconds / _STATIC_SECONDS_PER_LOG_ODDS
    confidence = np.interp(evidence, (-1, 1), (0, 1))
    if perspective:
        top, bottom = boxes_xyxy[:, 1], boxes_xyxy[:, 3]
        visible_fractions = (bottom - top) / perspective.compute_height(bottom)
        is_truncated = (top < BORDER_MARGIN_PIXELS) & (bottom < perspective.image_height / 2)
        confidence *= np.where(
            is_truncated,
            np.interp(visible_fractions, (_MIN_VISIBLE_FRACTION, _FULL_VISIBLE_FRACTION), (0, 1)),
            1,
        )
    centre_x, centre_y = ((boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2).T
    return replace(people, confidence=confidence).filter_people(
        (confidence > 0) & ~shapes.is_masked(centre_x, centre_y, frame_size)
    )


def _suppress_duplicate_boxes(
    indices_by_score: np.ndarray, frame_indices: np.ndarray, boxes_xyxy: np.ndarray
) -> np.ndarray:
    """Run greedy non-maximum suppression per frame, and return the surviving box indices.

    `indices_by_score` lists the candidate boxes in descending order of score.
    """
    kept_indices: list[int] = []
    for frame_index in np.unique(frame_indices[indices_by_score]):
        candidates = indices_by_score[frame_indices[indices_by_score] == frame_index]
        iou, ios = compute_iou_and_ios(boxes_xyxy[candidates], boxes_xyxy[candidates])
        is_duplicate = (iou > _MAX_IOU) | (ios > _MAX_IOS)
        is_remaining = np.ones(len(candidates), bool)
        for rank, box_index in enumerate(candidates):
            if is_remaining[rank]:
                kept_indices.append(box_index)
                is_remaining &= ~is_duplicate[rank]
    return np.array(kept_indices, int)


def _to_log_odds(probabilities: np.ndarray) -> np.ndarray:
    probabilities = probabilities.clip(0.001, 0.999)
    return np.asarray(np.log(probabilities / (1 - probabilities)))
