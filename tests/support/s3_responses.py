"""Injection of S3 responses through `FaultInjectingProxy.rewrite_hook`."""


class ResponseInjector:
    """A proxy rewrite hook that replaces the server's next `max_count` responses.

    Each replacement has the HTTP `status`, and an XML error body unless `error_code` is empty.
    """

    def __init__(self, status, error_code, max_count=99):
        self.injected_count = 0
        self._status = status
        self._error_code = error_code
        self._max_count = max_count
        self._is_head_request = False

    def __call__(self, data):
        if data.startswith((b"HEAD ", b"GET ", b"PUT ")):
            self._is_head_request = data.startswith(b"HEAD ")
        is_final_response = data.startswith(b"HTTP/1.1 ") and b" 100 " not in data[:16]
        if not is_final_response or self.injected_count >= self._max_count:
            return data
        self.injected_count += 1
        body = ""
        if self._error_code and not self._is_head_request:
            body = f"<Error><Code>{self._error_code}</Code><Message>Not\n today</Message></Error>"
        header = f"HTTP/1.1 {self._status} No\r\nConnection: close\r\nContent-Length: {len(body)}"
        return f"{header}\r\n\r\n{body}".encode()
