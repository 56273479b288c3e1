"""The Harris corner detector, which only the `corners` model uses."""

import cv2
import numpy as np

from countcore.vision.surf import CELL_SIZE_PIXELS, Keypoints

_RESPONSE_SCALE = 7e4  # maps the square root of a Harris response to the range of SURF responses
_TRACE_WEIGHT = 0.04  # Harris and Stephens' k


def detect_harris_corners(image: np.ndarray, threshold: float, gate: np.ndarray) -> Keypoints:
    """Return the Harris corners of a uint8 `image` that lie in the cells where `gate` is true.

    `threshold` is on the scale of `detect_surf_keypoints`. Every corner has a size of 9 pixels.
    """
    response = (
        np.sqrt(np.maximum(cv2.cornerHarris(image, 3, 3, _TRACE_WEIGHT), 0)) * _RESPONSE_SCALE
    )
    is_peak = response == cv2.dilate(response, np.ones((3, 3), np.uint8))
    y, x = np.nonzero(is_peak & (response > threshold))
    cell_indices = y // CELL_SIZE_PIXELS * gate.shape[1] + x // CELL_SIZE_PIXELS
    x, y, cell_indices = (values[gate.ravel()[cell_indices]] for values in (x, y, cell_indices))
    return Keypoints(x, y, np.full(len(x), 9), response[y, x], cell_indices)
