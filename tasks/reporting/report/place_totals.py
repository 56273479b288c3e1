"""A place's totals over the days of a report, each with the worst status of its days."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Self

from tasks.config.place import Place
from tasks.reporting.figures import list_faults
from tasks.reporting.report.period import QueryRow, ReportPeriod
from tasks.rollups.status import Status

_DAYS_SQL = """
    SELECT place, * EXCLUDE (place) FROM place_daily LEFT JOIN (
        SELECT place, date, max(visitors_in) AS peak_hour_visitors,
            first(local_time ORDER BY visitors_in DESC, time) AS peak_hour
        FROM place_hourly WHERE {date_filter} AND visitors_in > 0 GROUP BY ALL
    ) USING (place, date) WHERE {date_filter}"""


@dataclass(frozen=True)
class PlaceTotals:
    """The figures of a place over some days. One that is unknown is None."""

    start: date
    status: Status
    faults: list[str]
    """The distinct causes of the days that are partial or unreliable."""
    visitors: float | None
    change: float | None
    peak_hour: datetime | None
    inside_peak: float | None
    stay_seconds: float | None

    @classmethod
    def from_days(cls, rows: Sequence[QueryRow]) -> Self:
        """Add up `rows` of `query_place_days`, of which there must be at least one."""

        def select_rows(column: str) -> list[QueryRow]:
            return [row for row in rows if row.get(column) is not None]

        def sum_column(column: str) -> float:
            return float(sum(row[column] for row in select_rows(column)))

        stay_rows = select_rows("mean_stay_seconds")
        stay_visitors = sum(row["visitors_in"] for row in stay_rows)
        total_stay_seconds = sum(row["mean_stay_seconds"] * row["visitors_in"] for row in stay_rows)
        week_before_visitors = sum_column("week_before_in")
        peak_row = max(
            select_rows("peak_hour"), key=lambda row: row["peak_hour_visitors"], default=None
        )
        return cls(
            start=rows[0]["date"],
            status=Status.select_worst(row["status"] for row in rows),
            faults=sorted({fault for row in rows for fault in list_faults(row.get("reason"))}),
            visitors=sum_column("visitors_in") if select_rows("visitors_in") else None,
            change=sum_column("compared_in") / week_before_visitors - 1
            if week_before_visitors
            else None,
            peak_hour=peak_row["peak_hour"] if peak_row else None,
            inside_peak=max(
                (row["inside_peak"] for row in select_rows("inside_peak")), default=None
            ),
            stay_seconds=total_stay_seconds / stay_visitors if stay_visitors else None,
        )


def query_place_days(period: ReportPeriod, place: Place) -> list[QueryRow]:
    """Return a row of `place_daily`, with its `peak_hour`, for every day of `period`.

    A day that the table lacks was never counted. Its row has only a date, a status and a reason.
    """
    rows = period.query_rows(_DAYS_SQL.format(date_filter=period.date_filter_sql), place.name)
    row_by_day = {row["date"]: row for row in rows}

    def build_uncounted_row(day: date) -> QueryRow:
        if not place.hours.get_opening_intervals(day, period.site.tzinfo):
            return {"date": day, "status": Status.CLOSED}
        if day >= period.today:
            return {"date": day, "status": Status.IN_PROGRESS}
        return {"date": day, "status": Status.PARTIAL, "reason": "days that were not counted"}

    return [row_by_day.get(day) or build_uncounted_row(day) for day in period.days]


def compute_group_totals(period: ReportPeriod, day_rows: Sequence[QueryRow]) -> list[PlaceTotals]:
    """Return the totals of `day_rows` for each `period.group_unit`, up to that of today."""
    row_by_day = {row["date"]: row for row in day_rows}
    return [
        PlaceTotals.from_days([row_by_day[day] for day in days])
        for days in period.group_days().values()
        if days[0] <= period.today
    ]
