"""Background subtraction, and the foreground features of points."""

from dataclasses import dataclass

import cv2
import numpy as np

from countcore.jit import compile_kernel
from countcore.vision.background import Background
from countcore.vision.image_size import (
    blur_image,
    compute_cell_means,
    compute_gradient,
    estimate_median,
)
from countcore.vision.motion import PADDING_PIXELS
from countcore.vision.surf import CELL_SIZE_PIXELS

CELL_PIXEL_COUNT = 16
"""The number of half-resolution pixels in a cell."""

# Grey levels at contrast 1.
_DIFFERENCE_THRESHOLD_LEVELS = 15
_EDGE_THRESHOLD_LEVELS = 19
_MAX_ILLUMINATION_CHANGE_LEVELS = 64  # that sun and cloud cause, beyond the image's global gain

# Multiples of the noise level, which replace the two thresholds where they are higher.
_DIFFERENCE_NOISE_FACTOR = 3.5
_EDGE_NOISE_FACTOR = 6

# A cell with fewer changed pixels, or fewer pixels on new edges, shows the empty scene.
_MIN_OCCUPIED_AREA_PIXELS = 4
_MIN_OCCUPIED_EDGE_PIXELS = 3

_ILLUMINATION_KERNEL_CELLS = (7, 7)  # the local illumination change is averaged over it
# A prior of unchanged cells, 1/20 of the kernel, shrinks an average of few empty cells to zero.
_ILLUMINATION_PRIOR_CELLS = 2.45
_MIN_LARGE_FILTER_SIZE_PIXELS = 25  # from this size on, a point's patch is twice as wide
_ASSIGNMENT_RADIUS_CELLS = 2  # a cell further from every point is assigned to none


@dataclass(frozen=True)
class Foreground:
    """The result of background subtraction, as counts of half-resolution pixels per cell."""

    area_counts: np.ndarray
    """The number of pixels that differ from the background."""
    edge_counts: np.ndarray
    """The number of pixels on edges that the background lacks. Sun and cloud cause few of them."""
    noise_level: float
    """The typical difference from the background, in grey levels."""


def subtract_background(half_image: np.ndarray, background: Background) -> Foreground:
    """Return the foreground of `half_image`, which must be aligned to `background`.

    Smooth illumination changes, and the scene behind objects that have left, are not foreground.
    """
    blurred_image = blur_image(half_image)
    contrast, edge_tolerance = background.contrast, background.edge_tolerance
    difference = _compute_half_difference(blurred_image, background.blurred_image)
    difference_gradient = compute_gradient(difference)
    noise_level = estimate_median(difference_gradient) * 2 / 3

    edge_threshold = int(max(_EDGE_THRESHOLD_LEVELS * contrast, _EDGE_NOISE_FACTOR * noise_level))
    edge_counts = compute_cell_means(
        _mark_new_edges(
            difference_gradient, compute_gradient(blurred_image), edge_tolerance, edge_threshold
        )
    )

    illumination = _estimate_illumination_change(
        compute_cell_means(difference), edge_counts, _MAX_ILLUMINATION_CHANGE_LEVELS * contrast / 2
    )
    difference_threshold = int(
        max(_DIFFERENCE_THRESHOLD_LEVELS * contrast, _DIFFERENCE_NOISE_FACTOR * noise_level)
    )
    area_counts = compute_cell_means(
        _mark_changed_pixels(
            difference,
            cv2.resize(illumination, half_image.shape[::-1]),
            edge_tolerance,
            difference_threshold,
        )
    )

    if background.ghost_mask.any():
        differs_from_last = (
            cv2.absdiff(blurred_image, background.last_sample) > difference_threshold
        )
        is_ghost = background.ghost_mask & (
            compute_cell_means(differs_from_last * np.uint8(CELL_PIXEL_COUNT))
            < _MIN_OCCUPIED_AREA_PIXELS
        )
        area_counts[is_ghost] = edge_counts[is_ghost] = 0
    return Foreground(area_counts, edge_counts, noise_level)


@compile_kernel
def _compute_half_difference(image: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Return `128 + (image - background) / 2`, rounded half to even and saturated to uint8."""
    difference = np.empty_like(image)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            doubled = 256 + np.int16(image[i, j]) - np.int16(background[i, j])
            difference[i, j] = min(np.int16((doubled + (doubled >> 1 & 1)) >> 1), np.int16(255))
    return difference


@compile_kernel
def _mark_new_edges(
    difference_gradient: np.ndarray,
    image_gradient: np.ndarray,
    tolerance: np.ndarray,
    threshold: int,
) -> np.ndarray:
    """Mark the pixels where both the image and its half difference have an edge.

    A marked pixel is CELL_PIXEL_COUNT and any other is 0, so that a cell's mean is a count.
    """
    marks, threshold_int16 = np.empty_like(tolerance), np.int16(threshold)
    for i in range(marks.shape[0]):
        for j in range(marks.shape[1]):
            new_gradient = np.int16(2 * difference_gradient[i, j] - 3 * tolerance[i, j])
            marks[i, j] = CELL_PIXEL_COUNT * (
                min(new_gradient, np.int16(image_gradient[i, j])) > threshold_int16
            )
    return marks


@compile_kernel
def _mark_changed_pixels(
    difference: np.ndarray, illumination: np.ndarray, tolerance: np.ndarray, threshold: int
) -> np.ndarray:
    """Mark the pixels where `illumination` does not explain `difference` (both half differences).

    A marked pixel is CELL_PIXEL_COUNT and any other is 0, so that a cell's mean is a count.
    """
    marks, threshold_int16 = np.empty_like(tolerance), np.int16(threshold)
    for i in range(marks.shape[0]):
        for j in range(marks.shape[1]):
            residual = max(difference[i, j], illumination[i, j]) - min(
                difference[i, j], illumination[i, j]
            )
            marks[i, j] = CELL_PIXEL_COUNT * (
                np.int16(2 * residual - tolerance[i, j]) > threshold_int16
            )
    return marks


def _estimate_illumination_change(
    cell_differences: np.ndarray, edge_counts: np.ndarray, max_difference: float
) -> np.ndarray:
    """Return the local mean of `cell_differences` over the empty cells. 128 means no change."""
    difference_sums, empty_counts = (
        cv2.boxFilter(cell_map, -1, _ILLUMINATION_KERNEL_CELLS, normalize=False)
        for cell_map in _select_empty_cells(cell_differences, edge_counts, max_difference)
    )
    return cv2.convertScaleAbs(
        difference_sums / (empty_counts + np.float32(_ILLUMINATION_PRIOR_CELLS)), beta=128
    )


@compile_kernel
def _select_empty_cells(
    cell_differences: np.ndarray, edge_counts: np.ndarray, max_difference: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the signed difference of each empty cell (0 elsewhere), and a uint8 mask of them."""
    signed_differences = np.empty(cell_differences.shape, np.int16)
    is_empty = np.empty_like(cell_differences)
    for i in range(cell_differences.shape[0]):
        for j in range(cell_differences.shape[1]):
            difference = np.int16(cell_differences[i, j] - np.int16(128))
            is_empty[i, j] = (edge_counts[i, j] < _MIN_OCCUPIED_EDGE_PIXELS) & (
                abs(difference) < max_difference
            )
            signed_differences[i, j] = difference * is_empty[i, j]
    return signed_differences, is_empty


@compile_kernel
def compute_patch_moments(
    image: np.ndarray, background: np.ndarray, x: np.ndarray, y: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Return the second moments of the 9 x 9 patches around each point in `image` and `background`.

    The shape is (points, 3): the covariance, the variance in `image`, and that in `background`.
    Both images are half-resolution and padded; `x` and `y` are in their pixels, excluding padding.
    A point with a large filter size in `sizes` is sampled at a stride of 2.
    """
    moments = np.empty((len(x), 3), np.float32)
    for point_index in range(len(x)):
        stride = 1 if sizes[point_index] < _MIN_LARGE_FILTER_SIZE_PIXELS else 2
        top = y[point_index] + PADDING_PIXELS - 4 * stride
        left = x[point_index] + PADDING_PIXELS - 4 * stride
        sum_a = sum_b = sum_aa = sum_ab = sum_bb = np.int64(0)
        for i in range(9):
            for j in range(9):
                row, column = np.uint64(top + i * stride), np.uint64(left + j * stride)
                a, b = np.int64(image[row, column]), np.int64(background[row, column])
                sum_a, sum_b = sum_a + a, sum_b + b
                sum_aa, sum_ab, sum_bb = sum_aa + a * a, sum_ab + a * b, sum_bb + b * b
        moments[point_index, 0] = (sum_ab - sum_a * sum_b / 81) / 81
        moments[point_index, 1] = (sum_aa - sum_a * sum_a / 81) / 81
        moments[point_index, 2] = (sum_bb - sum_b * sum_b / 81) / 81
    return moments


@compile_kernel
def assign_cells_to_points(
    area_counts: np.ndarray, edge_counts: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Assign each cell to its nearest point, and return the points' summed area and edge counts.

    `x` and `y` are in working pixels, and the result has shape (points, 2). A cell with no point
    within _ASSIGNMENT_RADIUS_CELLS is left unassigned.
    """
    row_count, column_count = area_counts.shape
    min_squared_distances = np.full((row_count, column_count), 1 << 14, np.int16)
    nearest_points = np.empty((row_count, column_count), np.int32)
    totals = np.zeros((len(x), 2), np.int32)
    for point_index in range(len(x)):
        row, column = y[point_index] // CELL_SIZE_PIXELS, x[point_index] // CELL_SIZE_PIXELS
        for i in range(
            max(row - _ASSIGNMENT_RADIUS_CELLS, 0),
            min(row + _ASSIGNMENT_RADIUS_CELLS + 1, row_count),
        ):
            for j in range(
                max(column - _ASSIGNMENT_RADIUS_CELLS, 0),
                min(column + _ASSIGNMENT_RADIUS_CELLS + 1, column_count),
            ):
                dy = i * CELL_SIZE_PIXELS + CELL_SIZE_PIXELS // 2 - y[point_index]
                dx = j * CELL_SIZE_PIXELS + CELL_SIZE_PIXELS // 2 - x[point_index]
                if dy**2 + dx**2 < min_squared_distances[i, j]:
                    min_squared_distances[i, j] = dy**2 + dx**2
                    nearest_points[i, j] = point_index
    for i in range(row_count):
        for j in range(column_count):
            if min_squared_distances[i, j] < 1 << 14:
                totals[nearest_points[i, j], 0] += area_counts[i, j]
                totals[nearest_points[i, j], 1] += edge_counts[i, j]
    return totals
