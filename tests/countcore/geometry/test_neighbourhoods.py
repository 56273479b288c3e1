import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from countcore.geometry import neighbourhoods
from countcore.vision.points import POINT_FIELDS, Points


def generate_random_points(rng, frame_count=3, points_per_frame=40):
    columns = np.zeros((len(POINT_FIELDS), frame_count * points_per_frame), np.int16)
    columns[0] = rng.integers(0, 768, frame_count * points_per_frame)
    columns[1] = np.sort(rng.integers(0, 300, (frame_count, points_per_frame))).ravel()
    return Points(columns, np.arange(frame_count + 1) * points_per_frame)


@given(st.integers(0, 999))
def test_window_sums_match_brute_force_within_each_frame(seed):
    rng = np.random.default_rng(seed)
    points = generate_random_points(rng)
    values = rng.integers(0, 50, len(points))
    heights = rng.integers(20, 200, len(points))
    sums, _ = neighbourhoods.compute_window_sums(points, heights, [values], [(0.5, 0.25, 1)])
    dx_cells, dy_cells = (points[axis][None] // 8 - points[axis][:, None] // 8 for axis in "xy")
    height_cells = heights[:, None] / 8
    is_in_window = (
        (abs(dx_cells) <= height_cells // 2)
        & (-dy_cells <= height_cells // 4)
        & (dy_cells <= height_cells // 1)
    )
    is_same_frame = points.frame_indices == points.frame_indices[:, None]
    assert sums[0, 0].tolist() == ((is_in_window & is_same_frame) @ values).tolist()


@given(st.integers(0, 999), st.integers(1, 90))
def test_connected_components_match_scipy(seed, radius):
    points = generate_random_points(np.random.default_rng(seed))
    is_near = np.all([abs(points[axis] - points[axis][:, None]) <= radius for axis in "xy"], 0)
    is_same_frame = points.frame_indices == points.frame_indices[:, None]
    _, expected = connected_components(is_near & is_same_frame)
    labels = neighbourhoods.label_connected_components(points, *np.full((2, len(points)), radius))
    assert labels.tolist() == expected.tolist()
