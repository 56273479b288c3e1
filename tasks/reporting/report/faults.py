"""The site report's alerts, and its lists of missing hours and failed recordings."""

from collections import defaultdict
from datetime import date

from tasks.analysis.entrance_alerts import find_entrance_alerts
from tasks.analysis.health import describe_drift
from tasks.config.camera import Camera
from tasks.formatting import format_count, format_duration, format_truncated_list
from tasks.reporting.pages.page import Chapter, Section, Table
from tasks.reporting.report.period import (
    MAX_DETAILED_DAYS,
    QueryRow,
    ReportPeriod,
    format_camera_title,
    format_report_date,
)
from tasks.rollups.coverage import (
    Coverage,
    get_last_due_day,
    select_low_coverage_days,
)
from tasks.rollups.status import Status, parse_flags
from tasks.store.store import CameraStore
from tasks.timestamps import get_day_bounds

_MAX_TABLE_ROWS = 300  # the latest are shown, with a note on where to query the others
_MAX_INTERVALS_PER_CELL = 4
_MAX_FILES_PER_CELL = 3


def build_alerts_section(period: ReportPeriod) -> Section:
    """Return a section with the alerts on entrances and on cameras, or that says there are none."""
    titles = {camera.name: format_camera_title(camera, period.cameras) for camera in period.cameras}
    entrance_alerts = find_entrance_alerts(
        period.store, period.site, period.cameras, set(period.days), period.excluded_urls
    )
    messages = [f"{titles[alert.camera]}: {alert.description}." for alert in entrance_alerts]
    messages += [
        f"{titles[camera.name]}: {'; '.join(alerts)}."
        for camera in period.cameras
        if (alerts := _list_camera_alerts(period, camera))
    ]
    messages += _describe_place_edits(period)
    if not messages:
        return Section("Nothing needs attention")
    note = "Missing hours and faulty files are listed at the end."
    return Section("What needs attention", note=note, messages=messages, style="warning")


def build_missing_data_chapters(period: ReportPeriod) -> list[Chapter]:
    """Return one chapter that lists the gaps and failed recordings, or none if there are none.

    Its tables have a row for each day, camera and cause.
    """
    gap_rows, failure_rows = [], []
    for camera in period.cameras:
        title = format_camera_title(camera, period.cameras)
        for (day, causes), gaps in _group_by_day_and_cause(_query_gaps(period, camera)).items():
            intervals = [f"{gap['start_time']:%H:%M} to {_format_end_time(gap)}" for gap in gaps]
            causes_text = ", ".join(parse_flags(causes)) or causes
            duration_text = format_duration(60 * sum(gap["minutes"] for gap in gaps))
            intervals_text = format_truncated_list(intervals, _MAX_INTERVALS_PER_CELL)
            gap_rows.append((day, [title, causes_text, intervals_text, duration_text]))
        failure_groups = _group_by_day_and_cause(_query_failures(period, camera))
        for (day, cause), failures in failure_groups.items():
            sources_text = format_truncated_list(
                [failure["source"] for failure in failures], _MAX_FILES_PER_CELL
            )
            failure_rows.append((day, [title, cause, sources_text, str(len(failures))]))
    sections = [
        *_build_table_sections("Missing hours", "gaps", ["when", "length"], gap_rows),
        *_build_table_sections("Faulty files", "failures", ["files", "number"], failure_rows),
    ]
    return [Chapter(sections, "What is missing")] if sections else []


def query_camera_days(period: ReportPeriod, camera: Camera) -> list[QueryRow]:
    """Return the coverage and the status of `camera` on each day of `period` that has a row."""
    sql = f"""SELECT camera, date, expected_seconds, missed_seconds, pending_seconds, status
        FROM daily WHERE {period.date_filter_sql} ORDER BY date"""
    return period.query_rows(sql, camera.name)


def _describe_place_edits(period: ReportPeriod) -> list[str]:
    """Return a message for each edit that restated a place on the last day of `period`."""
    start_us, end_us = get_day_bounds(period.last_day, period.site.tzinfo)
    sql = f"""SELECT place, count(*) AS day_count, coalesce(sum(old_visitors_in), 0) AS old_count,
            coalesce(sum(new_visitors_in), 0) AS new_count
        FROM place_restatements WHERE epoch_us(time) >= {start_us} AND epoch_us(time) < {end_us}
        GROUP BY place, time ORDER BY time"""
    return [
        f"{place.display_name or place.name}: a change to its settings altered the figures of "
        f"{format_count(row['day_count'], 'earlier day')}. They had {row['old_count']:,.0f} "
        f"visitors, and now have {row['new_count']:,.0f}."
        for place in period.places
        for row in period.query_rows(sql, place.name)
    ]


def _list_camera_alerts(period: ReportPeriod, camera: Camera) -> list[str]:
    """Return a clause for each kind of fault of `camera` in `period`."""
    day_rows = query_camera_days(period, camera)
    last_due_day = min(period.last_day, get_last_due_day(camera, period.today))
    alerts = []
    if last_due_day >= period.first_day and (not day_rows or day_rows[-1]["date"] < last_due_day):
        time_phrase = (
            f"since {format_report_date(day_rows[-1]['date'])}" if day_rows else "in this period"
        )
        alerts.append(f"nothing has been counted {time_phrase}")
    if unreliable_count := sum(row["status"] == Status.UNRELIABLE for row in day_rows):
        days_text = format_count(unreliable_count, "day")
        alerts.append(f"its count is unreliable on {days_text}, and is left out")
    coverage_by_day = {row["date"]: Coverage.from_row(row) for row in day_rows}
    if low_days := select_low_coverage_days(coverage_by_day, camera):
        last_day = max(low_days)
        alerts.append(
            f"{format_count(len(low_days), 'day')} had under {camera.min_coverage:.0%} coverage, "
            f"the last being {format_report_date(last_day)} with {low_days[last_day]:.0%}"
        )
    if moved_minutes := sum(
        gap["minutes"] for gap in _query_gaps(period, camera) if "moved" in gap["cause"]
    ):
        alerts.append(f"it showed another view for {format_duration(60 * moved_minutes)}")
    if failures := _query_failures(period, camera):
        alerts.append(f"{format_count(len(failures), 'file')} could not be counted whole")
    store = CameraStore(period.store, camera.name, period.site.tzinfo)
    audited_days = sorted(set(store.list_days("audit")) & set(period.days[-MAX_DETAILED_DAYS:]))
    if describe_drift(store, audited_days[-1:]):
        alerts.append("its count has drifted from the detector's")
    return alerts


def _query_gaps(period: ReportPeriod, camera: Camera) -> list[QueryRow]:
    sql = f"FROM gaps WHERE {period.date_filter_sql} ORDER BY start_time"
    return period.query_rows(sql, camera.name)


def _query_failures(period: ReportPeriod, camera: Camera) -> list[QueryRow]:
    sql = f"""SELECT camera, date, source, cause
        FROM failures WHERE {period.date_filter_sql} ORDER BY source"""
    return period.query_rows(sql, camera.name)


def _group_by_day_and_cause(rows: list[QueryRow]) -> dict[tuple[date, str], list[QueryRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["date"], row["cause"]].append(row)
    return groups


def _format_end_time(gap: QueryRow) -> str:
    """Return the end of `gap` as HH:MM, with 24:00 for the end of its day."""
    return "24:00" if gap["end_time"].date() > gap["date"] else f"{gap['end_time']:%H:%M}"


def _build_table_sections(
    title: str, table_name: str, extra_headings: list[str], dated_rows: list[tuple[date, list[str]]]
) -> list[Section]:
    """Return one section with `dated_rows`, latest first, or none if there are no rows.

    Each row's cells are the camera, the cause and those under `extra_headings`. If rows are
    omitted, a note refers the reader to the SQL table `table_name`.
    """
    if not dated_rows:
        return []
    latest_rows = sorted(dated_rows, key=lambda row: row[0], reverse=True)[:_MAX_TABLE_ROWS]
    truncation_note = (
        f"These are the latest {_MAX_TABLE_ROWS} of {len(dated_rows):,}. "
        f"The table {table_name} has them all."
    )
    rows = [[format_report_date(day, include_year=True), *cells] for day, cells in latest_rows]
    note = truncation_note if len(dated_rows) > _MAX_TABLE_ROWS else ""
    return [
        Section(title, note=note, table=Table(["day", "camera", "cause", *extra_headings], rows, 4))
    ]
