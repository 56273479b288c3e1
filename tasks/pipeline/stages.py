"""The order of the stages that turn footage into frame counts. No other module sequences them.

    chunks - extract -> points - calibrate -> weights and views
    points, views - detect -> detections
    points, detections, views - predict -> frame counts

These stages only add content-addressed files to the store, so they need no lease. The one exception
is the camera record, which calibration updates if the lease is held.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.footage.recording import Recording
from tasks.pipeline.calibration.auto_calibration import calibrate_views
from tasks.pipeline.detection.stage import detect_and_attach_batches, run_detection_batches
from tasks.pipeline.extraction.chunks import Chunk
from tasks.pipeline.extraction.stage import ExtractionResult, extract_chunks
from tasks.pipeline.prediction import assign_views, predict_frame_counts
from tasks.pipeline.result import StageResult
from tasks.pipeline.view_resolution import ViewResolver
from tasks.store.manifest import DetectionBatch, Segment
from tasks.store.store import CameraStore


@dataclass(frozen=True, kw_only=True)
class Workload:
    """The work for `run_stages`. Each segment enters at one stage and passes through the rest."""

    camera: Camera | None = None
    """The settings for calibration and detection. Only segments that pass through those need it."""
    recordings: Sequence[Recording] = ()
    """The recordings that the detector may decode."""
    deleted_recordings: Sequence[Recording] = ()
    """Catalogued recordings whose files are gone, but whose points are to be calibrated."""
    chunks: Sequence[Chunk] = ()
    select_segments: Callable[[list[Segment]], list[Segment]] = lambda _: []
    """Maps the segments extracted from `chunks` to those that continue. By default none does."""
    segments_to_calibrate: Sequence[Segment] = ()
    """Segments that have points and no views."""
    segments_to_detect: Sequence[Segment] = ()
    """Segments that have views, and may get new detection batches."""
    batches_to_restore: Sequence[tuple[Segment, DetectionBatch]] = ()
    """Existing batches whose detections files are missing, each with its segment."""
    segments_to_predict: Sequence[Segment] = ()
    """Segments whose views and detection batches are final."""


@dataclass(frozen=True)
class StageOutputs:
    """What `run_stages` produced."""

    extraction: ExtractionResult
    recordings: list[Recording]
    """The workload's recordings, with those that failed during extraction marked as failed."""
    calibration_result: StageResult
    restored_batches: list[DetectionBatch]
    predicted_segments: list[Segment]
    """The segments that now have frame counts. One whose input files are lost is omitted."""


def run_stages(store: CameraStore, executor: Executor, workload: Workload) -> StageOutputs:
    """Extract, calibrate, detect and predict `workload`, skipping each stage that has no work."""
    extraction = ExtractionResult([], [])
    if workload.chunks:
        extraction = executor.run_stage(extract_chunks, store, workload.chunks)
    recordings = _deduplicate_by_source([*workload.recordings, *extraction.failed_recordings])
    extracted_segments = workload.select_segments(extraction.segments)

    segments = [
        *(segment for segment in extracted_segments if not segment.views),
        *workload.segments_to_calibrate,
    ]
    calibration_result = StageResult()
    if segments:
        assert workload.camera
        known_recordings = _deduplicate_by_source([*recordings, *workload.deleted_recordings])
        segments, calibration_result = _configure_or_calibrate_views(
            store, executor, workload.camera, segments, known_recordings
        )

    segments += [
        assign_views(segment, segment.views) for segment in extracted_segments if segment.views
    ]
    segments += workload.segments_to_detect
    if segments:
        assert workload.camera
        segments = detect_and_attach_batches(store, executor, workload.camera, segments, recordings)
    restored_batches = []
    if workload.batches_to_restore:
        restored_batches = executor.run_stage(
            run_detection_batches, store, workload.batches_to_restore, recordings
        )

    segments += workload.segments_to_predict
    if segments:
        segments = executor.run_stage(predict_frame_counts, store, segments)
    return StageOutputs(extraction, recordings, calibration_result, restored_batches, segments)


def _configure_or_calibrate_views(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    segments: Sequence[Segment],
    recordings: Sequence[Recording],
) -> tuple[list[Segment], StageResult]:
    """Return `segments` with saved views, calibrating unless `camera` configures all of them."""
    view_resolver = ViewResolver(store, camera)
    if view_ids := view_resolver.configured_view_ids:
        view_resolver.save_views()
        return [assign_views(segment, view_ids) for segment in segments], StageResult()
    return executor.run_stage(calibrate_views, store, camera, segments, recordings)


def _deduplicate_by_source(recordings: Sequence[Recording]) -> list[Recording]:
    """Return one recording for each source. A later one replaces an earlier one."""
    return list({recording.source: recording for recording in recordings}.values())
