"""The HTTP server of the set-up page, on loopback.

Its port and token are cached per edited file, so an open tab continues to save after a restart.
"""

import errno
import secrets
import shutil
import socket
from contextlib import suppress
from pathlib import Path

import uvicorn
from platformdirs import user_cache_path

from countcore.errors import InputError
from countcore.frozen_model import FrozenModel, compute_digest
from flows.web.app import build_web_app
from tasks.execution import worker
from tasks.setup.edit_session import EditSession
from tasks.store.store import load_json_model

_HOST = "127.0.0.1"
_MAX_PORT = 65_535


class _ServerAddress(FrozenModel):
    """The contents of `address.json` in a session's cache directory."""

    port: int = 0
    token: str


class SetupServer:
    """The server of the set-up page for `session`. Construction binds the port and caches it.

    If `port` is 0, it uses the session's previous port if that is free, or else any free port.
    """

    def __init__(self, session: EditSession, port: int = 0) -> None:
        cache_directory = user_cache_path("peoplecount") / "setup" / compute_digest(session.url)
        cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        address_path = cache_directory / "address.json"
        previous_address = load_json_model(str(address_path), _ServerAddress) or _ServerAddress(
            token=secrets.token_urlsafe(16)
        )
        self._listener = _bind_port(port) if port else _bind_preferred_port(previous_address.port)
        address = _ServerAddress(port=self._listener.getsockname()[1], token=previous_address.token)
        address_path.write_text(address.model_dump_json())
        self.url = f"http://{_HOST}:{address.port}/{address.token}/"
        """The page's URL, including its secret token."""
        self._temporary_directory = Path(cache_directory, f"trials-{address.port}")
        app = build_web_app(session, address.token, str(self._temporary_directory))
        self._server = uvicorn.Server(
            uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1)
        )

    def run(self) -> None:
        """Serve until stopped or interrupted, then delete the trials' files, which show people."""
        worker.initialise_worker()
        try:
            self._server.run([self._listener])
        finally:
            self._listener.close()
            shutil.rmtree(self._temporary_directory, ignore_errors=True)

    def stop(self) -> None:
        """Signal `run` to return, without waiting for it."""
        self._server.should_exit = True


def _bind_port(port: int) -> socket.socket:
    """Return a loopback socket listening on `port` (0 for any free one), or raise InputError."""
    if not 0 <= port <= _MAX_PORT:
        raise InputError(f"--port must be from 1 to {_MAX_PORT}, not {port}")
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        cause = (
            "another program has it" if error.errno == errno.EADDRINUSE else "that is not allowed"
        )
        raise InputError(
            f"port {port} cannot be used, since {cause}: leave --port out, or give another"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _bind_preferred_port(port: int) -> socket.socket:
    """Return a loopback socket listening on `port`, or on any free port if that is unavailable."""
    with suppress(InputError):
        return _bind_port(port)
    return _bind_port(0)
