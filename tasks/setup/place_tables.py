"""Conversion between a `[places.NAME]` table and the set-up page's state of that place.

In the state, `hours` holds today's weekly hours by weekday, and is empty if the place is always
open. If the hours have ever changed, `dated_hours` holds every set of them by start date, with the
first under "". The page edits `hours`, and only displays `dated_hours` and `hours_on`.
"""

import re
from collections.abc import Callable
from datetime import date

from countcore.errors import InputError
from tasks.config.hours import (
    ALWAYS_OPEN,
    OpeningHours,
    WeeklyHours,
    format_intervals,
    format_weekly_hours,
    group_day_ranges,
    parse_weekly_hours,
)
from tasks.config.site_keys import PlaceKeys
from tasks.setup.merge import EditorState
from tasks.setup.toml_edit import TomlTable, ensure_subtable, update_toml_table

_HOURS_KEYS = {"hours", "hours_from", "hours_on", "dated_hours"}
_ALWAYS_OPEN_TEXT = "00:00-24:00"


def serialise_place(place: PlaceKeys, today: date) -> EditorState:
    """Return the state of `place`, in which `hours` are those in force on `today`."""
    opening_hours = OpeningHours(week=place.hours, weeks_by_start_date=place.hours_from)
    weeks_by_key = {"": place.hours} | {str(day): week for day, week in place.hours_from.items()}
    return place.model_dump(mode="json", exclude_none=True, exclude=_HOURS_KEYS) | {
        "hours": _serialise_week(opening_hours.get_weekly_hours(today)),
        "dated_hours": {
            key: group_day_ranges(_serialise_week(week))
            for key, week in weeks_by_key.items()
            if place.hours_from
        },
        "hours_on": {str(day): format_intervals(hours) for day, hours in place.hours_on.items()},
    }


def update_place_table(
    table: TomlTable,
    old_place: EditorState,
    new_place: EditorState,
    *,
    today: date,
    has_history: Callable[[], bool],
) -> None:
    """Apply the change from `old_place`, which is empty for a new place, to `new_place` to `table`.

    If `has_history()`, changed hours hold from `today`, so that past figures stay as they are.
    """
    update_toml_table(table, *map(_to_plain_values, (old_place, new_place)))
    new_hours = group_day_ranges(new_place.get("hours", {}))
    if not old_place:  # It has dated hours if its removal is being undone.
        for key, hours in (new_place.get("dated_hours") or {"": new_hours}).items():
            _write_weekly_hours(table, key, hours)
        update_toml_table(table, {}, {"hours_on": new_place.get("hours_on")})
    elif _parse_week(new_hours) != _parse_week(old_place["hours"]):
        hours_by_key = old_place["dated_hours"] or {"": old_place["hours"]}
        previous_key = max(key for key in hours_by_key if key < str(today))
        if str(today) not in hours_by_key and not has_history():
            _write_weekly_hours(table, previous_key, new_hours)
        elif _parse_week(new_hours) == _parse_week(hours_by_key[previous_key]):
            del table["hours_from"][_find_date_key(table["hours_from"], str(today))]
            if not table["hours_from"]:
                del table["hours_from"]
        else:
            _write_weekly_hours(table, str(today), new_hours)


def _serialise_week(week: WeeklyHours) -> dict[str, str]:
    return {} if week == ALWAYS_OPEN else format_weekly_hours(week) or {"mon": "closed"}


def _parse_week(hours: dict[str, str]) -> WeeklyHours:
    """Parse the weekly `hours` of the page's state, or raise InputError."""
    try:
        return parse_weekly_hours(hours) if hours else ALWAYS_OPEN
    except ValueError as error:
        raise InputError(f"opening hours: {error}") from None


def _to_plain_values(place: EditorState) -> EditorState:
    """Return the TOML values of the keys of `place` that are not hours."""
    try:
        closed_dates = sorted(map(date.fromisoformat, place.get("closed", [])))
    except ValueError as error:
        raise InputError(f"closed: {error}") from None
    values = {key: value for key, value in place.items() if key not in _HOURS_KEYS}
    return values | {"closed": closed_dates}


def _write_weekly_hours(table: TomlTable, start_key: str, hours: dict[str, str]) -> None:
    """Set the hours that hold from the ISO date `start_key`, or the first ones if that is empty."""
    key = "hours"
    new_value: dict[str, str] | str | None = hours or None
    if start_key:
        table = ensure_subtable(table, "hours_from")
        key = _find_date_key(table, start_key)
        new_value = hours or _ALWAYS_OPEN_TEXT  # An empty table would mean closed all week.
    # The file may spell its day ranges differently, and those keys must be removed.
    old_value = table[key].unwrap() if key in table else None
    update_toml_table(table, {key: old_value}, {key: new_value})


def _find_date_key(table: TomlTable, iso_date: str) -> str:
    """Return the key of `table` that spells `iso_date`, or `iso_date` itself if there is none."""

    def to_numbers(text: str) -> list[int]:
        return list(map(int, re.findall(r"\d+", text)))

    return next((key for key in table if to_numbers(key) == to_numbers(iso_date)), iso_date)
