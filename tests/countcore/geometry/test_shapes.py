import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from countcore.geometry.shapes import is_inside_polygon


@given(st.integers(1, 19), st.integers(1, 19))
def test_polygons_that_tile_image_contain_each_point_once(apex_x, apex_y):
    corners = [(0, 0), (20, 0), (20, 20), (0, 20)]
    grid = np.mgrid[0:20:0.5, 0:20:0.5].reshape(2, -1)
    triangles = (np.array([corners[i - 1], corners[i], (apex_x, apex_y)], float) for i in range(4))
    hit_counts = sum(is_inside_polygon(triangle, *grid).astype(int) for triangle in triangles)
    assert set(hit_counts) == {1}
