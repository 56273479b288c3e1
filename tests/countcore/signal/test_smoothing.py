import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from countcore.signal.smoothing import smooth_series

TIMESTAMPS_US = np.arange(200) * 142_857  # 7 frames per second


@given(st.lists(st.integers(1, 3_000_000), min_size=1, max_size=50), st.floats(0, 100))
def test_smoothing_preserves_constant_including_endpoints(steps_us, constant):
    smoothed = smooth_series(np.cumsum(steps_us), np.full(len(steps_us), constant))
    assert smoothed == pytest.approx(constant)


def test_smoothing_reduces_noise_without_lag():
    ramp = np.arange(200.0)
    noise = np.random.default_rng(0).normal(0, 1, 200)
    assert smooth_series(TIMESTAMPS_US, ramp)[20:-20] == pytest.approx(ramp[20:-20])
    assert smooth_series(TIMESTAMPS_US, noise).std() < 0.4


def test_smoothing_does_not_cross_gaps_or_propagate_nan():
    values = np.array([1, np.nan, 1, 9, 9])
    timestamps_us = np.array([0, 1, 2, 32, 33]) * 100_000
    assert smooth_series(timestamps_us, values) == pytest.approx(values, nan_ok=True)
