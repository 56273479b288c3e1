"""Execution of calls as plain Dask futures. No other module has a client of the scheduler."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any
from uuid import uuid4

import dask
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, as_completed
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError

from countcore.errors import InputError, PeoplecountError
from flows.runtime import progress
from flows.runtime.local_cluster import LocalWorkerPool
from tasks import files
from tasks.execution import worker
from tasks.execution.executor import CallArguments, WorkerCrashError

_FIRST_WORKER_TIMEOUT_SECONDS = 100
_UNRESPONSIVE_TIMEOUT_SECONDS = 60  # without workers, or without a reply from the scheduler
_HEALTH_CHECK_INTERVAL_SECONDS = 2  # between checks for workers, while no future completes
_POLL_INTERVAL_SECONDS = 0.005  # between checks for a completed future
_CONNECT_TIMEOUT_SECONDS = 15
_MIN_ASSUMED_REMOTE_THREADS = 16  # an adaptive cluster scales up only if it sees queued calls
_MAX_SUBMITTED_CALLS_PER_THREAD = 4  # limits the unfinished futures of one map

log = logging.getLogger("peoplecount")
_active_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def cluster(workers: int | None = None, scheduler: str | None = None) -> Iterator[Cluster]:
    """Yield a cluster on the Dask scheduler at `scheduler`, or else a local one that stops on exit.

    A local cluster has up to `workers` processes, by default one per core. A nested call yields
    the enclosing cluster, whatever its own arguments, so nested flows share one.
    """
    if workers is not None and workers < 1:
        raise InputError(f"there must be at least one worker, not {workers}")
    files.reject_url_credentials(scheduler or "")
    with ExitStack() as stack:
        shared_cluster = _active_cluster.get()
        if shared_cluster is None:
            shared_cluster = Cluster(workers or CPU_COUNT, scheduler, stack)
            stack.callback(_active_cluster.reset, _active_cluster.set(shared_cluster))
        yield shared_cluster


class Cluster:
    """A Dask cluster that connects or starts on its first call, and closes with `exit_stack`.

    If `scheduler_address` is None, it is local and has up to `worker_count` processes.
    """

    def __init__(
        self, worker_count: int, scheduler_address: str | None, exit_stack: ExitStack
    ) -> None:
        self._thread_count = worker_count
        self._scheduler_address = scheduler_address
        self._exit_stack = exit_stack
        self._client: Client | None = None
        self._local_pool: LocalWorkerPool | None = None
        self._lock = threading.Lock()
        self._pending_call_count = 0
        self._closed_reason = ""  # once this is set, every new call fails with it
        exit_stack.callback(setattr, self, "_closed_reason", "the run was stopped")

    def map_capturing_crashes(
        self,
        function: Callable[..., Any],
        calls: CallArguments,
        frame_counts: Sequence[int] = (),
        *,
        label: str,
    ) -> list[Any]:
        """Run `function` on the workers for each argument tuple in `calls`, and return the results.

        The results are in order. That of a call which kills its worker is a WorkerCrashError, and
        any other error is raised. Progress is reported under `label`, with `frame_counts` giving
        the frames of each call.
        """
        if not calls:
            return []
        client = self._ensure_client(len(calls))
        try:
            return self._run_calls(client, function, calls, frame_counts, label)
        except CancelledError, ClosedClientError, CommClosedError:
            raise self._mark_failed(
                f"the Dask scheduler at {self._display_address} was lost"
            ) from None
        finally:
            self._pending_call_count -= len(calls)

    def _run_calls(
        self,
        client: Client,
        function: Callable[..., Any],
        calls: CallArguments,
        frame_counts: Sequence[int],
        label: str,
    ) -> list[Any]:
        """Run `calls` with a bounded number in flight, then retry each crashed call alone."""
        progress.report_progress(label, added_frame_count=sum(frame_counts))

        def submit_call(call_index: int) -> Any:
            call = partial(worker.run_on_worker, worker.get_versions(), function, calls[call_index])
            future = client.submit(call, key=f"{function.__name__}-{uuid4().hex}")
            call_index_by_key[future.key] = call_index
            return future

        call_index_by_key: dict[object, int] = {}
        results: list[Any] = [None] * len(calls)
        unsubmitted_indices = iter(range(len(calls)))
        max_in_flight = _MAX_SUBMITTED_CALLS_PER_THREAD * self._thread_count
        futures = as_completed(
            [submit_call(index) for index in islice(unsubmitted_indices, max_in_flight)],
            loop=client.loop,
        )
        try:
            for completed_count, future in enumerate(self._iter_completed(client, futures), 1):
                call_index = call_index_by_key.pop(future.key)
                results[call_index] = _get_result_or_crash(future)
                log.debug("%s: %d of %d done", label, completed_count, len(calls))
                progress.report_progress(
                    f"{label}, {completed_count} of {len(calls)}",
                    completed_frame_count=frame_counts[call_index] if frame_counts else 0,
                )
                futures.update([submit_call(index) for index in islice(unsubmitted_indices, 1)])
        finally:
            futures.clear()
        # Dask attributes a worker's death to every task that it held, so retry each in isolation.
        crashed_indices = [
            index for index, result in enumerate(results) if isinstance(result, WorkerCrashError)
        ]
        for call_index in crashed_indices:
            (future,) = self._iter_completed(
                client, as_completed([submit_call(call_index)], loop=client.loop)
            )
            results[call_index] = _get_result_or_crash(future)
        return results

    def _iter_completed(self, client: Client, futures: as_completed) -> Iterator[Any]:
        """Yield `futures` as they complete, and fail if the cluster stays without workers.

        Dask itself would wait indefinitely for new workers.
        """
        last_check_time = last_healthy_time = time.monotonic()
        while not futures.is_empty():
            if futures.has_ready():
                yield next(futures)
                last_check_time = last_healthy_time = time.monotonic()
            elif time.monotonic() - last_check_time < _HEALTH_CHECK_INTERVAL_SECONDS:
                time.sleep(_POLL_INTERVAL_SECONDS)
            elif self._has_workers(client):
                last_check_time = last_healthy_time = time.monotonic()
            else:
                last_check_time = time.monotonic()
                if last_check_time - last_healthy_time > _UNRESPONSIVE_TIMEOUT_SECONDS:
                    raise self._mark_failed(
                        f"the Dask scheduler at {self._display_address} has no workers left"
                    )

    def _has_workers(self, client: Client) -> bool:
        """Return whether the scheduler has workers. Raise CommClosedError if it does not reply."""
        with suppress(OSError, RuntimeError):
            if scheduler := client.scheduler:
                return bool(
                    client.sync(scheduler.ncores, callback_timeout=_UNRESPONSIVE_TIMEOUT_SECONDS)
                )
        raise CommClosedError

    def _mark_failed(self, cause: str) -> PeoplecountError:
        """Reject all later calls, so that the run's other cameras fail fast, and return the error.

        Only the first `cause` is kept.
        """
        self._closed_reason = self._closed_reason or f"{cause}; what was finished is kept"
        return PeoplecountError(self._closed_reason)

    @property
    def _display_address(self) -> str:
        return self._scheduler_address or "127.0.0.1"

    def _ensure_client(self, call_count: int) -> Client:
        """Return the client, created on first use, and scale up for `call_count` more calls."""
        with self._lock:
            if self._closed_reason:
                raise PeoplecountError(self._closed_reason)
            self._pending_call_count += call_count
            if self._client is None:
                self._client = (
                    self._connect_to_scheduler(self._scheduler_address)
                    if self._scheduler_address
                    else self._start_local_cluster()
                )
            if self._local_pool:
                self._local_pool.ensure_workers(self._pending_call_count)
            return self._client

    def _start_local_cluster(self) -> Client:
        """Start a scheduler on loopback and a pool of workers, and return a client of them."""
        with dask.config.set({"distributed.scheduler.allowed-failures": 1}):
            local_cluster = LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
        self._exit_stack.enter_context(local_cluster)
        self._local_pool = LocalWorkerPool(local_cluster.scheduler_address, self._thread_count)
        self._exit_stack.callback(self._local_pool.stop)
        self._local_pool.ensure_workers(self._pending_call_count)
        return self._wait_for_first_worker(Client(local_cluster, set_as_default=False))

    def _connect_to_scheduler(self, address: str) -> Client:
        """Return a client of the scheduler at `address`, after checking its workers' versions."""
        try:
            client = self._wait_for_first_worker(
                Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            )
        except OSError, ValueError:
            self._closed_reason = f"no Dask scheduler answers at {address}"
            raise PeoplecountError(self._closed_reason) from None
        try:
            client.run(worker.check_versions, worker.get_versions())
        except ImportError, AttributeError:
            raise InputError(
                f"the workers at {address} do not have this version of peoplecount installed"
            ) from None
        self._thread_count = max(sum(client.nthreads().values()), _MIN_ASSUMED_REMOTE_THREADS)
        return client

    def _wait_for_first_worker(self, client: Client) -> Client:
        """Register `client` to be closed on exit, and return it once it has a worker."""
        self._exit_stack.callback(client.close)
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            detail = f": {self._local_pool.last_error}" if self._local_pool else ""
            self._closed_reason = (
                f"no Dask worker connected within {_FIRST_WORKER_TIMEOUT_SECONDS} s{detail}"
            )
            raise PeoplecountError(self._closed_reason) from None
        return client


def _get_result_or_crash(future: Any) -> Any:
    """Return the result of `future`, or a WorkerCrashError if its worker died."""
    try:
        return future.result()
    except KilledWorker:
        return WorkerCrashError("a worker crashed, possibly because it ran out of memory")
