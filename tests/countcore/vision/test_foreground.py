"""Background subtraction, compared with an OpenCV and NumPy reference implementation."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from countcore.vision import foreground
from countcore.vision.image_size import (
    blur_image,
)
from tests.support.inputs.reference_images import compute_opencv_gradient, generate_noise_image


@pytest.mark.parametrize("seed", range(3))
def test_background_subtraction_counts_changed_pixels_and_new_edges(seed):
    background_image = cv2.resize(generate_noise_image(seed, (6, 8)), (128, 96)) // 2 + 60
    image = background_image.copy()
    image[30:60, 40:60] = cv2.resize(generate_noise_image(seed + 9, (6, 4)), (20, 30))
    blurred_background = blur_image(background_image)
    blurred_image = blur_image(image)
    tolerance = generate_noise_image(seed, background_image.shape) // 64
    background = SimpleNamespace(
        blurred_image=blurred_background,
        edge_tolerance=tolerance,
        contrast=1,
        ghost_mask=np.zeros(1, bool),
    )
    actual = foreground.subtract_background(image, background)

    def count_per_cell(mask):
        return mask.reshape(24, 4, 32, 4).sum((1, 3))

    half_difference = cv2.addWeighted(blurred_image, 0.5, blurred_background, -0.5, 128)
    new_edge_strength = np.minimum(
        2 * compute_opencv_gradient(half_difference).astype(int) - 3 * tolerance,
        compute_opencv_gradient(blurred_image),
    )
    assert np.array_equal(actual.edge_counts, count_per_cell(new_edge_strength > 19))
    # The kernel first removes local illumination, which may move a few pixels across the threshold.
    expected_areas = count_per_cell(2 * np.abs(half_difference.astype(int) - 128) - tolerance > 15)
    assert expected_areas.sum() > 300
    assert np.abs(actual.area_counts - expected_areas).sum() < 0.1 * expected_areas.sum()
