"""Opening a video file with FFmpeg, restricted to safe formats and reading only what is needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from countcore.errors import PeoplecountError
from tasks import files

MAX_FRAME_PIXELS = 8192 * 8192
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS), "threads": "1"}

FRAGMENT_EXTENSION = ".m4s"
INIT_SEGMENT_NAME = "init.mp4"
"""The header file that is prepended to each MP4 fragment in the same directory."""

UNSUPPORTED_EXTENSIONS = {
    *("ave", "blk", "box", "bvr", "cva", "dvr", "g64", "g64x", "ifv", "irf", "media", "mxf"),
    *("mxg", "nvr", "ogv", "psf", "sdv", "sec", "ubv", "v264", "vse"),
}
"""The extensions of recorders' proprietary formats, and of other unsupported video formats."""

# Playlist formats are excluded, because they open other files and URLs.
_ALLOWED_FORMATS = "mov,matroska,avi,mpegts,mpeg,dhav,flv,asf,h264,hevc,mpegvideo,m4v,mjpeg"
_DEMUXER_OPTIONS = {
    "format_whitelist": _ALLOWED_FORMATS,
    "protocol_whitelist": "none",
    "analyzeduration": "700000",
}
_MIN_READ_BYTES = 2**16
_MAX_READ_BYTES = 2**23


class FootageError(PeoplecountError):
    """A recording cannot be read, and a retry will not help."""


class MissingInitSegmentError(FileNotFoundError):
    """An MP4 fragment has no initialisation segment in its directory, though one may yet arrive."""


class ReadAheadFile:
    """A read-only file object for FFmpeg, whose read-ahead grows while reads are sequential.

    `size_bytes` is the size of the file at `url`. An MP4 fragment is read with its initialisation
    segment prepended, which then counts in all offsets and in the attribute `size_bytes`.
    """

    def __init__(self, url: str, size_bytes: int) -> None:
        self._init_segment = _read_init_segment(url) if url.endswith(FRAGMENT_EXTENSION) else b""
        self.url = url
        self.size_bytes = len(self._init_segment) + size_bytes
        self.skipped_range = range(0)
        """The byte offsets that read as zeros, without being fetched."""
        self.prefetch_range = range(0)
        """The byte offsets that are about to be read, and so are fetched in one request."""
        self.deferred_error: Exception | None = None
        """A read error for `open_container` to raise, since FFmpeg would treat it as EOF."""
        self._position = self._buffer_start = self._sequential_start = 0
        self._buffer = b""

    def read(self, max_bytes: int) -> bytes:
        """Read up to `max_bytes`. Return b"" at the end, or on a failure (see `deferred_error`)."""
        if self._position in self.skipped_range:
            data = bytes(min(max_bytes, self.skipped_range.stop - self._position))
        else:
            if not 0 <= self._position - self._buffer_start < len(self._buffer):
                self._fill_buffer()
            offset = self._position - self._buffer_start
            data = self._buffer[offset : offset + max_bytes]
        self._position += len(data)
        return data

    def _fill_buffer(self) -> None:
        """Replace the buffer with bytes from the current position, or set `deferred_error`."""
        if self._position != self._buffer_start + len(self._buffer):
            self._sequential_start = self._position
        read_ahead_bytes = max((self._position - self._sequential_start) // 4, _MIN_READ_BYTES)
        if self._position in self.prefetch_range:
            read_ahead_bytes += self.prefetch_range.stop - self._position
        end = self._position + min(read_ahead_bytes, _MAX_READ_BYTES)
        header_bytes = len(self._init_segment)
        end = min(end, header_bytes if self._position < header_bytes else self.size_bytes)
        self._buffer_start, self._buffer = self._position, b""
        if self._position < end and not self.deferred_error:
            try:
                file_range = (max(0, offset - header_bytes) for offset in (self._position, end))
                self._buffer = self._init_segment[self._position : end] or files.read_file(
                    self.url, *file_range
                )
                if len(self._buffer) < end - self._position:
                    raise FileNotFoundError(f"{self.url} was replaced while it was read")
            except Exception as error:
                self.deferred_error = error

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move to `offset` bytes from `whence`, but not before 0, and return the new position."""
        self._position = max(0, offset + (0, self._position, self.size_bytes)[whence])
        return self._position

    def tell(self) -> int:
        """Return the current position in bytes."""
        return self._position


def _read_init_segment(fragment_url: str) -> bytes:
    try:
        return files.read_file(
            f"{files.get_parent_url(fragment_url)}/{INIT_SEGMENT_NAME}", 0, _MAX_READ_BYTES
        )
    except FileNotFoundError:
        raise MissingInitSegmentError from None


@contextmanager
def open_container(
    file: ReadAheadFile, *, start_offset: int = 0
) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Open `file` from byte `start_offset`, and yield the container and its main video stream.

    Raise FootageError if it has no decodable video stream. On exit, raise `file.deferred_error` if
    a read has failed.
    """
    file.seek(0)
    options = _DEMUXER_OPTIONS | DECODER_OPTIONS | {"skip_initial_bytes": str(start_offset)}
    try:
        with av.open(file, "r", options=options) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, VideoStream) or stream.codec_context is None:
                raise FootageError("it holds no video that can be decoded")
            stream.codec_context.thread_count = 1
            stream.codec_context.options = dict(DECODER_OPTIONS)
            yield container, stream
    finally:
        if file.deferred_error:
            raise file.deferred_error


def iter_packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """Yield `stream`'s non-empty packets from the current position to the end or a demux error."""
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except av.FFmpegError, IndexError:  # PyAV raises IndexError if corruption adds a stream
        return
