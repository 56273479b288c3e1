"""A Gaussian low-pass filter for irregularly sampled time series."""

import numpy as np

from countcore.jit import compile_kernel

SIGMA_SECONDS = 0.6
SMOOTHING_RADIUS_SECONDS = 3 * SIGMA_SECONDS


def smooth_series(timestamps_us: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the Gaussian-weighted moving average of `values` over ascending `timestamps_us`.

    The kernel is symmetric, so there is no lag, and is normalised over the samples present, so the
    result does not dip at the ends. NaN stays NaN and is excluded from its neighbours' averages.
    """
    lags_seconds = np.linspace(
        0, SMOOTHING_RADIUS_SECONDS, round(SMOOTHING_RADIUS_SECONDS * 1000) + 1
    )
    return _compute_weighted_means(
        timestamps_us.astype(np.int64),
        values.astype(float),
        np.exp(-((lags_seconds / SIGMA_SECONDS) ** 2) / 2),
    )


@compile_kernel
def _compute_weighted_means(
    timestamps_us: np.ndarray, values: np.ndarray, weights_by_lag_ms: np.ndarray
) -> np.ndarray:
    """Return the moving average of `values`, weighting a neighbour by its lag in milliseconds."""
    smoothed = values.copy()
    window_start = 0
    radius_us = 1000 * (len(weights_by_lag_ms) - 1)
    for i in range(len(values)):
        while timestamps_us[i] - timestamps_us[window_start] > radius_us:
            window_start += 1
        weighted_sum, weight_sum, j = 0.0, 0.0, window_start
        while j < len(values) and timestamps_us[j] - timestamps_us[i] <= radius_us:
            if not np.isnan(values[j]):
                weight = weights_by_lag_ms[abs(timestamps_us[j] - timestamps_us[i]) // 1000]
                weighted_sum, weight_sum = weighted_sum + weight * values[j], weight_sum + weight
            j += 1
        if not np.isnan(values[i]):
            smoothed[i] = weighted_sum / weight_sum
    return smoothed
