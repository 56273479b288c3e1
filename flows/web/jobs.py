"""Background jobs of the set-up page, which run one at a time while the page polls them."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, override

from tasks.execution.executor import CallArguments, Executor, WorkerCrashError
from tasks.storage_errors import format_user_error

log = logging.getLogger("peoplecount")


@dataclass
class Job(Executor):
    """A job's status, which the page receives as JSON, and the serial executor that updates it."""

    description: str = "Starting"
    """The progress label of the current step."""
    completed_count: int = 0
    """The number of the current step's calls that have returned."""
    total_count: int = 0
    """The number of calls in the current step."""
    is_finished: bool = False
    error: str | None = None
    """The message for the user if the job failed."""
    result: Any = None
    input_digests: dict[str, str] = field(default_factory=dict)
    """A digest of each input that `result` depends on, as it was when the job began."""
    changed_inputs: list[str] = field(default_factory=list)
    """The keys of `input_digests` whose inputs have changed since, which outdates `result`."""

    @override
    def map_capturing_crashes[Result](
        self,
        function: Callable[..., Result],
        calls: CallArguments,
        frame_counts: Sequence[int] = (),
        *,
        label: str,
    ) -> list[Result | WorkerCrashError]:
        self.description = label
        self.completed_count, self.total_count = 0, len(calls)
        results: list[Result | WorkerCrashError] = []
        for arguments in calls:
            results.append(function(*arguments))
            self.completed_count += 1
        return results


class JobRunner:
    """A runner of one job at a time. It keeps the latest job of each name, for a reloaded page."""

    def __init__(self) -> None:
        self._jobs_by_name: dict[str, Job] = {}
        self._run_lock = threading.Lock()

    def get_job(self, name: str) -> Job | None:
        """Return the latest job called `name`, or None if there has been none."""
        return self._jobs_by_name.get(name)

    def start_job(self, name: str, function: Callable[[Job], Any]) -> Job:
        """Queue `function` on a new thread as the job `name`, and return the job at once.

        If a job called `name` is unfinished, return that one and start nothing.
        """
        if (existing_job := self._jobs_by_name.get(name)) and not existing_job.is_finished:
            return existing_job
        self._jobs_by_name[name] = job = Job()
        threading.Thread(target=self._run_job, args=(job, function), daemon=True).start()
        return job

    def _run_job(self, job: Job, function: Callable[[Job], Any]) -> None:
        """Call `function` once no other job is running, and store its result or error in `job`."""
        try:
            with self._run_lock:
                job.result = function(job)
        except Exception as error:
            job.error = format_user_error(error) or f"unexpected {error!r}"
            log.debug("a job failed at step %r", job.description, exc_info=True)
        job.is_finished = True
