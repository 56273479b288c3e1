"""The `calibrate` command, which fits weights. It publishes nothing and takes no lease."""

from collections.abc import Sequence
from dataclasses import replace

from countcore.calibration.fitting import CalibrationMethod
from countcore.errors import InputError
from countcore.models import MODELS_BY_NAME, get_default_model_name
from countcore.models.weights import Weights
from tasks.analysis.shape_scores import fit_line_factors
from tasks.execution.executor import Executor
from tasks.pipeline.calibration.training import train_model
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.pipeline.footage_request import FootageRequest
from tasks.pipeline.preparation import predict_labelled_segments, prepare_footage
from tasks.store.camera_weights import read_final_view
from tasks.store.store import Store


def run_calibrate(
    root: Store,
    executor: Executor,
    requests: Sequence[FootageRequest],
    model_name: str | None,
    heights: Sequence[tuple[float, float]] = (),
) -> Weights:
    """Return weights fitted on the latest view in the footage of each of `requests`.

    A `model_name` of None selects the default model. `heights` is empty, or holds (image row of the
    feet, height) in pixels for two or more people. With clicker sheets the line factors are
    fitted, and a model is trained only if the camera has no weights yet.
    """
    detector = requests[0].camera.detector
    model_name = model_name or get_default_model_name(bool(detector))
    if model_name not in MODELS_BY_NAME:
        raise InputError(f"unknown model {model_name!r}: use {', '.join(MODELS_BY_NAME)}")
    if heights and (len(heights) < 2 or min(height for _, height in heights) <= 0):
        raise InputError(
            "give the heights of two people, one near and one far, as positive numbers of pixels; "
            f"got heights={list(heights)}"
        )
    height_marks = [((0, feet_y - height), (0, feet_y)) for feet_y, height in heights]

    def prepare_latest_view(request: FootageRequest) -> ExtractedFootage:
        footage = prepare_footage(root, executor, request, MODELS_BY_NAME[model_name].point_kind)
        view_start_us = request.camera.get_view_at(footage.recordings[-1].end - 1).since_us
        shapes = footage.shapes.replace(heights=height_marks or footage.shapes.heights)
        shapes.validate_heights(footage.recordings[0].coded_size)
        segments = [
            segment
            for segment in footage.segments
            if (segment.start + segment.end) // 2 >= view_start_us
        ]
        return replace(footage, shapes=shapes, segments=segments or footage.segments)

    if (
        requests[0].labels
        and requests[0].labels.rows
        and not MODELS_BY_NAME[model_name].uses_detections
    ):
        detector = None  # The paper's method and the other baselines train on the labels alone.
    footage_list = executor.map_concurrently(prepare_latest_view, requests)
    if len({bool(footage.clicker_crossings) for footage in footage_list}) > 1:
        raise InputError("give either labels or clickers' sheets for all the footage")
    first_footage = footage_list[0]
    weights = requests[0].camera.get_view_at(first_footage.recordings[-1].end - 1).weights
    if first_footage.clicker_crossings and not weights and first_footage.segments[-1].views:
        weights, _ = read_final_view(root, first_footage.segments[-1])
    if not (first_footage.clicker_crossings and weights):
        training_footage = [replace(footage, clicker_crossings=()) for footage in footage_list]
        weights, _ = train_model(
            executor, training_footage, detector, CalibrationMethod(model_name, bool(detector))
        )
    return (
        _refit_line_factors(executor, requests, footage_list, weights)
        if first_footage.clicker_crossings
        else weights
    )


def _refit_line_factors(
    executor: Executor,
    requests: Sequence[FootageRequest],
    footage_list: Sequence[ExtractedFootage],
    weights: Weights,
) -> Weights:
    """Return `weights` with a new factor for each line in the clicker sheets. Others are kept."""
    unscaled_weights = weights.replace(line_factors={})
    segments_by_footage = [
        predict_labelled_segments(executor, footage, request.camera, unscaled_weights)
        for request, footage in zip(requests, footage_list, strict=True)
    ]
    line_factors = executor.run_call(
        fit_line_factors, footage_list, segments_by_footage, label="Fitting weights"
    )
    return weights.replace(line_factors=weights.line_factors | line_factors)
