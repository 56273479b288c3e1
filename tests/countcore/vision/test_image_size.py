"""The image kernels, compared with OpenCV and NumPy."""

import cv2
import numpy as np
import pytest

from countcore.vision.image_size import (
    blur_image,
    compute_gradient,
    downsample_by_two,
    estimate_median,
)
from tests.support.inputs.reference_images import compute_opencv_gradient, generate_noise_image


@pytest.mark.parametrize("shape", [(2, 2), (7, 33), (48, 130), (216, 384)])
def test_downsampling_blur_and_gradient_match_opencv(shape):
    image = generate_noise_image(1, (shape[0], shape[1] + 1))[:, 1:]  # not contiguous
    even_sized = image[: shape[0] // 2 * 2, : shape[1] // 2 * 2]
    downsampled = cv2.resize(even_sized, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert np.array_equal(downsample_by_two(image), downsampled)
    assert np.array_equal(blur_image(image), cv2.GaussianBlur(image, (3, 3), 0))
    assert np.array_equal(compute_gradient(image), compute_opencv_gradient(image))


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (16, 16)])
def test_estimated_median_of_small_image_is_upper_median(shape):
    image = generate_noise_image(2, shape)
    assert estimate_median(image) == np.sort(image, axis=None)[image.size // 2]
