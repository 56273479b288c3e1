"""The set-up page's editor of shapes and labels, in a browser."""

import json

import pytest
from playwright.sync_api import expect

from tasks.setup.edit_session import FootageEditSession
from tests.support import videos
from tests.support.setup.browser_tab import BrowserTab
from tests.support.setup.setup_page import FAILED_REQUEST_MESSAGE, TRIANGLE
from tests.support.site_fixture import encode_video_segment, write_recording


class EditorTab(BrowserTab):
    """A tab, with its server, that edits the shapes and labels of `directory / "footage"`."""

    def __init__(self, page, server_runner, directory):
        self._server_runner = server_runner
        self._directory = directory
        self.server = self.start_server()
        super().__init__(page, self.server.url)

    def start_server(self):
        """Start and return a server with a new session on the same files."""
        session = FootageEditSession(self._directory / "footage", self._directory / "gate", None)
        return self._server_runner.start_server(session)

    def read_saved_shapes(self):
        """Wait until all edits are saved, and return the parsed shapes file."""
        self.wait_until_saved()
        return json.loads((self._directory / "gate.shapes.json").read_text())

    def read_saved_heads(self):
        """Wait until all edits are saved, and return each head's (x, y), rounded to 10 pixels."""
        self.wait_until_saved()
        labels_path = self._directory / "gate.labels.csv"
        lines = labels_path.read_text().splitlines()[1:] if labels_path.exists() else []
        rows = [line.split(",") for line in lines]
        return [(round(float(x), -1), round(float(y), -1)) for _, x, y, _ in rows]


@pytest.fixture
def tab(server_runner, page, tmp_path):
    """Return a loaded `EditorTab` on a directory of two recordings."""
    for index in range(2):
        write_recording(tmp_path / f"footage/{index}.mp4", encode_video_segment(index))
    page.expected = FAILED_REQUEST_MESSAGE
    editor_tab = EditorTab(page, server_runner, tmp_path)
    editor_tab.wait_until_ready()
    return editor_tab


def to_approx_points(points, tolerance_pixels=2):
    return [pytest.approx(list(point), abs=tolerance_pixels) for point in points]


def test_mouse_edits_shapes_with_undo_redo_and_zoom(tab, page):
    def measure_screen_distance():
        """Return the length on screen of 100 image pixels."""
        return tab.to_screen_position((100, 100))[0] - tab.to_screen_position((0, 100))[0]

    tab.click_buttons("Zone")
    tab.click_points(*TRIANGLE[:2])
    page.mouse.dblclick(*tab.to_screen_position(TRIANGLE[2]))
    tab.drag_pointer((300, 300), (320, 340))
    tab.drag_pointer((200, 100), (200, 50))
    tab.drag_pointer((280, 150), (290, 170))
    expected_polygon = to_approx_points([(110, 120), (210, 70), (310, 120), (330, 360)])
    assert tab.read_saved_shapes()["zones"]["zone"]["polygon"] == expected_polygon

    tab.click_buttons("Zone")
    tab.click_points((330, 360), (500, 360), (500, 200), (400, 200), (330, 360))
    tab.click_points((330, 360), button="right")
    zones = tab.read_saved_shapes()["zones"]
    assert [len(zone["polygon"]) for zone in zones.values()] == [4, 3]
    tab.click_buttons("Delete")
    assert list(tab.read_saved_shapes()["zones"]) == ["zone"]
    tab.press_keys("Control+z", "Control+z")
    assert len(tab.read_saved_shapes()["zones"]["zone 2"]["polygon"]) == 4
    tab.press_keys("Control+Shift+z")
    assert tab.read_saved_shapes()["zones"] == zones

    unzoomed_distance = measure_screen_distance()
    page.mouse.move(*tab.to_screen_position((600, 300)))
    page.mouse.wheel(0, -400)
    page.wait_for_function("() => document.querySelector('svg').viewBox.baseVal.width < 400")
    tab.drag_pointer((650, 300), (620, 280))
    tab.click_buttons("Line")
    tab.click_points((600, 280), (640, 330))
    assert measure_screen_distance() > 2 * unzoomed_distance
    assert tab.read_saved_shapes()["lines"]["line"] == to_approx_points([(600, 280), (640, 330)])


def test_keyboard_alone_draws_edits_and_deletes_a_mask(tab, page):
    page.get_by_role("button", name="Mask").focus()
    tab.press_keys("Enter", "ArrowUp", "Enter")
    tab.press_keys(*["ArrowRight"] * 5, "Enter")
    tab.press_keys(*["ArrowDown"] * 5, "Enter", "Enter")
    (drawn_mask,) = tab.read_saved_shapes()["masks"]

    tab.press_keys("]", "ArrowLeft")
    (edited_mask,) = tab.read_saved_shapes()["masks"]
    assert len(edited_mask) == 3
    assert edited_mask[0][0] < drawn_mask[0][0]
    assert edited_mask[1:] == drawn_mask[1:]

    tab.press_keys("[", "Delete")
    assert tab.read_saved_shapes()["masks"] == []


def test_touch_input_draws_drags_and_pinch_zooms_on_a_phone(tab, browser):
    with browser.new_context(
        viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True
    ) as phone_context:
        phone_tab = BrowserTab(phone_context.new_page(), tab.server.url)
        phone_tab.wait_until_ready()
        cdp_session = phone_context.new_cdp_session(phone_tab.page)

        def dispatch_swipe(*strokes):
            """Move one finger along each (start, end) pair of `strokes`, in image pixels."""
            start_positions = [phone_tab.to_screen_position(start) for start, _ in strokes]
            end_positions = [phone_tab.to_screen_position(end) for _, end in strokes]
            for event_type, positions in (
                ("touchStart", start_positions),
                ("touchMove", end_positions),
                ("touchEnd", []),
            ):
                touches = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(positions)]
                cdp_session.send(
                    "Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touches}
                )

        phone_tab.page.get_by_role("button", name="Zone").tap()
        for point in (*TRIANGLE, TRIANGLE[0]):
            phone_tab.page.touchscreen.tap(*phone_tab.to_screen_position(point))
        expect(phone_tab.page.get_by_label("Name")).to_be_visible()
        dispatch_swipe([(300, 300), (400, 350)])
        dispatch_swipe([(500, 200), (400, 200)], [(600, 200), (700, 200)])
        phone_tab.page.wait_for_function(
            "() => document.querySelector('svg').viewBox.baseVal.width < 400"
        )
        phone_tab.wait_until_saved()
        assert phone_tab.page.evaluate("document.documentElement.scrollWidth") == 390

    polygon = tab.read_saved_shapes()["zones"]["zone"]["polygon"]
    assert polygon == to_approx_points([*TRIANGLE[:2], (400, 350)], tolerance_pixels=4)


def test_accidental_clicks_and_keystrokes_add_no_annotations(tab, page):
    tab.click_buttons("Heads")
    page.mouse.dblclick(*tab.to_screen_position((200, 200)))
    tab.click_points((210, 200), (400, 200))
    page.keyboard.type("Gate 10")
    tab.click_points((207, 200), button="right")
    assert tab.read_saved_heads() == [(200, 200), (400, 200)]

    tab.click_buttons("Heights")
    tab.click_points((500, 200), (502, 203))
    tab.press_keys("Escape")
    tab.click_points((500, 200), (560, 210))
    expect(page.get_by_role("alert")).to_contain_text("too short or too slanted")
    assert tab.read_saved_shapes()["heights"] == []

    page.route("**/picture?*", lambda route: route.abort())
    tab.click_buttons("Heads", "Next")
    expect(page.get_by_text("This picture cannot be loaded")).to_be_visible()
    tab.click_points((100, 400))
    assert len(tab.read_saved_heads()) == 2


def test_edits_survive_second_tab_external_edit_server_restart_and_reload(
    tab, page, server_runner, browser, tmp_path
):
    shapes_path = tmp_path / "gate.shapes.json"
    with browser.new_context() as second_context:
        second_tab = BrowserTab(second_context.new_page(), tab.server.url)
        second_tab.wait_until_ready()
        tab.click_buttons("Zone")
        tab.click_points(*TRIANGLE, TRIANGLE[0])
        tab.click_buttons("Heads")
        tab.click_points((500, 100))
        tab.wait_until_saved()
        second_tab.click_buttons("Heads")
        second_tab.click_points((600, 100))
        second_tab.wait_until_saved()
    shapes_path.write_text(shapes_path.read_text().replace('"limit": null', '"limit": 7'))

    server_runner.stop_server(tab.server)
    tab.click_points((700, 100))
    tab.click_buttons("Select")
    tab.drag_pointer((300, 300), (320, 340))
    tab.click_buttons("Mask")
    tab.click_points((400, 300), (500, 300))
    expect(page.get_by_role("alert")).to_contain_text("kept in this browser")

    (tmp_path / "footage/1.mp4").unlink()
    assert tab.start_server().url == tab.server.url
    page.reload()
    tab.wait_until_ready()
    tab.click_points((500, 400), (400, 300))
    shapes = tab.read_saved_shapes()
    assert shapes["zones"]["zone"]["limit"] == 7
    assert len(shapes["masks"][0]) == 3
    assert shapes["zones"]["zone"]["polygon"][2:] == to_approx_points([(320, 340)])
    assert tab.read_saved_heads() == [(500, 100), (600, 100), (700, 100)]


def test_annotations_reopen_on_other_recordings_at_half_resolution(
    tab, page, server_runner, tmp_path
):
    tab.click_buttons("Heads")
    tab.click_points((500, 100))
    tab.click_buttons("Line")
    tab.click_points((100, 100), (300, 300))
    tab.wait_until_saved()
    server_runner.stop_server(tab.server)

    for path in (tmp_path / "footage").iterdir():
        path.unlink()
    half_resolution_frames = (
        (seconds, image[::2, ::2].copy()) for seconds, image in videos.render_scene_frames([], 2)
    )
    videos.write_video(tmp_path / "footage/small.mp4", half_resolution_frames)
    page.goto(tab.start_server().url)
    tab.wait_until_ready()
    tab.click_buttons("Select")
    tab.drag_pointer((150, 150), (200, 150))

    line = tab.read_saved_shapes()["lines"]["line"]
    assert line == [[100, 100], pytest.approx([400, 300], abs=2)]
    assert tab.read_saved_heads() == [(500, 100)]
