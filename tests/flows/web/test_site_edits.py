"""Edits of a site's shapes, entrances and cameras, in a browser."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tasks.config.shape_anchors import load_drawing_record
from tasks.config.site import Site
from tests.support import videos
from tests.support.inline import patch_flows_inline
from tests.support.setup.browser_tab import BrowserTab
from tests.support.site_fixture import NOON, SEGMENT_SECONDS, write_recording

DATED_VIEW_TOML = """[[cameras.gate.views]]
from = 2026-03-01
lines.door = [[400, 200], [400, 400]]

[places.shop]"""


def test_flipped_entrance_keeps_its_direction_when_restored(site_tab, page):
    site_tab.load_step("places")
    page.get_by_label("gate: side").check()
    page.get_by_label("gate: door").uncheck()
    site_tab.wait_until_saved()
    page.reload()
    page.get_by_label("gate: door").check()
    assert site_tab.read_saved_entrances() == ["gate.side:forward", "gate.door:backward"]

    page.get_by_label("gate: side").uncheck()
    site_tab.click_buttons("Remove the place")
    site_tab.type_into("The new place's name", "Shop\n")
    assert site_tab.read_saved_entrances() == ["gate.door:backward"]
    assert site_tab.read_saved_camera()["lines"]["door"] == [[384, 200], [384, 400]]


def test_rename_reaches_every_view_and_entrance_and_flip_only_this_view(site_tab):
    site_tab.replace_site_text("[places.shop]", DATED_VIEW_TOML)
    site_tab.load_step("draw")
    site_tab.click_buttons("Line: door")
    for name in ("constructor", "__proto__", "front"):
        site_tab.enter_text("Name", name)
        assert site_tab.read_saved_entrances() == [f"gate.{name}:backward"]
    site_tab.click_buttons("Flip")

    camera = site_tab.read_saved_camera()
    assert camera["lines"]["front"] == [[384, 200], [384, 400]]
    assert camera["views"][0]["lines"] == {"front": [[400, 400], [400, 200]]}
    assert site_tab.read_saved_entrances() == ["gate.front:backward"]
    assert load_drawing_record(str(site_tab.site_file), "gate").renames.lines["door"] == "front"


def test_only_door_is_redrawn_on_the_newest_frame_with_its_name_and_direction(
    site_tab, page, site_fixture
):
    site_tab.load_step("draw")
    site_fixture.add_recordings(1)
    page.reload()
    site_tab.wait_until_ready()
    site_tab.click_buttons("Line: door", "Delete")
    expect(page.get_by_text("shop has no other entrance")).to_be_visible()
    site_tab.click_points((450, 400), (450, 200))

    start, end = site_tab.read_saved_camera()["lines"]["door"]
    assert [*start, *end] == pytest.approx([450, 200, 450, 400], abs=2)
    assert site_tab.read_saved_entrances() == ["gate.door:backward"]
    (anchor,) = Site(site_tab.site_file).get_cameras()[0].views[0].anchors.values()
    end_seconds = NOON.timestamp() + 2 * SEGMENT_SECONDS
    assert anchor.timestamp_us / 1e6 == pytest.approx(end_seconds, abs=0.5)


@pytest.mark.slow
def test_drawing_after_a_change_of_resolution_leaves_counted_shapes_in_place(
    site_tab, site_fixture
):
    site_tab.replace_site_text("size = [768, 432]", "")
    with patch_flows_inline():
        site_fixture.run_nightly()
    frames = ((time, image[::2, ::2].copy()) for time, image in videos.render_scene_frames([], 1))
    video_bytes = videos.write_video(site_fixture.directory / "a.mp4", frames).read_bytes()
    write_recording(site_fixture.get_recording_path(NOON + timedelta(hours=1)), video_bytes)
    site_tab.load_step("draw")
    site_tab.click_buttons("Line")
    site_tab.click_points((20, 50), (20, 200))

    camera = site_tab.read_saved_camera()
    assert camera["size"] == [768, 432]
    assert camera["lines"]["line"][1] == pytest.approx([40, 400], abs=2)


def test_undo_and_redo_open_the_step_of_the_edit(site_tab, page):
    site_tab.load_step("draw")
    site_tab.click_buttons("Line: side", "Delete")
    for keys, line_count in (("Control+z", 2), ("Control+y", 1)):
        site_tab.open_step("Run")
        expect(page.get_by_text("Run it")).to_be_visible()
        site_tab.press_keys(keys)
        expect(page.get_by_role("button", name="Line: ")).to_have_count(line_count)
        assert len(site_tab.read_saved_camera()["lines"]) == line_count


def test_stale_tab_neither_duplicates_nor_renames_another_shape(site_tab, page, browser):
    site_tab.load_step("draw")
    with browser.new_context() as second_context:
        stale_tab = BrowserTab(second_context.new_page(), page.url)
        stale_tab.wait_until_ready()
        stale_tab.click_buttons("Line: side")
        site_tab.click_buttons("Line: side")
        site_tab.enter_text("Name", "back")
        site_tab.wait_until_saved()
        stale_tab.enter_text("Name", "rear")
        expect(stale_tab.page.get_by_role("alert")).to_contain_text("changed in another tab")
        assert set(site_tab.read_saved_camera()["lines"]) == {"door", "back"}

        # Both tabs call their new line "line", and the server renames the later one.
        for tab, x in ((site_tab, 50), (stale_tab, 700)):
            tab.click_buttons("Line")
            tab.click_points((x, 50), (x, 400))
            tab.wait_until_saved()
        expect(stale_tab.page.get_by_label("Name")).to_have_value("line 2")
        stale_tab.enter_text("Name", "right")
        stale_tab.wait_until_saved()
    lines = site_tab.read_saved_camera()["lines"]
    assert [lines[name][0][0] for name in ("line", "right")] == pytest.approx([50, 700], abs=2)


def test_camera_added_again_under_one_name_shows_its_own_footage(site_tab, page, site_fixture):
    site_tab.load_step("cameras")
    expect(page.get_by_text("1 file on 1 day")).to_be_visible()
    site_fixture.add_recordings(0, 1, camera="yard")
    site_tab.replace_site_text("layout =", "recorder_name = 'yard'\nlayout =")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_text("2 files on 1 day")).to_be_visible()


@pytest.mark.slow
def test_trial_picture_is_read_only_and_its_result_is_hidden_once_outdated(site_tab, page):
    def run_trial():
        site_tab.click_buttons("Try it here")
        expect(page.get_by_role("row", name="door")).to_be_visible(timeout=120_000)

    site_tab.load_step("trial")
    site_text = site_tab.site_file.read_text()
    site_tab.drag_pointer((384, 300), (450, 300))
    site_tab.press_keys("]", "Delete")
    run_trial()
    assert site_tab.site_file.read_text() == site_text

    site_tab.load_step("draw")
    site_tab.click_buttons("Line: door", "Flip")
    site_tab.open_step("Trial")
    expect(page.get_by_text("The shapes have changed")).to_be_visible()
    expect(page.locator("table, video").filter(visible=True)).to_have_count(0)

    run_trial()
    site_tab.replace_site_text("a.json", "b.json")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_text("The weights have changed")).to_be_visible()


def test_refit_is_offered_only_with_enough_checked_frames(site_tab, page, site_fixture):
    (site_fixture.directory / "gate.heads.csv").write_text(
        f"frame,x,y,source\n3,50,50,./{NOON:%F/%H}/gate/00.00.mp4\n"
    )
    site_tab.load_step("improve")
    expect(page.get_by_role("button", name="Check 3 more frames to refit")).to_be_disabled()
