"""The `query` command: run SQL on a store. It needs neither Prefect nor Dask."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from flows.commands import options
from flows.commands.options import make_option

if TYPE_CHECKING:
    import pyarrow as pa


def query(
    sql: Annotated[
        str,
        make_option("SQL", "DuckDB SQL. `SHOW TABLES` lists what there is."),
        Parameter(allow_leading_hyphen=True),
    ],
    *,
    store: options.StoreOrSite = None,
) -> "pa.Table":
    """Run SQL on a store's tables."""
    from tasks.analysis.query import StoreDatabase
    from tasks.commands.selection import resolve_store_and_site
    from tasks.store.store import Store

    store_url, loaded_site = resolve_store_and_site(store)
    return StoreDatabase(Store.open_location(store_url), site=loaded_site).run_query(sql)
