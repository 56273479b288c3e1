"""The `report` command: write a site's page. It needs neither Prefect nor Dask."""

from typing import Annotated

from flows.commands import options
from flows.commands.options import make_option

_DEFAULT_REPORT_DAYS = 28  # four whole weeks


def report(
    site: options.Site,
    *,
    camera: options.Camera = None,
    first: options.FirstDate = None,
    last: options.LastDate = None,
    out: Annotated[
        options.Location | None,
        make_option("FILE", "Where to write it (default: in the store's reports/)."),
    ] = None,
) -> str:
    """Write the page for a site and some days (default: the last four weeks)."""
    from tasks.config.site import Site
    from tasks.reporting.report.site import write_site_report
    from tasks.store.store import Store

    loaded_site = Site(site, needs_weights=False)
    period = loaded_site.resolve_period(first, last, lookback_days=_DEFAULT_REPORT_DAYS - 1)
    return write_site_report(
        Store.open_location(loaded_site.store_url),
        loaded_site,
        camera,
        period,
        out,
        updates_latest=not (first or last),
    )
