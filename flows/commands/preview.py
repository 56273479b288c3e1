"""`nightly --dry-run`: the work that a night would do. It needs neither Prefect nor Dask."""

from typing import TYPE_CHECKING

from flows.commands import options

if TYPE_CHECKING:
    from tasks.commands.results import Findings


def preview(
    site: options.Site,
    *,
    camera: options.Camera = None,
    first: options.FirstDate = None,
    last: options.LastDate = None,
) -> "Findings":
    """List what `nightly` would do, without opening a recording or writing anything."""
    from tasks.commands.nightly import NightlyPeriod
    from tasks.commands.preview import run_preview
    from tasks.config.site import Site

    loaded_site = Site(site)
    return run_preview(loaded_site, NightlyPeriod.from_site(loaded_site, first, last), camera)
