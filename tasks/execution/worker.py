"""The version check and process set-up that precede every unit of work on a worker."""

import getpass
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import pyarrow as pa
from filelock import FileLock
from numba.core import event

from countcore.counting import frame_counts, time_series
from countcore.detection import detections_table
from countcore.errors import InputError
from countcore.frozen_model import compute_digest
from countcore.vision import points
from tasks.footage import index
from tasks.store import store


def get_versions() -> dict[str, int | str]:
    """Return this installation's component versions, which a run and its workers must share."""
    return {
        "indexer": index.INDEXER_VERSION,
        "extractor": points.EXTRACTOR_VERSION,
        "looker": detections_table.DETECTION_VERSION,
        "weigher": frame_counts.PREDICTOR_VERSION,
        "publisher": time_series.PUBLISHER_VERSION,
        "store": store.STORE_FORMAT_VERSION,
        "code": _hash_source_code(),
    }


@cache
def _hash_source_code() -> str:
    """Return a digest of the Python source of `countcore` and `tasks`.

    Workers import functions by name, so any difference in the source could change a result.
    """
    source_root = Path(__file__).parents[2]
    paths = sorted(
        path for package in ("countcore", "tasks") for path in (source_root / package).rglob("*.py")
    )
    return compute_digest([path.read_text("utf-8") for path in paths])


def check_versions(expected_versions: dict[str, int | str]) -> None:
    """Raise InputError if one of this process's versions differs from `expected_versions`."""
    for component, version in get_versions().items():
        if expected_versions.get(component) != version:
            raise InputError(
                f"a worker has {component} version {version} and this run has "
                f"{expected_versions.get(component)}: install the same peoplecount on every worker"
            )


def run_on_worker(
    expected_versions: dict[str, int | str],
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> Any:
    """Check `expected_versions`, initialise this process, and return `function(*arguments)`."""
    check_versions(expected_versions)
    initialise_worker()
    return function(*arguments)


@cache
def initialise_worker() -> None:
    """Configure this process's libraries, on the first call only.

    Dask runs a worker on each core, so OpenCV and Arrow get one thread. OpenCV's log is silenced,
    and Numba's compilation is serialised across processes.
    """
    cv2.setNumThreads(1)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    pa.set_cpu_count(1)
    event.register("numba:compiler_lock", _CompilerFileLock())


class _CompilerFileLock(event.Listener):
    """A lock that lets one of a user's processes compile at a time, so the others hit the cache."""

    def __init__(self) -> None:
        self._lock = FileLock(Path(tempfile.gettempdir(), f"peoplecount-{getpass.getuser()}.lock"))

    def on_start(self, _: object) -> None:
        self._lock.acquire()

    def on_end(self, _: object) -> None:
        self._lock.release()
