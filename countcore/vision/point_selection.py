"""Selection of one frame's keypoints: those that move, and those that the background lacks."""

from dataclasses import dataclass

import cv2
import numpy as np

from countcore.jit import compile_kernel
from countcore.vision import foreground, harris, motion, surf
from countcore.vision.background import Background
from countcore.vision.foreground import Foreground
from countcore.vision.image_size import (
    LONG_SIDE_PIXELS,
    compute_cell_means,
    dilate_mask,
    estimate_median,
)
from countcore.vision.points import POINT_FIELDS, VECTOR_STEP_PIXELS, PointKind

# Thresholds at contrast 1. Levels are grey levels.
BASE_RESPONSE_THRESHOLD = 100.0
_MOTION_THRESHOLD_LEVELS = 6.0
_NOVELTY_THRESHOLD_LEVELS = 11.0

# Multiples of the noise that raise those three thresholds.
_RESPONSE_NOISE_FACTOR = 4
_MOTION_NOISE_FACTOR = 1.3
_NOVELTY_NOISE_FACTOR = 3

# The half-resolution pixels of foreground, and of new edges, that make a cell occupied.
_MIN_OCCUPIED_AREA_PIXELS = 4
_MIN_OCCUPIED_EDGE_PIXELS = 3

# Limits on a point's patch, relative to the background. Stationary points need stronger evidence.
_MAX_MOVING_CORRELATION = 0.9
_MAX_STATIONARY_CORRELATION = 0.75
_MIN_STATIONARY_CONTRAST_RATIO = 1.2  # of the standard deviations of the grey levels

# A vector is saturated if it is near the limit of the search range. Block matching has failed on a
# frame if more than this fraction of its non-zero vectors are saturated.
_MAX_SATURATED_VECTOR_FRACTION = 0.2
_MIN_SATURATED_VECTOR_STEPS = (motion.SEARCH_RADIUS_PIXELS - 1.5) * 2 / VECTOR_STEP_PIXELS
_FLOW_BLOCK_SIZE_PIXELS = 16  # working pixels; the points in a block share one optical flow vector

_FIELD_COUNT = len(POINT_FIELDS)
_AREA_COLUMN = list(POINT_FIELDS).index("area")
_EDGES_COLUMN = list(POINT_FIELDS).index("edges")
_STABILITY_COLUMN = list(POINT_FIELDS).index("settled")
_VECTOR_COLUMNS = slice(3, 5)
_KEYPOINT_DETECTORS = {"surf": surf.detect_surf_keypoints, "harris": harris.detect_harris_corners}


@dataclass(frozen=True)
class PointSelectionInputs:
    """The images and masks that determine which keypoints of a frame are selected."""

    image: np.ndarray
    """The frame at working size, with camera shake compensated to the nearest pixel."""
    gain: float
    """The exposure gain of `image` relative to the background."""
    current_image: np.ndarray
    """The frame's aligned half-resolution image, padded."""
    reference_image: np.ndarray
    """The aligned, padded half-resolution image of the frame that motion is measured against."""
    changed_mask: np.ndarray
    """The cells that differ between `current_image` and `reference_image`."""
    foreground: Foreground
    background: Background


def find_changed_cells(
    half_image: np.ndarray, other_half_image: np.ndarray, background: Background
) -> np.ndarray:
    """Return a mask of the cells where two aligned images differ beyond noise, except flicker."""
    differences = compute_cell_means(cv2.absdiff(half_image, other_half_image))
    threshold = int(
        _MOTION_THRESHOLD_LEVELS * background.contrast
        + _MOTION_NOISE_FACTOR * estimate_median(differences)
    )
    return np.asarray((differences > threshold) & ~background.flicker_mask)


def find_occupied_cells(frame_foreground: Foreground, background: Background) -> np.ndarray:
    """Return a mask of the foreground cells with new edges in or next to them, except flicker."""
    has_edges = dilate_mask(frame_foreground.edge_counts >= _MIN_OCCUPIED_EDGE_PIXELS, 1, 1)
    return np.asarray(
        (frame_foreground.area_counts >= _MIN_OCCUPIED_AREA_PIXELS)
        & has_edges
        & ~background.flicker_mask
    )


def select_points(
    inputs: PointSelectionInputs, kind: PointKind, *, use_gate: bool = True
) -> np.ndarray:
    """Detect keypoints of `kind`, and return those that move or that the background lacks.

    The result has one int16 row of POINT_FIELDS per point, sorted by y. `use_gate` restricts the
    detector to occupied or changed cells, which saves time and does not change the result.
    """
    background, frame_foreground = inputs.background, inputs.foreground
    occupied_mask = find_occupied_cells(frame_foreground, background)
    gate = occupied_mask | inputs.changed_mask if use_gate else np.ones_like(occupied_mask)
    if not np.count_nonzero(gate):
        return np.empty((0, _FIELD_COUNT), np.int16)
    threshold = (
        BASE_RESPONSE_THRESHOLD * background.contrast**2
        + _RESPONSE_NOISE_FACTOR * frame_foreground.noise_level**2
    ) * inputs.gain**2
    keypoints = _KEYPOINT_DETECTORS[kind](inputs.image, threshold, gate)
    order = np.lexsort((keypoints.size, keypoints.x, np.rint(keypoints.y)))
    x, y = np.rint(keypoints.x[order]).astype(np.intp), np.rint(keypoints.y[order]).astype(np.intp)
    sizes = keypoints.size[order].astype(np.float32)
    cell_indices = keypoints.cell_index[order]
    strengths = keypoints.response[order].astype(float) / threshold

    vectors = np.zeros((len(x), 2), np.float32)
    is_changed = inputs.changed_mask.ravel()[cell_indices]
    vectors[is_changed] = motion.match_blocks(
        inputs.current_image, inputs.reference_image, x[is_changed] // 2, y[is_changed] // 2
    )
    points = _build_point_rows(
        x,
        y,
        sizes,
        strengths,
        vectors * (2 / VECTOR_STEP_PIXELS),
        foreground.compute_patch_moments(
            inputs.current_image, background.padded_image, x // 2, y // 2, sizes
        ),
        (occupied_mask & ~background.dilated_flicker_mask).ravel()[cell_indices],
        max(
            _NOVELTY_THRESHOLD_LEVELS * background.contrast,
            _NOVELTY_NOISE_FACTOR * frame_foreground.noise_level,
        ),
    )
    x, y = points[:, 0], points[:, 1]
    pixel_counts = foreground.assign_cells_to_points(
        frame_foreground.area_counts, frame_foreground.edge_counts, x, y
    )
    points[:, [_AREA_COLUMN, _EDGES_COLUMN]] = np.rint(np.sqrt(pixel_counts))
    points[:, _STABILITY_COLUMN] = np.rint(
        5 * background.stability[y // surf.CELL_SIZE_PIXELS, x // surf.CELL_SIZE_PIXELS]
    )
    _replace_saturated_vectors(points, inputs)
    return points


def _replace_saturated_vectors(points: np.ndarray, inputs: PointSelectionInputs) -> None:
    """Overwrite all non-zero vectors in `points` with optical flow, if too many are saturated."""
    lengths = np.maximum(*np.abs(points[:, _VECTOR_COLUMNS]).T)
    saturated_count = np.count_nonzero(lengths >= _MIN_SATURATED_VECTOR_STEPS)
    if saturated_count <= _MAX_SATURATED_VECTOR_FRACTION * np.count_nonzero(lengths):
        return
    moving_indices = np.flatnonzero(lengths)
    moving_indices = moving_indices[
        np.argsort(-points[moving_indices, _AREA_COLUMN], kind="stable")
    ]
    x, y = points[moving_indices, :2].T
    block_ids = (
        y.astype(int) // _FLOW_BLOCK_SIZE_PIXELS * LONG_SIDE_PIXELS + x // _FLOW_BLOCK_SIZE_PIXELS
    )
    _, largest_indices, block_indices = np.unique(block_ids, return_index=True, return_inverse=True)
    vectors = motion.compute_pyramidal_flow(
        inputs.current_image, inputs.reference_image, x[largest_indices] / 2, y[largest_indices] / 2
    )
    vectors = np.rint(vectors.clip(-LONG_SIDE_PIXELS, LONG_SIDE_PIXELS) * (2 / VECTOR_STEP_PIXELS))
    vectors[~vectors.any(1), 0] = 1  # the models identify a moving point by its non-zero vector
    points[moving_indices, _VECTOR_COLUMNS] = vectors[block_indices]


@compile_kernel
def _build_point_rows(
    x: np.ndarray,
    y: np.ndarray,
    sizes: np.ndarray,
    strengths: np.ndarray,
    vectors: np.ndarray,
    moments: np.ndarray,
    can_be_stationary: np.ndarray,
    novelty_threshold: float,
) -> np.ndarray:
    """Return a row of POINT_FIELDS for each keypoint that is moving or stationary foreground.

    `moments` comes from `compute_patch_moments`. The fields `area`, `edges` and `settled` are 0.
    """
    points = np.zeros((len(x), _FIELD_COUNT), np.int16)
    point_count = 0
    for i in range(len(x)):
        dx, dy = round(vectors[i, 0]), round(vectors[i, 1])
        covariance = moments[i, 0]
        variance = moments[i, 1] + 1
        background_variance = moments[i, 2] + 1
        correlation = covariance / np.sqrt(variance * background_variance)
        contrast_ratio = np.sqrt(variance / background_variance)
        difference_variance = variance + background_variance - 2 * covariance
        is_novel = (
            correlation < _MAX_STATIONARY_CORRELATION and difference_variance > novelty_threshold**2
        )
        # A patch from which an object has left is novel too, but has lost contrast.
        is_stationary = (
            can_be_stationary[i] and is_novel and contrast_ratio > _MIN_STATIONARY_CONTRAST_RATIO
        )
        # Background that shakes or has just been uncovered has motion, but a high correlation.
        if is_stationary or ((dx or dy) and correlation < _MAX_MOVING_CORRELATION):
            row = points[point_count]
            row[0] = x[i]
            row[1] = y[i]
            row[2] = round(sizes[i] / 3)
            row[3] = dx
            row[4] = dy
            row[7] = int(np.log2(strengths[i]))
            row[8] = round(4 * correlation)
            row[9] = round(np.log2(contrast_ratio))
            point_count += 1
    return points[:point_count]
