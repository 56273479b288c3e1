"""The set-up server's access control and port binding."""

import socket
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from tasks.setup.site_session import SiteEditSession
from tests.support import command


def test_request_with_wrong_token_or_host_header_is_rejected(server_runner, tmp_path):
    url = server_runner.start_server(SiteEditSession(tmp_path / "site.toml")).url
    assert urlopen(f"{url}api/state").status == 200
    wrong_token_request = f"{url[:-2]}/api/state"
    wrong_host_request = Request(url, headers={"Host": "example.org"})
    for request in (wrong_token_request, wrong_host_request):
        with pytest.raises(HTTPError):
            urlopen(request)


def test_busy_or_out_of_range_port_prints_one_error_line(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for port, expected_message in (
            (listener.getsockname()[1], "another program has it"),
            (70_000, "from 1 to 65535"),
        ):
            exit_code, _, stderr = command.run_cli("setup", tmp_path / "site.toml", "--port", port)
            assert (exit_code, stderr.count("\n")) == (2, 1)
            assert expected_message in stderr
