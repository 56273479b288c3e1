"""Formatting of lists, numbers and durations, shared by messages, pages and digests."""

import math
from collections.abc import Iterable, Sequence
from datetime import date


def format_truncated_list(items: Sequence[str], max_items: int = 1, separator: str = ", ") -> str:
    """Join the first `max_items` of `items` and count the remainder: "a, b (and 3 more)"."""
    text = separator.join(items[:max_items])
    return f"{text} (and {len(items) - max_items:,} more)" if len(items) > max_items else text


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, pluralised with "s": "1 day", "1,200 days"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_number(value: float | None, format_spec: str = ".1f") -> str:
    """Format `value` with `format_spec`. None and NaN give an en dash."""
    return "\N{EN DASH}" if value is None or math.isnan(value) else format(value, format_spec)


def format_duration(seconds: float | None) -> str:
    """Format `seconds`, rounded, as "45 s", "12 min" or "2 h 5 min". None and NaN give a dash."""
    if seconds is None or math.isnan(seconds):
        return format_number(None)
    if seconds < 100 and round(seconds) != 60:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if not hours:
        return f"{minutes} min"
    return f"{hours:,} h {minutes} min" if minutes else f"{hours:,} h"


def format_days(days: Sequence[date]) -> str:
    """Format the ascending `days` as "2026-03-04", or "3 days from 2026-03-01 to 2026-03-04"."""
    return f"{len(days):,} days from {days[0]} to {days[-1]}" if len(days) > 1 else str(days[0])


def format_total_size(sizes_bytes: Iterable[int]) -> str:
    """Return the sum of `sizes_bytes` as text, in decimal GB or MB."""
    total_bytes = sum(sizes_bytes)
    return f"{total_bytes / 1e9:,.1f} GB" if total_bytes >= 1e9 else f"{total_bytes / 1e6:.1f} MB"
