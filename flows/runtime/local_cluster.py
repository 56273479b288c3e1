"""Local Dask worker processes: prestarted, added on demand, and replaced when they exit.

Dask's `SubprocessCluster` is not used: its scheduler and workers all keep running after the driver
is killed, and it takes nearly twice as long to return a first result.
"""

import threading

from flows.runtime.child_process import ChildProcess

_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # Make malloc reuse frame-sized arrays, not return them to the kernel and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
}
_prestarted_workers: list[ChildProcess] = []


def prestart_worker() -> None:
    """Start one worker process for the next pool, so that it imports while Prefect starts.

    More than one would slow Prefect's start-up.
    """
    _prestarted_workers.append(_start_worker())


def _start_worker() -> ChildProcess:
    return ChildProcess("flows.runtime.worker", environment=_WORKER_ENVIRONMENT)


class LocalWorkerPool:
    """Up to `max_worker_count` worker processes of the scheduler at `scheduler_address`.

    A background thread replaces workers that exit. The pool never shrinks until it is stopped.
    """

    def __init__(self, scheduler_address: str, max_worker_count: int) -> None:
        self._scheduler_address = scheduler_address
        self._max_worker_count = max_worker_count
        self._target_worker_count = 0
        self._workers: list[ChildProcess] = []
        self._lock = threading.Lock()
        self._stop_event = threading.Event()
        self.last_error = ""
        """The last log line of the worker that exited most recently."""
        threading.Thread(target=self._supervise_workers, daemon=True).start()

    def ensure_workers(self, worker_count: int) -> None:
        """Replace exited workers, and grow the pool to `worker_count`, within its maximum."""
        with self._lock:
            self._target_worker_count = min(
                max(self._target_worker_count, worker_count, len(_prestarted_workers)),
                self._max_worker_count,
            )
            exited_workers = [
                worker for worker in self._workers if worker.process.poll() is not None
            ]
            for worker in exited_workers:
                self.last_error = worker.read_last_error()
                self._workers.remove(worker)
                worker.stop()
            while len(self._workers) < self._target_worker_count and not self._stop_event.is_set():
                self._workers.append(
                    _prestarted_workers.pop() if _prestarted_workers else _start_worker()
                )
                self._workers[-1].send_line(self._scheduler_address)

    def _supervise_workers(self) -> None:
        """Replace exited workers periodically, until the pool is stopped."""
        while not self._stop_event.wait(0.25):
            self.ensure_workers(0)

    def stop(self) -> None:
        """Kill all workers, and start no more."""
        self._stop_event.set()
        with self._lock:
            while self._workers:
                self._workers.pop().stop()
