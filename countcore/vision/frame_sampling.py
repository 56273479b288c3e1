"""Selection of the frames to decode. It is independent of how the footage is split into chunks."""

from collections.abc import Sequence

import numpy as np

from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.background import BACKGROUND_SAMPLE_COUNT

DEFAULT_RATE_FPS = 7.5
"""The analysis rate: every frame at PETS's 7 fps, every second at 15 and every fourth at 30."""

MIN_RATE_FPS = 0.02
MAX_RATE_FPS = 60.0

# The look-back is the time between a frame and the reference frame that its motion is measured on.
MIN_LOOKBACK_US = 95_000
MAX_LOOKBACK_US = 2_500_000
"""The longest look-back. Frames that are further apart have a gap between them."""

DUPLICATE_LOOKBACK_US = 600_000
"""How far back to search for a reference frame that is not a duplicate of the current frame."""

_MAX_BLOCK_MATCHING_LOOKBACK_US = 220_000  # beyond it, a closer reference frame is decoded
_SPARSE_RATE_THRESHOLD_FPS = 3.0  # below it, selecting frames just after keyframes saves decoding
# Background samples deviate from even spacing by a sine wave.
_JITTER_AMPLITUDE_STEPS = 0.45
_JITTER_HALF_PERIOD_COUNT = 17
_GRID_PHASE_US = 4_100  # keeps slot boundaries away from common frame timestamps


def select_analysed_frames(
    timestamps_us: np.ndarray, is_keyframe: np.ndarray, rate_fps: float
) -> np.ndarray:
    """Return the indices of the frames to analyse: one per slot of a fixed grid of `rate_fps`.

    That is the slot's first frame. At low rates it is the frame MIN_LOOKBACK_US after the slot's
    first keyframe, if the slot has one, so that the rest of that GOP need not be decoded.
    """
    slot_us = MICROSECONDS_PER_SECOND / rate_fps
    slots = np.floor((timestamps_us + _GRID_PHASE_US) / slot_us).astype(np.int64)
    analysed_indices = np.flatnonzero(np.diff(slots, prepend=-1))
    if rate_fps < _SPARSE_RATE_THRESHOLD_FPS:
        keyframe_indices = np.flatnonzero(is_keyframe)
        candidates = np.searchsorted(
            timestamps_us, timestamps_us[keyframe_indices] + MIN_LOOKBACK_US
        ).clip(max=len(timestamps_us) - 1)
        candidates = candidates[slots[candidates] == slots[keyframe_indices]]
        keyframe_slots, first_in_slot = np.unique(slots[candidates], return_index=True)
        replaced_indices = np.searchsorted(slots[analysed_indices], keyframe_slots)
        analysed_indices[replaced_indices] = candidates[first_in_slot]
    return analysed_indices


def add_reference_frames(
    timestamps_us: np.ndarray, analysed_indices: np.ndarray, start_us: int, end_us: int
) -> np.ndarray:
    """Return the `analysed_indices` in [start_us, end_us), plus their candidate reference frames.

    The interval must contain an analysed frame. Some reference frames lie outside it, so that
    motion is the same wherever the footage is split.
    """
    candidates = np.union1d(
        analysed_indices, _select_extra_reference_frames(timestamps_us, analysed_indices)
    )
    candidates_us, analysed_us = timestamps_us[candidates], timestamps_us[analysed_indices]
    first_us, last_us = analysed_us[(analysed_us >= start_us) & (analysed_us < end_us)][[0, -1]]
    nearest_index = max(np.searchsorted(candidates_us, first_us - MIN_LOOKBACK_US, "right") - 1, 0)
    low_index = min(nearest_index, np.searchsorted(candidates_us, first_us - DUPLICATE_LOOKBACK_US))
    selected = candidates[low_index : np.searchsorted(candidates_us, last_us + MIN_LOOKBACK_US) + 1]
    return selected[
        (timestamps_us[selected] >= first_us - MAX_LOOKBACK_US)
        & (timestamps_us[selected] <= last_us + MAX_LOOKBACK_US)
    ]


def _select_extra_reference_frames(
    timestamps_us: np.ndarray, analysed_indices: np.ndarray
) -> np.ndarray:
    """Return a reference frame's index for each analysed frame with no analysed one shortly before.

    The reference is an earlier frame, or a later one at the start of the stream or after a gap.
    """
    analysed_us = timestamps_us[analysed_indices]
    previous_indices = np.searchsorted(analysed_us, analysed_us - MIN_LOOKBACK_US, "right") - 1
    unpaired_us = analysed_us[
        (previous_indices < 0)
        | (analysed_us - analysed_us[previous_indices] > _MAX_BLOCK_MATCHING_LOOKBACK_US)
    ]
    earlier_indices = np.searchsorted(timestamps_us, unpaired_us - MIN_LOOKBACK_US, "right") - 1
    later_indices = np.searchsorted(timestamps_us, unpaired_us + MIN_LOOKBACK_US).clip(
        max=len(timestamps_us) - 1
    )
    return np.where(
        (earlier_indices >= 0) & (unpaired_us - timestamps_us[earlier_indices] <= MAX_LOOKBACK_US),
        earlier_indices,
        later_indices,
    )


def select_background_samples(is_keyframe: np.ndarray) -> np.ndarray:
    """Return the indices of up to BACKGROUND_SAMPLE_COUNT frames, spread over all the frames.

    Keyframes decode independently, so only they are selected if there are enough of them.
    """
    keyframe_indices = np.flatnonzero(is_keyframe)
    candidates = (
        keyframe_indices
        if len(keyframe_indices) >= BACKGROUND_SAMPLE_COUNT // 2
        else np.arange(len(is_keyframe))
    )
    # Jitter prevents aliasing: periodic content (a clock's last digit) would look constant.
    positions = np.arange(BACKGROUND_SAMPLE_COUNT) + _JITTER_AMPLITUDE_STEPS * np.sin(
        np.linspace(0, _JITTER_HALF_PERIOD_COUNT * np.pi, BACKGROUND_SAMPLE_COUNT)
    )
    indices = np.rint(positions / (BACKGROUND_SAMPLE_COUNT - 1) * (len(candidates) - 1)).astype(int)
    return (
        candidates if len(candidates) <= BACKGROUND_SAMPLE_COUNT else candidates[np.unique(indices)]
    )


def select_extra_samples(
    is_keyframe: np.ndarray, sampled_frames: np.ndarray, group_indices: Sequence[int]
) -> np.ndarray:
    """Return the indices of further frames to sample in the interval of one group of samples.

    `sampled_frames` holds the frame indices of the samples so far, and `group_indices` indexes it.
    The result is empty if the group already has enough samples, or if they are not consecutive.
    """
    group_size = len(group_indices)
    if group_size >= BACKGROUND_SAMPLE_COUNT // 2 or np.ptp(group_indices) >= group_size:
        return np.empty(0, int)
    first, last = group_indices[0], group_indices[-1]
    start = sampled_frames[first - 1] + 1 if first else 0
    end = sampled_frames[last + 1] if last < len(sampled_frames) - 1 else len(is_keyframe)
    return np.setdiff1d(start + select_background_samples(is_keyframe[start:end]), sampled_frames)
