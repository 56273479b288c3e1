"""Images of a view's background with its shapes. They are too coarse to identify anyone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cv2
import numpy as np

from countcore.counting.prediction import PointPredictions
from countcore.geometry.shapes import Shapes, compute_line_axes
from countcore.vision import thumbnail
from countcore.vision.image_size import Size, compute_working_size
from tasks.config.place import CrossingDirection
from tasks.reporting.draw import MIN_DRAWN_POINT_COUNT, MIN_DRAWN_STATIONARY_COUNT

_HEAT_OPACITY_GAIN = 1.3  # opacity per unit of normalised heat
_MAX_HEAT_OPACITY = 0.7  # keeps the scene visible under the hottest cells
_ARROW_LENGTH_PIXELS = 34
_DIRECTION_LABEL_OFFSET_PIXELS = 56  # from a line to its labels "in" and "out"
_TOTAL_LABEL_MARGIN_PIXELS = 30  # a label stays half of this away from each image border


class ImageLabel(NamedTuple):
    """Text at (x, y) in the pixels of a SceneImage, with the CSS class `style`."""

    x: float
    y: float
    text: str
    style: str


@dataclass(frozen=True)
class SceneImage:
    """A BGR image at the working size, with vector overlays in its pixel coordinates."""

    image: np.ndarray
    paths: Sequence[tuple[str, str]]
    """The (CSS class, SVG path data) of each overlay, in drawing order."""
    labels: Sequence[ImageLabel]

    @classmethod
    def from_thumbnail(
        cls,
        encoded_thumbnail: bytes,
        source_size: Size,
        shapes: Shapes,
        inward_directions: Mapping[str, CrossingDirection],
    ) -> Self:
        """Return the upscaled thumbnail, overlaid with the masks, zones and lines of `shapes`.

        `source_size` is the size that `shapes` refer to if they state none. A line's arrow points
        inward, which is forward unless `inward_directions` has "backward" for its name.
        """
        thumbnail_image = thumbnail.decode_thumbnail(encoded_thumbnail)
        shapes = shapes.with_default_size(source_size)
        working_size = compute_working_size((thumbnail_image.shape[1], thumbnail_image.shape[0]))
        grey_image = cv2.resize(thumbnail_image, working_size, interpolation=cv2.INTER_CUBIC)
        paths = [
            ("mask", f"{_format_svg_path(shapes.scale_coordinates(mask, working_size))}z")
            for mask in shapes.masks
        ]
        labels = []

        def add_label(position: np.ndarray, text: str, style: str) -> None:
            margin = _TOTAL_LABEL_MARGIN_PIXELS / 2
            x, y = position.clip(margin, np.subtract(working_size, margin))
            labels.append(ImageLabel(x, y, text, style))

        for name, zone in shapes.zones.items():
            polygon = shapes.scale_coordinates(zone.polygon, working_size)
            paths.append(("zone", f"{_format_svg_path(polygon)}z"))
            add_label(polygon[polygon[:, 1].argmax()] * 0.7 + polygon.mean(0) * 0.3, name, "zone")
        for name, line in shapes.lines.items():
            endpoints = shapes.scale_coordinates(line, working_size).clip(0, working_size)
            tangent, normal, _ = compute_line_axes(endpoints)
            inward = -normal if inward_directions.get(name) == "backward" else normal
            midpoint = endpoints.mean(0)
            tip = midpoint + _ARROW_LENGTH_PIXELS * inward
            arrowhead = np.array(
                [tip - 10 * inward + 7 * tangent, tip, tip - 10 * inward - 7 * tangent]
            )
            path = (
                _format_svg_path(endpoints)
                + _format_svg_path(np.array([midpoint, tip]))
                + _format_svg_path(arrowhead)
            )
            paths.append(("line", path))
            add_label(midpoint + _DIRECTION_LABEL_OFFSET_PIXELS * inward, "in", "line")
            add_label(midpoint - _DIRECTION_LABEL_OFFSET_PIXELS * inward, "out", "line")
            add_label(0.85 * endpoints[0] + 0.15 * endpoints[1], name, "line")
        return cls(cv2.cvtColor(grey_image, cv2.COLOR_GRAY2BGR), paths, labels)

    def with_heat_map(self, heat_grid: np.ndarray) -> Self:
        """Return a copy with the 2-D `heat_grid` smoothed, stretched over the image and blended in.

        Colour and opacity follow the square root of the heat, relative to its maximum.
        """
        image_size = self.image.shape[1::-1]
        heat = cv2.resize(
            cv2.GaussianBlur(heat_grid, (3, 3), 0), image_size, interpolation=cv2.INTER_CUBIC
        )
        heat = np.sqrt(heat.clip(min=0) / max(heat.max(), 1e-9))
        colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)
        alpha = np.minimum(_HEAT_OPACITY_GAIN * heat, _MAX_HEAT_OPACITY)[..., None]
        return replace(self, image=(colours * alpha + self.image * (1 - alpha)).astype(np.uint8))

    def with_predictions(self, predictions: PointPredictions) -> Self:
        """Return a copy that also shows the counted points and stationary people of one frame."""
        points, stationary = predictions.points, predictions.stationary_people
        positions = np.column_stack([points["x"], points["y"]])
        is_drawn = predictions.point_counts > MIN_DRAWN_POINT_COUNT
        prediction_paths = [
            (style, "".join(f"M{x},{y}h0" for x, y in positions[is_drawn & has_style]))
            for style, has_style in (("moving", points.is_moving), ("standing", ~points.is_moving))
        ]
        for left, top, right, bottom in stationary.boxes_xyxy[
            stationary.counts > MIN_DRAWN_STATIONARY_COUNT
        ].round():
            prediction_paths.append(("resting", f"M{left},{top}H{right}V{bottom}H{left}z"))
        return replace(self, paths=[*prediction_paths, *self.paths])


def _format_svg_path(vertices: np.ndarray) -> str:
    """Return the SVG path data of an open polyline through the (n, 2) `vertices`."""
    return "M" + " ".join(f"{x:.0f},{y:.0f}" for x, y in vertices)
