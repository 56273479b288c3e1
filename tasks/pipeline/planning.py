"""The planning stage: decide from a day's manifest and footage what to extract and predict."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from countcore.counting import time_series
from countcore.signal.intervals import Interval, IntervalSet, clip_intervals
from countcore.vision import points
from countcore.vision.frame_sampling import DEFAULT_RATE_FPS
from countcore.vision.image_size import compute_working_size
from tasks.config.camera import Camera
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording
from tasks.pipeline.extraction.chunks import Chunk, SamplingSettings, build_day_chunks
from tasks.pipeline.prediction import assign_views
from tasks.pipeline.view_resolution import ViewResolver
from tasks.store.manifest import Manifest, RestatementCause, Segment, collect_intervals
from tasks.timestamps import UNDATED, get_day_bounds

# Caps the estimate of the last frame's duration, because pauses inflate the mean frame period.
_MAX_FRAME_PERIOD_US = 100_000


@dataclass(frozen=True)
class CountRequest:
    """The requested changes to footage that is already counted. The default requests none."""

    restatement_cause: RestatementCause | None = None
    """The cause to log for applying the configured settings to counted footage, or None not to."""
    redo: bool = False
    """Whether to extract again wherever the stored points are missing or would now differ."""

    @property
    def cause(self) -> RestatementCause:
        """The cause to log for any restatement that this request produces."""
        return "redo" if self.redo else self.restatement_cause or "count"


@dataclass(frozen=True)
class DayPlan:
    """The work that brings one camera-day up to date."""

    manifest: Manifest
    chunks: list[Chunk] = field(default_factory=list)
    """The chunks to extract."""
    segments_to_repredict: list[Segment] = field(default_factory=list)
    """Published segments, with their new settings, to predict again from their stored points."""
    segments_to_reextract: list[Segment] = field(default_factory=list)
    """Published segments to replace with new points. One without views is treated as new."""
    should_add_footage: bool = True
    """Whether to publish the extracted footage that `manifest` does not cover yet."""

    def select_segments(self, extracted_segments: Iterable[Segment]) -> list[Segment]:
        """Return this day's `extracted_segments`, clipped to the intervals to publish.

        New footage comes first, then the replacements for `segments_to_reextract`. A replacement
        keeps the old segment's views, and its detection batches if they are for the same points.
        """
        manifest = self.manifest
        day_segments = [segment for segment in extracted_segments if segment.day == manifest.day]
        published_intervals = manifest.build_interval_set(manifest.intervals)
        segments = [
            segment.replace_fields(
                intervals=published_intervals.find_uncovered_intervals(segment.intervals)
            )
            for segment in day_segments
            if self.should_add_footage
        ]
        for old_segment in self.segments_to_reextract:
            old_intervals = manifest.build_interval_set(old_segment.intervals)
            overlapping_segments = (
                segment
                for segment in day_segments
                if segment.start < old_segment.end and old_segment.start < segment.end
            )
            for new_segment in overlapping_segments:
                reusable_batches = [
                    batch
                    for batch in old_segment.detection_batches
                    if new_segment.points_file and batch.points_key == new_segment.points_file.key
                ]
                segments.append(
                    new_segment.replace_fields(
                        intervals=old_intervals.intersect_intervals(new_segment.intervals),
                        views=old_segment.views,
                        detection_batches=reusable_batches,
                    )
                )
        return [segment for segment in segments if segment.intervals]


def plan_day(
    manifest: Manifest,
    recordings: Sequence[Recording],
    camera: Camera,
    request: CountRequest,
    view_resolver: ViewResolver,
    stored_keys: Collection[str],
) -> DayPlan:
    """Return the plan that adds the uncounted `recordings` to `manifest` and applies `request`.

    `stored_keys` holds the keys of the published segments' points and detections files that exist.
    With a default `request`, no published segment changes, whatever the settings of `camera`.
    """
    sampling = SamplingSettings(camera.rate or DEFAULT_RATE_FPS, camera.point_kind)
    requested_segments = _select_requested_segments(manifest, recordings, request)
    tzinfo = ZoneInfo(manifest.timezone)
    day_chunks = (
        build_day_chunks(manifest.day, tzinfo, recordings, sampling) if request.redo else []
    )
    segments_to_repredict = []
    segments_to_reextract = []
    resized_sources = find_resized_sources(manifest, recordings)
    for segment in requested_segments:
        target_segment = (
            assign_views(segment, view_resolver.resolve_segment_views(segment))
            if request.restatement_cause
            else segment
        )
        has_points = segment.points_file is not None and segment.points_file.key in stored_keys
        if target_segment != segment or request.redo:
            target_segment = target_segment.replace_fields(
                detection_batches=[
                    batch for batch in segment.detection_batches if batch.id in stored_keys
                ]
            )
        if (
            (request.restatement_cause and _needs_resampling(segment, camera, resized_sources))
            or (request.redo and _has_outdated_points(segment, day_chunks, sampling))
            or ((request.redo or target_segment != segment) and not has_points)
        ):
            has_incompatible_points = segment.points_file and not points.are_versions_compatible(
                segment.points_file.extractor, points.EXTRACTOR_VERSION
            )
            has_new_weights = request.restatement_cause and view_resolver.has_weights
            segments_to_reextract.append(
                target_segment.replace_fields(views=[])
                if has_incompatible_points and not has_new_weights
                else target_segment
            )
        elif (
            target_segment != segment
            or request.redo
            or segment.publisher_version != time_series.PUBLISHER_VERSION
        ):
            segments_to_repredict.append(target_segment)
    required_chunks = find_required_chunks(
        manifest, recordings, sampling, collect_intervals(segments_to_reextract)
    )
    return DayPlan(manifest, required_chunks, segments_to_repredict, segments_to_reextract)


def find_required_chunks(
    manifest: Manifest,
    recordings: Sequence[Recording],
    sampling: SamplingSettings,
    intervals_to_reextract: Sequence[Interval] = (),
) -> list[Chunk]:
    """Return the chunks with frames that `manifest` lacks or `intervals_to_reextract` cover."""
    uncounted_recordings = find_uncounted_recordings(manifest, recordings)
    if not uncounted_recordings and not intervals_to_reextract:
        return []
    published_intervals = manifest.build_interval_set(manifest.intervals)
    requested_intervals = manifest.build_interval_set(intervals_to_reextract)
    uncounted_sources = {recording.source for recording in uncounted_recordings}

    def is_required(chunk: Chunk) -> bool:
        if requested_intervals.intersect_intervals(
            clip_intervals(
                map(get_recording_interval, chunk.overlapping_recordings), chunk.start, chunk.end
            )
        ):
            return True
        candidate_recordings = (
            recording
            for recording in chunk.overlapping_recordings
            if recording.source in uncounted_sources
        )
        return any(
            _has_unpublished_frames(recording, published_intervals, chunk.start, chunk.end)
            for recording in candidate_recordings
        )

    day_chunks = build_day_chunks(manifest.day, ZoneInfo(manifest.timezone), recordings, sampling)
    return list(filter(is_required, day_chunks))


def find_resized_sources(manifest: Manifest, recordings: Iterable[Recording]) -> set[str]:
    """Return the sources that `manifest` counted at another working size than `recordings` have."""
    display_sizes = {
        (recording.source, recording.id): recording.display_size for recording in recordings
    }
    return {
        snapshot.source
        for snapshot in manifest.recordings
        if snapshot.width
        and compute_working_size(
            display_sizes.get((snapshot.source, snapshot.id), snapshot.display_size)
        )
        != compute_working_size(snapshot.display_size)
    }


def get_recording_interval(recording: Recording) -> Interval:
    """Return the interval from the start of `recording` (0 if undated) to its end."""
    return Interval(recording.source, recording.start_or_zero, recording.end)


def select_recordings_on_day(
    recordings: Iterable[Recording], manifest: Manifest
) -> list[Recording]:
    """Return the `recordings` that overlap the day of `manifest`, including those that failed."""
    day_start_us, day_end_us = get_day_bounds(manifest.day, ZoneInfo(manifest.timezone))
    return [
        recording
        for recording in recordings
        if (recording.start is None) == (manifest.day == UNDATED)
        and recording.start_or_zero < day_end_us
        and max(recording.end, recording.start_or_zero + 1) > day_start_us
    ]


def find_uncounted_recordings(
    manifest: Manifest, recordings: Sequence[Recording]
) -> list[Recording]:
    """Return the readable `recordings` with a frame on `manifest`'s day that it does not cover."""
    published_intervals = manifest.build_interval_set(manifest.intervals)
    day_bounds_us = get_day_bounds(manifest.day, ZoneInfo(manifest.timezone))
    readable_recordings = (
        recording
        for recording in select_recordings_on_day(recordings, manifest)
        if not recording.failure_message
    )
    return [
        recording
        for recording in readable_recordings
        if _has_unpublished_frames(recording, published_intervals, *day_bounds_us)
    ]


def _has_unpublished_frames(
    recording: Recording, published_intervals: IntervalSet, start_us: int, end_us: int
) -> bool:
    """Return whether `recording` has a frame in [start_us, end_us) outside `published_intervals`.

    The frame index is unpacked only if the recording is partly published or starts before
    `start_us`.
    """
    last_frame_us = recording.end - min(
        recording.duration_us // recording.frame_count, _MAX_FRAME_PERIOD_US
    )
    recorded_intervals = clip_intervals(
        [Interval(recording.source, recording.start_or_zero, last_frame_us + 1)], start_us, end_us
    )
    uncovered_intervals = published_intervals.find_uncovered_intervals(recorded_intervals)
    if not uncovered_intervals or (
        uncovered_intervals == recorded_intervals and start_us <= recording.start_or_zero
    ):
        return bool(uncovered_intervals)
    timestamps_us = (
        recording.start_or_zero + RecordingIndex.from_bytes(recording.packed_index).frame_offsets_us
    )
    timestamps_us = timestamps_us[slice(*np.searchsorted(timestamps_us, [start_us, end_us]))]
    frames = pa.table(
        {"source": pa.repeat(recording.source, len(timestamps_us)), "clock": timestamps_us}
    )
    return not published_intervals.contains_frames(frames).all()


def _select_requested_segments(
    manifest: Manifest, recordings: Sequence[Recording], request: CountRequest
) -> list[Segment]:
    """Return the published segments to which `request` applies.

    A recount applies to the whole day, and the default request to nothing. For any other request,
    the segments are clipped to the intervals of `recordings`.
    """
    if request.restatement_cause == "recount":
        return manifest.segments
    if not request.restatement_cause and not request.redo:
        return []
    readable_recordings = (
        recording
        for recording in select_recordings_on_day(recordings, manifest)
        if not recording.failure_message
    )
    recorded_intervals = manifest.build_interval_set(
        map(get_recording_interval, readable_recordings)
    )

    sources = {recording.source for recording in recordings}

    def has_footage(interval: Interval) -> bool:
        # An interval starts half a frame period before its recording, so it can overlap the
        # previous recording slightly. Another source must therefore cover more than half of it.
        overlap_us = sum(
            overlap.end - overlap.start
            for overlap in recorded_intervals.intersect_intervals([interval])
        )
        return interval.source in sources or 2 * overlap_us > interval.end - interval.start

    filtered_segments = (
        segment.replace_fields(intervals=list(filter(has_footage, segment.intervals)))
        for segment in manifest.segments
    )
    return [segment for segment in filtered_segments if segment.intervals]


def _needs_resampling(segment: Segment, camera: Camera, resized_sources: Collection[str]) -> bool:
    """Return whether `segment`'s points have the wrong working size, kind or rate for `camera`."""
    if segment.points_file is None:
        return False
    if any(interval.source in resized_sources for interval in segment.intervals):
        return True
    has_other_kind = (
        bool(camera.views[-1].weights) and segment.points_file.kind != camera.point_kind
    )
    return has_other_kind or camera.rate not in (None, segment.points_file.rate)


def _has_outdated_points(
    segment: Segment, day_chunks: Sequence[Chunk], sampling: SamplingSettings
) -> bool:
    """Return whether a new extractor version, rate or input recording would change the points.

    Points of another kind than `sampling.point_kind` are never outdated. Deleted inputs do not make
    points outdated either, because less footage gives worse background models.
    """
    if segment.points_file is None or segment.points_file.kind != sampling.point_kind:
        return False
    if (segment.points_file.extractor, segment.points_file.rate) != (
        points.EXTRACTOR_VERSION,
        sampling.rate,
    ):
        return True
    undated_source = segment.intervals[0].source if segment.day == UNDATED else ""
    overlapping_chunks = (
        chunk
        for chunk in day_chunks
        if chunk.undated_source == undated_source
        and chunk.start < segment.end
        and segment.start < chunk.end
    )
    return any(
        not set(chunk.points_file.inputs) <= set(segment.points_file.inputs)
        for chunk in overlapping_chunks
    )
