import numpy as np
import pytest

from countcore.counting.minute_bins import MinuteBins
from countcore.time_units import MINUTE_US


def test_frame_is_split_between_minutes_and_weighted_by_duration():
    bins = MinuteBins(
        np.arange(3) * MINUTE_US, np.array([0, 50, 70]) * 10**6, np.array([50.0, 20, 10])
    )
    person_counts = np.array([2, 8, np.nan])
    assert bins.sum_observed_seconds(~np.isnan(person_counts)).tolist() == [60, 10, 0]
    assert bins.integrate_values(person_counts) == pytest.approx([180, 80, np.nan], nan_ok=True)
    assert bins.find_peak_frames(person_counts).tolist() == [1, 1, -1]
