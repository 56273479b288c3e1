"""The set-up that publishing commands share, and their concurrent execution over cameras."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tasks.commands.results import CameraResult
from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.pipeline import ownership
from tasks.pipeline.publishing.shape_renames import publish_pending_renames
from tasks.pipeline.recovery.repair import repair_changed_days
from tasks.pipeline.result import StageResult
from tasks.storage_errors import format_user_error
from tasks.store.cameras import lease_camera
from tasks.store.store import CameraStore, Store

log = logging.getLogger("peoplecount")


@contextmanager
def open_camera_for_publishing(
    root: Store, executor: Executor, camera: Camera, *, can_decode: bool = True
) -> Iterator[tuple[CameraStore, StageResult]]:
    """Hold the lease of `camera`, register its owner and repair the days whose files changed.

    Lines and zones that the site file has renamed are renamed in the published days. Yield the
    camera's store and the result. The repair opens recordings only if `can_decode` is set.
    """
    with lease_camera(root, camera.name, camera.timezone) as store:
        ownership.register_owner(store, camera)
        result = repair_changed_days(store, executor, can_decode=can_decode)
        yield store, result + publish_pending_renames(store, executor, camera)


def run_per_camera(
    executor: Executor, run_camera: Callable[[Camera], CameraResult], cameras: Sequence[Camera]
) -> list[CameraResult]:
    """Call `run_camera` concurrently on each of `cameras`, and return the results in order.

    An exception for a site's camera becomes a problem in its result, so that the other cameras
    still run. For a camera without a site, the exception propagates.
    """

    def run_capturing_errors(camera: Camera) -> CameraResult:
        try:
            return run_camera(camera)
        except Exception as error:
            if camera.owner is None:  # The command's own arguments defined this camera.
                raise
            message = format_user_error(error)
            log.debug("%s failed", camera.name, exc_info=True)
            return CameraResult(camera.name, problems=[message or f"unexpected {error!r}"])

    return executor.map_concurrently(run_capturing_errors, cameras)
