import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from countcore.counting.occupancy import compute_occupancy


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1), st.booleans())
def test_occupancy_is_non_negative_and_ends_at_zero_if_required(crossing_counts, ends_empty):
    entries, exits = np.array(crossing_counts, float).T
    occupancy = compute_occupancy(entries, exits, ends_empty=ends_empty)
    assert occupancy.min() >= 0
    assert not ends_empty or occupancy[-1] == pytest.approx(0)
