"""The wrapper around a flow call: its credentials check and its Prefect server."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import flows
from flows.runtime import invocation
from tasks import files
from tests.support.site_fixture import encode_video_segment, write_recording


@given(st.text(min_size=1), st.sampled_from([str, Path, lambda url: ["a.mp4", url]]))
@example("abc/def", str)
def test_url_with_credentials_is_rejected_before_prefect_is_called(secret, to_argument):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(invocation, "_guard_api_connection", None)
        with pytest.raises(flows.InputError) as exc_info:
            flows.count(to_argument(f"s3://KEY:{secret}@bucket/x"))
    assert str(exc_info.value).startswith("a URL may not hold credentials")


def test_colon_and_at_sign_in_s3_key_are_not_treated_as_credentials():
    url = "s3://bucket/2026-01-01/03:15:11[R][0@0][0].dav"
    assert files.resolve_url(url) == url


def test_script_without_main_guard_starts_a_prefect_server_and_stops_it_on_exit(
    prefect_server, tmp_path, weights_file, monkeypatch
):
    monkeypatch.delenv("PREFECT_API_URL")
    write_recording(tmp_path / "a.mp4", encode_video_segment(0))
    (tmp_path / "job.py").write_text(
        "import psutil\nfrom flows import count\n"
        f"print(count('a.mp4', weights={str(weights_file)!r}).cameras[0].frames)\n"
        "print(*(child.pid for child in psutil.Process().children()))"
    )
    stdout = subprocess.check_output([sys.executable, "job.py"], cwd=tmp_path)
    frame_count, server_pid = map(int, stdout.split())
    assert frame_count == 28
    assert not psutil.pid_exists(server_pid)
