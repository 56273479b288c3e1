"""Selecting the frames to run the detector on, as a pure function of their times and points."""

import numpy as np

from countcore.detection.tiling import TILES
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.background import BACKGROUND_WINDOW_US
from countcore.vision.points import Points

CALIBRATION_INFERENCE_BUDGET = 80

_MIN_ACTIVE_POINT_COUNT = 3  # points with foreground
_IDLE_SAMPLING_WEIGHT = 0.15  # relative to active time; idle frames may hold stationary people
_ACTIVE_SECONDS_PER_CALIBRATION_FRAME = 0.25
_BASE_CALIBRATION_FRAME_COUNT = 3  # detected even if the footage has no activity
_ACTIVE_SECONDS_PER_CHUNK_FRAME = 5  # per additional detected frame, within the chunk's budget

# Any frame has this much out-of-distribution area: a fraction of its total, plus a constant.
_BASELINE_NOVEL_FRACTION = 0.25
_BASELINE_NOVEL_AREA_PIXELS = 60  # half-resolution pixels

# Of the highest score. The most novel frame is often the last of an event, and shows little of it.
_MIN_RELATIVE_SCORE = 0.5
_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2  # its multiples modulo 1 have low discrepancy


def has_activity(points: Points) -> np.ndarray:
    """Return whether each frame of `points` has enough foreground points to count as active."""
    return points.sum_per_frame(points.has_foreground) >= _MIN_ACTIVE_POINT_COUNT


def partition_frames(
    durations_seconds: np.ndarray, is_active: np.ndarray, partition_count: int
) -> list[np.ndarray]:
    """Split the frame indices into at most `partition_count` runs of about equal weighted time.

    Frames not marked in `is_active` have a lower weight. Each run is to get one detected frame.
    """
    if not partition_count or not len(durations_seconds):
        return []
    # Durations are rounded to 0.01 s, since that of a file's last frame can vary slightly.
    rounded_seconds = durations_seconds.astype(float).round(2).clip(min=0.01)
    frame_weights = rounded_seconds * np.where(is_active, 1, _IDLE_SAMPLING_WEIGHT)
    partition_indices = (
        (np.cumsum(frame_weights) - frame_weights / 2) * partition_count // frame_weights.sum()
    )
    return np.split(np.arange(len(frame_weights)), np.flatnonzero(np.diff(partition_indices)) + 1)


def select_frame(frame_indices: np.ndarray, scores: np.ndarray) -> int:
    """Return the most central of the `frame_indices` that score at least half their maximum.

    `scores` is non-negative and is indexed by frame index.
    """
    candidates = frame_indices[
        scores[frame_indices] >= _MIN_RELATIVE_SCORE * scores[frame_indices].max()
    ]
    return int(candidates[np.abs(candidates - frame_indices[len(frame_indices) // 2]).argmin()])


def compute_novelty_scores(points: Points, is_out_of_distribution: np.ndarray) -> np.ndarray:
    """Return each frame's effective area of out-of-distribution `points` above a baseline.

    `is_out_of_distribution` has one entry per point. An ordinary frame scores 0.
    """
    novel_area = points.sum_per_frame(points.effective_area * is_out_of_distribution)
    total_area = points.sum_per_frame(points.effective_area)
    excess_area = novel_area - _BASELINE_NOVEL_FRACTION * total_area - _BASELINE_NOVEL_AREA_PIXELS
    return np.asarray(excess_area.clip(min=0))


def count_calibration_frames(
    active_seconds: float, inference_budget: int, *, is_tiled: bool
) -> int:
    """Return the number of frames to detect on when calibrating on `active_seconds` of activity.

    It is limited by `inference_budget`. A frame costs one inference, or one per tile if `is_tiled`.
    """
    target_count = _BASE_CALIBRATION_FRAME_COUNT + int(
        active_seconds / _ACTIVE_SECONDS_PER_CALIBRATION_FRAME
    )
    return max(0, min(target_count, inference_budget // (len(TILES) if is_tiled else 1)))


def plan_chunk_detection(
    start_us: int,
    duration_seconds: float,
    active_seconds: float,
    inference_period_seconds: float,
    *,
    is_tiled: bool,
) -> tuple[int, bool]:
    """Return the number of frames of one chunk to detect on, and whether to tile them.

    The budget is one inference per `inference_period_seconds` of `duration_seconds`. Tiles are
    used if `is_tiled`, the chunk has activity and the budget allows. A chunk shorter than the
    period gets one inference or none, depending on `start_us`, as often as a full chunk would.
    """
    inference_budget = int(duration_seconds / inference_period_seconds + 0.01)
    target_count = 1 + int(active_seconds / _ACTIVE_SECONDS_PER_CHUNK_FRAME)
    if is_tiled and inference_budget >= len(TILES) and active_seconds:
        return min(target_count, inference_budget // len(TILES)), True
    is_sampled = (
        start_us // BACKGROUND_WINDOW_US * _GOLDEN_RATIO_CONJUGATE % 1 * inference_period_seconds
        < BACKGROUND_WINDOW_US / MICROSECONDS_PER_SECOND
    )
    return min(target_count, inference_budget or int(is_sampled)), False
