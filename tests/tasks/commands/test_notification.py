"""The notifications that `nightly` sends, received by a loopback webhook."""

import json
import logging
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import flows
from tests.support.alert_site import (
    LINE_TOML,
    YESTERDAY,
    collect_nightly_problems,
    format_place_toml,
    publish_history,
)
from tests.support.synthetic_days import make_pulse

WEBHOOK_PASSWORD = "s3cr/et@#"


@pytest.fixture
def webhook(monkeypatch):
    """Yield a loopback HTTP server that records notifications in its `messages`.

    It responds with its `status_code`, and echoes the password in the body. Its `notify_toml`
    is the site file's key for it, which reads the password from the environment.
    """

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.messages.append(body | {"authorization": self.headers["Authorization"]})
            self.send_response(server.status_code)
            self.end_headers()
            self.wfile.write(WEBHOOK_PASSWORD.encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("HOOK_PASSWORD", WEBHOOK_PASSWORD)
    with HTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        server.messages = []
        server.status_code = 200
        server.notify_toml = (
            f"notify = 'json://me:${{HOOK_PASSWORD}}@127.0.0.1:{server.server_port}/'\n"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_problems_are_sent_in_one_notification_that_a_rerun_does_not_repeat(site_fixture, webhook):
    site_fixture.add_recordings(0)
    site_fixture.write_site_file(webhook.notify_toml)
    assert collect_nightly_problems(site_fixture) == []
    assert webhook.messages == []

    site_fixture.write_site_file(webhook.notify_toml, cameras=["gate", "yard"], min_coverage=0.5)
    first_run_problems = collect_nightly_problems(site_fixture)
    rerun_problems = collect_nightly_problems(site_fixture)
    assert len(first_run_problems) == len(rerun_problems) == 2
    (message,) = webhook.messages
    assert message["title"] == "People counts: needs attention"
    assert "Check the camera and the recorder" in message["message"]
    assert "yard: no footage" in message["message"]
    assert message["authorization"] == "Basic bWU6czNjci9ldEAj"


def test_digest_of_yesterdays_visitors_is_sent_once_a_day(site_fixture, webhook):
    publish_history(site_fixture, make_pulse("", ""), [YESTERDAY - timedelta(7), YESTERDAY])
    root_toml = f"{webhook.notify_toml}digest = true\n{format_place_toml()}"
    site_fixture.write_site_file(root_toml, LINE_TOML)
    site_fixture.run_nightly()
    site_fixture.run_nightly()
    (message,) = webhook.messages
    expected_line = (
        "shop: 60 visitors, +0% on the week before, 30 inside at most, a mean stay of 30 min."
    )
    assert expected_line in message["message"].splitlines()


def test_aborted_run_sends_a_notification(site_fixture, webhook):
    site_fixture.write_site_file(webhook.notify_toml)
    site_fixture.store.mkdir()
    (site_fixture.store / "format.json").write_text('{"format": 99}')
    with pytest.raises(flows.InputError):
        site_fixture.run_nightly()
    assert "The run stopped" in webhook.messages[0]["message"]


def test_delivery_failure_is_reported_without_leaking_the_password(
    site_fixture, webhook, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG, "apprise")
    site_fixture.add_recordings(0)
    site_fixture.write_site_file(webhook.notify_toml, min_coverage=0.5)
    webhook.status_code = 500
    problems = collect_nightly_problems(site_fixture)
    assert problems[-1].startswith("address 1 of `notify` was not notified: its server refused")
    assert "s3cr" not in f"{problems}{caplog.text}"

    monkeypatch.delenv("HOOK_PASSWORD")
    problems = collect_nightly_problems(site_fixture)
    assert problems[-1].endswith("the environment has no HOOK_PASSWORD")
    assert site_fixture.query_single_row("SELECT count(*) FROM counts")


def test_place_restatement_is_sent_until_it_is_delivered(site_fixture, webhook):
    site_fixture.write_site_file(webhook.notify_toml + format_place_toml(), LINE_TOML)
    publish_history(site_fixture, make_pulse("", ""))
    new_place_toml = format_place_toml("'10:30-17:00'")
    site_fixture.write_site_file(webhook.notify_toml + new_place_toml, LINE_TOML)
    mention_counts = []
    for webhook.status_code in (500, 200, 200):
        webhook.messages.clear()
        collect_nightly_problems(site_fixture)
        mention_counts.append(sum("hours_from" in sent["message"] for sent in webhook.messages))
    assert mention_counts == [1, 1, 0]
