"""The `export` command: write tables for a spreadsheet. It needs neither Prefect nor Dask."""

from typing import Annotated

from flows.commands import options
from flows.commands.options import make_option


def export(
    store: Annotated[
        options.Location | None,
        make_option("SITE", "A site file, or a store (default: peoplecount-store)."),
    ] = None,
    *,
    out: Annotated[
        options.Location,
        make_option("PATH", "A folder for CSV and Parquet files, or an .xlsx file."),
    ],
    first: options.FirstDate = None,
    last: options.LastDate = None,
) -> list[str]:
    """Write the hourly and daily tables for a spreadsheet (default: of all days)."""
    from tasks import files
    from tasks.commands.selection import resolve_store_and_site
    from tasks.reporting.export import export_tables
    from tasks.store.store import Store

    store_url, loaded_site = resolve_store_and_site(store)
    return export_tables(
        Store.open_location(store_url), loaded_site, files.resolve_url(out), first, last
    )
