"""A baseline (Conte et al. 2010): an epsilon-SVR predicts the people in each cluster of points."""

from typing import Literal, Self

import numpy as np
from pydantic import Field

from countcore.datasets.labelled_frames import LabelledFrames
from countcore.geometry.neighbourhoods import compute_group_extents, label_connected_components
from countcore.geometry.perspective import Perspective
from countcore.models.bands import BandModel
from countcore.models.base import Model
from countcore.vision.points import Points

_RBF_GAMMA = 0.5
_SVR_EPSILON = 0.05  # relative to the mean people per point
_LINK_RADIUS_HEIGHTS = 0.35  # points this close belong to one cluster
_BOX_PADDING_PIXELS = 10  # added to a cluster's width and height, so that its density is finite
_MAX_ASSIGNMENT_DISTANCE_PIXELS = 100  # from a labelled person to a point that is assigned to them
_MAX_TRAINING_CLUSTER_COUNT = 1500
_MIN_CLUSTER_SIZE = 3  # points

_ClusterFeatures = tuple[float, float, float]
"""A cluster's size, distance and density."""


class ClusterModel(Model):
    """A support vector regressor, with an RBF kernel, of the people per point in a cluster."""

    name: Literal["clusters"] = "clusters"
    feature_scales: _ClusterFeatures = Field(alias="units")
    """The divisors that normalise a cluster's size, distance and density."""
    support: list[tuple[float, _ClusterFeatures]]
    """Pairs of a dual coefficient and its support vector."""
    intercept: float

    @classmethod
    def fit_examples(cls, examples: LabelledFrames, perspective: Perspective) -> Self:
        """Fit the regressor to the clusters of moving points in `examples`, weighted by size."""
        from sklearn.svm import SVR

        moving = examples.points.filter_points(examples.points.is_moving)
        cluster_indices, features = _compute_cluster_features(moving, perspective)
        sizes = features[:, 0]
        person_counts = np.bincount(
            cluster_indices, _compute_point_targets(moving, examples, perspective)
        )
        selected = np.flatnonzero(sizes >= _MIN_CLUSTER_SIZE)
        selected = selected[:: len(selected) // _MAX_TRAINING_CLUSTER_COUNT + 1]
        if not len(selected):
            return cls(feature_scales=(1, 1, 1), support=[], intercept=0)
        sizes = sizes[selected]
        person_counts = person_counts[selected]
        features = features[selected]
        feature_scales = np.maximum(features.std(0), features.mean(0))
        mean_people_per_point = person_counts.sum() / sizes.sum()
        # The target is people per point, so that it extrapolates to larger clusters.
        svr = SVR(C=1, epsilon=_SVR_EPSILON, gamma=_RBF_GAMMA)
        svr.fit(
            features / feature_scales,
            person_counts / sizes / (mean_people_per_point + 1e-9),
            sample_weight=sizes / sizes.mean(),
        )
        support = zip(
            (mean_people_per_point * svr.dual_coef_[0]).tolist(),
            svr.support_vectors_.tolist(),
            strict=True,
        )
        return cls(
            feature_scales=tuple(feature_scales),
            support=list(support),
            intercept=mean_people_per_point * svr.intercept_[0],
        )

    def predict_point_counts(self, points: Points, perspective: Perspective) -> np.ndarray:
        """Return its cluster's people per point for each moving point, and 0 for the others.

        Points in clusters that are too small also get 0.
        """
        cluster_indices, features = _compute_cluster_features(
            points.filter_points(points.is_moving), perspective
        )
        people_per_point = np.full(len(features), self.intercept)
        scaled_features = features / self.feature_scales
        for coefficient, support_vector in self.support:
            squared_distances = ((scaled_features - support_vector) ** 2).sum(1)
            people_per_point += coefficient * np.exp(-_RBF_GAMMA * squared_distances)
        point_counts = np.zeros(len(points))
        point_counts[points.is_moving] = (
            people_per_point.clip(min=0) * (features[:, 0] >= _MIN_CLUSTER_SIZE)
        )[cluster_indices]
        return point_counts


def _compute_cluster_features(
    points: Points, perspective: Perspective
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster `points`, and return each point's cluster index and features of shape (clusters, 3).

    The features are size in points, distance as the inverse of a person's height, and density.
    """
    radii = _LINK_RADIUS_HEIGHTS * perspective.compute_height(points["y"], body_fraction=0.5)
    cluster_indices = label_connected_components(points, radii, radii)
    left, right = compute_group_extents(cluster_indices, points["x"])
    top, bottom = compute_group_extents(cluster_indices, points["y"])
    sizes = np.bincount(cluster_indices)
    densities = sizes / (
        (right - left + _BOX_PADDING_PIXELS) * (bottom - top + _BOX_PADDING_PIXELS)
    )
    distances = 1 / perspective.compute_height(bottom)
    return cluster_indices, np.column_stack([sizes, distances, densities])


def _compute_point_targets(
    moving: Points, examples: LabelledFrames, perspective: Perspective
) -> np.ndarray:
    """Distribute the people in `examples` over the `moving` points.

    On frames with positions, each person goes to the nearest points. On the others, the frame's
    count is distributed in proportion to a fitted BandModel's predictions.
    """
    from scipy.spatial import KDTree

    band_counts = BandModel.fit_examples(examples, perspective).predict_point_counts(
        moving, perspective
    )
    frame_scales = examples.person_counts / (moving.sum_per_frame(band_counts) + 1e-9)
    band_targets = band_counts * frame_scales[moving.frame_indices]
    sample_frames, sample_x, sample_y, sample_weight = examples.sample_body_points(perspective)
    # The scaled frame index is a third coordinate, which confines matches to one frame.
    tree = KDTree(np.column_stack([moving.frame_indices * 1e4, moving["x"], moving["y"]]))
    _, nearest_indices = tree.query(
        np.column_stack([sample_frames * 1e4, sample_x, sample_y]),
        distance_upper_bound=_MAX_ASSIGNMENT_DISTANCE_PIXELS,
    )
    nearest_targets = sample_weight * np.bincount(nearest_indices, minlength=len(moving) + 1)[:-1]
    return np.where(examples.has_positions[moving.frame_indices], nearest_targets, band_targets)
