"""Acquisition of a lease on an S3 server that returns errors or ignores preconditions."""

import pytest

from countcore.errors import PeoplecountError
from tasks.store import lease
from tests.support.s3_responses import ResponseInjector


def test_acquire_lease_raises_if_the_bucket_is_missing(bucket, proxy):
    proxy.rewrite_hook = ResponseInjector(404, "NoSuchBucket")
    with (
        pytest.raises(OSError, match="create the bucket"),
        lease.acquire_lease(bucket, f"{bucket}/tmp"),
    ):
        pass


def test_acquire_lease_rejects_a_server_that_ignores_conditional_writes(bucket, proxy, monkeypatch):
    monkeypatch.setattr(lease, "_verified_buckets", set())
    proxy.rewrite_hook = lambda data: (
        ResponseInjector(200, "")(data) if b" 412 " in data[:16] else data
    )
    with (
        pytest.raises(PeoplecountError, match="ignores If-None-Match"),
        lease.acquire_lease(f"{bucket}/lease", f"{bucket}/tmp"),
    ):
        pass


def test_lease_is_held_if_its_write_succeeds_but_the_response_is_an_error(bucket, proxy):
    injector = ResponseInjector(500, "InternalError", max_count=1)
    conditional_requests = []

    def inject_error_after_conditional_request(data):
        if b"If-None-Match" in data:
            conditional_requests.append(data)
        return injector(data) if conditional_requests else data

    proxy.rewrite_hook = inject_error_after_conditional_request
    with lease.acquire_lease(f"{bucket}/lease", f"{bucket}/tmp") as held_lease:
        assert held_lease.generation == 1
        assert injector.injected_count == 1
