"""The forest's training data: the features of points, with their regression targets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from countcore.detection.person_detections import PersonDetections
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
from countcore.models.forest import Forest
from countcore.vision.points import Points

_FEATURE_FIELDS = ("x", "y", "size", "area", "edges", "strength", "likeness", "relief", "settled")
_POSITION_FEATURE_COUNT = 2  # x and y, which come first
_FIXED_WINDOWS: list[Window] = [(radius,) * 3 for radius in (16, 48, 140)]  # in working pixels
_SCALED_WINDOWS = [CONTEXT_WINDOW, BODY_WINDOW, UPPER_WINDOW, LOWER_WINDOW, GROUP_WINDOW]
FEATURE_COUNT = len(_FEATURE_FIELDS) + 3 * len(_FIXED_WINDOWS) + 2 * len(_SCALED_WINDOWS)

# The nearest-neighbour out-of-distribution test.
_INLIER_QUANTILE = 0.95  # of the training samples' own distances, which is the threshold
_QUERY_BATCH_SIZE = 4096
_MAX_REFERENCE_COUNT = 400  # training samples that each query is compared with


def compute_point_features(points: Points, perspective: Perspective) -> np.ndarray:
    """Return the forest's float32 features for `points`, of shape (FEATURE_COUNT, points).

    They are the points' own fields and statistics of their neighbourhoods. Windows of fixed size
    cover scenes that one `perspective` line does not fit. No feature describes speed, because its
    measurement depends on the frame rate.
    """
    ones = np.ones(len(points), np.int32)
    foreground_areas = points["area"].astype(np.int32) ** 2
    (fixed_counts, fixed_foreground, fixed_moving), _ = compute_window_sums(
        points, ones, [ones, foreground_areas, points.is_moving], _FIXED_WINDOWS
    )
    heights = perspective.compute_point_heights(points)
    (scaled_counts, scaled_foreground), window_areas = compute_window_sums(
        points, heights, [ones, foreground_areas], _SCALED_WINDOWS
    )
    point_fields = [points[name] for name in _FEATURE_FIELDS]
    # Logarithms make distances depend on ratios, and keep the sums within half precision.
    log_sums = np.log(np.concatenate([fixed_counts, fixed_foreground + 1, scaled_counts]))
    return np.array(
        [
            *point_fields,
            *log_sums,
            *(fixed_moving / fixed_counts),
            *(scaled_foreground / window_areas),
        ],
        np.float32,
    )


@dataclass(frozen=True)
class TrainingSamples:
    """One training sample per point. The last axis of every field indexes the samples."""

    features: np.ndarray
    """The output of `compute_point_features`, of shape (FEATURE_COUNT, samples)."""
    point_counts: np.ndarray
    """The number of people that each point represents."""
    person_probability: np.ndarray
    """The probability that each point lies on a person."""
    effective_area: np.ndarray
    """The area of each point in half-resolution pixels, which is also its sample weight."""

    @classmethod
    def from_detections(cls, detections: PersonDetections, perspective: Perspective) -> Self:
        """Build a sample for every point of `detections`, with targets derived from the boxes."""
        points = detections.points
        features = compute_point_features(points, perspective)
        return cls(
            features,
            detections.compute_point_targets(),
            detections.compute_person_probability(),
            points.effective_area,
        )

    @classmethod
    def from_bytes(cls, serialised: bytes) -> Self:
        """Deserialise the output of `to_bytes`."""
        matrix = np.frombuffer(serialised, "<f2").reshape(FEATURE_COUNT + 3, -1).astype(np.float32)
        return cls(matrix[:FEATURE_COUNT], *matrix[FEATURE_COUNT:])

    def to_bytes(self) -> bytes:
        """Serialise the samples, lossily, as little-endian half-precision floats."""
        return self._matrix.astype("<f2").tobytes()

    def __len__(self) -> int:
        return len(self.point_counts)

    def __add__(self, other: Self) -> Self:
        matrix = np.hstack([self._matrix, other._matrix])
        return type(self)(matrix[:FEATURE_COUNT], *matrix[FEATURE_COUNT:])

    def select_samples(self, selector: np.ndarray) -> Self:
        """Return the samples selected by `selector`, a boolean mask or an array of indices."""
        return type(self)(*(np.asarray(values)[..., selector] for values in vars(self).values()))

    def draw_subsample(self, max_count: int) -> Self:
        """Return up to `max_count` samples, drawn with a fixed seed, in their original order."""
        indices = np.random.default_rng(0).permutation(len(self))[:max_count]
        return self.select_samples(np.sort(indices))

    def fit_forest(self, *, use_position: bool = True) -> Forest:
        """Fit a forest that predicts people per unit of effective area, and person probability.

        Unless `use_position`, the x and y features are ignored.
        """
        features = self.features.copy()
        features[: 0 if use_position else _POSITION_FEATURE_COUNT] = 0
        targets = np.column_stack(
            [self.point_counts / self.effective_area, self.person_probability]
        )
        return Forest.fit_trees(features, targets.astype(float), self.effective_area)

    def is_out_of_distribution(self, features: np.ndarray) -> np.ndarray:
        """Return whether each column of `features` is far from these samples, ignoring position.

        The test is the standardised distance to the nearest of a reference subset, against a
        quantile of the other samples' distances. With fewer than two samples, all are far.
        """
        if len(self) < 2 or not features.shape[1]:
            return np.ones(features.shape[1], bool)
        shuffled = np.random.default_rng(0).permutation(self.features[_POSITION_FEATURE_COUNT:].T)
        feature_scales = shuffled.std(0).clip(min=0.05)
        reference_count = min(_MAX_REFERENCE_COUNT, len(shuffled) // 2)
        references = shuffled[:reference_count] / feature_scales
        held_out = shuffled[reference_count:] / feature_scales

        def compute_squared_distances(queries: np.ndarray) -> np.ndarray:
            """Return the squared distance from each row of `queries` to its nearest reference."""
            return np.asarray(
                ((references**2).sum(1) - 2 * queries @ references.T).min(1) + (queries**2).sum(1)
            )

        threshold = np.quantile(compute_squared_distances(held_out), _INLIER_QUANTILE)
        batches = np.array_split(
            features[_POSITION_FEATURE_COUNT:].T / feature_scales,
            features.shape[1] // _QUERY_BATCH_SIZE + 1,
        )
        return np.concatenate([compute_squared_distances(batch) > threshold for batch in batches])

    @property
    def _matrix(self) -> np.ndarray:
        """All fields stacked into one array of shape (FEATURE_COUNT + 3, samples)."""
        return np.vstack(
            [self.features, self.point_counts, self.person_probability, self.effective_area]
        )
