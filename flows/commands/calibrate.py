"""The `calibrate` command, which fits weights to footage, with or without labels."""

from typing import TYPE_CHECKING, Annotated

from flows.commands import options
from flows.commands.options import make_option

if TYPE_CHECKING:
    from countcore.models.weights import Weights


def _parse_height(text: str) -> tuple[float, float]:
    """Parse `ROW:PIXELS` into the image row of a person's feet and their height in pixels."""
    foot_row, height_pixels = text.split(":")
    return float(foot_row), float(height_pixels)


HeightsOption = Annotated[
    list[tuple[float, float]] | None,
    make_option(
        "ROW:PIXELS",
        "The row of a person's feet, and their height. Give one near the camera and one far away.",
        options.make_value_parser(_parse_height, "ROW:PIXELS"),
        name="--height",
        is_list=True,
    ),
]


def calibrate(
    footage: options.FootageOrSite,
    *,
    out: Annotated[options.Location, make_option("FILE", "The weights file to write.")],
    labels: options.Labels = None,
    model: Annotated[
        str | None,
        make_option(
            "NAME",
            "taught, crowd, bands, corners or clusters (default: taught, or crowd with no "
            "detector).",
        ),
    ] = None,
    heights: HeightsOption = None,
    detector: options.Detector = None,
    store: options.Store = None,
    camera: options.Camera = None,
    shapes: options.Shapes = None,
    fps: options.Fps = None,
    start: options.Start = None,
    timezone: options.Timezone = None,
    first: options.FirstDateOrTime = None,
    last: options.LastDate = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> "Weights":
    """Fit weights to a view, from a detector's looks and from any labels."""
    from flows.runtime.orchestration import open_run_context
    from tasks.commands.calibrate import run_calibrate
    from tasks.commands.selection import CommandSettings, build_footage_requests, override_shapes
    from tasks.config import user_files
    from tasks.config.file_extensions import check_file_extension

    check_file_extension(out, "json")
    settings = CommandSettings(
        store=store, fps=fps, start=start, timezone=timezone, detector=detector
    )
    selection, requests = build_footage_requests(
        footage, camera, settings, labels=labels, dates=(first, last)
    )
    requests = [override_shapes(request, shapes) for request in requests]
    with open_run_context(selection, workers, scheduler) as (opened_store, executor):
        weights = run_calibrate(opened_store, executor, requests, model, heights or ())
    user_files.save_json(out, weights)
    return weights
