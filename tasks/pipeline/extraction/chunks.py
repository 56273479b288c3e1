"""Chunks: the units of extraction, which are fixed time windows of a camera's footage."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from zoneinfo import ZoneInfo

from countcore.frozen_model import compute_digest
from countcore.signal.intervals import Interval, IntervalSet, clip_intervals
from countcore.vision import points
from countcore.vision.background import (
    BACKGROUND_WINDOW_US,
    SAMPLE_MARGIN_AFTER_US,
    SAMPLE_MARGIN_BEFORE_US,
)
from countcore.vision.frame_sampling import DEFAULT_RATE_FPS
from countcore.vision.points import PointKind
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording
from tasks.store.manifest import PointsFileRef, Segment
from tasks.timestamps import UNDATED, get_day_bounds

CHUNK_DURATION_US = BACKGROUND_WINDOW_US


@dataclass(frozen=True)
class SamplingSettings:
    """The extraction settings that determine a chunk's points."""

    rate: float = DEFAULT_RATE_FPS
    """The number of frames analysed per second."""
    point_kind: PointKind = "surf"
    extractor_version: int | None = None
    """The version of points that are already stored, or None for the current version."""


@dataclass(frozen=True)
class Chunk:
    """The time window [start, end) of one day, in microseconds, and the inputs to extract it."""

    day: date
    undated_source: str
    """The undated recording to which `start` and `end` are relative, or "" for dated footage."""
    start: int
    end: int
    recordings: tuple[Recording, ...]
    """The recordings that extraction may read, for frames or backgrounds, in priority order."""
    sampling: SamplingSettings

    @cached_property
    def points_file(self) -> PointsFileRef:
        """The reference to the chunk's points file, whose key is a digest of all its inputs."""
        cache_keys = [recording.cache_key for recording in self.recordings]
        version = self.sampling.extractor_version or points.EXTRACTOR_VERSION
        rate_fps = float(self.sampling.rate)
        kind = self.sampling.point_kind
        return PointsFileRef(
            key=compute_digest(
                (version, rate_fps, kind), self.undated_source, self.start, self.end, cache_keys
            ),
            day=self.day,
            stream=self.undated_source,
            start=self.start,
            end=self.end,
            inputs=cache_keys,
            rate=rate_fps,
            kind=kind,
            extractor=version,
        )

    @property
    def overlapping_recordings(self) -> list[Recording]:
        """The recordings that overlap the window itself, not just its background margins."""
        return [
            recording
            for recording in self.recordings
            if recording.start_or_zero < self.end and recording.end > self.start
        ]

    @property
    def frame_count(self) -> int:
        """The number of recorded frames in the window, estimated from mean frame rates."""
        return sum(
            recording.frame_count
            * (min(recording.end, self.end) - max(recording.start_or_zero, self.start))
            // recording.duration_us
            for recording in self.overlapping_recordings
        )

    @property
    def intervals(self) -> list[Interval]:
        """The disjoint intervals in which each recording supplies the frames, in time order."""
        intervals = (
            interval
            for _, _, used_intervals in resolve_recording_overlaps(self.overlapping_recordings)
            for interval in used_intervals
        )
        return sorted(
            clip_intervals(intervals, self.start, self.end), key=lambda interval: interval.start
        )


def resolve_recording_overlaps(
    recordings: Sequence[Recording],
) -> Iterator[tuple[Recording, RecordingIndex, list[Interval]]]:
    """Yield each recording with its index and the intervals that no preceding recording covers.

    `recordings` must share one time base and be in priority order, as in `Chunk.recordings`: higher
    resolution first, then earlier start. A later recording may fill the pauses of an earlier one.
    """
    covered_intervals: list[Interval] = []
    for recording in recordings:
        index = RecordingIndex.from_bytes(recording.packed_index)
        offset_us = recording.start_or_zero
        intervals = [
            Interval(recording.source, offset_us + start_us, offset_us + end_us)
            for start_us, end_us in index.continuous_intervals
        ]
        candidate_overlaps = (
            interval for interval in covered_intervals if interval.end > intervals[0].start
        )
        yield (
            recording,
            index,
            IntervalSet(candidate_overlaps, is_dated=True).find_uncovered_intervals(intervals),
        )
        covered_intervals += intervals


def build_day_chunks(
    day: date, tzinfo: ZoneInfo, recordings: Iterable[Recording], sampling: SamplingSettings
) -> list[Chunk]:
    """Return the chunks of `day` that a readable recording overlaps, by undated source and time."""
    recordings_by_window = defaultdict(list)
    day_start_us, day_end_us = get_day_bounds(day, tzinfo)
    for recording in sorted(
        recordings,
        key=lambda recording: (
            -recording.pixel_count,
            recording.start_or_zero,
            -recording.duration_us,
            recording.source,
        ),
    ):
        if not recording.failure_message and (recording.start is None) == (day == UNDATED):
            undated_source = recording.source if day == UNDATED else ""
            # A chunk also reads the margins of each background window that it overlaps.
            padded_start_us = max(
                (recording.start_or_zero - SAMPLE_MARGIN_AFTER_US)
                // BACKGROUND_WINDOW_US
                * BACKGROUND_WINDOW_US,
                day_start_us,
            )
            padded_end_us = min(
                -(-(recording.end + SAMPLE_MARGIN_BEFORE_US) // BACKGROUND_WINDOW_US)
                * BACKGROUND_WINDOW_US,
                day_end_us,
            )
            for start_us in range(
                padded_start_us // CHUNK_DURATION_US * CHUNK_DURATION_US,
                padded_end_us if padded_start_us < padded_end_us else 0,
                CHUNK_DURATION_US,
            ):
                recordings_by_window[undated_source, start_us].append(recording)
    chunks = (
        Chunk(
            day,
            undated_source,
            max(start_us, day_start_us),
            min(start_us + CHUNK_DURATION_US, day_end_us),
            tuple(window_recordings),
            sampling,
        )
        for (undated_source, start_us), window_recordings in sorted(recordings_by_window.items())
    )
    return [chunk for chunk in chunks if chunk.overlapping_recordings]


def find_stored_chunk(chunk: Chunk, stored_keys: Container[str]) -> Chunk | None:
    """Return `chunk` at the newest compatible extractor version whose key is in `stored_keys`.

    Return None if no such points are stored.
    """
    for version in range(points.EXTRACTOR_VERSION, 0, -1):
        candidate = replace(chunk, sampling=replace(chunk.sampling, extractor_version=version))
        if (
            points.are_versions_compatible(version, points.EXTRACTOR_VERSION)
            and candidate.points_file.key in stored_keys
        ):
            return candidate
    return None


def reconstruct_chunk(
    points_file: PointsFileRef, recording_by_cache_key: dict[str, Recording]
) -> Chunk | None:
    """Return the chunk whose extraction reproduces `points_file` exactly.

    Return None if an input recording is unknown or missing, or the extractor version has changed.
    """
    if not points_file.inputs or not all(
        cache_key in recording_by_cache_key for cache_key in points_file.inputs
    ):
        return None
    recordings = tuple(recording_by_cache_key[cache_key] for cache_key in points_file.inputs)
    window = points_file.day, points_file.stream, points_file.start, points_file.end
    chunk = Chunk(*window, recordings, SamplingSettings(points_file.rate, points_file.kind))
    return chunk if chunk.points_file == points_file else None


def find_input_recordings(
    segments: Sequence[Segment], recordings: Sequence[Recording]
) -> list[tuple[Recording, ...]]:
    """Return, for each of `segments`, the `recordings` from which its points were extracted.

    The tuple is empty if the segment has been shifted in time, or if the recording of any of its
    intervals is missing, unreadable or changed.
    """
    recording_by_cache_key = (
        {
            recording.cache_key: recording
            for recording in recordings
            if not recording.failure_message
        }
        if segments
        else {}
    )

    def find_inputs(segment: Segment) -> tuple[Recording, ...]:
        cache_keys = (
            segment.points_file.inputs if segment.points_file and not segment.shift_us else []
        )
        inputs = tuple(
            recording_by_cache_key[cache_key]
            for cache_key in cache_keys
            if cache_key in recording_by_cache_key
        )
        required_sources = {interval.source for interval in segment.intervals}
        return inputs if required_sources <= {recording.source for recording in inputs} else ()

    return list(map(find_inputs, segments))
