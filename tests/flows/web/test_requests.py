"""The set-up server's answers to malformed and foreign requests."""

import json
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from flows.web.jobs import Job
from tasks.setup.site_session import SiteEditSession
from tests.support.setup.site_tab import CAMERA_TOML


@pytest.fixture
def url(server_runner, site_fixture):
    site_fixture.write_site_file(camera_toml=CAMERA_TOML)
    site_fixture.add_recordings(0)
    return server_runner.start_server(SiteEditSession(site_fixture.site_file)).url


def send_request(url, body=None, **headers):
    """Return the status and the content of the response to a GET, or to a POST of `body`."""
    data = None if body is None else json.dumps(body).encode()
    try:
        response = urlopen(Request(url, data, {"Content-Type": "application/json"} | headers))
    except HTTPError as error:
        response = error
    with response:
        return response.status, response.read()


def test_request_from_a_foreign_origin_is_refused(url, site_fixture):
    edit = {"before": {}, "after": {"name": "Mall"}}
    for origin in ("http://127.0.0.1:1", "null"):
        assert send_request(f"{url}api/edit", edit, Origin=origin)[0] == 403
    assert "Mall" not in site_fixture.site_file.read_text()
    assert send_request(f"{url}api/edit", edit, Origin=url.rsplit("/", 2)[0])[0] == 200


def test_malformed_request_is_rejected_with_a_message_and_changes_nothing(url, site_fixture):
    paths = [
        "found-cover?number=0",
        "found-cover?number=x",
        "video?camera=gate",
        "cover?camera=",
        "frames?camera=gate&view=soon",
        "frames?camera=gate&view=0001-01-01T00:00%2B10:00x",
        "picture?camera=gate&frame=x",
        "picture?camera=gate&frame=-1:a.mp4",
    ]
    changes = [
        {"cameras": 3},
        {"cameras": {"gate": []}},
        {"cameras": {"new": {"footage": "a\0"}}},
        {"cameras": {"gate": {"views": {"": {"lines": 1}}}}},
        {"cameras": {"gate": {"labels": {"x": [[1, 2]]}}}},
        {"cameras": {"gate": {"former_entrances": [1]}}},
        {"places": {"shop": {"hours": 5}}},
        {"places": {"shop": {"capacity": float("nan")}}},
        {"name": "\ud800"},
        float("nan"),
    ]
    site_text = site_fixture.site_file.read_text()
    requests = [(path, None) for path in paths]
    requests += [("edit", {"before": {}, "after": change}) for change in changes]
    for path, body in requests:
        status, content = send_request(f"{url}api/{path}", body)
        assert status == 422, (path, body, content)
        assert isinstance(json.loads(content)["detail"], str)
    assert site_fixture.site_file.read_text() == site_text


def test_job_counts_each_call_once_it_has_returned():
    job = Job()
    counts = job.map_capturing_crashes(lambda: job.completed_count, [(), ()], label="Counting")
    assert (counts, job.completed_count, job.total_count) == ([0, 1], 2, 2)
