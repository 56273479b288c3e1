"""SURF's fast-Hessian detector (Bay et al., CVIU 2008), without orientation or descriptor.

It searches two octaves of two layers: box filters 15, 21, 30 and 42 pixels wide. Filter geometry
and sub-pixel refinement agree with OpenCV's, so the two find the same points.

A layer is sampled every `stride` pixels. Rows, columns and regions (top, bottom, left, right) count
samples, not pixels, unless stated otherwise.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from countcore.jit import compile_inline, compile_kernel
from countcore.vision.simd import (
    LANE_COUNT,
    broadcast_scalar,
    cast_to_float,
    compare_greater,
    compute_maximum,
    load_vector,
    store_vector,
)

OCTAVE_COUNT = 2
LAYERS_PER_OCTAVE = 2
CELL_SIZE_PIXELS = 8
"""The side of a gate cell, in working pixels."""

_STRIP_ROW_COUNT = 8  # rows that are searched together, sharing the responses above and below
_HALO_PIXELS = 48  # how far beyond an open cell the search of its strip reads
# The (layer, row) pairs of the 3 x 3 x 3 cube around a peak. Those most likely to exceed the peak
# come first, so that a rejection exits early.
_CUBE_ROW_ORDER = ((0, 1), (2, 1), (0, 0), (0, 2), (2, 0), (2, 2), (1, 0), (1, 1), (1, 2))
_DIAGONAL_WEIGHT = 0.81  # the square of Bay et al.'s 0.9, which balances the box filters
_GridLines = tuple[int, int, int, int, int, int, int, int, int, int]


@dataclass(frozen=True)
class Keypoints:
    """Detected keypoints, as arrays with one entry per point. Lengths are in pixels."""

    x: np.ndarray
    y: np.ndarray
    size: np.ndarray
    """The width of the filter at the point's scale."""
    response: np.ndarray
    cell_index: np.ndarray
    """The flat index of the gate cell in which the point was found, before refinement."""


def detect_surf_keypoints(
    image: np.ndarray, threshold: float, gate: np.ndarray | None = None
) -> Keypoints:
    """Return the blobs in a uint8 `image` whose Hessian determinant exceeds `threshold`.

    `gate` is a boolean array with one entry per cell; None opens every cell. The result is exactly
    those points of the whole image that lie in open cells, at a cost proportional to the open area.
    """
    height, width = image.shape
    if gate is None:
        gate = np.ones((-(-height // CELL_SIZE_PIXELS), -(-width // CELL_SIZE_PIXELS)), bool)
    integral = np.empty((height + 3, width + 1), np.int32)  # 2 extra rows pad the last vector loads
    if gate.any():
        x, y, open_width, open_height = (
            CELL_SIZE_PIXELS * cells for cells in cv2.boundingRect(gate.view(np.uint8))
        )
        top, bottom = max(y - _HALO_PIXELS, 0), min(y + open_height + _HALO_PIXELS, height)
        left, right = max(x - _HALO_PIXELS, 0), min(x + open_width + _HALO_PIXELS, width)
        cv2.integral(
            image[top:bottom, left:right], integral[top : bottom + 1, left : right + 1], cv2.CV_32S
        )
    x, y, sizes, responses, cell_indices = _search_scale_space(
        integral, height, width, np.float32(threshold), gate
    ).T
    return Keypoints(x, y, sizes, responses, cell_indices.astype(np.intp))


@compile_inline
def _compute_grid_lines(size: int) -> _GridLines:
    """Return the pixel offsets of the ten grid lines of the 9 x 9 filter, scaled to `size`."""
    lobe, ninth, two_ninths = size // 3, (size + 4) // 9, (2 * size + 4) // 9
    two_lobes = 2 * lobe
    return (
        0, ninth, two_ninths,
        lobe, lobe + ninth, lobe + two_ninths,
        two_lobes, two_lobes + ninth, two_lobes + two_ninths,
        size,
    )  # fmt: skip


@compile_inline
def _sum_boxes(
    integral: np.ndarray, origin: int, stride: int, top: int, bottom: int, left: int, right: int
) -> Any:
    """Return a vector of the sums of LANE_COUNT boxes that lie `stride` pixels apart in a row.

    The first box's bounds are in pixels from `origin`, a flat index into `integral`.
    """
    above, below = origin + top * integral.shape[1], origin + bottom * integral.shape[1]
    return (
        load_vector(integral, below + right, stride) - load_vector(integral, below + left, stride)
    ) - (load_vector(integral, above + right, stride) - load_vector(integral, above + left, stride))


@compile_inline
def _compute_determinants(integral: np.ndarray, origin: int, stride: int, grid: _GridLines) -> Any:
    """Return a vector of the Hessian determinants of LANE_COUNT consecutive samples.

    `origin` is the flat index in `integral` of the top left corner of the first sample's filter.
    """
    three = broadcast_scalar(np.int32(3))
    dxx = _sum_boxes(integral, origin, stride, grid[2], grid[7], grid[0], grid[9])
    dxx = dxx - three * _sum_boxes(integral, origin, stride, grid[2], grid[7], grid[3], grid[6])
    dyy = _sum_boxes(integral, origin, stride, grid[0], grid[9], grid[2], grid[7])
    dyy = dyy - three * _sum_boxes(integral, origin, stride, grid[3], grid[6], grid[2], grid[7])
    dxy = (
        _sum_boxes(integral, origin, stride, grid[1], grid[4], grid[1], grid[4])
        + _sum_boxes(integral, origin, stride, grid[5], grid[8], grid[5], grid[8])
        - _sum_boxes(integral, origin, stride, grid[1], grid[4], grid[5], grid[8])
        - _sum_boxes(integral, origin, stride, grid[5], grid[8], grid[1], grid[4])
    )
    axial_scale = broadcast_scalar(np.float32(1 / (grid[3] * (grid[7] - grid[2])) ** 2))
    diagonal_scale = broadcast_scalar(np.float32(_DIAGONAL_WEIGHT / grid[3] ** 4))
    return (
        cast_to_float(dxx) * cast_to_float(dyy) * axial_scale
        - cast_to_float(dxy) * cast_to_float(dxy) * diagonal_scale
    )


@compile_inline
def _fill_responses(
    integral: np.ndarray,
    size: int,
    stride: int,
    region: tuple[int, int, int, int],
    responses: np.ndarray,
) -> None:
    """Write the responses of the filter of width `size` over `region` to `responses`."""
    top, bottom, left, right = region
    grid = _compute_grid_lines(size)
    radius = size // 2 // stride
    for row in range(top, bottom):
        for column in range(left, right, LANE_COUNT):
            origin = ((row - radius) * integral.shape[1] + column - radius) * stride
            offset = (row - top) * responses.shape[1] + column - left
            if stride == 1:  # a constant stride lets LLVM drop the other stride's loads
                store_vector(responses, offset, _compute_determinants(integral, origin, 1, grid))
            else:
                store_vector(responses, offset, _compute_determinants(integral, origin, 2, grid))


@compile_inline
def _find_peaks(responses: np.ndarray, row: int, column: int, threshold: np.float32) -> int:
    """Return a bit mask of the samples that exceed both `threshold` and their 8 neighbours.

    Bit i stands for the sample (row, column + i), for i below LANE_COUNT.
    """
    offset = row * responses.shape[1] + column
    centre = load_vector(responses, offset, 1)
    bound = broadcast_scalar(threshold)
    if not compare_greater(centre, bound):
        return 0
    for dx in (-1, 0, 1):
        bound = compute_maximum(bound, load_vector(responses, offset + dx - responses.shape[1], 1))
        bound = compute_maximum(bound, load_vector(responses, offset + dx + responses.shape[1], 1))
    bound = compute_maximum(
        bound,
        compute_maximum(
            load_vector(responses, offset - 1, 1), load_vector(responses, offset + 1, 1)
        ),
    )
    return compare_greater(centre, bound)


@compile_inline
def _is_above_row(response: float, cube_row: np.ndarray) -> bool:
    """Return whether `response` exceeds the first three values of `cube_row`."""
    return compare_greater(broadcast_scalar(response), load_vector(cube_row, 0, 1)) & 0b111 == 0b111


@compile_inline
def _interpolate_peak(cube: np.ndarray) -> tuple[float, float, float]:
    """Return the (x, y, scale) offset of the extremum of the quadric through a 3 x 3 x 3 `cube`.

    This is one Newton step, with the Hessian inverted by its adjugate. `cube` is indexed
    [scale, y, x].
    """
    dx, dy = (cube[1, 1, 2] - cube[1, 1, 0]) / 2, (cube[1, 2, 1] - cube[1, 0, 1]) / 2
    ds = (cube[2, 1, 1] - cube[0, 1, 1]) / 2
    dxx = cube[1, 1, 0] - 2 * cube[1, 1, 1] + cube[1, 1, 2]
    dyy = cube[1, 0, 1] - 2 * cube[1, 1, 1] + cube[1, 2, 1]
    dss = cube[0, 1, 1] - 2 * cube[1, 1, 1] + cube[2, 1, 1]
    dxy = (cube[1, 2, 2] - cube[1, 2, 0] - cube[1, 0, 2] + cube[1, 0, 0]) / 4
    dxs = (cube[2, 1, 2] - cube[2, 1, 0] - cube[0, 1, 2] + cube[0, 1, 0]) / 4
    dys = (cube[2, 2, 1] - cube[2, 0, 1] - cube[0, 2, 1] + cube[0, 0, 1]) / 4
    adj_xx, adj_xy, adj_xs = dyy * dss - dys * dys, dxs * dys - dxy * dss, dxy * dys - dxs * dyy
    adj_yy, adj_ys, adj_ss = dxx * dss - dxs * dxs, dxy * dxs - dxx * dys, dxx * dyy - dxy * dxy
    factor = -1 / (dxx * adj_xx + dxy * adj_xy + dxs * adj_xs)
    return (
        factor * (adj_xx * dx + adj_xy * dy + adj_xs * ds),
        factor * (adj_xy * dx + adj_yy * dy + adj_ys * ds),
        factor * (adj_xs * dx + adj_ys * dy + adj_ss * ds),
    )


@compile_inline
def _refine_peak(
    integral: np.ndarray,
    size: int,
    stride: int,
    row: int,
    column: int,
    response: float,
    cube: np.ndarray,
    keypoint: np.ndarray,
) -> bool:
    """Refine a peak of one layer, and write its (x, y, size, response) to `keypoint`.

    Return False, leaving `keypoint` undefined, if it is not a maximum across scales or refinement
    moves it by more than one sample. `cube` is scratch space.
    """
    for layer, cube_row in _CUBE_ROW_ORDER:
        region = (row + cube_row - 1, row + cube_row, column - 1, column + 2)
        _fill_responses(
            integral, size + (layer - 1) * 6 * stride, stride, region, cube[layer, cube_row:]
        )
        if layer != 1 and not _is_above_row(response, cube[layer, cube_row]):
            return False
    x_offset, y_offset, scale_offset = _interpolate_peak(cube)
    centre_offset = (size - 1) / 2 - size // 2 // stride * stride
    keypoint[0] = (column + x_offset) * stride + centre_offset
    keypoint[1] = (row + y_offset) * stride + centre_offset
    keypoint[2] = size + scale_offset * 6 * stride
    keypoint[3] = response
    return abs(x_offset) <= 1 and abs(y_offset) <= 1 and abs(scale_offset) <= 1


@compile_inline
def _find_next_open_run(
    gate: np.ndarray, top_row: int, bottom_row: int, start: int
) -> tuple[int, int]:
    """Return the next run [start, end) of gate columns that are open in `top_row` or `bottom_row`.

    All indices count cells. The run is empty if no column from `start` on is open.
    """
    while start < gate.shape[1] and not (gate[top_row, start] or gate[bottom_row, start]):
        start += 1
    end = start
    while end < gate.shape[1] and (gate[top_row, end] or gate[bottom_row, end]):
        end += 1
    return start, end


@compile_inline
def _search_region(
    integral: np.ndarray,
    size: int,
    stride: int,
    region: tuple[int, int, int, int],
    threshold: np.float32,
    gate: np.ndarray,
    buffers: tuple[np.ndarray, np.ndarray],
    keypoints: np.ndarray,
) -> int:
    """Write the keypoints in one `region` of one layer to `keypoints`, and return their number."""
    top, bottom, left, right = region
    responses, cube = buffers
    _fill_responses(integral, size, stride, (top - 1, bottom + 1, left - 1, right + 1), responses)
    keypoint_count = 0
    for row in range(top, bottom):
        for first_column in range(left, right, LANE_COUNT):
            peak_bits = _find_peaks(responses, row - top + 1, first_column - left + 1, threshold)
            while peak_bits:
                column = first_column + trailing_zeros(peak_bits)
                peak_bits &= peak_bits - 1
                cell_row = row * stride // CELL_SIZE_PIXELS
                cell_column = column * stride // CELL_SIZE_PIXELS
                if column < right and gate[cell_row, cell_column]:
                    response = responses[row - top + 1, column - left + 1]
                    keypoint = keypoints[keypoint_count]
                    if _refine_peak(integral, size, stride, row, column, response, cube, keypoint):
                        keypoints[keypoint_count, 4] = cell_row * gate.shape[1] + cell_column
                        keypoint_count += 1
    return keypoint_count


@compile_kernel
def _search_scale_space(
    integral: np.ndarray, height: int, width: int, threshold: np.float32, gate: np.ndarray
) -> np.ndarray:
    """Return the keypoints of all layers, as float32 rows of (x, y, size, response, cell index)."""
    responses = np.zeros((_STRIP_ROW_COUNT + 3, width + 2 * LANE_COUNT), np.float32)
    buffers = responses, np.zeros((4, 3, LANE_COUNT), np.float32)
    keypoints = np.empty(
        (np.count_nonzero(gate) * CELL_SIZE_PIXELS * CELL_SIZE_PIXELS + 1, 5), np.float32
    )
    keypoint_count = 0
    for layer_index in range(OCTAVE_COUNT * LAYERS_PER_OCTAVE):
        stride = 1 << layer_index // LAYERS_PER_OCTAVE
        size = (15 + 6 * (layer_index % LAYERS_PER_OCTAVE)) * stride
        margin = (size + 6 * stride) // 2 // stride + 1
        for strip_top in range(0, height // stride, _STRIP_ROW_COUNT):
            top = max(strip_top, margin)
            bottom = min(strip_top + _STRIP_ROW_COUNT, height // stride - margin)
            run_end = 0
            while top < bottom and run_end < gate.shape[1]:
                run_start, run_end = _find_next_open_run(
                    gate,
                    top * stride // CELL_SIZE_PIXELS,
                    (bottom - 1) * stride // CELL_SIZE_PIXELS,
                    run_end,
                )
                left = max(run_start * CELL_SIZE_PIXELS // stride, margin)
                right = min(run_end * CELL_SIZE_PIXELS // stride, width // stride - margin)
                if left < right:
                    region, free_rows = (top, bottom, left, right), keypoints[keypoint_count:]
                    keypoint_count += _search_region(
                        integral, size, stride, region, threshold, gate, buffers, free_rows
                    )
    return keypoints[:keypoint_count].copy()
