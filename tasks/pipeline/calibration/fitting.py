"""Fitting weights to stored points and detections."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from math import ceil

import numpy as np
import pyarrow as pa

from countcore.calibration import fitting
from countcore.calibration.fitting import CalibrationMethod
from countcore.counting.prediction import classify_view_quality, get_source_size, has_large_occluder
from countcore.counting.time_series import classify_timeline_quality
from countcore.datasets.ground_truth import GroundTruth, find_nearest_indices
from countcore.detection.detections_table import DETECTIONS_SCHEMA, deduplicate_detections
from countcore.errors import InputError, LabelMismatchError, TooFewPedestriansError
from countcore.geometry.shapes import Shapes
from countcore.models.weights import FrameInterval, Weights
from countcore.signal.timeline import Timeline, compute_timeline_offsets, replace_column
from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.frame_quality import Quality
from countcore.vision.image_size import compute_working_size
from countcore.vision.points import POINTS_SCHEMA, Points, are_versions_compatible
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.pipeline.file_verification import remove_corrupt_files_on_error
from tasks.store.intermediates import read_detections, read_points
from tasks.store.manifest import Segment, build_timeline
from tasks.store.store import CameraStore, StoreFileError

# Applies separately to labelled frames and to the evenly spaced frames that are searched for
# isolated pedestrians.
_MAX_SAMPLED_FRAMES = 4000
# Unlabelled footage with more segments is split into this many groups, and one of each is used.
_MAX_SAMPLED_SEGMENTS = 48
_MAX_CANDIDATE_SEGMENTS_PER_GROUP = 6
# Limits the segments whose detections are read. Those with calibration batches are always read.
_MAX_DETECTED_SEGMENTS = 200


def retrain_on_stored_detections(
    store: CameraStore, segments: Sequence[Segment], shapes: Shapes, old_weights: Weights
) -> Weights:
    """Fit new weights to the stored detections of `segments` that show the view of `old_weights`.

    No points file is read, since detection rows include their points. Return `old_weights` if they
    were trained on detections and at most half as many remain, as happens after pruning.
    """
    detections = _read_sampled_detections(store, segments, build_timeline(segments))
    detections = (
        detections.filter(classify_view_quality(old_weights, detections) == Quality.OK)
        if len(detections)
        else detections
    )
    if (
        len(detections) <= old_weights.fit.example_count / 2
        and old_weights.fit.label_source == "detector"
    ):
        return old_weights
    return fitting.fit_weights(
        detections.select(POINTS_SCHEMA.names),
        None,
        detections,
        frame_size=old_weights.frame_size,
        method=CalibrationMethod(old_weights.model.name, has_detector=True, can_use_defaults=True),
        shapes=shapes.with_default_size(get_source_size(detections)) if len(detections) else shapes,
        extractor_version=old_weights.extraction.version,
    )


@contextmanager
def _append_remedy() -> Iterator[None]:
    """Add the command or option that avoids a calibration error to that error's message."""
    try:
        yield
    except TooFewPedestriansError as error:
        raise TooFewPedestriansError(
            f"{error} Type the number of people in about ten frames into totals.csv (columns "
            "frame,count), then run "
            "`peoplecount calibrate FOOTAGE --labels totals.csv --out weights.json`"
        ) from None
    except LabelMismatchError as error:
        raise LabelMismatchError(f"{error} If the labels are right, add --detector none.") from None


@_append_remedy()
def calibrate_on_footage(
    footage_list: Sequence[ExtractedFootage], method: CalibrationMethod
) -> Weights:
    """Fit one set of weights to the stored points, detections and labels of `footage_list`.

    All items must show the same view, and either all or none must have labels. Raise InputError if
    their points are from incompatible extractor versions.
    """
    extractor_versions = {
        segment.points_file.extractor
        for footage in footage_list
        for segment in footage.segments
        if segment.points_file
    }
    if not are_versions_compatible(*extractor_versions):
        raise InputError(
            f"the points are from incompatible extractor versions {sorted(extractor_versions)}: "
            "calibrate on fewer days, or count them with --redo first"
        )
    frame_tables = [sample_usable_frames(footage, len(footage_list)) for footage in footage_list]
    detection_tables = [
        read_footage_detections(footage) if method.has_detector else DETECTIONS_SCHEMA.empty_table()
        for footage in footage_list
    ]
    offsets_us = compute_timeline_offsets(
        [
            (int(footage.recording_starts_us[0]), int(footage.recording_starts_us[-1]))
            for footage in footage_list
        ]
    )

    def concatenate_on_timeline(tables: Sequence[pa.Table]) -> pa.Table:
        return pa.concat_tables(
            replace_column(table, "clock", table["clock"].to_numpy() + offset_us)
            for table, offset_us in zip(tables, offsets_us, strict=True)
        )

    return fitting.fit_weights(
        concatenate_on_timeline(frame_tables),
        _concatenate_ground_truth(footage_list, offsets_us),
        concatenate_on_timeline(detection_tables),
        frame_size=footage_list[0].display_size,
        method=method,
        shapes=footage_list[0].sized_shapes,
        extractor_version=max(extractor_versions),
        footage=[
            interval
            for footage_and_frames in zip(footage_list, frame_tables, strict=True)
            for interval in _compute_training_intervals(*footage_and_frames)
        ],
    )


def check_same_aspect_ratio(footage_list: Sequence[ExtractedFootage]) -> None:
    """Raise InputError unless all recordings in `footage_list` have the same working size."""
    first_recording = footage_list[0].recordings[0]
    for recording in (recording for footage in footage_list for recording in footage.recordings):
        size, first_size = recording.display_size, first_recording.display_size
        if compute_working_size(size) != compute_working_size(first_size):
            raise InputError(
                f"{recording.source} ({size[0]}x{size[1]}) and {first_recording.source} "
                f"({first_size[0]}x{first_size[1]}) differ in aspect ratio: "
                "calibrate one view at a time"
            )


def read_footage_detections(footage: ExtractedFootage) -> pa.Table:
    """Return `footage`'s calibration detections and a sample of the others, on its timeline."""
    return _read_sampled_detections(footage.store, footage.segments, footage.timeline)


def _read_sampled_detections(
    store: CameraStore, segments: Sequence[Segment], timeline: Timeline
) -> pa.Table:
    """Return deduplicated detections of `segments` in `timeline` order, skipping unreadable files.

    All segments with a calibration batch are read, and an evenly spaced sample of the others.
    """
    detected_segments = [segment for segment in segments if segment.detection_batches]
    calibration_segments = [
        segment
        for segment in detected_segments
        if any(batch.is_for_calibration for batch in segment.detection_batches)
    ]
    other_segments = [
        segment
        for segment in detected_segments
        if not any(batch.is_for_calibration for batch in segment.detection_batches)
    ]
    tables = [DETECTIONS_SCHEMA.empty_table()]
    stride = ceil((len(other_segments) + 1) / _MAX_DETECTED_SEGMENTS)
    for segment in [*calibration_segments, *other_segments[::stride]]:
        with suppress(StoreFileError), remove_corrupt_files_on_error(store, segment):
            tables.append(timeline.shift_to_timeline(read_detections(store, segment)))
    return deduplicate_detections(pa.concat_tables(tables))


def _concatenate_ground_truth(
    footage_list: Sequence[ExtractedFootage], offsets_us: Sequence[int]
) -> GroundTruth | None:
    """Return all labels, shifted by `offsets_us` and scaled to the first footage's pixels.

    Return None if no footage has labelled frames. Track ids are not kept.
    """
    ground_truths: list[GroundTruth] = []
    for footage, offset_us in zip(footage_list, offsets_us, strict=True):
        if footage.ground_truth:
            scale = footage_list[0].recordings[0].height / footage.recordings[0].height
            frame_offset = sum(len(ground_truth.timestamps_us) for ground_truth in ground_truths)
            # The columns are (labelled frame index, x, y, width, height).
            column_scales = [1, *[scale] * 4]
            column_offsets = [frame_offset, 0, 0, 0, 0]
            annotations = footage.ground_truth.annotations * column_scales + column_offsets
            ground_truths.append(
                GroundTruth(
                    footage.ground_truth.timestamps_us + offset_us,
                    footage.ground_truth.person_counts,
                    annotations,
                )
            )
    columns = zip(*(astuple(ground_truth) for ground_truth in ground_truths), strict=True)
    return GroundTruth(*map(np.concatenate, columns)) if ground_truths else None


def sample_usable_frames(footage: ExtractedFootage, footage_count: int = 1) -> pa.Table:
    """Return evenly spaced and labelled frames of OK quality, as points rows on the timeline.

    The sample size is bounded regardless of duration, and is divided by `footage_count`, the number
    of items calibrated together. Without labels, frames with a small rigid object, such as a car,
    are usable too.
    """
    max_frame_count = _MAX_SAMPLED_FRAMES // footage_count
    segments = footage.select_labelled_segments()
    label_timestamps_us = np.empty(0, np.int64)
    if footage.ground_truth:
        label_timestamps_us = footage.ground_truth.timestamps_us[
            :: ceil(len(footage.ground_truth.timestamps_us) / max_frame_count)
        ]
    else:
        segments = _sample_active_segments(footage, segments)
    tables = [POINTS_SCHEMA.empty_table()]
    for segment in segments:
        with remove_corrupt_files_on_error(footage.store, segment):
            frames = read_points(footage.store, segment)
        if len(frames):
            timeline_frames = footage.timeline.shift_to_timeline(frames)
            start_us, end_us = footage.get_segment_bounds(segment)
            stride = ceil(len(timeline_frames) * len(segments) / max_frame_count)
            is_sampled = np.arange(len(timeline_frames)) % stride == 0
            segment_labels_us = label_timestamps_us[
                (label_timestamps_us >= start_us)
                & (label_timestamps_us < end_us + MICROSECONDS_PER_SECOND)
            ]
            labelled_indices = find_nearest_indices(
                timeline_frames["clock"].to_numpy(), segment_labels_us
            )
            is_sampled[labelled_indices] = True
            if not footage.ground_truth:
                frames = replace_column(frames, "is_rigid", has_large_occluder(frames))
            is_usable = classify_timeline_quality(frames, footage.timeline) == Quality.OK
            tables.append(timeline_frames.filter(is_sampled & is_usable))
    return pa.concat_tables(tables).sort_by("clock")


def _sample_active_segments(
    footage: ExtractedFootage, segments: Sequence[Segment]
) -> list[Segment]:
    """Return at most `_MAX_SAMPLED_SEGMENTS` of `segments`, by stratified sampling over time.

    From each group of consecutive segments, the candidate with the most points is taken.
    """
    if len(segments) <= _MAX_SAMPLED_SEGMENTS:
        return list(segments)
    index_groups = np.array_split(np.arange(len(segments)), _MAX_SAMPLED_SEGMENTS)
    candidate_groups = (
        [
            segments[index]
            for index in indices[:: ceil(len(indices) / _MAX_CANDIDATE_SEGMENTS_PER_GROUP)]
        ]
        for indices in index_groups
    )

    def count_points(segment: Segment) -> int:
        with remove_corrupt_files_on_error(footage.store, segment):
            return len(Points.from_table(read_points(footage.store, segment)))

    return [max(candidates, key=count_points) for candidates in candidate_groups]


def _compute_training_intervals(footage: ExtractedFootage, frames: pa.Table) -> list[FrameInterval]:
    """Return each recording's range of frame indices in `frames`, or in the labelled ones."""
    if footage.ground_truth and len(frames):
        frames = frames.take(
            np.unique(
                find_nearest_indices(frames["clock"].to_numpy(), footage.ground_truth.timestamps_us)
            )
        )
    id_by_source = {recording.source: recording.id for recording in footage.recordings}
    frame_bounds = frames.group_by("source", use_threads=False).aggregate(
        [("frame", "min"), ("frame", "max")]
    )
    return [
        FrameInterval(
            recording=id_by_source[source],
            source=source,
            first_frame=first_frame,
            last_frame=last_frame,
        )
        for source, first_frame, last_frame in (row.values() for row in frame_bounds.to_pylist())
    ]
