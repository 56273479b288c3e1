"""Overlap measures of axis-aligned boxes."""

import numpy as np


def compute_iou_and_ios(boxes_a: np.ndarray, boxes_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairwise intersection over union, and intersection over the smaller box.

    `boxes_a` and `boxes_b` are xyxy, of shapes (n, 4) and (m, 4). Both results have shape (n, m).
    """
    top_left = np.maximum(boxes_a[:, None, :2], boxes_b[None, :, :2])
    bottom_right = np.minimum(boxes_a[:, None, 2:], boxes_b[None, :, 2:])
    intersections = (bottom_right - top_left).clip(min=0).prod(2)
    areas_a, areas_b = (
        (boxes[:, 2:] - boxes[:, :2]).prod(1).clip(min=1e-9) for boxes in (boxes_a, boxes_b)
    )
    return (
        intersections / (areas_a[:, None] + areas_b - intersections),
        intersections / np.minimum(areas_a[:, None], areas_b),
    )
