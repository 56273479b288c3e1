"""Unsupervised calibration: isolated pedestrians give the size of one person."""

from dataclasses import dataclass

import numpy as np

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.geometry.neighbourhoods import compute_group_extents, label_connected_components
from countcore.geometry.perspective import Perspective
from countcore.vision.image_size import Size
from countcore.vision.points import Points

MIN_PEDESTRIAN_OBSERVATIONS = 50
_MIN_BLOB_POINT_COUNT = 5
_MIN_UPRIGHT_ASPECT_RATIO = 1.6  # height over width
_BORDER_MARGIN_PIXELS = 14  # SURF detects no points this close to the image border
_MIN_OVERHEAD_ASPECT_RATIO = 0.7  # height over width
_MAX_OVERHEAD_SLOPE = 0.04  # from above, people have nearly the same size everywhere
_REFINEMENT_ITERATIONS = 3
_MAX_RELATIVE_HEIGHT_ERROR = 0.25
_MAX_WIDTH_RATIO = 1.7  # to the median width; a wider blob is two people
_BLOB_PADDING_PIXELS = 4  # a person is this much larger than the extent of their points

# The radii within which points are linked into blobs. Until a perspective is fitted, they are
# multiples of the point's `size` field; afterwards they are multiples of a person's height.
_INITIAL_RADIUS_Y_SIZES = 3.0
_INITIAL_RADIUS_X_RATIO = 0.7  # to the vertical radius
_RADIUS_X_HEIGHTS = 0.3
_RADIUS_Y_HEIGHTS = 0.4
_ASSIGNMENT_RADIUS_HEIGHTS = 0.5  # for points without foreground


@dataclass(frozen=True)
class IsolatedPedestrians:
    """Observations of people who walk alone, and the perspective fitted to their heights."""

    perspective: Perspective
    examples: LabelledFrames
    """One frame per observation, with only that pedestrian's points. All times are 0."""


@dataclass(frozen=True)
class _Blobs:
    """Connected components of points, measured in working pixels."""

    blob_indices: np.ndarray
    """The blob of each point. The other fields have one entry per blob."""
    centre_x: np.ndarray
    bottom_y: np.ndarray
    width: np.ndarray
    height: np.ndarray
    is_candidate: np.ndarray
    """Whether the blob has enough points, is mostly moving and is clear of the image border."""


def find_isolated_pedestrians(points: Points, working_size: Size) -> IsolatedPedestrians | None:
    """Find the blobs of `points` that are single moving people, or return None if too few are.

    An oblique view with upright people is tried first, then an overhead view.
    """
    foreground = points.filter_points(points.has_foreground)
    radius_y = foreground["size"] * _INITIAL_RADIUS_Y_SIZES
    blobs = _find_blobs(foreground, _INITIAL_RADIUS_X_RATIO * radius_y, radius_y, working_size)
    # From above, people are about as wide as they are long, and the same size everywhere.
    for min_aspect_ratio, is_overhead in (
        (_MIN_UPRIGHT_ASPECT_RATIO, False),
        (_MIN_OVERHEAD_ASPECT_RATIO, True),
    ):
        pedestrians = _refine_pedestrians(points, blobs, working_size, min_aspect_ratio)
        if pedestrians and not (
            is_overhead and pedestrians.perspective.slope > _MAX_OVERHEAD_SLOPE
        ):
            return pedestrians
    return None


def _refine_pedestrians(
    points: Points, blobs: _Blobs, working_size: Size, min_aspect_ratio: float
) -> IsolatedPedestrians | None:
    """Alternately fit the perspective and regroup `points`, then keep the single-person blobs.

    Regrouping merges the fragments of one person, and the size tests reject pairs. Return None
    if fewer than MIN_PEDESTRIAN_OBSERVATIONS blobs remain at any step.
    """
    has_foreground = points.has_foreground
    foreground = points.filter_points(has_foreground)
    for _ in range(_REFINEMENT_ITERATIONS):
        has_person_shape = blobs.is_candidate & (blobs.height >= min_aspect_ratio * blobs.width)
        if np.count_nonzero(has_person_shape) < MIN_PEDESTRIAN_OBSERVATIONS:
            return None
        perspective = Perspective.fit_line(
            blobs.bottom_y[has_person_shape], blobs.height[has_person_shape], working_size[1]
        )
        heights = perspective.compute_height(foreground["y"], body_fraction=0.5)
        blobs = _find_blobs(
            foreground, _RADIUS_X_HEIGHTS * heights, _RADIUS_Y_HEIGHTS * heights, working_size
        )
    has_person_shape = blobs.is_candidate & (blobs.height >= min_aspect_ratio * blobs.width)
    expected_heights = perspective.compute_height(blobs.bottom_y)
    is_isolated = has_person_shape & (
        np.abs(blobs.height / expected_heights - 1) < _MAX_RELATIVE_HEIGHT_ERROR
    )
    if np.count_nonzero(is_isolated) >= MIN_PEDESTRIAN_OBSERVATIONS:
        relative_widths = blobs.width / expected_heights
        is_isolated &= relative_widths < _MAX_WIDTH_RATIO * np.median(relative_widths[is_isolated])
    if np.count_nonzero(is_isolated) < MIN_PEDESTRIAN_OBSERVATIONS:
        return None

    # Points without foreground belong to the nearby pedestrian. All points are linked with a
    # larger radius, and each component that contains exactly one blob is assigned to that blob.
    heights = perspective.compute_height(points["y"], body_fraction=0.5)
    component_indices = label_connected_components(
        points, _ASSIGNMENT_RADIUS_HEIGHTS * heights, _ASSIGNMENT_RADIUS_HEIGHTS * heights
    )
    min_blob, max_blob = compute_group_extents(
        component_indices[has_foreground], blobs.blob_indices
    )
    blob_by_component = np.full(len(component_indices), -1)
    blob_by_component[: len(min_blob)] = np.where(min_blob == max_blob, min_blob, -1)
    blob_by_point = blob_by_component[component_indices]
    point_indices = np.flatnonzero((blob_by_point >= 0) & is_isolated[blob_by_point])
    point_indices = point_indices[np.argsort(blob_by_point[point_indices], kind="stable")]
    selected_blobs, offsets = np.unique(blob_by_point[point_indices], return_index=True)
    if len(selected_blobs) < MIN_PEDESTRIAN_OBSERVATIONS:
        return None
    frame_indices = np.arange(len(selected_blobs))
    centre_y = blobs.bottom_y - blobs.height / 2
    boxes = np.column_stack([blobs.centre_x, centre_y, blobs.width, blobs.height])[selected_blobs]
    pedestrian_points = Points(
        points.columns.take(point_indices, 1), np.append(offsets, len(point_indices))
    )
    examples = LabelledFrames(
        pedestrian_points,
        np.ones(len(selected_blobs)),
        np.zeros(len(selected_blobs)),
        np.column_stack([frame_indices, boxes]),
    )
    return IsolatedPedestrians(perspective, examples)


def _find_blobs(
    points: Points, radius_x: np.ndarray, radius_y: np.ndarray, working_size: Size
) -> _Blobs:
    """Link `points` within per-point radii, in pixels, and measure the connected components."""
    blob_indices = label_connected_components(points, radius_x, radius_y)
    left, right = compute_group_extents(blob_indices, points["x"])
    top, bottom = compute_group_extents(blob_indices, points["y"])
    blob_sizes = np.bincount(blob_indices)
    is_inside = (np.minimum(left, top) > _BORDER_MARGIN_PIXELS) & (
        right < working_size[0] - _BORDER_MARGIN_PIXELS
    )
    is_inside &= bottom < working_size[1] - _BORDER_MARGIN_PIXELS
    is_candidate = (
        is_inside
        & (blob_sizes >= _MIN_BLOB_POINT_COUNT)
        & (np.bincount(blob_indices, points.is_moving) > blob_sizes / 2)
    )
    width, height = right - left + _BLOB_PADDING_PIXELS, bottom - top + _BLOB_PADDING_PIXELS
    return _Blobs(blob_indices, (left + right) / 2, bottom, width, height, is_candidate)
