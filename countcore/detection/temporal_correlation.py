"""Telling static objects from people, by comparing a few frames sampled over minutes."""

from collections.abc import Mapping

import cv2
import numpy as np

from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.alignment import AlignmentReference
from countcore.vision.frame_faults import is_dark
from countcore.vision.image_size import compute_cell_means, downsample_by_two
from countcore.vision.surf import CELL_SIZE_PIXELS

REFERENCE_FRAME_COUNT = 10

# The sigmas of the band-pass filter. Pixels in this module are at half resolution.
_NOISE_SIGMA_PIXELS = 0.7
_ILLUMINATION_SIGMA_PIXELS = 3

_BOX_INSET_FRACTION = 0.1  # of a box's width on each side, where it is mostly background
_MIN_BOX_SIDE_PIXELS = 3
_MAX_OCCLUDED_FRACTION = 0.35  # of the reference frames, in which a static object may be hidden

# A cell has changed if its deviation exceeds offset + factor * (median deviation of all cells).
_CHANGE_OFFSET_GREY_LEVELS = 1.0
_CHANGE_MEDIAN_FACTOR = 3
_EROSION_KERNEL = np.ones((4, 1), np.uint8)  # in cells; taller than a burnt-in clock's digits


class ReferenceFrames:
    """Aligned, band-pass filtered frames that show which parts of a scene are static.

    `duration_seconds` is the time from the first of them to the last.
    """

    def __init__(self, images_by_timestamp_us: Mapping[int, np.ndarray]) -> None:
        """Prepare greyscale images of the working size, discarding the dark ones."""
        lit_images = {
            timestamp_us: image
            for timestamp_us, image in images_by_timestamp_us.items()
            if not is_dark(compute_cell_means(image))
        }
        self.duration_seconds = (
            max(lit_images, default=0) - min(lit_images, default=0)
        ) / MICROSECONDS_PER_SECOND
        self._alignment_reference = (
            AlignmentReference(
                downsample_by_two(lit_images[sorted(lit_images)[len(lit_images) // 2]])
            )
            if lit_images
            else None
        )
        self._filtered_images = [self._preprocess_image(image) for image in lit_images.values()]

    def compute_temporal_correlation(
        self, image: np.ndarray, boxes_xyxy: np.ndarray
    ) -> list[float]:
        """Return the normalised cross-correlation of each box of `image` with the references.

        `image` is greyscale at the working size, and `boxes_xyxy` is in fractions of it. The
        result is a low quantile over the references, to tolerate occlusion, or 0 if there are
        none. Mannequins reach 0.95 or more, and people who sit for minutes stay below 0.9.
        """
        if not self._filtered_images:
            return [0.0] * len(boxes_xyxy)
        filtered = self._preprocess_image(image)
        box_correlations = []
        scale_xyxy = np.tile(filtered.shape[::-1], 2)
        for box in boxes_xyxy:
            inset = _BOX_INSET_FRACTION * (box[2] - box[0]) * np.array([1, 0, -1, 0])
            left, top, right, bottom = ((box + inset).clip(0, 1) * scale_xyxy).astype(int)
            left, top = np.minimum((left, top), scale_xyxy[:2] - _MIN_BOX_SIDE_PIXELS)
            region = np.s_[
                top : max(bottom + 1, top + _MIN_BOX_SIDE_PIXELS),
                left : max(right + 1, left + _MIN_BOX_SIDE_PIXELS),
            ]
            correlations = [
                cv2.matchTemplate(reference[region], filtered[region], cv2.TM_CCOEFF_NORMED).item()
                for reference in self._filtered_images
            ]
            box_correlations.append(float(np.quantile(correlations, _MAX_OCCLUDED_FRACTION)))
        return box_correlations

    def has_scene_changed(self) -> bool:
        """Return whether any region tall enough to be a person differs between the references."""
        if not self._filtered_images:
            return False
        median_image = np.median(self._filtered_images, axis=0)
        pixel_deviations = np.mean(
            [np.abs(image - median_image) for image in self._filtered_images], axis=0
        )
        cell_deviations = cv2.resize(
            pixel_deviations,
            None,
            fx=2 / CELL_SIZE_PIXELS,
            fy=2 / CELL_SIZE_PIXELS,
            interpolation=cv2.INTER_AREA,
        )
        threshold = _CHANGE_OFFSET_GREY_LEVELS + _CHANGE_MEDIAN_FACTOR * np.median(cell_deviations)
        is_changed = cell_deviations > threshold
        return bool(cv2.erode(is_changed.view(np.uint8), _EROSION_KERNEL, borderValue=0).any())

    def _preprocess_image(self, image: np.ndarray) -> np.ndarray:
        """Halve `image`, undo camera shake, and apply a difference-of-Gaussians filter.

        The filter removes sensor noise and illumination.
        """
        half_image = downsample_by_two(image)
        aligned = self._alignment_reference and self._alignment_reference.align_image(half_image)
        half_image = (aligned.half_image if aligned else half_image).astype(np.float32)
        fine, coarse = (
            cv2.GaussianBlur(half_image, (0, 0), sigma)
            for sigma in (_NOISE_SIGMA_PIXELS, _ILLUMINATION_SIGMA_PIXELS)
        )
        return np.asarray(fine - coarse)
