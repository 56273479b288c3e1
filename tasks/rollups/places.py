"""A place's rollups: its visitors and its occupancy, from the crossings of its entrances."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, override
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.counting.occupancy import compute_occupancy, find_outage_start
from countcore.frozen_model import compute_digest
from countcore.time_units import MINUTE_US
from tasks.config.place import Place
from tasks.rollups.entrances import EntranceMinutes, read_entrance_minutes
from tasks.rollups.month import (
    OVER_LIMIT_PERIODS_SQL,
    ROLLUP_VERSION,
    MinuteSource,
    RollupMonth,
    append_columns,
    group_days_by_month,
)
from tasks.rollups.status import MINUTE_REASON_SEPARATOR, STATUS_AGGREGATES_SQL, Status
from tasks.store.tables import UTC_TIME
from tasks.timestamps import ONE_DAY, get_day_bounds, iter_days

_ONE_WEEK = 7 * ONE_DAY
# A minute is compared with the previous week's only if both were observed for this long.
_MIN_COMPARABLE_SECONDS = 58
# A day with less coverage has no mean stay.
_MIN_STAY_COVERAGE_FRACTION = 0.95

_OPEN_MINUTES_CTE_SQL = f"""
    WITH open AS (
        SELECT *, max(severity) OVER (PARTITION BY date) > {Status.COMPLETE.severity}
            AS is_day_partial
        FROM minutes WHERE is_open
    )"""
_VISITOR_AGGREGATES_SQL = f"""
    sum(entered) AS visitors_in, sum(exited) AS visitors_out,
    avg(observed_seconds) / 60 AS coverage, {STATUS_AGGREGATES_SQL},
    max(severity) > {Status.COMPLETE.severity} AS is_partial,
    sum(entered) FILTER (entered_week_before IS NOT NULL) AS compared_in,
    sum(entered_week_before) AS week_before_in,
    compared_in / nullif(week_before_in, 0) - 1 AS change,
    CASE WHEN NOT bool_or(is_occupancy_lost) THEN avg(people) END AS inside_mean,
    max(people) AS inside_peak"""
# `{0}` is the length of a slot in minutes.
_SLOT_QUERY_TEMPLATE = f"""{_OPEN_MINUTES_CTE_SQL}
    SELECT date, utc_slot({{0}}, local_time, time) AS time,
        local_slot({{0}}, local_time) AS local_time, {_VISITOR_AGGREGATES_SQL},
        arg_max_null(people, open.time) AS inside, bool_or(is_day_partial) AS is_day_partial
    FROM open GROUP BY 1, 2, 3 ORDER BY 1, 2"""
_QUERIES_BY_TABLE = {
    "place_quarter_hourly": _SLOT_QUERY_TEMPLATE.format(15),
    "place_hourly": _SLOT_QUERY_TEMPLATE.format(60),
    "place_daily": f"""{_OPEN_MINUTES_CTE_SQL}
        SELECT * REPLACE (
            coalesce(open_minutes, 0) AS open_minutes, coalesce(status, '{Status.CLOSED}') AS status
        )
        FROM (SELECT date, sum(entered) FILTER (NOT is_open) AS closed_in FROM minutes GROUP BY 1)
        LEFT JOIN (
            SELECT date, count(*) AS open_minutes, {_VISITOR_AGGREGATES_SQL},
                visitors_in - visitors_out AS imbalance,
                CASE WHEN coverage >= {_MIN_STAY_COVERAGE_FRACTION} AND bool_and(has_emptied)
                    THEN mean_stay(60 * sum(people), (visitors_in + visitors_out) / 2)
                END AS mean_stay_seconds
            FROM open GROUP BY date
        ) USING (date) ORDER BY date""",
    "entrance_daily": f"""
        SELECT date, camera, line, sum(expected_seconds) AS expected_seconds,
            sum(missed_seconds) AS missed_seconds, sum(pending_seconds) AS pending_seconds,
            sum(undrawn_seconds) AS undrawn_seconds, {STATUS_AGGREGATES_SQL}
        FROM entrance_minutes GROUP BY 1, 2, 3 ORDER BY 1, 2, 3""",
    "place_over_capacity": OVER_LIMIT_PERIODS_SQL.format(keys="", minutes="minutes"),
}


@dataclass
class PlaceMonth(RollupMonth):
    """One month of a place's rollups."""

    place: Place
    sources: Mapping[str, MinuteSource]
    """The minute source of each entrance's camera, by camera name."""
    days: list[date]

    @property
    @override
    def input_digest(self) -> str | None:
        input_days = self._input_days
        signatures_by_camera = [
            [source.day_signatures.get(day, "none") for day in input_days]
            for source in self.sources.values()
        ]
        # The unfinished day is limited to the input days, so a past month's digest is constant.
        footage_bounds = [
            (
                min(source.day_signatures, default=date.max) < input_days[0],
                min(source.get_unfinished_day(self.place.timezone), input_days[-1] + ONE_DAY),
            )
            for source in self.sources.values()
        ]
        return (
            compute_digest(
                ROLLUP_VERSION, self.place.id, self.days, signatures_by_camera, footage_bounds
            )
            if all(map(all, signatures_by_camera))
            else None
        )

    @override
    def prepare_query(self, table: str) -> str:
        input_name = "entrance_minutes" if table == "entrance_daily" else "minutes"
        self.register_table(input_name, self._minute_tables[input_name])
        return _QUERIES_BY_TABLE[table]

    @property
    def _input_days(self) -> list[date]:
        """The month's days, the previous week, and a day at each end for overnight openings."""
        return list(iter_days(self.days[0] - _ONE_WEEK - ONE_DAY, self.days[-1] + ONE_DAY))

    @cached_property
    def _minute_tables(self) -> dict[str, pa.Table]:
        """The month's `minutes`, and the `entrance_minutes` of each entrance while it is open.

        An open minute has its opening's `date`.
        """
        tzinfo = ZoneInfo(self.place.timezone)
        input_days = self._input_days
        minute_starts_us = np.arange(
            get_day_bounds(input_days[0], tzinfo)[0],
            get_day_bounds(input_days[-1], tzinfo)[1],
            MINUTE_US,
        )
        utc_times = pa.array(minute_starts_us, UTC_TIME)
        local_times = pc.local_timestamp(utc_times.cast(pa.timestamp("us", tzinfo.key))).to_numpy()
        dates = local_times.astype("datetime64[D]")
        is_open = np.zeros(len(minute_starts_us), bool)
        openings = []
        for day in input_days[:-1]:
            for opening_bounds_us in self.place.hours.get_opening_intervals(day, tzinfo):
                openings.append(
                    opening := slice(*np.searchsorted(minute_starts_us, opening_bounds_us))
                )
                dates[opening], is_open[opening] = day, True

        entrances = read_entrance_minutes(self.place, self.sources, input_days, minute_starts_us)
        status_tables = [entrance.build_status_table(is_open) for entrance in entrances]
        columns = {
            "time": utc_times,
            "local_time": local_times,
            "date": dates,
            "is_open": is_open,
            "people_limit": np.full(len(minute_starts_us), self.place.capacity or np.nan),
            **_compute_visitor_columns(entrances, openings),
            **_merge_status_columns(status_tables),
        }
        comparable_entered = np.where(
            is_open & (columns["observed_seconds"] >= _MIN_COMPARABLE_SECONDS),
            columns["entered"],
            np.nan,
        )
        columns["entered_week_before"] = np.where(
            np.isnan(comparable_entered),
            np.nan,
            _shift_by_one_week(local_times, comparable_entered),
        )
        rows = pa.table(
            {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
        )
        is_in_month = (dates >= self.days[0]) & (dates <= self.days[-1])
        return {
            "minutes": rows.filter(is_in_month),
            "entrance_minutes": pa.concat_tables(
                append_columns(table, {"date": dates}).filter(is_in_month & is_open)
                for table in status_tables
            ),
        }


def iter_place_months(place: Place, sources: Mapping[str, MinuteSource]) -> Iterator[RollupMonth]:
    """Yield the months of `place`, from the first published day of any entrance to the last.

    Earlier days of the first month are included if they were requested, so that it does not appear
    whole. `sources` is keyed by camera name, and must include the camera of every entrance.
    """
    entrance_sources = {entrance.camera: sources[entrance.camera] for entrance in place.entrances}
    published_days = [day for source in entrance_sources.values() for day in source.day_signatures]
    if not published_days:
        return
    first_day = min(published_days)
    requested_days = filter(
        None, (source.first_requested_day for source in entrance_sources.values())
    )
    first_day = max(min([first_day, *requested_days]), first_day.replace(day=1))
    for days in group_days_by_month(iter_days(first_day, max(published_days))):
        yield PlaceMonth(place, entrance_sources, days)


def _compute_visitor_columns(
    entrances: Sequence[EntranceMinutes], openings: Sequence[slice]
) -> dict[str, np.ndarray]:
    """Return each minute's people in, out and inside, and the least observed entrance's seconds.

    People in and out are NaN if no entrance was observed. People inside are NaN outside `openings`,
    and from an entrance's outage to the end of that opening.
    """
    observed_by_entrance = np.array([entrance.trusted_seconds for entrance in entrances])
    observed_seconds = observed_by_entrance.min(0)
    entered = np.sum([entrance.entered for entrance in entrances], 0)
    exited = np.sum([entrance.exited for entrance in entrances], 0)
    is_pending = np.any([entrance.camera_minutes.is_pending for entrance in entrances], 0)
    occupancy = np.full(len(entered), np.nan)
    has_emptied, is_occupancy_lost = np.zeros((2, len(entered)), bool)
    for opening in openings:
        known = slice(
            opening.start, opening.start + find_outage_start(observed_by_entrance[:, opening])
        )
        has_emptied[opening] = ends_empty = known.stop == opening.stop
        occupancy[known] = compute_occupancy(entered[known], exited[known], ends_empty=ends_empty)
        is_occupancy_lost[known.stop : opening.stop] = True
    occupancy[observed_seconds == 0] = np.nan
    is_observed = observed_by_entrance.any(0)
    return {
        "entered": np.where(is_observed, entered, np.nan),
        "exited": np.where(is_observed, exited, np.nan),
        "observed_seconds": observed_seconds,
        "people": occupancy.round(4),
        "peak": occupancy.round(4),
        "has_emptied": has_emptied,
        "is_occupancy_lost": is_occupancy_lost & ~is_pending,
    }


def _merge_status_columns(status_tables: Sequence[pa.Table]) -> dict[str, Any]:
    """Return each minute's worst `severity` in `status_tables`, and all their reasons."""
    reasons = status_tables[0]["minute_reason"]
    for table in status_tables[1:]:
        other_reasons = table["minute_reason"]
        joined = pc.binary_join_element_wise(reasons, other_reasons, MINUTE_REASON_SEPARATOR)
        reasons = pc.coalesce(joined, reasons, other_reasons)
    return {
        "severity": np.max([table["severity"].to_numpy() for table in status_tables], 0),
        "minute_reason": reasons.combine_chunks(),
    }


def _shift_by_one_week(local_times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each of `local_times`, the value at the same wall-clock time a week earlier.

    The result is NaN where there is no such time, and for the second occurrence of a time that
    repeats when daylight saving time ends.
    """
    unique_times, first_indices = np.unique(local_times, return_index=True)
    target_times = unique_times - np.timedelta64(_ONE_WEEK)
    target_indices = np.searchsorted(unique_times, target_times)
    shifted_values = np.full(len(local_times), np.nan)
    shifted_values[first_indices] = np.where(
        unique_times[target_indices] == target_times, values[first_indices[target_indices]], np.nan
    )
    return shifted_values
