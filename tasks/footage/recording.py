"""Recordings, each a video file or an image sequence: their metadata, probing and decoding."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from countcore.errors import PeoplecountError
from countcore.frozen_model import compute_digest
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.image_size import Size, compute_working_size
from tasks import files
from tasks.files import FileEntry
from tasks.footage import images, video
from tasks.footage.container import (
    INIT_SEGMENT_NAME,
    FootageError,
    MissingInitSegmentError,
    ReadAheadFile,
)
from tasks.footage.index import INDEXER_VERSION, RecordingIndex
from tasks.footage.indexing import IndexingResult, index_video
from tasks.footage.video import DecodedFrame
from tasks.timestamps import to_timestamp_us

MAX_FPS = 300
"""The highest plausible frame rate. A phone's slow motion has 240 frames a second."""

# Fewer frame intervals give no reliable frame rate.
_MIN_FRAME_INTERVAL_COUNT = 10
# A time-lapse with a lower frame rate is timestamped with capture times, not playback times.
_MIN_PLAYBACK_FPS = 5
_FPS_ADVICE = "give the rate at which it was filmed with --fps, or with `true_fps` in a site file"
_HASH_SAMPLE_BYTES = 2**12  # read at the start, middle and end of a file


@dataclass(frozen=True, slots=True)
class Recording:
    """The metadata of a video file or image sequence, as the catalog stores it.

    Listing sets what the path and the settings give, and `probe_recording` what the content does.
    """

    source: str
    """The recording's name in the tables: its path relative to the footage directory."""
    url: str
    size_bytes: int
    mtime_seconds: float
    is_image_sequence: bool = False
    """Whether it is an image sequence. `url` is then a directory, or the first dated still."""
    fps: float | None = None
    """The frame rate that the user configured, if any."""
    id: str = ""
    """A digest of the content, which is unchanged by a move."""
    start: int | None = None
    """The start timestamp in microseconds, or None if the recording is undated."""
    creation_time_us: int | None = None
    """The container's creation time, or else mtime minus duration if `is_mtime_end_time`."""
    duration_us: int = 0
    frame_count: int = 0
    width: int = 0
    height: int = 0
    packed_index: bytes = b""
    """The `RecordingIndex`, serialised by its `to_bytes`."""
    failure_message: str | None = None
    """The reason that the recording cannot be counted, or None if it can."""
    truncation_message: str | None = None
    """A description of what is missing from a truncated recording, whose remainder is counted."""
    first_frame_hash: str = ""
    """A hash of the first frame, which is unchanged by remuxing and truncation."""
    packet_size_hash: str = ""
    """A hash of the sequence of packet sizes, which is unchanged by remuxing."""
    indexer_version: int = 1
    overrides_timestamps: bool = False
    """Whether `fps` applies even if the recording has timestamps."""
    corrected_width: int = 0
    """The width that restores the true aspect ratio, or 0 if the pixels are square."""
    image_offsets_us: tuple[int, ...] = ()
    """Each still's time since the first, parsed from the file names. Probing clears it."""
    is_mtime_end_time: bool = False
    """Whether `mtime_seconds` can be taken as the recording's end. Probing clears it."""

    @property
    def coded_size(self) -> Size:
        """The upright (width, height) in stored pixels, to which labels and shapes refer."""
        return self.width, self.height

    @property
    def display_size(self) -> Size:
        """The (width, height) at the true aspect ratio, at which frames are analysed and shown."""
        return self.corrected_width or self.width, self.height

    @property
    def pixel_count(self) -> int:
        """The number of stored pixels in a frame."""
        return self.width * self.height

    def with_aspect_ratio(self, aspect_ratio: float) -> Recording:
        """Return a copy whose `display_size` has `aspect_ratio` (width over height).

        A correction that is too small to change the working size is dropped.
        """
        width = round(self.height * aspect_ratio)
        working_size = compute_working_size((width, self.height))
        is_unchanged = working_size == compute_working_size(self.coded_size)
        return replace(self, corrected_width=0 if is_unchanged else width)

    @property
    def cache_key(self) -> str:
        """A digest of the content id, source name, start time and any aspect ratio correction."""
        corrected_size = [compute_working_size(self.display_size)] if self.corrected_width else []
        return compute_digest(self.id, self.source, self.start, *corrected_size)[:12]

    @property
    def start_or_zero(self) -> int:
        """The start timestamp in microseconds, or 0 if the recording is undated."""
        return self.start or 0

    @property
    def end(self) -> int:
        """The exclusive end timestamp in microseconds. An undated recording starts at 0."""
        return self.start_or_zero + self.duration_us


class UnreadableRecordingError(PeoplecountError):
    """A listed recording has been deleted or modified, or cannot be accessed."""

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


def probe_recording(recording: Recording) -> Recording:
    """Index `recording`, and return a copy with the fields that come from its content.

    An invalid or unreadable file sets `failure_message` instead of raising. A failure of S3 as a
    whole is raised.
    """
    listed_recording = recording
    recording = replace(
        listed_recording,
        indexer_version=INDEXER_VERSION,
        image_offsets_us=(),
        is_mtime_end_time=False,
    )
    try:
        result, content_hash = _index_and_hash(listed_recording)
        _check_frame_rate(listed_recording, result.index)
    except FootageError as error:
        return replace(recording, failure_message=str(error))
    except OSError as error:
        return mark_unreadable(recording, _describe_read_error(recording, error))
    duration_us = int(result.index.frame_offsets_us[-1]) + result.index.frame_period_us
    start_from_mtime_us = (
        round(listed_recording.mtime_seconds * MICROSECONDS_PER_SECOND) - duration_us
        if listed_recording.is_mtime_end_time
        else None
    )
    probed_recording = replace(
        recording,
        id=compute_digest(
            recording.size_bytes,
            content_hash,
            result.index.frame_offsets_us.tobytes(),
            result.index.keyframe_sizes.tobytes(),
        ),
        creation_time_us=(
            to_timestamp_us(result.creation_time, ZoneInfo("UTC"))
            if result.creation_time
            else start_from_mtime_us
        ),
        duration_us=duration_us,
        frame_count=len(result.index.frame_offsets_us),
        width=result.coded_size[0],
        height=result.coded_size[1],
        packed_index=result.index.to_bytes(),
        truncation_message=result.truncation_message,
        first_frame_hash=result.first_frame_hash,
        packet_size_hash=result.packet_size_hash,
    )
    return probed_recording.with_aspect_ratio(
        result.pixel_aspect_ratio * probed_recording.width / probed_recording.height
    )


def _index_and_hash(recording: Recording) -> tuple[IndexingResult, str]:
    """Return the result of indexing `recording`, and a hash of samples of its content."""
    if not recording.size_bytes:
        raise FootageError("the file is empty")
    if recording.is_image_sequence:
        entries = images.list_image_sequence(recording.url)[
            : len(recording.image_offsets_us) or None
        ]
        if len(entries) < len(recording.image_offsets_us):
            raise FileNotFoundError(recording.url)
        middle_entry = entries[len(entries) // 2]
        content_hash = compute_digest(
            [entry.size_bytes for entry in entries],
            middle_entry.size_bytes and _hash_samples(middle_entry.url, middle_entry.size_bytes),
        )
        result = images.index_image_sequence(entries, recording.fps, recording.image_offsets_us)
        return result, content_hash
    file = ReadAheadFile(recording.url, recording.size_bytes)
    result = index_video(file, recording.fps, overrides_timestamps=recording.overrides_timestamps)
    return result, _hash_samples(recording.url, recording.size_bytes)


def _check_frame_rate(recording: Recording, index: RecordingIndex) -> None:
    """Raise FootageError if the frame rate or the name shows that `recording` is sped up.

    Such footage would silently be undercounted, and at the wrong times.
    """
    interval_count = len(index.frame_offsets_us) - 1
    mean_fps = interval_count * MICROSECONDS_PER_SECOND / max(index.frame_offsets_us[-1], 1)
    if interval_count >= _MIN_FRAME_INTERVAL_COUNT and mean_fps > MAX_FPS:
        raise FootageError(f"it is stamped at {mean_fps:,.0f} frames a second: {_FPS_ADVICE}")
    is_time_lapse = re.search(r"(time|hyper)[-_ ]?lapse", recording.source, re.IGNORECASE)
    if is_time_lapse and mean_fps >= _MIN_PLAYBACK_FPS and not recording.overrides_timestamps:
        raise FootageError(f"its name tells of a time-lapse: {_FPS_ADVICE}")


def mark_unreadable(recording: Recording, cause: str) -> Recording:
    """Return a copy that has failed with `cause`. Its zero mtime makes the next run retry it."""
    return replace(recording, failure_message=cause, mtime_seconds=0.0)


def decode_frames(
    recording: Recording,
    index: RecordingIndex,
    frame_indices: np.ndarray,
    *,
    skip_loop_filter: bool = False,
) -> Iterator[DecodedFrame]:
    """Yield the frames of `recording` at the ascending `frame_indices`, skipping undecodable ones.

    `skip_loop_filter` trades accuracy for speed, as in `decode_video`. Raise
    UnreadableRecordingError if the recording has been deleted or modified, or cannot be accessed.
    """
    with _translate_read_errors(recording):
        if recording.is_image_sequence:
            yield from images.decode_images(
                _list_images_cached(recording.url, recording.id), frame_indices
            )
        elif len(frame_indices):
            file = ReadAheadFile(recording.url, recording.size_bytes)
            yield from video.decode_video(
                file, index, frame_indices, skip_loop_filter=skip_loop_filter
            )


def read_packet_sizes(
    recording: Recording, index: RecordingIndex, frame_indices: np.ndarray
) -> np.ndarray:
    """Return the packet size in bytes of each of a video's ascending `frame_indices`.

    A corrupt or missing packet gives -1. Raise UnreadableRecordingError as `decode_frames` does.
    """
    with _translate_read_errors(recording):
        return video.read_video_packet_sizes(
            ReadAheadFile(recording.url, recording.size_bytes), index, frame_indices
        )


@contextmanager
def _translate_read_errors(recording: Recording) -> Iterator[None]:
    """Re-raise an error in reading `recording` as UnreadableRecordingError."""
    try:
        yield
    except (OSError, FootageError, ValueError) as error:
        raise UnreadableRecordingError(
            recording.source, _describe_read_error(recording, error)
        ) from error


def decode_all_frames(recording: Recording) -> None:
    """Decode and discard every frame, to test whether `recording` crashes a worker."""
    with suppress(UnreadableRecordingError):
        for _ in decode_frames(
            recording,
            RecordingIndex.from_bytes(recording.packed_index),
            np.arange(recording.frame_count),
        ):
            pass


def _describe_read_error(recording: Recording, error: Exception) -> str:
    """Return the failure message for `error`, or re-raise it if S3 as a whole has failed."""
    if isinstance(error, MissingInitSegmentError):
        return f"it is a fragment, and there is no {INIT_SEGMENT_NAME} beside it"
    if isinstance(error, PermissionError):
        return "permission to read it is denied"
    if isinstance(error, FileNotFoundError) or not isinstance(error, OSError):
        return "it was removed or replaced while it was read"
    if files.is_remote(recording.url):
        raise error
    return f"it cannot be read: {error.strerror}"


def _hash_samples(url: str, size_bytes: int) -> str:
    """Return the SHA-256 of samples from the start, middle and end of the file at `url`."""
    offsets = {0, size_bytes // 2, max(0, size_bytes - _HASH_SAMPLE_BYTES)}
    samples = (
        files.read_file(url, offset, min(offset + _HASH_SAMPLE_BYTES, size_bytes))
        for offset in sorted(offsets)
    )
    return hashlib.sha256(b"".join(samples)).hexdigest()


@lru_cache(maxsize=8)
def _list_images_cached(url: str, recording_id: str) -> list[FileEntry]:
    """List the image sequence at `url`. `recording_id` only serves as part of the cache key.

    A chunk decodes a recording several times, and its directory may be very large.
    """
    return images.list_image_sequence(url)
