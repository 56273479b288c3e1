"""Set-up and nightly runs of a site, for the tests of its alerts and notifications."""

from datetime import timedelta

import flows
from tests.support.site_fixture import NOON, TODAY
from tests.support.synthetic_days import make_line_series, make_pulse, publish_synthetic_days

YESTERDAY = (TODAY - timedelta(1)).date()
LINE_TOML = "lines.door = [[400, 0], [400, 432]]"


def format_place_toml(hours_toml="'09:00-17:00'"):
    return f"places.shop = {{entrances = ['gate.door:forward'], hours = {hours_toml}}}"


def collect_nightly_problems(site):
    """Run `nightly` and return its problems, whether or not they fail the run."""
    try:
        return site.run_nightly().problems
    except flows.RunFailedError as error:
        return error.result.problems


def publish_history(site, is_dark_at, days=(YESTERDAY,)):
    """Count a recording from 20 days before `NOON`, then publish `days` with 60 visitors each."""
    recording_start = NOON - timedelta(20)
    site.add_recordings(0, start=recording_start)
    site.run_nightly(first=recording_start.date(), last=recording_start.date())
    series = make_line_series(make_pulse("10:00", "11:00"), make_pulse("10:30", "11:30"))
    publish_synthetic_days(site.store, "gate", "UTC", list(days), series, is_dark_at=is_dark_at)
