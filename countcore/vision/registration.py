"""Registration of two background thumbnails, between which the camera has been nudged."""

import cv2
import numpy as np

from countcore.vision.frame_faults import is_flat
from countcore.vision.thumbnail import compute_edge_map, decode_thumbnail

# The coarse search tries each of these rotations and zooms, at every whole shift.
_SEARCH_ANGLES_DEGREES = (0, -4, 4, -8, 8, -12, 12)
_SEARCH_SCALES = (1, 0.93, 1.07)
_MAX_SHIFT_FRACTION = 0.25  # of the image's width and of its height
_MIN_EDGE_CORRELATION = 0.5  # over the overlap, after refinement
# A camera on its mount turns and zooms, so its image does not stretch much more along one axis.
_MAX_ANISOTROPY = 1.15
# Registering each way must agree this well. A false match in a repetitive scene seldom does.
_MAX_ROUND_TRIP_CELLS = 2
_ECC_BLUR_CELLS = 3
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-5)


def register_thumbnails(source_png: bytes, target_png: bytes) -> np.ndarray | None:
    """Return the 3 x 3 affine transform that takes a position in `source_png` to `target_png`.

    Positions are fractions of the image's width and height. A template search over the edge maps
    is refined by maximising their enhanced correlation coefficient (Evangelidis and Psarakis,
    2008). Return None unless the two then clearly show the same scene.
    """
    source, target = decode_thumbnail(source_png), decode_thumbnail(target_png)
    if source.shape != target.shape or is_flat(source) or is_flat(target):
        return None
    source_edges, target_edges = compute_edge_map(source), compute_edge_map(target)
    forward = _align_edge_maps(source_edges, target_edges)
    backward = _align_edge_maps(target_edges, source_edges)
    if forward is None or backward is None:
        return None
    height, width = source.shape
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    if np.abs(backward @ forward @ corners - corners).max() > _MAX_ROUND_TRIP_CELLS:
        return None
    transform = (forward + np.linalg.inv(backward)) / 2
    fractions_to_cells = np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])
    return np.linalg.inv(fractions_to_cells) @ transform @ fractions_to_cells


def _align_edge_maps(source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """Return the 3 x 3 affine transform in cells from `source` to `target`, or None if poor."""
    initial_warp = _search_similarity_transform(source, target)
    mask = np.ones(target.shape, np.uint8)
    try:
        correlation, warp = cv2.findTransformECC(
            source, target, initial_warp, cv2.MOTION_AFFINE, _ECC_CRITERIA, mask, _ECC_BLUR_CELLS
        )
    except cv2.error:  # It diverges where the images are unrelated.
        return None
    if correlation < _MIN_EDGE_CORRELATION or np.linalg.cond(warp[:, :2]) > _MAX_ANISOTROPY:
        return None
    return np.vstack([warp, [0, 0, 1]])


def _search_similarity_transform(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the 2 x 3 rotation, zoom and shift that best matches the centre of `source`."""
    height, width = source.shape
    margin_x, margin_y = round(_MAX_SHIFT_FRACTION * width), round(_MAX_SHIFT_FRACTION * height)
    candidates = []
    for angle in _SEARCH_ANGLES_DEGREES:
        for scale in _SEARCH_SCALES:
            warp = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, scale)
            warped = cv2.warpAffine(source, warp, (width, height))
            template = warped[margin_y:-margin_y, margin_x:-margin_x]
            correlations = cv2.matchTemplate(target, template, cv2.TM_CCOEFF_NORMED)
            _, correlation, _, (x, y) = cv2.minMaxLoc(correlations)
            warp[:, 2] += x - margin_x, y - margin_y
            candidates.append((correlation, warp))
    return max(candidates, key=lambda candidate: candidate[0])[1].astype(np.float32)
