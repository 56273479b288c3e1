import pytest

from tests.support.setup.setup_page import FAILED_REQUEST_MESSAGE, ServerRunner
from tests.support.setup.site_tab import CAMERA_TOML, SiteTab


@pytest.fixture
def server_runner(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    runner = ServerRunner()
    yield runner
    runner.stop_all_servers()


@pytest.fixture
def site_tab(server_runner, page, site_fixture):
    """Return a `SiteTab` that has loaded nothing yet, on a site with one recording."""
    site_fixture.write_site_file(camera_toml=CAMERA_TOML)
    site_fixture.add_recordings(0)
    page.expected = FAILED_REQUEST_MESSAGE
    return SiteTab(page, server_runner, site_fixture)
