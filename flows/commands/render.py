"""The `render` command, which writes footage annotated with the predictions and the count."""

from datetime import datetime
from typing import Annotated

from flows.commands import options
from flows.commands.options import make_flag, make_option

_parse_seconds_or_datetime = options.make_value_parser(
    lambda text: datetime.fromisoformat(text) if "-" in text else float(text),
    "seconds, or a date and time",
)
RenderStartOption = Annotated[
    float | datetime | None,
    make_option(
        "TIME",
        "Seconds into the footage, or a date and time (default: 0; for a PNG, the busiest frame).",
        _parse_seconds_or_datetime,
    ),
]


def render(
    footage: Annotated[options.Location, make_option("FOOTAGE", options.FOOTAGE_OR_SITE_HELP)],
    *,
    out: Annotated[options.Location, make_option("FILE", "The .mp4 or .png to write.")],
    weights: options.Weights = None,
    at: RenderStartOption = None,
    seconds: Annotated[
        float | None,
        make_option("N", "An MP4's length at most (default: 60).", options.parse_float),
    ] = None,
    blur: Annotated[bool, make_flag("Blur the whole picture, to hide the people.")] = False,
    store: options.Store = None,
    camera: options.Camera = None,
    shapes: options.Shapes = None,
    fps: options.Fps = None,
    start: options.Start = None,
    timezone: options.Timezone = None,
    detector: options.Detector = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> str:
    """Draw bands, points, shapes and the count on footage."""
    from flows.runtime.orchestration import open_run_context
    from tasks import files
    from tasks.commands.render import run_render
    from tasks.commands.selection import CommandSettings, build_footage_request_at
    from tasks.config import user_files
    from tasks.reporting.render import RenderOutput

    output = RenderOutput(files.resolve_url(out), seconds, blur)
    loaded_weights = user_files.load_weights(weights) if weights else None
    settings = CommandSettings(
        store=store, shapes=shapes, fps=fps, start=start, timezone=timezone, detector=detector
    )
    selection, request = build_footage_request_at(
        footage, camera, settings, at, needs_weights=not loaded_weights
    )
    with open_run_context(selection, workers, scheduler) as (opened_store, executor):
        run_render(opened_store, executor, request, loaded_weights, output, at)
    return output.url
