"""The dating of opening hours that are changed on the set-up page."""

import tomllib
from datetime import timedelta

import pytest

from tasks.config.site import Site
from tasks.setup.site_session import SiteEditSession
from tests.support.inline import patch_flows_inline
from tests.support.setup.session_edits import edit_state
from tests.support.setup.site_tab import CAMERA_TOML
from tests.support.site_fixture import TODAY

DATED_HOURS_TOML = """hours = "10:00-17:00"
hours_from = { "2026/3/1" = { Mon-Sun = "9am-5pm" }, 2999-01-01 = "00:00-24:00" }
hours_on = { 2026-12-24 = "10:00-14:00", 2026-12-26 = "closed" }
"""


def set_daily_hours(session, text):
    hours = dict.fromkeys(("mon", "tue", "wed", "thu", "fri", "sat", "sun"), text) if text else {}
    edit_state(session, lambda state: state["places"]["shop"].update(hours=hours))
    return Site(session.url).places[0].hours


@pytest.fixture
def session(site_fixture):
    site_fixture.write_site_file(camera_toml=CAMERA_TOML + DATED_HOURS_TOML)
    return SiteEditSession(site_fixture.site_file)


def test_hours_are_dated_from_today_once_the_place_is_counted(site_fixture):
    site_fixture.write_site_file(camera_toml=CAMERA_TOML)
    site_fixture.add_recordings(0)
    session = SiteEditSession(site_fixture.site_file)
    assert set_daily_hours(session, "10:00-17:00").weeks_by_start_date == {}
    with patch_flows_inline():
        site_fixture.run_nightly()
    site_keys = tomllib.loads(site_fixture.site_file.read_text())

    for text, interval in (("13:00-17:00", (780, 1020)), ("", (0, 1440)), ("14-17", (840, 1020))):
        hours = set_daily_hours(session, text)
        assert hours.weeks_by_start_date == {TODAY.date(): [[interval]] * 7}
        assert hours.get_local_intervals(TODAY.date() - timedelta(days=1)) == [(600, 1020)]
    set_daily_hours(session, "10am-5pm")
    assert tomllib.loads(site_fixture.site_file.read_text()) == site_keys


def test_edit_without_history_replaces_only_the_hours_in_force(session):
    old_hours = Site(session.url).places[0].hours
    assert session.load_state()["places"]["shop"]["hours"]["mon"] == "09:00-17:00"
    start_date = min(old_hours.weeks_by_start_date)
    assert set_daily_hours(session, "08:00-12:00") == old_hours.replace(
        weeks_by_start_date=old_hours.weeks_by_start_date | {start_date: [[(480, 720)]] * 7}
    )


def test_undoing_the_removal_of_a_place_restores_its_dated_hours(session):
    places = Site(session.url).places
    place_states = session.load_state()["places"]
    edit_state(session, lambda state: state["places"].clear())
    edit_state(session, lambda state: state["places"].update(place_states))
    assert Site(session.url).places == places
