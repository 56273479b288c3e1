"""The `status` command: the state of each camera. It needs neither Prefect nor Dask."""

from typing import TYPE_CHECKING

from flows.commands import options

if TYPE_CHECKING:
    from tasks.commands.results import Findings


def status(site: options.Site) -> "Findings":
    """Show how each camera stands. Exits 1 if one is stale, unreliable or counted too little."""
    from tasks.commands.status import get_status
    from tasks.config.site import Site

    return get_status(Site(site, needs_weights=False))
