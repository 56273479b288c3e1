"""Reporting recordings that were written in a period but whose path gives a time outside it."""

import time
from collections.abc import Sequence

from countcore.time_units import HOUR_US, MICROSECONDS_PER_SECOND
from tasks.footage.indexing import MAX_CLOCK_RESET_YEAR
from tasks.footage.listing import ListedRecording
from tasks.pipeline.result import StageResult, summarise_messages
from tasks.store.catalog import read_catalog
from tasks.store.store import CameraStore
from tasks.timestamps import DateRange, get_day_bounds, to_datetime, to_local_date

_DAY_US = 24 * HOUR_US
_YEAR_US = 365 * _DAY_US
# A file written later than this after its start is from an archive, not from a delayed upload.
_MAX_UPLOAD_DELAY_US = 14 * _DAY_US


def report_misdated_recordings(
    store: CameraStore, listed_recordings: Sequence[ListedRecording], period: DateRange
) -> StageResult:
    """Return messages for the files modified in `period` whose path suggests a clock reset.

    A start more than a day in the future, or no later than `MAX_CLOCK_RESET_YEAR`, is a problem.
    So is an uncounted start over a year before the modification time, unless footage of the months
    between was written too: then an archive was copied, and the message is only a note.
    """
    tzinfo = store.tzinfo
    tomorrow_us = time.time() * MICROSECONDS_PER_SECOND + _DAY_US
    period_start_us = get_day_bounds(period[0], tzinfo)[0]
    period_end_us = get_day_bounds(period[1], tzinfo)[1]
    # Each key is a recording's (source, start_us).
    mtime_us_by_key = {
        (recording.source, starts_us[0]): round(recording.mtime_seconds * MICROSECONDS_PER_SECOND)
        for recording, starts_us in listed_recordings
        if starts_us
        and period_start_us <= recording.mtime_seconds * MICROSECONDS_PER_SECOND < period_end_us
        and not period_start_us <= starts_us[0] < period_end_us
    }
    delay_us_by_key = {key: mtime_us - key[1] for key, mtime_us in mtime_us_by_key.items()}
    impossible_keys = {
        key
        for key in mtime_us_by_key
        if key[1] > tomorrow_us or to_local_date(key[1], tzinfo).year <= MAX_CLOCK_RESET_YEAR
    }
    old_keys = {
        key for key, delay_us in delay_us_by_key.items() if delay_us > _YEAR_US
    } - impossible_keys
    old_days = {to_local_date(start_us, tzinfo) for _, start_us in old_keys}
    catalog = read_catalog(store, old_days & {*store.list_days("summary")})
    old_keys -= {(recording.source, recording.start) for recording in catalog}

    def format_messages(keys: set[tuple[str, int]]) -> list[str]:
        messages = [
            f"{source} was written at "
            f"{to_datetime(mtime_us_by_key[source, start_us], tzinfo):%Y-%m-%d %H:%M} "
            f"but is named {to_datetime(start_us, tzinfo):%Y-%m-%d %H:%M}"
            for source, start_us in sorted(keys)
        ]
        return summarise_messages(messages, "recordings are not counted")

    reset_remedy = "Set the clock, and rename those files to their true times."
    backfill_remedy = "If the names are right, count them with --from."
    problems = [
        f"the recorder's clock was reset: {message}. {reset_remedy}"
        for message in format_messages(impossible_keys)
    ]
    if any(_MAX_UPLOAD_DELAY_US < delay_us <= _YEAR_US for delay_us in delay_us_by_key.values()):
        return StageResult(
            problems, [f"{message}. {backfill_remedy}" for message in format_messages(old_keys)]
        )
    suspected_problems = [
        f"was the recorder's clock reset? {message}. {reset_remedy} {backfill_remedy}"
        for message in format_messages(old_keys)
    ]
    return StageResult([*problems, *suspected_problems])
