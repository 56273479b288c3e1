"""Configuration and fixtures for the whole test suite."""

import os
import shutil
import tempfile
from pathlib import Path
from uuid import uuid4

import cv2
import pytest
from hypothesis import settings

from countcore.datasets import synthetic_scene
from tasks.config import user_files
from tasks.reporting.demo import write_scene
from tests.support import inline
from tests.support.environment import isolate_environment
from tests.support.s3 import FaultInjectingProxy, find_weed_executable, run_seaweedfs

_DEFAULT_FOOTAGE_DIRECTORY = Path(__file__).parents[2] / "shared/footage"
_LOCAL_URL_PREFIXES = ("file:", "data:", "blob:", "http://127.0.0.1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
cv2.setNumThreads(1)


def pytest_configure(config):
    """Isolate the environment, and route all S3 traffic through a proxy on loopback."""
    temporary_directory = tempfile.TemporaryDirectory(prefix="peoplecount-tests-")
    config.add_cleanup(temporary_directory.cleanup)
    isolate_environment(Path(temporary_directory.name))
    config.proxy = FaultInjectingProxy()
    os.environ["AWS_ENDPOINT_URL"] = config.proxy.url


def require_tool(tool_path, reason):
    """Return `tool_path` if it is set. Otherwise skip, or fail in CI, which installs every tool."""
    if not tool_path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return tool_path


@pytest.fixture(scope="session")
def footage():
    """Return the directory of the public footage.

    If it is missing, fail when PEOPLECOUNT_FOOTAGE is set, and otherwise skip.
    """
    configured_path = os.environ.get("PEOPLECOUNT_FOOTAGE")
    directory = Path(configured_path or _DEFAULT_FOOTAGE_DIRECTORY)
    if not directory.is_dir():
        if configured_path:
            pytest.fail(f"PEOPLECOUNT_FOOTAGE={configured_path} is not a directory")
        pytest.skip("the public footage is absent; set PEOPLECOUNT_FOOTAGE to its directory")
    return directory


@pytest.fixture(scope="session")
def proxy(request, tmp_path_factory):
    """Start an S3 server, and yield the `FaultInjectingProxy` in front of it."""
    require_tool(find_weed_executable(), "SeaweedFS (`weed`) is not installed; conda-forge has it")
    with run_seaweedfs(tmp_path_factory.mktemp("s3")) as s3_port:
        request.config.proxy.target_port = s3_port
        yield request.config.proxy


@pytest.fixture
def bucket(proxy):
    """Yield the URL of an empty S3 prefix, and reset the proxy's faults after the test."""
    yield f"s3://bucket/{uuid4().hex}"
    proxy.is_down = False
    proxy.pending_truncation_count = 0
    proxy.rewrite_hook = None


@pytest.fixture(scope="session")
def training_clip(tmp_path_factory):
    """Return the (video path, labels path) of one minute of the synthetic scene."""
    video_path = tmp_path_factory.mktemp("training") / "train.mp4"
    return video_path, write_scene(video_path, synthetic_scene.generate_crowd(1, 60), 60)


@pytest.fixture(scope="session")
def weights(training_clip):
    """Return the `Weights` fitted to `training_clip`."""
    return inline.run_calibrate([training_clip], training_clip[0].parent / "store")


@pytest.fixture(scope="session")
def weights_file(weights, training_clip):
    return Path(user_files.save_json(training_clip[0].parent / "weights.json", weights))


@pytest.fixture(scope="session")
def prefect_server():
    """Start a Prefect server, and yield its API URL."""
    from flows.runtime.server import start_prefect_server

    with start_prefect_server() as wait_for_server:
        yield wait_for_server()
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        EventsWorker.drain_all(timeout=5)
        APILogWorker.drain_all(timeout=5)


@pytest.fixture(scope="module")
def workers(prefect_server):
    """Yield a cluster of two Dask workers that a module's flows share, with a Prefect server."""
    from flows.runtime.cluster import cluster

    with cluster(2) as shared_cluster:
        yield shared_cluster


@pytest.fixture(scope="module")
def browser():
    """Yield a headless Chromium that can reach only 127.0.0.1."""
    from playwright.sync_api import sync_playwright

    executable = require_tool(
        shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium is not installed"
    )
    offline_flags = [
        "--disable-quic",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=offline_flags)


@pytest.fixture
def page(browser):
    """Yield a page, and fail the test if it logs an error, opens a dialog or loads a remote URL.

    A test that causes a console error on purpose sets `page.expected` to a substring of it.
    """
    browser_page = browser.new_page(viewport={"width": 1280, "height": 900})
    browser_page.expected = "\0"  # matches no message
    violations = []

    def reject_dialog(dialog):
        violations.append(dialog.message)
        dialog.dismiss()

    def check_console_message(message):
        if message.type == "error" and browser_page.expected not in message.text:
            violations.append(message.text)

    def check_request(request):
        if not request.url.startswith(_LOCAL_URL_PREFIXES):
            violations.append(request.url)

    browser_page.on("pageerror", violations.append)
    browser_page.on("dialog", reject_dialog)
    browser_page.on("console", check_console_message)
    browser_page.on("request", check_request)
    yield browser_page
    browser_page.close()
    assert violations == []
