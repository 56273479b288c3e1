"""The site report's summary of cameras, zones and lines, and its chapter on each camera."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

import numpy as np

from countcore.counting.frame_counts import HEAT_GRID_SIZE
from tasks.config.camera import Camera
from tasks.config.place import OPPOSITE_DIRECTION, CrossingDirection
from tasks.formatting import format_duration, format_number
from tasks.reporting.figures import format_total, mark_unreliable
from tasks.reporting.pages import charts
from tasks.reporting.pages.page import Chapter, Section, Table
from tasks.reporting.pages.scene_image import SceneImage
from tasks.reporting.report.faults import query_camera_days
from tasks.reporting.report.limits import (
    build_over_limit_sections,
    format_time_over_limit,
    query_over_limit_intervals,
)
from tasks.reporting.report.period import (
    MAX_DETAILED_DAYS,
    MEAN_PEOPLE_SQL,
    SINGLE_GROUP_SQL,
    QueryRow,
    ReportPeriod,
    format_camera_title,
    format_report_datetime,
)
from tasks.rollups.coverage import Coverage, compute_uncounted_coverage, get_last_due_day
from tasks.rollups.status import WORST_STATUS_SQL, Status
from tasks.store.camera_weights import read_final_view
from tasks.store.manifest_loading import load_manifest
from tasks.store.store import CameraStore, StoreFileError
from tasks.timestamps import get_day_bounds

_WEEKDAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_METRIC_NAMES = ["people in view", "on the week before", "most at once", "busiest hour", "coverage"]
# `change` compares only the hours that are open and have at least 90% coverage in both weeks.
# QUALIFY keeps the first of two hours that share a local time when daylight saving time ends.
_CAMERA_TOTALS_SQL = f"""
    WITH hours AS (
        SELECT *, coverage >= 0.9 AND status <> '{Status.CLOSED}' AS is_comparable FROM hourly
    ), previous_week AS (
        SELECT camera, local_time + INTERVAL 7 DAY AS local_time, people_mean AS previous_mean
        FROM hours WHERE is_comparable
        QUALIFY row_number() OVER (PARTITION BY camera, hours.local_time ORDER BY time) = 1
    )
    SELECT camera, {{group}} AS start, {MEAN_PEOPLE_SQL} AS mean, max(people_peak) AS peak,
        first(local_time ORDER BY person_seconds DESC, time) FILTER (person_seconds > 0)
            AS peak_hour,
        sum(people_mean) FILTER (is_comparable AND previous_mean IS NOT NULL)
            / nullif(sum(previous_mean) FILTER (is_comparable), 0) - 1 AS change,
        sum(expected_seconds) AS expected_seconds, sum(missed_seconds) AS missed_seconds,
        sum(pending_seconds) AS pending_seconds, {WORST_STATUS_SQL} AS status
    FROM hours LEFT JOIN previous_week USING (camera, local_time)
    WHERE {{date_filter}} GROUP BY ALL ORDER BY start"""
_ZONE_TOTALS_SQL = f"""
    SELECT camera, zone, {MEAN_PEOPLE_SQL} AS mean, max(people_peak) AS peak,
        weighted_avg(mean_wait_seconds, entries + exits) AS wait_seconds,
        {WORST_STATUS_SQL} AS status
    FROM zone_daily WHERE {{date_filter}} GROUP BY ALL ORDER BY zone"""
_LINE_TOTALS_SQL = f"""
    SELECT camera, line, sum(forward) AS forward, sum(backward) AS backward,
        {WORST_STATUS_SQL} AS status, list(date) AS days
    FROM line_daily WHERE {{date_filter}} GROUP BY ALL ORDER BY line"""
# A cell has the mean of its open hours, or else that of its hours on days that are not closed.
_WEEKLY_PROFILE_SQL = f"""
    SELECT camera, isodow(date) - 1 AS weekday, hour(local_time) AS hour,
        coalesce(
            sum(person_seconds) FILTER (status <> '{Status.CLOSED}')
                / nullif(sum(observed_seconds) FILTER (status <> '{Status.CLOSED}'), 0),
            {MEAN_PEOPLE_SQL}
        ) AS mean
    FROM hourly
    ANTI JOIN (FROM daily WHERE status = '{Status.CLOSED}') USING (camera, date)
    WHERE {{date_filter}} GROUP BY ALL"""


def build_camera_summary_sections(period: ReportPeriod) -> list[Section]:
    """Return a table of totals over `period` for the cameras, and for any zones and lines."""
    camera_rows, zone_rows, line_rows = [], [], []
    for camera in period.cameras:
        title = format_camera_title(camera, period.cameras)
        totals = period.query_row(_build_totals_sql(period, SINGLE_GROUP_SQL), camera.name)
        uncounted_time = _find_uncounted_time(period, camera, period.days)
        camera_rows.append([title, *_format_metrics(totals, uncounted_time)])
        due_days = {
            row["date"]
            for row in query_camera_days(period, camera)
            if row["expected_seconds"] > row["pending_seconds"]
        }
        zone_rows += [[f"{title}: {row[0]}", *row[1:]] for row in _build_zone_rows(period, camera)]
        line_sql = _LINE_TOTALS_SQL.format(date_filter=period.date_filter_sql)
        for row in period.query_rows(line_sql, camera.name):
            lacks_days = uncounted_time.expected_seconds or due_days - set(row["days"])
            status = Status.select_worst([row["status"], *([Status.PARTIAL] if lacks_days else [])])
            crossing_cells = (
                format_total(row[direction], status)
                for direction in _get_line_directions(camera, row["line"]).values()
            )
            line_rows.append([f"{title}: {row['line']}", *crossing_cells])
    note = (
        "People in view are a mean over the counted time, and are not visitors. Coverage is of the "
        "opening hours, up to the last footage that has arrived today."
    )
    sections = [Section("Cameras", note=note, table=Table(["camera", *_METRIC_NAMES], camera_rows))]
    if zone_rows:
        header = ["zone", "mean people", "most at once", "mean wait", "over its limit"]
        sections.append(Section("Zones", table=Table(header, zone_rows)))
    if line_rows:
        note = "All crossings, whether it was open or not. Each camera's picture shows the way in."
        sections.append(Section("Lines", note=note, table=Table(["line", "in", "out"], line_rows)))
    return sections


def build_camera_chapter(period: ReportPeriod, camera: Camera) -> Chapter:
    """Return the chapter on `camera`: its counts over time, heat map, zones, lines and limits."""
    title = format_camera_title(camera, period.cameras)
    group_rows = period.query_rows(_build_totals_sql(period, period.group_sql), camera.name)
    if all(row["mean"] is None for row in group_rows):
        if any(row["status"] == Status.UNRELIABLE for row in group_rows):
            return Chapter([Section("Its count is unreliable, so no figure is given")], title)
        return Chapter([Section("Nothing was counted in this period")], title)
    step_rows = period.query_chart_steps(
        "hourly", "camera", f"{MEAN_PEOPLE_SQL} AS mean, max(people_peak) AS peak", camera.name
    )
    all_series = [
        period.build_chart_series("most", step_rows, "peak", "faint"),
        period.build_chart_series("mean", step_rows, "mean", "main"),
    ]
    days_by_group = period.group_days()
    table_rows = [
        [
            period.format_group_label(row["start"]),
            *_format_metrics(
                row, _find_uncounted_time(period, camera, days_by_group[row["start"]])
            ),
        ]
        for row in group_rows
    ]
    header = [period.group_unit, *_METRIC_NAMES]
    imputation_note = _describe_imputed_time(period, camera)
    sections = [
        Section(
            "People in view",
            note=f"The lines break where nothing was counted.{imputation_note}",
            chart=period.build_chart(all_series, "people"),
            table=Table(header, table_rows) if len(table_rows) > 1 else None,
        ),
        *_build_heat_map_sections(period, camera),
        *_build_weekly_profile_sections(period, camera),
        *_build_shape_chart_sections(period, camera),
    ]
    over_limit_rows = query_over_limit_intervals(period, "zone_over_limit", camera.name)
    for zone, intervals in _group_rows(over_limit_rows, "zone").items():
        sections += build_over_limit_sections(f"Over the limit in {zone}", intervals)
    return Chapter(sections, title)


def _describe_imputed_time(period: ReportPeriod, camera: Camera) -> str:
    """Return a sentence, after a space, on the minutes assumed to be empty, or "" if none were."""
    sql = f"""SELECT camera, sum(assumed_minutes) AS total_minutes
        FROM daily WHERE {period.date_filter_sql} GROUP BY ALL"""
    minutes = period.query_row(sql, camera.name)["total_minutes"]
    text = f" It records on motion: in {minutes:,} minutes, time between clips is assumed empty."
    return text if minutes else ""


def _build_totals_sql(period: ReportPeriod, group_sql: str) -> str:
    """Return the query of each camera's metrics, grouped by the expression `group_sql`."""
    return _CAMERA_TOTALS_SQL.format(date_filter=period.date_filter_sql, group=group_sql)


def _find_uncounted_time(period: ReportPeriod, camera: Camera, days: Sequence[date]) -> Coverage:
    """Return the coverage of those `days` that are due, but for which `camera` has no row."""
    counted_days = {row["date"] for row in query_camera_days(period, camera)}
    last_due_day = get_last_due_day(camera, period.today)
    uncounted_days = (day for day in days if day <= last_due_day and day not in counted_days)
    return compute_uncounted_coverage(camera, uncounted_days, period.site.tzinfo)


def _format_mean(row: QueryRow) -> str:
    """Return the `mean` of `row`, or the reason why it has none."""
    if row["mean"] is None:
        return "unreliable" if row["status"] == Status.UNRELIABLE else "not counted"
    return mark_unreliable(format_number(row["mean"]), row["status"])


def _format_metrics(row: QueryRow, uncounted_time: Coverage) -> list[str]:
    """Return the cells under _METRIC_NAMES for a `row` of _CAMERA_TOTALS_SQL and days it lacks."""
    coverages = [uncounted_time, *([Coverage.from_row(row)] if row["status"] else [])]
    return [
        _format_mean(row),
        format_number(row["change"], "+z.0%"),
        format_number(row["peak"], ".0f"),
        format_report_datetime(row["peak_hour"]),
        format_number(Coverage.from_sum(coverages).fraction, ".0%"),
    ]


def _build_zone_rows(period: ReportPeriod, camera: Camera) -> list[list[str]]:
    """Return a table row for each zone of `camera` that is configured or counted in `period`."""
    intervals_by_zone = _group_rows(
        query_over_limit_intervals(period, "zone_over_limit", camera.name), "zone"
    )
    tzinfo = period.site.tzinfo
    start_us = get_day_bounds(period.first_day, tzinfo)[0]
    end_us = get_day_bounds(period.last_day, tzinfo)[1]
    views = [
        camera.get_view_at(start_us),
        *(view for view in camera.views if start_us < view.since_us < end_us),
    ]
    configured_limits = [
        (name, zone.limit)
        for view in views
        if view.shapes
        for name, zone in view.shapes.zones.items()
    ]
    counted_rows = period.query_rows(
        _ZONE_TOTALS_SQL.format(date_filter=period.date_filter_sql),
        camera.name,
    )
    row_by_zone: dict[str, QueryRow] = {
        name: defaultdict(lambda: None) for name, _ in configured_limits
    }
    row_by_zone |= {row["zone"]: row for row in counted_rows}
    # Only a configured zone is known to have no limit: one removed from the site file may have had.
    unlimited_zones = {name for name, _ in configured_limits} - {
        name for name, limit in configured_limits if limit
    }
    return [
        [
            name,
            _format_mean(row),
            format_number(row["peak"], ".0f"),
            format_duration(row["wait_seconds"]),
            format_time_over_limit(
                intervals_by_zone.get(name, []),
                has_limit=name not in unlimited_zones,
                is_counted=row["mean"] is not None,
            ),
        ]
        for name, row in sorted(row_by_zone.items())
    ]


def _build_heat_map_sections(period: ReportPeriod, camera: Camera) -> list[Section]:
    """Return one section with a heat map over the last view counted, or none if it is missing."""
    store = CameraStore(period.store, camera.name, period.site.tzinfo)
    last_day_sql = f"""SELECT camera, max(date) AS day FROM daily
        WHERE {period.date_filter_sql} AND observed_seconds > 0 GROUP BY ALL"""
    manifest = load_manifest(store, period.query_row(last_day_sql, camera.name)["day"])
    segments_latest_first = (segment for segment in reversed(manifest.segments) if segment.views)
    heat_grid = np.zeros((HEAT_GRID_SIZE, HEAT_GRID_SIZE), np.float32)
    heat_sql = "SELECT camera, x, y, sum(person_seconds) AS seconds FROM heat GROUP BY ALL"
    for row in period.query_rows(heat_sql, camera.name, only_recent_days=True):
        heat_grid[int(row["y"] * HEAT_GRID_SIZE), int(row["x"] * HEAT_GRID_SIZE)] = row["seconds"]
    qualifier = (
        f", in the last {MAX_DETAILED_DAYS} days" if len(period.days) > MAX_DETAILED_DAYS else ""
    )
    note = (
        f"The empty scene with its shapes. It is brighter where people spent more time{qualifier}."
    )
    with suppress(StoreFileError, StopIteration, IndexError):
        weights, shapes = read_final_view(period.store, next(segments_latest_first))
        source_size = (
            manifest.recordings[-1].coded_size if manifest.recordings else weights.frame_size
        )
        scene_image = SceneImage.from_thumbnail(
            weights.thumbnails[0], source_size, shapes, camera.inward_directions
        ).with_heat_map(heat_grid)
        return [Section("The view", note=note, scene_image=scene_image, style="half")]
    return []


def _build_weekly_profile_sections(period: ReportPeriod, camera: Camera) -> list[Section]:
    """Return one grid of the mean count by weekday and hour, or none for less than a week."""
    if len(period.days) < len(_WEEKDAY_NAMES):
        return []
    sql = _WEEKLY_PROFILE_SQL.format(date_filter=period.date_filter_sql)
    mean_by_weekday_and_hour = {
        (row["weekday"], row["hour"]): row["mean"] for row in period.query_rows(sql, camera.name)
    }
    rows = [
        (name, [mean_by_weekday_and_hour.get((weekday, hour)) for hour in range(24)])
        for weekday, name in enumerate(_WEEKDAY_NAMES)
    ]
    max_mean = max(filter(None, mean_by_weekday_and_hour.values()), default=1)
    grid = charts.HeatGrid("people in view", max_mean, [f"{hour:02}" for hour in range(24)], rows)
    return [Section("The usual week", grid=grid, style="half")]


def _build_shape_chart_sections(period: ReportPeriod, camera: Camera) -> list[Section]:
    """Return one chart of the people in all counted zones, and a chart of crossings per line."""
    sections = []
    if zone_steps := period.query_chart_steps(
        "zone_hourly", "camera, zone", f"{MEAN_PEOPLE_SQL} AS mean", camera.name
    ):
        all_series = [
            period.build_chart_series(zone, rows, "mean")
            for zone, rows in _group_rows(zone_steps, "zone").items()
        ]
        title = f"People in {all_series[0].name if len(all_series) == 1 else 'each zone'}"
        sections.append(Section(title, chart=period.build_chart(all_series, "mean people")))
    crossings_sql = "sum(forward) AS forward, sum(backward) AS backward"
    line_steps = period.query_chart_steps("line_hourly", "camera, line", crossings_sql, camera.name)
    for line, rows in _group_rows(line_steps, "line").items():
        all_series = [
            period.build_chart_series(label, rows, direction)
            for label, direction in _get_line_directions(camera, line).items()
        ]
        sections.append(
            Section(f"Crossings of {line}", chart=period.build_chart(all_series, "people"))
        )
    return sections


def _get_line_directions(camera: Camera, line: str) -> dict[str, CrossingDirection]:
    """Map "in" and "out" to directions of `line`. In is forward, unless a place overrides it."""
    inward_direction = camera.inward_directions.get(line, "forward")
    return {"in": inward_direction, "out": OPPOSITE_DIRECTION[inward_direction]}


def _group_rows(rows: Sequence[QueryRow], column: str) -> dict[str, list[QueryRow]]:
    """Return `rows` grouped by their value in `column`, with the groups sorted by that value."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return dict(sorted(groups.items()))
