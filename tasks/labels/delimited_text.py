"""Extraction of the label table from delimited text, with any delimiter and any preamble."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice

from tasks.labels import cells
from tasks.labels.label import MAX_LABEL_ROWS, TOO_MANY_ROWS_MESSAGE, LabelError

TableRow = tuple[int, list[str]]
"""A row's 1-based number in its file, and its cells."""

ParsedTable = tuple[TableRow, Iterator[TableRow], str | None]
"""A table's first row, its remaining rows, and its decimal separator (None if unknown)."""

_MAX_HEADER_SEARCH_ROWS = 50
_MAX_LINE_BYTES = 100_000


def find_delimited_table(
    data: bytes, is_first_row: Callable[[list[str]], bool]
) -> ParsedTable | None:
    """Return the table in `data` that starts at a row that satisfies `is_first_row`, or None.

    The delimiters comma, semicolon, tab, pipe and space are tried in that order.
    """
    if b"\0" in data:
        raise LabelError(0, "it is not UTF-8 text: save it as CSV UTF-8")
    if max(data.count(b"\n"), data.count(b"\r")) > MAX_LABEL_ROWS:
        raise LabelError(0, TOO_MANY_ROWS_MESSAGE)
    lines = data.splitlines(keepends=True)
    if max(map(len, lines), default=0) > _MAX_LINE_BYTES:
        raise LabelError(0, f"it is not a table: a line is longer than {_MAX_LINE_BYTES:,} bytes")
    for delimiter in ",;\t| ":
        rows = _iter_rows(lines, delimiter)
        if first_row := find_first_row(rows, is_first_row):
            all_cells = (cell for _, row in _iter_rows(lines, delimiter) for cell in row)
            return first_row, rows, cells.detect_decimal_separator(all_cells)
    return None


def find_first_row(
    rows: Iterator[TableRow], is_first_row: Callable[[list[str]], bool]
) -> TableRow | None:
    """Consume `rows` up to the first whose cells satisfy `is_first_row`, and return that row.

    Return None if there is none within `_MAX_HEADER_SEARCH_ROWS` rows.
    """
    return next(
        (row for row in islice(rows, _MAX_HEADER_SEARCH_ROWS) if is_first_row(row[1])), None
    )


def decode_non_blank_lines(data: bytes) -> list[str]:
    """Decode `data` as UTF-8, replacing invalid bytes, and return its stripped non-blank lines."""
    return list(filter(None, map(str.strip, data.decode("utf-8-sig", "replace").splitlines())))


def strip_trailing_empty_cells(row: list[str]) -> list[str]:
    """Remove the empty cells from the end of `row` in place, and return `row`."""
    while row and not row[-1]:
        row.pop()
    return row


def is_comment_or_total_row(row: list[str]) -> bool:
    """Return whether the first non-empty cell of `row` starts with `#`, "total" or the like."""
    return bool(re.match(r"#|(grand )?totals?\b|sum\b", next(filter(None, row), ""), re.I))


def _iter_rows(lines: list[bytes], delimiter: str) -> Iterator[TableRow]:
    """Yield the non-empty rows of `lines`, without spreadsheets' text escapes (`'1`, `="1"`)."""
    reader = csv.reader(
        codecs.iterdecode(lines, "utf-8-sig", "replace"), delimiter=delimiter, skipinitialspace=True
    )
    try:
        for row in reader:
            row = [cell.strip().removeprefix("'").removeprefix("=").strip('"') for cell in row]
            if strip_trailing_empty_cells(row):
                yield reader.line_num, row
    except csv.Error:
        raise LabelError(
            reader.line_num, "a quote is not closed, or the file is not a table"
        ) from None
