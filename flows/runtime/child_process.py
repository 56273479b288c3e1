"""Child processes that never outlive their parent, even if the parent is killed.

They are started by module name, not by `multiprocessing`, so a user's script is not imported again
and a `tasks.py` in the working directory cannot shadow the `tasks` package.
"""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path


class ChildProcess:
    """A Python subprocess that runs `main()` of `module`, and is started on construction.

    `arguments` become its `sys.argv[1:]`, and `environment` is added to the parent's. Its standard
    error goes to a temporary log file.
    """

    def __init__(self, module: str, *arguments: str, environment: Mapping[str, str]) -> None:
        self._log_file = tempfile.TemporaryFile()  # noqa: SIM115  (closed by `stop`)
        import_root = str(Path(__file__).parents[2])  # in case the package is not installed
        script = f"import sys; sys.path.append({import_root!r}); from {module} import main; main()"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", script, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log_file,
            env={**os.environ, **environment},
            start_new_session=True,  # only the parent receives Ctrl-C, and it stops its children
        )

    def send_line(self, line: str) -> None:
        """Write `line` to the child's standard input. Do nothing if the child has exited."""
        with suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{line}\n".encode())  # type: ignore[union-attr]

    def receive_line(self) -> str:
        """Wait for the child's one line of output and return it, or "" if the child has exited."""
        return self.process.stdout.readline().decode().strip()  # type: ignore[union-attr]

    def read_last_error(self) -> str:
        """Return the last line of the child's log, or "" if the log is empty."""
        self._log_file.seek(0)
        return self._log_file.read().decode(errors="replace").strip().rpartition("\n")[2]

    def stop(self, *, grace_seconds: float = 0) -> None:
        """Close the child's standard input, wait up to `grace_seconds` for it to exit, and kill it.

        Its log file is deleted.
        """
        with self.process, self._log_file:
            self.process.stdin.close()  # type: ignore[union-attr]
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(grace_seconds)
            self.process.kill()


def call_on_parent_exit(callback: Callable[[], object]) -> None:
    """Start a thread in a child that calls `callback` when the parent exits or closes the pipe.

    The thread consumes all further standard input.
    """

    def wait_for_end_of_input() -> None:
        while os.read(0, 1024):
            pass
        callback()

    threading.Thread(target=wait_for_end_of_input, daemon=True).start()


def send_line_to_parent(line: str) -> None:
    """Send `line` from a child to its parent, and redirect later standard output to the log."""
    os.write(1, f"{line}\n".encode())
    os.dup2(2, 1)
