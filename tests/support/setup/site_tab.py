"""A page object for the set-up page of a site with one camera, two lines, a zone and a place."""

import tomllib

from tasks.setup.site_session import SiteEditSession
from tests.support.setup.browser_tab import BrowserTab

CAMERA_TOML = """size = [768, 432]
lines = { door = [[384, 200], [384, 400]], side = [[600, 200], [600, 400]] }
zones.queue = [[100, 100], [300, 100], [300, 300]]

[places.shop]
entrances = ["gate.door:backward"]
"""


class SiteTab(BrowserTab):
    """A tab, with its server, on the site file of `site_fixture`."""

    def __init__(self, page, server_runner, site_fixture):
        super().__init__(page)
        self.site_file = site_fixture.site_file
        self.url = server_runner.start_server(SiteEditSession(self.site_file)).url

    def load_step(self, step):
        """Open the step named `step` by its URL, and wait for its frame if it shows one."""
        self.page.goto(f"{self.url}#step={step}")
        if step in ("draw", "trial"):
            self.wait_until_ready()

    def read_saved_site(self):
        """Wait until all edits are saved, and return the parsed site file."""
        self.wait_until_saved()
        return tomllib.loads(self.site_file.read_text())

    def read_saved_camera(self):
        return self.read_saved_site()["cameras"]["gate"]

    def read_saved_entrances(self):
        return self.read_saved_site()["places"]["shop"]["entrances"]

    def replace_site_text(self, old_text, new_text):
        """Edit the site file as another editor would."""
        text = self.site_file.read_text()
        assert old_text in text
        self.site_file.write_text(text.replace(old_text, new_text))
