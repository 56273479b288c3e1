"""The `recount` command, which restates published counts from stored points."""

from typing import TYPE_CHECKING, Annotated

from flows.commands import options
from flows.commands.options import make_flag, make_option

if TYPE_CHECKING:
    from tasks.commands.results import RunResult


def recount(
    site: Annotated[
        options.Location | None,
        make_option(
            "SITE", "A site file. Without one, give --camera with --weights, --shapes or --undo."
        ),
    ] = None,
    *,
    camera: options.Camera = None,
    weights: options.Weights = None,
    shapes: options.Shapes = None,
    store: options.Store = None,
    first: options.FirstDate = None,
    last: options.LastDate = None,
    undo: Annotated[
        bool,
        make_flag("Put back the counts, weights and shapes from before each day's last recount."),
    ] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> "RunResult":
    """Restate counts with new weights or shapes, without decoding, or undo that."""
    from countcore.errors import InputError
    from flows.runtime.orchestration import open_run_context, report_result
    from tasks.commands.recount import run_recount
    from tasks.commands.selection import CommandSettings, reject_options, select_counted_cameras

    settings = CommandSettings(store=store, weights=weights, shapes=shapes)
    if undo:
        reject_options({"weights": weights, "shapes": shapes}, "with --undo")
        if not (site or camera):
            raise InputError("--undo needs a site file or --camera")
    selection = select_counted_cameras(site, camera, settings, needs_weights=not undo)
    with open_run_context(selection, workers, scheduler, mode="write") as (opened_store, executor):
        result = run_recount(opened_store, executor, selection, first, last, undo=undo)
    return report_result("recount", result)
