"""The pipeline's integration with Prefect: a task for each stage, the run's log and artifact."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, Literal, override

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler

from countcore.errors import InputError
from flows.runtime.cluster import Cluster, cluster
from flows.runtime.log_settings import IS_PRINTED_ATTRIBUTE, LOG_LEVEL_ENV_VAR
from tasks.commands.results import RunFailedError, RunResult
from tasks.commands.selection import CameraSelection
from tasks.execution.executor import CallArguments, Executor, WorkerCrashError
from tasks.reporting.pages.page import Table
from tasks.store.store import CameraStore, Store

_MAX_CONCURRENT_CAMERAS = 4  # several, so that workers stay busy between one camera's stages
_MAX_MESSAGES_PER_LIST = 200  # in Prefect's log and in an artifact

log = logging.getLogger("peoplecount")
log.setLevel(log.level or os.environ.get(LOG_LEVEL_ENV_VAR) or logging.getLogger("prefect").level)
_prefect_log_handler = APILogHandler()
_prefect_log_handler.addFilter(lambda _: FlowRunContext.get() is not None)
log.addHandler(_prefect_log_handler)


class PrefectExecutor(Executor):
    """An executor that runs each stage as one Prefect task, and its calls on `dask_cluster`.

    The number of Prefect tasks therefore does not depend on the number of files.
    """

    def __init__(self, dask_cluster: Cluster) -> None:
        self._cluster = dask_cluster

    @override
    def map_capturing_crashes[Result](
        self,
        function: Callable[..., Result],
        calls: CallArguments,
        frame_counts: Sequence[int] = (),
        *,
        label: str,
    ) -> list[Result | WorkerCrashError]:
        return self._cluster.map_capturing_crashes(function, calls, frame_counts, label=label)

    @override
    def run_stage(
        self, function: Callable[..., Any], store: CameraStore, *args: Any, **kwargs: Any
    ) -> Any:
        task_decorator = task(
            name=function.__name__,
            task_run_name=f"{function.__name__} {store.name}",
            cache_policy=NO_CACHE,  # the store is the only cache
            persist_result=False,
        )
        # The closure hides the arguments from Prefect, which would traverse them recursively.
        return task_decorator(lambda: function(store, self, *args, **kwargs))()

    @override
    def map_concurrently[Item, Result](
        self, function: Callable[[Item], Result], cameras: Sequence[Item]
    ) -> list[Result]:
        if len(cameras) == 1:
            return [function(cameras[0])]
        pool = ThreadPoolExecutor(_MAX_CONCURRENT_CAMERAS)
        try:
            futures = [pool.submit(copy_context().run, function, camera) for camera in cameras]
            return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def open_run_context(
    selection: CameraSelection,
    worker_count: int | None,
    scheduler_address: str | None,
    mode: Literal["write", "create"] = "create",
) -> Iterator[tuple[Store, Executor]]:
    """Yield the store of `selection`, opened in `mode`, and an executor on a Dask cluster.

    `worker_count` and `scheduler_address` are mutually exclusive. If neither is given, the cluster
    settings of `selection` apply.
    """
    if worker_count is not None and scheduler_address:
        raise InputError("--workers does not apply with --scheduler, whose workers are its own")
    if worker_count is None and not scheduler_address:
        worker_count, scheduler_address = selection.cluster.workers, selection.cluster.scheduler
    with cluster(worker_count, scheduler_address) as dask_cluster:
        yield Store.open_location(selection.store_url, mode), PrefectExecutor(dask_cluster)


def report_result(artifact_key: str, result: RunResult) -> RunResult:
    """Log the messages of `result`, publish it as a Prefect artifact, and return it.

    If it has problems, raise RunFailedError instead, so that the run fails and automations fire.
    """
    messages_by_level = {
        logging.ERROR: result.problems,
        logging.WARNING: result.warnings,
        logging.INFO: result.notes,
    }
    for level, messages in messages_by_level.items():
        for message in messages[:_MAX_MESSAGES_PER_LIST]:
            log.log(level, "%s", message, extra={IS_PRINTED_ATTRIBUTE: True})
    publish_artifact(
        artifact_key,
        [result.table, result.restatements],
        [*result.notes, *result.pages],
        leading_messages=[*result.problems, *result.warnings],
    )
    if result.problems:
        raise RunFailedError(result)
    return result


def publish_artifact(
    key: str,
    tables: Sequence[Table],
    messages: Sequence[str],
    *,
    leading_messages: Sequence[str] = (),
) -> None:
    """Create the Markdown artifact `peoplecount-{key}` in Prefect.

    It has `leading_messages`, the non-empty `tables`, and then `messages`. Long lists are cut.
    """
    lines = [
        *(
            f"- {_escape_markdown(message)}"
            for message in leading_messages[:_MAX_MESSAGES_PER_LIST]
        ),
        "",
    ]
    for table in (table for table in tables if table.rows):
        rows = [table.header, ["---"] * len(table.header), *table.rows]
        lines += [*(f"| {' | '.join(map(_escape_markdown, row))} |" for row in rows), ""]
    lines += [f"- {_escape_markdown(message)}" for message in messages[:_MAX_MESSAGES_PER_LIST]]
    create_markdown_artifact("\n".join(lines), key=f"peoplecount-{key}")


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with a backslash before each Markdown metacharacter."""
    return re.sub(r"[\\`*_\[\]<>|&~!#]", r"\\\g<0>", " ".join(text.split()))
