"""The Python API: `from flows import count`. Each command has a function of the same name.

A function's signature is also its command line, so each option is declared once. The command
modules import their libraries inside the functions, and this module wraps a function as a Prefect
flow on first access. `--help` and the workers therefore import none of those libraries.
"""

import os
from importlib import import_module
from typing import Any

# Disable telemetry by default. The libraries read these variables at import time.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")

FLOW_MODULES = {
    "demo": "flows.commands.demo",
    "count": "flows.commands.count",
    "calibrate": "flows.commands.calibrate",
    "evaluate": "flows.commands.evaluate",
    "recount": "flows.commands.recount",
    "nightly": "flows.commands.nightly",
    "render": "flows.commands.render",
    "repair": "flows.commands.repair",
}
"""The module of each command that runs as a Prefect flow on a Dask cluster, by command name."""

_NON_FLOW_MODULES = {
    "serve": "flows.commands.serve",
    "preview": "flows.commands.preview",
    "status": "flows.commands.status",
    "prune": "flows.commands.prune",
    "rename": "flows.commands.rename",
    **dict.fromkeys(("withdraw", "restore"), "flows.commands.withdraw"),
    "report": "flows.commands.report",
    "query": "flows.commands.query",
    "export": "flows.commands.export",
    "RunFailedError": "tasks.commands.results",
    **dict.fromkeys(("PeoplecountError", "InputError"), "countcore.errors"),
}
__all__ = [*FLOW_MODULES, *_NON_FLOW_MODULES]


def get_undecorated_command(name: str) -> Any:
    """Import and return the function or exception exported as `name`, without a Prefect wrapper."""
    return getattr(import_module((FLOW_MODULES | _NON_FLOW_MODULES)[name]), name)


def __getattr__(name: str) -> Any:
    """Import the export `name`, wrap it if it is a flow, and cache it in this module."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    attribute = get_undecorated_command(name)
    if name in FLOW_MODULES:
        attribute = import_module("flows.runtime.invocation").wrap_as_flow(attribute)
    globals()[name] = attribute
    return attribute
