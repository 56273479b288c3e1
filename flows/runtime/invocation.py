"""The wrapper around every call of a flow, whether from Python or from the command line."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prefect import Flow
from prefect.context import FlowRunContext, TaskRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from countcore.errors import PeoplecountError
from flows.runtime.server import get_shared_api_url
from tasks import files

_DRAIN_TIMEOUT_SECONDS = 5  # for each of Prefect's two background queues


class _GuardedFlow(Flow[..., Any]):
    """A flow that rejects URLs with credentials, and starts a Prefect server if it needs one."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for argument in (*args, *kwargs.values()):  # checked before Prefect records them
            values = argument if isinstance(argument, list | tuple) else [argument]
            for value in values:
                files.reject_url_credentials(str(value))
        if FlowRunContext.get() or TaskRunContext.get():
            return super().__call__(*args, **kwargs)
        api_url = get_current_settings().api.url or get_shared_api_url()
        with temporary_settings({PREFECT_API_URL: api_url}), _guard_api_connection(api_url):
            return super().__call__(*args, **kwargs)


def wrap_as_flow(function: Callable[..., Any]) -> Flow[..., Any]:
    """Return `function` as a Prefect flow whose result is not persisted.

    The flow rejects URLs with credentials, and starts a local server if none is configured.
    """
    return _GuardedFlow(function, persist_result=False)


@contextmanager
def _guard_api_connection(api_url: str) -> Iterator[None]:
    """Convert a failure to reach `api_url` to PeoplecountError, and drain the queues on exit.

    Prefect sends task runs and logs from background queues.
    """
    try:
        yield
    except RuntimeError as error:
        if "Failed to reach API" not in str(error):
            raise
        raise PeoplecountError(
            f"no Prefect server answers at {api_url.rpartition('@')[2]}"
        ) from None
    finally:
        # On a thread with a running event loop, as in a notebook, `drain_all` does not block.
        drain_thread = threading.Thread(target=_drain_background_queues)
        drain_thread.start()
        drain_thread.join()


def _drain_background_queues() -> None:
    for worker_class in (EventsWorker, APILogWorker):
        with suppress(Exception):
            worker_class.drain_all(timeout=_DRAIN_TIMEOUT_SECONDS)
