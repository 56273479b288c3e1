import pytest

from tasks.config.hours import parse_weekly_hours

# Opening intervals in minutes after midnight, from Monday to Sunday.
WEEKDAYS_NINE_TO_FIVE = [[(540, 1020)]] * 5 + [[], []]


@pytest.mark.parametrize(
    "raw_hours",
    [
        {"mon-fri": "09:00-17:00"},
        {"Monday \N{EN DASH} Friday": "9:00 \N{EN DASH} 17:00", "weekend": "Closed"},
        {"weekdays": "9am-5pm"},
        {"Mon, Tues": "09.00 to 17.00", "WED-fr": ["0900-1700"], "sat": []},
        {"mon_fri": "9-17"},
    ],
)
def test_equivalent_notations_parse_to_the_same_hours(raw_hours):
    assert parse_weekly_hours(raw_hours) == WEEKDAYS_NINE_TO_FIVE


@pytest.mark.parametrize(
    ("raw_hours", "expected_sunday"),
    [
        ("18:00-02:00", [(1080, 1560)]),
        ("6pm-2am", [(1080, 1560)]),
        ("10:00-00:00", [(600, 1440)]),
        ("00:00-24:00", [(0, 1440)]),
        ("14:00-18:00, 09:00-12:30", [(540, 750), (840, 1080)]),
        ({"fri-mon": "12pm-12am"}, [(720, 1440)]),
    ],
)
def test_hours_may_have_several_intervals_and_extend_past_midnight(raw_hours, expected_sunday):
    assert parse_weekly_hours(raw_hours)[6] == expected_sunday
