"""A synthetic town square with pedestrians in perspective, whose ground truth is exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

SCENE_WIDTH = 768
SCENE_HEIGHT = 432
_HORIZON_Y = 110  # the row at which the buildings meet the ground


def compute_person_height(foot_y: float) -> float:
    """Return the height in pixels of an average person whose feet are on row `foot_y`."""
    return 22 + 0.22 * foot_y


@dataclass(frozen=True)
class Pedestrian:
    """A synthetic person who moves linearly between waypoints."""

    waypoints: Sequence[tuple[float, float, float]]
    """Tuples of (seconds, foot x, foot y). The pedestrian exists from the first to the last."""
    appearance_seed: int
    """The random seed of the pedestrian's clothes and build."""

    def compute_box(self, time_seconds: float) -> tuple[float, float, float, float] | None:
        """Return (centre x, centre y, width, height) at `time_seconds`, in pixels.

        Return None before the first waypoint and after the last.
        """
        waypoint_times, waypoint_x, waypoint_y = zip(*self.waypoints, strict=True)
        if not waypoint_times[0] <= time_seconds <= waypoint_times[-1]:
            return None
        x = float(np.interp(time_seconds, waypoint_times, waypoint_x))
        foot_y = float(np.interp(time_seconds, waypoint_times, waypoint_y))
        height = compute_person_height(foot_y) * (0.94 + 0.02 * (self.appearance_seed % 7))
        return x, foot_y - height / 2, 0.38 * height, height


def generate_crowd(
    seed: int, duration_seconds: float, mean_people_count: float = 7
) -> list[Pedestrian]:
    """Generate pedestrians who cross the scene in waves for `duration_seconds`.

    About `mean_people_count` are in view on average. Arrivals are a Poisson process with a
    sinusoidal rate, and begin before time 0 so that the scene does not start empty.
    """
    rng = np.random.default_rng(seed)
    pedestrians = []
    start_seconds = -25.0
    phase = rng.uniform(0, 6)
    while (
        mean_people_count
        and (start_seconds := start_seconds + rng.exponential(8 / mean_people_count))
        < duration_seconds
    ):
        if rng.random() < 0.55 + 0.45 * np.sin(start_seconds / 7 + phase):
            endpoint_y = np.clip(rng.uniform(165, 410) + rng.normal(0, 25, 2), 160, 415)
            endpoint_x = rng.permutation([-25, SCENE_WIDTH + 25])
            crossing_seconds = SCENE_WIDTH / (
                compute_person_height(endpoint_y.mean()) * rng.uniform(0.6, 0.85)
            )
            waypoints = [
                (start_seconds, endpoint_x[0], endpoint_y[0]),
                (start_seconds + crossing_seconds, endpoint_x[1], endpoint_y[1]),
            ]
            pedestrians.append(Pedestrian(waypoints, int(rng.integers(1 << 30))))
    return pedestrians


def compute_visible_boxes(
    pedestrians: Sequence[Pedestrian], time_seconds: float
) -> list[tuple[float, float, float, float]]:
    """Return the boxes of the `pedestrians` whose centre x is in the image at `time_seconds`.

    A box is (centre x, centre y, width, height), in pixels.
    """
    return [
        box
        for pedestrian in pedestrians
        if (box := pedestrian.compute_box(time_seconds)) and 0 <= box[0] < SCENE_WIDTH
    ]


def render_scene(
    pedestrians: Sequence[Pedestrian], time_seconds: float, *, background_seed: int = 0
) -> np.ndarray:
    """Render `pedestrians` at `time_seconds` as a BGR image with deterministic sensor noise.

    Each `background_seed` gives a different background.
    """
    image = _render_background(background_seed).copy()
    figures = [
        (box, pedestrian.appearance_seed)
        for pedestrian in pedestrians
        if (box := pedestrian.compute_box(time_seconds))
    ]
    # Painter's algorithm: sorting by foot row draws nearer people over further ones.
    for (x, y, _, height), appearance_seed in sorted(
        figures, key=lambda figure: figure[0][1] + figure[0][3] / 2
    ):
        _draw_person(image, x, y - height / 2, height, appearance_seed)
    top, left = np.random.default_rng(abs(round(time_seconds * 1000))).integers(0, 200, 2)
    return cv2.add(image, _generate_noise()[top : top + SCENE_HEIGHT, left : left + SCENE_WIDTH])


@cache
def _generate_noise() -> np.ndarray:
    """Return a grey noise image larger than the scene, from which each frame takes a crop."""
    noise = np.random.default_rng(0).normal(5, 1.6, (SCENE_HEIGHT + 200, SCENE_WIDTH + 200, 1))
    return noise.clip(0, 10).astype(np.uint8).repeat(3, 2)


@cache
def _render_background(seed: int) -> np.ndarray:
    """Render the empty scene, paving below a row of buildings, as a BGR image."""
    rng = np.random.default_rng(seed)
    image = np.full((SCENE_HEIGHT, SCENE_WIDTH, 3), (158, 168, 174), np.uint8)

    # Paving joints, in perspective.
    vanishing_x = rng.uniform(0.2, 0.8) * SCENE_WIDTH
    far_height, near_height = compute_person_height(_HORIZON_Y), compute_person_height(SCENE_HEIGHT)
    for x in np.arange(-2 * SCENE_WIDTH, 3 * SCENE_WIDTH, 130) + rng.uniform(0, 130):
        far_x = vanishing_x + (x - vanishing_x) * far_height / near_height
        far_end, near_end = (round(far_x), _HORIZON_Y), (round(x), SCENE_HEIGHT)
        cv2.line(image, far_end, near_end, (136, 145, 150), 1, cv2.LINE_AA)
    y = _HORIZON_Y + rng.uniform(0, 12)
    while (y := y + 0.3 * compute_person_height(y)) < SCENE_HEIGHT:
        cv2.line(image, (0, round(y)), (SCENE_WIDTH, round(y)), (136, 145, 150), 1)

    # Buildings with windows.
    left = 0
    while left < SCENE_WIDTH:
        right = left + int(rng.integers(90, 170))
        wall_colour = rng.integers(80, 190) + np.array([-15, 5, 30])
        cv2.rectangle(image, (left, 0), (right, _HORIZON_Y), wall_colour.tolist(), -1)
        for x in range(left + 12, right - 24, int(rng.integers(30, 44))):
            for top in (10, 44, 78):
                window_colour = rng.integers(35, 80) + np.array([20, 8, 0])
                cv2.rectangle(image, (x, top), (x + 15, top + 20), window_colour.tolist(), -1)
        left = right

    # Dark patches on the ground, and low-frequency shading over the whole image.
    for x, y in rng.uniform((20, 130), (SCENE_WIDTH - 20, SCENE_HEIGHT - 10), (14, 2)):
        axes = round(0.14 * compute_person_height(y)), round(0.05 * compute_person_height(y))
        cv2.ellipse(image, (round(x), round(y)), axes, 0, 0, 360, (112, 118, 122), -1, cv2.LINE_AA)
    shading = cv2.resize(
        rng.normal(0, 5, (18, 32)), (SCENE_WIDTH, SCENE_HEIGHT), interpolation=cv2.INTER_CUBIC
    )
    return cv2.GaussianBlur((image + shading[..., None]).clip(0, 255).astype(np.uint8), (3, 3), 0)


@cache
def _generate_appearance(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the BGR colours of trousers, coat, trim, hair and skin, and the trim's positions.

    The shapes are (5, 3) and (4, 2). Positions are in person heights from the top of the head.
    """
    rng = np.random.default_rng(seed)
    low, high = [[25], [20], [150], [15], [0]], [[85], [130], [245], [60], [1]]
    colours = rng.integers(low, high, (5, 3))
    colours[4] = np.array([110, 140, 185]) * rng.uniform(0.5, 1.1)
    return colours, rng.uniform((-0.06, 0.24), (0.06, 0.5), (4, 2))


def _draw_person(
    image: np.ndarray, centre_x: float, top: float, height: float, appearance_seed: int
) -> None:
    """Draw a walking figure on `image` in place. Coordinates and `height` are in pixels."""
    colours, trim_positions = _generate_appearance(appearance_seed)
    trouser_colour, coat_colour, trim_colour, hair_colour, skin_colour = colours.tolist()
    # The gait depends on position, not time, so the limbs stop when the person does.
    swing = np.sin(centre_x / height * 7 + appearance_seed)

    def draw_stroke(
        start: Sequence[float], end: Sequence[float], width: float, colour: list[int]
    ) -> None:
        """Draw a line whose coordinates and `width` are in person heights."""
        # OpenCV takes fixed-point coordinates, here with 4 fractional bits.
        endpoints = [
            (round(16 * (centre_x + offset_x * height)), round(16 * (top + offset_y * height)))
            for offset_x, offset_y in (start, end)
        ]
        thickness = max(1, round(width * height))
        cv2.line(image, endpoints[0], endpoints[1], colour, thickness, cv2.LINE_AA, 4)

    for side in (-1, 1):
        draw_stroke((0.03 * side, 0.55), ((0.04 + 0.12 * swing) * side, 0.95), 0.09, trouser_colour)
        draw_stroke((0.1 * side, 0.23), ((0.15 - 0.04 * swing) * side, 0.52), 0.06, coat_colour)
    draw_stroke((0, 0.27), (0, 0.48), 0.22, coat_colour)
    for position in trim_positions:
        draw_stroke(position, position, 0.06, trim_colour)
    draw_stroke((0, 0.06), (0, 0.07), 0.13, hair_colour)
    draw_stroke((0, 0.09), (0, 0.11), 0.09, skin_colour)
