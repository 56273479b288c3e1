"""Calibration of a view: run the detector within an inference budget, then fit the weights."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from countcore.calibration.fitting import CalibrationMethod
from countcore.datasets.ground_truth import match_labels_to_frames
from countcore.detection import frame_selection, tiling
from countcore.models.weights import Weights
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.points import Points
from tasks.detector.specification import DetectorSpec
from tasks.execution.executor import Executor
from tasks.pipeline.calibration.fitting import (
    calibrate_on_footage,
    check_same_aspect_ratio,
    read_footage_detections,
    sample_usable_frames,
)
from tasks.pipeline.detection.stage import build_detection_batch, run_detection_batches
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.store.manifest import DetectionBatch, Segment

# Batches are small so that several workers can share the frames of a single segment.
_MAX_INFERENCES_PER_BATCH = 8
# With this many labelled frames, detections add little, so the inference budget is reduced.
_MIN_LABELLED_FRAMES_FOR_REDUCED_BUDGET = 100
_REDUCED_INFERENCE_BUDGET = 20


class _CandidateFrames(NamedTuple):
    """Frames sampled from a list of footage, concatenated. Each array has one entry per frame."""

    footage_indices: np.ndarray
    timestamps_us: np.ndarray
    """The frames' timestamps, each on the timeline of its own footage."""
    durations_seconds: np.ndarray
    point_counts: np.ndarray
    is_active: np.ndarray
    is_labelled: np.ndarray


def train_model(
    executor: Executor,
    footage_list: Sequence[ExtractedFootage],
    detector: DetectorSpec | None,
    method: CalibrationMethod,
    inference_budget: int = frame_selection.CALIBRATION_INFERENCE_BUDGET,
) -> tuple[Weights, list[ExtractedFootage]]:
    """Run `detector`, unless None, on selected frames of `footage_list`, and fit weights.

    A few untiled probe frames decide whether the others are tiled. Detection batches that the
    footage already has count against `inference_budget`. Return the weights, and the footage with
    the new batches attached.
    """
    check_same_aspect_ratio(footage_list)
    footage_list = list(footage_list)
    used_inference_count = sum(
        batch.inference_count
        for footage in footage_list
        for segment in footage.segments
        for batch in segment.detection_batches
    )
    if detector and used_inference_count < inference_budget:
        frames = executor.run_call(_sample_candidate_frames, footage_list, label="Selecting frames")
        if frames.is_labelled.sum() >= _MIN_LABELLED_FRAMES_FOR_REDUCED_BUDGET:
            inference_budget = min(inference_budget, _REDUCED_INFERENCE_BUDGET)
        active_seconds = float(frames.durations_seconds @ frames.is_active)
        partitions = frame_selection.partition_frames(
            frames.durations_seconds,
            frames.is_active,
            min(tiling.TILING_PROBE_COUNT, inference_budget - used_inference_count),
        )
        probe_indices = [
            partition[frames.point_counts[partition].argmax()]
            for partition in partitions
            if active_seconds
        ]
        footage_list = _detect_in_frames(
            executor, footage_list, frames, probe_indices, detector, is_tiled=False
        )
        is_tiled = executor.run_call(_needs_tiles, footage_list, label="Selecting frames")
        selection_count = frame_selection.count_calibration_frames(
            active_seconds,
            inference_budget - used_inference_count - len(probe_indices),
            is_tiled=is_tiled,
        )
        partitions = frame_selection.partition_frames(
            frames.durations_seconds, frames.is_active, selection_count
        )
        selected_indices = [
            frame_selection.select_frame(partition, frames.is_labelled) for partition in partitions
        ]
        selected_indices = [
            index for index in selected_indices if is_tiled or index not in probe_indices
        ]
        footage_list = _detect_in_frames(
            executor, footage_list, frames, selected_indices, detector, is_tiled=is_tiled
        )
    weights = executor.run_call(calibrate_on_footage, footage_list, method, label="Fitting weights")
    return weights, footage_list


def _sample_candidate_frames(footage_list: Sequence[ExtractedFootage]) -> _CandidateFrames:
    columns_per_footage = []
    for footage_index, footage in enumerate(footage_list):
        frames = sample_usable_frames(footage, len(footage_list))
        points = footage.sized_shapes.remove_masked_points(
            Points.from_table(frames), footage.display_size
        )
        timestamps_us = frames["clock"].to_numpy()
        is_labelled = np.zeros(len(frames), bool)
        if footage.ground_truth and len(frames):
            is_labelled[match_labels_to_frames(footage.ground_truth.timestamps_us, frames)[1]] = (
                True
            )
        # A sampled frame also represents the skipped frames. The median step excludes gaps.
        steps_seconds = np.diff(timestamps_us, append=timestamps_us[-1:]) / MICROSECONDS_PER_SECOND
        durations_seconds = np.maximum(
            frames["duration"].to_numpy(), np.median(steps_seconds) if len(steps_seconds) else 0
        )
        point_counts = np.diff(points.frame_offsets)
        is_active = frame_selection.has_activity(points)
        columns_per_footage.append(
            (
                np.full(len(frames), footage_index),
                timestamps_us,
                durations_seconds,
                point_counts,
                is_active,
                is_labelled,
            )
        )
    return _CandidateFrames(*map(np.concatenate, zip(*columns_per_footage, strict=True)))


def _needs_tiles(footage_list: Sequence[ExtractedFootage]) -> bool:
    return any(tiling.needs_tiles(read_footage_detections(footage)) for footage in footage_list)


def _detect_in_frames(
    executor: Executor,
    footage_list: Sequence[ExtractedFootage],
    frames: _CandidateFrames,
    selected_indices: Sequence[int],
    detector: DetectorSpec,
    *,
    is_tiled: bool,
) -> list[ExtractedFootage]:
    """Run `detector` on `frames` at `selected_indices`, and return the footage with the batches."""
    frames_per_batch = _MAX_INFERENCES_PER_BATCH // (len(tiling.TILES) if is_tiled else 1)
    updated_footage_list = []
    for footage_index, footage in enumerate(footage_list):
        timestamps_us = frames.timestamps_us[
            [index for index in selected_indices if frames.footage_indices[index] == footage_index]
        ]
        requests = []
        for segment in footage.segments:
            offset_us = footage.timeline.get_offset_us(segment.intervals[0].source)
            segment_timestamps_us = list(
                filter(segment.contains_timestamp, (timestamps_us - offset_us).tolist())
            )
            requests += [
                (
                    segment,
                    build_detection_batch(
                        segment,
                        batch_timestamps_us,
                        detector,
                        is_tiled=is_tiled,
                        is_for_calibration=True,
                    ),
                )
                for batch_timestamps_us in batched(segment_timestamps_us, frames_per_batch)
            ]
        stored_batches = (
            executor.run_stage(
                run_detection_batches, footage.store, requests, footage.available_recordings
            )
            if requests
            else []
        )
        updated_footage_list.append(
            replace(footage, segments=attach_detection_batches(footage.segments, stored_batches))
        )
    return updated_footage_list


def attach_detection_batches(
    segments: Sequence[Segment], batches: Sequence[DetectionBatch]
) -> list[Segment]:
    """Return `segments`, each extended with the new `batches` that include any of its frames."""
    batches_by_points_key = defaultdict(list)
    for batch in batches:
        batches_by_points_key[batch.points_key].append(batch)

    def find_new_batches(segment: Segment) -> list[DetectionBatch]:
        candidate_batches = (
            batches_by_points_key.get(segment.points_file.key, []) if segment.points_file else []
        )
        return [
            batch
            for batch in candidate_batches
            if batch not in segment.detection_batches
            and any(map(segment.contains_timestamp, batch.timestamps_us))
        ]

    return [
        segment.replace_fields(
            detection_batches=[*segment.detection_batches, *find_new_batches(segment)]
        )
        for segment in segments
    ]
