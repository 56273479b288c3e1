"""Line crossing rates from single-frame motion vectors, for points that cannot be tracked."""

import numpy as np

from countcore.geometry.neighbourhoods import Window, compute_window_sums
from countcore.geometry.perspective import Perspective
from countcore.geometry.shapes import compute_line_axes
from countcore.vision.points import Points

_STRIP_HALF_WIDTH_HEIGHTS = 0.5  # person heights, on each side of a line
_TORSO_WINDOW: Window = (0.2, 0.4, 0.4)  # small enough to contain few points of other people


def estimate_point_velocities(
    points: Points, perspective: Perspective, lookback_seconds: np.ndarray
) -> np.ndarray:
    """Return the velocity of each point's person, shape (2, points), in working pixels per second.

    It is the mean over the moving points in a torso-sized window, in which limb motion cancels out.
    `lookback_seconds` has one entry per frame.
    """
    heights = perspective.compute_height(points["y"], body_fraction=0.5)
    values = [points.is_moving, points["dx"], points["dy"]]
    sums, _ = compute_window_sums(points, heights, values, [_TORSO_WINDOW])
    return np.asarray(
        sums[1:, 0] / np.maximum(sums[0, 0], 1) * points.compute_velocity_scale(lookback_seconds)
    )


def compute_line_flux(
    line: np.ndarray, x: np.ndarray, y: np.ndarray, velocities: np.ndarray, perspective: Perspective
) -> np.ndarray:
    """Return the fraction of each point's people count that crosses `line` per second.

    `x` and `y` are foot positions, and `velocities` has shape (2, points). Forward is positive.
    Walking through the strip around the line integrates to one crossing, at any speed.
    """
    tangent, normal, length = compute_line_axes(line)
    offsets = np.array([x, y]) - line[0][:, None]
    half_widths = _STRIP_HALF_WIDTH_HEIGHTS * perspective.compute_height(y)
    distances_along = tangent @ offsets
    is_in_strip = (
        (np.abs(normal @ offsets) < half_widths)
        & (distances_along >= 0)
        & (distances_along < length)
    )
    return np.asarray(is_in_strip * (normal @ velocities) / (2 * half_widths))
