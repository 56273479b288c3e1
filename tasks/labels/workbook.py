"""Extraction of the label table from an Excel workbook."""

import io
import warnings
from collections.abc import Callable, Iterator
from datetime import datetime, time, timedelta
from typing import Any

from tasks.labels.delimited_text import (
    ParsedTable,
    TableRow,
    find_first_row,
    strip_trailing_empty_cells,
)
from tasks.labels.label import LabelError

_MAX_COLUMNS = 100  # cells further to the right are ignored


def find_workbook_table(
    data: bytes, is_first_row: Callable[[list[str]], bool]
) -> ParsedTable | None:
    """Return the table on the first visible sheet of the .xlsx `data` that has one, or None.

    A table starts at a row that satisfies `is_first_row`. Formulas give their cached values.
    """
    import openpyxl  # deferred, since the import is slow

    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of unsupported styles
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for sheet in (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"):
                rows = _iter_sheet_rows(sheet)
                if first_row := find_first_row(rows, is_first_row):
                    return first_row, iter(list(rows)), "."
    except Exception as error:  # openpyxl propagates its parsers' exceptions unwrapped
        raise LabelError(0, "the workbook is damaged: save it again") from error
    return None


def _iter_sheet_rows(sheet: Any) -> Iterator[TableRow]:
    """Yield the non-empty rows of the openpyxl worksheet `sheet`, with their cells as text."""
    sheet.reset_dimensions()  # some programs write incorrect dimensions
    for row_number, row in enumerate(sheet.iter_rows(), 1):
        if texts := strip_trailing_empty_cells([_format_cell(cell) for cell in row[:_MAX_COLUMNS]]):
            yield row_number, texts


def _format_cell(cell: Any) -> str:
    """Return the value of the openpyxl `cell` as text that the table readers can parse."""
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(value, int | float) and "%" in cell.number_format:
        return f"{100 * value:.4f}%"
    if isinstance(value, float):  # with only three decimals, 1.234 could be parsed as 1234
        return f"{value:.6f}"
    return "" if value is None else str(value).strip()
