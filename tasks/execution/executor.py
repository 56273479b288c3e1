"""The interface for running stages and their units of work, with a serial implementation."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate

from countcore.errors import PeoplecountError
from tasks.store.store import CameraStore

CallArguments = Sequence[tuple[Any, ...]]
"""One tuple of positional arguments for each call."""


class WorkerCrashError(PeoplecountError):
    """A call crashed its worker, even when it was retried in isolation."""


class Executor:
    """An executor that runs everything serially in this process. Subclasses distribute the work."""

    def map_capturing_crashes[Result](
        self,
        function: Callable[..., Result],
        calls: CallArguments,
        frame_counts: Sequence[int] = (),
        *,
        label: str,
    ) -> list[Result | WorkerCrashError]:
        """Call `function` with each argument tuple in `calls`, and return the results in order.

        A call that crashes its worker gives a WorkerCrashError as its result. `frame_counts`, if
        given, weights each call in the progress display, and `label` is that display's text.
        """
        return [function(*arguments) for arguments in calls]

    def run_stage[**Parameters, Result](
        self,
        function: Callable[Concatenate[CameraStore, Executor, Parameters], Result],
        store: CameraStore,
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Result:
        """Run one pipeline stage of a camera as `function(store, self, *args, **kwargs)`."""
        return function(store, self, *args, **kwargs)

    def map_concurrently[Item, Result](
        self, function: Callable[[Item], Result], cameras: Sequence[Item]
    ) -> list[Result]:
        """Return `function`'s result for each of `cameras`. The calls may run in any order."""
        return [function(camera) for camera in cameras]

    def map_calls[Result](
        self, function: Callable[..., Result], calls: CallArguments, *, label: str
    ) -> list[Result]:
        """Call `function` with each argument tuple in `calls`, and return the results in order.

        Raise WorkerCrashError if a call crashes its worker. `label` is the progress text.
        """
        results = []
        for result in self.map_capturing_crashes(function, calls, label=label):
            if isinstance(result, WorkerCrashError):
                raise result
            results.append(result)
        return results

    def run_call[Result](
        self, function: Callable[..., Result], *arguments: Any, label: str
    ) -> Result:
        """Return `function(*arguments)`, computed on a worker. `label` is the progress text."""
        return self.map_calls(function, [arguments], label=label)[0]


def split_into_batches[Item](items: Sequence[Item], max_batch_size: int) -> list[Sequence[Item]]:
    """Split `items` into consecutive batches of at most `max_batch_size`, one for each call.

    With few items the batches are smaller, so that there are enough calls to occupy the workers.
    """
    target_batch_count = 16
    batch_size = min(max_batch_size, len(items) // target_batch_count + 1)
    return [items[start : start + batch_size] for start in range(0, len(items), batch_size)]
