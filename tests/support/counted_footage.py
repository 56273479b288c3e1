"""Footage that is already counted: the initial state for tests of later runs."""

import json

import flows
from tests.support.site_fixture import encode_video_segment, write_recording

WEST_POLYGON = [[0, 0], [384, 0], [384, 432], [0, 432]]
SHAPES_TOML = f"zones.west = {WEST_POLYGON}\nlines.door = [[400, 0], [400, 432]]"
STORE_OPTIONS = {"store": "store", "camera": "gate"}


def count_three_recordings(site):
    site.write_site_file(camera_toml=SHAPES_TOML)
    site.add_recordings(0, 1, 2)
    site.run_nightly()


def count_undated_recording(site):
    """Count an undated recording, `a.mp4`, with `a.json` and a zone, and return its path."""
    shapes_json = json.dumps({"zones": {"west": WEST_POLYGON}})
    (site.directory / "shapes.json").write_text(shapes_json)
    path = write_recording(site.directory / "a.mp4", encode_video_segment(0))
    flows.count(path, weights="a.json", shapes="shapes.json", **STORE_OPTIONS)
    return path


def query_source_rows(site, source_suffix):
    """Return the rows of `counts` whose source ends with `source_suffix`, in frame order."""
    return site.query_rows(f"FROM counts WHERE source LIKE '%{source_suffix}' ORDER BY frame")
