"""Automatic weights: calibration of a new view, and retraining as detections accumulate."""

from collections.abc import Sequence
from contextlib import suppress

from countcore.calibration.fitting import CalibrationMethod
from countcore.detection.frame_selection import CALIBRATION_INFERENCE_BUDGET
from countcore.detection.tiling import TILING_PROBE_COUNT
from countcore.models import get_default_model_name
from countcore.models.weights import Weights
from tasks.detector.specification import DetectorSpec
from tasks.execution.executor import Executor
from tasks.pipeline.calibration.fitting import retrain_on_stored_detections
from tasks.pipeline.calibration.training import train_model
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.store.manifest import DetectionBatch, Segment
from tasks.store.manifest_loading import list_published_days, load_manifests
from tasks.store.store import CameraStore, StoreFileError
from tasks.store.views import read_weights_id

# Retraining uses only the latest published days.
_MAX_RETRAINING_DAYS = 14
# Retraining is due when the newly detected frames reach both this count and this fraction of the
# frames that the current weights were trained on.
_MIN_NEW_DETECTED_FRAMES = 20
_MIN_NEW_DETECTED_FRACTION = 0.5


def calibrate_new_view(
    executor: Executor,
    footage: ExtractedFootage,
    detector: DetectorSpec | None,
    used_inference_count: int = 0,
) -> tuple[Weights, list[DetectionBatch]]:
    """Calibrate the default model on `footage`, and return the weights and its detection batches.

    `used_inference_count`, from earlier attempts on this view, is subtracted from the inference
    budget and added to the count that the weights record.
    """
    method = CalibrationMethod(
        get_default_model_name(bool(detector)), has_detector=bool(detector), can_use_defaults=True
    )
    weights, (detected_footage,) = train_model(
        executor, [footage], detector, method, CALIBRATION_INFERENCE_BUDGET - used_inference_count
    )
    fit = weights.fit.replace(inference_count=weights.fit.inference_count + used_inference_count)
    return weights.replace(fit=fit), [
        batch for segment in detected_footage.segments for batch in segment.detection_batches
    ]


def needs_recalibration(weights: Weights, detector: DetectorSpec | None) -> bool:
    """Return whether `weights` lack examples of people that another calibration could provide.

    Without a `detector`, that is so if they were fitted to nothing. With one, it is so if they were
    not trained on detected people and enough of the view's inference budget remains.
    """
    fit = weights.fit
    if detector is None:
        return fit.label_source == "nothing"
    has_person_examples = fit.label_source in ("detector", "clumps") and bool(fit.mean_people)
    return (
        not has_person_examples
        and fit.inference_count <= CALIBRATION_INFERENCE_BUDGET - 2 * TILING_PROBE_COUNT
    )


def retrain_weights_if_due(
    executor: Executor,
    footage: ExtractedFootage,
    weights: Weights,
    calibration_history: Sequence[str],
) -> Weights:
    """Return weights retrained on the camera's recent published detections, if enough are new.

    Otherwise, or if their model uses no detections, return `weights`. `calibration_history` holds
    the ids of all weights of this view, and only segments counted with one of them are used.
    """
    if not weights.model.uses_detections:
        return weights
    store = footage.store
    manifests = load_manifests(store, list_published_days(store)[-_MAX_RETRAINING_DAYS:]).values()
    segments_with_weights_ids = [
        (segment, _read_weights_ids(store, segment))
        for manifest in manifests
        for segment in manifest.segments
        if segment.detection_batches
    ]
    new_batches = (
        batch
        for segment, weights_ids in segments_with_weights_ids
        if weights.id in weights_ids
        for batch in segment.detection_batches
        if not batch.is_for_calibration
    )
    if sum(len(batch.timestamps_us) for batch in new_batches) < max(
        _MIN_NEW_DETECTED_FRAMES, _MIN_NEW_DETECTED_FRACTION * len(weights.fit.detected_frame_ids)
    ):
        return weights
    segments = [
        segment
        for segment, weights_ids in segments_with_weights_ids
        if weights_ids.intersection(calibration_history)
    ]
    return executor.run_call(
        retrain_on_stored_detections,
        store,
        segments,
        footage.shapes,
        weights,
        label="Fitting weights",
    )


def _read_weights_ids(store: CameraStore, segment: Segment) -> set[str]:
    """Return the weights ids of `segment`'s views, or an empty set if any view is unreadable."""
    with suppress(StoreFileError):
        return {read_weights_id(store.root, view_id) for _, view_id in segment.views}
    return set()
