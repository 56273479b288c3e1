"""Alignment of a clicker sheet's rows with a camera's lines and its footage's timeline."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from countcore.datasets.ground_truth import TrueCrossings
from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.config.camera import Camera
from tasks.config.place import OPPOSITE_DIRECTION
from tasks.config.user_files import format_suggestion
from tasks.footage.recording import Recording
from tasks.labels import cells
from tasks.labels.formats.clicker import ClickerRow
from tasks.labels.label import LabelError
from tasks.timestamps import ONE_DAY, iter_days, to_local_date, to_timestamp_us

_TIME_OF_DAY_PATTERN = re.compile(
    r"\d{1,2}(:\d\d){1,2}([.,]\d+)?( ?[ap]\.?m\.?)?|\d{1,2} ?[ap]\.?m\.?", re.I
)
_MAX_OVERRUN_US = 2 * MICROSECONDS_PER_SECOND  # of an elapsed time past its recording's end

PeriodBounds = tuple[int, int]
"""The start and end of a counted period, in microseconds on the timeline."""


@dataclass(frozen=True)
class AlignmentContext:
    """The camera, lines and footage that a clicker sheet's rows are aligned with."""

    camera: Camera
    line_names: Collection[str]
    recordings: Sequence[Recording]
    timeline_starts_us: Sequence[int]
    """The start of each of `recordings` on the timeline."""
    tzinfo: ZoneInfo


def align_clicker_rows(
    rows: Sequence[ClickerRow], context: AlignmentContext
) -> list[TrueCrossings]:
    """Convert `rows` to crossing counts on the timeline of `context`, sorted by line and time.

    Rows for the site's other cameras are skipped. Raise LabelError if a row is invalid, if two
    periods overlap on one line, or if no row is for this camera.
    """
    numbered_periods = []
    for row in rows:
        try:
            if line_name := _resolve_line_name(row.line_name, context):
                period = TrueCrossings(
                    line_name,
                    *_resolve_period(row, context),
                    *_get_direction_counts(row, line_name, context.camera),
                )
                numbered_periods.append((period, row.row_number))
        except ValueError as error:
            raise LabelError(row.row_number, str(error)) from None
    if not numbered_periods:
        raise LabelError(0, f"no row is for a line of camera {context.camera.name}")
    numbered_periods.sort(key=lambda numbered_period: numbered_period[0][:3])
    for (earlier, earlier_row_number), (later, later_row_number) in pairwise(numbered_periods):
        if earlier.line == later.line and later.start < earlier.end:
            raise LabelError(
                later_row_number,
                f"its time overlaps that of row {earlier_row_number}, for the same line",
            )
    return [period for period, _ in numbered_periods]


def _resolve_line_name(cell: str, context: AlignmentContext) -> str | None:
    """Return the name of the line that `cell` refers to, or None if it is another camera's.

    `cell` may be `door`, `front.door`, `front.door:forward`, the name of a place whose only
    entrance is the line, or empty if the camera has one line.
    """
    camera, line_names = context.camera, context.line_names
    if not line_names:
        raise ValueError("the camera has no line: give --shapes, or draw one in the site file")
    lines_by_alias = {
        f"{prefix}{line_name}".lower(): line_name
        for prefix in (f"{camera.name}.", "")
        for line_name in line_names
    }
    for place in camera.places:
        if [entrance.camera for entrance in place.entrances] == [camera.name]:
            lines_by_alias.setdefault(place.name.lower(), place.entrances[0].line)
    alias = re.sub(r":(for|back)ward$", "", cell.lower())
    if cell in line_names or alias in lines_by_alias or (not alias and len(line_names) == 1):
        return cell if cell in line_names else lines_by_alias.get(alias, next(iter(line_names)))
    camera_names = {name.lower() for name in camera.owner.camera_names} if camera.owner else set()
    other_line_names = {
        entrance.line.lower()
        for place in camera.places
        for entrance in place.entrances
        if entrance.camera != camera.name
    }
    if alias.partition(".")[0] in camera_names - {camera.name.lower()} or alias in other_line_names:
        return None
    hint = format_suggestion(cell, line_names) or f"; there are {', '.join(line_names)}"
    raise ValueError(f"there is no line {cell!r}{hint}" if cell else f"it names no line{hint}")


def _get_direction_counts(row: ClickerRow, line_name: str, camera: Camera) -> tuple[float, float]:
    """Return the forward and backward counts of `row`, with NaN for a missing column.

    `in` and `out` columns are converted by the line's inward direction at `camera`.
    """
    counts = row.counts_by_direction
    if counts.get("in") or counts.get("out") or counts.keys() <= {"in", "out"}:
        if not (inward_direction := camera.inward_directions.get(line_name)):
            raise ValueError(
                f"no site file defines a single inward direction for line {line_name!r}: "
                "name the columns `forward` and `backward`"
            )
        counts = {
            inward_direction: counts.get("in", math.nan),
            OPPOSITE_DIRECTION[inward_direction]: counts.get("out", math.nan),
        }
    return counts.get("forward", math.nan), counts.get("backward", math.nan)


def _resolve_period(row: ClickerRow, context: AlignmentContext) -> PeriodBounds:
    """Return the only interpretation of the times of `row` that overlaps the footage."""
    candidates = {*_list_elapsed_periods(row, context), *_list_dated_periods(row, context)}
    if candidates and all(end_us <= start_us for start_us, end_us in candidates):
        raise ValueError(f"`to` must be after `from`, got {row.times[0]!r} to {row.times[1]!r}")
    matches = [
        (start_us, end_us)
        for start_us, end_us in candidates
        if any(
            max(start_us, origin_us) < min(end_us, origin_us + recording.duration_us)
            for origin_us, recording in zip(
                context.timeline_starts_us, context.recordings, strict=True
            )
        )
    ]
    if len(matches) > 1:
        raise ValueError("its times can be read in several ways: write them as YYYY-MM-DD HH:MM")
    if not matches:
        raise ValueError(
            "there is no footage at that time. Dates need dated footage and, with a site file, "
            "--from and --to; seconds need one recording, or a `source` column"
        )
    if matches[0][1] - matches[0][0] < MICROSECONDS_PER_SECOND:
        raise ValueError("it lasts under a second: write times of day with a colon, as 10:30")
    return matches[0]


def _list_elapsed_periods(row: ClickerRow, context: AlignmentContext) -> list[PeriodBounds]:
    """Return the periods that `row` may mean if its times are offsets into one recording."""
    start_seconds, end_seconds = (
        cells.parse_elapsed_seconds(time) if isinstance(time, str) else time for time in row.times
    )
    recording_extents = [
        (origin_us, recording.duration_us)
        for origin_us, recording in zip(context.timeline_starts_us, context.recordings, strict=True)
        if recording.source == row.source.removeprefix("./") or len(context.recordings) == 1
    ]
    if (
        start_seconds is None
        or end_seconds is None
        or (row.date and context.recordings[0].start is not None)
    ):
        return []
    return [
        (
            origin_us + round(start_seconds * MICROSECONDS_PER_SECOND),
            origin_us + min(round(end_seconds * MICROSECONDS_PER_SECOND), duration_us),
        )
        for origin_us, duration_us in recording_extents
        if end_seconds * MICROSECONDS_PER_SECOND <= duration_us + _MAX_OVERRUN_US
    ]


def _list_dated_periods(row: ClickerRow, context: AlignmentContext) -> list[PeriodBounds]:
    """Return the periods that `row` may mean if its times are datetimes or times of day.

    A time of day is on the row's date or, if it has none, on any day of the footage. A period is
    empty if no interpretation of its end is after its start.
    """
    (start_text, end_text), tzinfo = row.times, context.tzinfo
    if (
        not (isinstance(start_text, str) and isinstance(end_text, str))
        or context.recordings[0].start is None
    ):
        return []
    date_range = (
        to_local_date(context.timeline_starts_us[0], tzinfo),
        to_local_date(context.recordings[-1].end, tzinfo),
    )
    start_dates = [row.date] if row.date else list(map(str, iter_days(*date_range)))

    def parse_candidates(text: str, dates: Sequence[str]) -> list[datetime]:
        if not _TIME_OF_DAY_PATTERN.fullmatch(text):
            return list(cells.parse_datetime_candidates(text))
        text = re.sub(r"^24:", "00:", text)
        try:
            return [
                candidate
                for date in dates
                for candidate in cells.parse_datetime_candidates(f"{date} {text}")
            ]
        except ValueError:
            if row.date:
                raise
            return []

    periods = []
    for start in parse_candidates(start_text, start_dates):
        ends = parse_candidates(end_text, [str(start.date())])
        if _TIME_OF_DAY_PATTERN.fullmatch(end_text):  # the period may run past midnight
            ends = [
                end + ONE_DAY if end.hour < 6 and end.time() <= start.time() else end
                for end in ends
            ]
        start_us = to_timestamp_us(start, tzinfo)
        ends_us = sorted(to_timestamp_us(end, tzinfo) for end in ends)
        periods += [(start_us, next((end_us for end_us in ends_us if end_us > start_us), start_us))]
    return periods
