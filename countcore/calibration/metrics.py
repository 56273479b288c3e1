"""Error metrics of estimated counts against ground truth."""

from dataclasses import dataclass

import numpy as np

_RESAMPLE_COUNT = 2000
_MIN_BLOCK_SECONDS = 5.0


@dataclass(frozen=True)
class ErrorMetrics:
    """The errors of per-frame counts: in people, except `mre`, the mean relative error."""

    frames: int
    """The number of labelled frames that were counted, and therefore scored."""
    uncounted_frames: int
    """The number of labelled frames without an estimate."""
    empty_frames: int
    """The number of scored frames without people. MRE divides by the truth, so it skips them."""
    mae: float
    mre: float
    rmse: float
    bias: float
    """The mean of estimate minus truth."""


@dataclass(frozen=True)
class MaeDifference:
    """One estimator's MAE minus another's on the same frames, with a 95% confidence interval."""

    mean: float
    low: float
    high: float


def compute_error_metrics(estimates: np.ndarray, truth: np.ndarray) -> ErrorMetrics:
    """Score per-frame `estimates` against `truth`, skipping frames whose estimate is NaN."""
    is_counted = ~np.isnan(estimates)
    errors, truth = (estimates - truth)[is_counted], truth[is_counted]
    return ErrorMetrics(
        frames=len(errors),
        uncounted_frames=len(estimates) - len(errors),
        empty_frames=int(np.count_nonzero(truth == 0)),
        mae=_compute_mean(np.abs(errors)),
        mre=_compute_mean(np.abs(errors[truth > 0]) / truth[truth > 0]),
        rmse=_compute_mean(errors**2) ** 0.5,
        bias=_compute_mean(errors),
    )


def bootstrap_mae_difference(
    estimates: np.ndarray, baseline: np.ndarray, truth: np.ndarray, times_seconds: np.ndarray
) -> MaeDifference:
    """Estimate the MAE of `estimates` minus that of `baseline`, by circular block bootstrap.

    All arrays have one entry per frame, and frames with a NaN are skipped. Blocks are resampled
    because the paired errors are autocorrelated over seconds. With fewer than four blocks the
    confidence interval is unbounded.
    """
    differences = np.abs(estimates - truth) - np.abs(baseline - truth)
    is_paired = ~np.isnan(differences)
    differences, times_seconds = differences[is_paired], times_seconds[is_paired]
    step_seconds = np.median(np.abs(np.diff(times_seconds))) if len(differences) > 1 else 1
    block_size = max(1, round(_MIN_BLOCK_SECONDS / step_seconds), round(len(differences) ** 0.5))
    if len(differences) < 4 * block_size:
        return MaeDifference(_compute_mean(differences), -np.inf, np.inf)
    prefix_sums = np.cumsum(np.concatenate([[0], differences, differences[: block_size - 1]]))
    block_means = (prefix_sums[block_size:] - prefix_sums[:-block_size]) / block_size
    sample_shape = (_RESAMPLE_COUNT, len(differences) // block_size)
    resampled_means = np.random.default_rng(0).choice(block_means, sample_shape).mean(1)
    low, high = np.quantile(resampled_means, [0.025, 0.975])
    return MaeDifference(_compute_mean(differences), float(low), float(high))


def _compute_mean(values: np.ndarray) -> float:
    """Return the mean of `values`, or NaN without a warning if there are none."""
    return float(values.mean()) if len(values) else float("nan")
