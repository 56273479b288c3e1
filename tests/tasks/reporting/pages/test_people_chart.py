"""The chart of people over time, whose curve must break wherever there is no footage."""

import re
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flows
from countcore.time_units import MINUTE_US
from tasks.reporting.pages.shared_sections import PeopleSeries, build_dated_people_chart
from tests.support.site_fixture import NOON, encode_video_segment, write_recording


def parse_x_ranges(path_data):
    """Return the first and last x, in per cent, of each polyline or dot in the SVG `path_data`."""
    polylines = (re.findall(r"([\d.]+),", polyline) for polyline in path_data.split("M")[1:])
    return sorted((float(x_values[0]), float(x_values[-1])) for x_values in polylines)


@given(st.lists(st.tuples(st.integers(1, 3000), st.integers(30, 3000)), min_size=1, max_size=6))
def test_curve_has_one_piece_for_each_run_of_minutes(run_and_gap_minutes):
    has_footage = np.concatenate([np.arange(run + gap) < run for run, gap in run_and_gap_minutes])
    minutes = np.flatnonzero(has_footage)
    series = PeopleSeries("people", minutes * MINUTE_US, 60, np.ones(len(minutes)))
    chart = build_dated_people_chart([series], (0, len(has_footage) * MINUTE_US), ZoneInfo("UTC"))
    run_bounds = np.flatnonzero(np.diff(has_footage, prepend=False)).reshape(-1, 2) - [0, 1]
    x_ranges = parse_x_ranges("".join(path_data for _, path_data in chart.paths))
    assert np.array(x_ranges) == pytest.approx(100 * run_bounds / len(has_footage), abs=0.1)


def test_series_without_counts_draws_nothing():
    series = PeopleSeries("people", np.arange(3), 1, np.full(3, np.nan))
    assert build_dated_people_chart([series], (0, 3), ZoneInfo("UTC")).paths == [("c0", "")]


@pytest.mark.parametrize(
    "write_page",
    [
        lambda: flows.count("clips", weights="a.json", timezone="UTC").pages[0],
        lambda: flows.evaluate("clips", weights=["a.json", "b.json"], timezone="UTC").report,
    ],
    ids=["count", "evaluate"],
)
def test_page_does_not_join_recordings_of_different_days(site_fixture, write_page):
    for day_offset in (0, 2, 4):
        start = NOON - timedelta(days=day_offset)
        write_recording(Path(f"clips/{start:%Y%m%d_%H%M%S}.mp4"), encode_video_segment(0))
    html = Path(write_page()).read_text()
    path_data = "".join(re.findall(r'<path class="(?:c0|main)(?: dots)?" d="([^"]*)"', html))
    expected_ranges = [(0, 0), (50, 50), (100, 100)]
    assert np.array(parse_x_ranges(path_data)) == pytest.approx(np.array(expected_ranges), abs=0.1)
