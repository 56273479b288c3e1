"""The frames of a camera's recordings as one sequence, independent of file boundaries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from countcore.signal.intervals import clip_intervals
from countcore.vision.image_size import Size, compute_working_size
from tasks.footage.frame_conversion import to_greyscale
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording, decode_frames, read_packet_sizes
from tasks.pipeline.extraction.chunks import resolve_recording_overlaps

GreyFrame = tuple[int, np.ndarray | None, bool]
"""A frame's stream position, its greyscale image (None if undecodable), and `is_damaged`."""

# Skipping the loop (deblocking) filter causes artefacts. Downscaling each side by this factor hides
# them, provided that the group of pictures (GOP) is short enough for them not to accumulate.
_MIN_UNFILTERED_DOWNSCALE_FACTOR = 2
_MAX_UNFILTERED_GOP_FRAMES = 64


@dataclass(frozen=True)
class FrameStream:
    """The frames of recordings that share a working size, in time order.

    Each array has one entry per frame. A "position" is an index into these arrays.
    """

    image_size: Size
    """The working size, to which decoded frames are scaled."""
    recordings: list[tuple[Recording, RecordingIndex]]
    recording_indices: np.ndarray
    """Each frame's index into `recordings`."""
    frame_indices: np.ndarray
    """Each frame's index within its recording."""
    timestamps_us: np.ndarray
    keyframe_indices: np.ndarray
    """The index, within its recording, of the keyframe from which each frame is decoded."""
    durations_us: np.ndarray
    """The time to the next frame, or the recording's frame period before a gap and at the end."""

    def decode_frames(
        self, positions: np.ndarray, *, allow_skip_loop_filter: bool = False
    ) -> Iterator[GreyFrame]:
        """Yield one `GreyFrame` for each of the ascending `positions`, even if it is undecodable.

        With `allow_skip_loop_filter`, deblocking is skipped where downscaling hides the artefacts.
        """
        for recording, index, recording_positions in self._split_by_recording(positions):
            position_by_frame_index = dict(
                zip(
                    self.frame_indices[recording_positions].tolist(),
                    recording_positions.tolist(),
                    strict=True,
                )
            )
            pending_indices = iter(position_by_frame_index)
            last_index = -1
            skip_loop_filter = allow_skip_loop_filter and _can_skip_loop_filter(
                recording, index, self.image_size
            )
            decoded_frames = decode_frames(
                recording,
                index,
                self.frame_indices[recording_positions],
                skip_loop_filter=skip_loop_filter,
            )
            for frame_index, frame, is_damaged in decoded_frames:
                if frame_index > last_index:
                    while (last_index := next(pending_indices)) < frame_index:
                        yield position_by_frame_index[last_index], None, True
                    yield (
                        position_by_frame_index[frame_index],
                        to_greyscale(frame, self.image_size),
                        is_damaged,
                    )
            yield from (
                (position_by_frame_index[frame_index], None, True)
                for frame_index in pending_indices
            )

    @property
    def can_skip_loop_filter(self) -> bool:
        """Whether downscaling hides the artefacts of skipping deblocking in every recording."""
        return all(
            _can_skip_loop_filter(recording, index, self.image_size)
            for recording, index in self.recordings
        )

    def read_packet_sizes(self, positions: np.ndarray) -> np.ndarray:
        """Return the packet size in bytes of the frame at each of `positions`, without decoding."""
        groups = self._split_by_recording(positions)
        return np.concatenate(
            [
                read_packet_sizes(recording, index, self.frame_indices[recording_positions])
                for recording, index, recording_positions in groups
            ]
        )

    def is_reordered(self, positions: np.ndarray) -> bool:
        """Return whether the frames at `positions`, all of one recording, are stored out of order.

        Decode order differs from presentation order where there are B-frames.
        """
        index = self.recordings[int(self.recording_indices[positions[0]])][1]
        return bool((np.diff(index.packet_indices[self.frame_indices[positions]]) < 0).any())

    def _split_by_recording(
        self, positions: np.ndarray
    ) -> Iterator[tuple[Recording, RecordingIndex, np.ndarray]]:
        """Yield each run of `positions` that is in one recording, with the recording and index."""
        for recording_positions in np.split(
            positions, np.flatnonzero(np.diff(self.recording_indices[positions])) + 1
        ):
            if len(recording_positions):
                recording_index = int(self.recording_indices[recording_positions[0]])
                yield *self.recordings[recording_index], recording_positions


def build_frame_streams(
    recordings: Sequence[Recording], start_us: int, end_us: int
) -> Iterator[FrameStream]:
    """Yield the frames of `recordings` in [start_us, end_us), as one stream per working size.

    `recordings` must be in priority order: where they overlap, the first one supplies the frames.
    """
    groups_by_size: dict[Size, tuple[list[tuple[Recording, RecordingIndex]], list[np.ndarray]]] = {}
    for recording, index, intervals in resolve_recording_overlaps(recordings):
        timestamps_us = recording.start_or_zero + index.frame_offsets_us
        index_bounds = np.searchsorted(
            timestamps_us,
            [interval[1:] for interval in clip_intervals(intervals, start_us, end_us)],
        )
        frame_indices = np.concatenate(
            [np.empty(0, int), *(np.arange(*bounds) for bounds in index_bounds)]
        )
        if len(frame_indices):
            stream_recordings, column_blocks = groups_by_size.setdefault(
                compute_working_size(recording.display_size), ([], [])
            )
            keyframe_indices = index.keyframe_frame_indices[index.find_keyframes(frame_indices)]
            columns = (
                len(stream_recordings),
                frame_indices,
                timestamps_us[frame_indices],
                keyframe_indices,
                index.frame_period_us,
                index.max_frame_period_us,
            )
            stream_recordings.append((recording, index))
            column_blocks.append(np.array(np.broadcast_arrays(*columns)))
    for working_size, (stream_recordings, column_blocks) in groups_by_size.items():
        stream_columns = np.concatenate(column_blocks, axis=1)
        (
            recording_indices,
            frame_indices,
            timestamps_us,
            keyframe_indices,
            frame_periods_us,
            max_frame_periods_us,
        ) = stream_columns[:, np.argsort(stream_columns[2])]
        # The appended sentinel puts a gap after the last frame.
        steps_us = np.diff(timestamps_us, append=2**62)
        yield FrameStream(
            working_size,
            stream_recordings,
            recording_indices,
            frame_indices,
            timestamps_us,
            keyframe_indices,
            np.where(steps_us <= max_frame_periods_us, steps_us, frame_periods_us),
        )


def _can_skip_loop_filter(recording: Recording, index: RecordingIndex, working_size: Size) -> bool:
    max_gop_frames = np.diff(index.keyframe_frame_indices, append=recording.frame_count).max()
    min_pixel_count = _MIN_UNFILTERED_DOWNSCALE_FACTOR**2 * working_size[0] * working_size[1]
    return bool(
        recording.pixel_count >= min_pixel_count and max_gop_frames <= _MAX_UNFILTERED_GOP_FRAMES
    )
