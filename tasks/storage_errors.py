"""The retry policy for storage errors, and the formatting of errors for the user."""

import errno
from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Concatenate, NamedTuple

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

from countcore.errors import PeoplecountError

RETRY_TIMEOUT_SECONDS = 60

_TRANSIENT_ERRNOS = {errno.EIO, errno.EBUSY, errno.EAGAIN, errno.ESTALE, 121}  # 121: EREMOTEIO
_TRANSIENT_CLASS_NAMES = {"ConnectionError", "HTTPClientError", "ClientError", "FSTimeoutError"}
_TRANSIENT_HTTP_STATUSES = {408, 409, 429, 500, 502, 503, 504}
_TRANSIENT_S3_CODES = {"RequestTimeout", "KMS.ThrottlingException"}  # sent with HTTP status 400
_CREDENTIALS_ADVICE = "check AWS_ACCESS_KEY_ID, its secret and any session token"
_ADVICE_BY_S3_CODE = {
    "NoSuchBucket": "create the bucket, or check its name",
    "RequestTimeTooSkewed": "set this machine's clock",
    **dict.fromkeys(("ExpiredToken", "TokenRefreshRequired"), "renew the session token"),
    **dict.fromkeys(
        ("InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch"), _CREDENTIALS_ADVICE
    ),
    # A response to HEAD has no body, so its HTTP status serves as the code.
    "400": "the session token may have expired, or the region may be wrong",
    "401": _CREDENTIALS_ADVICE,
    "403": "the credentials are wrong, or lack permission for this URL",
}


class _S3ErrorResponse(NamedTuple):
    status: int
    code: str
    message: str


def retry_transient_errors[**Parameters, Result](
    function: Callable[Concatenate[str, Parameters], Result],
) -> Callable[Concatenate[str, Parameters], Result]:
    """Decorate `function`, whose first parameter is a URL, to retry transient storage errors.

    Retries back off exponentially for up to `RETRY_TIMEOUT_SECONDS`. An S3 error response is then
    raised as an OSError with the URL and a remedy, unless it only says that the file is missing or
    already exists.
    """
    function_with_retries = Retrying(
        retry=retry_if_exception(is_transient_error),
        wait=wait_exponential(0.25, max=4),
        stop=stop_after_delay(RETRY_TIMEOUT_SECONDS),
        reraise=True,
    ).wraps(function)

    @wraps(function)
    def call_with_retries(
        url: str, /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        try:
            return function_with_retries(url, *args, **kwargs)
        except OSError as error:
            response = _parse_s3_response(error)
            is_existence_error = isinstance(error, FileNotFoundError | FileExistsError)
            if not response or (is_existence_error and response.code not in _ADVICE_BY_S3_CODE):
                raise
            raise _to_os_error(url, response) from None

    return call_with_retries


def is_transient_error(error: BaseException) -> bool:
    """Return whether a retry may clear `error`, as with a lost connection but not a full disk."""
    if response := _parse_s3_response(error):
        return response.status in _TRANSIENT_HTTP_STATUSES or response.code in _TRANSIENT_S3_CODES
    class_names = {error_class.__name__ for error_class in type(error).__mro__}
    if isinstance(error, TimeoutError) or class_names & _TRANSIENT_CLASS_NAMES:
        return True
    return isinstance(error, OSError) and error.errno in _TRANSIENT_ERRNOS


def format_user_error(error: BaseException) -> str | None:
    """Return a one-line message if the user can fix `error`, or None if it indicates a bug."""
    if isinstance(error, PeoplecountError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, OSError) or type(error).__module__.startswith(("botocore", "aio")):
        return f"storage failed: {' '.join(str(error).split()) or type(error).__name__}"
    return None


def _parse_s3_response(error: BaseException) -> _S3ErrorResponse | None:
    """Return the S3 response behind `error`, if any. s3fs chains it as its OSError's cause."""
    for exception in (error, error.__cause__):
        if isinstance(response := getattr(exception, "response", None), dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            details = response.get("Error", {})
            return _S3ErrorResponse(
                status, details.get("Code") or str(status), details.get("Message") or ""
            )
    return None


def _to_os_error(url: str, response: _S3ErrorResponse) -> OSError:
    """Convert `response` to an OSError that names `url` and a remedy, where one is known.

    Only denied access to this one object becomes a PermissionError. Any other response is treated
    as a failure of the whole service.
    """
    is_denied = response.status == HTTPStatus.FORBIDDEN and response.code in ("AccessDenied", "403")
    explanation = _ADVICE_BY_S3_CODE.get(response.code) or " ".join(response.message.split())
    message = f"S3 returned {response.code}: {explanation}"
    return OSError(errno.EACCES if is_denied else errno.EINVAL, message, url)
