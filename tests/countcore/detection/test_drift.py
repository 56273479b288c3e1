import numpy as np
import pytest

from countcore.detection.drift import DriftStatistics


@pytest.mark.parametrize(
    ("model_counts", "expected_verdict"),
    [
        ([10, 11, 9, 12, 11], "agrees"),
        ([13, 12, 13, 14, 12], "drifted"),
        ([3, 22, 6, 19, 10], "agrees"),
        ([20, 20], "too few looks"),
    ],
)
def test_drift_requires_large_and_significant_difference(model_counts, expected_verdict):
    statistics = DriftStatistics.from_counts(np.array(model_counts), np.full(len(model_counts), 10))
    assert statistics.verdict == expected_verdict
