"""Access to a camera's recordings, and to the frames that the set-up page displays."""

import time
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from countcore.errors import InputError
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.frame_faults import is_dark, is_flat
from countcore.vision.thumbnail import decode_thumbnail
from tasks.footage.frame_conversion import to_bgr
from tasks.footage.frame_thumbnails import iter_frame_thumbnails
from tasks.footage.index import RecordingIndex
from tasks.footage.listing import describe_missing_footage, list_footage
from tasks.footage.location import FootageLocation
from tasks.footage.recording import Recording, decode_frames, probe_recording
from tasks.reporting import encode
from tasks.setup.annotations import format_frame_id, parse_frame_id
from tasks.setup.merge import EditorState
from tasks.timestamps import to_datetime, to_local_date

SAMPLE_FRAME_COUNT = 20
COVER_SIDE_PIXELS = 480  # the long side of the image on a camera's card
_MAX_LONG_SIDE_PIXELS = 1920
_MAX_PROBE_ATTEMPTS = 5  # among the latest recordings, to find one that is readable
_NEIGHBOUR_COUNT = 3  # of the recordings dated on each side of a period, which may extend into it
# A listing that took longer than this is reused for a multiple of the time that it took.
_SLOW_LISTING_SECONDS = 2
_LISTING_REUSE_FACTOR = 10


class FrameRef(NamedTuple):
    """A reference to one frame of a probed recording."""

    recording: Recording
    frame_index: int

    @property
    def timestamp_us(self) -> int:
        """The frame's Unix time, or its offset in the recording if that is undated."""
        return self.recording.start_or_zero + int(
            RecordingIndex.from_bytes(self.recording.packed_index).frame_offsets_us[
                self.frame_index
            ]
        )

    def to_json_dict(self, tzinfo: ZoneInfo) -> EditorState:
        """Return the frame's id, title, display `size` and coded size (`pixels`) for the page.

        The title is the local time in `tzinfo`, or the source and index if there is no date.
        """
        recording = self.recording
        title = f"{recording.source}, frame {self.frame_index}"
        if recording.start is not None:
            title = format_frame_time(self.timestamp_us, tzinfo)
        return {
            "id": format_frame_id(recording.source, self.frame_index),
            "title": title,
            "size": list(recording.display_size),
            "pixels": list(recording.coded_size),
        }


class RecordingCache:
    """The recordings at `locations`, listed on first use and each probed only when needed."""

    def __init__(self, locations: Sequence[FootageLocation], tzinfo: ZoneInfo) -> None:
        self._locations = locations
        self._tzinfo = tzinfo
        self.probe_recording = cache(_probe_with_start_time)
        self._recordings_by_source: dict[str, Recording] | None = None
        self._reuse_deadline_seconds = 0.0

    def expire_listing(self) -> None:
        """Have the next use list the recordings again, unless a slow listing has just ended."""
        if time.monotonic() >= self._reuse_deadline_seconds:
            self._recordings_by_source = None

    @property
    def recordings_by_source(self) -> dict[str, Recording]:
        """The unprobed recordings, earliest first, with starts estimated from paths or mtimes."""
        if (recordings := self._recordings_by_source) is None:
            start_seconds = time.monotonic()
            self._recordings_by_source = recordings = self._list_recordings()
            if (duration := time.monotonic() - start_seconds) > _SLOW_LISTING_SECONDS:
                self._reuse_deadline_seconds = time.monotonic() + _LISTING_REUSE_FACTOR * duration
        return recordings

    @recordings_by_source.setter
    def recordings_by_source(self, recordings: dict[str, Recording]) -> None:
        self._recordings_by_source = recordings

    def _list_recordings(self) -> dict[str, Recording]:
        listings = filter(
            None, (list_footage(location, self._tzinfo) for location in self._locations)
        )
        entries = (entry for listing in listings for entry in listing.recordings)
        recordings = (
            replace(recording, start=_estimate_start_us(recording, starts_us))
            for recording, starts_us in entries
        )
        return {
            recording.source: recording
            for recording in sorted(
                recordings, key=lambda recording: (recording.start_or_zero, recording.source)
            )
        }

    def summarise_recordings(self) -> EditorState:
        """Return the numbers of `files` and of `days`, with the `first` and `last` day if any."""
        days = sorted(
            {
                to_local_date(recording.start, self._tzinfo)
                for recording in self.recordings_by_source.values()
                if recording.start
            }
        )
        date_range = {"first": str(days[0]), "last": str(days[-1])} if days else {}
        return {"files": len(self.recordings_by_source), "days": len(days)} | date_range

    def get_latest_frame(self) -> FrameRef:
        """Return the middle frame of the latest readable recording.

        Raise InputError if none of the last `_MAX_PROBE_ATTEMPTS` recordings is readable.
        """
        recording = self._select_readable(
            reversed(list(self.recordings_by_source.values())[-_MAX_PROBE_ATTEMPTS:]), max_count=1
        )[0]
        return FrameRef(recording, recording.frame_count // 2)

    def find_newest_usable_frame(self, start_us: int, end_us: float) -> FrameRef | None:
        """Return a frame in [`start_us`, `end_us`) that is neither dark nor featureless, if any.

        It tries the last frame of each of the latest recordings, then the sample, newest first.
        """
        recordings = [
            recording
            for recording in self.recordings_by_source.values()
            if recording.start_or_zero < end_us
        ]
        candidates = self.sample_frames(start_us, end_us)
        with suppress(InputError):
            for recording in self._select_readable(recordings[-_MAX_PROBE_ATTEMPTS:]):
                candidates.append(FrameRef(recording, recording.frame_count - 1))
        candidates = [frame for frame in candidates if start_us <= frame.timestamp_us < end_us]
        candidates.sort(key=lambda frame: frame.timestamp_us)
        return next(filter(compute_usable_thumbnail, reversed(candidates)), None)

    def find_recordings(self, start_us: int, end_us: int) -> list[Recording]:
        """Return the probed recordings that begin in [`start_us`, `end_us`), or extend into it."""
        recordings = list(self.recordings_by_source.values())
        first_index, end_index = (
            bisect_left(recordings, bound_us, key=lambda recording: recording.start_or_zero)
            for bound_us in (start_us, end_us)
        )
        # A long recording may begin much earlier, and one that is dated by its mtime sorts late.
        neighbours = [
            *recordings[max(0, first_index - _NEIGHBOUR_COUNT) : first_index],
            *(
                recording
                for recording in recordings[end_index : end_index + _NEIGHBOUR_COUNT]
                if recording.is_mtime_end_time
            ),
        ]
        return [
            *map(self.probe_recording, recordings[first_index:end_index]),
            *(
                recording
                for recording in map(self.probe_recording, neighbours)
                if start_us < recording.end and recording.start_or_zero < end_us
            ),
        ]

    def sample_frames(self, start_us: int = 0, end_us: float = np.inf) -> list[FrameRef]:
        """Return up to `SAMPLE_FRAME_COUNT` frames, spread evenly over [`start_us`, `end_us`).

        At most that many recordings are probed. Raise InputError if none of them is readable.
        """
        recordings = list(self.recordings_by_source.values())
        # The last recording that starts before the interval may extend into it.
        preceding = [recording for recording in recordings if recording.start_or_zero < start_us]
        candidates = [
            *preceding[-1:],
            *(
                recording
                for recording in recordings
                if start_us <= recording.start_or_zero < end_us
            ),
        ]
        sample_positions = np.arange(SAMPLE_FRAME_COUNT) + 0.5
        candidate_indices = np.unique(
            (sample_positions * len(candidates) / SAMPLE_FRAME_COUNT).astype(int)
        )
        readable = self._select_readable(
            [candidates[index] for index in candidate_indices] if candidates else []
        )
        # Global indices number the frames of all readable recordings consecutively.
        first_global_indices = np.cumsum([0, *(recording.frame_count for recording in readable)])
        global_indices = np.unique(
            (sample_positions * first_global_indices[-1] / SAMPLE_FRAME_COUNT).astype(int)
        )
        recording_indices = np.searchsorted(first_global_indices, global_indices, "right") - 1
        frames = (
            FrameRef(readable[index], int(global_index - first_global_indices[index]))
            for index, global_index in zip(recording_indices, global_indices, strict=True)
        )
        return [frame for frame in frames if start_us <= frame.timestamp_us < end_us]

    def find_frames(self, frame_ids: Iterable[str]) -> list[FrameRef]:
        """Return the frames with `frame_ids`, in order, omitting those that no longer exist."""
        references = (
            (self.recordings_by_source.get(source), frame_index)
            for source, frame_index in map(parse_frame_id, frame_ids)
        )
        frames = (
            FrameRef(self.probe_recording(recording), frame_index)
            for recording, frame_index in references
            if recording
        )
        return [frame for frame in frames if frame.frame_index < frame.recording.frame_count]

    def get_frame(self, frame_id: str) -> FrameRef:
        """Return the frame with `frame_id`, or raise InputError if it no longer exists."""
        if frames := self.find_frames([frame_id]):
            return frames[0]
        raise InputError(f"the recording of frame {frame_id} is no longer there")

    def _select_readable(
        self, recordings: Iterable[Recording], max_count: int | None = None
    ) -> list[Recording]:
        """Probe `recordings` in order and return the readable ones, stopping at `max_count`.

        Raise InputError, with the last failure, if none is readable.
        """
        readable: list[Recording] = []
        failure_message = (
            "there is no footage in that period"
            if self.recordings_by_source
            else describe_missing_footage(self._locations[0].url)
        )
        for recording in map(self.probe_recording, recordings):
            if recording.failure_message:
                failure_message = f"{recording.url}: {recording.failure_message}"
            elif len(readable := [*readable, recording]) == max_count:
                break
        if not readable:
            raise InputError(failure_message)
        return readable


def format_frame_time(timestamp_us: int, tzinfo: ZoneInfo) -> str:
    """Return the local time of a frame, as the page shows it."""
    return f"{to_datetime(timestamp_us, tzinfo):%a %Y-%m-%d %H:%M:%S}"


def _estimate_start_us(recording: Recording, candidate_starts_us: tuple[int, ...]) -> int | None:
    """Return the mtime of `recording` if that dates it, or else the earliest candidate, if any."""
    return (
        round(recording.mtime_seconds * MICROSECONDS_PER_SECOND)
        if recording.is_mtime_end_time
        else min(candidate_starts_us, default=None)
    )


def _probe_with_start_time(recording: Recording) -> Recording:
    """Return `recording` probed, with the start from its path, or else its creation time."""
    probed = probe_recording(recording)
    has_path_start = recording.start is not None and not recording.is_mtime_end_time
    return replace(probed, start=recording.start if has_path_start else probed.creation_time_us)


@lru_cache(maxsize=4 * SAMPLE_FRAME_COUNT)
def compute_usable_thumbnail(frame: FrameRef) -> bytes | None:
    """Return the PNG thumbnail of `frame`, or None if it is dark, featureless or undecodable."""
    recording, frame_index = frame
    index = RecordingIndex.from_bytes(recording.packed_index)
    for png in iter_frame_thumbnails(
        recording, index, np.array([frame_index]), recording.display_size
    ):
        cell_means = decode_thumbnail(png)
        return None if is_dark(cell_means) or is_flat(cell_means) else png
    return None


@lru_cache(maxsize=4 * SAMPLE_FRAME_COUNT)
def render_frame_jpeg(frame: FrameRef, max_long_side: int = _MAX_LONG_SIDE_PIXELS) -> bytes:
    """Return `frame` as a JPEG at display size, downscaled to at most `max_long_side` pixels.

    Raise InputError if the frame cannot be decoded.
    """
    recording, frame_index = frame
    width, height = recording.display_size
    scale = min(1, max_long_side / max(recording.display_size))
    output_size = round(width * scale), round(height * scale)
    for _, decoded_frame, _ in decode_frames(
        recording, RecordingIndex.from_bytes(recording.packed_index), np.array([frame_index])
    ):
        return encode.encode_image(to_bgr(decoded_frame, output_size))
    raise InputError(f"frame {frame_index} of {recording.source} is damaged")
