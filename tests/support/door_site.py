"""A site whose one camera calibrates itself, watches a shop's door, and may be moved."""

import json
from datetime import timedelta

import flows
from tasks.store.camera_weights import iter_published_views
from tasks.store.cameras import open_camera
from tasks.store.store import Store
from tests.support.inputs.door_clips import HOME, encode_door_clip
from tests.support.site_fixture import NOON, write_recording

ZONE_POLYGON = [[300, 200], [470, 200], [470, 432], [300, 432]]


def get_day_time(day_index, hour=12):
    """Return a time on one of the days that a test films, of which day 4 is yesterday."""
    return NOON + timedelta(days=day_index - 3, hours=hour - 12)


def write_door_site(site, line=None, name="door", extra_toml="", **overrides):
    """Write the site file, with the entrance `name` on `line`, by default that of `HOME`."""
    site.write_site_file(
        f"[places.shop]\nentrances = ['gate.{name}:forward']",
        f"lines.{name} = {json.dumps(line or HOME.get_door_line())}\n{extra_toml}",
        **{"weights": None} | overrides,
    )


def add_door_clip(site, day_index, pose=HOME, *, hour=12, scale=1):
    """Write a recording of `pose`. No two times share their content."""
    clip = encode_door_clip(pose, scale, take=24 * day_index + hour)
    return write_recording(site.get_recording_path(get_day_time(day_index, hour)), clip)


def query_visitors(site):
    """Return the shop's rounded visitors, or None, for each day with footage."""
    rows = site.query_rows(
        "SELECT round(visitors_in) AS visitors FROM place_daily "
        "WHERE date IN (SELECT date FROM counts) ORDER BY date"
    )
    return [row["visitors"] for row in rows]


def read_last_shapes(site):
    """Return the shapes that the newest footage is published with."""
    store = open_camera(Store.open_location(site.store), "gate")
    return next(iter_published_views(store)).shapes


def run_failing(command, site):
    """Run a command of `flows` that must fail, and return its problems as one text."""
    try:
        command(site.site_file)
    except flows.RunFailedError as error:
        return " ".join(error.result.problems)
    raise AssertionError(f"{command} reported no problem")
