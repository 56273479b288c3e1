"""Parsing of numbers and times from table cells, in the notations that spreadsheets write."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from dateutil import parser

BLANK_CELL_VALUES = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}

_FLOAT_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
# In `1,234` or `1.234`, the separator may be either a decimal or a thousands separator.
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
# Spaces and apostrophes between digits are always thousands separators.
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3})")
_ELAPSED_TIME_PATTERN = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")


def detect_decimal_separator(cells: Iterable[str]) -> str | None:
    """Return the decimal separator, "." or ",", of the first of `cells` that is unambiguous.

    Return None if there is no such cell. `1,234` is ambiguous.
    """
    for cell in cells:
        match = re.fullmatch(r"[-+]?[\d.,]*([.,])\d+", cell)
        if match and not _AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell) and cell.count(match[1]) == 1:
            return match[1]
    return None


def parse_number(cell: str, decimal_separator: str | None, *, is_integer: bool = False) -> float:
    """Parse `cell` as a number that may have thousands separators, or raise ValueError.

    `decimal_separator` is the table's, or None if unknown, and resolves cells such as `1,234`.
    `is_integer` rejects fractions, and reads `1,234` as thousands unless it ends in `000`.
    """
    text = cell
    if not cell.isdecimal():
        text = _THOUSANDS_SEPARATOR_PATTERN.sub("", cell).replace("\u2212", "-")
        ambiguous_match = _AMBIGUOUS_NUMBER_PATTERN.fullmatch(text)
        if ambiguous_match and is_integer and not text.endswith("000"):
            decimal_separator = "," if ambiguous_match[1] == "." else "."
        elif ambiguous_match and decimal_separator is None:
            raise ValueError(f"{cell!r} is ambiguous: write it without a thousands separator")
        elif not ambiguous_match and text.count(",") + text.count(".") == 1:
            decimal_separator = "," if "," in text else "."
        text = (
            text.replace(".", "").replace(",", ".")
            if decimal_separator == ","
            else text.replace(",", "")
        )
    if not _FLOAT_PATTERN.fullmatch(text) or len(text) > 40:
        raise ValueError(f"{cell[:40]!r} is not a number")
    if is_integer and not float(text).is_integer():
        raise ValueError(f"{cell!r} is not a whole number")
    return float(text)


def parse_elapsed_seconds(cell: str) -> float | None:
    """Convert `cell` from [h:]mm:ss to seconds, or return None if it has another form."""
    if match := _ELAPSED_TIME_PATTERN.fullmatch(cell):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    return None


@lru_cache(maxsize=64)
def parse_datetime_candidates(cell: str) -> tuple[datetime, ...]:
    """Return the datetimes that `cell` may mean: two if its day and month can be swapped.

    Raise ValueError if `cell` cannot be parsed or has no date.
    """
    with suppress(ValueError):
        return (datetime.fromisoformat(cell),)
    text = re.sub(r"(:\d\d),(\d)", r"\1.\2", cell)
    day_first_options = [False] if re.match(r"\d{4}\D", text) else [False, True]
    try:
        candidates = [
            parser.parse(text, default=datetime.min, dayfirst=is_day_first)
            for is_day_first in day_first_options
        ]
    except ValueError, OverflowError:
        raise ValueError(f"{cell[:40]!r} is not a date and time") from None
    if candidates[0].year == 1:
        raise ValueError(f"{cell!r} lacks a date")
    return tuple(dict.fromkeys(candidates))
