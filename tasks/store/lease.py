"""A lease that allows one publisher at a time for each camera, on disk and on S3.

A lease is a file, named by its generation, that the holder rewrites as a heartbeat. A run that
finds the latest generation released or expired tries to create the next one exclusively, so only
one run succeeds. The previous holder may be paused and not dead, so before each commit a holder
checks that its generation is still the latest.
"""

import errno
import json
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple
from uuid import uuid4

import psutil

from countcore.errors import PeoplecountError
from tasks import files
from tasks.storage_errors import RETRY_TIMEOUT_SECONDS, retry_transient_errors

_HEARTBEAT_INTERVAL_SECONDS = 5
# A lease expires when a waiting run has seen no change for this long. It outlasts a retried write.
_HEARTBEAT_TIMEOUT_SECONDS = RETRY_TIMEOUT_SECONDS + 3 * _HEARTBEAT_INTERVAL_SECONDS
# The holder is written into a new lease file within this time, unless the disk is full.
_HOLDER_WRITE_TIMEOUT_SECONDS = 2
# A lease with an older heartbeat expires at once. The margin allows for clock skew between hosts.
_MAX_HEARTBEAT_AGE_SECONDS = 10 * _HEARTBEAT_TIMEOUT_SECONDS
_POLL_INTERVAL_SECONDS = 0.3
_DISK_FULL_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_RELEASED_CONTENT = b"released"

log = logging.getLogger("peoplecount")
_verified_buckets: set[str] = set()


class LeaseLostError(PeoplecountError):
    """The lease has expired, and another run has acquired it."""


class _LeaseHolder(NamedTuple):
    """The content of a held lease file, which is stored as a JSON array in field order."""

    machine_id: str
    process_id: int
    heartbeat_time: float
    token: str


@dataclass(frozen=True)
class Lease:
    """An acquired lease. Workers receive a copy, with which they commit on the holder's behalf."""

    directory: str
    generation: int
    token: str
    """A random id of this acquisition."""
    temporary_directory: str
    """The directory of its commits' temporary files. The next holder empties it to abort them."""

    @property
    def url(self) -> str:
        """The URL of the lease file."""
        return f"{self.directory}/{self.generation}"

    def check_ownership(self) -> None:
        """Raise LeaseLostError unless this lease is unreleased and is the latest generation."""
        with suppress(FileNotFoundError):
            content = files.read_file(self.url)
            holder = _parse_holder(content)
            is_held = holder.token == self.token if holder else content != _RELEASED_CONTENT
            if is_held and max(_list_generations(self.directory), default=0) == self.generation:
                return
        raise LeaseLostError(
            f"this run's lease {self.url} expired and another run took its camera over, so it has "
            "stopped without publishing more: run it again"
        )

    def commit_file(self, url: str, data: bytes | None) -> None:
        """Write `data` to `url` atomically, or delete the file if `data` is None.

        Raise LeaseLostError if the lease is no longer held.
        """
        if data is None:
            self.check_ownership()
            files.remove_file(url)
            return
        try:
            files.write_file(
                url, data, temporary_directory=self.temporary_directory, guard=self.check_ownership
            )
        except OSError:
            # A write that the next holder has aborted is a lost lease, not a storage error.
            self.check_ownership()
            raise

    def write_heartbeat(self) -> None:
        """Renew the lease by rewriting its file with the current time."""
        self.commit_file(self.url, _serialise_holder(self.token))


@contextmanager
def acquire_lease(directory: str, temporary_directory: str) -> Iterator[Lease]:
    """Wait for the lease in `directory`, and renew it from a thread until the context exits.

    `temporary_directory` is emptied, which aborts the previous holder's unfinished writes. The
    lease can be acquired on a full disk.
    """
    token = uuid4().hex
    stop_event = threading.Event()
    lease = Lease(directory, _acquire_next_generation(directory, token), token, temporary_directory)
    for temporary_file in files.list_directory(temporary_directory):
        files.remove_file(temporary_file.url)

    def write_heartbeats() -> None:
        while not stop_event.wait(_HEARTBEAT_INTERVAL_SECONDS):
            with suppress(Exception):  # the run's own writes report storage failures
                lease.write_heartbeat()

    heartbeat_thread = threading.Thread(target=write_heartbeats, daemon=True)
    heartbeat_thread.start()
    try:
        _verify_conditional_writes(lease)
        yield lease
    finally:
        stop_event.set()
        heartbeat_thread.join()
        with suppress(OSError, LeaseLostError):  # an unreleased lease expires
            lease.commit_file(lease.url, _RELEASED_CONTENT)


def _verify_conditional_writes(lease: Lease) -> None:
    """Raise PeoplecountError if the S3 server lets the existing lease file be created again.

    Such a server would grant the lease to two runs. A bucket that passes is not tested again.
    """
    bucket = lease.url.removeprefix("s3://").partition("/")[0]
    if not files.is_remote(lease.url) or bucket in _verified_buckets:
        return
    with suppress(FileExistsError):
        _create_file_exclusively(lease.url, _serialise_holder(lease.token))
        raise PeoplecountError(
            f"the server of s3://{bucket} ignores If-None-Match, so two runs could overwrite each "
            "other's counts: keep the store on a disk, or on a server with conditional writes"
        )
    _verified_buckets.add(bucket)


def _acquire_next_generation(directory: str, token: str) -> int:
    """Poll until the lease in `directory` is available, then create its next generation.

    Delete the files of the earlier generations, and return the new one.
    """
    last_state = None
    last_change_time = time.monotonic()
    has_waited = False
    while True:
        generations = _list_generations(directory)
        latest = max(generations, default=0)
        with suppress(FileNotFoundError, FileExistsError):  # another run won the race
            content = files.read_file(f"{directory}/{latest}") if generations else _RELEASED_CONTENT
            if (latest, content) != last_state:
                last_state = (latest, content)
                last_change_time = time.monotonic()
            if _is_available(content, time.monotonic() - last_change_time):
                _create_file_exclusively(f"{directory}/{latest + 1}", _serialise_holder(token))
                if max(_list_generations(directory)) == latest + 1:
                    for generation in generations:
                        files.remove_file(f"{directory}/{generation}")
                    return latest + 1
        if not has_waited:
            log.info("waiting for the run that holds %s", directory)
        has_waited = True
        time.sleep(_POLL_INTERVAL_SECONDS)


def _list_generations(directory: str) -> list[int]:
    return [int(entry.name) for entry in files.list_directory(directory) if entry.name.isdigit()]


@retry_transient_errors
def _create_file_exclusively(url: str, content: bytes) -> None:
    """Create `url` with `content`, or raise FileExistsError if it exists with other content.

    On a full disk, the file is created but stays empty.
    """
    try:
        with files.get_filesystem(url).open(url, "xb") as file:
            file.write(content)
    except OSError as error:
        if not files.stat_file(url):
            raise
        # S3 servers report the conflict with different errors. Also, an upload whose response was
        # lost is retried and then conflicts with itself, so the content decides.
        if error.errno not in _DISK_FULL_ERRNOS and files.read_file(url) != content:
            raise FileExistsError(url) from None


def _serialise_holder(token: str) -> bytes:
    """Return the content of a lease file that this process holds, with the current time."""
    return json.dumps(_LeaseHolder(_get_machine_id(), os.getpid(), time.time(), token)).encode()


def _parse_holder(content: bytes) -> _LeaseHolder | None:
    """Parse a lease file's `content`. Return None if it is released, still empty or corrupt."""
    try:
        machine_id, process_id, heartbeat_time, token = json.loads(content)
        return _LeaseHolder(machine_id, int(process_id), float(heartbeat_time), token)
    except ValueError, TypeError:
        return None


def _get_machine_id() -> str:
    """Return the host name and the first process's start time, which tells containers apart."""
    return f"{socket.gethostname()} {psutil.Process(psutil.pids()[0]).create_time()}"


def _is_available(content: bytes, unchanged_seconds: float) -> bool:
    """Return whether a lease is released, has expired, or belongs to a dead local process.

    `unchanged_seconds` is how long the caller has seen the same `content` in the lease file.
    """
    holder = _parse_holder(content)
    if holder is None:
        return content == _RELEASED_CONTENT or unchanged_seconds > _HOLDER_WRITE_TIMEOUT_SECONDS
    is_dead = holder.machine_id == _get_machine_id() and not psutil.pid_exists(holder.process_id)
    is_stale = time.time() - holder.heartbeat_time > _MAX_HEARTBEAT_AGE_SECONDS
    return is_dead or is_stale or unchanged_seconds > _HEARTBEAT_TIMEOUT_SECONDS
