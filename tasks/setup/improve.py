"""Active learning for a camera: pre-labelled frames to correct, and weights refitted on them."""

from collections.abc import Sequence

import numpy as np

from countcore.calibration import metrics
from countcore.calibration.fitting import CalibrationMethod
from countcore.detection.postprocessing import postprocess_detections
from countcore.detection.tiling import select_best_detections
from countcore.errors import InputError
from countcore.models import get_default_model_name
from countcore.models.weights import Weights
from countcore.vision.image_size import compute_working_size
from tasks.analysis.evaluation import WeightsCandidate, evaluate_candidates
from tasks.execution.executor import Executor
from tasks.labels.alignment import Labels
from tasks.pipeline.calibration.fitting import read_footage_detections
from tasks.pipeline.calibration.training import train_model
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.setup.annotations import format_frame_id
from tasks.setup.frames import FrameRef, format_frame_time
from tasks.setup.merge import EditorState
from tasks.setup.trial import PreviewContext

_WINDOW_SECONDS = 6  # of footage, centred on each frame
_SUGGESTED_FRAME_COUNT = 10
MIN_LABELLED_FRAMES = 4
_HEAD_OFFSET_FRACTION = 0.1  # of a box's height, from its top
# A box with confidence c adds c + weight * c * (1 - c) to its frame's score, so that uncertain
# boxes make a frame more worth correcting than certain ones.
_UNCERTAINTY_WEIGHT = 4


def suggest_frames_to_label(
    context: PreviewContext, executor: Executor, sampled_frames: Sequence[FrameRef]
) -> list[EditorState]:
    """Train on the footage around `sampled_frames`, and return the frames most worth labelling.

    The detected frames are split into consecutive groups, and each gives its frame with the most
    people and uncertainty, as JSON with the detected `heads` in coded pixels. If the detector ran
    on no frame, the result is an even subset of `sampled_frames`, without heads.
    """
    tzinfo = context.site.tzinfo
    weights, footage = _train_weights(
        context, executor, context.extract_footage(executor, sampled_frames, _WINDOW_SECONDS)
    )
    detected_frames = select_best_detections(read_footage_detections(footage))
    if not len(detected_frames):
        return [
            frame.to_json_dict(tzinfo) | {"heads": []}
            for frame in sampled_frames[:: len(sampled_frames) // _SUGGESTED_FRAME_COUNT or 1]
        ]
    people = postprocess_detections(
        detected_frames, footage.sized_shapes, footage.display_size, weights.working_perspective
    )
    frame_scores = people.sum_per_frame(
        people.confidence + _UNCERTAINTY_WEIGHT * people.confidence * (1 - people.confidence)
    )
    suggestions = []
    for group_indices in np.array_split(
        np.arange(len(detected_frames)), min(_SUGGESTED_FRAME_COUNT, len(detected_frames))
    ):
        best_index = int(group_indices[frame_scores[group_indices].argmax()])
        frame_id = format_frame_id(
            detected_frames["source"][best_index].as_py(),
            detected_frames["frame"][best_index].as_py(),
        )
        (frame,) = context.recording_cache.find_frames([frame_id])
        left, top, right, bottom = people.boxes_xyxy[
            (people.frame_indices == best_index) & (people.confidence >= 0.5)
        ].T
        heads = np.column_stack([(left + right) / 2, top + _HEAD_OFFSET_FRACTION * (bottom - top)])
        heads *= np.divide(frame.recording.coded_size, compute_working_size(footage.display_size))
        suggestions.append(frame.to_json_dict(tzinfo) | {"heads": heads.round().tolist()})
    return suggestions


def refit_weights(
    context: PreviewContext,
    executor: Executor,
    sampled_frames: Sequence[FrameRef],
    labelled_frames: Sequence[FrameRef],
    labels_url: str,
) -> tuple[Weights, EditorState]:
    """Fit new weights, and return them with a JSON comparison against the current weights.

    Training uses the footage around both sets of frames, and the labels at `labels_url` that are
    for `labelled_frames`. The comparison has a row of title, true count, old estimate and new
    estimate for each labelled frame, and both mean absolute errors. The new error is held out.
    """
    if len(labelled_frames) < MIN_LABELLED_FRAMES:
        raise InputError(
            f"check at least {MIN_LABELLED_FRAMES} frames first; {len(labelled_frames)} are checked"
        )
    labels = Labels(labels_url)
    frame_keys = {(frame.recording.source, frame.frame_index) for frame in labelled_frames}
    labels.rows = [row for row in labels.rows if (row.source, row.frame_reference) in frame_keys]
    old_weights = context.resolve_weights(
        executor, context.extract_footage(executor, sampled_frames, _WINDOW_SECONDS)
    )
    footage = context.extract_footage(
        executor, [*sampled_frames, *labelled_frames], _WINDOW_SECONDS
    ).with_labels(labels, context.camera)
    new_weights = _train_weights(context, executor, footage)[0]
    candidates = [
        WeightsCandidate("", weights, [context.predict_segments(executor, footage, weights)])
        for weights in (old_weights, new_weights)
    ]
    (results,) = evaluate_candidates([footage], candidates).results_by_footage
    ground_truth = footage.ground_truth
    assert ground_truth
    count_columns = [
        [_to_json_number(count) for count in counts]
        for counts in (ground_truth.person_counts, *(result.estimated_counts for result in results))
    ]
    # Alignment may drop labelled frames, so the titles come from those that remain.
    titles = [
        format_frame_time(timestamp_us, context.site.tzinfo)
        for timestamp_us in ground_truth.timestamps_us.tolist()
    ]
    return new_weights, {
        "frames": [list(row) for row in zip(titles, *count_columns, strict=True)],
        "old_error": _to_json_number(
            metrics.compute_error_metrics(
                results[0].estimated_counts, ground_truth.person_counts
            ).mae
        ),
        "old_was_fitted": bool(old_weights.fit.is_labelled and results[0].fitted_frame_count),
        "new_error": new_weights.fit.held_out_mae,
    }


def _train_weights(
    context: PreviewContext, executor: Executor, footage: ExtractedFootage
) -> tuple[Weights, ExtractedFootage]:
    """Train the default model, and return its weights and `footage` with any new detections."""
    has_detector = bool(context.camera.detector)
    method = CalibrationMethod(
        get_default_model_name(has_detector), has_detector, can_use_defaults=True
    )
    weights, (detected_footage,) = train_model(executor, [footage], context.camera.detector, method)
    return weights, detected_footage


def _to_json_number(value: float) -> float | None:
    """Return `value` as a Python float, or None for NaN, which JSON cannot represent."""
    return None if np.isnan(value) else float(value)
