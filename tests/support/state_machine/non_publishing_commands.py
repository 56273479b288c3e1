"""Calls of the commands that must not change a published file, for the state machine."""

from datetime import timedelta

import flows
from tests.support.site_fixture import NOON

EVALUATED_DAY = NOON.date()


def _evaluate_file(site, path, **store_options):
    weights_paths = [site.directory / "a.json", site.directory / "b.json"]
    flows.evaluate(path, weights=weights_paths, rate=2, **store_options)


def _render_file(site, path, **store_options):
    flows.render(
        path,
        out=site.directory / "a.png",
        weights=site.directory / "b.json",
        start=NOON + timedelta(hours=3),
        **store_options,
    )


def _calibrate_file(site, path, **store_options):
    labels_path = site.directory / "totals.csv"
    labels_path.write_text("frame,count\n0,5\n2,5")
    flows.calibrate(
        path, labels=labels_path, out=site.directory / "c.json", detector="none", **store_options
    )


_FILE_COMMANDS = {
    "evaluate file": _evaluate_file,
    "render file": _render_file,
    "calibrate file": _calibrate_file,
}
_SITE_COMMANDS = {
    "evaluate site": lambda site_file: flows.evaluate(
        site_file, first=EVALUATED_DAY, last=EVALUATED_DAY
    ),
    "prune superseded files": lambda site_file: flows.prune(site_file, delete=True),
    "prune all points": lambda site_file: flows.prune(site_file, delete=True, points_older_than=0),
    "inspect site": lambda site_file: (
        flows.status(site_file),
        flows.preview(site_file),
        flows.report(site_file),
    ),
}
COMMAND_NAMES = [*_FILE_COMMANDS, *_SITE_COMMANDS]


def run_command(command_name, site, camera, recording_path):
    """Run one of `COMMAND_NAMES` on `site`, or on `recording_path` as footage of `camera`."""
    if command_name in _FILE_COMMANDS:
        _FILE_COMMANDS[command_name](site, recording_path, store=site.store, camera=camera)
    else:
        _SITE_COMMANDS[command_name](site.site_file)
