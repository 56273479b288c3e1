"""Conversion of day plans and predicted segments to the edits that publish them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from countcore.counting import time_series
from tasks.config.camera import Camera
from tasks.footage.recording import Recording
from tasks.pipeline.planning import CountRequest, DayPlan
from tasks.pipeline.publishing.rows import SMOOTHING_CONTEXT_US
from tasks.pipeline.publishing.stage import DayEdit
from tasks.store.manifest import Failure, Manifest, RecordingSnapshot, Segment, collect_intervals
from tasks.store.manifest_loading import load_manifests
from tasks.store.store import CameraStore
from tasks.timestamps import ONE_DAY, UNDATED, get_day_bounds, to_local_date


def build_day_edits(
    store: CameraStore,
    camera: Camera,
    request: CountRequest,
    plans: Sequence[DayPlan],
    predicted_segments: Sequence[Segment],
    recordings: Sequence[Recording],
) -> list[DayEdit]:
    """Return an edit for each day of `plans` whose segments or failures would change.

    If a site owns `camera`, a day that was never published gets an edit even without footage.
    """
    segments_by_day, recordings_by_start_day = defaultdict(list), defaultdict(list)
    for segment in predicted_segments:
        segments_by_day[segment.day].append(segment)
    for recording in recordings:
        recordings_by_start_day[to_local_date(recording.start, store.tzinfo)].append(recording)
    manifests = {plan.manifest.day: plan.manifest for plan in plans}
    recordings_by_source = {recording.source: recording for recording in recordings}
    is_managed = camera.owner is not None

    edits = []
    for plan in plans:
        manifest, day = plan.manifest, plan.manifest.day
        published_intervals = manifest.build_interval_set(manifest.intervals)
        is_unchanged = all(_is_published(segment, manifest) for segment in segments_by_day[day])
        segments = [] if is_unchanged else segments_by_day[day]
        repredicted_intervals = [segment.intervals for segment in plan.segments_to_repredict]
        extracted_segments = (
            segment for segment in segments if segment.intervals not in repredicted_intervals
        )
        sources = {interval.source for interval in collect_intervals(extracted_segments)}
        failures = _merge_failures(manifest, recordings_by_start_day[day])
        is_new_day = is_managed and not manifest.revision
        if segments or failures != manifest.failures or is_new_day:
            edit = DayEdit(
                day=day,
                added_segments=[
                    segment
                    for segment in segments
                    if not published_intervals.intersect_intervals(segment.intervals)
                ],
                replacement_segments=[
                    segment
                    for segment in segments
                    if published_intervals.intersect_intervals(segment.intervals)
                ],
                cause=request.cause,
                recordings=[
                    RecordingSnapshot.from_recording(recordings_by_source[source])
                    for source in sources
                ],
                failures=failures,
                is_managed=is_managed,
                neighbour_segments=_find_neighbour_segments(store, day, manifests, segments_by_day),
            )
            edits.append(edit)
    return edits


def _is_published(segment: Segment, manifest: Manifest) -> bool:
    """Return whether `manifest` has `segment` already, from the current publisher version.

    This happens when --redo extracts pruned points again with an identical result.
    """
    return any(
        (
            published_segment.intervals,
            published_segment.points_file,
            published_segment.detection_batches,
            published_segment.views,
            published_segment.predictor_version,
            published_segment.publisher_version,
        )
        == (
            segment.intervals,
            segment.points_file,
            segment.detection_batches,
            segment.views,
            segment.predictor_version,
            time_series.PUBLISHER_VERSION,
        )
        for published_segment in manifest.segments
        if published_segment.start == segment.start
    )


def _merge_failures(manifest: Manifest, recordings: Sequence[Recording]) -> list[Failure]:
    """Return the failures of `manifest`, updated from `recordings` and sorted by source."""
    failures_by_source = {failure.source: failure for failure in manifest.failures}
    snapshots_by_source = {snapshot.source: snapshot for snapshot in manifest.recordings}
    for recording in recordings:
        snapshot = snapshots_by_source.get(recording.source)
        if (
            snapshot
            and snapshot.id != recording.id
            and recording.frame_count < snapshot.frame_count
        ):
            continue  # The file was corrupted after it was counted, so its count did not fail.
        failures_by_source.pop(recording.source, None)
        if cause := recording.failure_message or recording.truncation_message:
            failures_by_source[recording.source] = Failure(
                time=recording.start,
                source=recording.source,
                cause=cause,
                is_partial=not recording.failure_message,
            )
    return [failures_by_source[source] for source in sorted(failures_by_source)]


def _find_neighbour_segments(
    store: CameraStore,
    day: date,
    manifests: dict[date, Manifest],
    segments_by_day: dict[date, list[Segment]],
) -> list[Segment]:
    """Return the adjacent days' segments that are smoothing context for new segments of `day`.

    New segments, which are in `segments_by_day`, supersede the published ones that they overlap.
    """
    if day == UNDATED:
        return []

    def select_segments_near(segments: Sequence[Segment], midnight_us: int) -> list[Segment]:
        margin_us = SMOOTHING_CONTEXT_US
        return [
            segment
            for segment in segments
            if segment.start - margin_us < midnight_us < segment.end + margin_us
        ]

    neighbour_segments = []
    for other_day, midnight_us in zip(
        (day - ONE_DAY, day + ONE_DAY), get_day_bounds(day, store.tzinfo), strict=True
    ):
        if select_segments_near(segments_by_day[day], midnight_us):
            manifest = manifests.get(other_day) or load_manifests(store, [other_day])[other_day]
            new_segments = select_segments_near(segments_by_day[other_day], midnight_us)
            replaced_intervals = manifest.build_interval_set(collect_intervals(new_segments))
            neighbour_segments += [
                *new_segments,
                *(
                    segment
                    for segment in select_segments_near(manifest.segments, midnight_us)
                    if not replaced_intervals.intersect_intervals(segment.intervals)
                ),
            ]
    return neighbour_segments
