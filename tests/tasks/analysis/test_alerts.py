"""The health alerts that `nightly` and `status` report as problems."""

from datetime import timedelta

import flows
from tests.support.alert_site import (
    LINE_TOML,
    YESTERDAY,
    collect_nightly_problems,
    format_place_toml,
    publish_history,
)
from tests.support.site_fixture import NOON, encode_video_segment, write_recording
from tests.support.synthetic_days import make_pulse


def test_coverage_alert_of_nightly_and_status_is_relative_to_opening_hours(site_fixture):
    publish_history(site_fixture, make_pulse("12:00", "16:00"))
    site_fixture.write_site_file("lookback_days = 1", LINE_TOML, min_coverage=0.8)
    assert collect_nightly_problems(site_fixture) == []

    root_toml = f"lookback_days = 1\n{format_place_toml()}"
    site_fixture.write_site_file(root_toml, LINE_TOML, min_coverage=0.8)
    (problem,) = collect_nightly_problems(site_fixture)
    assert f"{YESTERDAY} is 50% of the opening hours" in problem
    assert "240 minutes from 12:00" in problem
    status = flows.status(site_fixture.site_file)
    assert status.table.rows[0][1] == "low coverage"
    assert status.problems == [problem]


def test_outage_outside_opening_hours_raises_no_alert(site_fixture):
    last_open_day = YESTERDAY - timedelta(3)
    publish_history(site_fixture, make_pulse("17:00", "24:00"), [last_open_day])
    place_toml = format_place_toml(f"{{{last_open_day:%a} = '09:00-17:00'}}")
    site_fixture.write_site_file(f"lookback_days = 4\n{place_toml}", LINE_TOML, min_coverage=0.9)
    assert collect_nightly_problems(site_fixture) == []
    status_row = flows.status(site_fixture.site_file).table.rows[0]
    assert (status_row[1], status_row[-1]) == ("ok", "100%")


def test_alerts_are_grouped_by_kind_and_list_every_view_change(site_fixture):
    site_fixture.write_site_file(min_coverage=0.5)
    first_change = NOON - timedelta(days=1, hours=2)
    second_change = NOON + timedelta(hours=3)
    site_fixture.add_recordings(0, start=NOON - timedelta(5))
    site_fixture.add_recordings(0, 1, start=first_change, background_seed=5)
    site_fixture.add_recordings(0, 1, start=second_change, background_seed=3)
    truncated_video = encode_video_segment(0)[:99]
    for minute in range(5):
        path = site_fixture.get_recording_path(NOON - timedelta(4, minutes=minute))
        write_recording(path, truncated_video)

    view_alert, coverage_alert, failure_alert = collect_nightly_problems(site_fixture)
    expected_text = f"changed at {first_change:%F %H:%M}, and again at {second_change:%F %H:%M}."
    assert expected_text in view_alert
    assert "as on 4 more since" in coverage_alert
    assert "5 faulty recordings are in the `failures` table" in failure_alert
    assert site_fixture.query_single_row("SELECT count(*) FROM failures") == 5
