"""The findings, tables and page that show what a recount would change."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from countcore.time_units import MINUTE_US
from tasks.analysis.recount_changes import SubjectKind
from tasks.formatting import format_count, format_duration, format_number, format_truncated_list
from tasks.reporting.pages import charts, shared_sections
from tasks.reporting.pages.page import Chapter, Page, Section, Table
from tasks.rollups.status import Status

_MAX_LISTED_CAMERAS = 10


class _Measure(NamedTuple):
    """The presentation of one `measure` of the changes table."""

    label: str
    format_value: Callable[[float | None], str] = format_number


_format_mean = partial(format_number, format_spec=".2f")
_format_total = partial(format_number, format_spec=",.1f")
_TIME_COUNTED = _Measure("time counted", format_duration)
_OCCUPANCY_MEASURES = {
    "people_mean": _Measure("mean people", _format_mean),
    "people_peak": _Measure("most at once"),
}
_MEASURES_BY_KIND: dict[SubjectKind, dict[str, _Measure]] = {
    "place": {
        "visitors_in": _Measure("visitors in", _format_total),
        "visitors_out": _Measure("visitors out", _format_total),
        "inside_peak": _Measure("most inside"),
    },
    "line": {
        "forward": _Measure("forward", _format_total),
        "backward": _Measure("backward", _format_total),
        "observed_seconds": _TIME_COUNTED,
    },
    "zone": _OCCUPANCY_MEASURES
    | {
        "entries": _Measure("entries", _format_total),
        "exits": _Measure("exits", _format_total),
        "observed_seconds": _TIME_COUNTED,
    },
    "camera": _OCCUPANCY_MEASURES | {"observed_seconds": _TIME_COUNTED},
}
_TITLES_BY_KIND: dict[SubjectKind, str] = {
    "place": "Visitors",
    "line": "Lines",
    "zone": "Zones",
    "camera": "People in view",
}


class _Change(NamedTuple):
    """One row of the changes table, prepared for display."""

    subject: str
    candidate_name: str
    measure: _Measure
    old: float | None
    new: float | None
    old_status: str | None
    new_status: str | None

    @property
    def status_text(self) -> str:
        """The status, or the old and the new one if they differ."""
        return " to ".join(dict.fromkeys(filter(None, (self.old_status, self.new_status))))

    @property
    def relative_text(self) -> str:
        """The relative change in per cent, or a word where that is undefined. Empty for none."""
        if self.old == self.new:
            return ""
        if self.old is None or self.new is None:
            return "new" if self.old is None else "lost"
        return f"{self.new / self.old - 1:+.1%}" if self.old else "from zero"


def format_change_tables(changes: pa.Table) -> dict[str, Table]:
    """Return a display table of `changes` for each kind of subject that has rows, by its title."""
    candidate_headings = ["weights"] if len(changes["weights"].unique()) > 1 else []
    tables = {}
    for kind, title in _TITLES_BY_KIND.items():
        rows = [
            [
                change.subject,
                *(change.candidate_name for _ in candidate_headings),
                change.measure.label,
                change.measure.format_value(change.old),
                change.measure.format_value(change.new),
                change.relative_text or "none",
                change.status_text,
            ]
            for change in _iter_changes(changes, kind)
            if change.measure is not _TIME_COUNTED or change.relative_text
        ]
        text_headings = [kind, *candidate_headings, "figure"]
        if rows:
            header = [*text_headings, "published", "recounted", "change", "status"]
            tables[title] = Table(header, rows, len(text_headings))
    return tables


def describe_changes(changes: pa.Table, kind: SubjectKind) -> list[str]:
    """Return a sentence for each candidate and subject of `kind` with a figure that differs."""
    phrases_by_subject: dict[tuple[str, str, str], list[str]] = {}
    for change in _iter_changes(changes, kind):
        if change.relative_text:
            old_text, new_text = (
                "no count" if value is None else change.measure.format_value(value)
                for value in (change.old, change.new)
            )
            suffix = f" ({change.relative_text})" if change.old and change.new is not None else ""
            key = change.subject, change.status_text, change.candidate_name
            phrases_by_subject.setdefault(key, []).append(
                f"{change.measure.label} from {old_text} to {new_text}{suffix}"
            )
    return [
        f"{kind.capitalize()} {subject}: {candidate_name} changes {', '.join(phrases)}."
        + ("" if status_text == Status.COMPLETE else f" Status: {status_text}.")
        for (subject, status_text, candidate_name), phrases in phrases_by_subject.items()
    ]


def describe_minute_differences(
    camera_name: str, candidate_name: str, differences: np.ndarray
) -> list[str]:
    """Return a sentence on the per-minute `differences` in people, or none if all are zero."""
    if not differences.any():
        return []
    return [
        f"Over {format_count(len(differences), 'minute')} of {camera_name}, {candidate_name} "
        f"counts {differences.mean():+.2f} people against published; a minute differs by "
        f"{np.abs(differences).mean():.2f} on average."
    ]


def describe_unchanged_cameras(changes: pa.Table) -> list[str]:
    """Return a sentence for each candidate that leaves all figures of some cameras as they are."""
    is_changed_by_candidate: dict[str, dict[str, bool]] = {}
    for row in changes.to_pylist():
        if camera := row["camera"]:
            is_changed = is_changed_by_candidate.setdefault(row["weights"], {})
            is_changed[camera] = is_changed.get(camera, False) or row["old"] != row["new"]
    return [
        f"No figure of {format_truncated_list(cameras, _MAX_LISTED_CAMERAS)} changes with {name}."
        for name, is_changed in is_changed_by_candidate.items()
        if (cameras := [camera for camera in is_changed if not is_changed[camera]])
    ]


def build_minutes_sections(
    camera_name: str, named_minutes: Sequence[tuple[str, pa.Table]], tzinfo: ZoneInfo
) -> list[Section]:
    """Return a chart of each (candidate name, counted minutes), or none if all are empty."""
    all_series = []
    for name, minutes in named_minutes:
        timestamps_us = minutes["time"].cast(pa.int64()).to_numpy()
        people_counts = minutes["people"].to_numpy()
        all_series.append(shared_sections.PeopleSeries(name, timestamps_us, 60, people_counts))
    all_timestamps_us = np.concatenate([series.timestamps_us for series in all_series])
    if not len(all_timestamps_us):
        return []
    bounds_us = int(all_timestamps_us.min()), int(all_timestamps_us.max()) + MINUTE_US
    chart = shared_sections.build_dated_people_chart(all_series, bounds_us, tzinfo)
    return [Section(f"People over time in {camera_name}", chart=chart)]


def build_visitors_section(title: str, named_days: Sequence[tuple[str, pa.Table]]) -> Section:
    """Return a bar chart of the visitors in each (candidate name, rows of `place_daily`)."""
    days: list[date] = named_days[0][1]["date"].to_pylist()
    chart = charts.build_bar_chart(
        [f"{day:%d %b}" for day in days],
        {name: rows["visitors_in"].to_pylist() for name, rows in named_days},
        "visitors",
    )
    return Section(f"Visitors by day at {title}", chart=chart)


def build_preview_page(
    subtitle: str,
    changes: pa.Table,
    findings: Sequence[str],
    warnings: Sequence[str],
    detail_sections: Sequence[Section],
) -> Page:
    """Return a page of `warnings`, `findings`, the tables of `changes`, and `detail_sections`."""
    sections = [Section("Warnings", messages=warnings, style="warning")] if warnings else []
    sections.append(
        Section(
            "Old against new",
            note="Nothing has changed yet. peoplecount recount publishes the new figures.",
            messages=findings,
        )
    )
    sections += [
        Section(title, table=table) for title, table in format_change_tables(changes).items()
    ]
    return Page("Preview of a recount", subtitle, [Chapter([*sections, *detail_sections])])


def _iter_changes(changes: pa.Table, kind: SubjectKind) -> Iterator[_Change]:
    """Yield the displayed rows of `kind`, ordered by subject, candidate and measure."""
    rows_by_subject: dict[tuple[str, str], dict[str, dict]] = {}
    for row in changes.to_pylist():
        if row["kind"] == kind:
            subject = f"{row['camera']}.{row['name']}" if kind in ("line", "zone") else row["name"]
            rows_by_subject.setdefault((subject, row["weights"]), {})[row["measure"]] = row
    for (subject, candidate_name), rows in rows_by_subject.items():
        for column, measure in _MEASURES_BY_KIND[kind].items():
            if row := rows.get(column):
                yield _Change(
                    subject,
                    candidate_name,
                    measure,
                    row["old"],
                    row["new"],
                    row["old_status"],
                    row["new_status"],
                )
