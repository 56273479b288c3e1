"""The site report's summary of places, and its chapter on each place."""

from tasks.config.place import Place
from tasks.formatting import format_duration, format_number, format_truncated_list
from tasks.reporting.figures import format_total
from tasks.reporting.pages import charts
from tasks.reporting.pages.page import Chapter, Section, Table
from tasks.reporting.report.limits import (
    build_over_limit_sections,
    format_time_over_limit,
    query_over_limit_intervals,
)
from tasks.reporting.report.period import (
    ReportPeriod,
    format_report_date,
    format_report_datetime,
)
from tasks.reporting.report.place_totals import PlaceTotals, compute_group_totals, query_place_days
from tasks.rollups.status import Status

_MAX_PLACE_CARDS = 6  # more places are summarised in one table
_METRIC_NAMES = ["visitors", "on the week before", "busiest hour", "most inside", "mean stay"]
_MAX_LISTED_FAULTS = 4


def build_place_summary_sections(period: ReportPeriod) -> list[Section]:
    """Return the totals over `period` as one card per place, or as one table for many places."""
    if len(period.places) <= _MAX_PLACE_CARDS:
        return [_build_place_card(period, place) for place in period.places]
    rows = [
        [
            _get_place_title(place),
            *_format_metrics(totals),
            _describe_time_over_capacity(period, place, totals),
        ]
        for place in period.places
        for totals in [PlaceTotals.from_days(query_place_days(period, place))]
    ]
    return [Section("Places", table=Table(["place", *_METRIC_NAMES, "over capacity"], rows))]


def build_place_chapter(period: ReportPeriod, place: Place) -> Chapter:
    """Return the chapter on `place`: visitors over time, hourly means and time over capacity."""
    groups = compute_group_totals(period, query_place_days(period, place))
    place_name = place.name
    sections = []
    if len(groups) > 1:
        labels = [period.format_group_label(group.start).removeprefix("from ") for group in groups]
        values_by_series = {"visitors": [group.visitors for group in groups]}
        is_incomplete = [group.status not in (Status.COMPLETE, Status.CLOSED) for group in groups]
        table_rows = [
            [period.format_group_label(group.start), *_format_metrics(group)] for group in groups
        ]
        sections.append(
            Section(
                f"Each {period.group_unit}",
                chart=charts.build_bar_chart(labels, values_by_series, "visitors", is_incomplete),
                table=Table([period.group_unit, *_METRIC_NAMES], table_rows),
            )
        )
    hour_rows = period.query_rows(
        f"""SELECT place, hour(local_time) AS hour, avg(visitors_in) AS visitors,
            avg(inside_mean) AS inside, min(local_time - date::TIMESTAMP) AS since_midnight
        FROM place_hourly WHERE {period.date_filter_sql} AND status = '{Status.COMPLETE}'
        GROUP BY ALL ORDER BY since_midnight""",
        place_name,
    )
    note = "The mean of the hours that were counted whole."
    for column, title, unit in (
        ("visitors", "Visitors", "visitors"),
        ("inside", "People inside", "people"),
    ):
        if any(row[column] is not None for row in hour_rows):
            labels = [f"{row['hour']:02}:00" for row in hour_rows]
            chart = charts.build_bar_chart(labels, {unit: [row[column] for row in hour_rows]}, unit)
            sections.append(Section(f"{title}, by the hour", note=note, chart=chart, style="half"))
    sections += build_over_limit_sections(
        "Over capacity", query_over_limit_intervals(period, "place_over_capacity", place_name)
    )
    return Chapter(sections or [Section("No whole hour was counted")], _get_place_title(place))


def _build_place_card(period: ReportPeriod, place: Place) -> Section:
    """Return a section with the totals of `place`, its latest finished day and its peak day."""
    day_rows = query_place_days(period, place)
    totals = PlaceTotals.from_days(day_rows)
    note = _describe_faults(totals)
    if totals.visitors is None:
        text = {
            Status.CLOSED: "It was closed in this period.",
            Status.IN_PROGRESS: "Nothing has been counted yet.",
            Status.UNRELIABLE: "Its count is unreliable, so no figure is given.",
        }.get(totals.status, "Nothing was counted in this period.")
        return Section(_get_place_title(place), text, note)
    text = {
        Status.COMPLETE: "{} people came in{}.",
        Status.IN_PROGRESS: "{} people have come in so far{}.",
    }.get(totals.status, "At least {} people came in{}.")
    text = text.format(f"{totals.visitors:,.0f}", _format_change(totals))
    days = [PlaceTotals.from_days([row]) for row in day_rows if row.get("visitors_in") is not None]
    past_days = [day for day in days if day.start < period.today]
    if len(days) > 1 and past_days:
        peak_day, latest_day = max(days, key=lambda day: day.visitors or 0), past_days[-1]
        text += (
            f" {format_report_date(latest_day.start)} had "
            f"{format_total(latest_day.visitors, latest_day.status)}{_format_change(latest_day)}."
            f" The busiest day was {format_report_date(peak_day.start)}, "
            f"with {format_total(peak_day.visitors, peak_day.status)}."
        )
    metrics = list(zip(_METRIC_NAMES, _format_metrics(totals), strict=True))
    if place.capacity:
        time_over_capacity = _describe_time_over_capacity(period, place, totals)
        metrics.append((f"over its capacity of {place.capacity:g}", time_over_capacity))
    return Section(_get_place_title(place), text, note, metrics)


def _describe_faults(totals: PlaceTotals) -> str:
    """Return a sentence on why `totals` are partial or unreliable, or "" if they are neither."""
    if not totals.faults:
        return ""
    faults_text = format_truncated_list(totals.faults, _MAX_LISTED_FAULTS, separator="; ")
    return f"Some of the time is left out, so there may have been more: {faults_text}."


def _format_metrics(totals: PlaceTotals) -> list[str]:
    """Return the cells under _METRIC_NAMES."""
    inside_text = format_number(totals.inside_peak, ",.0f")
    return [
        format_total(totals.visitors, totals.status),
        format_number(totals.change, "+z.0%"),
        format_report_datetime(totals.peak_hour),
        f"at least {inside_text}"
        if totals.faults and totals.inside_peak is not None
        else inside_text,
        format_duration(totals.stay_seconds),
    ]


def _format_change(totals: PlaceTotals) -> str:
    """Return a clause, after a comma, that compares with a week before, or "" if unknown."""
    if totals.change is None:
        return ""
    if not round(100 * totals.change):
        return ", as many as a week before"
    return (
        f", {abs(totals.change):.0%} {'more' if totals.change > 0 else 'fewer'} than a week before"
    )


def _describe_time_over_capacity(period: ReportPeriod, place: Place, totals: PlaceTotals) -> str:
    """Return the time over capacity, which is a lower bound if an entrance had a fault."""
    intervals = query_over_limit_intervals(period, "place_over_capacity", place.name)
    is_counted = totals.inside_peak is not None
    text = format_time_over_limit(intervals, has_limit=bool(place.capacity), is_counted=is_counted)
    if totals.faults and is_counted and place.capacity:
        return f"at least {text}" if intervals else "none seen"
    return text


def _get_place_title(place: Place) -> str:
    return place.display_name or place.name
