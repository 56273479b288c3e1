from datetime import datetime

from tests.support.shop_site import HALF_HOUR_STAYS, MONDAY, publish_days, query_rollup
from tests.support.synthetic_days import make_pulse


def test_zone_and_line_rollups_have_waits_coverage_and_intervals_over_the_limit(shop):
    queue_passages = make_pulse("10:00", "11:00", 2)
    queue_series = {
        "zone:queue": make_pulse("10:00", "11:00", 6),
        "entered:queue": queue_passages,
        "left:queue": queue_passages,
    }
    series = HALF_HOUR_STAYS | queue_series
    publish_days(shop, [MONDAY], series, is_dark_at=make_pulse("11:00", "11:30"))

    zone_hours = query_rollup(shop, "hour(local_time), entries, mean_wait_seconds", "zone_hourly")
    assert zone_hours[9:11] == [(9, 0, None), (10, 120, 180)]
    zone_days = query_rollup(shop, "zone, people_peak, mean_wait_seconds", "zone_daily")
    assert zone_days == [("queue", 6, 180)]
    line_hours = query_rollup(
        shop, "line, forward, backward, coverage", "line_hourly", "hour(local_time) = 11"
    )
    assert line_hours == [("door", 60, 60, 0.5)]
    assert query_rollup(shop, "forward", "line_daily") == [(180,)]
    over_limit_intervals = query_rollup(
        shop, "camera, zone, start_time, minutes, peak, people_limit", "over_limit"
    )
    assert over_limit_intervals == [("front", "queue", datetime(2026, 3, 2, 10), 60, 6, 4)]
