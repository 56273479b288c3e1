"""The `prune` command: remove unneeded intermediates. It needs neither Prefect nor Dask."""

from typing import TYPE_CHECKING, Annotated

from flows.commands import options
from flows.commands.options import make_flag, make_option

if TYPE_CHECKING:
    from tasks.commands.results import Findings


def prune(
    site: options.Site,
    *,
    points_older_than: Annotated[
        int | None,
        make_option(
            "DAYS",
            "Also take all the points of days older than this. Those days keep their counts, but "
            "cannot be recounted without their footage.",
            options.parse_integer,
        ),
    ] = None,
    delete: Annotated[
        bool, make_flag("Remove the files. Without this, they are only counted.")
    ] = False,
) -> "Findings":
    """List or remove intermediates that are no longer needed."""
    from tasks.commands.prune import run_prune
    from tasks.config.site import Site

    return run_prune(Site(site, needs_weights=False), points_older_than, delete=delete)
