"""A recording's index: each frame's time and packet, and the keyframes to start decoding from."""

import zlib
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.frame_sampling import MAX_LOOKBACK_US

INDEXER_VERSION = 1
"""The indexer's version. Increment it whenever the same file would give a different index."""

# A forward jump of this length or more is a change of the clock, not a gap in the footage.
_MAX_GAP_US = 6 * 3600 * MICROSECONDS_PER_SECOND
_MAX_FRAME_PERIOD_US = 60 * MICROSECONDS_PER_SECOND


@dataclass(frozen=True)
class RecordingIndex:
    """The frame and keyframe tables of a recording, as one-dimensional integer arrays.

    Frames are indexed from 0 in display order, and packets from 0 in decode order.
    """

    frame_offsets_us: np.ndarray
    """Each frame's time since the first frame, strictly increasing."""
    packet_indices: np.ndarray
    """Each frame's packet index."""
    keyframe_packet_indices: np.ndarray
    """The packet index of each keyframe, at which decoding can start."""
    keyframe_frame_indices: np.ndarray
    """The index of the first frame that decoding from each keyframe gives."""
    keyframe_byte_offsets: np.ndarray
    """Each keyframe's position in the file, or -1 if it is unknown."""
    keyframe_sizes: np.ndarray
    """Each keyframe's packet size in bytes."""
    keyframe_pts: np.ndarray
    """Each keyframe's presentation timestamp, in the stream's time base."""

    def to_bytes(self) -> bytes:
        """Serialise the index with delta encoding and zlib, to a few bytes a second of footage."""
        arrays = astuple(self)
        sections = [
            [len(array) for array in arrays],
            *(np.diff(array, prepend=0) for array in arrays),
        ]
        return zlib.compress(
            np.concatenate([np.array(section, "<i8") for section in sections]).tobytes()
        )

    @classmethod
    def from_bytes(cls, packed_index: bytes) -> Self:
        """Deserialise `packed_index`, which `to_bytes` produced."""
        values = np.frombuffer(zlib.decompress(packed_index), "<i8")
        field_count = len(cls.__match_args__)
        deltas = np.split(values[field_count:], np.cumsum(values[: field_count - 1]))
        return cls(*map(np.cumsum, deltas))

    @property
    def frame_period_us(self) -> int:
        """The median time between frames, at most a minute, or 1/7 s for a single frame."""
        periods_us = np.diff(self.frame_offsets_us)
        return (
            int(min(np.median(periods_us), _MAX_FRAME_PERIOD_US))
            if len(periods_us)
            else MICROSECONDS_PER_SECOND // 7
        )

    @property
    def max_frame_period_us(self) -> int:
        """The longest time between consecutive frames that is not a gap in the footage."""
        return max(MAX_LOOKBACK_US, min(3 * self.frame_period_us, _MAX_FRAME_PERIOD_US))

    @property
    def continuous_intervals(self) -> list[tuple[int, int]]:
        """The (start, end) offsets in microseconds of the runs of frames between gaps.

        Each extends half a frame period beyond its first and last frames.
        """
        gap_indices = np.flatnonzero(np.diff(self.frame_offsets_us) > self.max_frame_period_us)
        half_period_us = self.frame_period_us // 2
        first_offsets_us = self.frame_offsets_us[np.append(0, gap_indices + 1)]
        last_offsets_us = self.frame_offsets_us[np.append(gap_indices, -1)]
        return list(
            zip(
                (first_offsets_us - half_period_us).tolist(),
                (last_offsets_us + self.frame_period_us - half_period_us).tolist(),
                strict=True,
            )
        )

    def find_keyframes(self, frame_indices: np.ndarray) -> np.ndarray:
        """Return, for each of `frame_indices`, its keyframe's index in the `keyframe_*` arrays."""
        keyframe_indices = np.searchsorted(self.keyframe_frame_indices, frame_indices, "right") - 1
        return np.asarray(keyframe_indices).clip(min=0)


def compute_monotonic_offsets(
    timestamps_us: np.ndarray, nominal_period_us: float | None
) -> np.ndarray | None:
    """Convert frames' `timestamps_us` (NaN if missing) to strictly increasing offsets from 0.

    Frames with a missing or repeated timestamp are spaced evenly. Across a backward jump, or a
    forward jump of hours, time advances by the median frame period. A shorter forward jump is kept
    as a gap. `nominal_period_us` is the period if the timestamps give none; if it is None too,
    return None, unless there is only one frame.
    """
    anchor_indices = np.flatnonzero(~np.isnan(timestamps_us))
    anchor_indices = anchor_indices[np.diff(timestamps_us[anchor_indices], prepend=np.nan) != 0]
    steps_us, frames_per_step = np.diff(timestamps_us[anchor_indices]), np.diff(anchor_indices)
    is_valid = (steps_us > 0) & (steps_us < _MAX_GAP_US)
    typical_period_us = (
        np.median((steps_us / frames_per_step)[is_valid]) if is_valid.any() else nominal_period_us
    )
    if typical_period_us is None:
        return np.zeros(1, np.int64) if len(timestamps_us) == 1 else None
    periods_us = np.full(len(timestamps_us), typical_period_us, float)
    if len(anchor_indices) > 1:
        # A small backward step is kept, so that the forward step that offsets it adds no drift.
        is_jitter = (steps_us < 0) & (steps_us > -2 * typical_period_us)
        step_periods_us = np.where(
            is_valid | is_jitter, steps_us / frames_per_step, typical_period_us
        )
        periods_us[anchor_indices[0] + 1 : anchor_indices[-1] + 1] = np.repeat(
            step_periods_us, frames_per_step
        )
    offsets_us = np.rint(np.cumsum(periods_us) - periods_us[0]).astype(np.int64)
    frame_indices = np.arange(len(timestamps_us))
    return np.asarray(np.maximum.accumulate(offsets_us - frame_indices) + frame_indices)
