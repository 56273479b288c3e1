"""Foreground blobs as person boxes, for views in which the detector fails, such as overhead."""

import numpy as np
import pyarrow as pa

from countcore.detection.detections_table import PERSON_CLASS, flatten_boxes
from countcore.detection.person_detections import PersonDetections
from countcore.geometry.boxes import compute_iou_and_ios
from countcore.geometry.neighbourhoods import compute_group_extents, label_connected_components
from countcore.vision.image_size import LONG_SIDE_PIXELS, Size
from countcore.vision.points import Points

_LINK_RADIUS_PIXELS = 40  # working pixels
_BOX_PADDING_PIXELS = 8  # an object extends this far beyond its points, on each side

# The criteria for a blob to be a person.
_MIN_POINT_COUNT = 8  # an insect has fewer
_MIN_FILL_FRACTION = 0.25  # of the box; rain is sparser
# The mean `likeness` field. A beam of light preserves the background's texture.
_MAX_BACKGROUND_CORRELATION_QUARTERS = 1.2
_MIN_MOVING_FRACTION = 0.7

# A blob's person count is interpolated from its area. One person's area varies almost tenfold.
_PERSON_AREA_QUANTILE = 0.75  # of the blobs' areas, which is taken as one whole person
_RELATIVE_AREA_KNOTS = (0.05, 0.25, 2, 10)
_PERSON_COUNT_KNOTS = (0, 1, 1, 8)

# The criteria for the detector to be unreliable.
_MIN_BLOB_COUNT = 5
_MIN_TRAVEL_PIXELS = LONG_SIDE_PIXELS / 5  # over all blobs; a screen or a tree does not travel
_MIN_BLOB_AREA_FRACTION = 0.6  # of their frames' foreground; chance clusters of raindrops have less
_MIN_UNEXPLAINED_FRACTION = 0.6  # of the blobs, that overlap no detection

# The criteria for a detection to explain a blob.
_VEHICLE_CLASSES = ("car", "truck", "bus", "train", "motorcycle", "bicycle", "boat", "airplane")
_MIN_OTHER_CLASS_SCORE = 0.97  # people seen from above are often misclassified, but score lower
_MAX_OTHER_CLASS_TEMPORAL_CORRELATION = 0.5
_MIN_EXPLAINING_IOS = 0.5


def find_person_blobs(points: Points, times_seconds: np.ndarray) -> PersonDetections:
    """Return the connected components of foreground `points` that resemble people.

    `times_seconds` has one entry per frame. A blob's confidence is its person count, estimated
    from its area, and exceeds 1 for a group.
    """
    foreground = points.filter_points(points.has_foreground)
    blob_indices = label_connected_components(
        foreground,
        np.full(len(foreground), _LINK_RADIUS_PIXELS),
        np.full(len(foreground), _LINK_RADIUS_PIXELS),
    )
    left, right = compute_group_extents(blob_indices, foreground["x"])
    top, bottom = compute_group_extents(blob_indices, foreground["y"])
    boxes_xyxy = np.column_stack(
        [
            left - _BOX_PADDING_PIXELS,
            top - _BOX_PADDING_PIXELS,
            right + _BOX_PADDING_PIXELS,
            bottom + _BOX_PADDING_PIXELS,
        ]
    )
    blob_sizes = np.bincount(blob_indices)
    # A half-resolution pixel covers 4 working pixels.
    areas = 4 * np.bincount(blob_indices, foreground["area"].astype(float) ** 2)
    is_person = (
        (blob_sizes >= _MIN_POINT_COUNT)
        & (areas >= _MIN_FILL_FRACTION * (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).prod(1))
        & (
            np.bincount(blob_indices, foreground["likeness"])
            <= _MAX_BACKGROUND_CORRELATION_QUARTERS * blob_sizes
        )
        & (np.bincount(blob_indices, foreground.is_moving) >= _MIN_MOVING_FRACTION * blob_sizes)
    )
    person_area = np.quantile(areas[is_person], _PERSON_AREA_QUANTILE) if is_person.any() else 1
    confidence = np.interp(areas / person_area, _RELATIVE_AREA_KNOTS, _PERSON_COUNT_KNOTS)
    frame_indices = compute_group_extents(blob_indices, foreground.frame_indices)[0]
    blobs = PersonDetections(
        points,
        times_seconds,
        frame_indices.astype(int),
        boxes_xyxy,
        confidence,
        np.zeros(len(confidence)),
    )
    return blobs.filter_people(is_person & (confidence > 0))


def is_detector_unreliable(
    detections: pa.Table, people: PersonDetections, working_size: Size
) -> bool:
    """Return whether person-like blobs cross the view and the detector misses most of them.

    `people` is the post-processed `detections` table. A blob is missed if it overlaps neither a
    person nor a confident detection of another class.
    """
    blobs = find_person_blobs(people.points, people.times_seconds)
    boxes = flatten_boxes(detections)
    blobs = blobs.filter_people(blobs.confidence >= 1)
    effective_area = people.points.effective_area
    blob_area = blobs.sum_per_box(effective_area).sum()
    total_area = people.points.sum_per_frame(effective_area)[np.unique(blobs.frame_indices)].sum()
    are_blobs_dominant = blob_area >= _MIN_BLOB_AREA_FRACTION * total_area
    if len(blobs.frame_indices) < _MIN_BLOB_COUNT or not are_blobs_dominant:
        return False
    is_vehicle = np.isin(boxes["class"], _VEHICLE_CLASSES)
    min_scores = np.where(
        is_vehicle, detections["threshold"].to_numpy()[boxes["row_index"]], _MIN_OTHER_CLASS_SCORE
    )
    is_other_object = (boxes["class"] != PERSON_CLASS) & (boxes["score"] >= min_scores)
    is_other_object &= is_vehicle | (boxes["stillness"] < _MAX_OTHER_CLASS_TEMPORAL_CORRELATION)
    boxes_xyxy = np.vstack(
        [people.boxes_xyxy, boxes["xyxy"][is_other_object] * np.tile(working_size, 2)]
    )
    frame_indices = np.append(people.frame_indices, boxes["row_index"][is_other_object])
    is_match = (compute_iou_and_ios(blobs.boxes_xyxy, boxes_xyxy)[1] > _MIN_EXPLAINING_IOS) & (
        blobs.frame_indices[:, None] == frame_indices
    )
    centres = (blobs.boxes_xyxy[:, :2] + blobs.boxes_xyxy[:, 2:]) / 2
    has_travelled = np.ptp(centres, axis=0).max() >= _MIN_TRAVEL_PIXELS
    return bool(has_travelled and np.mean(~is_match.any(1)) >= _MIN_UNEXPLAINED_FRACTION)
