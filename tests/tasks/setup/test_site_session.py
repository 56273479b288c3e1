"""Saving of the set-up page's edits to a site file."""

import json
import tomllib

import pytest

from countcore.errors import InputError
from tasks.config.site import Site
from tasks.setup.site_session import SiteEditSession
from tests.support.setup.session_edits import edit_state

TRIANGLE = [[0, 0], [90, 0], [90, 90]]
SITE_TOML = """# Our shop.
timezone = "UTC"  # as the recorder has it
store = "store"

[cameras.gate]  # by the till
footage = "nas"
shapes = "gate.json"
zones.queue = { polygon = [[0, 0], [9, 0], [9, 9]], limit = 3 }  # fire rules

[[cameras.gate.views]]
from = 2026-03-01  # knocked
lines.door = [[1, 2], [3, 4]]

[places.shop]
entrances = ["gate.door:forward"]
hours = { Mon-Fri = "9am-5pm" }  # winter

[cameras.yard]
footage = [{ path = "old", layout = "dahua" }]
"""


@pytest.fixture
def session(tmp_path):
    (tmp_path / "gate.json").write_text(json.dumps({"size": [768, 432], "masks": [TRIANGLE]}))
    (tmp_path / "site.toml").write_text(SITE_TOML)
    return SiteEditSession(tmp_path / "site.toml")


def extract_comments(toml_text):
    return [line.partition("#")[2] for line in toml_text.splitlines() if "#" in line]


def test_edits_preserve_comments_key_order_and_the_file_of_each_shape(session, tmp_path):
    def mutate_state(state):
        gate, yard = state["cameras"]["gate"], state["cameras"]["yard"]
        gate["views"][""]["zones"]["queue"]["polygon"] = TRIANGLE
        gate["views"][""]["zones"]["till"] = {"polygon": TRIANGLE}
        gate["views"]["2026-03-01"]["lines"]["a.b"] = [[5, 6], [7, 8]]
        gate["display_name"] = 'The "gate"'
        yard["views"]["2026-04-01T10:00:00"] = yard["views"][""] | {"masks": [TRIANGLE]}
        state["places"]["shop"] |= {"capacity": 40, "closed": ["2026-12-25"]}
        state["places"]["shop"]["hours"]["sat"] = "10-14"
        state["cameras"]["hall"] = {"footage": "hall", "views": {}, "labels": {}}

    edit_state(session, mutate_state)
    site_path = tmp_path / "site.toml"
    saved_toml = site_path.read_text()
    assert extract_comments(saved_toml) == extract_comments(SITE_TOML)
    assert saved_toml.startswith(SITE_TOML.partition("zones.queue")[0])
    shapes_file_zones = json.loads((tmp_path / "gate.json").read_text())["zones"]
    assert list(shapes_file_zones) == ["till"]
    site_file_zones = tomllib.loads(saved_toml)["cameras"]["gate"]["zones"]
    assert site_file_zones == {"queue": {"polygon": TRIANGLE, "limit": 3}}

    site = Site(site_path)
    gate, hall, yard = sorted(site.get_cameras(), key=lambda camera: camera.name)
    assert gate.display_name == 'The "gate"'
    assert list(gate.views[1].shapes.lines) == ["door", "a.b"]
    assert hall.name == "hall"
    assert [len(view.shapes.masks) for view in yard.views] == [0, 1]
    assert site.places[0].hours.week[4:] == [[(540, 1020)], [(600, 840)], []]

    edit_state(session, lambda state: state["cameras"]["yard"]["views"].pop("2026-04-01T10:00:00"))
    edit_state(session, lambda state: state["cameras"].pop("hall"))
    assert [len(camera.views) for camera in Site(site_path).get_cameras()] == [2, 1]


def test_edit_preserves_crlf_line_endings(session, tmp_path):
    site_path = tmp_path / "site.toml"
    site_path.write_bytes(SITE_TOML.replace("\n", "\r\n").encode("utf-8-sig"))
    edit_state(
        session, lambda state: state["cameras"]["yard"]["views"][""]["masks"].append(TRIANGLE)
    )
    saved_bytes = site_path.read_bytes()
    assert saved_bytes.count(b"\n") == saved_bytes.count(b"\r\n") > SITE_TOML.count("\n")


def test_invalid_edit_changes_no_file(session, tmp_path):
    def mutate_state(state):
        state["cameras"]["gate"]["views"][""]["masks"] = []
        state["places"]["shop"]["hours"]["sat"] = "10-2"

    original_contents = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    with pytest.raises(InputError, match="can be read in two ways"):
        edit_state(session, mutate_state)
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == original_contents
