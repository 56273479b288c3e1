"""Listing a camera's files for a period, and detecting those that are still being written."""

import time
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision.background import SAMPLE_MARGIN_AFTER_US, SAMPLE_MARGIN_BEFORE_US
from tasks import files
from tasks.config.camera import Camera
from tasks.footage.listing import ListedRecording, list_footage
from tasks.footage.recording import Recording
from tasks.timestamps import ONE_DAY, DateRange, get_day_bounds

# A file modified more recently than this may be unfinished.
_MAX_UNFINISHED_AGE_SECONDS = 120
# A file that is being written grows within this time.
_GROWTH_CHECK_DELAY_SECONDS = 2
# Footage that ends more recently than this may be in a file that the recorder still has open.
_MAX_LIVE_AGE_SECONDS = 3 * 3600
# Limits the recordings that start before a period and are kept because they may extend into it.
_MAX_PRECEDING_RECORDINGS = 50


@dataclass(frozen=True)
class CameraListing:
    """The unprobed recordings in all footage locations of a camera."""

    period_recordings: list[ListedRecording]
    """The recordings that may overlap the period or its margins, or whose path has no time."""
    problems: list[str]
    """A message for each listing error, and for each missing or empty location of a live camera."""
    skipped_file_messages: list[str]
    """A message for each file that was skipped."""
    is_complete: bool
    """Whether every footage location could be listed."""
    all_recordings: list[ListedRecording]
    """Every listed recording, including those outside the period."""


def list_camera_footage(
    camera: Camera, tzinfo: ZoneInfo, period: DateRange | None
) -> CameraListing:
    """List `camera`'s recordings for `period`, or all of them if None, without opening any."""
    listed_by_url: dict[str, ListedRecording] = {}
    problems = []
    skipped_file_messages = []
    # `list_footage` adds one day of margin itself.
    margin = max(camera.max_gap_days - 1, 0) * ONE_DAY
    for location in camera.footage_locations:
        listing = list_footage(
            location, tzinfo, period and (period[0] - margin, period[1] + margin)
        )
        if listing:
            listed_by_url |= {listed[0].url: listed for listed in listing.recordings}
            skipped_file_messages += listing.skipped_file_messages
            problems += listing.errors
        if camera.is_live and not (
            listing and (listing.recordings or files.list_directory(location.url))
        ):
            problems.append(
                f"{location.url} is missing or empty. Is its share mounted? If it is no longer "
                "used, take it out of the site file."
            )
    all_recordings = list(listed_by_url.values())
    period_recordings = (
        _filter_by_period(all_recordings, tzinfo, period) if period else all_recordings
    )
    return CameraListing(
        period_recordings, problems, skipped_file_messages, not problems, all_recordings
    )


def find_unfinished_recordings(probed_recordings: list[ListedRecording]) -> list[Recording]:
    """Return the recently modified recordings that are live, growing, unreadable or truncated.

    This sleeps for up to `_GROWTH_CHECK_DELAY_SECONDS`, so that growth can be observed.
    """
    now_seconds = time.time()
    recent_recordings = [
        (recording, starts_us)
        for recording, starts_us in probed_recordings
        if now_seconds - recording.mtime_seconds < _MAX_UNFINISHED_AGE_SECONDS
    ]
    min_age_seconds = min(
        (now_seconds - recording.mtime_seconds for recording, _ in recent_recordings),
        default=_GROWTH_CHECK_DELAY_SECONDS,
    )
    time.sleep(
        _GROWTH_CHECK_DELAY_SECONDS - min(max(min_age_seconds, 0), _GROWTH_CHECK_DELAY_SECONDS)
    )
    unfinished_recordings = []
    for recording, starts_us in recent_recordings:
        start_us = max(starts_us, default=recording.creation_time_us or 0)
        end_seconds = (start_us + recording.duration_us) / MICROSECONDS_PER_SECOND
        is_live = now_seconds - end_seconds < _MAX_LIVE_AGE_SECONDS
        entry = files.stat_file(recording.url)
        is_growing = not entry or (
            not recording.is_image_sequence and entry.size_bytes != recording.size_bytes
        )
        if is_live or is_growing or recording.failure_message or recording.truncation_message:
            unfinished_recordings.append(recording)
    return unfinished_recordings


def _filter_by_period(
    listed_recordings: list[ListedRecording], tzinfo: ZoneInfo, period: DateRange
) -> list[ListedRecording]:
    """Return the recordings that may overlap `period` or its margins, or have no start in the path.

    Durations are not known yet, so the last recordings of the previous day are kept too.
    """
    period_start_us = get_day_bounds(period[0], tzinfo)[0]
    period_end_us = get_day_bounds(period[1], tzinfo)[1]
    preceding_starts_us = sorted(
        starts_us[0]
        for _, starts_us in listed_recordings
        if starts_us and starts_us[0] <= period_start_us - SAMPLE_MARGIN_BEFORE_US
    )
    min_start_us = max(
        [
            *preceding_starts_us[-_MAX_PRECEDING_RECORDINGS:][:1],
            get_day_bounds(period[0] - ONE_DAY, tzinfo)[0],
        ]
    )
    return [
        (recording, starts_us)
        for recording, starts_us in listed_recordings
        if not starts_us or min_start_us <= starts_us[0] < period_end_us + SAMPLE_MARGIN_AFTER_US
    ]
