"""Computing the points of one chunk: frame selection, background estimation and frame metadata."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from countcore.signal.run_lengths import find_true_runs
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision import background, frame_sampling
from countcore.vision.background import (
    BACKGROUND_WINDOW_US,
    SAMPLE_MARGIN_AFTER_US,
    SAMPLE_MARGIN_BEFORE_US,
)
from countcore.vision.image_size import downsample_by_two
from countcore.vision.point_extraction import Frame, extract_points
from countcore.vision.points import POINTS_SCHEMA
from tasks.pipeline.extraction import selective_decoding
from tasks.pipeline.extraction.chunks import Chunk
from tasks.pipeline.extraction.frame_stream import FrameStream, GreyFrame, build_frame_streams


def compute_chunk_points(chunk: Chunk) -> pa.Table:
    """Decode `chunk`, and return a POINTS_SCHEMA row for each analysed frame, in time order."""
    boundaries_us = [
        chunk.start,
        *range(
            chunk.start // BACKGROUND_WINDOW_US * BACKGROUND_WINDOW_US + BACKGROUND_WINDOW_US,
            chunk.end,
            BACKGROUND_WINDOW_US,
        ),
        chunk.end,
    ]
    tables = [POINTS_SCHEMA.empty_table()]
    for start_us, end_us in pairwise(boundaries_us):
        window_start_us = start_us // BACKGROUND_WINDOW_US * BACKGROUND_WINDOW_US
        for stream in build_frame_streams(
            chunk.recordings,
            window_start_us - SAMPLE_MARGIN_BEFORE_US,
            window_start_us + BACKGROUND_WINDOW_US + SAMPLE_MARGIN_AFTER_US,
        ):
            tables.append(_extract_stream_points(stream, start_us, end_us, chunk))
    return pa.concat_tables(tables).sort_by("clock") if len(tables) > 2 else tables[-1]


def _extract_stream_points(
    stream: FrameStream, start_us: int, end_us: int, chunk: Chunk
) -> pa.Table:
    """Return the points of the frames in [start_us, end_us), with backgrounds from all `stream`."""
    timestamps_us = stream.timestamps_us
    is_keyframe = stream.frame_indices == stream.keyframe_indices
    analysed_positions = frame_sampling.select_analysed_frames(
        timestamps_us, is_keyframe, chunk.sampling.rate
    )
    durations_seconds = _compute_analysed_durations(stream, analysed_positions)
    analysed_timestamps_us = timestamps_us[analysed_positions]
    is_in_interval = (analysed_timestamps_us >= start_us) & (analysed_timestamps_us < end_us)
    if not is_in_interval.any():
        return POINTS_SCHEMA.empty_table()
    blank_image = np.zeros(stream.image_size[::-1], np.uint8)
    backgrounds = background.estimate_backgrounds(
        _sample_background_modes(stream, is_keyframe) or [{0: downsample_by_two(blank_image)}]
    )

    required_positions = frame_sampling.add_reference_frames(
        timestamps_us, analysed_positions, start_us, end_us
    )
    # The keyframes of the required frames are decoded too, for their checksums.
    keyframe_positions = required_positions - (
        stream.frame_indices[required_positions]
        - stream.keyframe_indices[required_positions].clip(min=0)
    )
    keyframe_positions = keyframe_positions[
        (keyframe_positions >= 0)
        & (
            stream.recording_indices[keyframe_positions.clip(min=0)]
            == stream.recording_indices[required_positions]
        )
    ]
    duration_by_position = dict(
        zip(
            analysed_positions[is_in_interval].tolist(),
            durations_seconds[is_in_interval].tolist(),
            strict=True,
        )
    )
    positions = np.union1d(required_positions, keyframe_positions)
    decoded_frames = selective_decoding.decode_frames_selectively(
        stream, positions, backgrounds, chunk.sampling.point_kind
    )
    frames = _iter_extraction_frames(
        stream, decoded_frames, set(required_positions.tolist()), duration_by_position, blank_image
    )
    return extract_points(frames, backgrounds, chunk.sampling.point_kind).sort_by("clock")


def _sample_background_modes(
    stream: FrameStream, is_keyframe: np.ndarray
) -> list[dict[int, np.ndarray]]:
    """Decode half-resolution background samples from `stream`, and return them grouped by mode.

    A short interval of different lighting is sampled more densely, so that it gets a background.
    """

    def decode_samples(positions: np.ndarray) -> dict[int, np.ndarray]:
        decoded_frames = stream.decode_frames(positions)
        return {
            position: downsample_by_two(image)
            for position, image, is_damaged in decoded_frames
            if image is not None and not is_damaged
        }

    samples = decode_samples(frame_sampling.select_background_samples(is_keyframe))
    modes = background.group_samples_by_mode(list(samples.values()))
    sampled_positions = np.array(list(samples))
    extra_positions = [
        frame_sampling.select_extra_samples(is_keyframe, sampled_positions, sample_indices)
        for sample_indices in background.find_lighting_outliers(modes)
    ]
    if not sum(map(len, extra_positions)):
        return modes
    samples |= decode_samples(np.unique(np.concatenate(extra_positions)))
    return background.group_samples_by_mode([samples[position] for position in sorted(samples)])


def _compute_analysed_durations(stream: FrameStream, analysed_positions: np.ndarray) -> np.ndarray:
    """Return the seconds of footage that each frame in `analysed_positions` represents.

    An analysed frame represents itself and the frames up to the next analysed frame or gap.
    """
    representative_indices = (
        np.searchsorted(analysed_positions, np.arange(len(stream.timestamps_us)), "right") - 1
    )
    is_counted = representative_indices >= 0
    is_after_gap = np.append(False, np.diff(stream.timestamps_us) > stream.durations_us[:-1])
    for position, _ in find_true_runs(is_after_gap):
        representative_index = representative_indices[position]
        if analysed_positions[representative_index] != position:
            end_position = np.searchsorted(representative_indices, representative_index, "right")
            is_counted[position:end_position] = False
    durations_us = np.bincount(
        representative_indices[is_counted], stream.durations_us[is_counted], len(analysed_positions)
    )
    return durations_us / MICROSECONDS_PER_SECOND


def _iter_extraction_frames(
    stream: FrameStream,
    decoded_frames: Iterable[GreyFrame],
    required_positions: set[int],
    duration_by_position: dict[int, float],
    blank_image: np.ndarray,
) -> Iterator[Frame]:
    """Yield a `Frame` for each of `decoded_frames` that is in `required_positions`.

    Frames in `duration_by_position` (seconds) are analysed, and carry metadata that includes their
    keyframe's CRC. The others are motion references. An undecodable frame repeats the previous
    image, or `blank_image` if it is the first.
    """
    last_checksum = (-1, -1, 0)  # (recording index, keyframe index, CRC-32)
    previous_image = blank_image
    for position, image, is_damaged in decoded_frames:
        previous_image = image = previous_image if image is None else image
        recording_index = int(stream.recording_indices[position])
        frame_index = int(stream.frame_indices[position])
        keyframe_index = int(stream.keyframe_indices[position])
        recording = stream.recordings[recording_index][0]
        if frame_index == max(keyframe_index, 0):
            last_checksum = recording_index, keyframe_index, zlib.crc32(image[::4].tobytes())
        if position not in required_positions:
            continue
        timestamp_us = int(stream.timestamps_us[position])
        metadata = position in duration_by_position and {
            "source": recording.source,
            "frame": frame_index,
            "seconds": (timestamp_us - recording.start_or_zero) / MICROSECONDS_PER_SECOND,
            "duration": duration_by_position[position],
            "width": recording.width,
            "height": recording.height,
            "keyframe": keyframe_index,
            "keyframe_crc": (
                last_checksum[2] if last_checksum[:2] == (recording_index, keyframe_index) else 0
            ),
        }
        yield Frame(image, timestamp_us, is_damaged, metadata or None)
