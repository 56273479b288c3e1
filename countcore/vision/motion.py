"""Motion vectors of points between two images, by block matching or by optical flow."""

import cv2
import numpy as np

from countcore.jit import compile_inline, compile_kernel
from countcore.vision.simd import (
    LANE_COUNT,
    broadcast_scalar,
    cast_to_float,
    compare_greater,
    compute_absolute_difference,
    load_vector,
    store_vector,
)

BLOCK_SIZE_PIXELS = 6
SEARCH_RADIUS_PIXELS = 7
"""The search range of block matching along each axis. One row of candidates fits a SIMD vector."""

PADDING_PIXELS = LANE_COUNT
"""The border that `pad_image` adds, wide enough that no block or candidate is out of bounds."""

_FLOW_WINDOW_PIXELS = (9, 9)
_FLOW_MAX_PYRAMID_LEVEL = 4
_FLOW_TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.1)


def pad_image(image: np.ndarray) -> np.ndarray:
    """Return `image` with a replicated border of PADDING_PIXELS on every side."""
    return cv2.copyMakeBorder(
        image, PADDING_PIXELS, PADDING_PIXELS, PADDING_PIXELS, PADDING_PIXELS, cv2.BORDER_REPLICATE
    )


@compile_inline
def _fill_costs(
    current: np.ndarray, reference: np.ndarray, top: int, left: int, costs: np.ndarray
) -> None:
    """Write to `costs` the sum of absolute differences for each candidate block in `reference`.

    The candidates are compared with the block of `current` whose corner is (top, left).
    """
    for candidate_row in range(2 * SEARCH_RADIUS_PIXELS + 1):
        row_costs = broadcast_scalar(np.int16(0))
        for row in range(top, top + BLOCK_SIZE_PIXELS):
            offset = (
                (row + candidate_row - SEARCH_RADIUS_PIXELS) * reference.shape[1]
                + left
                - SEARCH_RADIUS_PIXELS
            )
            for column in range(BLOCK_SIZE_PIXELS):
                pixel = broadcast_scalar(current[row, left + column])
                row_costs = row_costs + compute_absolute_difference(
                    pixel, load_vector(reference, offset + column, 1)
                )
        store_vector(costs, candidate_row * LANE_COUNT, row_costs)


@compile_inline
def _interpolate_minimum(previous_cost: int, min_cost: int, next_cost: int) -> float:
    """Return the sub-pixel offset of the minimum of three costs, by equiangular line fitting."""
    slope = max(previous_cost, next_cost) - min_cost
    return (previous_cost - next_cost) / (2 * slope) if slope > 0 else 0.0


@compile_kernel
def match_blocks(
    current: np.ndarray, reference: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return the (dx, dy) motion, shape (points, 2), of the blocks around (x, y) in `current`.

    Both images are uint8 and come from `pad_image`; `x` and `y` are integers that exclude the
    padding. A vector points from the block's position in `reference` to its position in `current`,
    in pixels with sub-pixel precision. Ties are resolved in favour of zero motion.
    """
    vectors = np.zeros((len(x), 2), np.float32)
    costs = np.zeros((2 * SEARCH_RADIUS_PIXELS + 2, LANE_COUNT), np.int16)
    for point_index in range(len(x)):
        top = y[point_index] + PADDING_PIXELS - BLOCK_SIZE_PIXELS // 2
        left = x[point_index] + PADDING_PIXELS - BLOCK_SIZE_PIXELS // 2
        _fill_costs(current, reference, top, left, costs)
        row, column = SEARCH_RADIUS_PIXELS, SEARCH_RADIUS_PIXELS
        min_cost = costs[SEARCH_RADIUS_PIXELS, SEARCH_RADIUS_PIXELS]
        for i in range(2 * SEARCH_RADIUS_PIXELS + 1):
            if not compare_greater(
                cast_to_float(broadcast_scalar(min_cost)),
                cast_to_float(load_vector(costs, i * LANE_COUNT, 1)),
            ):
                continue
            for j in range(2 * SEARCH_RADIUS_PIXELS + 1):
                if costs[i, j] < min_cost:
                    row, column, min_cost = i, j, costs[i, j]
        vectors[point_index, 0] = SEARCH_RADIUS_PIXELS - column
        vectors[point_index, 1] = SEARCH_RADIUS_PIXELS - row
        if (
            min_cost > 0
            and 0 < column < 2 * SEARCH_RADIUS_PIXELS
            and 0 < row < 2 * SEARCH_RADIUS_PIXELS
        ):
            vectors[point_index, 0] -= _interpolate_minimum(
                costs[row, column - 1], min_cost, costs[row, column + 1]
            )
            vectors[point_index, 1] -= _interpolate_minimum(
                costs[row - 1, column], min_cost, costs[row + 1, column]
            )
    return vectors


def compute_pyramidal_flow(
    current: np.ndarray, reference: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return the (dx, dy) motion, shape (points, 2), at (x, y) by pyramidal Lucas-Kanade flow.

    Images and vectors are as in `match_blocks`. The range is much larger, and so is the cost.
    """
    positions = np.column_stack([x, y]).astype(np.float32) + PADDING_PIXELS
    reference_positions, _, _ = cv2.calcOpticalFlowPyrLK(
        current,
        reference,
        positions,
        positions.copy(),
        winSize=_FLOW_WINDOW_PIXELS,
        maxLevel=_FLOW_MAX_PYRAMID_LEVEL,
        criteria=_FLOW_TERMINATION_CRITERIA,
    )
    return np.asarray(positions - reference_positions)
