"""Frame quality codes, and the detection of faults that only show over several frames."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from countcore.signal.run_lengths import find_true_runs, is_near_event
from countcore.time_units import MICROSECONDS_PER_SECOND

_MIN_FROZEN_KEYFRAME_COUNT = 3
_MIN_FROZEN_SECONDS = 3.0
_ENCODER_SETTLING_KEYFRAME_COUNT = 6  # before the keyframes of a frozen image become identical
_MAX_STATIC_CHANGED_CELLS = 4
_ACTIVITY_THRESHOLD_CELLS = 5 * _MAX_STATIC_CHANGED_CELLS  # of change, just before a short freeze
_MIN_MOTION_JUMP_RATIO = 1.4  # of the change at the end of a freeze to that in the next frames
_MIN_RIGID_FRAME_COUNT = 3


class Quality(IntEnum):
    """Whether a frame can be counted, and if not, why.

    It is stored by value with points and frame counts, and published by lower-case name.
    """

    OK = 0
    DAMAGED = 1
    """A decoding error in this frame or in one that it references."""
    BLANK = 2
    """A black image or a covered lens."""
    LIGHT = 3
    """A flash, or a switch to or from infrared."""
    FROZEN = 4
    """An image that is identical across several keyframes."""
    BLOCKED = 5
    """A large rigid object in view, or a scene that is mostly occluded."""
    MOVED = 6
    """A view other than the one on which the weights were calibrated."""
    WITHDRAWN = 7
    """A frame in a minute that a user has withdrawn."""

    @classmethod
    def list_names(cls) -> list[str]:
        """Return the published, lower-case names of all members, in order of value."""
        return [quality.name.lower() for quality in cls]


_FAULT_MARGINS_SECONDS = {Quality.BLANK: 0.3, Quality.LIGHT: 0.8, Quality.BLOCKED: 1.5}
"""The time before and after each fault in which frames are unreliable too."""


def classify_frame_quality(frames: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return a copy of `frames["quality"]` with the faults that only show over time added.

    `frames` has the columns of `countcore.vision.points.FRAME_SCHEMA`, for one continuous stream.
    The additions are freezes, rigid objects and the margins around faults; only OK frames change.
    """
    seconds = frames["clock"] / MICROSECONDS_PER_SECOND
    quality = frames["quality"].copy()

    def mark_fault(is_affected: np.ndarray, fault: Quality) -> None:
        quality[is_affected & (quality == Quality.OK)] = fault

    mark_fault(
        _find_frozen_frames(seconds, frames["keyframe"], frames["keyframe_crc"], frames["motion"]),
        Quality.FROZEN,
    )
    mark_fault(_find_rigid_object_frames(frames["bulk"], frames["is_rigid"]), Quality.BLOCKED)
    for fault, margin_seconds in _FAULT_MARGINS_SECONDS.items():
        mark_fault(is_near_event(seconds, seconds[quality == fault], margin_seconds), fault)
    return quality


def _find_frozen_frames(
    seconds: np.ndarray,
    keyframe_indices: np.ndarray,
    keyframe_crcs: np.ndarray,
    changed_cell_counts: np.ndarray,
) -> np.ndarray:
    """Return a mask of the frames in which the video is frozen, as opposed to a static scene.

    Sensor noise makes each keyframe of a live camera differ, so identical keyframes prove a freeze.
    An encoder needs several keyframes to converge, however, so a shorter freeze is detected by
    motion that stops abruptly and resumes with a jump.
    """
    is_frozen = np.zeros(len(seconds), bool)
    gop_starts = np.flatnonzero(np.diff(keyframe_indices, prepend=keyframe_indices[0] - 1))
    gop_crcs = keyframe_crcs[gop_starts]
    is_repeat = (gop_crcs[1:] == gop_crcs[:-1]) & (gop_crcs[1:] != 0)
    for first_gop, last_gop in find_true_runs(is_repeat):
        duration_seconds = seconds[gop_starts[last_gop]] - seconds[gop_starts[first_gop]]
        is_long = duration_seconds >= _MIN_FROZEN_SECONDS
        if last_gop - first_gop + 1 >= _MIN_FROZEN_KEYFRAME_COUNT and is_long:
            end = gop_starts[last_gop + 2] if last_gop + 2 < len(gop_starts) else len(seconds)
            is_frozen[gop_starts[max(first_gop - _ENCODER_SETTLING_KEYFRAME_COUNT, 0)] : end] = True
    is_frozen &= changed_cell_counts <= _MAX_STATIC_CHANGED_CELLS
    for start, end in find_true_runs(changed_cell_counts <= _MAX_STATIC_CHANGED_CELLS):
        if (
            0 < start < end < len(changed_cell_counts) - 3
            and seconds[end] - seconds[start] >= _MIN_FROZEN_SECONDS
        ):
            is_jump = (
                changed_cell_counts[end]
                > _MIN_MOTION_JUMP_RATIO * changed_cell_counts[end + 1 : end + 4].max()
            )
            keyframe_count = np.searchsorted(gop_starts, end) - np.searchsorted(gop_starts, start)
            is_frozen[start - 1 : end] |= (
                is_jump
                and keyframe_count > 1
                and changed_cell_counts[start - 1] > _ACTIVITY_THRESHOLD_CELLS
            )
    return is_frozen


def _find_rigid_object_frames(area_percents: np.ndarray, is_rigid: np.ndarray) -> np.ndarray:
    """Return a mask of the frames that show a large object which moves rigidly, such as a train.

    `area_percents` is the area of each frame's largest foreground component. A crowd can be as
    large, but is not rigid.
    """
    is_present = np.zeros(len(area_percents), bool)
    for start, end in find_true_runs(area_percents > 0):
        if np.count_nonzero(is_rigid[start:end]) >= _MIN_RIGID_FRAME_COUNT:
            rigid_indices = start + np.flatnonzero(is_rigid[start:end])
            is_present[rigid_indices] = True
            is_present[start:end] |= (
                area_percents[start:end] >= area_percents[rigid_indices].max() / 2
            )
    return is_present
