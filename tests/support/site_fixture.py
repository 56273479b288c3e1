"""A site on disk, to which a test adds short recordings in Frigate's layout."""

import json
import os
import shutil
import time
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import flows
from countcore.datasets import synthetic_scene
from tests.support import inline, videos

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
NOON = TODAY - timedelta(days=2, hours=-12)
"""12:00 UTC on the day before yesterday."""
SITE_CROWD = synthetic_scene.generate_crowd(6, 60)
SEGMENT_SECONDS = 4


@cache
def encode_video_segment(segment_index, background_seed=0):
    """Return the bytes of an MP4 of `SITE_CROWD`, from `segment_index * SEGMENT_SECONDS` on."""
    with TemporaryDirectory() as directory:
        frames = videos.render_scene_frames(
            SITE_CROWD,
            SEGMENT_SECONDS,
            start_seconds=segment_index * SEGMENT_SECONDS,
            background_seed=background_seed,
        )
        return videos.write_video(Path(directory, "a.mp4"), frames).read_bytes()


def write_recording(path, data, *, age_seconds=86_400):
    """Write `data` with a modification time `age_seconds` in the past, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    os.utime(path, (time.time() - age_seconds,) * 2)
    return path


class SiteFixture:
    """A directory with a site file and two weights files: `b.json` doubles `a.json`'s counts."""

    def __init__(self, directory, weights_file):
        self.directory = directory
        self.site_file = directory / "site.toml"
        self.store = directory / "store"
        directory.mkdir(exist_ok=True)
        shutil.copy(weights_file, directory / "a.json")
        doubled_weights = json.loads(Path(weights_file).read_text())
        doubled_weights["model"]["scale"] *= 2
        (directory / "b.json").write_text(json.dumps(doubled_weights))
        self.write_site_file()

    def write_site_file(self, top_level_toml="", camera_toml="", *, cameras=("gate",), **overrides):
        """Write the site file, with `top_level_toml` at top level and `camera_toml` in each camera.

        `overrides` replace the default values of the keys below, and None omits a key.
        """
        values = {
            "store": "store",
            "timezone": "UTC",
            "footage": "nas",
            "layout": "frigate",
            "weights": "a.json",
            "min_coverage": 0,
        } | overrides

        def format_keys(*keys):
            return "".join(f"{key} = {values[key]!r}\n" for key in keys if values[key] is not None)

        camera_tables = (
            f"[cameras.{camera}]\n{format_keys('footage', 'layout', 'weights')}{camera_toml}\n"
            for camera in cameras
        )
        site_keys = format_keys("store", "timezone", "min_coverage")
        self.site_file.write_text(f"{site_keys}{top_level_toml}\n{''.join(camera_tables)}")

    def get_recording_path(self, start, camera="gate"):
        """Return Frigate's path for a recording that begins at the datetime `start`."""
        return self.directory / f"nas/{start:%Y-%m-%d/%H}/{camera}/{start:%M.%S}.mp4"

    def add_recordings(self, *segment_indices, start=NOON, camera="gate", background_seed=0):
        """Write a recording of each segment, and return their paths. Index 0 begins at `start`."""
        return [
            write_recording(
                self.get_recording_path(start + timedelta(seconds=SEGMENT_SECONDS * index), camera),
                encode_video_segment(index, background_seed),
            )
            for index in segment_indices
        ]

    def run_nightly(self, **options):
        return flows.nightly(self.site_file, **options)

    def read_tables(self, *names):
        """Return `inline.read_store_tables` for the tables `names`, or for its default ones."""
        return inline.read_store_tables(self.store, *([names] if names else []))

    def query_rows(self, sql):
        """Return the rows of `sql` as dictionaries."""
        return flows.query(sql, store=self.site_file).to_pylist()

    def query_single_row(self, sql):
        """Return the only row of `sql` as a tuple, or its value if it has one column."""
        (row,) = self.query_rows(sql)
        return tuple(row.values()) if len(row) > 1 else next(iter(row.values()))

    def compute_reference_tables(self):
        """Return the tables of one nightly run over the current footage, in a temporary store."""
        reference_site_file = self.directory / "reference.toml"
        reference_store = self.directory / "reference"
        lines_after_store = self.site_file.read_text().splitlines()[1:]
        reference_site_file.write_text("\n".join(["store = 'reference'", *lines_after_store]))
        flows.nightly(reference_site_file)
        tables = inline.read_store_tables(reference_store)
        shutil.rmtree(reference_store)
        return tables
