"""Opening hours: parsing, formatting, and conversion to timestamps."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from itertools import groupby, pairwise
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from countcore.errors import InputError
from countcore.frozen_model import FrozenModel
from tasks.timestamps import ONE_DAY, iter_days, to_local_date, to_timestamp_us

OpeningInterval = tuple[int, int]
"""Opening and closing times, in minutes since the opening day began. It may close the next day."""
WeeklyHours = list[list[OpeningInterval]]
"""The sorted opening intervals of each weekday, Monday first."""

_MINUTES_PER_DAY = 24 * 60
_WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_RANGE_ALIASES = {
    "daily": "mon-sun",
    "weekdays": "mon-fri",
    "weekend": "sat-sun",
    "weekends": "sat-sun",
}
_RANGE_SEPARATOR_REGEX = r"\s*(?:[-\N{EN DASH}\N{EM DASH}]|\bto\b)\s*"
# The groups are the hour, the minute, and the "a" or "p" of a 12-hour time.
_TIME_PATTERN = re.compile(r"(\d{1,2})(?:[:.h]?(\d\d))?(?::00)?\s*(?:([ap])\.?m\.?)?")
ALWAYS_OPEN: WeeklyHours = [[(0, _MINUTES_PER_DAY)]] * 7


class OpeningHours(FrozenModel):
    """A place's weekly hours over time, and the dates that are exceptions to them."""

    week: WeeklyHours = ALWAYS_OPEN
    """The weekly hours before the first date of `weeks_by_start_date`."""
    closed: list[date] = []
    weeks_by_start_date: dict[date, WeeklyHours] = {}
    """Later weekly hours. Each applies from its date until the next."""
    intervals_by_date: dict[date, list[OpeningInterval]] = {}
    """One-off hours, which replace the weekly hours of their date."""

    def get_weekly_hours(self, day: date) -> WeeklyHours:
        """Return the weekly hours that are in force on `day`."""
        start_date = max((key for key in self.weeks_by_start_date if key <= day), default=None)
        return self.weeks_by_start_date[start_date] if start_date else self.week

    def get_local_intervals(self, day: date) -> list[OpeningInterval]:
        """Return the sorted openings that begin on `day`, in wall-clock minutes."""
        if day in self.closed:
            return []
        return self.intervals_by_date.get(day, self.get_weekly_hours(day)[day.weekday()])

    def validate_dates(self) -> None:
        """Raise InputError if a date is both closed and open, or its hours overlap a neighbour's.

        Overlaps within one set of weekly hours are rejected by `parse_weekly_hours`.
        """
        for day in self.closed:
            if self.intervals_by_date.get(day):
                raise InputError(f"{day} is in both `closed` and `hours_on`: remove it from one")
        for changed_day in sorted({*self.weeks_by_start_date, *self.intervals_by_date}):
            for day in (changed_day - ONE_DAY, changed_day):
                intervals, next_intervals = map(self.get_local_intervals, (day, day + ONE_DAY))
                if _has_overlap(intervals, next_intervals):
                    raise InputError(
                        "it opens again before it has closed: the hours are "
                        f"{format_intervals(intervals)} on {day}, and "
                        f"{format_intervals(next_intervals)} on {day + ONE_DAY}"
                    )

    def get_opening_intervals(self, day: date, tzinfo: ZoneInfo) -> list[tuple[int, int]]:
        """Return the (opening, closing) timestamps, in microseconds, of each opening on `day`.

        An interval may end on the next day.
        """

        def to_us(minutes: int) -> int:
            local_time = datetime.combine(day, time()) + timedelta(minutes=minutes)
            return to_timestamp_us(local_time, tzinfo)

        intervals = self.get_local_intervals(day)
        return [(to_us(start), to_us(end)) for start, end in intervals if to_us(start) < to_us(end)]

    def is_open(self, timestamps_us: np.ndarray, tzinfo: ZoneInfo) -> np.ndarray:
        """Return a mask of the `timestamps_us` (ascending, not empty) within the opening hours."""
        open_mask = np.zeros(len(timestamps_us), bool)
        for day in iter_days(
            to_local_date(timestamps_us[0], tzinfo) - ONE_DAY,
            to_local_date(timestamps_us[-1], tzinfo),
        ):
            for interval_us in self.get_opening_intervals(day, tzinfo):
                open_mask[slice(*np.searchsorted(timestamps_us, interval_us))] = True
        return open_mask


def is_any_open(
    schedules: Sequence[OpeningHours], timestamps_us: np.ndarray, tzinfo: ZoneInfo
) -> np.ndarray:
    """Return a mask of the ascending `timestamps_us` at which any of `schedules` is open.

    The mask is all True if `schedules` is empty.
    """
    return np.any(
        [hours.is_open(timestamps_us, tzinfo) for hours in schedules or [OpeningHours()]], axis=0
    )


def parse_weekly_hours(setting: Any) -> WeeklyHours:
    """Parse `setting`: a table such as `{"mon-fri": "09:00-17:00"}`, or the hours of every day.

    A day that a table omits is closed. Raise ValueError for malformed, ambiguous or overlapping
    hours, and for a repeated day.
    """
    intervals_by_weekday: dict[int, list[OpeningInterval]] = {}
    for key, value in (setting if isinstance(setting, dict) else {"daily": setting}).items():
        for weekday in _parse_weekdays(key):
            if weekday in intervals_by_weekday:
                raise ValueError(f"{_WEEKDAY_NAMES[weekday].title()} is given twice")
            intervals_by_weekday[weekday] = parse_intervals(value)
    week = [intervals_by_weekday.get(weekday, []) for weekday in range(7)]
    for weekday, intervals in enumerate(week):
        if _has_overlap(intervals, week[(weekday + 1) % 7]):
            raise ValueError(
                f"on {_WEEKDAY_NAMES[weekday].title()}, it opens again before it has closed"
            )
    return week


def _has_overlap(intervals: list[OpeningInterval], next_intervals: list[OpeningInterval]) -> bool:
    """Return whether a day's sorted `intervals` overlap each other, or the next day's first."""
    shifted_intervals = [np.add(interval, _MINUTES_PER_DAY) for interval in next_intervals[:1]]
    return any(
        earlier[1] > later[0] for earlier, later in pairwise([*intervals, *shifted_intervals])
    )


def _parse_weekdays(key: str) -> list[int]:
    """Return the weekdays (Monday is 0) in a `key` such as "mon-wed, sat". A range may wrap."""
    weekdays: list[int] = []
    for day_range in re.split(r"\s*[,&+/]\s*", key.strip().lower().replace("_", "-")):
        bounds = [
            _parse_weekday(word, key)
            for word in re.split(
                _RANGE_SEPARATOR_REGEX, _DAY_RANGE_ALIASES.get(day_range, day_range)
            )
        ]
        if len(bounds) > 2:
            raise ValueError(f"{key!r} is not a range of days: list them with commas, in quotes")
        weekdays += [(bounds[0] + offset) % 7 for offset in range((bounds[-1] - bounds[0]) % 7 + 1)]
    return weekdays


def _parse_weekday(prefix: str, key: str) -> int:
    """Return the weekday whose name starts with `prefix`. The error quotes the enclosing `key`."""
    for weekday, name in enumerate(_WEEKDAY_NAMES):
        if len(prefix) > 1 and name.startswith(prefix):
            return weekday
    raise ValueError(f"{key!r} is not a day of the week, or a range such as mon-fri")


def parse_intervals(value: Any) -> list[OpeningInterval]:
    """Parse one day's hours, given as a list or a delimited string, into sorted intervals."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    tokens = re.split(r"\s*[,;&]\s*", text.strip().lower())
    return sorted(_parse_interval(token) for token in tokens if token not in ("", "closed"))


def _parse_interval(text: str) -> OpeningInterval:
    """Parse a range such as "09:00-17:00". An end that is not after the start is the next day's."""
    matches = [_TIME_PATTERN.fullmatch(token) for token in re.split(_RANGE_SEPARATOR_REGEX, text)]
    if len(matches) != 2 or not matches[0] or not matches[1]:
        raise ValueError(f'write {text!r} as "09:00-17:00", or as "closed"')
    start, end = _to_minutes(matches[0]), _to_minutes(matches[1])
    # "9-5" and "9:00-5:30" could end in the afternoon or the next morning. "18:00-2:00" cannot.
    is_end_ambiguous = not matches[1][3] and len(matches[1][1]) == 1 and end <= start < 13 * 60
    if is_end_ambiguous or (matches[1][3] and not matches[0][3] and start < 13 * 60):
        raise ValueError(f'{text!r} can be read in two ways: use 24 hours, as in "09:00-17:00"')
    start %= _MINUTES_PER_DAY
    return start, end if end > start else end + _MINUTES_PER_DAY


def _to_minutes(time_match: re.Match[str]) -> int:
    """Convert a match of `_TIME_PATTERN` to minutes since midnight, up to 24:00."""
    hour = int(time_match[1])
    minute = int(time_match[2] or 0)
    meridiem = time_match[3]
    if minute > 59 or hour * 60 + minute > _MINUTES_PER_DAY or (meridiem and not 1 <= hour <= 12):
        raise ValueError(f"{time_match[0]!r} is not a time of day")
    return 60 * (hour % 12 + 12 * (meridiem == "p") if meridiem else hour) + minute


def format_weekly_hours(week: WeeklyHours) -> dict[str, str]:
    """Format `week` as a table that `parse_weekly_hours` accepts, omitting closed days."""
    return {
        name[:3]: format_intervals(intervals)
        for name, intervals in zip(_WEEKDAY_NAMES, week, strict=True)
        if intervals
    }


def group_day_ranges(hours_by_day: Mapping[str, str]) -> dict[str, str]:
    """Merge consecutive days of equal hours in `hours_by_day` into ranges, such as `mon-fri`."""
    day_keys = (name[:3] for name in _WEEKDAY_NAMES)
    runs = ((list(days), text) for text, days in groupby(day_keys, hours_by_day.get) if text)
    return {"-".join(dict.fromkeys((days[0], days[-1]))): text for days, text in runs}


def format_intervals(intervals: list[OpeningInterval]) -> str:
    """Format one day's `intervals` as text that `parse_intervals` accepts."""

    def format_time(minutes: int) -> str:
        hour, minute = divmod(
            minutes if minutes <= _MINUTES_PER_DAY else minutes - _MINUTES_PER_DAY, 60
        )
        return f"{hour:02}:{minute:02}"

    ranges = (f"{format_time(start)}-{format_time(end)}" for start, end in intervals)
    return ", ".join(ranges) or "closed"
