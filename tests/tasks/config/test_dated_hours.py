from datetime import date, datetime

import pytest

from countcore.errors import InputError
from tasks.config.hours import format_intervals
from tasks.config.site import Site
from tasks.timestamps import to_timestamp_us

SITE_TEXT = """
store = "store"
timezone = "Europe/Berlin"
detector = "none"
[cameras.front]
footage = "front"
lines = { door = [[0, 0], [10, 10]] }
[places.shop]
entrances = ["front.door:forward"]
hours = { mon-fri = "10:00-18:00", sat = "18:00-02:00" }
"""
DATED_KEYS = """
hours_from = { 2027-02-01 = "12:00-16:00", 2027-01-08 = { mon-sat = "11:00-18:00" } }
hours_on = { 2026-12-24 = "09:00-13:00", 2026-12-27 = "11:00-12:00, 22:00-01:00" }
closed = [2027-01-11]
"""


def load_site(tmp_path, place_keys):
    return Site(tmp_path / "site.toml", text=SITE_TEXT + place_keys)


@pytest.mark.parametrize(
    ("day", "expected_hours"),
    [
        ("2026-12-23", "10:00-18:00"),
        ("2026-12-24", "09:00-13:00"),
        ("2026-12-27", "11:00-12:00, 22:00-01:00"),
        ("2027-01-07", "10:00-18:00"),
        ("2027-01-08", "11:00-18:00"),
        ("2027-01-11", "closed"),
        ("2027-01-31", "closed"),
        ("2027-02-01", "12:00-16:00"),
        ("2030-06-02", "12:00-16:00"),
    ],
)
def test_each_day_has_the_hours_in_force_on_it(tmp_path, day, expected_hours):
    hours = load_site(tmp_path, DATED_KEYS).places[0].hours
    assert format_intervals(hours.get_local_intervals(date.fromisoformat(day))) == expected_hours


def test_one_off_opening_extends_past_midnight(tmp_path):
    site = load_site(tmp_path, DATED_KEYS)
    intervals_us = site.places[0].hours.get_opening_intervals(date(2026, 12, 27), site.tzinfo)
    expected_times = (datetime(2026, 12, 27, 22), datetime(2026, 12, 28, 1))
    assert intervals_us[1] == tuple(to_timestamp_us(time, site.tzinfo) for time in expected_times)


@pytest.mark.parametrize(
    ("place_keys", "expected_message"),
    [
        ('hours_on = { 2026-12-27 = "01:00-05:00" }', "18:00-02:00 on 2026-12-26, and 01:00-05:00"),
        ('hours_on = { 2026-12-27 = "20:00-11:00" }', "10:00-18:00 on 2026-12-28"),
        ('hours_on = { 2026-12-27 = "09:00-13:00, 12:00-14:00" }', "14:00 on 2026-12-27"),
        ('hours_from = { 2027-01-10 = "00:00-24:00" }', "18:00-02:00 on 2027-01-09"),
        ('hours_on = { 2026-12-24 = "09:00-13:00" }\nclosed = [2026-12-24]', "in both `closed`"),
        ('hours_on = { 2026-02-30 = "09:00-13:00" }', "hours_on: 2026-02-30: day"),
        ('hours_on = { "24/12/2026" = "09:00-13:00" }', "'24/12/2026' as YYYY-MM-DD"),
        ('hours_on = { 2027-01-08 = "9-13", "2027/1/8" = "9-14" }', "given twice"),
        ('hours_on = { 2026-12-24 = "9-5" }', "2026-12-24: '9-5' can be read in two ways"),
        ('hours_from = { mon-fri = "09:00-13:00" }', "'mon-fri' as YYYY-MM-DD"),
        ("hours_from = 2027-01-08", "as a table"),
    ],
)
def test_invalid_dated_hours_are_rejected(tmp_path, place_keys, expected_message):
    with pytest.raises(InputError, match=rf"places\.shop.*{expected_message}"):
        load_site(tmp_path, place_keys)
