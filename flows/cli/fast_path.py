"""The fast path of a `count` with nothing to do, which needs no workers and no Prefect server."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any, override

from tasks import files
from tasks.commands.count import run_count
from tasks.commands.results import RunResult
from tasks.commands.selection import CommandSettings, select_cameras_to_count
from tasks.execution.executor import CallArguments, Executor, WorkerCrashError
from tasks.store.store import Store


class _WorkersRequired(BaseException):
    """The signal that aborts the fast path. A run's error handlers do not catch BaseException."""


class _AbortingExecutor(Executor):
    """An executor that raises _WorkersRequired as soon as it is given a call to run."""

    @override
    def map_capturing_crashes[Result](
        self,
        function: Callable[..., Result],
        calls: CallArguments,
        frame_counts: Sequence[int] = (),
        *,
        label: str,
    ) -> list[Result | WorkerCrashError]:
        if calls:
            raise _WorkersRequired
        return []


def try_count_without_workers(options: dict[str, Any]) -> RunResult | None:
    """Run `count` with `options` in this process, or return None as soon as it needs a worker.

    Aborting is safe, because every run may be interrupted at any point. Also return None if the
    store does not exist, or if `redo` or `scheduler` is set.
    """
    settings = CommandSettings(
        **{field.name: options.get(field.name) for field in fields(CommandSettings)}
    )
    selection = select_cameras_to_count(options["footage"], options.get("camera"), settings)
    if files.stat_file(selection.store_url) and not (
        options.get("redo") or options.get("scheduler")
    ):
        with suppress(_WorkersRequired):
            store = Store.open_location(selection.store_url, "create")
            return run_count(store, _AbortingExecutor(), selection.cameras)
    return None
