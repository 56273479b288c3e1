"""Background thumbnails, which are compared to detect that a camera has moved since calibration."""

import cv2
import numpy as np

from countcore.vision.frame_faults import is_flat
from countcore.vision.frame_quality import Quality
from countcore.vision.image_size import compute_cell_means, compute_gradient

_MAX_SEARCH_RADIUS_CELLS = 12
_MAX_SHIFT_CELLS = 2  # along either axis, for the view to count as unchanged
_MIN_EDGE_CORRELATION = 0.3  # daylight and infrared images of one view still reach it


def encode_thumbnail(half_image: np.ndarray) -> bytes:
    """Return a PNG of a background's `half_image`, with one pixel per cell."""
    return cv2.imencode(".png", compute_cell_means(half_image))[1].tobytes()


def decode_thumbnail(png: bytes) -> np.ndarray:
    """Return the greyscale image in `png`. Raise ValueError if `png` is empty or corrupt."""
    image = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) if png else None
    if image is None:
        raise ValueError("a view's thumbnail is damaged")
    return image


def is_featureless(png: bytes) -> bool:
    """Return whether the thumbnail `png` has no detail, except for a burnt-in caption."""
    return is_flat(decode_thumbnail(png))


def compare_thumbnails(calibrated_png: bytes, current_png: bytes) -> Quality:
    """Return OK if two thumbnails show the same view, else BLANK or MOVED.

    The test is normalised cross-correlation of edge maps, which is robust to lighting and infrared.
    BLANK means that `current_png` is featureless. A featureless `calibrated_png` matches any
    thumbnail of its size.
    """
    calibrated, current = decode_thumbnail(calibrated_png), decode_thumbnail(current_png)
    if calibrated.shape != current.shape:
        return Quality.MOVED
    if is_flat(calibrated):
        return Quality.OK
    radius = min(_MAX_SEARCH_RADIUS_CELLS, min(calibrated.shape) // 4)
    correlations = cv2.matchTemplate(
        compute_edge_map(current),
        compute_edge_map(calibrated)[radius:-radius, radius:-radius],
        cv2.TM_CCOEFF_NORMED,
    )
    shift = np.array(np.unravel_index(correlations.argmax(), correlations.shape)) - radius
    if correlations.max() >= _MIN_EDGE_CORRELATION and np.abs(shift).max() <= _MAX_SHIFT_CELLS:
        return Quality.OK
    return Quality.BLANK if is_flat(current) else Quality.MOVED


def compute_edge_map(image: np.ndarray) -> np.ndarray:
    """Return the square root of the gradient of `image`, minus its local mean."""
    edge_strength = np.sqrt(compute_gradient(image).astype(np.float32))
    return np.asarray(edge_strength - cv2.blur(edge_strength, (7, 7)))
