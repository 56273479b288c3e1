"""The `nightly` command, which brings every camera of a site up to date."""

from typing import TYPE_CHECKING

from flows.commands import options

if TYPE_CHECKING:
    from tasks.commands.results import RunResult


def nightly(
    site: options.Site,
    *,
    camera: options.Camera = None,
    first: options.FirstDate = None,
    last: options.LastDate = None,
    redo: options.Redo = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> "RunResult":
    """Count what is new for every camera of a site, and write a report.

    Without dates, it goes over the site's `lookback_days`, and any nights that were missed.
    """
    from flows.runtime.orchestration import open_run_context, report_result
    from tasks.commands.nightly import NightlyPeriod, run_nightly
    from tasks.commands.notification import run_with_notifications
    from tasks.commands.selection import select_site_cameras
    from tasks.config.site import Site

    loaded_site = Site(site)
    period = NightlyPeriod.from_site(loaded_site, first, last)
    selection = select_site_cameras(loaded_site, camera)

    def count_site() -> "RunResult":
        with open_run_context(selection, workers, scheduler) as (opened_store, executor):
            return run_nightly(
                opened_store, executor, loaded_site, period, camera_name=camera, redo=redo
            )

    return report_result(
        "nightly",
        run_with_notifications(
            loaded_site, count_site, is_full_run=not (camera or period.is_backfill)
        ),
    )
