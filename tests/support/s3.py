"""A real S3 server on loopback, behind a proxy that counts bytes and injects faults."""

import os
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec

_MAX_STARTUP_ATTEMPTS = 120


def find_weed_executable():
    """Return the path of SeaweedFS's executable in `.tools/bin` or on PATH, or None."""
    return shutil.which(
        "weed", path=f"{Path(__file__).parents[2] / '.tools/bin'}{os.pathsep}{os.environ['PATH']}"
    )


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def run_seaweedfs(data_directory):
    """Start SeaweedFS, and yield its S3 port once the bucket named `bucket` is writable."""
    ports = {
        f"{service}.port{suffix}": find_free_port()
        for service in ("master", "volume", "filer", "s3")
        for suffix in ("", ".grpc")
    }
    command = [
        find_weed_executable(),
        "server",
        f"-dir={data_directory}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=1000",
        "-volume.max=200",
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    with subprocess.Popen(
        command, cwd=data_directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            s3 = fsspec.filesystem("s3", endpoint_url=f"http://127.0.0.1:{ports['s3.port']}")
            for attempt in range(1, _MAX_STARTUP_ATTEMPTS + 1):
                try:
                    s3.makedirs("bucket", exist_ok=True)
                    s3.pipe_file("bucket/ready", b"yes")
                    break
                except Exception:
                    if attempt == _MAX_STARTUP_ATTEMPTS or server.poll() is not None:
                        raise
                    time.sleep(0.5)
            yield ports["s3.port"]
        finally:
            server.kill()


class FaultInjectingProxy(socketserver.ThreadingTCPServer):
    """A TCP proxy from `url` to `target_port` on loopback. It serves from construction on."""

    daemon_threads = True
    target_port = None
    is_down = False
    """Whether to close each connection as soon as it carries data."""
    pending_truncation_count = 0
    """The number of large responses that are still to be truncated."""
    received_byte_count = 0
    """The total size of the responses from the server."""
    rewrite_hook = None
    """A function from each block of bytes, in either direction, to the bytes to forward."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _ProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.target_port)) as upstream,
        ):
            threading.Thread(
                target=self._forward_bytes, args=(self.request, upstream, False), daemon=True
            ).start()
            self._forward_bytes(upstream, self.request, True)

    def _forward_bytes(self, source, sink, is_response):
        """Copy from `source` to `sink` with the proxy's faults, then shut both sockets down."""
        proxy = self.server
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(2**20)) and not proxy.is_down:
                proxy.received_byte_count += len(data) * is_response
                if is_response and len(data) > 20_000 and proxy.pending_truncation_count > 0:
                    proxy.pending_truncation_count -= 1
                    sink.sendall(data[:10_000])
                    break
                sink.sendall(proxy.rewrite_hook(data) if proxy.rewrite_hook else data)
        for connection in (source, sink):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
