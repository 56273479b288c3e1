"""The `repair` command, which verifies every file of a store and rebuilds what it can."""

import time

from tasks.commands.camera_runs import run_per_camera
from tasks.commands.results import CameraResult, RunResult
from tasks.commands.rollup_refresh import refresh_rollups_after_run
from tasks.commands.selection import CameraSelection
from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.pipeline import ownership
from tasks.pipeline.recovery.repair import repair_all_days
from tasks.store.cameras import lease_camera
from tasks.store.store import Store


def run_repair(root: Store, executor: Executor, selection: CameraSelection) -> RunResult:
    """Verify and repair the files of every day of the selected cameras, and rebuild the rollups."""

    def repair_camera(camera: Camera) -> CameraResult:
        start_time = time.monotonic()
        with lease_camera(root, camera.name, camera.timezone) as store:
            ownership.register_owner(store, camera)
            result = CameraResult.from_stage_result(
                camera.name, repair_all_days(store, executor), start_time
            )
        result.notes = result.notes or ([] if result.problems else ["every file is intact"])
        return result

    camera_results = run_per_camera(executor, repair_camera, selection.cameras)
    return refresh_rollups_after_run(
        root, selection.site, RunResult(root.url, camera_results), force_rebuild=True
    )
