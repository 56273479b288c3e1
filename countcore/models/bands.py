"""The model of Conte et al. (2011): moving points, weighted by their perspective band."""

from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeFloat

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.geometry.perspective import Perspective
from countcore.models.base import Model
from countcore.vision.points import Points

_PRIOR_HEIGHT_EXPONENT = 1.25  # points per person grow with this power of the person's height
_PRIOR_STRENGTH = 4.0  # in multiples of an average band's evidence


class BandModel(Model):
    """A linear model with one coefficient per horizontal band of the image."""

    name: Literal["bands"] = "bands"
    people_per_point: list[NonNegativeFloat]
    """The number of people per moving point in each band, from the top."""

    @classmethod
    def fit_examples(cls, examples: LabelledFrames, perspective: Perspective) -> Self:
        """Fit by non-negative least squares on frame totals and, where known, per-band counts.

        The coefficients are regularised toward a prior in which points per person grow with the
        person's height, so a band without examples is consistent with its neighbours.
        """
        from scipy.optimize import nnls

        band_edges = perspective.compute_band_edges()
        frame_count = len(examples.person_counts)
        band_count = len(band_edges) - 1

        def count_per_band(frame_indices: np.ndarray, y: np.ndarray) -> np.ndarray:
            flat_indices = frame_indices * band_count + perspective.find_band_indices(y)
            counts = np.bincount(flat_indices, minlength=frame_count * band_count)
            return counts.reshape(frame_count, band_count)

        moving = examples.points.filter_points(examples.points.is_moving)
        band_points = count_per_band(moving.frame_indices, moving["y"])
        sample_frames, _, sample_y, sample_weight = examples.sample_body_points(perspective)
        annotated_points = band_points[examples.has_positions]
        annotated_people = (
            sample_weight * count_per_band(sample_frames, sample_y)[examples.has_positions]
        )
        band_centres = (band_edges[1:] + band_edges[:-1]) / 2
        prior = (
            perspective.compute_height(band_centres, body_fraction=0.5) ** -_PRIOR_HEIGHT_EXPONENT
        )
        prior *= examples.person_counts.sum() / max((band_points @ prior).sum(), 1e-9)

        # The unknowns are multiples of the prior. The equations are the frame totals, then one
        # row per band that is equivalent to all of its per-frame equations, then the regulariser.
        design_matrix = band_points * prior
        band_norms = np.sqrt((annotated_points**2).sum(0)) + 1e-9
        prior_weight = np.sqrt(_PRIOR_STRENGTH * (design_matrix**2).sum() / band_count) + 1e-9
        factors, _ = nnls(
            np.vstack(
                [design_matrix, np.diag(band_norms * prior), prior_weight * np.eye(band_count)]
            ),
            np.concatenate(
                [
                    examples.person_counts,
                    (annotated_points * annotated_people).sum(0) / band_norms,
                    np.full(band_count, prior_weight),
                ]
            ),
        )
        return cls(people_per_point=(factors * prior).tolist())

    def predict_point_counts(self, points: Points, perspective: Perspective) -> np.ndarray:
        """Return its band's coefficient for each moving point, and 0 for the others."""
        coefficients = np.array(self.people_per_point)[perspective.find_band_indices(points["y"])]
        return np.asarray(coefficients * points.is_moving)

    def validate_coefficients(self, perspective: Perspective) -> None:
        """Raise ValueError unless there is one coefficient per band of `perspective`."""
        band_count = len(perspective.compute_band_edges()) - 1
        if len(self.people_per_point) != band_count:
            raise ValueError(
                "people_per_point must have one entry for each band: "
                f"expected {band_count}, got {len(self.people_per_point)}"
            )
