"""Detecting static groups of pictures (GOPs) from packet sizes, so that they need not be decoded.

A GOP is static if its keyframe and the next both show only background, and its packets are small
and no larger than is typical at their offset within a GOP. A person who enters and leaves between
two keyframes enlarges several nearby packets, whereas an update of a burnt-in clock enlarges one.
With B-frames a single packet can hold all of a brief event, so any outlier disqualifies the GOP.
"""

from collections.abc import Sequence

import numpy as np

from countcore.vision.background import Background
from countcore.vision.point_extraction import are_both_background
from tasks.pipeline.extraction.frame_stream import FrameStream

StaticFrameImages = dict[int, np.ndarray]
"""The image that substitutes for each frame of a static GOP, by stream position."""

MAX_STATIC_GOPS = 320
"""The limit on static GOPs per search of a chunk, since an image of each is held in memory."""

# Skipping a shorter GOP saves too little decoding.
_MIN_GOP_FRAMES = 8
# Fewer GOPs give no reliable median packet size.
_MIN_GOP_COUNT = 5
# A packet is small up to the base size plus one byte for every so many pixels of the frame.
_SMALL_PACKET_BASE_BYTES = 24
_SMALL_PACKET_PIXELS_PER_BYTE = 12_000
# No update of a burnt-in clock exceeds this multiple of the small packet size.
_MAX_PACKET_SIZE_FACTOR = 4
# The allowance for container headers and audio in the file.
_MAX_OVERHEAD_BYTES_PER_FRAME = 600
# An outlier exceeds the median packet size by this many median absolute deviations, plus a byte.
_OUTLIER_MAD_FACTOR = 4
# A higher outlier threshold, caused by noise, could hide a distant pedestrian.
_MAX_OUTLIER_THRESHOLD_BYTES = 40
# Two outliers at most this far apart indicate motion.
_MAX_OUTLIER_DISTANCE_PACKETS = 8


def find_static_frames(
    stream: FrameStream, positions: np.ndarray, backgrounds: Sequence[Background]
) -> StaticFrameImages:
    """Map each frame of a static GOP to its keyframe's image, decoding only keyframes.

    The GOPs from the first to the last of the ascending `positions` are searched.
    """
    gops = _select_motionless_gops(
        stream, _find_small_gops(stream, positions[0], positions[-1])[:MAX_STATIC_GOPS]
    )
    keyframe_positions = np.unique(np.array([(gop[0], gop[-1] + 1) for gop in gops], int))
    keyframe_images = {
        position: image
        for position, image, is_damaged in stream.decode_frames(keyframe_positions)
        if not is_damaged
    }
    static_images: StaticFrameImages = {}
    for gop in gops:
        first_image = keyframe_images.get(gop[0])
        next_image = keyframe_images.get(gop[-1] + 1)
        if (
            first_image is not None
            and next_image is not None
            and are_both_background(first_image, next_image, backgrounds)
        ):
            static_images |= dict.fromkeys(gop.tolist(), first_image)
    return static_images


def _select_motionless_gops(stream: FrameStream, gops: list[np.ndarray]) -> list[np.ndarray]:
    """Return the `gops`, each an array of stream positions, whose packet sizes show no motion."""
    if len(gops) < _MIN_GOP_COUNT:
        return []
    gop_lengths = np.array([len(gop) for gop in gops])
    small_packet_bytes = _compute_small_packet_bytes(stream, gops[0][0])
    # One row per GOP, padded with NaN.
    packet_sizes = np.full((len(gops), gop_lengths.max()), np.nan)
    packet_sizes[np.arange(gop_lengths.max()) < gop_lengths[:, None]] = stream.read_packet_sizes(
        np.concatenate(gops)
    )
    packet_sizes = packet_sizes[:, 1:]  # Keyframes are large whether or not anything moves.
    is_small = (np.nanmedian(packet_sizes, 1) <= small_packet_bytes) & (
        np.nanmin(packet_sizes, 1) > 0
    )
    is_small &= np.nanmax(packet_sizes, 1) <= _MAX_PACKET_SIZE_FACTOR * small_packet_bytes
    if is_small.sum() < _MIN_GOP_COUNT:
        return []
    packet_sizes = packet_sizes[is_small, : gop_lengths[is_small].max() - 1]
    has_offset_median = np.isfinite(packet_sizes).sum(0) >= _MIN_GOP_COUNT
    excess_bytes = packet_sizes - np.where(
        has_offset_median, np.nanmedian(packet_sizes, 0), np.nanmedian(packet_sizes)
    )
    threshold_bytes = 1 + _OUTLIER_MAD_FACTOR * np.nanmedian(np.abs(excess_bytes))
    if threshold_bytes > _MAX_OUTLIER_THRESHOLD_BYTES:
        return []
    motionless_gops = []
    for gop_index, is_outlier in zip(
        np.flatnonzero(is_small), excess_bytes > threshold_bytes, strict=True
    ):
        gop = gops[gop_index]
        outlier_offsets = np.flatnonzero(is_outlier)
        has_motion = (
            len(outlier_offsets)
            if stream.is_reordered(gop)
            else (np.diff(outlier_offsets) <= _MAX_OUTLIER_DISTANCE_PACKETS).any()
        )
        motionless_gops += [] if has_motion else [gop]
    return motionless_gops


def _compute_small_packet_bytes(stream: FrameStream, position: int) -> float:
    """Return the size up to which a packet is small, for the recording at `position`."""
    recording = stream.recordings[stream.recording_indices[position]][0]
    return _SMALL_PACKET_BASE_BYTES + recording.pixel_count / _SMALL_PACKET_PIXELS_PER_BYTE


def _find_small_gops(
    stream: FrameStream, first_position: int, last_position: int
) -> list[np.ndarray]:
    """Return the positions of each complete GOP in the inclusive range that is small in its file.

    This uses only the byte offsets in the recording's index, so it reads no packets.
    """
    keyframe_positions = np.flatnonzero(stream.frame_indices == stream.keyframe_indices)
    gops = []
    for start, end in zip(
        keyframe_positions[:-1].tolist(), keyframe_positions[1:].tolist(), strict=True
    ):
        index = stream.recordings[stream.recording_indices[start]][1]
        is_contiguous = (
            stream.frame_indices[end - 1] - stream.frame_indices[start] == end - 1 - start
        )
        if (
            end > first_position
            and start <= last_position
            and end - start >= _MIN_GOP_FRAMES
            and is_contiguous
        ):
            gop_index = int(index.find_keyframes(stream.frame_indices[start]))
            file_bytes = stream.recordings[stream.recording_indices[start]][0].size_bytes
            gop_bytes = (
                np.append(index.keyframe_byte_offsets[gop_index : gop_index + 2], file_bytes)[1]
                - index.keyframe_byte_offsets[gop_index]
            )
            max_bytes = (end - start) * (
                _compute_small_packet_bytes(stream, start) + _MAX_OVERHEAD_BYTES_PER_FRAME
            )
            is_small = gop_bytes - index.keyframe_sizes[gop_index] <= max_bytes
            gops += [np.arange(start, end)] if is_small else []
    return gops
