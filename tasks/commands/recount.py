"""The `recount` command, which restates counts from stored points."""

import time
from collections.abc import Sequence
from datetime import date
from itertools import batched

from tasks.analysis.totals import compute_totals, iter_published_frames
from tasks.commands.camera_runs import open_camera_for_publishing, run_per_camera
from tasks.commands.results import CameraResult, RunResult
from tasks.commands.rollup_refresh import refresh_rollups_after_run
from tasks.commands.selection import CameraSelection
from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.pipeline.ownership import reject_site_managed_days
from tasks.pipeline.publishing.undo import publish_undo
from tasks.pipeline.recovery.intermediates import restore_intermediates
from tasks.pipeline.result import StageResult
from tasks.pipeline.run import recount_days
from tasks.reporting.pages.count import write_count_page
from tasks.store.manifest_loading import iter_manifests, list_published_days
from tasks.store.store import CameraStore, Store
from tasks.timestamps import MAX_DAYS_PER_BATCH, check_date_order


def run_recount(
    root: Store,
    executor: Executor,
    selection: CameraSelection,
    first: date | None = None,
    last: date | None = None,
    *,
    undo: bool = False,
) -> RunResult:
    """Restate the published days of the selected cameras with their settings, and refresh rollups.

    `first` and `last` are inclusive, and None is unbounded. A camera without a site also gets a
    count page. With `undo`, each segment's last recount is reversed, and the settings are not used.
    """
    check_date_order(first, last)
    page_urls: list[str] = []

    def recount_camera(camera: Camera) -> CameraResult:
        start_time = time.monotonic()
        with open_camera_for_publishing(root, executor, camera, can_decode=False) as (
            store,
            result,
        ):
            days = list_days_to_recount(store, first, last)
            restate_days = _undo_recount if undo else recount_days
            for batch in batched(days, MAX_DAYS_PER_BATCH):
                result += restate_days(store, executor, camera, batch)
            totals = compute_totals(root, iter_published_frames(store, days))
            if camera.owner is None and days:
                warnings = [*result.problems, *result.notes, *totals.describe_uncounted_footage()]
                page_urls.extend(write_count_page(store, executor, days, (), warnings))
        notes = (
            totals.describe_uncounted_footage()
            if totals.seconds_by_quality
            else ["nothing is counted on those days"]
        )
        if undo:
            notes += _describe_undo(camera, result)
        return CameraResult.from_stage_result(
            camera.name, result + StageResult(notes=notes), start_time, totals
        )

    camera_results = run_per_camera(executor, recount_camera, selection.cameras)
    return refresh_rollups_after_run(
        root, selection.site, RunResult(root.url, camera_results, page_urls)
    )


def list_days_to_recount(store: CameraStore, first: date | None, last: date | None) -> list[date]:
    """Return the published days from `first` to `last`, inclusive. None is unbounded."""
    return [day for day in list_published_days(store) if (first or day) <= day <= (last or day)]


def _undo_recount(
    store: CameraStore, executor: Executor, camera: Camera, days: Sequence[date]
) -> StageResult:
    """Reverse the last recount of `days`, and predict any frame counts that were pruned since."""
    reject_site_managed_days(camera, iter_manifests(store, days))
    result = executor.run_stage(publish_undo, store, days)
    restored_manifests = iter_manifests(store, result.published_days)
    return result + restore_intermediates(store, executor, restored_manifests, [])[1]


def _describe_undo(camera: Camera, result: StageResult) -> list[str]:
    """Return a note if there was nothing to undo, or if the site file may repeat the change."""
    if not any(restatement.cause == "undo" for _, restatement in result.restatements):
        return [] if result.problems else ["there is no recount to undo on those days"]
    note = "new footage, and any later recount, still get the site file's weights and shapes"
    return [note] if camera.owner else []
