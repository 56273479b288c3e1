"""Single-frame tests for faults that prevent counting."""

import cv2
import numpy as np

from countcore.vision.image_size import compute_gradient, downsample_by_two, translate_image

# Just inside the limited range of video, 16 to 235.
_MAX_BLACK_LEVEL = 24
_SATURATION_THRESHOLD_LEVEL = 228
_DETAIL_THRESHOLD_LEVELS = 8  # the grey-level range among neighbouring cells
# The fractions of the image in which a burnt-in caption may be bright, and may have detail.
_MAX_CAPTION_BRIGHT_FRACTION = 0.03
_MAX_CAPTION_DETAIL_FRACTION = 0.04
# A brightness jump exceeds both of these. Automatic exposure drifts by less.
_MIN_JUMP_LEVELS = 8
_MIN_JUMP_FRACTION = 0.12  # of the lower brightness
_MIN_COMPONENT_FRACTION = 0.06  # of the image
_MIN_MOTION_DIFFERENCE_LEVELS = 4  # below it, an object is stationary
_MAX_RIGID_RESIDUAL_FRACTION = 0.3  # of the frame difference, after the shift is compensated


def is_dark(cell_means: np.ndarray) -> bool:
    """Return whether the image with these `cell_means` is black, except for a burnt-in caption."""
    return bool(
        np.count_nonzero(cell_means > _MAX_BLACK_LEVEL)
        < _MAX_CAPTION_BRIGHT_FRACTION * cell_means.size
    )


def is_flat(cell_means: np.ndarray) -> bool:
    """Return whether the image with these `cell_means` has no detail but a burnt-in caption."""
    return bool(
        np.count_nonzero(compute_gradient(cell_means) > _DETAIL_THRESHOLD_LEVELS)
        < _MAX_CAPTION_DETAIL_FRACTION * cell_means.size
    )


def is_brightness_jump(brightness: float, other_brightness: float) -> bool:
    """Return whether two frames' mean grey levels differ by more than exposure drift explains."""
    return abs(brightness - other_brightness) > max(
        _MIN_JUMP_LEVELS, _MIN_JUMP_FRACTION * min(brightness, other_brightness)
    )


def compute_saturated_fraction(image: np.ndarray) -> float:
    """Return the fraction of `image` that is saturated to white."""
    return np.count_nonzero(image > _SATURATION_THRESHOLD_LEVEL) / image.size


def find_largest_component(cell_mask: np.ndarray) -> np.ndarray | None:
    """Return a mask of the largest connected component of `cell_mask`, after closing and opening.

    Return None if no component covers _MIN_COMPONENT_FRACTION of the cells.
    """
    if np.count_nonzero(cell_mask) < _MIN_COMPONENT_FRACTION * cell_mask.size:
        return None
    solid = cv2.morphologyEx(cell_mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    solid = cv2.morphologyEx(solid, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats(solid)
    areas = stats[1:, cv2.CC_STAT_AREA]
    if label_count == 1 or areas.max() < _MIN_COMPONENT_FRACTION * cell_mask.size:
        return None
    return np.asarray(labels == 1 + areas.argmax())


def is_rigid_motion(
    half_image: np.ndarray, reference_image: np.ndarray, cell_mask: np.ndarray
) -> bool:
    """Return whether one translation explains nearly all the change inside `cell_mask`.

    Both images are half-resolution, and the translation is found by phase correlation. The result
    is False for a stationary object, and for people, whose limbs move independently.
    """
    left, top, width, height = (4 * cells for cells in cv2.boundingRect(cell_mask.view(np.uint8)))
    box = np.s_[top : top + height, left : left + width]
    current, reference = downsample_by_two(half_image[box]), downsample_by_two(reference_image[box])
    interior_cells = cv2.erode(cell_mask.view(np.uint8), np.ones((3, 3), np.uint8))
    interior = cv2.resize(interior_cells, half_image.shape[::-1], interpolation=cv2.INTER_NEAREST)
    mask = interior[box][::2, ::2].copy()
    unshifted_difference = cv2.mean(cv2.absdiff(current, reference), mask)[0]
    if unshifted_difference < _MIN_MOTION_DIFFERENCE_LEVELS:
        return False
    window = cv2.createHanningWindow(current.shape[::-1], cv2.CV_32F)
    (dx, dy), _ = cv2.phaseCorrelate(
        reference.astype(np.float32), current.astype(np.float32), window
    )
    overlap = mask & translate_image(mask, round(dx), round(dy))
    if np.count_nonzero(overlap) < np.count_nonzero(mask) / 2:
        return False
    return (
        cv2.mean(cv2.absdiff(current, translate_image(reference, dx, dy)), overlap)[0]
        < _MAX_RIGID_RESIDUAL_FRACTION * unshifted_difference
    )
