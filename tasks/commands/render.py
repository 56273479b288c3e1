"""The `render` command, which draws counts on footage. It publishes nothing."""

from datetime import datetime

from countcore.errors import InputError
from countcore.models.weights import Weights
from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.execution.executor import Executor
from tasks.pipeline.footage_request import FootageRequest
from tasks.pipeline.preparation import predict_labelled_segments, prepare_footage
from tasks.pipeline.view_resolution import check_weights_aspect_ratio
from tasks.reporting import render
from tasks.store.store import Store
from tasks.timestamps import to_timestamp_us


def run_render(
    root: Store,
    executor: Executor,
    request: FootageRequest,
    weights: Weights | None,
    output: render.RenderOutput,
    start: float | datetime | None,
) -> None:
    """Draw the counts of `weights`, or else the camera's, over the footage and write `output`.

    `start` is seconds into the footage or a datetime. None means the beginning for a video, and
    the frame with the highest count for an image.
    """
    if any(output.url == location.url for location in request.camera.footage_locations):
        raise InputError(f"{output.url}: the output would overwrite the footage")
    footage = prepare_footage(
        root,
        executor,
        request.with_weights(weights),
        weights.extraction.kind if weights else "surf",
    )
    check_weights_aspect_ratio(weights, footage.recordings)
    start_us = None
    if isinstance(start, datetime):
        start_us = to_timestamp_us(start, footage.store.tzinfo)
    elif start is not None:
        start_us = int(footage.recording_starts_us[0]) + round(start * MICROSECONDS_PER_SECOND)
    executor.run_call(
        render.render_footage,
        footage,
        predict_labelled_segments(executor, footage, request.camera, weights),
        start_us,
        output,
        label="Drawing the video",
    )
