"""Transfer of a line or a polygon to another view, by an affine transform of the image.

Coordinates are fractions of the image's width and height, in arrays of shape (vertices, 2).
"""

import numpy as np

from countcore.geometry.shapes import is_inside_polygon

# A vertex this near the image's border was drawn to reach it, so that nobody can pass around it.
_BORDER_TOLERANCE = 0.02
# With less of a line or a zone in the image, its counts are not comparable with the earlier ones.
_MIN_VISIBLE_FRACTION = 0.8
_SAMPLES_PER_AXIS = 64


def transfer_line(line: np.ndarray, transform: np.ndarray) -> np.ndarray | None:
    """Return `line` under the 3 x 3 `transform`, or None if too much of it leaves the image.

    An end that was on the image's border is extended to the border again.
    """
    samples = np.linspace(line[0], line[1], _SAMPLES_PER_AXIS)
    if not _remains_visible(samples, transform):
        return None
    ends = _apply_transform(line, transform)
    extended_ends = ends.copy()
    for index in np.flatnonzero(_is_on_border(line).any(1) & _is_in_image(ends)):
        direction = ends[index] - ends[1 - index]
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = np.abs(((direction > 0) - ends[index]) / direction)
        # An end that runs along the border, and not into it, is left where it is.
        if _is_on_border(line[index])[np.nanargmin(steps)]:
            extended_ends[index] += np.nanmin(steps) * direction
    return extended_ends


def transfer_polygon(polygon: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Return `polygon` under the 3 x 3 `transform`. A vertex on the image's border stays on it."""
    vertices = _apply_transform(polygon, transform)
    outermost = np.where(
        polygon < 0.5, np.minimum(vertices, polygon), np.maximum(vertices, polygon)
    )
    return np.where(_is_on_border(polygon), outermost, vertices)


def transfer_zone(polygon: np.ndarray, transform: np.ndarray) -> np.ndarray | None:
    """Return `transfer_polygon`'s result, or None if too much of the area leaves the image."""
    axes = np.linspace(polygon.min(0), polygon.max(0), _SAMPLES_PER_AXIS).T
    x, y = (grid.ravel() for grid in np.meshgrid(*axes))
    samples = np.column_stack([x, y])[is_inside_polygon(polygon, x, y)]
    return transfer_polygon(polygon, transform) if _remains_visible(samples, transform) else None


def _remains_visible(samples: np.ndarray, transform: np.ndarray) -> bool:
    """Return whether enough of the `samples` inside the image stay inside it under `transform`."""
    samples = samples[_is_in_image(samples)]
    visible_count = np.count_nonzero(_is_in_image(_apply_transform(samples, transform)))
    return bool(visible_count >= _MIN_VISIBLE_FRACTION * len(samples))


def _apply_transform(vertices: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return np.asarray(vertices @ transform[:2, :2].T + transform[:2, 2])


def _is_in_image(vertices: np.ndarray) -> np.ndarray:
    """Return a mask of `vertices`. The tolerance keeps one that lies along the border inside."""
    return np.asarray((np.abs(vertices - 0.5) <= 0.5 + _BORDER_TOLERANCE).all(-1))


def _is_on_border(vertices: np.ndarray) -> np.ndarray:
    """Return, for each coordinate of `vertices`, whether it is at or beyond the image's border."""
    return np.asarray(np.abs(vertices - 0.5) >= 0.5 - _BORDER_TOLERANCE)
