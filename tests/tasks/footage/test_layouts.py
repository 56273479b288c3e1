"""Parsing start times from paths, with named layouts, custom patterns and the generic layout."""

from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countcore.errors import InputError
from tasks.footage.layouts import match_layout, parse_layout
from tasks.timestamps import to_datetime

LONDON = ZoneInfo("Europe/London")
NEW_YORK = ZoneInfo("America/New_York")
UTC = ZoneInfo("UTC")


def parse_utc_starts(layout, path):
    """Return the candidate starts of `path` from a London camera as UTC, or None if no match."""
    match = match_layout(parse_layout(layout), path, LONDON)
    return match and [
        f"{to_datetime(start_us, UTC):%Y-%m-%d %H:%M:%S}" for start_us in match.candidate_starts_us
    ]


def parse_local_start(path, layout="generic"):
    """Return the first candidate start of `path` as New York time, or None if there is no match."""
    match = match_layout(parse_layout(layout), path, NEW_YORK)
    return match and f"{to_datetime(match.candidate_starts_us[0], NEW_YORK):%Y-%m-%d %H:%M:%S}"


@pytest.mark.parametrize(
    ("layout", "path"),
    [
        ("frigate", "/nas/2026-07-01/13/gate/05.09.mp4"),
        ("Dahua", "/nas/2026-07-01/001/dav/14/14.05.09-14.20.00[R][0@0][0].dav"),
        ("reolink", "/nas/2026/07/01/Front Door_00_20260701140509.mp4"),
        ("reolink", "/nas/RecM02_DST20260701_140509_140600_6D28808_1A468F9.mp4"),
        ("Blue Iris", "/nas/gate.20260701_130509Z.mp4"),
        ("generic", "cam 2026-07-01 14.05.09.MP4"),
        ("generic", "VID_20260701_140509.mp4"),
        ("generic", "ch1_20260701140509_20260701150000.mp4"),
        ("generic", "2026-07-01T15:05:09+02:00.mkv"),
        ("generic", "20260701T130509Z.mkv"),
        ("generic", "Recording 2026-07-01 at 2.05.09 PM.mov"),
        ("generic", "2026/07/01/14-05-09.mp4"),
        ("generic", "gate-1782911109.mp4"),
        ("generic", "1782911109000.ts"),
        ("%d.%m.%y/[cam]*_%Hh%Mm%S.avi", "/nas/01.07.26/[cam]3_14h05m09.avi"),
    ],
)
def test_path_parses_to_utc_start(layout, path):
    assert parse_utc_starts(layout, path) == ["2026-07-01 13:05:09"]


@pytest.mark.parametrize(
    ("layout", "path"),
    [
        ("unifi", "Gate - 12-30-2026, 11.21.12pm.mp4"),
        ("unifi", "G4 Pro 12-31-2026, 05.21.12 GMT+1 - 12-31-2026, 05.22.00 GMT+1.mp4"),
        ("unifi", "Gate 1a2b - 2026-12-30 - 22.21.12-0600.mp4"),
        ("zoneminder", "1/26/12/30/23/21/12/2735-video.mp4"),
        ("viseron", "segments/gate/1798690872.m4s"),
        ("dahua", "CAM/2026-12-30/23.21.12-23.25.00[M][0@0][0].dav"),
        ("dahua", "CAM/2026-12-30/10/23.21.12-23.25.00[M][0@0][0].dav"),
        ("dahua", "2026-12-30/001/dav/23/23.21.12-23.25.00[M][0@0][0].dav"),
        ("dahua", "NVR_ch1_main_20261230232112_20261231000000.dav"),
        ("blueiris", "202612/gate.20261230_232112.mp4"),
        ("blueiris", "gate/gate.20261231_042112Z_1.mp4"),
        ("blueiris", "20261231_042112Z.gate.mp4"),
        ("blueiris", "Gate 2026-12-30 11.21.12 PM.mp4"),
        ("%-d.%-m.%y/* %-I.%M.%S %p.mp4", None),
        ("generic", "2026Y12M30D23H/21M12S60.mp4"),
        ("generic", "gate_2026y12m30d_23h21m12s.mp4"),
        ("generic", "2026年12月30日23時21分12秒.mp4"),
        ("generic", "2026/12/30/23/21/12.mp4"),
        ("generic", "2026-12/30/23-21-12.mp4"),
        ("generic", "202612/30/gate/cam_232112.mp4"),
        ("generic", "2026-12-30/gate/11.21.12 p.m..mp4"),
        ("generic", "2026123023/21M12S_1798690872.mp4"),
        ("generic", "30.12.2026 23.21.12.mp4"),
        ("generic", "gate 30-12-2026_23-21-12.mp4"),
        ("generic", "20261230PM/Gate-20261230-232112-1798690872123-1.mp4"),
        ("generic", "2026-12-30_23-21-12-764415.mp4"),
    ],
)
def test_recorder_path_parses_with_its_layout_and_with_generic_layout(layout, path):
    # `path` is None for the custom pattern, whose example is not tried with the generic layout.
    expected = "2026-12-30 23:21:12"
    assert parse_local_start(path or "30.12.26/gate 11.21.12 PM.mp4", layout) == expected
    assert not path or parse_local_start(path) == expected


@given(st.datetimes(), st.sampled_from(["%m-%d-%Y, %I.%M.%S%p", "%Y-%m-%d %I-%M-%S %p"]))
def test_twelve_hour_time_parses_at_every_hour(start_time, time_format):
    start_time = start_time.replace(year=2026, month=7, day=min(start_time.day, 28))
    path = f"Gate - {start_time:{time_format}}.mp4"
    assert parse_local_start(path) == f"{start_time:%Y-%m-%d %H:%M:%S}"


def test_repeated_hour_is_resolved_by_dst_marker():
    summer_starts = parse_utc_starts("reolink", "/RecM02_DST20261025_013000_013100_0.mp4")
    winter_starts = parse_utc_starts("reolink", "/RecM02_20261025_013000_013100_0.mp4")
    assert summer_starts == ["2026-10-25 00:30:00"]
    assert winter_starts == ["2026-10-25 01:30:00"]


@pytest.mark.parametrize("path", ["13-57.mp4", "IMG_20261301_140509.mp4", "clip-2026-07-01.mp4"])
def test_incomplete_or_invalid_timestamp_does_not_match(path):
    assert parse_utc_starts("generic", path) is None


@pytest.mark.parametrize(
    "path",
    [
        "2026123023.mp4",
        "gate_20261230_23.mp4",
        "1234567890.mp4",
        "SN1798690872.mp4",
        "event-1598690872.mp4",
        "a3f1798690872c.mp4",
        "2026-12-30_1440p.mp4",
        "2026-12-30_1920x1080.mp4",
        "1/2026-12-30/1235/1235-video.mp4",
        "2026-12-30/gate/13-57.mp4",
        "01-02-2027 10-00-00.mp4",
    ],
)
def test_unrelated_or_ambiguous_digits_are_not_parsed_as_start(path):
    assert parse_local_start(path) is None


@pytest.mark.parametrize(
    ("layout", "expected_message"),
    [("frigat", "unknown layout"), ("%Y/%q", "%q"), ("%H%M.mp4", "needs %Y")],
)
def test_invalid_layout_is_rejected(layout, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_layout(layout)


def test_twelve_hour_pattern_requires_am_pm_code():
    with pytest.raises(InputError, match="%I and %p"):
        parse_layout("%Y%m%d_%I%M.mp4")
