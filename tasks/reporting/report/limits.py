"""The site report's intervals in which a zone was over its limit, or a place over its capacity."""

from collections.abc import Sequence

from tasks.formatting import format_count, format_duration, format_number
from tasks.reporting.pages.page import Section, Table
from tasks.reporting.report.period import QueryRow, ReportPeriod, format_report_datetime

_MAX_LISTED_INTERVALS = 10  # the longest are shown, with a note on where to query the others


def query_over_limit_intervals(
    period: ReportPeriod, table_name: str, camera_or_place: str
) -> list[QueryRow]:
    """Return the rows of `camera_or_place` in `period`, longest first.

    `table_name` is `zone_over_limit` for a camera, and `place_over_capacity` for a place.
    """
    return period.query_rows(
        f"FROM {table_name} WHERE {period.date_filter_sql} ORDER BY minutes DESC, start_time",
        camera_or_place,
    )


def format_time_over_limit(
    intervals: Sequence[QueryRow], *, has_limit: bool, is_counted: bool
) -> str:
    """Return the total duration of `intervals`, or else "not counted", "no limit" or "none"."""
    if intervals:
        return format_duration(60 * sum(interval["minutes"] for interval in intervals))
    return "not counted" if not is_counted else "none" if has_limit else "no limit"


def build_over_limit_sections(title: str, intervals: Sequence[QueryRow]) -> list[Section]:
    """Return one section with the total of `intervals` and the first few, or none if it is empty.

    `intervals` must be sorted longest first.
    """
    if not intervals:
        return []
    rows = [
        [
            format_report_datetime(interval["start_time"]),
            f"{interval['end_time']:%H:%M}",
            format_duration(60 * interval["minutes"]),
            format_number(interval["peak"]),
            f"{interval['people_limit']:g}",
        ]
        for interval in intervals[:_MAX_LISTED_INTERVALS]
    ]
    duration_text = format_time_over_limit(intervals, has_limit=True, is_counted=True)
    truncation_note = (
        f"These are the {_MAX_LISTED_INTERVALS} longest. The table over_limit has them all."
    )
    return [
        Section(
            title,
            f"{duration_text} in all, in {format_count(len(intervals), 'period')}.",
            truncation_note if len(intervals) > _MAX_LISTED_INTERVALS else "",
            table=Table(["from", "to", "length", "most people", "limit"], rows),
        )
    ]
