"""Classification and formatting of S3 error responses, which the proxy injects."""

import pytest

from tasks import files
from tasks.footage.recording import Recording, probe_recording
from tasks.storage_errors import format_user_error
from tests.support.s3_responses import ResponseInjector


@pytest.mark.parametrize(
    ("status", "error_code", "expected_message"),
    [
        (401, "", "401: check AWS_ACCESS_KEY_ID"),
        (403, "", "403: the credentials are wrong"),
        (400, "", "400: the session token may have expired"),
        (400, "ExpiredToken", "ExpiredToken: renew the session token"),
        (400, "KMS.DisabledException", "KMS.DisabledException: Not today"),
        (403, "QuotaExceeded", "QuotaExceeded: Not today"),
        (507, "XMinioStorageFull", "XMinioStorageFull: Not today"),
    ],
)
def test_permanent_error_is_not_retried_and_names_its_url_and_cause(
    bucket, proxy, status, error_code, expected_message
):
    url = f"{bucket}/a"
    files.write_file(url, b"a")
    proxy.rewrite_hook = injector = ResponseInjector(status, error_code)
    with pytest.raises(OSError, match="S3 returned") as raised:
        files.read_file(url, 0, 1)
    assert format_user_error(raised.value).startswith(f"{url}: S3 returned {expected_message}")
    assert injector.injected_count <= 3  # the client may repeat a request to find the region


def test_probe_records_denied_access_as_a_failure_but_raises_on_an_expired_token(bucket, proxy):
    url = f"{bucket}/a.mp4"
    files.write_file(url, b"a")
    proxy.rewrite_hook = ResponseInjector(403, "AccessDenied")
    recording = probe_recording(Recording("a.mp4", url, 1, 0))
    assert recording.failure_message == "permission to read it is denied"
    proxy.rewrite_hook = ResponseInjector(400, "ExpiredToken")
    with pytest.raises(OSError, match="renew the session token"):
        probe_recording(Recording("a.mp4", url, 1, 0))
