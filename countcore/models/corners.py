"""A baseline (Albiol et al. 2009): the count is proportional to the moving Harris corners."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.geometry.perspective import Perspective
from countcore.models.base import Model
from countcore.vision.points import PointKind, Points


class CornerModel(Model):
    """A linear model with one coefficient for all moving corners, which ignores perspective."""

    point_kind: ClassVar[PointKind] = "harris"
    name: Literal["corners"] = "corners"
    people_per_point: NonNegativeFloat

    @classmethod
    def fit_examples(cls, examples: LabelledFrames, perspective: Perspective) -> Self:
        """Fit the coefficient as the ratio of people to moving corners in `examples`."""
        corner_count = max(np.count_nonzero(examples.points.is_moving), 1)
        return cls(people_per_point=examples.person_counts.sum() / corner_count)

    def predict_point_counts(self, points: Points, perspective: Perspective) -> np.ndarray:
        """Return `people_per_point` for each moving point, and 0 for the others."""
        return np.asarray(points.is_moving * self.people_per_point)
