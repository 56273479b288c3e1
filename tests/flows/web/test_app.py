"""End-to-end workflows of the set-up page, in a browser."""

import shlex
import tomllib

import pytest
from playwright.sync_api import expect

import flows
from countcore.datasets import synthetic_scene
from flows.cli.app import parse_arguments
from tasks import files
from tasks.config.site import Site
from tasks.setup.edit_session import FootageEditSession
from tasks.setup.site_session import SiteEditSession
from tests.support import videos
from tests.support.detector import patch_detector
from tests.support.inline import patch_flows_inline
from tests.support.setup.browser_tab import BrowserTab
from tests.support.setup.setup_page import FAILED_REQUEST_MESSAGE, TRIANGLE
from tests.support.site_fixture import NOON, write_recording

NAME_WITH_MARKUP = "</script><img src=x onerror=alert(2)>"


def parse_displayed_command(command_line):
    """Return the command's name and options from a `peoplecount ...` line shown on the page."""
    return parse_arguments(shlex.split(command_line)[1:])


@pytest.mark.slow
def test_site_configured_from_recorder_directory_counts_a_day_on_s3(
    server_runner, page, bucket, tmp_path, weights_file
):
    pedestrians = [
        synthetic_scene.Pedestrian([(start, 793, 300), (start + 6, -25, 300)], start)
        for start in (0, 3)
    ]
    frames = videos.render_scene_frames(pedestrians, 10)
    video_bytes = videos.write_video(tmp_path / "a.mp4", frames).read_bytes()
    for camera in ("front", "yard"):
        files.write_file(f"{bucket}/nas/{NOON:%F/%H}/{camera}/00.00.mp4", video_bytes)
    files.write_file(f"{bucket}/nas/export.mp4", video_bytes)
    site_file = tmp_path / "site.toml"
    page.expected = FAILED_REQUEST_MESSAGE

    tab = BrowserTab(page, server_runner.start_server(SiteEditSession(site_file)).url)
    tab.enter_text("Folder or URL", f"{bucket}/nas")
    expect(page.get_by_text("1 file cannot be placed")).to_be_visible(timeout=30_000)
    expect(page.get_by_text(f"1 file on 1 day, {NOON:%F}, named as by frigate")).to_have_count(2)
    page.wait_for_function("() => document.querySelector('img').naturalWidth")

    tab.click_buttons("Add front", "Draw")
    tab.wait_until_ready()
    tab.click_buttons("Line")
    tab.click_points((384, 200), (384, 430))
    tab.wait_until_saved()  # saving must leave the text of the name field selected
    page.keyboard.type("door\n")
    tab.click_buttons("Flip", "Zone")
    tab.click_points(*TRIANGLE, TRIANGLE[0])
    tab.enter_text("Name", NAME_WITH_MARKUP)
    tab.enter_text("Limit, in people", "3")

    tab.open_step("Places")
    tab.enter_text("The new place's name", "Café Nord")
    tab.enter_text("Monday", "9-5")
    expect(page.get_by_role("alert")).to_contain_text("can be read in two ways")
    for weekday in ("Monday", "Saturday", "Sunday"):
        tab.enter_text(weekday, "11:00-13:00")
    tab.click_buttons("Use Monday's hours up to Friday")
    tab.wait_until_saved()
    site_file.write_text(
        site_file.read_text().replace(
            "[cameras.front]", f"[cameras.front]\nweights = '{weights_file}'"
        )
    )

    tab.open_step("Trial")
    tab.wait_until_ready()
    tab.click_buttons("Try it here")
    expect(page.get_by_role("row", name="door 2 0")).to_be_visible(timeout=120_000)
    page.wait_for_function("() => document.querySelector('video').currentTime > 0.2")

    tab.open_step("Run")
    tab.enter_text("Where counts are stored", f"{bucket}/store")
    tab.enter_text("Count each night at", "03:30")
    tab.wait_until_saved()
    command_lines = page.locator("code")
    expect(command_lines.first).to_contain_text(f"--from {NOON:%F}")
    assert parse_displayed_command(command_lines.last.inner_text())[0] == "serve"
    _, options = parse_displayed_command(command_lines.first.inner_text())
    with patch_flows_inline(), pytest.raises(flows.RunFailedError, match="coverage"):
        flows.nightly(options["site"], first=options["first"])

    visitors = flows.query(
        "SELECT place, round(sum(visitors_in)) FROM place_daily GROUP BY 1", store=site_file
    )
    assert [tuple(row.values()) for row in visitors.to_pylist()] == [("cafe-nord", 2)]
    (tmp_path / "latest.html").write_bytes(files.read_file(f"{bucket}/store/reports/latest.html"))
    page.goto(f"file://{tmp_path}/latest.html")
    assert "At least 2 people came in" in page.inner_text("section")
    site_keys = tomllib.loads(site_file.read_text())
    assert site_keys["schedule"] == "30 3 * * *"
    assert site_keys["places"]["cafe-nord"]["hours"] == {"mon-sun": "11:00-13:00"}
    assert site_keys["cameras"]["front"]["zones"][NAME_WITH_MARKUP]["limit"] == 3


@pytest.mark.slow
@patch_detector()
def test_weights_refitted_on_corrected_detections_can_be_adopted_and_reverted(
    server_runner, page, site_fixture
):
    site_fixture.write_site_file(weights="b.json")
    site_file = site_fixture.site_file
    frames = videos.render_scene_frames(synthetic_scene.generate_crowd(6, 60), 12)
    video_bytes = videos.write_video(site_fixture.directory / "a.mp4", frames).read_bytes()
    write_recording(site_fixture.get_recording_path(NOON), video_bytes)
    server = server_runner.start_server(SiteEditSession(site_file))

    tab = BrowserTab(page, f"{server.url}#step=improve")
    tab.click_buttons("Choose frames")
    tab.wait_until_ready()
    assert page.locator(".head.suggested").count() > 2
    tab.click_points((700, 30))
    tab.click_points((700, 30), button="right")
    expect(page.locator(".head.suggested")).to_have_count(0)
    for _ in range(6):
        tab.click_buttons("Right; next")
        tab.wait_until_ready()

    tab.click_buttons("Refit on 6 checked frames")
    held_routes = []
    page.route("**/keep-weights?*", lambda route: held_routes.append(route), times=1)
    page.get_by_role("button", name="Adopt the new weights").click(timeout=120_000)
    tab.click_buttons("Keep the old")
    with page.expect_request_finished(lambda request: "keep-weights" in request.url):
        held_routes[0].continue_()
    page.reload()
    tab.click_buttons("Adopt the new weights")
    expect(page.get_by_text("They are adopted")).to_be_visible()
    tab.wait_until_saved()
    rows = [row.locator("td").all_inner_texts() for row in page.locator("tr").all()[1:]]
    labelled_total, old_total, new_total = (
        sum(float(row[column_index]) for row in rows) for column_index in (1, 2, 3)
    )
    ratios = old_total / labelled_total, new_total / labelled_total
    assert ratios == pytest.approx((2, 1), rel=0.25)
    adopted_weights = Site(site_file).get_cameras()[0].views[0].weights
    assert adopted_weights.fit.label_source == "heads"

    tab.click_buttons("Undo")
    tab.wait_until_saved()
    assert tomllib.loads(site_file.read_text())["cameras"]["gate"]["weights"] == "b.json"

    tab.click_points((700, 30))
    expect(page.get_by_text("The marks have changed")).to_be_visible()


def test_displayed_command_calibrates_on_clicked_heads_and_heights(
    server_runner, page, training_clip, tmp_path
):
    session = FootageEditSession(training_clip[0], tmp_path / "gate", None)
    tab = BrowserTab(page, server_runner.start_server(session).url)
    tab.wait_until_ready()
    tab.click_buttons("Heads")
    for frame in session.get_recording_cache("").sample_frames()[:10]:
        boxes = synthetic_scene.compute_visible_boxes(
            synthetic_scene.generate_crowd(1, 60), frame.frame_index / 7
        )
        tab.click_points(*((x, y - 0.4 * height) for x, y, _, height in boxes))
        if not boxes:
            tab.click_buttons("Nobody here")
        tab.click_buttons("Next")
        tab.wait_until_ready()
    tab.click_buttons("Heights")
    tab.click_points((100, 134), (100, 200), (600, 290), (600, 400))
    tab.wait_until_saved()

    command_name, options = parse_displayed_command(page.inner_text("code"))
    given_options = {name: value for name, value in options.items() if value}
    with patch_flows_inline():
        weights = flows.calibrate(**given_options, store=tmp_path, detector="none")
    assert command_name == "calibrate"
    assert weights.fit.label_source == "heads"
    assert weights.fit.example_count == 10
    assert weights.fit.perspective_source == "given heights"
    assert weights.fit.held_out_mae < 0.8
    assert weights.perspective.slope == pytest.approx(0.22, abs=0.02)
