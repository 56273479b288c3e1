"""Compensation of camera shake and exposure changes, by registering an image to a reference."""

from dataclasses import dataclass

import cv2
import numpy as np

from countcore.jit import compile_kernel
from countcore.vision import motion
from countcore.vision.image_size import (
    blur_image,
    compute_cell_means,
    downsample_by_two,
    translate_image,
)

# Anchors are the corners of the reference that are matched in each image. Pixels are those of the
# half-resolution image, and levels are grey levels.
_MAX_ANCHOR_COUNT = 48
_MIN_ANCHOR_COUNT = 8  # with fewer, no shift is estimated
_MIN_ANCHOR_QUALITY = 0.01  # as a fraction of the strongest corner's response
_MIN_ANCHOR_SPACING_PIXELS = 20
_MIN_ANCHOR_CONTRAST_LEVELS = 14  # noise on a textureless surface stays below this
_ANCHOR_CONTRAST_KERNEL = np.ones((7, 7), np.uint8)
_MIN_INLIER_FRACTION = 0.3  # of the anchors, which must agree on the shift
_MAX_INLIER_DISTANCE_PIXELS = 0.8  # L1 distance between two motion vectors that agree
_MAX_IGNORED_SHIFT_PIXELS = 0.2

_GAIN_RANGE = (0.4, 2.5)  # an exposure change stays within it
_MAX_BRIGHTNESS_RATIO = 3  # beyond it, in either direction, the lights have been switched
_BLACK_LEVEL = 16
_MIN_BRIGHTNESS_LEVELS = 4
_EXPOSURE_FIT_ITERATIONS = 5
# A pixel is an outlier if its residual exceeds offset + factor * (mean absolute residual).
_MAX_RESIDUAL_OFFSET_LEVELS = 1.5
_MAX_RESIDUAL_FACTOR = 1.3


@dataclass(frozen=True)
class AlignedImage:
    """A half-resolution image, corrected to the camera position and exposure of a reference."""

    half_image: np.ndarray
    gain: float
    """The exposure gain of the original image relative to the reference."""
    camera_shift: tuple[float, float]
    """The original image's (x, y) displacement from the reference, in half-resolution pixels."""


class AlignmentReference:
    """A half-resolution image, preprocessed so that other images can be aligned to it."""

    def __init__(self, half_image: np.ndarray) -> None:
        self._padded_image = motion.pad_image(half_image)
        self._coarse_image = downsample_by_two(compute_cell_means(half_image))
        self._brightness = measure_brightness(self._coarse_image)
        corners = cv2.goodFeaturesToTrack(
            half_image,
            _MAX_ANCHOR_COUNT,
            _MIN_ANCHOR_QUALITY,
            _MIN_ANCHOR_SPACING_PIXELS,
            blockSize=motion.BLOCK_SIZE_PIXELS,
        )
        x, y = np.empty((2, 0), int) if corners is None else corners.reshape(-1, 2).astype(int).T
        # Noise on a textureless surface yields corners too, but they are not repeatable.
        local_contrast = cv2.morphologyEx(
            blur_image(blur_image(half_image)), cv2.MORPH_GRADIENT, _ANCHOR_CONTRAST_KERNEL
        )
        has_contrast = local_contrast[y, x] >= _MIN_ANCHOR_CONTRAST_LEVELS
        self._anchor_x, self._anchor_y = x[has_contrast], y[has_contrast]

    def align_image(self, half_image: np.ndarray) -> AlignedImage | None:
        """Correct the exposure and shift of `half_image` to match the reference.

        Return None if it does not match: its brightness or gain is out of range, or too few anchors
        agree on a shift.
        """
        coarse_image = downsample_by_two(compute_cell_means(half_image))
        gain, offset = _fit_exposure(self._coarse_image.ravel(), coarse_image.ravel())
        # A dark reference has no detail to fit, so the gain test alone would accept any image.
        brightness_ratio = measure_brightness(coarse_image) / self._brightness
        has_similar_brightness = (
            1 / _MAX_BRIGHTNESS_RATIO < brightness_ratio < _MAX_BRIGHTNESS_RATIO
        )
        if not (has_similar_brightness and _GAIN_RANGE[0] < gain < _GAIN_RANGE[1]):
            return None
        half_image = cv2.addWeighted(half_image, 1 / gain, half_image, 0, -offset / gain)
        if len(self._anchor_x) >= _MIN_ANCHOR_COUNT:
            dx, dy, inlier_fraction = _find_consensus_shift(
                motion.match_blocks(
                    self._padded_image, motion.pad_image(half_image), self._anchor_x, self._anchor_y
                )
            )
            if inlier_fraction < _MIN_INLIER_FRACTION:
                return None
            if max(abs(dx), abs(dy)) > _MAX_IGNORED_SHIFT_PIXELS:
                return AlignedImage(translate_image(half_image, dx, dy), gain, (-dx, -dy))
        return AlignedImage(half_image, gain, (0.0, 0.0))


def measure_brightness(image: np.ndarray) -> float:
    """Return the mean grey level of `image` above video black, with a small positive floor."""
    return max(cv2.mean(image)[0] - _BLACK_LEVEL, _MIN_BRIGHTNESS_LEVELS)


@compile_kernel
def _fit_exposure(reference: np.ndarray, image: np.ndarray) -> tuple[float, float]:
    """Fit `image = gain * reference + offset` to two flat arrays, and return (gain, offset).

    The method is least squares, with an outlier threshold that tightens on each iteration.
    """
    gain, offset, max_residual = 1.0, 0.0, 256.0
    for _ in range(_EXPOSURE_FIT_ITERATIONS):
        inlier_count = sum_x = sum_y = sum_xx = sum_xy = np.int64(0)
        for i in range(len(reference)):
            x, y = np.int64(reference[i]), np.int64(image[i])
            is_inlier = abs(y - gain * x - offset) <= max_residual
            inlier_count += is_inlier
            x, y = x * is_inlier, y * is_inlier
            sum_x = sum_x + x
            sum_y = sum_y + y
            sum_xx = sum_xx + x * x
            sum_xy = sum_xy + x * y
        prior = 4 * inlier_count * inlier_count  # regularises the gain to 1 on a flat reference
        gain = (inlier_count * sum_xy - sum_x * sum_y + prior) / (
            inlier_count * sum_xx - sum_x * sum_x + prior
        )
        offset = (sum_y - gain * sum_x) / inlier_count
        residual_sum = 0
        for i in range(len(reference)):
            residual_sum += int(min(abs(image[i] - gain * reference[i] - offset), max_residual))
        max_residual = _MAX_RESIDUAL_OFFSET_LEVELS + _MAX_RESIDUAL_FACTOR * residual_sum / len(
            reference
        )
    return gain, offset


@compile_kernel
def _find_consensus_shift(vectors: np.ndarray) -> tuple[float, float, float]:
    """Return the mean dx and dy, and the inlier fraction, of the largest consensus in `vectors`."""
    best = (0.0, 0.0, 0)
    for i in range(len(vectors)):
        sum_dx, sum_dy, inlier_count = 0.0, 0.0, 0
        for j in range(len(vectors)):
            distance = abs(vectors[i, 0] - vectors[j, 0]) + abs(vectors[i, 1] - vectors[j, 1])
            if distance < _MAX_INLIER_DISTANCE_PIXELS:
                sum_dx = sum_dx + vectors[j, 0]
                sum_dy = sum_dy + vectors[j, 1]
                inlier_count = inlier_count + 1
        if inlier_count > best[2]:
            best = (sum_dx / inlier_count, sum_dy / inlier_count, inlier_count)
    return best[0], best[1], best[2] / len(vectors)
