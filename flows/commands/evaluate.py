"""The `evaluate` command, which scores and compares weights."""

from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated

from flows.commands import options
from flows.commands.options import make_option

if TYPE_CHECKING:
    from tasks.commands.evaluate import EvaluationResult


def evaluate(
    footage: Annotated[
        options.Locations,
        make_option("FOOTAGE...", f"{options.FOOTAGE_HELP}; or one site file.", is_list=True),
    ],
    *,
    labels: options.Labels = None,
    weights: Annotated[
        options.Locations | None,
        make_option(
            "FILE", "A weights file. Repeat it to compare several.", name="--weights", is_list=True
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
    first: Annotated[
        datetime | date | None,
        make_option(
            "DATE",
            "With a site file: the first day (default: the first that is published). With labels "
            "it may be a time, and the default is yesterday.",
            options.parse_date_or_datetime,
            name="--from",
        ),
    ] = None,
    last: options.LastDate = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> "EvaluationResult":
    """Score weights, zones and lines against labels; without labels, compare weights by the minute.

    With a site file and no labels, preview `recount`: people in view, lines, zones and visitors,
    old beside new. --weights take the place of the file's.
    """
    from flows.runtime.orchestration import open_run_context, publish_artifact
    from tasks.commands.evaluate import load_named_weights, run_evaluate
    from tasks.commands.recount_preview import run_recount_preview, select_cameras_to_preview
    from tasks.commands.results import RunFailedError
    from tasks.commands.selection import CommandSettings, build_footage_requests
    from tasks.files import to_location_list

    named_weights = load_named_weights(to_location_list(weights))
    settings = CommandSettings(
        store=store,
        shapes=shapes,
        fps=fps,
        start=start,
        timezone=timezone,
        rate=rate,
        detector=detector,
        look_every=look_every,
    )
    dates = first, last
    if not labels and (
        selection := select_cameras_to_preview(
            footage, camera, settings, dates, has_weights=bool(named_weights)
        )
    ):
        with open_run_context(selection, workers, scheduler, "write") as (opened_store, executor):
            result = run_recount_preview(opened_store, executor, selection, named_weights, dates)
    else:
        selection, requests = build_footage_requests(
            footage, camera, settings, labels=labels, dates=dates, needs_weights=not named_weights
        )
        with open_run_context(selection, workers, scheduler) as (opened_store, executor):
            result = run_evaluate(opened_store, executor, requests, named_weights)
    messages = [*result.findings, result.report]
    publish_artifact("evaluation", result.tables, messages, leading_messages=result.problems)
    if result.problems:
        raise RunFailedError(result)
    return result
