"""Drift detection: comparing the model's counts with the detector's on held-out frames."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

DriftVerdict = Literal["agrees", "drifted", "too few looks"]

MIN_REFERENCE_COUNT = 2
"""The lower bound, in people, on the mean count that relative errors are divided by."""

_MIN_FRAME_COUNT = 5
_MAX_RELATIVE_DIFFERENCE = 0.15
_MAX_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class DriftStatistics:
    """The agreement of model and detector, in people. The field names are published columns."""

    looks: int
    """The number of frames compared."""
    points_mean: float
    detector_mean: float
    difference: float
    """The mean of the model's count minus the detector's."""
    gap: float
    """The mean absolute difference between the two counts."""
    verdict: DriftVerdict

    @classmethod
    def from_counts(cls, model_counts: np.ndarray, detector_counts: np.ndarray) -> Self:
        """Compare paired per-frame `model_counts` and `detector_counts`.

        The verdict is "drifted" if the mean difference is both large relative to the detector's
        mean and statistically significant.
        """
        differences = model_counts - detector_counts
        sampling_margin = _MAX_STANDARD_ERRORS * differences.std() / np.sqrt(len(differences))
        is_drifted = abs(differences.mean()) > max(
            _MAX_RELATIVE_DIFFERENCE * max(detector_counts.mean(), MIN_REFERENCE_COUNT),
            sampling_margin,
        )
        verdict: DriftVerdict = "drifted" if is_drifted else "agrees"
        return cls(
            looks=len(differences),
            points_mean=float(model_counts.mean()),
            detector_mean=float(detector_counts.mean()),
            difference=float(differences.mean()),
            gap=float(np.abs(differences).mean()),
            verdict=verdict if len(differences) >= _MIN_FRAME_COUNT else "too few looks",
        )
