"""The output of the `query` command, to standard output or to a file."""

import sys

import pyarrow as pa

import flows
from countcore.errors import InputError
from flows.cli.output import format_text_table
from tasks import files
from tasks.config.file_extensions import check_file_extension, get_file_extension
from tasks.reporting.formats import encode_table, iter_table_rows

_MAX_DISPLAYED_ROWS = 2000  # in the `table` format; the other formats have every row
_TEXT_FORMATS = ("csv", "json")
_BINARY_FORMATS = ("parquet", "xlsx")


def write_query_output(sql: str, store: str | None, format: str | None, out: str | None) -> None:
    """Run `sql` on `store`, and write the result to the file `out`, or else to standard output.

    If `format` is None, the file extension of `out` selects it, and the default is `table`.
    """
    file_formats = (*_TEXT_FORMATS, *_BINARY_FORMATS)
    output_format = format or next(
        (name for name in file_formats if name == get_file_extension(out or "")), "table"
    )
    if output_format in _BINARY_FORMATS and not out:
        raise InputError(f"--format {output_format} needs --out")
    if out:
        check_file_extension(out, output_format, f"name it .{', .'.join(file_formats)} or .txt")
    table = flows.query(sql, store=store)
    content = (
        _format_query_result(table).encode()
        if output_format == "table"
        else encode_table(table, output_format)
    )
    if out:
        files.write_file(files.resolve_url(out), content)
    else:
        sys.stdout.buffer.write(content)


def _format_query_result(table: pa.Table) -> str:
    """Return the first rows of `table` as plain text, with a count of any omitted rows."""
    numeric_predicates = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    is_numeric = [
        any(predicate(column_type) for predicate in numeric_predicates)
        for column_type in table.schema.types
    ]
    rows = (
        [_format_cell(cell) for cell in row]
        for row in iter_table_rows(table.slice(0, _MAX_DISPLAYED_ROWS))
    )
    text = format_text_table(table.column_names, rows, is_numeric)
    omitted_count = len(table) - _MAX_DISPLAYED_ROWS
    return (
        f"{text}and {omitted_count:,} more rows: use --format csv\n" if omitted_count > 0 else text
    )


def _format_cell(value: object) -> str:
    return "" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
