"""The site report, rendered in a browser at desktop, phone and print widths."""

import re
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import flows
from tests.support.site_fixture import NOON, TODAY, encode_video_segment, write_recording
from tests.support.synthetic_days import make_line_series, make_pulse, publish_synthetic_days

HTML_INJECTION = "</style><script>alert(1)</script><img src=x onerror=alert(2)>"
FULL_IMAGE_POLYGON = "[[0, 0], [768, 0], [768, 432], [0, 432]]"
SHAPES_TOML = (
    "lines.door = [[400, 0], [400, 432]]\n"
    f"zones.queue = {{polygon = {FULL_IMAGE_POLYGON}, limit = 4}}"
)
PLACE_TOML = (
    "places.shop = {entrances = 'gate.door:backward', hours = '09:00-17:00', capacity = 50}"
)
DAYS = [date(2026, 3, day) for day in range(2, 16)]  # two weeks, from Monday to Sunday
MEASURE_LAYOUT_DEFECTS_JS = """() => {
    const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];
    const getBoxes = (elements) =>
        elements.map((element) => element.getBoundingClientRect()).filter((box) => box.width);
    const areOverlapping = (a, b) =>
        a.left < b.right - 1 && b.left < a.right - 1 &&
        a.top < b.bottom - 1 && b.top < a.bottom - 1;
    const clippedCount = getBoxes(selectAll('td, dd, figure, .tick, .level b, figure span'))
        .filter((box) => box.left < 0 || box.right > innerWidth).length;
    const hiddenCount = selectAll('td, figure')
        .filter((element) => !element.checkVisibility()).length;
    const tickOverlapCount = selectAll('.plot')
        .map((plot) => getBoxes(selectAll('.tick', plot)))
        .filter((ticks) =>
            ticks.some((tick, index) => index && areOverlapping(ticks[index - 1], tick))).length;
    const overflowPixels = document.documentElement.scrollWidth - innerWidth;
    return [clippedCount, hiddenCount, tickOverlapCount, overflowPixels];
}"""


def open_report(site, page, first_day, last_day):
    """Write the site's report from `first_day` to `last_day`, and load it in `page`."""
    page.goto(f"file://{flows.report(site.site_file, first=first_day, last=last_day)}")


def find_section(page, title):
    heading = page.get_by_role("heading", name=title, exact=True)
    return page.locator("section").filter(has=heading).first


def read_table_rows(page, section_title):
    rows = find_section(page, section_title).locator("tbody tr").all()
    return [row.locator("td").all_inner_texts() for row in rows]


def make_shop_series(scale=1):
    """Return a day's series. `scale` multiplies the people and the door's crossings."""
    queue_passages = make_pulse("10:00", "11:00", 2)
    door_series = make_line_series(
        make_pulse("10:30", "12:30", 2 * scale), make_pulse("10:00", "12:00", 2 * scale)
    )
    return door_series | {
        "people": lambda time: scale * (1 + 4 * (time.hour == 11)),
        "zone:queue": make_pulse("10:00", "11:00", 6),
        "entered:queue": queue_passages,
        "left:queue": queue_passages,
    }


def test_summary_and_tables_match_query_results(site_fixture, page):
    site_fixture.write_site_file(PLACE_TOML, SHAPES_TOML, min_coverage=0.8)
    publish_synthetic_days(site_fixture.store, "gate", "UTC", DAYS[:7], make_shop_series())
    publish_synthetic_days(site_fixture.store, "gate", "UTC", DAYS[7:13], make_shop_series(1.5))
    publish_synthetic_days(
        site_fixture.store,
        "gate",
        "UTC",
        DAYS[13:],
        make_shop_series(1.5),
        is_dark_at=make_pulse("13:00", "17:00"),
    )
    open_report(site_fixture, page, DAYS[7], DAYS[-1])

    week_filter = f"date >= '{DAYS[7]}'"
    visitor_count, peak_occupancy, mean_stay_seconds = site_fixture.query_single_row(
        "SELECT sum(visitors_in), max(inside_peak), avg(mean_stay_seconds) "
        f"FROM place_daily WHERE {week_filter}"
    )
    over_capacity_minutes = site_fixture.query_single_row(
        f"SELECT sum(minutes) FROM place_over_capacity WHERE {week_filter}"
    )
    summary = page.locator("section").first
    assert summary.locator("dd").all_inner_texts() == [
        f"at least {visitor_count:,.0f}",
        "+50%",
        "Mon 9 Mar, 10:00",
        f"at least {peak_occupancy:.0f}",
        f"{mean_stay_seconds / 60:.0f} min",
        f"at least {over_capacity_minutes // 60} h {over_capacity_minutes % 60} min",
    ]
    assert "At least 2,520 people came in, 50% more than a week before." in summary.inner_text()

    queried_rows = site_fixture.query_rows(
        f"SELECT visitors_in, change FROM place_daily WHERE {week_filter} ORDER BY date"
    )
    displayed_rows = read_table_rows(page, "Each day")
    assert [(row[1].removeprefix("at least "), row[2]) for row in displayed_rows] == [
        (f"{row['visitors_in']:.0f}", f"{row['change']:+.0%}") for row in queried_rows
    ]

    mean_people, coverage = site_fixture.query_single_row(
        "SELECT sum(person_seconds) / sum(observed_seconds), "
        f"1 - sum(missed_seconds) / sum(expected_seconds) FROM daily WHERE {week_filter}"
    )
    assert read_table_rows(page, "Cameras") == [
        ["gate", f"{mean_people:.1f}", "+50%", "8", "Mon 9 Mar, 11:00", f"{coverage:.0%}"]
    ]
    assert read_table_rows(page, "Zones") == [["gate: queue", "0.3", "6", "3 min", "7 h"]]
    assert read_table_rows(page, "Lines") == [["gate: door", "at least 2,520", "at least 2,520"]]
    assert "Sun 15 Mar with 50%" in find_section(page, "What needs attention").inner_text()
    assert read_table_rows(page, "Missing hours") == [
        ["Sun 15 Mar 2026", "gate", "a black or covered picture", "13:00 to 17:00", "4 h"]
    ]


def test_time_over_limit_follows_view_changes_and_includes_unlisted_intervals(site_fixture, page):
    zones_toml = "".join(
        f"zones.{name} = {{polygon = {FULL_IMAGE_POLYGON}, limit = 4}}\n" for name in "abc"
    )
    views_toml = (
        f"views = [{{from = {DAYS[12]}, zones.a = {{polygon = {FULL_IMAGE_POLYGON}, limit = 99}}}}]"
    )
    site_fixture.write_site_file(camera_toml=zones_toml + views_toml)
    occupancy = make_pulse("10:00", "11:00", 6)
    series = {"zone:a": occupancy, "zone:b": occupancy}
    publish_synthetic_days(site_fixture.store, "gate", "UTC", DAYS, series)
    open_report(site_fixture, page, DAYS[0], DAYS[-1])
    assert [row[-1] for row in read_table_rows(page, "Zones")] == ["12 h", "12 h", "not counted"]
    assert "These are the 10 longest" in find_section(page, "Over the limit in a").inner_text()


def test_remainder_of_today_is_not_reported_as_missing(site_fixture, page):
    days = [(TODAY - timedelta(1)).date(), TODAY.date()]
    site_fixture.write_site_file(min_coverage=0.8)
    publish_synthetic_days(site_fixture.store, "gate", "UTC", days[:1], {})
    publish_synthetic_days(site_fixture.store, "gate", "UTC", days[1:], {}, end_time="01:40")
    open_report(site_fixture, page, *days)
    assert read_table_rows(page, "Cameras")[0][-1] == "100%"
    assert "Nothing needs attention" in page.inner_text("main")
    assert "Missing hours" not in page.inner_text("main")


def test_repeated_hour_at_the_end_of_dst_is_plotted_separately(site_fixture, page):
    site_fixture.write_site_file(timezone="Europe/London")
    repeated_hour = datetime(2026, 10, 25, 1, fold=1, tzinfo=ZoneInfo("Europe/London"))
    day = repeated_hour.date()
    series = {"people": lambda time: 8 * (time.hour == 1 and time.fold == repeated_hour.fold)}
    publish_synthetic_days(site_fixture.store, "gate", "Europe/London", [day], series)
    open_report(site_fixture, page, day, day)
    # The path has a vertex for every 10 minutes of the 25 hours, and its peak is at y = 0.
    vertices = page.locator("path.main").get_attribute("d")[1:-2].split()
    peak_indices = [index for index, vertex in enumerate(vertices) if vertex.endswith(",0.0")]
    assert len(vertices) == 150
    assert peak_indices == list(range(12, 18))


def test_nightly_report_has_shape_labels_failed_recordings_and_escaped_names(site_fixture, page):
    zone_toml = f"zones.'{HTML_INJECTION}' = {{polygon = {FULL_IMAGE_POLYGON}, limit = 1}}"
    camera_toml = f"display_name = '{HTML_INJECTION}'\n{SHAPES_TOML}\n{zone_toml}"
    site_fixture.write_site_file(PLACE_TOML, camera_toml)
    site_fixture.add_recordings(0, 1)
    truncated_video = encode_video_segment(0)[:99]
    write_recording(site_fixture.get_recording_path(NOON + timedelta(hours=1)), truncated_video)
    with pytest.raises(flows.RunFailedError) as exc_info:
        site_fixture.run_nightly()

    latest_path = site_fixture.store / "reports/latest.html"
    assert latest_path.read_bytes() == Path(*exc_info.value.result.pages).read_bytes()
    page.goto(f"file://{latest_path}")
    assert HTML_INJECTION in page.locator("h2").all_inner_texts()
    labels = page.locator(".picture span").all()
    x_by_label = {label.inner_text(): label.bounding_box()["x"] for label in labels}
    assert x_by_label.keys() == {HTML_INJECTION, "queue", "door", "in", "out"}
    assert x_by_label["in"] < x_by_label["out"]
    assert read_table_rows(page, "Faulty files")[0][2:] == [
        "the MP4 has no index: its recording was cut off",
        f"{NOON:%F}/13/gate/00.00.mp4",
        "1",
    ]

    # A zone that is removed from the site file keeps its published time over the limit.
    site_fixture.write_site_file(PLACE_TOML, SHAPES_TOML.replace("queue", "line"))
    open_report(site_fixture, page, NOON.date(), NOON.date())
    time_over_limit_by_zone = {row[0]: row[-1] for row in read_table_rows(page, "Zones")}
    assert time_over_limit_by_zone[f"gate: {HTML_INJECTION}"] == "1 min"


@pytest.mark.parametrize("day_count", [1, 14, 365])
def test_no_content_is_clipped_or_hidden_on_screen_or_in_print(site_fixture, page, day_count):
    cameras = ["gate", "yard", "hall", "a-camera-with-a-rather-long-name-that-must-wrap-somewhere"]
    site_fixture.write_site_file(PLACE_TOML, SHAPES_TOML, cameras=cameras)
    day_offsets = (0, day_count // 2, day_count - 1)
    published_days = sorted({DAYS[-1] - timedelta(offset) for offset in day_offsets})
    for camera in cameras:
        publish_synthetic_days(
            site_fixture.store,
            camera,
            "UTC",
            published_days,
            make_shop_series(),
            is_dark_at=make_pulse("13:00", "14:00"),
        )
    open_report(site_fixture, page, published_days[0], published_days[-1])
    assert page.locator("script").count() == 0
    for width, media in ((1280, "screen"), (390, "screen"), (688, "print")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(media=media)
        assert page.evaluate(MEASURE_LAYOUT_DEFECTS_JS) == [0, 0, 0, 0], width
        assert page.locator(".chart").count() >= 3 * len(cameras)
    pdf_page_count = len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True)))
    assert pdf_page_count > len(cameras)


def test_single_camera_run_does_not_overwrite_the_site_report(site_fixture):
    site_fixture.write_site_file(cameras=["gate", "yard"])
    site_fixture.add_recordings(0)
    site_fixture.add_recordings(1, camera="yard")
    (site_report_path,) = site_fixture.run_nightly().pages
    original_bytes = Path(site_report_path).read_bytes()
    (camera_report_path,) = site_fixture.run_nightly(camera="gate").pages
    assert camera_report_path != site_report_path
    assert Path(site_report_path).read_bytes() == original_bytes
