"""Inputs and reference results for tests of the image kernels."""

import cv2
import numpy as np


def generate_noise_image(seed, shape):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def compute_opencv_gradient(image):
    """Return the morphological gradient of `image`: the range of each 3 x 3 neighbourhood."""
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
