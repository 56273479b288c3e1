"""Elapsed time of whole commands, including start-up, and of the set-up page's requests."""

import sys
import threading
import time
from datetime import datetime, timedelta
from itertools import count

import httpx

from benchmarks.accuracy import get_pets_paths
from benchmarks.measure import ensure_cached_path, loop_video, measure_command, time_call
from benchmarks.speed import write_weights_files
from flows.web.server import SetupServer
from tasks.setup.site_session import SiteEditSession

EMPTY_FLOW_SCRIPT = "import prefect; prefect.flow(lambda: None, name='empty')()"
_DATE_ARGUMENTS = ("--from", "2026-03-02", "--to", "2026-03-02")
_FRIGATE_FILE_COUNT = 100_000


def run_benchmark(footage_directory, work_directory):
    """Yield tables of the time of each command, and of each request of the set-up page."""
    new_stores = (work_directory / f"store-{index}" for index in count())
    _, weights_path = write_weights_files(footage_directory, work_directory)
    yield (
        "Commands",
        ["command", "seconds", "against", "ratio"],
        _measure_commands(footage_directory, work_directory, weights_path, new_stores),
    )
    video_path = loop_video(get_pets_paths(footage_directory, "13-57")[0], 10)
    yield (
        "The set-up page on 100,000 files",
        ["step", "seconds"],
        _measure_setup_page(work_directory, video_path),
    )


def _measure_commands(footage_directory, work_directory, weights_path, new_stores):
    """Yield a row for each command. `new_stores` is an iterator of unused store paths."""

    def measure_min_seconds(*arguments, **options):
        return min(measure_command(*arguments, **options).seconds for _ in range(3))

    numpy_import_seconds = measure_min_seconds("-c", "import numpy", program=sys.executable)
    empty_flow_seconds = measure_min_seconds("-c", EMPTY_FLOW_SCRIPT, program=sys.executable)
    for arguments in (["--help"], ["count", "--wrong"], ["count", work_directory / "absent.mp4"]):
        seconds = measure_min_seconds(*arguments, expected_exit_codes=(0, 2))
        yield [
            " ".join(str(argument).removeprefix(f"{work_directory}/") for argument in arguments),
            f"{seconds:.2f}",
            "importing NumPy",
            f"{seconds / numpy_import_seconds:.2f}x",
        ]
    video_path, labels_path = get_pets_paths(footage_directory, "13-57")
    short_video_path = loop_video(video_path, 10)
    store_option = ["--store", next(new_stores)]
    weights_option = ["--weights", weights_path]
    labels_option = ["--labels", labels_path]
    measure_command("count", short_video_path, *weights_option, *store_option)
    for name, arguments in {
        "count, nothing new": ["count", short_video_path, *weights_option, *store_option],
        "count, 10 s": ["count", short_video_path, *weights_option, "--store", next(new_stores)],
        "calibrate, 31 s": [
            "calibrate",
            video_path,
            *labels_option,
            "--out",
            work_directory / "labelled.json",
            *store_option,
        ],
        "evaluate, 31 s": ["evaluate", video_path, *labels_option, *weights_option, *store_option],
        "render, 31 s": [
            "render",
            video_path,
            *weights_option,
            "--out",
            work_directory / "out.mp4",
            *store_option,
        ],
        "calibrate without labels, 31 s": [
            "calibrate",
            video_path,
            "--out",
            work_directory / "unlabelled.json",
            *store_option,
        ],
        "query": ["query", "SELECT avg(people) FROM counts", *store_option],
    }.items():
        seconds = measure_command(*arguments).seconds
        ratio = seconds / empty_flow_seconds
        yield [name, f"{seconds:.1f}", "an empty Prefect flow", f"{ratio:.2f}x"]
    sparse_video_path = get_pets_paths(footage_directory, "12-34")[0]
    for minutes in (1, 10):
        long_video_path = loop_video(sparse_video_path, 60 * minutes)
        usage = measure_command("count", long_video_path, "--store", next(new_stores))
        name = f"first count, {minutes} min of 12-34"
        yield [name, f"{usage.seconds:.1f}", "a worker's peak memory", f"{usage.worker_mb:.0f} MB"]
    site_path = _create_site(work_directory, loop_video(sparse_video_path, 600))
    usage = measure_command("nightly", site_path, *_DATE_ARGUMENTS)
    yield ["a new site's first night, 2 cameras of 10 min", f"{usage.seconds:.1f}", "", ""]


def _measure_setup_page(work_directory, video_path):
    """Yield a row for each request of the page, from camera discovery to a camera's frames."""
    frigate_directory = ensure_cached_path(
        "frigate", lambda path: _create_frigate_tree(path, video_path)
    )
    server = SetupServer(SiteEditSession(work_directory / "frigate.toml"))
    threading.Thread(target=server.run).start()
    with httpx.Client(base_url=f"{server.url}api", timeout=600) as client:

        def discover_cameras():
            body = {"folder": str(frigate_directory)}
            client.post("/jobs/discover", json=body).raise_for_status()
            while not client.get("/jobs/discover").json()["is_finished"]:
                time.sleep(0.05)

        def request_route(route):
            client.get(route, params={"camera": "camera0"}).raise_for_status()

        yield ["finding its four cameras", f"{time_call(discover_cameras):.1f}"]
        with (work_directory / "frigate.toml").open("a") as site_file:
            site_file.write(
                f"[cameras.camera0]\nfootage = '{frigate_directory}'\nlayout = 'frigate'\n"
            )
        for name, route in {
            "opening the page again": "/state",
            "a camera's files and days": "/summary",
            "its picture": "/cover",
            "its twenty frames": "/frames",
        }.items():
            yield [name, f"{time_call(request_route, route):.1f}"]
    server.stop()


def _create_site(directory, video_path):
    """Create a site of two cameras that each recorded `video_path`, and return its file's path."""
    toml_lines = ['store = "new"', 'timezone = "UTC"', "min_coverage = 0"]
    for camera in ("north", "south"):
        (directory / camera).mkdir()
        (directory / camera / "20260302_100000.mp4").symlink_to(video_path)
        toml_lines += [f"[cameras.{camera}]", f'footage = "{camera}"']
    (directory / "new.toml").write_text("\n".join(toml_lines))
    return directory / "new.toml"


def _create_frigate_tree(directory, video_path):
    """Fill `directory` with symbolic links to `video_path`, in Frigate's layout for 4 cameras."""
    for index in range(_FRIGATE_FILE_COUNT):
        start = datetime(2026, 3, 2) + timedelta(seconds=10 * (index // 4))
        path = directory / f"{start:%Y-%m-%d/%H}/camera{index % 4}/{start:%M.%S}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(video_path)
