"""A Prefect server in a child process on loopback, for users who have not configured one.

Prefect's `SubprocessASGIServer` is not used: its process keeps running after the driver is killed,
and it takes about 1.6 times as long to start, because it cannot begin until the driver has imported
Prefect.
"""

import atexit
import os
import socket
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from countcore.errors import PeoplecountError
from flows.runtime.child_process import ChildProcess, call_on_parent_exit, send_line_to_parent
from flows.runtime.fast_import import freeze_gc

_SHUTDOWN_GRACE_SECONDS = 3  # for a server that has opened its database, before it is killed
_DATABASE_FILENAME = "peoplecount.db"

_shared_server_lock = threading.Lock()


@contextmanager
def start_prefect_server(*, ui_port: int | None = None) -> Iterator[Callable[[], str]]:
    """Start a Prefect server in the background unless PREFECT_API_URL is set, and stop it on exit.

    Yield a function that waits for the server, sets PREFECT_API_URL for the rest of the context,
    and returns that URL. The caller can do other work before calling it. With `ui_port`, the
    server is a full one, with its UI on that port.
    """
    server_process = None if os.environ.get("PREFECT_API_URL") else _start_server_process(ui_port)
    grace_seconds = 0

    def wait_for_server() -> str:
        nonlocal grace_seconds
        import prefect.context
        from prefect.settings import get_current_settings

        if api_url := get_current_settings().api.url:  # a Prefect profile can also set it
            return api_url
        assert server_process
        grace_seconds = _SHUTDOWN_GRACE_SECONDS
        os.environ["PREFECT_API_URL"] = api_url = _activate_server(server_process)
        prefect.context.refresh_global_settings_context()
        return api_url

    try:
        yield wait_for_server
    finally:
        if server_process:
            server_process.stop(grace_seconds=grace_seconds)
            if os.environ.pop("PREFECT_API_URL", None):
                sys.modules["prefect.context"].refresh_global_settings_context()


def is_api_url_configured() -> bool:
    """Return whether a Prefect API URL is set, in the environment or in a Prefect profile."""
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


def get_shared_api_url() -> str:
    """Return the API URL of this process's shared server, which runs from first use until exit."""
    with _shared_server_lock:
        return _start_shared_server()


@cache
def _start_shared_server() -> str:
    """Start a server that stops when this process exits, and return its API URL."""
    server_process = _start_server_process(None)
    atexit.register(server_process.stop, grace_seconds=_SHUTDOWN_GRACE_SECONDS)
    return _activate_server(server_process)


def _get_prefect_home() -> Path:
    return Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()


def _start_server_process(ui_port: int | None) -> ChildProcess:
    """Start `main` in a child process, which does not listen until `_activate_server` is called."""
    prefect_home = _get_prefect_home()
    prefect_home.mkdir(parents=True, exist_ok=True)
    database_path = prefect_home / _DATABASE_FILENAME
    environment = {
        # A separate database, so that it never migrates one that another Prefect installation uses.
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database_path}",
        "PREFECT_SERVER_API_MEMO_STORE_PATH": str(prefect_home / "peoplecount.toml"),
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "PREFECT_SERVER_UI_ENABLED": str(ui_port is not None),
        "PREFECT_SERVER_UI_API_URL": "/api",
        # By default Prefect copies its UI into site-packages, which may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(prefect_home / "peoplecount-ui"),
    }
    return ChildProcess(__name__, str(prefect_home), str(ui_port or 0), environment=environment)


def _activate_server(server_process: ChildProcess) -> str:
    """Signal `server_process` to start listening, wait until it does, and return its API URL."""
    server_process.send_line("serve")
    if not (api_url := server_process.receive_line()):
        raise PeoplecountError(
            f"the Prefect server did not start: {server_process.read_last_error()}"
        )
    return api_url


def _read_schema_fingerprint(prefect_home: Path) -> str:
    """Return Prefect's version with the database's Alembic revisions, or "" for a new database.

    No migration is needed while this value stays the same.
    """
    database_path = prefect_home / _DATABASE_FILENAME
    with suppress(sqlite3.Error), closing(sqlite3.connect(database_path)) as connection:
        revisions = connection.execute("SELECT version_num FROM alembic_version").fetchall()
        return f"{version('prefect')} {revisions}"
    return ""


def main() -> None:
    """Run the server in a child process, until the parent exits or closes the pipe.

    The arguments are Prefect's home directory and the port, where 0 means an ephemeral server on
    any free port. It starts listening after one line of input, and replies with its API URL.
    """
    prefect_home = Path(sys.argv[1])
    port = int(sys.argv[2])
    fingerprint_path = prefect_home / "peoplecount.migrated"
    fingerprint = _read_schema_fingerprint(prefect_home)
    if fingerprint and fingerprint_path.exists() and fingerprint_path.read_text() == fingerprint:
        os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
    with freeze_gc():
        import uvicorn
        from filelock import FileLock
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=not port, final=True)
    input()  # until activated, the process does not modify the database, so it is safe to kill
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))

    def stop_server() -> None:
        server.should_exit = True
        time.sleep(_SHUTDOWN_GRACE_SECONDS)
        os._exit(0)

    call_on_parent_exit(stop_server)
    server_thread = threading.Thread(target=server.run, args=([listener],))
    with FileLock(prefect_home / "peoplecount.lock"):  # two servers must not migrate concurrently
        server_thread.start()
        while server_thread.is_alive() and not server.started:
            time.sleep(0.02)
    if server.started:
        fingerprint_path.write_text(_read_schema_fingerprint(prefect_home))
        send_line_to_parent(f"http://127.0.0.1:{listener.getsockname()[1]}/api")
    server_thread.join()
    os._exit(0)
