"""The `count` command, which counts footage and publishes the tables."""

from typing import TYPE_CHECKING, Annotated

from flows.commands import options
from flows.commands.options import make_option

if TYPE_CHECKING:
    from tasks.commands.results import RunResult


def count(
    footage: Annotated[
        options.Locations, make_option("FOOTAGE...", f"{options.FOOTAGE_HELP}.", is_list=True)
    ],
    *,
    weights: Annotated[
        options.Location | None,
        make_option(
            "FILE", "A weights file (default: the camera's last, or else calibrate on the footage)."
        ),
    ] = None,
    store: options.Store = None,
    camera: options.Camera = None,
    shapes: options.Shapes = None,
    fps: options.Fps = None,
    start: options.Start = None,
    timezone: options.Timezone = None,
    rate: options.Rate = None,
    detector: options.Detector = None,
    look_every: options.LookEvery = None,
    redo: options.Redo = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> "RunResult":
    """Count the people in view in footage.

    Footage that is counted already stays as it is, but for the settings that are given here.
    """
    from flows.runtime.orchestration import open_run_context, report_result
    from tasks.commands.count import run_count
    from tasks.commands.selection import CommandSettings, select_cameras_to_count

    settings = CommandSettings(
        store=store,
        weights=weights,
        shapes=shapes,
        fps=fps,
        start=start,
        timezone=timezone,
        rate=rate,
        detector=detector,
        look_every=look_every,
    )
    selection = select_cameras_to_count(footage, camera, settings)
    with open_run_context(selection, workers, scheduler) as (opened_store, executor):
        result = run_count(opened_store, executor, selection.cameras, redo=redo)
    return report_result("count", result)
