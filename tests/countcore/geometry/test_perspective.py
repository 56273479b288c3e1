import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from countcore.geometry.perspective import Perspective


@given(st.floats(-200, 300), st.floats(0, 0.9))
def test_bands_tile_image_and_are_one_person_high(intercept, slope):
    perspective = Perspective(intercept=intercept, slope=slope, image_height=480)
    band_edges = perspective.compute_band_edges()
    assert (band_edges[0], band_edges[-1]) == (0, 480)
    expected_heights = np.maximum(intercept + slope * band_edges[2:], 20)
    assert np.diff(band_edges)[1:] == pytest.approx(expected_heights)
