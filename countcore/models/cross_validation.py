"""Cross-validation of per-frame counts, over folds that are contiguous in time."""

from collections.abc import Callable, Sequence

import numpy as np

from countcore.signal.smoothing import smooth_series
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.points import Points

MIN_VALIDATION_FRAME_COUNT = 2
"""With fewer frames, no frame is left to train on while another is held out."""

_FOLD_COUNT = 4


def predict_held_out_counts(
    points: Points,
    times_seconds: np.ndarray,
    fit_and_predict: Callable[[np.ndarray, Points], Sequence[np.ndarray]],
) -> list[np.ndarray]:
    """Return each estimator's smoothed count per frame, every fold predicted while held out.

    `times_seconds` ascends, with one entry per frame of `points`. For each fold, `fit_and_predict`
    gets the mask of the held-out frames and their points. It trains on the other frames, and
    returns one array of per-point counts for each estimator.
    """
    fold_indices = np.arange(len(times_seconds)) * _FOLD_COUNT // len(times_seconds)
    counts_by_fold = []
    for fold_index in np.unique(fold_indices):
        is_held_out = fold_indices == fold_index
        held_out_points = points.filter_frames(is_held_out)
        point_counts = fit_and_predict(is_held_out, held_out_points)
        counts_by_fold.append([held_out_points.sum_per_frame(counts) for counts in point_counts])
    return [
        smooth_series(times_seconds * MICROSECONDS_PER_SECOND, frame_counts)
        for frame_counts in np.concatenate(counts_by_fold, axis=1, dtype=float)
    ]
