"""The `repair` command, which rebuilds the corrupt and missing files of a store."""

from typing import TYPE_CHECKING

from flows.commands import options

if TYPE_CHECKING:
    from tasks.commands.results import RunResult


def repair(
    site: options.OptionalSite = None,
    *,
    camera: options.Camera = None,
    store: options.Store = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> "RunResult":
    """Read every file of a store, make the damaged ones again, and name what is lost."""
    from flows.runtime.orchestration import open_run_context, report_result
    from tasks.commands.repair import run_repair
    from tasks.commands.selection import CommandSettings, select_counted_cameras

    selection = select_counted_cameras(site, camera, CommandSettings(store=store))
    with open_run_context(selection, workers, scheduler, mode="write") as (opened_store, executor):
        result = run_repair(opened_store, executor, selection)
    return report_result("repair", result)
