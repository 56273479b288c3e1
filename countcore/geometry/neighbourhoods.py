"""Neighbourhood sums and connected components of points, with distances in person heights."""

import numpy as np

from countcore.jit import compile_kernel
from countcore.vision.image_size import LONG_SIDE_PIXELS
from countcore.vision.points import Points
from countcore.vision.surf import CELL_SIZE_PIXELS

Window = tuple[float, float, float]
"""The extent of a rectangle around a point, in person heights: to each side, upward, downward."""

CONTEXT_WINDOW: Window = (0.75, 0.65, 0.65)
BODY_WINDOW: Window = (0.3, 0.55, 0.55)
UPPER_WINDOW: Window = (0.2, 0.75, 0)
LOWER_WINDOW: Window = (0.2, 0, 0.75)
GROUP_WINDOW: Window = (2, 1.2, 1.2)

_MAX_CELLS_PER_AXIS = LONG_SIDE_PIXELS // CELL_SIZE_PIXELS + 1


def compute_window_sums(
    points: Points, heights: np.ndarray, values: list[np.ndarray], windows: list[Window]
) -> tuple[np.ndarray, np.ndarray]:
    """Sum each array in `values` over the same frame's points in each window around each point.

    `heights` is the person height at each point, in working pixels; `values` are cast to integers.
    Return the sums, shape (values, windows, points), and, because windows are rounded to cells,
    their areas in working pixels, shape (windows, points).
    """
    return _sum_over_windows(
        points["x"], points["y"], points.frame_offsets, heights.astype(np.float32),
        np.array(values, np.int32), np.array(windows, np.float32),
    )  # fmt: skip


def label_connected_components(
    points: Points, radii_x: np.ndarray, radii_y: np.ndarray
) -> np.ndarray:
    """Return each point's connected component label, numbered from 0 across all frames.

    A point is linked to the later points of its frame within its `radii_x` and `radii_y` pixels.
    """
    radii = np.array([radii_x, radii_y], np.float32)
    roots = _find_component_roots(points["x"], points["y"], points.frame_offsets, radii)
    return np.asarray(np.cumsum(roots == np.arange(len(roots)))[roots] - 1)


def compute_group_extents(labels: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and the maximum of `values` in each group, indexed by group label."""
    group_count = labels.max(initial=-1) + 1
    minima, maxima = np.full(group_count, np.inf), np.full(group_count, -np.inf)
    np.minimum.at(minima, labels, values.astype(float))
    np.maximum.at(maxima, labels, values.astype(float))
    return minima, maxima


@compile_kernel
def _sum_over_windows(
    x: np.ndarray,
    y: np.ndarray,
    frame_offsets: np.ndarray,
    heights: np.ndarray,
    values: np.ndarray,
    windows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the window sums and areas with a summed-area table. Each frame is sorted by `y`."""
    sums = np.empty((len(values), len(windows), len(x)), np.float32)
    areas = np.empty((len(windows), len(x)), np.float32)
    # The table covers only the cell rows from a frame's first point to its last.
    table = np.zeros((_MAX_CELLS_PER_AXIS + 1, _MAX_CELLS_PER_AXIS + 1), np.int32)
    running_sums = np.zeros(_MAX_CELLS_PER_AXIS + 1, np.int32)
    for frame_index in range(len(frame_offsets) - 1):
        start, end = frame_offsets[frame_index], frame_offsets[frame_index + 1]
        if start == end:
            continue
        first_row = y[start] // CELL_SIZE_PIXELS
        row_count = y[end - 1] // CELL_SIZE_PIXELS - first_row + 1
        for value_index in range(len(values)):
            point_index = start
            running_sums[:] = 0
            for row in range(row_count):
                while point_index < end and y[point_index] // CELL_SIZE_PIXELS - first_row == row:
                    column = x[point_index] // CELL_SIZE_PIXELS
                    value = values[value_index, point_index]
                    for j in range(np.uint64(_MAX_CELLS_PER_AXIS + 1)):
                        running_sums[j] += value if np.int64(j) > column else 0
                    point_index += 1
                for j in range(np.uint64(_MAX_CELLS_PER_AXIS + 1)):
                    table[row + 1, j] = running_sums[j]
            for window_index in range(len(windows)):
                side_heights = windows[window_index, 0]
                up_heights = windows[window_index, 1]
                down_heights = windows[window_index, 2]
                for i in range(start, end):
                    column = x[i] // CELL_SIZE_PIXELS
                    row = y[i] // CELL_SIZE_PIXELS - first_row
                    height_cells = heights[i] / CELL_SIZE_PIXELS
                    side_cells = int(side_heights * height_cells)
                    up_cells = int(up_heights * height_cells)
                    down_cells = int(down_heights * height_cells)
                    left = max(column - side_cells, 0)
                    right = min(column + side_cells + 1, _MAX_CELLS_PER_AXIS)
                    top = max(row - up_cells, 0)
                    bottom = min(row + down_cells + 1, row_count)
                    sums[value_index, window_index, i] = (
                        table[bottom, right] - table[bottom, left] - table[top, right]
                    ) + table[top, left]
                    cell_count = (2 * side_cells + 1) * (up_cells + down_cells + 1)
                    areas[window_index, i] = cell_count * CELL_SIZE_PIXELS * CELL_SIZE_PIXELS
    return sums, areas


@compile_kernel
def _find_component_roots(
    x: np.ndarray, y: np.ndarray, frame_offsets: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Return the index of the first point of each point's component, by union-find."""
    parents = np.arange(len(x))
    for frame_index in range(len(frame_offsets) - 1):
        for i in range(frame_offsets[frame_index], frame_offsets[frame_index + 1]):
            for j in range(i + 1, frame_offsets[frame_index + 1]):
                if y[j] - y[i] > radii[1, i]:
                    break
                if abs(x[j] - x[i]) <= radii[0, i]:
                    root_i, root_j = i, j
                    while parents[root_i] != root_i:
                        root_i = parents[root_i]
                    while parents[root_j] != root_j:
                        root_j = parents[root_j]
                    root = min(root_i, root_j)
                    parents[root_i] = parents[root_j] = parents[i] = parents[j] = root
    for i in range(len(x)):
        parents[i] = parents[parents[i]]
    return parents
