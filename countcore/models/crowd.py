"""The geometric model: every point counts in proportion to its foreground area and crowding.

The formula has a single fitted scale, so it generalises to other lighting and to larger crowds.
With enough labels, a bounded correction network also learns the scene.
"""

from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeFloat

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.geometry.neighbourhoods import (
    BODY_WINDOW,
    CONTEXT_WINDOW,
    GROUP_WINDOW,
    LOWER_WINDOW,
    UPPER_WINDOW,
    Window,
    compute_window_sums,
)
from countcore.geometry.perspective import Perspective
from countcore.models.base import Model
from countcore.models.correction import CorrectionNetwork, fit_correction
from countcore.vision.points import Points

DEFAULT_GEOMETRIC_SCALE = 7.0
"""A typical fitted scale, given a correct perspective."""

OCCLUSION_FACTOR = 1.6
"""The number of hidden people per visible person where foreground fills a point's surroundings."""

_SHAPE_WINDOWS: list[Window] = [
    BODY_WINDOW,
    UPPER_WINDOW,
    LOWER_WINDOW,
    (0.2, 0.2, 0.2),
    GROUP_WINDOW,
]
_POINT_FEATURE_FIELDS = ("x", "y", "size", "strength", "likeness", "relief", "settled")
_CORRECTION_FEATURE_COUNT = 3 * (len(_SHAPE_WINDOWS) + 1) + len(_POINT_FEATURE_FIELDS)


class GeometricModel(Model):
    """A model that counts a point's area over the squared height of a person at its row."""

    name: Literal["crowd"] = "crowd"
    scale: NonNegativeFloat
    correction: CorrectionNetwork | None = None
    """The scene-specific correction, or None if there were too few labels to fit one."""

    @classmethod
    def fit_examples(cls, examples: LabelledFrames, perspective: Perspective) -> Self:
        """Fit the scale to the total count of `examples`, and a correction if they suffice."""
        unscaled_counts = _compute_unscaled_counts(examples.points, perspective)
        scale = examples.person_counts.sum() / max(unscaled_counts.sum(), 1e-9)
        features = _compute_correction_features(examples.points, perspective)
        correction = fit_correction(examples, perspective, scale * unscaled_counts, features)
        if correction:  # fitting to positions biases the totals slightly low
            scale = examples.person_counts.sum() / (
                unscaled_counts @ correction.predict_factors(features)
            )
        return cls(scale=scale, correction=correction)

    def predict_point_counts(self, points: Points, perspective: Perspective) -> np.ndarray:
        """Return the number of people that each of `points` represents, moving or not."""
        point_counts = self.scale * _compute_unscaled_counts(points, perspective)
        if self.correction:
            point_counts *= self.correction.predict_factors(
                _compute_correction_features(points, perspective)
            )
        return point_counts

    def validate_coefficients(self, perspective: Perspective) -> None:
        """Raise ValueError if the correction's weights do not have the expected shapes."""
        if self.correction:
            self.correction.predict_factors(np.zeros((_CORRECTION_FEATURE_COUNT, 1), np.float32))


def _compute_unscaled_counts(points: Points, perspective: Perspective) -> np.ndarray:
    """Return a value proportional to the number of people that each of `points` represents."""
    heights = perspective.compute_point_heights(points)
    foreground_areas = points["area"] ** 2
    window_sums, window_areas = compute_window_sums(
        points, heights, [foreground_areas], [CONTEXT_WINDOW]
    )
    # A half-resolution pixel covers 4 working pixels.
    crowding = np.minimum(4 * window_sums[0, 0] / window_areas[0], 1)
    return np.asarray(points.effective_area / heights**2 * (1 + OCCLUSION_FACTOR * crowding))


def _compute_correction_features(points: Points, perspective: Perspective) -> np.ndarray:
    """Return the correction network's inputs, of shape (features, points).

    No feature describes motion, because its measurement depends on the frame rate.
    """
    heights = perspective.compute_point_heights(points)
    summands = [points["area"] ** 2, points["edges"] ** 2, np.ones(len(points))]
    (foreground_areas, edge_areas, neighbour_counts), window_areas = compute_window_sums(
        points, heights, summands, [CONTEXT_WINDOW, *_SHAPE_WINDOWS]
    )
    point_fields = [points[name] for name in _POINT_FEATURE_FIELDS]
    return np.array(
        [
            *foreground_areas / window_areas,
            *edge_areas / window_areas,
            *np.log(neighbour_counts),
            *point_fields,
        ],
        np.float32,
    )
