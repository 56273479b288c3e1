"""The `rename` command: rename a camera, a line or a zone. It needs neither Prefect nor Dask."""

from typing import Annotated

from flows.commands import options
from flows.commands.options import make_option


def rename(
    old: Annotated[
        str,
        make_option("OLD", "A camera's name in the store, or CAMERA.NAME for a line or a zone."),
    ],
    new: Annotated[str, make_option("NEW", "Its new name. Give it that in the site file too.")],
    *,
    store: options.StoreOrSite = None,
) -> None:
    """Give a camera, a line or a zone another name, with all that is counted for it."""
    from tasks.commands.rename import run_rename
    from tasks.commands.selection import resolve_store_and_site
    from tasks.store.store import Store

    store_url, site = resolve_store_and_site(store)
    run_rename(Store.open_location(store_url, "write"), old, new, site)
