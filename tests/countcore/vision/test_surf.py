import os
from itertools import islice, product

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree

from benchmarks.surf import compute_matched_fractions, run_opencv_surf
from countcore.vision import surf
from tests.support import videos


def generate_texture(seed, height=96, width=120):
    noise = np.random.default_rng(seed).normal(128, 400, (height, width))
    return cv2.GaussianBlur(noise, (0, 0), 2.5).clip(0, 255).astype(np.uint8)


def compute_reference_responses(image, filter_size, step):
    """Return the Hessian determinant every `step` pixels, by correlating with dense box filters."""
    bounds = np.rint(np.arange(10) * filter_size / 9).astype(int)
    xx_filter, xy_filter = np.zeros((2, filter_size, filter_size))
    for lobe, weight in enumerate((1, -2, 1)):
        lobe_slices = np.s_[bounds[2] : bounds[7], bounds[3 * lobe] : bounds[3 * lobe + 3]]
        xx_filter[lobe_slices] = weight / (bounds[3] * (bounds[7] - bounds[2]))
    for row, column in product((1, 5), repeat=2):
        lobe_slices = np.s_[bounds[row] : bounds[row + 3], bounds[column] : bounds[column + 3]]
        xy_filter[lobe_slices] = (1 if row == column else -1) / bounds[3] ** 2
    anchor = (filter_size // 2 // step * step,) * 2
    dxx, dyy, dxy = (
        cv2.filter2D(image.astype(float), -1, box_filter, anchor=anchor)
        for box_filter in (xx_filter, xx_filter.T.copy(), xy_filter)
    )
    return (dxx * dyy - 0.81 * dxy**2)[::step, ::step]


def interpolate_peak_offset(cube):
    """Return the (scale, y, x) offset of the peak of a quadratic fit to the 3 x 3 x 3 `cube`."""
    gradients = np.gradient(cube)
    hessian = np.array(
        [[np.gradient(gradient, axis=axis)[1, 1, 1] for axis in range(3)] for gradient in gradients]
    )
    second_differences = [
        np.diff(cube, 2, axis)[tuple(int(i != axis) for i in range(3))] for axis in range(3)
    ]
    np.fill_diagonal(hessian, second_differences)
    return -np.linalg.solve(hessian, [gradient[1, 1, 1] for gradient in gradients])


def detect_reference_keypoints(image, threshold):
    """Return the (x, y) of each SURF keypoint of `image`, by a direct NumPy implementation."""
    keypoints = []
    for step, layer in product((1, 2), (1, 2)):
        filter_sizes = [(9 + 6 * index) * step for index in (layer - 1, layer, layer + 1)]
        responses = np.array(
            [compute_reference_responses(image, size, step) for size in filter_sizes]
        )
        margin = filter_sizes[2] // 2 // step + 1
        is_peak = (responses == maximum_filter(responses, 3))[1] & (responses[1] > threshold)
        for row, column in np.argwhere(is_peak[margin:-margin, margin:-margin]) + margin:
            cube = responses[:, row - 1 : row + 2, column - 1 : column + 2]
            offset = interpolate_peak_offset(cube)
            centre = (filter_sizes[1] - 1) / 2 - filter_sizes[1] // 2 // step * step
            if np.abs(offset).max() <= 1:
                keypoints.append(
                    ((column + offset[2]) * step + centre, (row + offset[1]) * step + centre)
                )
    return np.array(keypoints)


@pytest.mark.parametrize("seed", range(4))
def test_keypoints_match_reference_implementation(seed):
    image = generate_texture(seed, 160, 200)
    actual = surf.detect_surf_keypoints(image, 50)
    expected = detect_reference_keypoints(image, 50)
    assert len(actual.x) == len(expected) > 50
    distances, _ = KDTree(expected).query(np.column_stack([actual.x, actual.y]))
    assert distances.max() < 0.01


def test_disc_is_detected_at_its_centre_with_size_increasing_with_radius():
    image = np.full((160, 240), 200, np.uint8)
    cv2.circle(image, (60, 80), 4, 30, -1)
    cv2.circle(image, (170, 70), 9, 30, -1)
    keypoints = surf.detect_surf_keypoints(image, 3000)
    small_index, large_index = (
        np.hypot(keypoints.x - x, keypoints.y - y).argmin() for x, y in ((60, 80), (170, 70))
    )
    assert [keypoints.x[small_index], keypoints.y[small_index]] == pytest.approx([60, 80], abs=0.6)
    assert [keypoints.x[large_index], keypoints.y[large_index]] == pytest.approx([170, 70], abs=0.6)
    assert keypoints.size[large_index] > 1.5 * keypoints.size[small_index]


@given(st.integers(0, 999), st.integers(20, 130), st.integers(20, 130), st.floats(0, 1))
def test_gate_keeps_exactly_the_keypoints_in_open_cells(seed, height, width, open_fraction):
    image = generate_texture(seed, height, width)
    grid_shape = (-(-height // surf.CELL_SIZE_PIXELS), -(-width // surf.CELL_SIZE_PIXELS))
    gate = np.random.default_rng(seed).random(grid_shape) < open_fraction
    ungated = surf.detect_surf_keypoints(image, 30)
    gated = surf.detect_surf_keypoints(image, 30, gate)
    is_in_open_cell = gate.ravel()[ungated.cell_index]
    expected = np.column_stack([ungated.x, ungated.y, ungated.size])[is_in_open_cell]
    actual = np.column_stack([gated.x, gated.y, gated.size])
    assert sorted(actual.tolist()) == sorted(expected.tolist())


@pytest.mark.skipif(
    "OPENCV_SURF_PYTHON" not in os.environ,
    reason="OPENCV_SURF_PYTHON is not set to a Python interpreter that has OpenCV's SURF",
)
def test_keypoints_match_opencv_on_real_frames(footage, tmp_path):
    frames = islice(videos.read_video_frames(footage / "pets/13-57.mp4"), 0, None, 50)
    images = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for _, image in frames]
    opencv_keypoints, _ = run_opencv_surf(images, 100, tmp_path)
    assert min(compute_matched_fractions(images, 100, opencv_keypoints)) >= 0.99
