"""Choosing a recording's start in the hour that repeats when summer time ends."""

from zoneinfo import ZoneInfo

from tasks.footage.layouts import match_layout, parse_layout
from tasks.footage.recording import Recording
from tasks.footage.start_times import assign_start_times
from tasks.timestamps import to_datetime

LONDON = ZoneInfo("Europe/London")
UTC = ZoneInfo("UTC")


def assign_utc_starts(mtime_seconds_by_name):
    """Return the UTC start of each 30-minute recording on the day that London's summer time ends.

    Each name in `mtime_seconds_by_name` is a local time, as HHMMSS.
    """
    layout = parse_layout("generic")
    probed_recordings = [
        (
            Recording(name, name, 1, mtime_seconds, duration_us=1800 * 10**6),
            match_layout(layout, f"20261025_{name}.mp4", LONDON).candidate_starts_us,
        )
        for name, mtime_seconds in mtime_seconds_by_name.items()
    ]
    return {
        recording.source: f"{to_datetime(recording.start, UTC):%H:%M}"
        for recording in assign_start_times(probed_recordings)
    }


def test_repeated_hour_is_resolved_by_mtime():
    assert assign_utc_starts({"011000": 1792892400}) == {"011000": "01:10"}


def test_repeated_hour_is_resolved_by_overlap_when_mtime_is_uninformative():
    names = ("004000", "011000", "014000", "011001", "014001")
    assert assign_utc_starts(dict.fromkeys(names, 5)) == {
        "004000": "23:40",
        "011000": "00:10",
        "014000": "00:40",
        "011001": "01:10",
        "014001": "01:40",
    }
