"""Health alerts for a camera over several days: one message of each kind, with its remedy.

Every `health_records` parameter is in order of day.
"""

from collections.abc import Sequence
from datetime import datetime

from countcore.vision import thumbnail
from countcore.vision.frame_quality import Quality
from countcore.vision.points import THUMBNAIL_COLUMN
from tasks.analysis.health import DayHealth, iter_day_health_reversed
from tasks.config.camera import Camera
from tasks.formatting import format_days
from tasks.pipeline.result import summarise_messages
from tasks.rollups.coverage import select_low_coverage_days
from tasks.store.intermediates import get_points_url
from tasks.store.manifest_loading import load_manifest
from tasks.store.store import CameraStore, read_table_or_none
from tasks.store.tables import ASSUMED_FLAG
from tasks.timestamps import to_datetime, to_timestamp_us

UNRELIABLE_REMEDY = (
    "Run `peoplecount calibrate` with a detector or with --labels, and recount with its weights."
)
"""The sentence that tells the user how to replace unreliable counts."""

_MIN_VIEW_CHANGE_MINUTES = 30  # A patrolling pan-tilt camera leaves its view for less.


def describe_low_coverage(health_records: Sequence[DayHealth], camera: Camera) -> list[str]:
    """Return one alert if any day cannot reach `camera.min_coverage`, and else none.

    The alert describes the last such day and counts the others.
    """
    record_by_day = {record.day: record for record in health_records}
    low_days = select_low_coverage_days(
        {day: record.coverage for day, record in record_by_day.items()}, camera
    )
    if not low_days:
        return []
    *earlier_days, last_day = low_days
    last_record, coverage = record_by_day[last_day], low_days[last_day]
    gap_start, gap_minutes = last_record.find_longest_gap()
    hours_text = "" if all(last_record.is_open) else " of the opening hours"
    hours_text += " so far" if last_record.coverage.pending_seconds else ""
    earlier_text = (
        f", as on {len(earlier_days)} more since {earlier_days[0]}" if earlier_days else ""
    )
    gap_text = (
        f" The longest gap is {gap_minutes} minutes from {gap_start:%H:%M}." if gap_minutes else ""
    )
    fault_flags = ", ".join(flag for flag in last_record.all_flags if flag != ASSUMED_FLAG)
    flags_text = f" Frames were marked {fault_flags}." if fault_flags else ""
    return [
        f"coverage on {last_record.day} is {coverage:.0%}{hours_text}, under its minimum of "
        f"{camera.min_coverage:.0%}{earlier_text}.{gap_text}{flags_text} Check the camera and the "
        "recorder, or lower min_coverage."
    ]


def describe_unreliable_counts(health_records: Sequence[DayHealth]) -> list[str]:
    """Return one alert if any day was counted with unreliable weights, and else none."""
    days = [record.day for record in health_records if record.is_unreliable]
    if not days:
        return []
    return [
        f"its counts of {format_days(days)} are unreliable, and are withheld: its calibration "
        f"cannot be trusted. {UNRELIABLE_REMEDY}"
    ]


def find_displacement_time(
    store: CameraStore, camera: Camera, health_records: Sequence[DayHealth]
) -> datetime | None:
    """Return when `camera` left its calibrated view, or None unless it is still displaced.

    If none of `health_records` has a counted frame, the search continues in the stored days.
    """
    displaced_at = None
    for record in reversed(health_records):
        displaced_at = record.find_displacement_start() or displaced_at
        if record.last_counted_time:
            return displaced_at
    if displaced_at is None:
        return None
    for record in iter_day_health_reversed(store, camera):
        displaced_at = record.find_displacement_start() or displaced_at
        if record.last_counted_time and record.day < health_records[0].day:
            break
    return displaced_at


def describe_displacements(
    store: CameraStore, health_records: Sequence[DayHealth], displaced_at: datetime
) -> str:
    """Return the alert for a view change at `displaced_at`, with the first few later changes."""
    later_clauses = (
        f", and again at {later_time:%Y-%m-%d %H:%M}"
        for later_time in _find_later_displacements(store, health_records, displaced_at)
    )
    return (
        f"the view changed at {displaced_at:%Y-%m-%d %H:%M}{''.join(later_clauses)}. Turn the "
        "camera back; or calibrate, add a view from that time to the site file, and run "
        "`peoplecount recount`."
    )


def describe_temporary_view_changes(
    health_records: Sequence[DayHealth], before: datetime
) -> list[str]:
    """Return one alert for the long view changes that began before `before`, or none."""
    messages = [
        f"it showed another view for {duration_minutes} minutes from {start:%Y-%m-%d %H:%M}"
        for record in health_records
        for start, duration_minutes in record.find_view_changes()
        if duration_minutes >= _MIN_VIEW_CHANGE_MINUTES and start < before
    ]
    return [
        f"{summary}. Check its mount."
        for summary in summarise_messages(messages, "long times away")
    ]


def _find_later_displacements(
    store: CameraStore,
    health_records: Sequence[DayHealth],
    displaced_at: datetime,
    max_count: int = 4,
) -> list[datetime]:
    """Return the first `max_count` times after `displaced_at` at which the view changed again.

    All frames after a displacement have the same quality flag, so this compares the background
    thumbnails of consecutive segments.
    """
    start_us = to_timestamp_us(displaced_at, store.tzinfo)
    previous_thumbnail = b""
    displacement_times = []
    manifests = (
        load_manifest(store, record.day)
        for record in health_records
        if record.day >= displaced_at.date()
    )
    segments = (
        segment
        for manifest in manifests
        for segment in manifest.segments
        if segment.start >= start_us
    )
    for segment in sorted(segments, key=lambda segment: segment.start):
        frames = segment.points_file and read_table_or_none(
            get_points_url(store, segment.points_file), [THUMBNAIL_COLUMN]
        )
        if frames and not thumbnail.is_featureless(
            current_thumbnail := frames[THUMBNAIL_COLUMN][-1].as_py()
        ):
            if (
                previous_thumbnail
                and thumbnail.compare_thumbnails(previous_thumbnail, current_thumbnail)
                == Quality.MOVED
            ):
                displacement_times.append(to_datetime(segment.start, store.tzinfo))
            previous_thumbnail = current_thumbnail
    return displacement_times[:max_count]
