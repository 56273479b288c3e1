"""User-drawn masks, zones and lines, and the geometry that relates points to them."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from countcore.errors import InputError
from countcore.frozen_model import FrozenModel
from countcore.geometry.neighbourhoods import Window, compute_window_sums
from countcore.geometry.perspective import Perspective
from countcore.vision.image_size import Size, compute_working_size
from countcore.vision.points import Points

Point2D = tuple[float, float]
Polygon = Annotated[list[Point2D], Field(min_length=3, max_length=1000)]

_PERSON_WINDOW: Window = (0.25, 0.75, 0.75)  # around any point of a person, it covers all the rest
_MIN_MARKED_HEIGHT_FRACTION = 0.02  # of the image height
_BORDER_MARGIN_PIXELS = 3  # a zone drawn up to the image border often stops this far short of it


class Zone(FrozenModel):
    """A polygon in which people are counted. A plain list of vertices is valid input too."""

    polygon: Polygon
    limit: PositiveFloat | None = None
    """The occupancy limit. Reports list the periods with more people than this."""

    @model_validator(mode="before")
    @classmethod
    def _wrap_vertex_list(cls, value: Any) -> Any:
        return {"polygon": value} if isinstance(value, list) else value


class Shapes(FrozenModel):
    """The masks, zones, lines and height marks of one view.

    Coordinates are pixels of an image of `size` if that is given, else of each recording. A shape
    with no coordinate above 1 is in fractions of the image, as Frigate writes them.
    """

    size: tuple[PositiveInt, PositiveInt] | None = None
    masks: list[Polygon] = []
    zones: dict[str, Zone] = {}
    lines: dict[str, tuple[Point2D, Point2D]] = {}
    """Each line's two ends. `forward` is to the right, for a line drawn from top to bottom."""
    heights: list[tuple[Point2D, Point2D]] = []
    """The head top and the feet of people near and far. Only calibration uses them."""

    @model_validator(mode="after")
    def _validate_line_lengths(self) -> Self:
        for name, (start, end) in self.lines.items():
            if start == end:
                raise ValueError(f"line {name!r} starts where it ends")
        return self

    @property
    def vertex_lists(self) -> list[Sequence[Point2D]]:
        """The vertices of each mask, zone and line."""
        return [*self.masks, *(zone.polygon for zone in self.zones.values()), *self.lines.values()]

    def with_default_size(self, source_size: Size) -> Self:
        """Return these shapes with `size` set to `source_size`, unless it is already set.

        With an explicit size they stay valid on an image of another size or aspect ratio.
        """
        return self if self.size else self.replace(size=source_size)

    def scale_coordinates(
        self, coordinates: Any, source_size: Size, target_size: Size | None = None
    ) -> np.ndarray:
        """Convert one shape's (x, y) `coordinates` to the pixels of an image of `target_size`.

        `source_size` is the recording's size. `target_size` defaults to its working size.
        """
        drawn_size = (1, 1) if np.max(coordinates, initial=0) <= 1 else self.size or source_size
        return np.asarray(
            np.array(coordinates) * (target_size or compute_working_size(source_size)) / drawn_size
        )

    def validate_heights(self, source_size: Size) -> None:
        """Raise InputError if a mark in `heights` is too short or too slanted to be a person."""
        for head, feet in self.heights:
            width, height = np.ptp(
                self.scale_coordinates((head, feet), source_size, source_size), axis=0
            )
            if height < max(width, _MIN_MARKED_HEIGHT_FRACTION * source_size[1]):
                raise InputError(
                    f"the height from ({head[0]:g}, {head[1]:g}) to ({feet[0]:g}, {feet[1]:g}) "
                    "is too short or too slanted for a person: mark their crown and their feet"
                )

    def is_masked(self, x: np.ndarray, y: np.ndarray, source_size: Size) -> np.ndarray:
        """Return whether the centre of each working pixel (x, y) is inside any of the masks."""
        is_inside = np.zeros(len(x), bool)
        for mask in self.masks:
            is_inside |= is_inside_polygon(
                self.scale_coordinates(mask, source_size), x + 0.5, y + 0.5
            )
        return is_inside

    def remove_masked_points(self, points: Points, source_size: Size) -> Points:
        """Return the `points` that are outside every mask, in a recording of `source_size`."""
        if not self.masks:
            return points
        return points.filter_points(~self.is_masked(points["x"], points["y"], source_size))


def is_inside_polygon(polygon: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return whether each (x, y) is inside `polygon`, shape (vertices, 2), by the even-odd rule.

    A point on an edge that two polygons share is inside exactly one of them.
    """
    is_inside = np.zeros(len(x), bool)
    for edge in zip(polygon.tolist(), np.roll(polygon, 1, 0).tolist(), strict=True):
        (x0, y0), (x1, y1) = sorted(edge, key=lambda vertex: vertex[1])
        if y0 < y1:
            is_inside ^= (y0 <= y) & (y < y1) & (x < x0 + (y - y0) * ((x1 - x0) / (y1 - y0)))
    return is_inside


def estimate_foot_positions(
    points: Points, perspective: Perspective, working_size: Size
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (x, y) of the feet of each point's person, in working pixels inside the image.

    The feet are in the point's column, half a height below the mean row of the points around it.
    """
    heights = perspective.compute_height(points["y"], body_fraction=0.5)
    values = [np.ones(len(points)), points["y"]]
    (point_counts, row_sums), _ = compute_window_sums(points, heights, values, [_PERSON_WINDOW])
    centre_y = row_sums[0] / point_counts[0]
    foot_y = centre_y + perspective.compute_height(centre_y, body_fraction=0.5) / 2
    return clip_to_image(points["x"], foot_y, working_size)


def clip_to_image(x: np.ndarray, y: np.ndarray, image_size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Clamp foot positions to a small margin inside the image, and add half a pixel to `x`."""
    return (
        x.clip(_BORDER_MARGIN_PIXELS, image_size[0] - 1 - _BORDER_MARGIN_PIXELS) + 0.5,
        y.clip(_BORDER_MARGIN_PIXELS, image_size[1] - 1 - _BORDER_MARGIN_PIXELS),
    )


def compute_line_axes(line: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the unit tangent, forward unit normal and length of `line`, given by its two ends."""
    length = float(np.hypot(*(line[1] - line[0])))
    tangent = (line[1] - line[0]) / (length or 1)
    return tangent, np.array([tangent[1], -tangent[0]]), length
