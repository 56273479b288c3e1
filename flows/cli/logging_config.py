"""Terminal logging. Records that the terminal hides still reach the log of the Prefect run."""

import logging
import os
import sys
from typing import override

from flows.cli.output import escape_control_characters
from flows.runtime import progress
from flows.runtime.log_settings import IS_PRINTED_ATTRIBUTE, LOG_LEVEL_ENV_VAR
from tasks.log_levels import NOTICE


class _TerminalHandler(logging.Handler):
    """A handler that prints to standard error, skipping records marked as already printed."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, IS_PRINTED_ATTRIBUTE, False):
            progress.pause_progress()
            print(f"peoplecount: {escape_control_characters(self.format(record))}", file=sys.stderr)


def configure_logging(*, verbose: bool, quiet: bool, is_service: bool) -> None:
    """Send the `peoplecount` logger to standard error, and set the libraries' log levels.

    The terminal's level is DEBUG if `verbose`, ERROR if `quiet`, INFO (each stage) if `is_service`,
    and otherwise NOTICE. The libraries are configured through `os.environ`.
    """
    logger = logging.getLogger("peoplecount")
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    default_level = logging.INFO if is_service else NOTICE
    terminal_level = logging.DEBUG if verbose else logging.ERROR if quiet else default_level
    logger.addHandler(_TerminalHandler(terminal_level))
    logger.propagate = False
    os.environ[LOG_LEVEL_ENV_VAR] = logging.getLevelName(logger.level)

    # The libraries configure their loggers from the environment at import time.
    critical_level_name = logging.getLevelName(logging.CRITICAL)
    logging.getLogger().addHandler(logging.NullHandler())
    os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = (
        logging.getLevelName(terminal_level) if is_service else critical_level_name
    )
    if quiet:
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", critical_level_name)
