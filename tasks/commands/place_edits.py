"""Finding and describing the edits of a site file that alter past place figures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, datetime

import pyarrow as pa

from tasks import files
from tasks.config.hours import WeeklyHours, format_intervals, format_weekly_hours, group_day_ranges
from tasks.config.place import Place
from tasks.formatting import format_count, format_number
from tasks.rollups import materialisation
from tasks.store.sites.place_restatements import TOTAL_DESCRIPTIONS, DayTotals, PlaceRestatement
from tasks.store.sites.records import SiteRecord, StoreSites
from tasks.store.store import Store, read_table, read_table_or_none

_HOURS_KEYS = {"hours", "hours_from", "hours_on", "closed"}
_TOTAL_DECIMALS = 4


def find_place_restatements(
    store: Store, sites: StoreSites, now: datetime
) -> list[PlaceRestatement]:
    """Return a restatement for each place whose edit since the last run alters a past day.

    A day is past if it was over at the last run. A change that was dated from the day on which it
    was made therefore restates nothing, however much later the next run is.
    """
    first_open_day = sites.own.refresh_date or now.date()
    new_places = {place.name: place for place in sites.own.places}
    restatements = []
    for old_place in sites.previous_places:
        new_place = new_places.get(old_place.name)
        changes = _describe_changes(old_place, new_place)
        if changes and (
            totals_by_day := _compare_days(store, old_place, new_place, first_open_day)
        ):
            restatements.append(
                PlaceRestatement(
                    place=old_place.name,
                    time=now,
                    causes=list(changes),
                    reason="; ".join(changes.values()),
                    totals_by_day=totals_by_day,
                )
            )
    return restatements


def describe_place_restatement(restatement: PlaceRestatement) -> str:
    """Return a message with the edit, its totals before and after, and how to date it instead."""

    def format_change(total_name: str) -> str:
        old_sum, new_sum = (
            _sum_known([totals[total_name] for totals in day_totals])
            for day_totals in zip(*restatement.totals_by_day.values(), strict=True)
        )
        return f"{format_number(old_sum, ',.0f')} -> {format_number(new_sum, ',.0f')}"

    days, today = list(restatement.totals_by_day), restatement.time.date()
    dates_text = " to ".join(map(str, dict.fromkeys((days[0], days[-1]))))
    capacity_text = (
        f", minutes over capacity {format_change('over_capacity_minutes')}"
        if "capacity" in restatement.causes
        else ""
    )
    closing_key = f'`hours_from = {{ {today} = "closed" }}`'
    if restatement.causes == ["removed"]:
        remedy = f"To keep its past, put the place back with {closing_key}."
    elif set(restatement.causes) <= _HOURS_KEYS:
        remedy = (
            "If the past was right, undo the edit and date it: "
            f"`hours_from = {{ {today} = ... }}` for weekly hours, or `hours_on` for one day."
        )
    else:
        remedy = (
            f"If the past was right, undo the edit, end the place with {closing_key}, and add a "
            'new one with `hours = "closed"` and its hours in `hours_from`.'
        )
    return (
        f"place {restatement.place}: an edit of the site file ({restatement.reason}) restates "
        f"{format_count(len(days), 'past day')}, {dates_text}: visitors "
        f"{format_change('visitors_in')}{capacity_text}. {remedy}"
    )


def _sum_known(values: Sequence[float | None]) -> float | None:
    """Return the sum of the `values` that are not None, or None if there are none."""
    known_values = [value for value in values if value is not None]
    return sum(known_values) if known_values else None


def _describe_changes(old_place: Place, new_place: Place | None) -> dict[str, str]:
    """Return the text "KEY: old -> new" for each site file key that differs, by key."""
    if new_place is None:
        return {"removed": "the place was removed"}
    old_settings, new_settings = _format_settings(old_place), _format_settings(new_place)
    clauses_by_key: dict[str, list[str]] = {}
    for label in sorted(old_settings.keys() | new_settings.keys()):
        old_text, new_text = old_settings.get(label, "unset"), new_settings.get(label, "unset")
        if old_text != new_text:
            clauses = clauses_by_key.setdefault(label.partition(" ")[0], [])
            clauses.append(f"{label}: {old_text} -> {new_text}")
    return {key: "; ".join(clauses) for key, clauses in clauses_by_key.items()}


def _format_settings(place: Place) -> dict[str, str]:
    """Return each setting on which the figures of `place` depend, by its key and any date."""
    hours = place.hours
    entrances = (f"{camera}.{line}:{direction}" for camera, line, direction in place.entrances)
    return {
        "entrances": ", ".join(sorted(entrances)),
        "timezone": place.timezone,
        "hours": _format_week(hours.week),
        **({"capacity": f"{place.capacity:g}"} if place.capacity else {}),
        **{f"closed {day}": "closed" for day in hours.closed},
        **{
            f"hours_from {day}": _format_week(week)
            for day, week in hours.weeks_by_start_date.items()
        },
        **{
            f"hours_on {day}": format_intervals(intervals)
            for day, intervals in hours.intervals_by_date.items()
        },
    }


def _format_week(week: WeeklyHours) -> str:
    """Format `week` on one line, with consecutive days of equal hours as a range."""
    hours_by_range = group_day_ranges(format_weekly_hours(week))
    return ", ".join(f"{days} {text}" for days, text in hours_by_range.items()) or "closed"


def _compare_days(
    store: Store, old_place: Place, new_place: Place | None, end_day: date
) -> dict[date, tuple[DayTotals, DayTotals]]:
    """Return the old and new totals of each day before `end_day` whose figures differ."""
    old_days = _compute_day_totals(store, old_place)
    new_days = _compute_day_totals(store, new_place) if new_place else {}
    if new_place is None or new_place.entrances != old_place.entrances:
        # A recount in the same run may have dropped the old entrances' crossings.
        for row in _iter_stored_days(store, old_place):
            if row["date"] in old_days and old_days[row["date"]]["visitors_in"] is None:
                old_days[row["date"]] |= _select_totals(row)

    def is_changed(day: date, old_totals: DayTotals, new_totals: DayTotals) -> bool:
        if old_totals["visitors_in"] is None and new_totals["visitors_in"] is None:
            return False
        return (
            new_place is None
            or old_totals != new_totals
            or old_place.hours.get_local_intervals(day) != new_place.hours.get_local_intervals(day)
        )

    unknown_totals: DayTotals = dict.fromkeys(TOTAL_DESCRIPTIONS)
    totals_by_day = {
        day: (old_days.get(day, unknown_totals), new_days.get(day, unknown_totals))
        for day in sorted(old_days.keys() | new_days.keys())
        if day < end_day
    }
    return {day: totals for day, totals in totals_by_day.items() if is_changed(day, *totals)}


def _compute_day_totals(store: Store, place: Place) -> dict[date, DayTotals]:
    """Return the totals of each day of `place`, from the crossings as they are published now."""
    (rollup_store,) = materialisation.open_place_rollups(
        store, [SiteRecord(path="", places=[place], cameras={})]
    )

    def iter_rows(table_name: str) -> Iterator[dict]:
        for month in rollup_store.read_months(table_name, None, ()):
            yield from (month if isinstance(month, pa.Table) else read_table(month)).to_pylist()

    minutes_by_day: Counter[date] = Counter()
    for row in iter_rows("place_over_capacity"):
        minutes_by_day[row["date"]] += row["minutes"]
    return {
        row["date"]: _select_totals(row | {"over_capacity_minutes": minutes_by_day[row["date"]]})
        for row in iter_rows("place_daily")
    }


def _iter_stored_days(store: Store, place: Place) -> Iterator[dict]:
    """Yield the rows of `place_daily` that the last run wrote for `place`, where they are valid."""
    for entry in files.list_directory(store.build_url("place_daily", f"place={place.name}")):
        if (rows := read_table_or_none(entry.url)) is not None:
            yield from rows.to_pylist()


def _select_totals(row: dict) -> DayTotals:
    """Return the logged totals that `row` has, rounded so that summation order does not matter."""
    return {
        name: None if row[name] is None else round(row[name], _TOTAL_DECIMALS)
        for name in TOTAL_DESCRIPTIONS
        if name in row
    }
