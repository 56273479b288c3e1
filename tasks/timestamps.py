"""Conversions between timestamps (microseconds since the Unix epoch), datetimes and local days."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from countcore.errors import InputError

UNDATED = date.min
"""The partition day of footage without a start time. Several readers fail on Hive's null value."""

DateRange = tuple[date, date]
"""A first and a last day, both inclusive."""

ONE_DAY = timedelta(days=1)
MAX_DAYS_PER_BATCH = 8
"""The batch size for longer periods, so that memory use does not grow with the period."""

_UNDATED_END_US = 2**62  # later than any timestamp, with headroom in an int64
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_timestamp_us(value: datetime | date, tzinfo: ZoneInfo) -> int:
    """Convert `value` to a timestamp. A naive datetime, or a date's midnight, is in `tzinfo`."""
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    aware_datetime = value if value.tzinfo else value.replace(tzinfo=tzinfo)
    return (aware_datetime - _EPOCH) // timedelta(microseconds=1)


def to_datetime(timestamp_us: int, tzinfo: ZoneInfo) -> datetime:
    """Convert `timestamp_us` to an aware datetime in `tzinfo`."""
    return (_EPOCH + timedelta(microseconds=int(timestamp_us))).astimezone(tzinfo)


def to_local_date(timestamp_us: int | None, tzinfo: ZoneInfo) -> date:
    """Return the date of `timestamp_us` in `tzinfo`, or `UNDATED` if `timestamp_us` is None."""
    return UNDATED if timestamp_us is None else to_datetime(timestamp_us, tzinfo).date()


def get_day_bounds(day: date, tzinfo: ZoneInfo) -> tuple[int, int]:
    """Return the start and exclusive end timestamps of `day` in `tzinfo`.

    A day may be 23 or 25 hours long. `UNDATED` starts at 0 and covers every later timestamp.
    """
    if day == UNDATED:
        return 0, _UNDATED_END_US
    return to_timestamp_us(day, tzinfo), to_timestamp_us(day + ONE_DAY, tzinfo)


def check_date_order(first_day: date | None, last_day: date | None) -> None:
    """Raise InputError if both days are given and `first_day` is after `last_day`."""
    if first_day and last_day and first_day > last_day:
        raise InputError(f"the first day, {first_day}, is after the last, {last_day}")


def iter_days(first_day: date, last_day: date) -> Iterator[date]:
    """Yield every day from `first_day` to `last_day` inclusive."""
    return (first_day + offset * ONE_DAY for offset in range((last_day - first_day).days + 1))


def expand_days(days: Iterable[date], margin_days: int = 1) -> set[date]:
    """Return `days` and every day within `margin_days` of one. `UNDATED` has no neighbours."""
    offsets = range(-margin_days, margin_days + 1)
    return {day if day == UNDATED else day + offset * ONE_DAY for day in days for offset in offsets}


def list_days_in_interval(start_us: int | None, end_us: int, tzinfo: ZoneInfo) -> list[date]:
    """Return the local days that overlap [`start_us`, `end_us`), and at least that of `start_us`.

    If `start_us` is None, the only day is `UNDATED`.
    """
    if start_us is None:
        return [UNDATED]
    return list(
        iter_days(to_local_date(start_us, tzinfo), to_local_date(max(start_us, end_us - 1), tzinfo))
    )


def format_day(day: date) -> str:
    """Format `day` for a message: its ISO date, or "the undated footage" for `UNDATED`."""
    return "the undated footage" if day == UNDATED else str(day)
