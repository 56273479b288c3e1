"""Export of the rollups as flat tables, which a spreadsheet or a dashboard loads unchanged."""

import codecs
from collections.abc import Iterator
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from countcore.errors import InputError
from tasks import files
from tasks.analysis.query import StoreDatabase
from tasks.config.file_extensions import check_file_extension, get_file_extension
from tasks.config.site import Site
from tasks.reporting.export_ownership import claim_export_location
from tasks.reporting.formats import encode_csv, encode_table, encode_workbook, escape_formulas
from tasks.store.store import Store
from tasks.timestamps import check_date_order

EXPORTED_TABLE_NAMES = (
    "place_daily", "place_hourly", "place_quarter_hourly", "line_daily", "line_hourly",
    "zone_daily", "zone_hourly", "daily", "hourly", "over_limit", "gaps",
)  # fmt: skip
_SORT_COLUMNS = ("place", "camera", "date", "time", "start_time", "zone", "line")
_FLOAT_DECIMALS = 4


def export_tables(
    store: Store,
    site: Site | None,
    output_url: str,
    first_day: date | None = None,
    last_day: date | None = None,
) -> list[str]:
    """Export the rollups from `first_day` to `last_day` inclusive, and return the URLs written.

    A date of None is unbounded. `output_url` is an .xlsx workbook, which omits empty tables other
    than `daily`, or a directory that receives each table as Parquet and as CSV. With `site`, only
    the rows of its cameras and places are exported, and another site's export raises InputError.
    """
    check_date_order(first_day, last_day)
    check_file_extension(output_url, "xlsx", "name a directory, or an .xlsx file")
    if (
        f"{output_url}/".startswith(f"{store.url}/")
        and output_url != store.build_url("export")
        and not get_file_extension(output_url)
    ):
        raise InputError(f"{output_url}: inside the store, --out must be its `export` directory")
    database = StoreDatabase(store, site=site)
    if site:
        claim_export_location(store, site, output_url)
    named_tables = _iter_export_tables(database, site, first_day or date.min, last_day or date.max)
    if get_file_extension(output_url) == "xlsx":
        table_by_name = dict(named_tables)
        sheets = {
            name: table for name, table in table_by_name.items() if len(table) or name == "daily"
        }
        files.write_file(output_url, encode_workbook(sheets))
        return [output_url]
    urls = []
    for name, table in named_tables:
        for file_extension, content in (
            ("parquet", encode_table(table, "parquet")),
            ("csv", _encode_csv_with_bom(table)),
        ):
            urls.append(f"{output_url}/{name}.{file_extension}")
            files.write_file(urls[-1], content)
    return urls


def _iter_export_tables(
    database: StoreDatabase, site: Site | None, first_day: date, last_day: date
) -> Iterator[tuple[str, pa.Table]]:
    """Yield (name, table) for each exported table, sorted, with `time` renamed to `utc_time`.

    Several sites can share a store, so the rows are filtered to `site` if it is given.
    """
    for name in EXPORTED_TABLE_NAMES:
        table = database.run_query(f"FROM {name} WHERE date BETWEEN ? AND ?", first_day, last_day)
        if site:
            site_names = {"camera": list(site.keys.cameras), "place": list(site.keys.places)}
            for column in site_names.keys() & table.column_names:
                allowed_values = pa.array([*site_names[column], None], pa.string())
                table = table.filter(pc.is_in(table[column], allowed_values))
        table = table.sort_by(
            [(column, "ascending") for column in _SORT_COLUMNS if column in table.column_names]
        )
        column_names = ["utc_time" if column == "time" else column for column in table.column_names]
        yield name, pa.table(list(map(_simplify_column, table.columns)), column_names)


def _simplify_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast timestamps to naive whole seconds, and round floats, replacing NaN with null."""
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("s"))
    if pa.types.is_floating(column.type):
        return pa.chunked_array(
            [pa.array(column.to_numpy().round(_FLOAT_DECIMALS), from_pandas=True)]
        )
    return column


def _encode_csv_with_bom(table: pa.Table) -> bytes:
    """Return `table` as UTF-8 CSV. Without the byte order mark, Excel uses the local encoding."""
    table = escape_formulas(table)
    # Arrow formats numbers and times much faster than Python does.
    text_schema = pa.schema((name, pa.string()) for name in table.column_names)
    return codecs.BOM_UTF8 + encode_csv(table.cast(text_schema))
