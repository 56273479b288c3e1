"""The status of figures: in the tables, and as `nightly`, `status`, reports and digests read it."""

import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import flows
from countcore.models.weights import Weights
from tasks.config.site import Site
from tasks.reporting.digest import build_daily_digest
from tasks.store.cameras import lease_camera, update_camera_record
from tasks.store.store import Store
from tests.support.alert_site import LINE_TOML, YESTERDAY, collect_nightly_problems
from tests.support.shop_site import HALF_HOUR_STAYS, MONDAY, NO_CROSSINGS, query_rollup
from tests.support.site_fixture import NOON, TODAY, write_recording
from tests.support.synthetic_days import make_line_series, make_pulse, publish_synthetic_days

IDLE_DOOR = make_line_series(NO_CROSSINGS, NO_CROSSINGS)
TWO_DOORS = ("front", "side")


def configure_site(site, cameras=("front",), place_toml="hours = '09:00-17:00'", **overrides):
    """Write a site file whose place `shop` has the line `door` of each of `cameras`."""
    entrances = [f"{camera}.door:forward" for camera in cameras]
    site.write_site_file(camera_toml=LINE_TOML, cameras=cameras, **overrides)
    place_table = f"[places.shop]\nentrances = {entrances}\n{place_toml}\n"
    site.site_file.write_text(site.site_file.read_text() + place_table)


def publish_days(site, days, series=HALF_HOUR_STAYS, camera="front", **options):
    publish_synthetic_days(site.store, camera, "UTC", days, series, **options)


def record_unfinished_day(site, day):
    with lease_camera(Store(str(site.store)), "front", "UTC") as camera_store:
        update_camera_record(camera_store, unfinished_day=day)


def read_page_text(path):
    html = re.sub(r"<style.*?</style>", "", Path(path).read_text(), flags=re.DOTALL)
    return " ".join(re.sub(r"<[^>]*>", " ", html).split())


def read_report_text(site, first, last=None):
    return read_page_text(flows.report(site.site_file, first=first, last=last or first))


def write_unreliable_weights(site):
    """Write `c.json`, with weights that are not to be trusted, and return them."""
    weights = Weights.model_validate_json((site.directory / "a.json").read_text())
    fit = weights.fit.replace(label_source="lone walkers", isolated_fraction=0.05)
    weights = weights.replace(fit=fit)
    (site.directory / "c.json").write_text(weights.model_dump_json())
    return weights


def test_outage_of_one_door_gives_no_false_occupancy_time_over_capacity_or_stay(site_fixture):
    configure_site(site_fixture, TWO_DOORS, "hours = '09:00-17:00'\ncapacity = 100")
    # 90 people are inside from 10:30 to 15:30. They enter at the front and leave at the side.
    publish_days(
        site_fixture, [MONDAY], make_line_series(make_pulse("09:00", "15:30"), NO_CROSSINGS)
    )
    exits = make_line_series(NO_CROSSINGS, make_pulse("10:30", "17:00"))
    publish_days(site_fixture, [MONDAY], exits, "side", is_dark_at=make_pulse("11:00", "14:00"))

    columns = "status, reason, visitors_in, inside_peak, inside_mean, mean_stay_seconds"
    assert query_rollup(site_fixture, columns) == [
        ("partial", "side.door: a black or covered picture", 390, 90, None, None)
    ]
    assert query_rollup(site_fixture, "minutes", "over_limit") == []
    report_text = read_report_text(site_fixture, MONDAY)
    assert "at least 90" in report_text
    assert "none seen" in report_text


@pytest.mark.parametrize("seed", range(3))
def test_published_occupancy_is_true_and_only_undisturbed_hours_are_complete(site_fixture, seed):
    random = np.random.default_rng(seed)
    configure_site(site_fixture, TWO_DOORS)
    entries = random.poisson(1, 1440) * (np.arange(1440) >= 540) * (np.arange(1440) < 960)
    exits = np.roll(entries, 45)
    start, length = random.integers(540, 1000), random.integers(3, 20)
    is_dark = np.isin(np.arange(1440), range(start, start + length))

    def to_signal(values):
        return lambda time: values[60 * time.hour + time.minute]

    doors = [
        make_line_series(to_signal(entries), NO_CROSSINGS),
        make_line_series(NO_CROSSINGS, to_signal(exits)),
    ]
    publish_days(site_fixture, [MONDAY], doors[seed % 2], is_dark_at=to_signal(is_dark))
    publish_days(site_fixture, [MONDAY], doors[1 - seed % 2], "side")

    true_occupancy = np.cumsum(entries - exits)
    columns = "hour(local_time), status, visitors_in, inside"
    for hour, status, visitors, inside in query_rollup(site_fixture, columns, "place_hourly"):
        minutes = slice(60 * hour, 60 * hour + 60)
        assert status == ("partial" if is_dark[minutes].any() else "complete")
        assert status == "partial" or visitors == entries[minutes].sum()
        assert inside == (true_occupancy[minutes][-1] if minutes.stop <= start else None)


def test_brief_gap_leaves_the_occupancy_known(site_fixture):
    configure_site(site_fixture)
    publish_days(site_fixture, [MONDAY], is_dark_at=make_pulse("09:30", "09:32"))
    assert query_rollup(site_fixture, "status, inside_peak, mean_stay_seconds") == [
        ("partial", 60, 1800)
    ]


def test_healthy_unfinished_day_is_in_progress_and_no_fault(site_fixture):
    configure_site(site_fixture, min_coverage=0.8)
    publish_days(site_fixture, [YESTERDAY])
    publish_days(site_fixture, [TODAY.date()], end_time="11:00")
    for table in ("place_daily", "entrance_daily", "daily", "line_daily"):
        assert query_rollup(site_fixture, "date, status, reason", table) == [
            (YESTERDAY, "complete", None),
            (TODAY.date(), "in progress", "not counted yet"),
        ]
    assert query_rollup(site_fixture, "minutes", "gaps") == []
    for first_day, visitor_count in ((TODAY.date(), 120), (YESTERDAY, 360)):
        report_text = read_report_text(site_fixture, first_day, TODAY.date())
        assert f"{visitor_count} people have come in so far" in report_text
        assert "Nothing needs attention" in report_text
        assert "at least" not in report_text.lower()
    assert flows.status(site_fixture.site_file).problems == []


def test_stored_status_changes_with_the_next_run_and_not_with_the_clock(site_fixture):
    configure_site(site_fixture, min_coverage=0.8)
    site_fixture.add_recordings(0, start=datetime(2026, 3, 1, 12, tzinfo=UTC), camera="front")
    with pytest.raises(flows.RunFailedError):
        site_fixture.run_nightly(first=date(2026, 3, 1), last=date(2026, 3, 1))
    publish_days(site_fixture, [MONDAY], end_time="11:00")
    record_unfinished_day(site_fixture, MONDAY)
    flows.repair(site_fixture.site_file)
    path = site_fixture.store / "place_daily/place=shop/2026-03.parquet"
    assert pq.read_table(path)["status"].to_pylist()[-1] == "in progress"
    assert query_rollup(site_fixture, "status", where=f"date = '{MONDAY}'") == [("in progress",)]

    with pytest.raises(flows.RunFailedError):
        site_fixture.run_nightly(first=MONDAY, last=MONDAY)
    assert pq.read_table(path)["status"].to_pylist()[-1] == "partial"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"is_dark_at": make_pulse("09:30", "24:00"), "end_time": "15:00"}, "a black or covered"),
        ({"end_time": "09:30"}, "no footage"),
    ],
)
def test_door_that_is_out_since_this_morning_needs_attention(site_fixture, options, cause):
    configure_site(site_fixture, TWO_DOORS, min_coverage=0.8)
    for camera in TWO_DOORS:
        publish_days(site_fixture, [YESTERDAY], camera=camera)
    publish_days(site_fixture, [TODAY.date()], end_time="15:00")
    publish_days(site_fixture, [TODAY.date()], IDLE_DOOR, "side", **options)

    ((status, reason),) = query_rollup(
        site_fixture, "status, reason", where=f"date > '{YESTERDAY}'"
    )
    assert status == "partial"
    assert f"side.door: {cause}" in reason
    report_text = read_report_text(site_fixture, YESTERDAY, TODAY.date())
    assert "What needs attention" in report_text
    assert "At least 720 people came in" in report_text
    findings = flows.status(site_fixture.site_file)
    assert [row[1] for row in findings.table.rows] == ["ok", "low coverage"]
    assert len(findings.problems) == 1


def test_recent_outage_needs_attention_but_is_no_failure_yet(site_fixture):
    configure_site(site_fixture, min_coverage=0.8)
    publish_days(site_fixture, [YESTERDAY])
    is_dark_at = make_pulse("14:00", "24:00")
    publish_days(site_fixture, [TODAY.date()], is_dark_at=is_dark_at, end_time="15:01")
    findings = flows.status(site_fixture.site_file)
    assert findings.problems == []
    assert "missed 1 h of the opening hours" in findings.notes[0]
    assert "missed 1 h of the opening hours" in read_report_text(site_fixture, TODAY.date())


def test_line_missing_from_counted_footage_fails_every_night_until_a_recount(site_fixture):
    site_fixture.write_site_file(cameras=["front"])
    site_fixture.add_recordings(0, camera="front")
    site_fixture.run_nightly()
    configure_site(site_fixture)
    for _ in range(2):
        (problem,) = collect_nightly_problems(site_fixture)
        assert f'shop are partial on {NOON:%F}: the entrance "door" is not drawn' in problem
    assert problem in flows.status(site_fixture.site_file).problems
    assert "is not drawn" in read_page_text(site_fixture.store / "reports/latest.html")

    flows.recount(site_fixture.site_file)
    assert collect_nightly_problems(site_fixture) == []


def test_requested_days_before_the_first_footage_are_not_counted(site_fixture):
    configure_site(site_fixture)
    first_day, last_day = date(2026, 3, 1), date(2026, 3, 31)
    site_fixture.add_recordings(0, start=datetime(2026, 3, 29, tzinfo=UTC), camera="front")
    site_fixture.run_nightly(first=date(2026, 3, 29), last=date(2026, 3, 29))
    publish_days(site_fixture, [date(2026, 3, day) for day in (29, 30, 31)])
    report_text = read_report_text(site_fixture, first_day, last_day)
    assert "At least 720 people came in" in report_text
    assert " 10% " in report_text
    assert "front: door at least 720" in report_text

    result = site_fixture.run_nightly(first=first_day, last=last_day)
    assert result.cameras[0].coverage == pytest.approx(3 / 31)
    assert "nothing is counted on 28 days" in result.warnings[0]
    rows = query_rollup(site_fixture, "date, status, reason, visitors_in")
    assert [row[1:] for row in rows] == [
        *[("partial", "front.door: before the first footage", None)] * 28,
        *[("complete", None, 240)] * 3,
    ]


def test_closed_day_is_left_out_of_a_cameras_change_and_usual_week(site_fixture):
    days = [MONDAY + timedelta(offset) for offset in range(14)]
    configure_site(site_fixture, place_toml=f"hours = '09:00-17:00'\nclosed = [{days[9]}]")
    series = IDLE_DOOR | {"people": lambda time: 6 * (time.date() != days[9])}
    publish_days(site_fixture, days, series)
    assert query_rollup(site_fixture, "date", where="status = 'closed'") == [(days[9],)]
    assert re.search(r"front [\d.]+ \+0% ", read_report_text(site_fixture, days[7], days[-1]))
    html = Path(flows.report(site_fixture.site_file, first=days[0], last=days[-1])).read_text()
    wednesday_cells = re.search(r"<b>Wed</b>(.*?)<b>", html)[1]
    assert re.findall(r'title="(.*?)"', wednesday_cells) == ["6.0"] * 24


def test_unreliable_counts_are_withheld_and_reported_on_every_night(site_fixture):
    write_unreliable_weights(site_fixture)
    configure_site(site_fixture, weights="c.json")
    site_fixture.add_recordings(0, camera="front")
    for _ in range(2):
        with pytest.raises(flows.RunFailedError) as exc_info:
            site_fixture.run_nightly()
        result = exc_info.value.result
        assert "visitors of shop are unreliable" in result.problems[0]
        assert "are unreliable, and are withheld" in result.warnings[0]
        assert result.table.rows[0][1] == "unreliable"
    for table, column in [
        ("place_daily", "visitors_in"),
        ("daily", "people_peak"),
        ("line_daily", "forward"),
    ]:
        rows = query_rollup(site_fixture, f"status, {column}", table, f"date = '{NOON:%F}'")
        assert rows == [("unreliable", None)]
    assert query_rollup(
        site_fixture, "count(*)", "summary JOIN unreliable_weights USING (weights_id)"
    ) == [(1,)]
    assert "Its count is unreliable, so no figure is given" in read_page_text(*result.pages)
    digest_lines = build_daily_digest(Site(site_fixture.site_file), NOON.date())
    assert [line.split()[1].rstrip(",") for line in digest_lines] == ["unreliable"] * 2

    configure_site(site_fixture)
    flows.recount(site_fixture.site_file)
    assert collect_nightly_problems(site_fixture) == []


def test_place_keeps_the_visitors_of_its_trusted_door(site_fixture):
    configure_site(site_fixture, TWO_DOORS)
    publish_days(site_fixture, [YESTERDAY])
    weights = write_unreliable_weights(site_fixture)
    Store(str(site_fixture.store)).save_by_hash("weights", weights)
    publish_days(site_fixture, [YESTERDAY], camera="side", weights_id=weights.id)
    assert query_rollup(site_fixture, "status, is_partial, visitors_in, inside_peak") == [
        ("unreliable", True, 240, None)
    ]
    assert "at least 240 (unreliable in part)" in read_report_text(site_fixture, YESTERDAY)
    assert flows.status(site_fixture.site_file).table.rows[1][1] == "unreliable"


@pytest.mark.slow
def test_overhead_view_without_a_detector_publishes_no_visitors(site_fixture, footage):
    video = (footage / "wild/overhead-path.mp4").read_bytes()
    write_recording(site_fixture.get_recording_path(NOON, "front"), video)
    configure_site(site_fixture, weights=None)
    site_toml = site_fixture.site_file.read_text().replace(
        LINE_TOML, "lines.door = [[0.0, 0.5], [1.0, 0.5]]"
    )
    site_fixture.site_file.write_text(f"detector = 'none'\n{site_toml}")
    (problem,) = collect_nightly_problems(site_fixture)
    assert "visitors of shop are unreliable" in problem
    rows = query_rollup(site_fixture, "status, visitors_in", where=f"date = '{NOON:%F}'")
    assert rows == [("unreliable", None)]


def test_count_page_gives_no_unreliable_figure(site_fixture):
    write_unreliable_weights(site_fixture)
    (path,) = site_fixture.add_recordings(0)
    result = flows.count(path, weights=site_fixture.directory / "c.json", store=site_fixture.store)
    page_text = read_page_text(*result.pages)
    assert "The count is unreliable" in page_text
    assert "people on average" not in page_text
    assert result.table.rows[0][1] == "unreliable"
