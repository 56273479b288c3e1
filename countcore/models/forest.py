"""Extremely randomised trees (Geurts et al. 2006), stored as arrays and evaluated by a kernel."""

from typing import Self

import numpy as np
from pydantic import Field

from countcore.frozen_model import FrozenModel
from countcore.jit import compile_kernel

_TREE_COUNT = 12
_MAX_DEPTH = 10
_MIN_SAMPLES_PER_LEAF = 3
_FEATURE_FRACTION_PER_SPLIT = 0.5
_BLOCK_SIZE = 256  # points that traverse a tree together, so that the CPU overlaps their steps


class Forest(FrozenModel):
    """A regression forest with two non-negative outputs.

    Each tree is padded to a perfect binary tree of `depth` levels, and is stored in breadth-first
    order. All values are little-endian.
    """

    depth: int = Field(ge=0, le=_MAX_DEPTH)
    features: bytes
    """The uint8 feature index of each split node."""
    thresholds: bytes
    """The float32 threshold of each split node. A greater value selects the right child."""
    leaves: bytes
    """The two float32 outputs of each leaf."""

    @classmethod
    def fit_trees(
        cls, features: np.ndarray, targets: np.ndarray, sample_weights: np.ndarray
    ) -> Self:
        """Fit a forest to `features` of shape (features, points) and `targets` of (points, 2).

        `sample_weights` has one entry per point. Empty or constant `targets` give a depth of 0.
        """
        from sklearn.ensemble import ExtraTreesRegressor

        if not len(targets) or not np.ptp(targets, axis=0).any():
            return cls.from_constant(targets[0] if len(targets) else np.zeros(2))
        # The first target determines the count, so it is scaled to dominate the split criterion.
        target_scales = targets.std(0).clip(min=1e-12) * (1, 2)
        regressor = ExtraTreesRegressor(
            _TREE_COUNT,
            max_depth=_MAX_DEPTH,
            min_samples_leaf=_MIN_SAMPLES_PER_LEAF,
            max_features=_FEATURE_FRACTION_PER_SPLIT,
            random_state=0,
        ).fit(features.T, targets / target_scales, sample_weights)
        trees = [estimator.tree_ for estimator in regressor.estimators_]
        depth = max(tree.max_depth for tree in trees)
        splits, leaves = [], []
        for tree in trees:
            nodes = np.zeros(1, int)
            children = np.column_stack([tree.children_left, tree.children_right])
            for _ in range(depth):
                splits.append(np.array([tree.feature[nodes].clip(min=0), tree.threshold[nodes]]))
                # A leaf above the last level becomes both of its own children.
                nodes = np.where(children[nodes] < 0, nodes[:, None], children[nodes]).ravel()
            leaves.append(tree.value[nodes, :, 0] * target_scales)
        split_features, thresholds = np.hstack([np.empty((2, 0)), *splits])
        return cls(
            depth=depth,
            features=split_features.astype(np.uint8).tobytes(),
            thresholds=thresholds.astype("<f4").tobytes(),
            leaves=np.array(leaves, "<f4").tobytes(),
        )

    @classmethod
    def from_constant(cls, outputs: np.ndarray) -> Self:
        """Return a forest of depth 0 that predicts the two `outputs` for every point."""
        return cls(depth=0, features=b"", thresholds=b"", leaves=outputs.astype("<f4").tobytes())

    def predict_targets(self, features: np.ndarray) -> np.ndarray:
        """Return outputs of shape (2, points) for float32 `features` of shape (features, points).

        Raise ValueError if the stored arrays are corrupt.
        """
        leaves = np.frombuffer(self.leaves, "<f4").reshape(-1, 2**self.depth, 2)
        splits_shape = len(leaves), 2**self.depth - 1
        split_features = np.frombuffer(self.features, np.uint8).reshape(splits_shape)
        thresholds = np.frombuffer(self.thresholds, "<f4").reshape(splits_shape)
        if (
            split_features.max(initial=0) >= len(features)
            or not len(leaves)
            or not (leaves >= 0).all()
        ):
            raise ValueError(
                f"the forest is damaged: `features` must be indices below {len(features)}, "
                "and `leaves` must be non-empty and non-negative"
            )
        return _evaluate_trees(features, split_features, thresholds, leaves, self.depth)


@compile_kernel
def _evaluate_trees(
    features: np.ndarray,
    split_features: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    depth: int,
) -> np.ndarray:
    """Return the mean over the trees of each point's leaf outputs, of shape (2, points)."""
    point_count = features.shape[1]
    sums = np.zeros((2, point_count), np.float32)
    nodes = np.empty(_BLOCK_SIZE, np.uint32)
    for block_start in range(0, point_count, _BLOCK_SIZE):
        block = np.ascontiguousarray(features[:, block_start : block_start + _BLOCK_SIZE])
        block_size = np.uint64(block.shape[1])
        for tree in range(len(leaves)):
            tree_features, tree_thresholds = split_features[tree], thresholds[tree]
            nodes[:] = 0
            for _ in range(depth):
                for i in range(block_size):
                    node = nodes[i]
                    nodes[i] = (
                        2 * node + 1 + (block[tree_features[node], i] > tree_thresholds[node])
                    )
            for i in range(block.shape[1]):
                leaf = np.uint64(nodes[i] - len(tree_features))
                sums[0, block_start + i] += leaves[tree, leaf, 0]
                sums[1, block_start + i] += leaves[tree, leaf, 1]
    return sums / np.float32(len(leaves))
