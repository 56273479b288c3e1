"""Fusing a chunk's points with its detections, which correct counts and add stationary people."""

from dataclasses import dataclass, field, replace

import numpy as np

from countcore.detection.person_detections import PersonDetections
from countcore.geometry.boxes import compute_iou_and_ios
from countcore.geometry.perspective import Perspective
from countcore.models.blended import BlendedModel
from countcore.models.training_samples import TrainingSamples
from countcore.signal.smoothing import smooth_series
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.points import Points

# A detected frame has false positives if the count outside all boxes exceeds
# offset + fraction * (count inside boxes).
_FALSE_POSITIVE_OFFSET_PEOPLE = 0.25
_FALSE_POSITIVE_FRACTION = 0.5
# It has false negatives if the count's shortfall exceeds offset + fraction * count.
_FALSE_NEGATIVE_OFFSET_PEOPLE = 0.6
_FALSE_NEGATIVE_FRACTION = 0.6
_MIN_OUT_OF_DISTRIBUTION_FRACTION = 0.2  # four times the rate expected by chance

_HARD_NEGATIVE_RADIUS_SECONDS = 2  # before and after a detected frame
_WALKING_SPEED_HEIGHTS_PER_SECOND = 1
_MAX_HARD_NEGATIVE_COUNT = 1500  # points

# The cap on a frame's count is offset + factor * (largest count trained on or detected).
_MAX_COUNT_OFFSET_PEOPLE = 4
_MAX_COUNT_FACTOR = 6

_BOX_MARGIN_WIDTHS = 0.2  # a stationary person may lean this far out of their box
_MIN_SAME_POSITION_IOU = 0.4
_MIN_PRESENT_AREA_FRACTION = 0.15  # of a person's detected area; with less, they have left the box
_PSEUDOCOUNT_PEOPLE = 0.5  # added to both terms of a ratio, so that tiny counts keep it near 1

# For a model fitted on labels, detections add only the stationary people beyond these allowances.
_COMPENSATION_ALLOWANCE_FACTOR = 2  # times the model's `compensated_count`
_DETECTOR_ERROR_FRACTION = 0.25  # of the count on a detected frame


@dataclass(frozen=True)
class StationaryPeople:
    """Stationary people whom the points undercount, with one entry per person per frame."""

    frame_indices: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    boxes_xyxy: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    counts: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The number of people that each entry adds to the count of the points."""


@dataclass(frozen=True)
class FusedCounts:
    """The result of `fuse_detections`."""

    point_counts: np.ndarray
    """The number of people that each point represents."""
    stationary_people: StationaryPeople = field(default_factory=StationaryPeople)
    baseline_counts: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The count on each detected frame before any refit, plus the people in the background."""


def fuse_detections(
    model: BlendedModel,
    perspective: Perspective,
    points: Points,
    times_seconds: np.ndarray,
    detections: PersonDetections,
    is_held_out: np.ndarray,
) -> FusedCounts:
    """Predict the counts of `points`, correct them with `detections`, and add stationary people.

    `times_seconds` has one entry per frame of `points`. `is_held_out` marks the frames of
    `detections` that `model` was not trained on; if it makes errors on those, a refitted copy is
    used. Both sets of frames are in time order.
    """
    detected_point_counts = model.predict_point_counts(detections.points, perspective)
    has_false_positives, has_false_negatives = (
        has_errors & is_held_out
        for has_errors in _find_prediction_errors(
            model, perspective, detections, detected_point_counts
        )
    )
    point_counts = model.predict_point_counts(points, perspective)
    if has_false_positives.any() or has_false_negatives.any():
        hard_negatives = _mine_hard_negatives(
            detections.filter_frames(has_false_positives), points, times_seconds, perspective
        )
        samples = TrainingSamples.from_detections(detections, perspective) + hard_negatives
        refitted_counts = model.refit_forest(
            samples, raise_threshold=bool(has_false_positives.any())
        ).predict_point_counts(points, perspective)
        # A refit for false positives alone applies only while the points are out of distribution.
        should_use_refit = has_false_negatives.any() | _find_novel_frames(
            model, perspective, points, times_seconds
        )
        point_counts = np.where(
            should_use_refit[points.frame_indices], refitted_counts, point_counts
        )
    max_count = _MAX_COUNT_OFFSET_PEOPLE + _MAX_COUNT_FACTOR * max(
        model.max_training_count, detections.person_counts.max(initial=0)
    )
    frame_scales = max_count / points.sum_per_frame(point_counts).clip(min=max_count)
    point_counts *= frame_scales[points.frame_indices]

    is_in_background = _find_background_people(detections)
    is_stationary = is_in_background | detections.is_stationary
    stationary = detections.filter_people(is_stationary)
    interpolated = _interpolate_stationary_people(
        stationary, is_in_background[is_stationary], points, times_seconds, point_counts
    )

    # The interpolated people are scaled down to the deficit observed on the detected frames.
    deficits = (stationary.confidence - stationary.sum_per_box(detected_point_counts)).clip(min=0)
    total_deficit = deficits @ (1 - stationary.foreground_fraction)
    interpolated_total = (
        interpolated.counts.sum() * len(is_held_out) / max(len(times_seconds), 1)
        + _PSEUDOCOUNT_PEOPLE
    )
    if model.compensated_count is None:
        # In a group, one person's deficit is another's excess, so the net deficit is used too.
        net_deficit = detections.confidence.sum() - detected_point_counts.sum()
        total_deficit = max(total_deficit, net_deficit) + _PSEUDOCOUNT_PEOPLE
    else:
        # Labels take precedence, so detections add only a deficit that error cannot explain.
        total_deficit -= (
            _COMPENSATION_ALLOWANCE_FACTOR * model.compensated_count * len(is_held_out)
            + _DETECTOR_ERROR_FRACTION * detected_point_counts.sum()
        )
        total_deficit += _PSEUDOCOUNT_PEOPLE * (total_deficit > 0)
    scale = np.clip(total_deficit / interpolated_total, 0, 1)
    background_counts = stationary.sum_per_frame(deficits * is_in_background[is_stationary])
    baseline_counts = (
        detections.points.sum_per_frame(detected_point_counts) + scale * background_counts
    )
    return FusedCounts(
        point_counts, replace(interpolated, counts=scale * interpolated.counts), baseline_counts
    )


def _find_prediction_errors(
    model: BlendedModel,
    perspective: Perspective,
    detections: PersonDetections,
    point_counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the detected frames with false positives and with false negatives.

    `point_counts` are the predictions for `detections.points`. In-distribution points outside all
    boxes are taken to be a person whom the detector missed, not a false positive.
    """
    points = detections.points
    is_outside = detections.compute_person_probability() == 0
    total_counts = points.sum_per_frame(point_counts)
    outside_counts = points.sum_per_frame(point_counts * is_outside)
    has_false_positives = outside_counts > (
        _FALSE_POSITIVE_OFFSET_PEOPLE + _FALSE_POSITIVE_FRACTION * (total_counts - outside_counts)
    )
    if has_false_positives.any():
        is_novel = model.find_novel_points(points, perspective)
        has_false_positives &= (
            points.sum_per_frame(point_counts * is_outside * is_novel)
            > _MIN_OUT_OF_DISTRIBUTION_FRACTION * outside_counts
        )
    missed_counts = points.sum_per_frame(detections.compute_point_targets()) - total_counts
    return (
        has_false_positives,
        missed_counts > _FALSE_NEGATIVE_OFFSET_PEOPLE + _FALSE_NEGATIVE_FRACTION * total_counts,
    )


def _find_novel_frames(
    model: BlendedModel, perspective: Perspective, points: Points, times_seconds: np.ndarray
) -> np.ndarray:
    """Return a mask of the frames whose out-of-distribution area, smoothed over time, is large."""
    is_novel = model.find_novel_points(points, perspective)
    novel_area, total_area = (
        smooth_series(
            times_seconds * MICROSECONDS_PER_SECOND,
            points.sum_per_frame(points.effective_area * point_mask),
        )
        for point_mask in (is_novel, 1)
    )
    return np.asarray(novel_area > _MIN_OUT_OF_DISTRIBUTION_FRACTION * total_area)


def _mine_hard_negatives(
    detections: PersonDetections,
    points: Points,
    times_seconds: np.ndarray,
    perspective: Perspective,
) -> TrainingSamples:
    """Sample the `points` close in time to `detections` that no detected person could reach.

    Each box is expanded by the distance that a person can walk in the time between the frames.
    """
    gaps_seconds = np.abs(times_seconds[:, None] - detections.times_seconds)
    is_near = (gaps_seconds <= _HARD_NEGATIVE_RADIUS_SECONDS).any(1)
    frame_indices, person_indices = np.nonzero(
        gaps_seconds[is_near][:, detections.frame_indices] <= _HARD_NEGATIVE_RADIUS_SECONDS
    )
    boxes_xyxy = detections.boxes_xyxy[person_indices]
    travel_pixels = (
        _WALKING_SPEED_HEIGHTS_PER_SECOND
        * gaps_seconds[is_near][frame_indices, detections.frame_indices[person_indices]]
        * (boxes_xyxy[:, 3] - boxes_xyxy[:, 1])
    )
    boxes_xyxy = boxes_xyxy + travel_pixels[:, None] * [-1, -0.5, 1, 0.5]
    ones = np.ones(len(frame_indices))
    reachable_regions = PersonDetections(
        points.filter_frames(is_near), times_seconds[is_near], frame_indices, boxes_xyxy, ones, ones
    )
    samples = TrainingSamples.from_detections(reachable_regions, perspective)
    negatives = samples.select_samples(samples.person_probability == 0)
    return negatives.draw_subsample(_MAX_HARD_NEGATIVE_COUNT)


def _find_background_people(detections: PersonDetections) -> np.ndarray:
    """Return `detections.is_in_background`, propagated to the adjacent detected frames.

    A person at the same position as a background person on an adjacent frame is marked too: they
    are the same person, briefly moving.
    """
    is_in_background = detections.is_in_background
    for frame_index in np.unique(detections.frame_indices[detections.is_in_background]):
        background_boxes = detections.boxes_xyxy[
            detections.is_in_background & (detections.frame_indices == frame_index)
        ]
        adjacent_indices = np.flatnonzero(np.abs(detections.frame_indices - frame_index) == 1)
        iou = compute_iou_and_ios(detections.boxes_xyxy[adjacent_indices], background_boxes)[0]
        is_in_background[adjacent_indices] |= (iou > _MIN_SAME_POSITION_IOU).any(1)
    return is_in_background


def _interpolate_stationary_people(
    stationary: PersonDetections,
    is_in_background: np.ndarray,
    points: Points,
    times_seconds: np.ndarray,
    point_counts: np.ndarray,
) -> StationaryPeople:
    """Extend each `stationary` person over the frames of `points` around their detected frame.

    A person adds their confidence minus the `point_counts` in their box, fading linearly toward
    the adjacent detected frames. One not marked in `is_in_background` lasts only as long as their
    box has points.
    """
    batches = [StationaryPeople()]
    detected_areas = stationary.sum_per_box(stationary.points.effective_area)
    for detected_index in np.unique(stationary.frame_indices):
        presence = np.interp(
            times_seconds,
            stationary.times_seconds,
            np.arange(len(stationary.times_seconds)) == detected_index,
        )
        frame_indices = np.flatnonzero(presence)
        point_slice = slice(*points.frame_offsets[[frame_indices[0], frame_indices[-1] + 1]])
        x = points["x"][point_slice]
        y = points["y"][point_slice]
        relative_frames = points.frame_indices[point_slice] - frame_indices[0]
        for person_index in np.flatnonzero(stationary.frame_indices == detected_index):
            box = stationary.boxes_xyxy[person_index]
            margin = _BOX_MARGIN_WIDTHS * (box[2] - box[0])
            left, top, right, bottom = box + np.array([-margin, 0, margin, 0])
            inside = np.flatnonzero((x >= left) & (x <= right) & (y >= top) & (y <= bottom))
            box_counts, box_areas = (
                np.bincount(
                    relative_frames[inside], values[point_slice][inside], len(frame_indices)
                )
                for values in (point_counts, points.effective_area)
            )
            deficits = (stationary.confidence[person_index] - box_counts).clip(min=0)
            added_counts = deficits * presence[frame_indices]
            if not is_in_background[person_index]:
                # The id changes at every absence, so equal ids mean an uninterrupted stay.
                stay_ids = np.cumsum(
                    smooth_series(times_seconds[frame_indices] * MICROSECONDS_PER_SECOND, box_areas)
                    < _MIN_PRESENT_AREA_FRACTION * detected_areas[person_index]
                )
                is_same_stay = stay_ids == stay_ids[presence[frame_indices].argmax()]
                added_counts *= is_same_stay & (box_areas > 0)
            batches.append(
                StationaryPeople(frame_indices, np.tile(box, (len(frame_indices), 1)), added_counts)
            )
    return StationaryPeople(
        *map(np.concatenate, zip(*(vars(batch).values() for batch in batches), strict=True))
    )
