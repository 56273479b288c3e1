"""Drawing of predictions, shapes and captions on BGR video frames."""

import cv2
import numpy as np

from countcore.counting.prediction import PointPredictions
from countcore.geometry.shapes import Shapes, compute_line_axes
from countcore.models.weights import Weights
from countcore.vision.image_size import Size, compute_working_size

# A point or a stationary person is drawn only if it adds more than this many people to the count.
MIN_DRAWN_POINT_COUNT = 0.001
MIN_DRAWN_STATIONARY_COUNT = 0.25

_WHITE_BGR = (255, 255, 255)
_DARK_BGR = (40, 28, 18)
_MOVING_BGR = (120, 235, 70)
_STATIONARY_BGR = (40, 190, 255)
_ZONE_BGR = (255, 190, 70)
_LINE_BGR = (170, 90, 255)
_OVERLAY_OPACITY = 0.6  # of masks and band boundaries
_CANVAS_LONG_SIDE_PIXELS = 1152
_ARROW_LENGTH_PIXELS = 32

# Blurring downsamples until the tallest person spans this many rows, within the two bounds.
_BLUR_ROWS_PER_PERSON = 7
_MIN_BLUR_ROWS = 12
_MAX_BLUR_ROWS = 36


def compute_canvas_size(display_size: Size) -> Size:
    """Return the (width, height) to draw at: `display_size` scaled to a fixed long side.

    Both sides are even, as H.264 requires.
    """
    width, height = (
        max(2, 2 * round(side * _CANVAS_LONG_SIDE_PIXELS / max(display_size) / 2))
        for side in display_size
    )
    return width, height


def blur_image(image: np.ndarray, weights: Weights) -> np.ndarray:
    """Return a copy of `image` blurred in proportion to a person's height according to `weights`.

    The whole image is blurred, because people whom the count misses must be hidden too.
    """
    frame_height = weights.frame_size[1]
    person_height_fraction = weights.perspective.compute_height(frame_height) / frame_height
    row_count = int(
        np.clip(_BLUR_ROWS_PER_PERSON / person_height_fraction, _MIN_BLUR_ROWS, _MAX_BLUR_ROWS)
    )
    column_count = row_count * image.shape[1] // image.shape[0] + 1
    downsampled = cv2.resize(image, (column_count, row_count), interpolation=cv2.INTER_AREA)
    return cv2.resize(downsampled, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def draw_predictions(
    image: np.ndarray, display_size: Size, predictions: PointPredictions, frame_index: int
) -> np.ndarray:
    """Draw one frame's counted points and stationary people on `image` in place, and return it.

    `frame_index` indexes the frames of `predictions`, and `display_size` is the recording's.
    """
    scale = np.array(image.shape[1::-1]) / compute_working_size(display_size)
    points = predictions.points
    frame_slice = slice(*predictions.points.frame_offsets[frame_index : frame_index + 2])
    positions = (
        (np.column_stack([points["x"][frame_slice], points["y"][frame_slice]]) + 0.5) * scale
    ).astype(int)
    is_moving = points.is_moving[frame_slice]
    for index in np.flatnonzero(predictions.point_counts[frame_slice] > MIN_DRAWN_POINT_COUNT):
        colour = _MOVING_BGR if is_moving[index] else _STATIONARY_BGR
        cv2.circle(image, positions[index].tolist(), 2, colour, -1, cv2.LINE_AA)
    stationary = predictions.stationary_people
    for box_xyxy in stationary.boxes_xyxy[
        (stationary.frame_indices == frame_index) & (stationary.counts > MIN_DRAWN_STATIONARY_COUNT)
    ]:
        corners = np.rint(box_xyxy.reshape(2, 2) * scale).astype(int).tolist()
        cv2.rectangle(image, corners[0], corners[1], _STATIONARY_BGR, 1, cv2.LINE_AA)
    return image


def draw_annotations(
    image: np.ndarray, coded_size: Size, weights: Weights, shapes: Shapes, captions: list[str]
) -> np.ndarray:
    """Return a copy of `image` with the bands of `weights`, `shapes` and `captions` drawn on it.

    `coded_size` is the recording's. Each line has an arrow in its forward direction, and the
    captions are stacked at the top left.
    """
    canvas_size = image.shape[1], image.shape[0]

    def scale_to_canvas(coordinates: object) -> np.ndarray:
        scaled = shapes.scale_coordinates(coordinates, coded_size, canvas_size)
        return np.rint(scaled).astype(np.int32)

    overlay = image.copy()
    for mask in shapes.masks:
        cv2.fillPoly(overlay, [scale_to_canvas(mask)], _DARK_BGR)
    for band_y in np.array(weights.bands[1:-1]) * canvas_size[1] // weights.frame_size[1]:
        cv2.line(overlay, (0, int(band_y)), (canvas_size[0], int(band_y)), _WHITE_BGR, 1)
    image = cv2.addWeighted(overlay, _OVERLAY_OPACITY, image, 1 - _OVERLAY_OPACITY, 0)
    for name, zone in shapes.zones.items():
        polygon = scale_to_canvas(zone.polygon)
        cv2.polylines(image, [polygon], True, _ZONE_BGR, 2, cv2.LINE_AA)
        _draw_label(image, name, (polygon[:, 0].min() + 8, polygon[:, 1].max() - 10), _ZONE_BGR)
    for name, line in shapes.lines.items():
        start, end = scale_to_canvas(line)
        midpoint = (start + end) // 2
        _, normal, _ = compute_line_axes(scale_to_canvas(line))
        arrow_tip = midpoint + np.rint(_ARROW_LENGTH_PIXELS * normal).astype(int)
        cv2.line(image, start.tolist(), end.tolist(), _LINE_BGR, 2, cv2.LINE_AA)
        cv2.arrowedLine(
            image, midpoint.tolist(), arrow_tip.tolist(), _LINE_BGR, 2, cv2.LINE_AA, tipLength=0.35
        )
        _draw_label(image, name, (arrow_tip[0] + 8, arrow_tip[1] + 5), _LINE_BGR)
    for index, caption in enumerate(captions):
        _draw_label(image, caption, (16, 38 + 36 * index), _LINE_BGR if index else _WHITE_BGR, 0.85)
    return image


def _draw_label(
    image: np.ndarray,
    text: str,
    origin: tuple[int, int],
    colour: tuple[int, ...],
    font_scale: float = 0.55,
) -> None:
    """Draw `text` on a dark box in place. Its bottom left is `origin`, clamped to fit `image`."""
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_DUPLEX, font_scale, 1)
    x = int(np.clip(origin[0], 8, max(8, image.shape[1] - width - 8)))
    y = int(np.clip(origin[1], height + 8, image.shape[0] - 10))
    cv2.rectangle(image, (x - 6, y - height - 5), (x + width + 6, y + 8), _DARK_BGR, -1)
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_DUPLEX, font_scale, colour, 1, cv2.LINE_AA)
