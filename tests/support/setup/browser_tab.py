"""A page object for the set-up editor."""

from playwright.sync_api import expect

_TO_SCREEN_POSITION_SCRIPT = """(svg, [x, y]) => {
    const point = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM());
    return [point.x, point.y];
}"""


class BrowserTab:
    """A Playwright page that shows the editor. Points are (x, y) in pixels of the video frame."""

    def __init__(self, page, url=None):
        self.page = page
        if url:
            page.goto(url)

    def wait_until_ready(self):
        """Wait until the frame is visible and the loading overlay is hidden."""
        expect(self.page.locator(".stage")).to_be_visible()
        expect(self.page.locator(".veil")).to_be_hidden(timeout=60_000)

    def to_screen_position(self, point):
        """Convert `point` from frame pixels to viewport coordinates."""
        return self.page.locator(".stage svg").evaluate(_TO_SCREEN_POSITION_SCRIPT, list(point))

    def click_points(self, *points, **click_options):
        for point in points:
            self.page.mouse.click(*self.to_screen_position(point), **click_options)

    def drag_pointer(self, start, end):
        self.page.mouse.move(*self.to_screen_position(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.to_screen_position(end), steps=3)
        self.page.mouse.up()

    def click_buttons(self, *names):
        for name in names:
            self.page.get_by_role("button", name=name, exact=True).click()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def open_step(self, name):
        """Click the navigation link of the set-up step `name`."""
        self.page.get_by_role("link", name=name).click()

    def enter_text(self, label, text):
        """Fill the input that has `label` with `text`, and press Enter."""
        self.page.get_by_label(label, exact=True).fill(text)
        self.press_keys("Enter")

    def tab_to(self, control):
        """Press Tab until the locator `control` has the focus."""
        expect(control).to_be_visible()
        for _ in range(60):
            if control.evaluate("element => element === document.activeElement"):
                return
            self.press_keys("Tab")
        raise AssertionError(f"60 presses of Tab did not reach {control}")

    def type_into(self, label, text, *, delay_ms=0):
        """Reach the input that has `label` by Tab, and type `text`, in which a tab presses Tab."""
        self.tab_to(self.page.get_by_label(label, exact=True))
        first_text, *later_texts = text.split("\t")
        self.page.keyboard.type(first_text, delay=delay_ms)
        for later_text in later_texts:
            self.page.keyboard.press("Tab", delay=delay_ms)
            self.page.keyboard.type(later_text, delay=delay_ms)

    def wait_until_saved(self):
        """Wait until `localStorage`, which holds the unsaved edits, is empty."""
        self.page.wait_for_function("() => !Object.keys(localStorage).length")
