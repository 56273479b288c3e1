"""Every command, Python example and sample file in the manual works, in reading order."""

import re
import shlex
import signal
import socket
import tomllib
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from urllib.request import urlopen

import pytest

from countcore.datasets import synthetic_scene
from flows.cli import commands
from flows.cli.app import parse_arguments
from tasks.config.site_keys import SiteKeys
from tasks.labels.alignment import Labels
from tasks.reporting.demo import write_scene
from tasks.setup.annotations import format_frame_id, write_head_labels
from tests.support import command
from tests.support.detector import patch_detector
from tests.support.inline import patch_flows_inline
from tests.support.manual_pages import MANUAL_PAGES, extract_code_blocks
from tests.support.site_fixture import TODAY, write_recording

pytestmark = pytest.mark.slow

VIDEO_SECONDS = 12
READING_ORDER = ["first-count", "README", "cameras", "improving", "questions", "tables", "nightly"]
ORDERED_PAGES = sorted(MANUAL_PAGES, key=lambda page: [*READING_ORDER, page.stem].index(page.stem))
SKIPPED_COMMAND_PREFIXES = (
    "python3.14 -m venv",
    "~/peoplecount/bin/pip",
    "export PATH",
    "make ",
    "dask ",
    "useradd",
    "cp infra/",
    "systemctl",
    "docker compose",
    "micromamba",
    ".tools/",
    ".venv/bin/uv",
    ".venv/bin/python -m benchmarks",
    "PYTHONPATH=",
    "OPENCV_SURF_PYTHON=",
    "YOLO_PYTHON=",
)
"""Commands that are not run here: installation, which CI covers; other programs; benchmarks."""


def write_entrance_annotations(directory):
    """Write the head labels, shapes and clicker sheet of `entrance.mp4` in `directory`."""
    heads_by_frame_id = {}
    for label in Labels(directory / "entrance.csv").rows:
        frame_id = format_frame_id("entrance.mp4", label.frame_reference)
        heads = heads_by_frame_id.setdefault(frame_id, [])
        if label.box:
            x, y, _, height = label.box
            heads.append([x, y - 0.4 * height])
    write_head_labels(str(directory / "entrance.labels.csv"), heads_by_frame_id)
    (directory / "entrance.shapes.json").write_text("{}")
    (directory / "clicks.csv").write_text("from,to,line,in,out\n10:00:00,10:00:12,door,2,1")


def write_example_site(directory):
    """Write the manual's site file, and copy the two videos in `directory` to its recordings."""
    yesterday_noon = TODAY - timedelta(hours=12)
    for start, video_name in (
        (datetime(2026, 3, 2, 10, tzinfo=UTC), "entrance"),
        (yesterday_noon, "evening"),
    ):
        write_recording(
            directory / f"recordings/{start:%Y-%m-%d/%H}/front/00.00.mp4",
            (directory / f"{video_name}.mp4").read_bytes(),
            age_seconds=(TODAY - start).total_seconds(),
        )
    # A few seconds of footage are below the default `min_coverage`.
    (directory / "site.toml").write_text(
        f"min_coverage = 0\n{extract_code_blocks('docs/cameras.md', 'toml')[0]}"
    )


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    """Yield a directory with the manual's inputs: labelled videos, recordings and a site file."""
    directory = tmp_path_factory.mktemp("reader")
    with patch_detector(), patch_flows_inline(), pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setenv("XDG_CACHE_HOME", str(directory / "cache"))
        patch.setattr(commands, "start_prefect_server", lambda: nullcontext(lambda: ""))
        patch.setattr(commands.local_cluster, "prestart_worker", lambda: None)
        patch.setattr(commands.logging_config, "configure_logging", lambda **_: None)
        for seed, video_name in enumerate(("entrance", "evening"), 1):
            crowd = synthetic_scene.generate_crowd(seed, VIDEO_SECONDS)
            write_scene(directory / f"{video_name}.mp4", crowd, VIDEO_SECONDS)
        write_entrance_annotations(directory)
        write_example_site(directory)
        yield directory


def run_inline_command(arguments):
    """Run a command line in this process, and return its problems."""
    return commands.run_command(*parse_arguments(arguments))


def probe_server_command(arguments):
    """Start a server command, return the HTTP status of the first URL it prints, and stop it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = ["--port", str(listener.getsockname()[1])]
    if arguments[0] == "setup":
        flags.append("--no-browser")
    with command.start_cli(*arguments, *flags, use_embedded_server=True, stderr=None) as process:
        try:
            url_matches = (re.search(r"http://127\S+", line) for line in process.stdout)
            url = next(filter(None, url_matches))[0]
            with urlopen(url, timeout=60) as response:
                return response.status
        finally:
            process.send_signal(signal.SIGINT)


def test_every_command_and_python_example_runs(working_directory):
    executed_lines = set()
    for page in ORDERED_PAGES:
        if page.stem == "improving":  # the page assumes that this day has been counted
            arguments = ["nightly", "site.toml", "--from", "2026-03-02", "--to", "2026-03-02"]
            assert run_inline_command(arguments) == []
        for line in "".join(extract_code_blocks(page, "sh")).splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if not program.endswith("peoplecount"):
                assert line.startswith(SKIPPED_COMMAND_PREFIXES), f"{page.name}: untested: {line}"
            elif arguments[0] in ("setup", "serve"):
                assert line in executed_lines or probe_server_command(arguments) == 200
            else:
                assert run_inline_command(arguments) == [], f"{page.name}: {line}"
            executed_lines.add(line)
        for example in extract_code_blocks(page, "python"):
            exec(example, {})


def test_every_toml_sample_is_valid_when_merged_into_the_example_site():
    base_site = tomllib.loads(extract_code_blocks("docs/cameras.md", "toml")[0])
    for page in MANUAL_PAGES:
        for sample in map(tomllib.loads, extract_code_blocks(page, "toml")):
            camera = base_site["cameras"]["front"] | sample.pop("cameras", {}).get("front", {})
            camera |= {key: sample.pop(key) for key in sample.keys() - SiteKeys.model_fields.keys()}
            assert SiteKeys.model_validate(base_site | sample | {"cameras": {"front": camera}})


def test_every_row_of_every_csv_sample_parses_as_a_label(tmp_path):
    for page in MANUAL_PAGES:
        for sample in extract_code_blocks(page, "csv"):
            (tmp_path / "sheet.csv").write_text(sample)
            labels = Labels(tmp_path / "sheet.csv")
            assert len(labels.rows or labels.clicker_rows) == len(sample.splitlines()) - 1
