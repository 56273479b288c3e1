"""Building a video file's index from its packets, decoding as few of them as possible."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from countcore.frozen_model import compute_digest
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.image_size import Size
from tasks.footage.container import (
    MAX_FRAME_PIXELS,
    UNSUPPORTED_EXTENSIONS,
    FootageError,
    ReadAheadFile,
    iter_packets,
    open_container,
)
from tasks.footage.frame_conversion import get_quarter_turns, get_upright_size, hash_frame
from tasks.footage.index import RecordingIndex, compute_monotonic_offsets

MAX_CLOCK_RESET_YEAR = 2001
"""The latest year from which a recorder's clock restarts after a reset."""

ELEMENTARY_STREAM_FORMATS = {"h264", "hevc", "mpegvideo", "m4v", "mjpeg"}
"""The formats without a container, whose timestamps FFmpeg only guesses."""

# The containers that store presentation timestamps.
_FORMATS_WITH_PTS = {"mov", "matroska", "mpegts", "mpeg", "flv"}
_MAX_FRAME_COUNT = 20_000_000
# A complete file may fall short of its declared duration by the larger of these two.
_MAX_SHORTFALL_SECONDS = 0.5
_MAX_SHORTFALL_FRAMES = 5
# A declared pixel aspect ratio outside this range is an error, and is ignored.
_PIXEL_ASPECT_RATIO_RANGE = (1 / 3, 3)
# Timestamps are kept if their duration is within this fraction of that at the configured rate.
_FPS_TOLERANCE_FRACTION = 0.01
# One row for each packet, in decode order. A missing timestamp is NaN, and an unknown offset -1.
_PACKET_DTYPE = np.dtype(
    [
        ("pts", float),
        ("dts", float),
        ("byte_offset", int),
        ("size", int),
        ("is_keyframe", bool),
        ("is_discarded", bool),
    ]
)


@dataclass(frozen=True)
class IndexingResult:
    """A recording's index, and the metadata that was read while building it."""

    index: RecordingIndex
    coded_size: Size
    """The upright (width, height) in stored pixels."""
    first_frame_hash: str
    """A hash of the first frame, or "" if that is blank."""
    packet_size_hash: str = ""
    """A hash of the sequence of packet sizes, or "" for an image sequence."""
    creation_time: datetime | None = None
    """The container's creation time, or None if it has no plausible one."""
    truncation_message: str | None = None
    """A description of what is missing from the file, or None if nothing is known to be."""
    pixel_aspect_ratio: float = 1
    """The width over the height of one pixel of the upright frame."""


def get_container_format(container: InputContainer) -> str:
    """Return FFmpeg's first name for the format of `container`, such as "mov" for an MP4."""
    return container.format.name.partition(",")[0]


def index_video(
    file: ReadAheadFile, fps: float | None, *, overrides_timestamps: bool = False
) -> IndexingResult:
    """Index the video in `file`. Raise FootageError if it cannot be counted.

    `fps` times a file without timestamps. With `overrides_timestamps`, it also replaces timestamps
    that disagree with it.
    """
    try:
        with open_container(file) as (container, stream):
            return _index_stream(file, container, stream, fps, overrides_timestamps)
    except av.FFmpegError:
        file.skipped_range = range(0)
        file.seek(4)
        if file.read(4) == b"ftyp":
            raise FootageError("the MP4 has no index: its recording was cut off") from None
        if (extension := file.url.rpartition(".")[2].lower()) in UNSUPPORTED_EXTENSIONS:
            message = (
                f"the format .{extension} cannot be read: have the recorder write or export MP4"
            )
            raise FootageError(message) from None
        raise FootageError("it is not a video in a known format") from None


def _index_stream(
    file: ReadAheadFile,
    container: InputContainer,
    stream: VideoStream,
    fps: float | None,
    overrides_timestamps: bool,
) -> IndexingResult:
    """Read the packets of `stream`, sort them into display order, and give each frame a time."""
    container_format = get_container_format(container)
    codec = stream.codec_context
    if codec.width * codec.height > MAX_FRAME_PIXELS:
        raise FootageError(f"its frames of {codec.width}x{codec.height} are larger than 8192x8192")
    packets, first_frame = _scan_packets(file, container, stream)
    if first_frame is None:
        raise FootageError("none of its frames can be decoded (frames may be 8192x8192 at most)")
    has_pts = container_format in _FORMATS_WITH_PTS and not np.isnan(packets["pts"]).any()
    display_order = (
        _order_by_pts(packets)
        if has_pts
        else np.arange(packets["is_keyframe"].argmax(), len(packets))
    )
    # If the codec may reorder frames and the timestamps do not show it, only decoding finds out.
    is_reordered = (np.diff(display_order) < 0).any() and (
        len(np.unique(packets["pts"])) == len(packets)
    )
    may_reorder = (
        codec.has_b_frames and not is_reordered and not (has_pts and _has_reorder_delay(packets))
    )
    if may_reorder or first_frame.interlaced_frame:
        display_order, packets["is_keyframe"] = _order_by_decoding(file, len(packets))
    display_order = display_order[~packets["is_discarded"][display_order]]
    if not len(display_order):
        raise FootageError("it shows no frames")

    ticks = packets["pts"][display_order] if has_pts else packets["dts"][np.sort(display_order)]
    if has_pts and not is_reordered:
        ticks = packets["pts"][np.sort(display_order)]
    nominal_fps = fps or (
        codec.framerate if container_format in ELEMENTARY_STREAM_FORMATS else stream.guessed_rate
    )
    tick_us = (
        np.nan
        if container_format in ELEMENTARY_STREAM_FORMATS
        else float(stream.time_base or 0) * MICROSECONDS_PER_SECOND
    )
    offsets_us = compute_monotonic_offsets(
        ticks * tick_us, MICROSECONDS_PER_SECOND / float(nominal_fps) if nominal_fps else None
    )
    if offsets_us is None:
        raise FootageError("it has no timestamps: give its frame rate with --fps")
    index = _build_index(packets, display_order, offsets_us)
    truncation_message = _describe_truncation(container, stream, file, index)
    uniform_offsets_us = (
        np.rint(np.arange(len(offsets_us)) * (MICROSECONDS_PER_SECOND / fps)).astype(np.int64)
        if fps
        else offsets_us
    )
    if overrides_timestamps and (
        abs(offsets_us[-1] - uniform_offsets_us[-1])
        > _FPS_TOLERANCE_FRACTION * uniform_offsets_us[-1]
    ):
        index = replace(index, frame_offsets_us=uniform_offsets_us)
    return IndexingResult(
        index,
        get_upright_size(first_frame),
        hash_frame(first_frame),
        _hash_packet_sizes(packets),
        _read_creation_time(container),
        truncation_message,
        _get_pixel_aspect_ratio(stream, first_frame),
    )


def _get_pixel_aspect_ratio(stream: VideoStream, first_frame: av.VideoFrame) -> float:
    """Return the declared pixel aspect ratio after rotation, or 1 if it is absent or absurd."""
    ratio = float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)
    if not _PIXEL_ASPECT_RATIO_RANGE[0] <= ratio <= _PIXEL_ASPECT_RATIO_RANGE[1]:
        return 1
    return 1 / ratio if get_quarter_turns(first_frame) % 2 else ratio


def _scan_packets(
    file: ReadAheadFile, container: InputContainer, stream: VideoStream
) -> tuple[np.ndarray, av.VideoFrame | None]:
    """Return a `_PACKET_DTYPE` row for every packet, and the first frame (None if none decodes).

    An MP4's index describes every packet, so its data after the first frame is not fetched.
    """
    first_frames: list[av.VideoFrame] = []

    def scan_packet(packet: av.Packet) -> tuple[object, ...]:
        """Return the row of `packet`, and decode it if there is no first frame yet."""
        offset = -1 if packet.pos is None else packet.pos
        row = packet.pts, packet.dts, offset, packet.size, packet.is_keyframe, packet.is_discard
        if not first_frames:
            with suppress(av.FFmpegError):
                first_frames.extend(stream.codec_context.decode(packet))
            entries = stream.index_entries
            if (
                first_frames
                and get_container_format(container) == "mov"
                and len(entries) == stream.frames
            ):
                last_entry = entries[len(entries) - 1]
                file.skipped_range = range(
                    offset, min(last_entry.pos + last_entry.size, file.size_bytes)
                )
        return row

    limited_packets = zip(
        range(_MAX_FRAME_COUNT + 1), iter_packets(container, stream), strict=False
    )
    packets = np.fromiter((scan_packet(packet) for _, packet in limited_packets), _PACKET_DTYPE)
    if len(packets) > _MAX_FRAME_COUNT:
        raise FootageError(f"it has more than {_MAX_FRAME_COUNT:,} frames: split it")
    if file.skipped_range:  # it read as zeros, in which FFmpeg's parser found no keyframes
        file.skipped_range = range(0)
        packets["is_keyframe"] = np.isin(
            packets["byte_offset"],
            [entry.pos for entry in stream.index_entries if entry.is_keyframe],
        )
    if not first_frames:
        with suppress(av.FFmpegError):
            first_frames.extend(stream.codec_context.decode(None))
    if len(packets) and not packets["is_keyframe"].any():
        packets["is_keyframe"][0] = True
    return packets, first_frames[0] if first_frames else None


def _has_reorder_delay(packets: np.ndarray) -> bool:
    """Return whether PTS increases strictly and exceeds DTS somewhere.

    The muxer has then allowed for reordering, so the timestamps would show any that occurred.
    """
    return bool(np.nanmax(packets["pts"] - packets["dts"], initial=0) > 0) and bool(
        (np.diff(packets["pts"]) > 0).all()
    )


def _order_by_pts(packets: np.ndarray) -> np.ndarray:
    """Return the indices of `packets` in display order, from the first keyframe on.

    Packets are sorted only within a group of pictures, and never across a clock reset.
    """
    pts = packets["pts"]
    first_keyframe_index = packets["is_keyframe"].argmax()
    is_clock_reset = np.diff(packets["dts"], prepend=np.nan) < 0  # reordering never lowers DTS
    order = np.lexsort((pts, np.cumsum(packets["is_keyframe"] | is_clock_reset)))
    # The frames before the first keyframe refer to frames that the file lacks.
    return order[np.flatnonzero(order == first_keyframe_index)[0] :]


def _order_by_decoding(file: ReadAheadFile, packet_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Decode all of `file`, and return its packet indices in display order and a keyframe mask."""
    display_order: list[int] = []
    is_keyframe = np.zeros(packet_count, bool)
    with open_container(file) as (container, stream):
        for packet_index, packet in enumerate(chain(iter_packets(container, stream), [None])):
            if packet is not None:
                packet.pts = packet.dts = packet_index
            with suppress(av.FFmpegError):
                for frame in stream.codec_context.decode(packet):
                    if frame.pts is not None and (display_order or frame.key_frame):
                        display_order.append(frame.pts)
                        is_keyframe[frame.pts] = frame.key_frame
    return np.array(list(dict.fromkeys(display_order)), int), is_keyframe


def _build_index(
    packets: np.ndarray, display_order: np.ndarray, offsets_us: np.ndarray
) -> RecordingIndex:
    """Build the index in which frame `i` is packet `display_order[i]`, shown at `offsets_us[i]`."""
    frame_index_by_packet = np.full(len(packets), -1)
    frame_index_by_packet[display_order] = np.arange(len(display_order))
    keyframe_packet_indices = np.flatnonzero(
        packets["is_keyframe"] & (np.arange(len(packets)) <= display_order.max())
    )
    if not len(keyframe_packet_indices) or keyframe_packet_indices[0] > display_order.min():
        keyframe_packet_indices = np.append(0, keyframe_packet_indices)
    ticks = np.where(np.isnan(packets["pts"]), np.nan_to_num(packets["dts"]), packets["pts"])
    return RecordingIndex(
        frame_offsets_us=offsets_us,
        packet_indices=display_order,
        keyframe_packet_indices=keyframe_packet_indices,
        keyframe_frame_indices=np.maximum.accumulate(
            frame_index_by_packet[keyframe_packet_indices]
        ),
        keyframe_byte_offsets=packets["byte_offset"][keyframe_packet_indices],
        keyframe_sizes=packets["size"][keyframe_packet_indices],
        keyframe_pts=ticks[keyframe_packet_indices].astype(np.int64),
    )


def _hash_packet_sizes(packets: np.ndarray) -> str:
    """Return a hash of the differences between packet sizes, which remuxing does not change.

    A container adds a constant overhead to each packet, which the differences cancel. It also adds
    headers to keyframes, so those are excluded unless every packet is one.
    """
    sizes = (
        packets["size"]
        if packets["is_keyframe"].all()
        else packets["size"][~packets["is_keyframe"]]
    )
    return compute_digest(np.diff(sizes).tobytes())


def _read_creation_time(container: InputContainer) -> datetime | None:
    """Return the aware creation time of `container`, or None if absent or from an unset clock."""
    tags = {key.lower(): value for key, value in container.metadata.items()}
    with suppress(ValueError):
        creation_time = datetime.fromisoformat(tags.get("creation_time", ""))
        if creation_time.year > MAX_CLOCK_RESET_YEAR:
            return creation_time if creation_time.tzinfo else creation_time.replace(tzinfo=UTC)
    return None


def _describe_truncation(
    container: InputContainer, stream: VideoStream, file: ReadAheadFile, index: RecordingIndex
) -> str | None:
    """Return a message if an MP4, AVI or Matroska file is shorter than its header declares."""
    container_format = get_container_format(container)
    entries = stream.index_entries
    actual_seconds = (index.frame_offsets_us[-1] + index.frame_period_us) / MICROSECONDS_PER_SECOND
    if container_format == "mov":
        last_entry = entries[len(entries) - 1]
        lost_frame_count = max(1, len(entries) - index.packet_indices.max() - 1)
        return (
            f"it is cut short: {lost_frame_count} frames are lost"
            if last_entry.pos + last_entry.size > file.size_bytes
            else None
        )
    declared_seconds = 0.0
    if container_format == "avi":
        declared_seconds = stream.frames * float(stream.time_base or 0)
    elif container_format == "matroska" and len(container.streams) == 1:
        declared_seconds = ((container.duration or 0) - (container.start_time or 0)) / av.time_base
    if declared_seconds - actual_seconds > max(
        _MAX_SHORTFALL_SECONDS,
        _MAX_SHORTFALL_FRAMES * index.frame_period_us / MICROSECONDS_PER_SECOND,
    ):
        return (
            f"it is cut short: {actual_seconds:.1f} s are there, "
            f"of the {declared_seconds:.1f} s that it claims"
        )
    return None
