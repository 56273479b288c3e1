"""A place's rollups: visitors, occupancy, stays and intervals over capacity."""

from datetime import date, datetime, timedelta

import pytest

import flows
from tests.support.shop_site import (
    HALF_HOUR_STAYS,
    MONDAY,
    NO_CROSSINGS,
    ONE_ENTRANCE_TOML,
    SHAPES_TOML,
    TIMEZONE,
    TWO_ENTRANCES_TOML,
    configure_shop,
    publish_days,
    query_rollup,
)
from tests.support.synthetic_days import make_line_series, make_pulse


def test_entrances_are_summed_by_inward_direction_per_quarter_hour_hour_and_day(shop):
    configure_shop(shop, f'{TWO_ENTRANCES_TOML}\nhours = "09:10-17:00"\ncapacity = 50')
    publish_days(shop, [MONDAY], HALF_HOUR_STAYS)
    side_series = make_line_series(make_pulse("16:00", "16:10"), make_pulse("09:00", "09:20"))
    publish_days(shop, [MONDAY], side_series, "side")

    columns = "visitors_in, visitors_out, closed_in, coverage, is_partial, imbalance, inside_peak"
    assert query_rollup(shop, columns) == [(250, 250, 10, 1, False, 0, 70)]
    quarter_hours = query_rollup(shop, "local_time, visitors_in, inside", "place_quarter_hourly")
    assert len(quarter_hours) == 32
    assert quarter_hours[0] == (datetime(2026, 3, 2, 9), 5, 5)
    assert quarter_hours[-1][2] == 0
    assert sum(visitor_count for _, visitor_count, _ in quarter_hours) == 250
    hours = query_rollup(shop, "visitors_in, inside", "place_hourly", "hour(local_time) = 10")
    assert hours == [(120, 70)]
    assert query_rollup(shop, "place, start_time, end_time, peak, people_limit", "over_limit") == [
        ("shop", datetime(2026, 3, 2, 10, 20), datetime(2026, 3, 2, 12, 9), 70, 50)
    ]


def test_mean_stay_follows_littles_law_and_is_null_with_few_visitors(shop):
    publish_days(shop, [MONDAY], HALF_HOUR_STAYS)
    two_visitors = make_line_series(make_pulse("10:00", "10:02"), make_pulse("11:00", "11:02"))
    publish_days(shop, [MONDAY + timedelta(1)], two_visitors)
    rows = query_rollup(shop, "date, mean_stay_seconds")
    assert rows == [(MONDAY, 1800), (date(2026, 3, 3), None)]


def test_imbalance_is_published_and_distributed_so_that_occupancy_ends_at_zero(shop):
    series = make_line_series(make_pulse("10:00", "12:00", 2), make_pulse("10:30", "12:30", 2.1))
    publish_days(shop, [MONDAY], series)
    assert query_rollup(shop, "imbalance") == [(-12,)]
    occupancy = [inside for _, inside in query_rollup(shop, "time, inside", "place_quarter_hourly")]
    assert (min(occupancy), occupancy[-1]) == (0, 0)
    assert max(occupancy) == pytest.approx(60, abs=2)


def test_coverage_gap_marks_rows_partial_and_is_excluded_from_the_weekly_change(shop):
    configure_shop(shop, f'{TWO_ENTRANCES_TOML}\nhours = "09:00-17:00"')
    previous_monday = date(2026, 2, 23)
    publish_days(shop, [previous_monday], HALF_HOUR_STAYS)
    entries_only = make_line_series(make_pulse("10:00", "12:00", 3), NO_CROSSINGS)
    publish_days(shop, [MONDAY], entries_only, is_dark_at=make_pulse("11:00", "13:00"))
    side_series = make_line_series(NO_CROSSINGS, NO_CROSSINGS)
    publish_days(shop, [previous_monday, MONDAY], side_series, "side")

    columns = "visitors_in, coverage, is_partial, compared_in, week_before_in, change"
    monday_filter = f"date = '{MONDAY}'"
    assert query_rollup(shop, columns, where=monday_filter) == [(180, 0.75, True, 180, 120, 0.5)]
    uncounted_day_rows = query_rollup(shop, columns, where="date = '2026-02-25'")
    assert uncounted_day_rows == [(None, 0, True, None, None, None)]
    hours = query_rollup(shop, "time, is_partial, inside IS NULL", "place_hourly", monday_filter)
    assert [row[1] for row in hours] == [0, 0, 1, 1, 0, 0, 0, 0]
    assert [row[2] for row in hours] == [0, 0, 1, 1, 1, 1, 1, 1]


def test_occupancy_is_not_forced_to_zero_if_the_end_of_the_day_is_uncounted(shop):
    publish_days(shop, [MONDAY], HALF_HOUR_STAYS, is_dark_at=make_pulse("11:00", "24:00"))
    assert query_rollup(shop, "inside_peak, is_partial, mean_stay_seconds") == [(60, True, None)]


def test_hours_past_midnight_belong_to_the_opening_date_across_the_end_of_dst(shop):
    configure_shop(shop, f'{ONE_ENTRANCE_TOML}\nhours = {{sat = "22:00-04:00"}}')
    constant_series = make_line_series(lambda _: 1, lambda _: 1)
    publish_days(shop, [date(2026, 10, 24), date(2026, 10, 25)], constant_series)
    assert query_rollup(shop, "date, open_minutes, visitors_in") == [
        (date(2026, 10, 24), 420, 420),
        (date(2026, 10, 25), 0, None),
    ]
    hours = query_rollup(shop, "time, hour(local_time), visitors_in", "place_hourly")
    assert [row[1:] for row in hours] == [(hour, 60) for hour in (22, 23, 0, 1, 2, 2, 3)]


def test_place_changes_apply_retroactively_and_removal_deletes_its_rollups(shop):
    publish_days(shop, [MONDAY, MONDAY + timedelta(1)], HALF_HOUR_STAYS)
    flows.repair(shop.site_file)
    configure_shop(shop, f'{ONE_ENTRANCE_TOML}\nhours = "11:00-17:00"\nclosed = [2026-03-03]')
    assert query_rollup(shop, "visitors_in") == [(120,), (None,)]

    flows.repair(shop.site_file)
    stored_table = flows.query(
        "SELECT round(visitors_in) FROM place_daily ORDER BY date", store=shop.store
    )
    assert stored_table.column(0).to_pylist() == [120, None]

    shop.write_site_file(camera_toml=SHAPES_TOML, cameras=["front"], timezone=TIMEZONE)
    flows.repair(shop.site_file)
    assert [path.parent.name for path in shop.store.glob("place_*/*")] == ["place_restatements"]


def test_place_name_owned_by_another_site_is_rejected(shop):
    publish_days(shop, [MONDAY], HALF_HOUR_STAYS)
    flows.repair(shop.site_file)
    other_site_toml = shop.site_file.read_text().replace("front", "north").replace("side", "south")
    other_site_file = shop.directory / "other.toml"
    other_site_file.write_text(other_site_toml)
    with pytest.raises(flows.InputError, match=r"place shop of this store belongs to .*site\.toml"):
        flows.nightly(other_site_file)
