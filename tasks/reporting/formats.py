"""Serialisation of Arrow tables to CSV, JSON, Parquet and Excel workbooks."""

import csv
import io
import json
import math
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from countcore.errors import InputError

_FORMULA_PREFIX_PATTERN = r"^([=+\-@\t\r])"

# Excel's limits.
_MAX_SHEET_ROWS = 2**20 - 1  # excluding the header
_MAX_CELL_CHARACTERS = 2**15 - 1
_EXACT_NUMBER_LIMIT = 10**15  # a cell keeps fifteen significant digits
_MIN_DATE_YEAR = 1900

_DATE_CELL_FORMAT = "yyyy-mm-dd"
_TIMESTAMP_CELL_FORMAT = "yyyy-mm-dd hh:mm:ss"
_MIN_COLUMN_WIDTH_CHARACTERS = 12
_MIN_TIMESTAMP_WIDTH_CHARACTERS = 20


def encode_table(table: pa.Table, file_format: str) -> bytes:
    """Return `table` as the contents of a file in `file_format`: parquet, xlsx, json, or else CSV.

    JSON is an array of objects. CSV has a header, LF line endings and escaped formulas.
    """
    if file_format == "parquet":
        pq.write_table(table, sink := io.BytesIO(), compression="zstd")
        return sink.getvalue()
    if file_format == "xlsx":
        return encode_workbook({"query": table})
    if file_format == "json":
        records = [
            dict(zip(table.column_names, row, strict=True)) for row in iter_table_rows(table)
        ]
        return json.dumps(records, default=_to_json_value, ensure_ascii=False).encode() + b"\n"
    return encode_csv(escape_formulas(table))


def encode_csv(table: pa.Table) -> bytes:
    """Return `table` as UTF-8 CSV with a header and LF line endings. Formulas are not escaped."""
    # `csv.writer` quotes only the characters of its own line terminator. It keeps CRLF so that it
    # quotes both, and the terminator is replaced afterwards.
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append))
    writer.writerows((table.column_names, *iter_table_rows(table)))
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines).encode()


def escape_formulas(table: pa.Table) -> pa.Table:
    """Return `table` with an apostrophe before each string that a spreadsheet would evaluate.

    This prevents CSV injection. Column names are escaped too, and dictionary columns are decoded.
    """

    def escape_column(column: Any) -> Any:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if not pa.types.is_string(column.type):
            return column
        return pc.replace_substring_regex(column, _FORMULA_PREFIX_PATTERN, r"'\1")

    column_names = escape_column(pa.array(table.column_names, pa.string())).to_pylist()
    return pa.table(list(map(escape_column, table.columns)), column_names)


def encode_workbook(table_by_sheet: Mapping[str, pa.Table]) -> bytes:
    """Return an .xlsx file with one sheet per table. Raise InputError beyond Excel's size limits.

    Dates and numbers keep their types, and text never becomes a formula or a link. Timestamps lose
    their time zone, so those in UTC are written in UTC.
    """
    from xlsxwriter import Workbook

    for name, table in table_by_sheet.items():
        if len(table) > _MAX_SHEET_ROWS:
            raise InputError(
                f"{name} has {len(table):,} rows, and a sheet holds {_MAX_SHEET_ROWS:,}: "
                "ask for fewer days, or for CSV or Parquet"
            )
    options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    with Workbook(sink := io.BytesIO(), options) as workbook:
        for name, table in table_by_sheet.items():
            _add_sheet(workbook, name, table)
    return sink.getvalue()


def iter_table_rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Yield each row of `table` as a tuple of Python values, with None for NaN and infinity."""
    for batch in table.to_batches(max_chunksize=2**14):
        yield from zip(*map(_to_python_values, batch.columns), strict=True)


def _add_sheet(workbook: Any, name: str, table: pa.Table) -> None:
    """Add `table` under a frozen header. A value that Excel cannot represent is written as text."""
    sheet = workbook.add_worksheet(name)
    header_format = workbook.add_format({"bold": True})
    date_formats = []
    for column_index, field in enumerate(table.schema):
        is_timestamp = pa.types.is_timestamp(field.type)
        number_format = _TIMESTAMP_CELL_FORMAT if is_timestamp else _DATE_CELL_FORMAT
        date_formats.append(workbook.add_format({"num_format": number_format}))
        min_width = (
            _MIN_TIMESTAMP_WIDTH_CHARACTERS if is_timestamp else _MIN_COLUMN_WIDTH_CHARACTERS
        )
        sheet.set_column(column_index, column_index, max(len(field.name) + 4, min_width))
        sheet.write_string(0, column_index, field.name, header_format)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), max(table.num_columns - 1, 0))
    for row_index, row in enumerate(iter_table_rows(table), 1):
        for column_index, value in enumerate(row):
            if isinstance(value, bool):
                sheet.write_boolean(row_index, column_index, value)
            elif isinstance(value, float) or (
                isinstance(value, int | Decimal)
                and -_EXACT_NUMBER_LIMIT < value < _EXACT_NUMBER_LIMIT
            ):
                sheet.write_number(row_index, column_index, value)
            elif isinstance(value, date) and value.year >= _MIN_DATE_YEAR:
                sheet.write_datetime(row_index, column_index, value, date_formats[column_index])
            elif value is not None:
                sheet.write_string(row_index, column_index, _to_cell_text(value))


def _to_cell_text(value: object) -> str:
    """Return `str(value)`, or raise InputError if that is too long for a cell."""
    if len(text := str(value)) > _MAX_CELL_CHARACTERS:
        raise InputError(
            f"a value has {len(text):,} characters, and a cell of a workbook holds "
            f"{_MAX_CELL_CHARACTERS:,} characters at most"
        )
    return text


def _to_python_values(column: pa.Array) -> list[Any]:
    """Return the values of `column`, with None for NaN and infinity."""
    if column.type == pa.string():  # NumPy converts text several times as fast as `to_pylist`.
        return column.to_numpy(zero_copy_only=False).tolist()
    if column.type == pa.float32():  # cast through text, so that 0.1 does not become 0.10000000149
        column = column.cast(pa.string()).cast(pa.float64())
    return [
        None if isinstance(value, float) and not math.isfinite(value) else value
        for value in column.to_pylist()
    ]


def _to_json_value(value: object) -> object:
    """Convert a Decimal to a number, a date or datetime to ISO 8601, and anything else to text."""
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return value.isoformat() if isinstance(value, date) else str(value)
