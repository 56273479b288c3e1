"""The `count` command, which counts all the footage at the given locations."""

import time

from countcore.errors import InputError
from tasks.analysis.health import describe_drift
from tasks.analysis.totals import (
    compute_totals,
    iter_published_frames,
    read_failure_messages,
    summarise_failures,
)
from tasks.commands.camera_runs import open_camera_for_publishing
from tasks.commands.results import CameraResult, RunResult
from tasks.commands.rollup_refresh import refresh_rollups_after_run
from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.footage.listing import describe_missing_footage
from tasks.pipeline.planning import CountRequest
from tasks.pipeline.result import StageResult
from tasks.pipeline.run import count_footage
from tasks.reporting.pages.count import write_count_page
from tasks.store.store import Store


def run_count(
    root: Store, executor: Executor, cameras: list[Camera], *, redo: bool = False
) -> RunResult:
    """Count all footage of `cameras`, write their count pages and refresh the rollups.

    Counted footage is restated with the settings that are given, and keeps its other settings.
    `redo` extracts it again where its points are missing or outdated.
    """
    results_and_pages = executor.map_concurrently(
        lambda camera: _count_camera(root, executor, camera, redo), cameras
    )
    page_urls = [url for _, camera_page_urls in results_and_pages for url in camera_page_urls]
    camera_results = [camera_result for camera_result, _ in results_and_pages]
    return refresh_rollups_after_run(root, None, RunResult(root.url, camera_results, page_urls))


def _count_camera(
    root: Store, executor: Executor, camera: Camera, redo: bool
) -> tuple[CameraResult, list[str]]:
    """Count `camera` under its lease, and return its result and the URLs of its count pages.

    Raise InputError if it has no recordings.
    """
    start_time = time.monotonic()
    view = camera.views[0]
    has_settings = view.weights or view.shapes or camera.rate or camera.footage_locations[0].fps
    request = CountRequest("count" if has_settings else None, redo)
    with open_camera_for_publishing(root, executor, camera) as (store, repair_result):
        scan, result = count_footage(store, executor, camera, request)
        if not scan.recordings:
            raise InputError(
                (result.problems or [describe_missing_footage(camera.footage_locations[0].url)])[0]
            )
        sources = {recording.source for recording in scan.recordings}
        failure_messages = [
            message for day in scan.days for message in read_failure_messages(store, day, sources)
        ]
        result += StageResult(
            summarise_failures(failure_messages), warnings=describe_drift(store, scan.days)
        )
        totals = compute_totals(root, iter_published_frames(store, scan.days, scan.recordings))
        has_failed = not totals.coverage and not totals.is_withdrawn
        result += (
            StageResult(totals.describe_uncounted_footage())
            if has_failed
            else StageResult(notes=totals.describe_uncounted_footage())
        )
        result = repair_result + result
        warnings = list(
            dict.fromkeys(
                [*result.problems, *result.warnings, *totals.describe_uncounted_footage()]
            )
        )
        page_urls = write_count_page(store, executor, scan.days, sources, warnings)
    return CameraResult.from_stage_result(camera.name, result, start_time, totals), page_urls
