import pytest

from tests.support.shop_site import ONE_ENTRANCE_TOML, configure_shop


@pytest.fixture
def shop(site_fixture):
    """Return a site whose place has one entrance and is open from 09:00 to 17:00 on weekdays."""
    configure_shop(site_fixture, f'{ONE_ENTRANCE_TOML}\nhours = {{mon-fri = "09:00-17:00"}}')
    return site_fixture
