"""The period that a site report covers, and the queries and formatting that its sections share."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from countcore.time_units import MINUTE_US
from tasks.analysis.query import QueryScope, StoreDatabase
from tasks.config.camera import Camera
from tasks.config.site import Site
from tasks.reporting.pages import charts
from tasks.store.store import Store
from tasks.timestamps import (
    ONE_DAY,
    DateRange,
    get_day_bounds,
    iter_days,
    to_datetime,
    to_timestamp_us,
)

QueryRow = dict[str, Any]
"""One row of a query's result, by column name."""
MEAN_PEOPLE_SQL = "sum(person_seconds) / nullif(sum(observed_seconds), 0)"
"""The aggregate for the mean count over the observed time. It is null if there is none."""
SINGLE_GROUP_SQL = "0 + 0"
"""A constant group key. A bare integer would be read as a column's position."""
MAX_DETAILED_DAYS = 31
"""The longest period that is listed day by day, and the most days of per-minute rows to read."""

# The resolution of charts and of tables. A period longer than every key uses days and months.
_STEP_MINUTES_BY_MAX_DAYS = {2: 10, MAX_DETAILED_DAYS: 60, 92: 360}
_GROUP_UNIT_BY_MAX_DAYS = {MAX_DETAILED_DAYS: "day", 182: "week"}

_MINUTE_TABLE_BY_HOURLY_TABLE = {
    "hourly": "summary",
    "zone_hourly": "zone_summary",
    "line_hourly": "crossings",
}


class ReportPeriod:
    """The cameras and the inclusive range of days of one report, with cached queries on them.

    Queries can also read the preceding week, for comparison. They skip `excluded_urls`.
    """

    def __init__(
        self,
        store: Store,
        site: Site,
        cameras: Sequence[Camera],
        date_range: DateRange,
        excluded_urls: Collection[str],
    ) -> None:
        self.store = store
        self.site = site
        self.cameras = cameras
        self.excluded_urls = excluded_urls
        self.first_day, self.last_day = date_range
        self.days = list(iter_days(*date_range))
        self.today = datetime.now(site.tzinfo).date()
        self.places = [
            place for place in site.places if any(place in camera.places for camera in cameras)
        ]
        """The site's places that at least one of `cameras` belongs to."""
        camera_names = [camera.name for camera in cameras]
        queried_days = iter_days(self.first_day - 7 * ONE_DAY, self.last_day)
        self._database = StoreDatabase(
            store, QueryScope(camera_names, set(queried_days), excluded_urls), site
        )
        self._recent_days_database = StoreDatabase(
            store,
            QueryScope(camera_names, set(self.days[-MAX_DETAILED_DAYS:]), excluded_urls),
            site,
        )
        self._query_cache: dict[tuple[str, bool], dict[str, list[QueryRow]]] = {}

        self.date_filter_sql = f"date BETWEEN '{self.first_day}' AND '{self.last_day}'"
        """The SQL condition that selects the period, and so excludes the preceding week."""
        self.group_unit = next(
            (
                unit
                for max_days, unit in _GROUP_UNIT_BY_MAX_DAYS.items()
                if len(self.days) <= max_days
            ),
            "month",
        )
        """The time that one row of a table covers: day, week or month."""
        self.group_sql = f"date_trunc('{self.group_unit}', date)::DATE"
        """The SQL expression for the first day of a row's day, week or month."""
        self.step_minutes = next(
            (
                minutes
                for max_days, minutes in _STEP_MINUTES_BY_MAX_DAYS.items()
                if len(self.days) <= max_days
            ),
            1440,
        )
        """The time that one value of a line chart covers."""
        self._start_us = get_day_bounds(self.first_day, site.tzinfo)[0]
        self._end_us = get_day_bounds(self.last_day, site.tzinfo)[1]

    def query_rows(
        self, sql: str, camera_or_place: str, *, only_recent_days: bool = False
    ) -> list[QueryRow]:
        """Return the rows of `sql` whose first column equals `camera_or_place`.

        The result is cached, so a query runs once for all cameras or places. With
        `only_recent_days`, it reads only the last MAX_DETAILED_DAYS of the period.
        """
        key = sql, only_recent_days
        if key not in self._query_cache:
            self._query_cache[key] = defaultdict(list)
            database = self._recent_days_database if only_recent_days else self._database
            for row in database.run_query(sql).to_pylist():
                self._query_cache[key][next(iter(row.values()))].append(row)
        return self._query_cache[key][camera_or_place]

    def query_row(self, sql: str, camera_or_place: str) -> QueryRow:
        """Return the first row of `sql` for `camera_or_place`, or else a row that is all None."""
        return (self.query_rows(sql, camera_or_place) or [defaultdict(lambda: None)])[0]

    def query_chart_steps(
        self, hourly_table: str, keys_sql: str, aggregates_sql: str, camera_name: str
    ) -> list[QueryRow]:
        """Return `aggregates_sql` for one camera, grouped by `keys_sql` and the chart index `step`.

        `keys_sql` must start with `camera`. Steps under an hour read the per-minute counterpart of
        `hourly_table`. Steps under a day are in UTC, so a repeated local hour is not merged.
        """
        needs_minutes = self.step_minutes < 60 and hourly_table in _MINUTE_TABLE_BY_HOURLY_TABLE
        step_sql = f"(epoch_us(time) - {self._start_us}) // {self.step_minutes * MINUTE_US}"
        step_sql = f"date - DATE '{self.first_day}'" if self.step_minutes == 1440 else step_sql
        table_name = _MINUTE_TABLE_BY_HOURLY_TABLE[hourly_table] if needs_minutes else hourly_table
        if needs_minutes:  # Unlike the rollups, the minute tables keep unreliable counts.
            table_name += " ANTI JOIN unreliable_weights USING (weights_id)"
        sql = f"""SELECT {keys_sql}, {step_sql} AS step, {aggregates_sql}
            FROM {table_name} WHERE {self.date_filter_sql} GROUP BY ALL"""
        return self.query_rows(sql, camera_name, only_recent_days=needs_minutes)

    def build_chart_series(
        self, name: str, step_rows: Sequence[QueryRow], column: str, style: str = ""
    ) -> charts.ChartSeries:
        """Return a series of `column` from rows of `query_chart_steps`, None at a missing step."""
        value_by_step = {row["step"]: row[column] for row in step_rows}
        step_count = round((self._end_us - self._start_us) / (self.step_minutes * MINUTE_US))
        x = (np.arange(step_count) + 0.5) / step_count
        return charts.ChartSeries(
            name, x, [value_by_step.get(step) for step in range(step_count)], style
        )

    def build_chart(self, all_series: Sequence[charts.ChartSeries], unit: str) -> charts.Chart:
        """Return a line chart over the period, labelled with dates, or local times for one day."""
        tzinfo = self.site.tzinfo
        duration_us = self._end_us - self._start_us
        if len(self.days) > 1:
            ticks = charts.compute_axis_ticks(
                len(self.days), lambda index: format_report_date(self.days[index])
            )
        else:
            start_time = to_datetime(self._start_us, tzinfo)
            tick_times = (start_time + timedelta(hours=hour) for hour in range(0, 24, 4))
            ticks = [
                ((to_timestamp_us(time, tzinfo) - self._start_us) / duration_us, f"{time:%H:%M}")
                for time in tick_times
            ]
        return charts.build_line_chart(all_series, ticks, f"{unit}, for each {self._step_label}")

    def group_days(self) -> dict[date, list[date]]:
        """Return the period's days, grouped by the value that `group_sql` has for them."""
        days_by_group = defaultdict(list)
        for day in self.days:
            starts = {
                "day": day,
                "week": day - day.weekday() * ONE_DAY,
                "month": day.replace(day=1),
            }
            days_by_group[starts[self.group_unit]].append(day)
        return days_by_group

    def format_group_label(self, start_day: date) -> str:
        """Return the label of the day, week or month (see `group_unit`) that starts on `start_day`.

        A week is labelled with its first day within the period.
        """
        if self.group_unit == "month":
            return f"{start_day:%b %Y}"
        return (
            f"from {format_report_date(max(start_day, self.first_day))}"
            if self.group_unit == "week"
            else format_report_date(start_day)
        )

    @property
    def _step_label(self) -> str:
        return {10: "10 minutes", 60: "hour", 360: "6 hours", 1440: "day"}[self.step_minutes]


def format_report_date(day: date, *, include_year: bool = False) -> str:
    """Format `day` as "Mon 9 Mar", or as "Mon 9 Mar 2026" with `include_year`."""
    text = f"{day:%a} {day.day} {day:%b}"
    return f"{text} {day.year}" if include_year else text


def format_report_datetime(local_time: datetime | None) -> str:
    """Format `local_time` as "Mon 9 Mar, 10:00", or None as an en dash."""
    return f"{format_report_date(local_time)}, {local_time:%H:%M}" if local_time else "\N{EN DASH}"


def format_camera_title(camera: Camera, all_cameras: Sequence[Camera]) -> str:
    """Return the display name of `camera`, or its name if it has none.

    If another of `all_cameras` has the same display name, the name follows in brackets.
    """
    same_name_count = sum(other.display_name == camera.display_name for other in all_cameras)
    if camera.display_name and same_name_count > 1:
        return f"{camera.display_name} ({camera.name})"
    return camera.display_name or camera.name
