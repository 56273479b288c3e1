import numpy as np
import pytest

from countcore.calibration import metrics


def test_empty_frames_contribute_to_every_metric_except_mre():
    errors = metrics.compute_error_metrics(np.array([1, 3, 8, np.nan]), np.array([0.0, 4, 4, 4]))
    assert (errors.frames, errors.empty_frames, errors.uncounted_frames) == (3, 1, 1)
    assert (errors.mae, errors.mre, errors.rmse, errors.bias) == pytest.approx(
        (2, 0.625, 6**0.5, 4 / 3)
    )


def test_bootstrap_limits_false_positives_on_autocorrelated_errors():
    times_seconds = np.arange(1400) / 7
    truth = np.zeros(1400)
    false_positive_count = 0
    for seed in range(40):
        estimates, baseline = np.random.default_rng(seed).normal(0, 1, (2, 70)).repeat(20, 1)
        difference = metrics.bootstrap_mae_difference(estimates, baseline, truth, times_seconds)
        false_positive_count += difference.low > 0 or difference.high < 0
    assert false_positive_count <= 7
    assert metrics.bootstrap_mae_difference(3 * estimates, baseline, truth, times_seconds).low > 0
