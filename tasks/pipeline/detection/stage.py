"""The detection stage's entry points. They only add files to the store, and need no lease."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from math import ceil

import numpy as np
import pyarrow as pa

from countcore.counting.prediction import classify_view_quality, get_source_size, has_large_occluder
from countcore.counting.time_series import classify_timeline_quality
from countcore.detection import detections_table, frame_selection
from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from countcore.signal.timeline import Timeline, replace_column
from countcore.vision.background import BACKGROUND_WINDOW_US
from countcore.vision.frame_quality import Quality
from countcore.vision.image_size import compute_working_size
from countcore.vision.points import Points
from tasks.config.camera import Camera
from tasks.detector import runtime
from tasks.detector.specification import DetectorSpec
from tasks.execution.executor import CallArguments, Executor
from tasks.footage.recording import Recording, UnreadableRecordingError
from tasks.pipeline.detection.inference import load_reference_frames, run_detector
from tasks.pipeline.extraction.chunks import find_input_recordings
from tasks.store.intermediates import get_detections_url, read_points
from tasks.store.manifest import DetectionBatch, Segment
from tasks.store.store import CameraStore, StoreFileError, read_table_or_none
from tasks.store.views import group_frames_by_view, read_view_cached

# Limits the frames of a segment that are compared with the replay buffer to score their novelty.
_MAX_NOVELTY_CANDIDATE_FRAMES = 150

log = logging.getLogger("peoplecount")


def detect_and_attach_batches(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    segments: Sequence[Segment],
    recordings: Sequence[Recording],
) -> list[Segment]:
    """Run `camera`'s detector on the `segments` that need it, and return all with their batches.

    A segment needs it if its model uses detections, its footage is among `recordings`, and
    it has no detection batches other than those for calibration.
    """
    if camera.detector is None:
        return list(segments)
    input_recordings = find_input_recordings(segments, recordings)
    pending_indices = [
        index
        for index, segment in enumerate(segments)
        if input_recordings[index]
        and all(batch.is_for_calibration for batch in segment.detection_batches)
        and any(
            read_view_cached(store.root, view_id)[0].model.uses_detections
            for _, view_id in segment.views
        )
    ]
    if not pending_indices:
        return list(segments)
    calls = [
        (
            store,
            segments[index],
            input_recordings[index],
            camera.detector,
            camera.detection_period_seconds,
        )
        for index in pending_indices
    ]
    new_batches = executor.run_stage(detect_people, store, camera.detector, calls)
    batches_by_index = dict(zip(pending_indices, new_batches, strict=True))
    return [
        segment.replace_fields(
            detection_batches=[*segment.detection_batches, *batches_by_index.get(index, [])]
        )
        for index, segment in enumerate(segments)
    ]


def detect_people(
    store: CameraStore, executor: Executor, detector: DetectorSpec, calls: CallArguments
) -> list[list[DetectionBatch]]:
    """Prefetch `detector`, run it on one segment per call, and return each call's stored batches.

    Each of `calls` holds the arguments of `_detect_in_segment`.
    """
    runtime.prefetch_detector(detector)
    log.info("%s: detecting people in %d segments", store.name, len(calls))
    return executor.map_calls(_detect_in_segment, calls, label="Detecting people")


def run_detection_batches(
    store: CameraStore,
    executor: Executor,
    requests: Sequence[tuple[Segment, DetectionBatch]],
    recordings: Sequence[Recording],
) -> list[DetectionBatch]:
    """Write the missing detections of `requests`, and return the batches that are now stored."""
    input_recordings = find_input_recordings([segment for segment, _ in requests], recordings)
    detectors = {
        batch.detector
        for (_, batch), inputs in zip(requests, input_recordings, strict=True)
        if inputs
    }
    for detector in detectors:
        runtime.prefetch_detector(detector)
    log.info(
        "%s: running %d detector inferences",
        store.name,
        sum(batch.inference_count for _, batch in requests),
    )
    calls = [
        (store, *request, inputs)
        for request, inputs in zip(requests, input_recordings, strict=True)
    ]
    success_flags = executor.map_calls(_run_detection_batch, calls, label="Detecting people")
    return [
        batch for (_, batch), is_stored in zip(requests, success_flags, strict=True) if is_stored
    ]


def build_detection_batch(
    segment: Segment,
    timestamps_us: Sequence[int],
    detector: DetectorSpec,
    *,
    is_tiled: bool,
    is_for_calibration: bool = False,
) -> DetectionBatch:
    """Return the batch that specifies running `detector` on `segment`'s frames at `timestamps_us`.

    `segment` must have a points file. The detector is not run.
    """
    assert segment.points_file
    return DetectionBatch(
        points_key=segment.points_file.key,
        timestamps_us=sorted(timestamps_us),
        is_tiled=is_tiled,
        detector=detector,
        detection_version=detections_table.DETECTION_VERSION,
        is_for_calibration=is_for_calibration,
    )


def _run_detection_batch(
    store: CameraStore, segment: Segment, batch: DetectionBatch, recordings: tuple[Recording, ...]
) -> bool:
    """Write the detections of `batch` unless they are stored, and return whether they exist."""
    url = get_detections_url(store, segment, batch)
    if read_table_or_none(url) is not None:
        return True
    try:
        frames = read_points(store, segment)
        batch_frames = frames.filter(np.isin(frames["clock"].to_numpy(), batch.timestamps_us))
        if not recordings or batch.detection_version != detections_table.DETECTION_VERSION:
            return False
        store.root.write_table(url, run_detector(batch_frames, batch, recordings))
    except UnreadableRecordingError, StoreFileError:  # Prediction works without detections.
        return False
    return True


def _detect_in_segment(
    store: CameraStore,
    segment: Segment,
    recordings: tuple[Recording, ...],
    detector: DetectorSpec,
    detection_period_seconds: float,
) -> list[DetectionBatch]:
    """Select frames for each view of `segment`, run `detector`, and return the stored batches."""
    batches = []
    with suppress(UnreadableRecordingError, StoreFileError):  # Prediction works without detections.
        for view_group in group_frames_by_view(
            store.root, segment.views, read_points(store, segment)
        ):
            timestamps_us, is_tiled = _select_detection_frames(
                *view_group, recordings, detection_period_seconds
            )
            batches += (
                [build_detection_batch(segment, timestamps_us, detector, is_tiled=is_tiled)]
                if timestamps_us
                else []
            )
    return [batch for batch in batches if _run_detection_batch(store, segment, batch, recordings)]


def _select_detection_frames(
    frames: pa.Table,
    weights: Weights,
    shapes: Shapes,
    recordings: tuple[Recording, ...],
    detection_period_seconds: float,
) -> tuple[list[int], bool]:
    """Return the timestamps of the `frames` to run the detector on, and whether to use tiles.

    Usable frames are partitioned in time, and one of the most novel in each partition is selected.
    None is selected if no frame has activity and the reference frames show no change either.
    """
    model = weights.model
    if len(frames):
        timeline_quality = classify_timeline_quality(
            replace_column(frames, "is_rigid", has_large_occluder(frames)), Timeline()
        )
        frames = frames.filter(
            (timeline_quality == Quality.OK)
            & (classify_view_quality(weights, frames) == Quality.OK)
        )
    if not model.uses_detections or not len(frames):
        return [], False
    total_seconds = frames["duration"].to_numpy().sum()
    start_us = frames["clock"][0].as_py()
    points = shapes.with_default_size(get_source_size(frames)).remove_masked_points(
        Points.from_table(frames), weights.frame_size
    )
    is_active = frame_selection.has_activity(points)
    durations_seconds = frames["duration"].to_numpy()
    selection_count, is_tiled = frame_selection.plan_chunk_detection(
        start_us,
        total_seconds,
        durations_seconds @ is_active,
        detection_period_seconds,
        is_tiled=model.needs_tiles(),
    )
    if selection_count and not is_active.any():
        selection_count *= load_reference_frames(
            recordings, start_us // BACKGROUND_WINDOW_US, compute_working_size(weights.frame_size)
        ).has_scene_changed()

    candidate_stride = ceil((is_active.sum() + 1) / _MAX_NOVELTY_CANDIDATE_FRAMES)
    is_candidate = is_active & (np.cumsum(is_active) % candidate_stride == 0)
    candidate_points = points.filter_frames(is_candidate)
    novelty_scores = np.zeros(len(frames))
    novelty_scores[is_candidate] = frame_selection.compute_novelty_scores(
        candidate_points, model.find_novel_points(candidate_points, weights.working_perspective)
    )
    selected_indices = [
        frame_selection.select_frame(partition, novelty_scores)
        for partition in frame_selection.partition_frames(
            durations_seconds, is_active, selection_count
        )
    ]
    return frames["clock"].to_numpy()[selected_indices].tolist(), is_tiled
