"""The installed `peoplecount` command, run as a subprocess."""

import json
import signal

import httpx
import psutil
import pyarrow.parquet as pq
import pytest

from tests.support import command
from tests.support.site_fixture import NOON, encode_video_segment, write_recording


def test_servers_listen_on_loopback_and_exit_on_sigint(tmp_path, training_clip, weights_file):
    cli_process = command.start_cli(
        "count", training_clip[0], "--weights", weights_file, cwd=tmp_path, use_embedded_server=True
    )
    command.wait_until(lambda: list(tmp_path.glob("*/recordings")))
    root_process = psutil.Process(cli_process.pid)
    process_tree = [root_process, *root_process.children(recursive=True)]
    listening_addresses = {
        connection.laddr.ip
        for process in process_tree
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }

    cli_process.send_signal(signal.SIGINT)
    _, stderr = cli_process.communicate(timeout=30)
    assert stderr == "peoplecount: stopped; what was finished is kept\n"
    assert cli_process.returncode == 130
    assert listening_addresses == {"127.0.0.1"}
    assert len(process_tree) >= 3
    _, surviving_processes = psutil.wait_procs(process_tree[1:], 10)
    assert surviving_processes == []


@pytest.mark.parametrize(
    ("arguments", "expected_exit_code", "expected_message"),
    [
        (["count"], 2, "FOOTAGE"),
        (["count", "absent.mp4"], 2, "absent.mp4: no such file"),
        (["count", "a.mp4", "--start", "noon"], 2, "'noon' is not a time"),
        (["count", "a.mp4", "--store", "s3://key:hunter2@bucket"], 2, "credentials"),
        (["count", "a.mp4", "--weights", "a.mp4"], 2, "not JSON"),
        (["count", "empty.mp4"], 1, "the file is empty"),
        (["count", "a.mp4", "--workers", "1", "--scheduler", "inproc://a"], 2, "does not apply"),
        (["evaluate", "a.mp4", "--labels", "a.mp4", "--to", "2026-03-01"], 2, "does not apply"),
        (["query", "SELECT 1"], 2, "is not a store"),
    ],
)
def test_invalid_input_prints_one_error_line(
    prefect_server, tmp_path, arguments, expected_exit_code, expected_message
):
    write_recording(tmp_path / "a.mp4", encode_video_segment(0))
    write_recording(tmp_path / "empty.mp4", b"")
    exit_code, stdout, stderr = command.run_cli(*arguments, cwd=tmp_path)
    assert (exit_code, stderr.count("\n")) == (expected_exit_code, 1), (stdout, stderr)
    assert expected_message in stderr
    assert "hunter2" not in stderr


def test_query_writes_every_format_and_escapes_csv_formulas(site_fixture):
    site_fixture.write_site_file(camera_toml="display_name = '=1+1'\ntags = ['../x', '<b>']")
    site_fixture.add_recordings(0)
    site_fixture.run_nightly()
    sql = "SELECT display_name, tag FROM cameras JOIN tags USING (camera) ORDER BY tag"

    def run_query(*arguments):
        return command.run_cli("query", "--store", site_fixture.site_file, *arguments)

    _, table_text, _ = run_query(sql)
    assert table_text.splitlines()[2].split() == ["=1+1", "../x"]
    _, csv_text, _ = run_query(sql, "--format", "csv")
    assert csv_text == "display_name,tag\n'=1+1,../x\n'=1+1,<b>\n"
    _, json_text, _ = run_query(sql, "--format", "json")
    parquet_path = site_fixture.directory / "out.parquet"
    run_query(sql, "--out", parquet_path)
    assert json.loads(json_text) == pq.read_table(parquet_path).to_pylist() != []
    _, _, stderr = run_query("FROM cuonts")
    assert "There are: counts" in stderr


@pytest.mark.slow
def test_recount_withdraw_and_restore_print_old_and_new_totals(site_fixture):
    site_fixture.add_recordings(0)
    site_fixture.run_nightly()
    old_total = site_fixture.query_single_row("SELECT sum(person_seconds) FROM summary")
    new_total = 2 * old_total
    site_fixture.write_site_file(weights="b.json")

    _, stdout, _ = command.run_cli("recount", site_fixture.site_file)
    assert f"{old_total:.1f} -> {new_total:.1f}" in stdout

    day_arguments = site_fixture.site_file, "--camera", "gate", "--from", NOON.date()
    _, stdout, _ = command.run_cli("withdraw", *day_arguments, "--reason", "fire drill")
    assert "fire drill" in stdout
    assert f"{new_total:.1f} -> 0.0" in stdout

    _, stdout, _ = command.run_cli("restore", *day_arguments)
    assert f"0.0 -> {new_total:.1f}" in stdout


def test_logs_reach_prefect_when_quiet_and_stderr_when_verbose(site_fixture, prefect_server):
    # No other test uses this camera name, and all share one Prefect server.
    site_fixture.write_site_file(cameras=["logged"])
    site_fixture.add_recordings(0, camera="logged")
    assert command.run_cli("nightly", site_fixture.site_file, "--quiet") == (0, "", "")
    records = httpx.post(f"{prefect_server}/logs/filter", json={"sort": "TIMESTAMP_DESC"}).json()
    assert "logged: extracting 1 chunks" in [record["message"] for record in records]

    site_fixture.add_recordings(1, camera="logged")
    exit_code, stdout, stderr = command.run_cli("nightly", site_fixture.site_file, "--verbose")
    assert exit_code == 0
    assert "mean people" in stdout
    assert "logged: publishing" in stderr
