"""The server runner and the constants that the tests of the set-up page share."""

import threading

from flows.web.server import SetupServer

TRIANGLE = (100, 100), (300, 100), (300, 300)
# The browser logs this when the server rejects a request or is unreachable.
FAILED_REQUEST_MESSAGE = "Failed to load resource"


class ServerRunner:
    """A runner of set-up servers, each on a background thread."""

    def __init__(self):
        self._thread_by_server = {}

    def start_server(self, session):
        server = SetupServer(session)
        self._thread_by_server[server] = threading.Thread(target=server.run)
        self._thread_by_server[server].start()
        return server

    def stop_server(self, server):
        server.stop()
        self._thread_by_server.pop(server).join()

    def stop_all_servers(self):
        for server in list(self._thread_by_server):
            self.stop_server(server)
