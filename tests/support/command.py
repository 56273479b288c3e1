"""Running the installed `peoplecount` executable in a subprocess."""

import os
import subprocess
import sys
import time
from pathlib import Path

CLI_EXECUTABLE = str(Path(sys.executable).with_name("peoplecount"))


def start_cli(*arguments, use_embedded_server=False, **popen_options):
    """Start the executable and return its `Popen`, by default with text pipes for its output.

    With `use_embedded_server`, it does not inherit PREFECT_API_URL, so it starts a Prefect server.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if not (use_embedded_server and name == "PREFECT_API_URL")
    }
    default_options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [CLI_EXECUTABLE, *map(str, arguments)], env=environment, **default_options | popen_options
    )


def run_cli(*arguments, **options):
    """Run `start_cli` to completion, and return (exit status, stdout, stderr)."""
    process = start_cli(*arguments, **options)
    stdout, stderr = process.communicate(timeout=240)
    return process.returncode, stdout, stderr


def wait_until(condition, timeout_seconds=120):
    """Call `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} is false after {timeout_seconds} s"
        time.sleep(0.02)
    return result
