"""The `serve` command, and the schedules that it passes to Prefect."""

import subprocess

import httpx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from prefect.client.schemas.schedules import CronSchedule

from tasks.config.site_keys import SiteKeys
from tests.support import command
from tests.support.s3 import find_free_port
from tests.support.site_fixture import SiteFixture

CRON_FIELDS = st.sampled_from(
    ["*", "*/2", "1", "1-5", "1,3", "7", "L", "LW", "5L", "1#2", "mon", "JUL"]
)


def is_valid_prefect_schedule(schedule):
    try:
        CronSchedule(cron=schedule)
    except ValueError:
        return False
    return True


@given(st.lists(CRON_FIELDS, min_size=3, max_size=4))
@example(["*", "*", "*"])
@example(["L", "JUL", "mon"])
@example(["2", "*", "*", "*"])
@example(["LW", "*", "*"])
@example(["*", "*", "5L"])
def test_schedule_is_accepted_exactly_if_it_has_five_fields_and_prefect_accepts_it(trailing_fields):
    schedule = " ".join(["0", "2", *trailing_fields])
    keys = {"store": "s", "timezone": "UTC", "cameras": {"a": {"footage": "a"}}}
    # Prefect also accepts a sixth field, for seconds, which could start several runs a minute.
    if len(schedule.split()) == 5 and is_valid_prefect_schedule(schedule):
        assert SiteKeys(schedule=schedule, **keys).schedule == schedule
    else:
        with pytest.raises(ValueError, match="schedule"):
            SiteKeys(schedule=schedule, **keys)


@pytest.mark.slow
def test_serve_registers_and_runs_deployments(shadowing_directory, weights_file, monkeypatch):
    site = SiteFixture(shadowing_directory, weights_file)
    port = find_free_port()
    site.write_site_file(timezone="Europe/London", cameras=["gate", "dead"])
    site.add_recordings(0)
    monkeypatch.setenv("PREFECT_RUNNER_POLL_FREQUENCY", "1")
    monkeypatch.setenv("PREFECT_HOME", str(shadowing_directory / "prefect"))
    server_process = command.start_cli(
        *("serve", "site.toml", "--port", port),
        cwd=shadowing_directory,
        use_embedded_server=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    client = httpx.Client(
        base_url=f"http://127.0.0.1:{port}", timeout=60, transport=httpx.HTTPTransport(retries=8)
    )

    def list_resources(resource_type):
        return client.post(f"/api/{resource_type}/filter", json={}).json()

    def fetch_final_state(flow_run_id):
        """Return the state of the flow run, or None if it has not ended."""
        flow_run = client.get(f"/api/flow_runs/{flow_run_id}").json()
        return flow_run["state"] if flow_run["end_time"] else None

    try:
        command.wait_until(lambda: len(list_resources("deployments")) == 3)
        (nightly_deployment,) = (
            deployment for deployment in list_resources("deployments") if deployment["schedules"]
        )
        schedule = nightly_deployment["schedules"][0]["schedule"]
        assert (schedule["cron"], schedule["timezone"]) == ("0 2 * * *", "Europe/London")
        assert "<html" in client.get("/", follow_redirects=True).text.lower()
        assert list((shadowing_directory / "prefect/peoplecount-ui").rglob("index.html"))

        create_run_path = f"/api/deployments/{nightly_deployment['id']}/create_flow_run"
        flow_run_id = client.post(create_run_path, json={}).json()["id"]
        state = command.wait_until(lambda: fetch_final_state(flow_run_id))
        assert state["type"] == "FAILED", state
        assert "dead: no footage" in state["message"], state
        assert any("| gate |" in str(artifact["data"]) for artifact in list_resources("artifacts"))
        assert site.query_single_row("SELECT count(*) FROM counts") == 28

        (evaluate_deployment,) = (
            deployment
            for deployment in list_resources("deployments")
            if deployment["entrypoint"] == "flows.evaluate"
        )
        create_run_path = f"/api/deployments/{evaluate_deployment['id']}/create_flow_run"
        flow_run_id = client.post(create_run_path, json={}).json()["id"]
        state = command.wait_until(lambda: fetch_final_state(flow_run_id))
        assert state["type"] == "COMPLETED", state
        assert any("No figure of gate" in str(row["data"]) for row in list_resources("artifacts"))
    finally:
        server_process.terminate()
        server_process.wait(60)
