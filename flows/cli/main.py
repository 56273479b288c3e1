"""The entry point, which turns each expected error into a one-line message and an exit status."""

import os
import signal
import sys
import warnings
from typing import Any

from cyclopts import CycloptsError

from flows.cli.app import parse_arguments
from flows.cli.output import print_error

_EXIT_FAILURE = 1
_EXIT_USAGE_ERROR = 2
_EXIT_INTERRUPTED = 130  # 128 + SIGINT, by shell convention


def main() -> None:
    """Run the command in `sys.argv`, and exit the process with its status."""
    try:
        parsed_command = parse_arguments(sys.argv[1:])
    except CycloptsError as error:
        print_error(f"{' '.join(str(error).split())} (see --help)")
        sys.exit(_EXIT_USAGE_ERROR)
    if parsed_command is None:
        sys.exit(0 if sys.argv[1:] else _EXIT_USAGE_ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.simplefilter("ignore")
    exit_status = _run_and_report_errors(*parsed_command)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(exit_status)  # everything is saved and stopped, so skip the slow interpreter teardown


def _run_and_report_errors(command: str, options: dict[str, Any]) -> int:
    """Run `command` and return its exit status. Print expected errors, and re-raise the others."""
    from countcore.errors import InputError
    from flows.cli import commands
    from tasks.storage_errors import format_user_error

    try:
        return _EXIT_FAILURE if commands.run_command(command, options) else 0
    except KeyboardInterrupt:
        print_error("stopped; what was finished is kept")
        return _EXIT_INTERRUPTED
    except BrokenPipeError:  # the reader has closed the pipe, as `| head` does
        os._exit(0)
    except Exception as error:
        message = format_user_error(error)
        if message is None:
            raise
        print_error(message)
        return _EXIT_USAGE_ERROR if isinstance(error, InputError) else _EXIT_FAILURE


if __name__ == "__main__":
    main()
