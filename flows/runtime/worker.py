"""The entry point of a local Dask worker process."""

import asyncio
import os

from flows.runtime.child_process import call_on_parent_exit
from flows.runtime.fast_import import freeze_gc


def main() -> None:
    """Import the pipeline, read the scheduler's address from standard input, and run a worker.

    The worker has one thread. It runs until the scheduler closes it or the parent exits.
    """
    os.dup2(2, 1)  # the parent never reads this pipe, so standard output goes to the log
    with freeze_gc():
        import dask
        from distributed import Worker

        import tasks.pipeline.run  # noqa: F401
        from tasks.execution import worker

    worker.initialise_worker()
    scheduler_address = input()
    call_on_parent_exit(lambda: os._exit(0))
    dask.config.set(
        {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
    )

    async def run_worker() -> None:
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        async with Worker(scheduler_address, nthreads=1, memory_limit=0, **loopback) as dask_worker:  # type: ignore[arg-type]
            await dask_worker.finished()

    asyncio.run(run_worker())
