"""Imputation of zero counts for the gaps between a motion-triggered camera's recordings."""

import shutil
from datetime import timedelta

import pytest

import flows
from tests.support.site_fixture import NOON, TODAY, SiteFixture, write_recording

pytestmark = pytest.mark.usefixtures("without_reports")

HOUR = timedelta(hours=1)
MOTION_CAMERA_TOML = """records = "Motion"
zones.all = [[0, 0], [1, 0], [1, 1], [0, 1]]
lines.door = [[0.5, 0], [0.5, 1]]
"""
COVERED_HOURS_SQL = f"""SELECT hour(local_time) AS hour, people_mean, person_seconds FROM hourly
    WHERE date = '{NOON:%F}' AND coverage = 1 ORDER BY 1"""


@pytest.fixture
def site(tmp_path, weights_file):
    """Return a site with recordings that start at 12:05, 12:25 and 14:05."""
    site = SiteFixture(tmp_path, weights_file)
    for segment_index, offset_minutes in enumerate((5, 25, 125)):
        site.add_recordings(segment_index, start=NOON + timedelta(minutes=offset_minutes))
    return site


def query_covered_hours(site):
    return [row["hour"] for row in site.query_rows(COVERED_HOURS_SQL)]


def test_gaps_are_imputed_as_zero_and_flagged_as_assumed(site):
    site.write_site_file(camera_toml=MOTION_CAMERA_TOML)
    assert site.run_nightly().warnings == []
    hour_12, hour_13, hour_14 = site.query_rows(COVERED_HOURS_SQL)
    assert hour_12["people_mean"] == pytest.approx(hour_12["person_seconds"] / 3600)
    assert hour_12["people_mean"] > 0
    assert hour_13["people_mean"] == 0
    assert hour_14["hour"] == 14

    gap_filter = f"WHERE time = '{NOON + HOUR}'"
    summary = site.query_single_row(f"SELECT flags, people_peak FROM summary {gap_filter}")
    assert summary == ("assumed", 0)
    crossings_sql = f"SELECT forward, observed_seconds FROM crossings {gap_filter}"
    assert site.query_single_row(crossings_sql) == (0, 60)
    assert site.query_single_row(f"SELECT people_mean FROM zone_summary {gap_filter}") == 0
    assert site.query_single_row("SELECT sum(assumed_minutes) FROM daily") == 180

    totals_sql = "SELECT sum(observed_seconds), sum(person_seconds), sum(entries) FROM zone_daily"
    totals_before = site.query_single_row(totals_sql)
    for directory_name in ("ledger", "series"):
        shutil.rmtree(site.store / directory_name)
    site.run_nightly()
    assert site.query_single_row(totals_sql) == pytest.approx(totals_before, abs=0.01)


def test_without_records_key_nightly_warns_and_imputes_nothing(site):
    (warning,) = site.run_nightly().warnings
    assert 'records = "motion"' in warning
    assert query_covered_hours(site) == []


def test_gap_is_imputed_across_midnight_but_not_beyond_maximum_length(site):
    site.write_site_file(camera_toml=f"{MOTION_CAMERA_TOML}longest_silence_hours = 1")
    site.run_nightly()
    assert query_covered_hours(site) == [12, 14]

    site.write_site_file(camera_toml=MOTION_CAMERA_TOML)
    site.add_recordings(3, start=NOON + 20 * HOUR)
    site.run_nightly(first=NOON.date(), last=NOON.date())
    assert query_covered_hours(site) == list(range(12, 24))


def test_imputed_trailing_gap_is_restated_as_missing_once_it_exceeds_maximum_length(site):
    site.write_site_file(camera_toml=f"{MOTION_CAMERA_TOML}longest_silence_hours = 100")
    site.run_nightly()
    yesterday_filter = f"WHERE date = '{TODAY - 24 * HOUR:%F}'"
    line_sql = f"SELECT forward, coverage FROM line_daily {yesterday_filter}"
    assert site.query_single_row(line_sql) == (0, 1)
    flows.recount(site.site_file)
    assert site.query_single_row(f"SELECT coverage FROM daily {yesterday_filter}") == 1

    site.write_site_file(camera_toml=MOTION_CAMERA_TOML)
    restatements = site.run_nightly().cameras[0].restatements
    reasons = {restatement.reason for _, restatement in restatements}
    assert reasons == {"a silence is no longer assumed to be empty"}
    assert site.query_single_row(f"SELECT people_mean FROM daily {yesterday_filter}") is None


def test_unreadable_or_withdrawn_recording_is_not_imputed_as_zero(site):
    site.write_site_file(camera_toml=MOTION_CAMERA_TOML)
    write_recording(site.get_recording_path(NOON + HOUR), b"broken")
    with pytest.raises(flows.RunFailedError):
        site.run_nightly()
    assert query_covered_hours(site) == [12, 14]

    flows.withdraw(site.site_file, camera="gate", first=NOON, last=NOON + HOUR / 60, reason="test")
    summary = site.query_single_row(f"SELECT flags, people_mean FROM summary WHERE time = '{NOON}'")
    assert summary == ("withdrawn", None)
