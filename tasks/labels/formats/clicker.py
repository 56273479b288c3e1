"""Reader for a clicker sheet: manual counts of a line's crossings, by period and direction."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from tasks.labels import cells
from tasks.labels.delimited_text import TableRow, is_comment_or_total_row
from tasks.labels.label import LabelError

DIRECTION_COLUMNS = ("forward", "backward", "in", "out")
_ALIASES_BY_COLUMN = {
    "from": "from start begin since starttime timefrom fromtime",
    "to": "to end until stop endtime timeto totime",
    "date": "date day",
    "line": "line door entrance gate place",
    "source": "source file filename video recording",
    "forward": "forward forwards",
    "backward": "backward backwards back",
    "in": "in entries entered peoplein visitorsin",
    "out": "out exits left peopleout visitorsout",
}
_COLUMNS_BY_ALIAS = {
    alias: column for column, aliases in _ALIASES_BY_COLUMN.items() for alias in aliases.split()
}


class ClickerRow(NamedTuple):
    """One row of a clicker sheet, before alignment. A text field is empty if it is not given."""

    row_number: int
    times: tuple[str | float, str | float]
    """The `from` and `to` cells, each as a number of seconds or as unparsed text."""
    date: str
    line_name: str
    source: str
    counts_by_direction: dict[str, float]
    """The count for each of `DIRECTION_COLUMNS` that the sheet has."""


def is_header_row(row: list[str]) -> bool:
    """Return whether `row` names a `from` column, a `to` column and at least one direction."""
    columns = set(map(_identify_column, row))
    return columns >= {"from", "to"} and not columns.isdisjoint(DIRECTION_COLUMNS)


def read_clicker_rows(
    header_row: TableRow, rows: Iterator[TableRow], decimal_separator: str | None
) -> Iterator[ClickerRow]:
    """Parse the `rows` below `header_row`, and raise LabelError for an invalid one.

    Comments, totals, repeated headers and rows without any count are skipped.
    """
    columns = list(map(_identify_column, header_row[1]))
    date = ""
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise LabelError(header_row[0], f"two columns look like `{column}`: rename one")
    for row_number, row in rows:
        fields = {
            column: cell
            for column, cell in zip(columns, row, strict=False)
            if column and cell.lower() not in cells.BLANK_CELL_VALUES
        }
        date = fields.get("date", date)  # often only a day's first row has its date
        if (
            is_comment_or_total_row(row)
            or is_header_row(row)
            or fields.keys().isdisjoint(DIRECTION_COLUMNS)
        ):
            continue
        try:
            if len(row) > len(columns):
                raise ValueError("it has more cells than the header; is a comma not quoted?")
            for direction, cell in zip(columns, row, strict=False):
                if direction in DIRECTION_COLUMNS and direction not in fields and cell.strip("-"):
                    raise ValueError(f"{cell!r} is not a count: write 0, or leave the row out")
            times = (
                _parse_time(fields, "from", decimal_separator),
                _parse_time(fields, "to", decimal_separator),
            )
            counts = {
                direction: _parse_count(fields.get(direction, "0"), decimal_separator)
                for direction in DIRECTION_COLUMNS
                if direction in columns
            }
        except ValueError as error:
            raise LabelError(row_number, str(error)) from None
        yield ClickerRow(
            row_number, times, date, fields.get("line", ""), fields.get("source", ""), counts
        )


def _identify_column(heading: str) -> str | None:
    """Return the canonical column name for `heading`, or None if it is not recognised."""
    return _COLUMNS_BY_ALIAS.get(re.sub(r"[(\[].*[)\]]|[^a-z]", "", heading.lower()))


def _parse_time(fields: dict[str, str], column: str, decimal_separator: str | None) -> str | float:
    """Return `fields[column]` as a number of seconds if it is numeric, and otherwise as text."""
    if column not in fields:
        raise ValueError(f"it has no `{column}` time")
    is_number = re.fullmatch(r"\d+([.,]\d+)*", fields[column])
    return cells.parse_number(fields[column], decimal_separator) if is_number else fields[column]


def _parse_count(cell: str, decimal_separator: str | None) -> float:
    if not 0 <= (count := cells.parse_number(cell, decimal_separator, is_integer=True)) < math.inf:
        raise ValueError(f"a count cannot be negative, got {count:g}")
    return count
