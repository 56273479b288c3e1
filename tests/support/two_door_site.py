"""A counted site with two cameras, each with a door and a zone, and a place behind both doors."""

from datetime import timedelta

from tests.support.site_fixture import NOON

CAMERAS = ("gate", "back")
FIRST_NOON = NOON - timedelta(days=2)
"""The time of the first recordings. The others are at `NOON`, after a day without footage."""


def write_two_door_site(site, *, door_x=500, extra_toml="", **overrides):
    """Write the site file, with `extra_toml` in each camera. See `write_site_file` for the rest."""
    site.write_site_file(
        "[places.shop]\nentrances = ['gate.door:forward', 'back.door:backward']",
        f"lines.door = [[{door_x}, 0], [{door_x}, 432]]\n"
        f"zones.left = [[0, 0], [400, 0], [400, 432], [0, 432]]\n{extra_toml}",
        cameras=CAMERAS,
        **overrides,
    )


def count_two_door_site(site):
    """Add recordings on two days to the `SiteFixture`, and count them with `a.json`."""
    write_two_door_site(site)
    for camera, segment_indices in zip(CAMERAS, [(0, 1), (2, 3)], strict=True):
        for start in (FIRST_NOON, NOON):
            site.add_recordings(*segment_indices, start=start, camera=camera)
    site.run_nightly()
