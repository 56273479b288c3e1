"""Transferred shapes still reach the borders that they did, and are dropped when out of view."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from countcore.geometry.shape_transfer import transfer_line, transfer_zone

SHIFTS = st.floats(-0.08, 0.08)


def build_shift(dx, dy):
    return np.array([[1, 0, dx], [0, 1, dy], [0, 0, 1]])


@given(dx=SHIFTS, dy=SHIFTS)
def test_line_to_the_bottom_border_leaves_no_gap_there(dx, dy):
    top, bottom = transfer_line(np.array([[0.5, 0.3], [0.5, 1]]), build_shift(dx, dy))
    assert top == pytest.approx([0.5 + dx, 0.3 + dy])
    assert bottom[0] == pytest.approx(0.5 + dx)
    assert 1 - 1e-9 <= bottom[1] <= 1 + 2 * abs(dy) + 1e-9


@given(dx=SHIFTS, dy=SHIFTS)
def test_zone_in_a_corner_still_covers_that_corner(dx, dy):
    square = np.array([[0, 0], [0.8, 0], [0.8, 0.8], [0, 0.8]])
    vertices = transfer_zone(square, build_shift(dx, dy))
    assert (vertices[0] <= 0).all()
    assert vertices[2] == pytest.approx([0.8 + dx, 0.8 + dy])


def test_shape_that_mostly_leaves_the_image_is_not_transferred():
    shift = build_shift(0.2, 0)
    assert transfer_line(np.array([[0.7, 0.5], [0.95, 0.5]]), shift) is None
    assert transfer_zone(np.array([[0.7, 0.4], [0.95, 0.4], [0.95, 0.6]]), shift) is None
