"""Random access to the frames of a video file, decoding only the packets that they depend on."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice

import av
import numpy as np
from av.video.frame import PictureType

from tasks.footage.container import ReadAheadFile, iter_packets, open_container
from tasks.footage.index import RecordingIndex
from tasks.footage.indexing import ELEMENTARY_STREAM_FORMATS, get_container_format

DecodedFrame = tuple[int, av.VideoFrame, bool]
"""A frame's index, the frame, and whether it is corrupt or is predicted from a corrupt one."""

# A seek is only worthwhile if it skips at least this many packets.
_MIN_SEEK_DISTANCE_PACKETS = 4
_H26X_CODECS = ("h264", "hevc")


def decode_video(
    file: ReadAheadFile,
    index: RecordingIndex,
    frame_indices: np.ndarray,
    *,
    skip_loop_filter: bool = False,
) -> Iterator[DecodedFrame]:
    """Yield the frames of `file` at the ascending `frame_indices`, skipping undecodable ones.

    `skip_loop_filter` disables H.264 and HEVC deblocking, except on keyframes. That saves a quarter
    of the time, and leaves errors of a few grey levels in single pixels, which accumulate until the
    next keyframe.
    """
    pending_frames = dict(
        zip(index.packet_indices[frame_indices].tolist(), frame_indices.tolist(), strict=True)
    )
    for codec, run in _iter_packet_runs(file, index, frame_indices):
        if skip_loop_filter and not codec.is_open and codec.name in _H26X_CODECS:
            codec.options = codec.options | {"skip_loop_filter": "nokey"}
        yield from _decode_run(codec, run, pending_frames)


def read_video_packet_sizes(
    file: ReadAheadFile, index: RecordingIndex, frame_indices: np.ndarray
) -> np.ndarray:
    """Return the packet size in bytes of each of the ascending `frame_indices`, without decoding.

    A corrupt or missing packet gives -1.
    """
    indexed_packets = (
        indexed_packet
        for _, run in _iter_packet_runs(file, index, frame_indices)
        for indexed_packet in run
    )
    size_by_packet_index = {
        packet_index: packet.size
        for packet_index, packet in indexed_packets
        if not packet.is_corrupt
    }
    return np.array(
        [
            size_by_packet_index.get(packet_index, -1)
            for packet_index in index.packet_indices[frame_indices].tolist()
        ]
    )


def _iter_packet_runs(
    file: ReadAheadFile, index: RecordingIndex, frame_indices: np.ndarray
) -> Iterator[tuple[av.VideoCodecContext, Iterator[tuple[int, av.Packet]]]]:
    """Yield each run of consecutive packets that `frame_indices` needs, with its decoder.

    A run starts at a keyframe and yields (packet index, packet). Consume it before the next run.
    """
    packet_indices = index.packet_indices[frame_indices]
    keyframe_indices = index.find_keyframes(frame_indices)
    furthest_packet_indices = np.maximum.accumulate(packet_indices)
    run_starts = np.flatnonzero(
        index.keyframe_packet_indices[keyframe_indices]
        > np.append(-np.inf, furthest_packet_indices[:-1]) + _MIN_SEEK_DISTANCE_PACKETS
    )
    last_packet_indices = furthest_packet_indices[
        np.append(run_starts[1:], len(packet_indices)) - 1
    ]
    with ExitStack() as exit_stack:
        seeker = _KeyframeSeeker(file, index, exit_stack)
        for keyframe_index, last_packet_index in zip(
            keyframe_indices[run_starts], last_packet_indices, strict=True
        ):
            run_indices = range(
                index.keyframe_packet_indices[keyframe_index], last_packet_index + 1
            )
            packets = seeker.read_from_keyframe(keyframe_index)
            yield seeker.stream.codec_context, zip(run_indices, packets, strict=False)


def _decode_run(
    codec: av.VideoCodecContext,
    run: Iterator[tuple[int, av.Packet]],
    pending_frames: dict[int, int],
) -> Iterator[DecodedFrame]:
    """Decode `run`, and yield the frames in `pending_frames`, removing each from it.

    `pending_frames` maps packet indices to frame indices. Each packet's timestamps are overwritten
    with its index, which the decoder passes on to the frame.
    """
    can_skip_frames = codec.name in _H26X_CODECS
    is_reference_corrupt = False
    corrupt_packet_indices: set[int] = set()
    for packet_index, packet in chain(run, [(-1, None)]):
        if packet is not None:
            packet.pts = packet.dts = packet_index
            if packet.is_corrupt:
                corrupt_packet_indices.add(packet_index)
            if can_skip_frames:
                codec.skip_frame = "DEFAULT" if packet_index in pending_frames else "NONREF"
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:
            is_reference_corrupt = True
            continue
        for frame in frames:
            is_corrupt = frame.is_corrupt or frame.pts in corrupt_packet_indices
            if frame.pict_type != PictureType.B:
                is_reference_corrupt = is_corrupt or (is_reference_corrupt and not frame.key_frame)
            if frame.pts in pending_frames:
                yield pending_frames.pop(frame.pts), frame, is_corrupt or is_reference_corrupt
    codec.flush_buffers()


class _KeyframeSeeker:
    """A demuxer that seeks to keyframes, and verifies each seek against the index.

    A `keyframe_index` is a position in the index's `keyframe_*` arrays.
    """

    def __init__(self, file: ReadAheadFile, index: RecordingIndex, exit_stack: ExitStack) -> None:
        self._file = file
        self._index = index
        self._exit_stack = exit_stack
        self._open_container()

    def _open_container(self, start_offset: int = 0) -> None:
        """Close any open container, and open the file from byte `start_offset`."""
        self._exit_stack.close()
        self._container, self.stream = self._exit_stack.enter_context(
            open_container(self._file, start_offset=start_offset)
        )
        self._is_at_start = not start_offset

    def read_from_keyframe(self, keyframe_index: int) -> Iterator[av.Packet]:
        """Return the packets from a keyframe on, demuxing from the start if the seek fails.

        This may reopen the container, which replaces `stream`.
        """
        packet_index = int(self._index.keyframe_packet_indices[keyframe_index])
        if not (self._is_at_start and keyframe_index == 0):
            self._is_at_start = False
            with suppress(av.FFmpegError):
                if packets := self._seek_keyframe(keyframe_index):
                    return packets
            self._open_container()
        self._is_at_start = False
        return islice(iter_packets(self._container, self.stream), packet_index, None)

    def _seek_keyframe(self, keyframe_index: int) -> Iterator[av.Packet] | None:
        """Return the packets from a keyframe on, or None if none has its offset and size."""
        byte_offset = int(self._index.keyframe_byte_offsets[keyframe_index])
        container_format = get_container_format(self._container)
        if byte_offset < 0:
            return None
        size_bytes = self._index.keyframe_sizes[keyframe_index]
        self._file.prefetch_range = range(byte_offset, byte_offset + int(size_bytes))
        if container_format == "dhav":
            self._open_container(byte_offset)
        elif container_format in ELEMENTARY_STREAM_FORMATS or container_format in (
            "mpegts",
            "mpeg",
        ):
            self._container.seek(byte_offset, unsupported_byte_offset=True)
        else:
            self._container.seek(int(self._index.keyframe_pts[keyframe_index]), stream=self.stream)
        packets = iter_packets(self._container, self.stream)
        for packet in packets:
            if packet.pos == byte_offset and packet.size == size_bytes:
                return chain([packet], packets)
            if (packet.pos or 0) > byte_offset:
                break
        return None
