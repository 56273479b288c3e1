"""File access on disk or S3, through fsspec. A URL is an absolute path or `s3://bucket/key`."""

import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import fsspec

from countcore.errors import InputError
from tasks.storage_errors import retry_transient_errors

Location = str | Path
"""A path or URL as the user gave it, before `resolve_url`."""
Locations = Location | Sequence[Location]

# A secret may contain any character, including "/". `Path` collapses "://" to ":/".
_CREDENTIALS_PATTERN = re.compile(
    r"\s*[a-z][a-z0-9+.:-]+:/+[^/@:]*(@|:.*@)", re.IGNORECASE | re.DOTALL
)


@dataclass(frozen=True, slots=True)
class FileEntry:
    """The metadata of one file or directory."""

    url: str
    size_bytes: int
    mtime_seconds: float
    """The modification time since the Unix epoch, or 0 if the storage reports none."""
    is_directory: bool

    @property
    def name(self) -> str:
        """The last component of `url`."""
        return self.url.rpartition("/")[2]


def to_location_list(locations: Locations | None) -> list[Location]:
    """Return one location or a sequence of them as a list. None and "" give an empty list."""
    if not locations:
        return []
    return [locations] if isinstance(locations, str | Path) else list(locations)


def resolve_url(location: Location, base_url: str | None = None) -> str:
    """Return `location` as a normalised absolute path or an S3 URL.

    A relative path is resolved against `base_url`, or the working directory if that is None.
    Raise InputError for embedded credentials, or a scheme other than `s3` and `file`.
    """
    reject_url_credentials(text := str(location).removeprefix("file://"))
    scheme, has_scheme, bucket_and_key = text.partition("://")
    if has_scheme and scheme.lower() != "s3":
        raise InputError(f"{scheme}:// is not supported: give a path or an s3:// URL")
    if has_scheme:
        return f"s3://{bucket_and_key.rstrip('/')}"
    path = Path(text).expanduser()
    if base_url and is_remote(base_url) and not path.is_absolute():
        return "s3://" + Path(os.path.normpath(Path(base_url[5:]) / path)).as_posix()
    return Path(os.path.normpath(Path(base_url or Path.cwd()) / path)).as_posix()


def reject_url_credentials(text: str) -> None:
    """Raise InputError, without quoting `text`, if it is a URL with a user name or password."""
    if _CREDENTIALS_PATTERN.match(text.removeprefix("file://")):
        raise InputError("a URL may not hold credentials: set AWS_ACCESS_KEY_ID and its secret")


def is_remote(url: str) -> bool:
    """Return whether `url` is on S3."""
    return url.startswith("s3://")


def get_parent_url(url: str) -> str:
    """Return `url` without its last component, which is "" for an entry of the root directory."""
    return url.rpartition("/")[0]


def get_relative_url(url: str, directory: str) -> str:
    """Return `url` relative to `directory` if both are on disk, and unchanged otherwise."""
    return url if is_remote(url) or is_remote(directory) else posixpath.relpath(url, directory)


def shorten_urls(urls: Sequence[str]) -> list[str]:
    """Return, for each of `urls`, the shortest path suffix that no different URL ends with."""

    def get_suffix(url: str, component_count: int) -> str:
        return "/".join(url.split("/")[-component_count:])

    def shorten_url(url: str) -> str:
        suffixes = (get_suffix(url, length) for length in range(1, url.count("/") + 2))
        other_urls = [f"/{other_url}" for other_url in urls if other_url != url]
        unique_suffixes = (
            suffix
            for suffix in suffixes
            if not any(other_url.endswith(f"/{suffix}") for other_url in other_urls)
        )
        return next(unique_suffixes, url)

    return list(map(shorten_url, urls))


def get_filesystem(url: str) -> Any:
    """Return the fsspec filesystem that serves `url`. Its listings are never cached."""
    if is_remote(url):
        return fsspec.filesystem("s3", use_listings_cache=False)
    return fsspec.filesystem("file", auto_mkdir=True)


@retry_transient_errors
def read_file(url: str, start: int | None = None, end: int | None = None) -> bytes:
    """Return the bytes of `url` in the range [`start`, `end`), by default the whole file."""
    return bytes(get_filesystem(url).cat_file(url, start=start, end=end))


def read_text_file(url: str, description: str, max_bytes: int) -> str:
    """Return a user's file as text, decoded as UTF-8 with an optional byte order mark.

    Raise InputError, which refers to the file by `description`, if it is missing, larger than
    `max_bytes` or not UTF-8.
    """
    try:
        return read_file_with_limit(url, description, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{url}: the {description} is not UTF-8 text; save it as UTF-8") from None


def read_file_with_limit(url: str, description: str, max_bytes: int) -> bytes:
    """Return the bytes of a user's file.

    Raise InputError, which refers to the file by `description`, if `url` is missing, a directory
    or larger than `max_bytes`.
    """
    entry = stat_file(url)
    if entry is None or entry.is_directory:
        raise InputError(f"{url}: no such {description}")
    if entry.size_bytes > max_bytes:
        raise InputError(f"{url}: a {description} may be {max_bytes // 2**20} MB at most")
    return read_file(url)


@retry_transient_errors
def write_file(
    url: str,
    data: bytes,
    *,
    temporary_directory: str | None = None,
    guard: Callable[[], None] | None = None,
) -> None:
    """Write `data` to `url` atomically, creating its parent directories.

    On disk, a temporary file is written in `temporary_directory`, or else next to `url`, and
    renamed. `guard` is called just before the write takes effect, and raises to abort it. A process
    that is suspended just after `guard` can still be fenced off: on disk by deleting its temporary
    file, and on S3 by modifying the object, since a guarded upload is conditional.
    A file that is replaced on disk keeps its permissions.
    """
    if is_remote(url):
        _upload_file(url, data, guard)
        return
    temporary_file = Path(temporary_directory or get_parent_url(url) or "/") / f".{uuid4().hex}.tmp"
    for directory in (temporary_file.parent, Path(url).parent):
        directory.mkdir(parents=True, exist_ok=True)
    try:
        with _create_replacement(temporary_file, url) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if guard:
            guard()
        temporary_file.replace(url)
    except OSError as error:
        raise OSError(error.errno, error.strerror, url) from error
    finally:
        temporary_file.unlink(missing_ok=True)


def _create_replacement(path: Path, replaced_url: str) -> BinaryIO:
    """Create `path` for writing, with the mode and owner of the file `replaced_url`, if any."""
    try:
        status = Path(replaced_url).stat()
    except FileNotFoundError:
        return path.open("wb")
    # It starts private, since the content may be secret. Some file systems refuse either change.
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    for owner_id in (status.st_uid, -1):  # Only root can give a file to another user.
        with suppress(OSError):
            os.fchown(descriptor, owner_id, status.st_gid)
            break
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
    return os.fdopen(descriptor, "wb")


def _upload_file(url: str, data: bytes, guard: Callable[[], None] | None) -> None:
    """Upload `data` to S3. With `guard`, fail if the object has changed since before its call."""
    filesystem = get_filesystem(url)
    precondition = {}
    if guard:
        try:
            precondition = {"IfMatch": filesystem.info(url)["ETag"]}
        except FileNotFoundError:
            precondition = {"mode": "create"}
        guard()
    try:
        filesystem.pipe_file(url, data, **precondition)
    except OSError:
        # An upload whose response was lost is retried, and the retry fails the precondition.
        if not (precondition and stat_file(url) and read_file(url) == data):
            raise


@retry_transient_errors
def touch_file(url: str) -> None:
    """Create an empty file at `url`, or truncate the existing one. This works on a full disk."""
    get_filesystem(url).pipe_file(url, b"")


@retry_transient_errors
def move_file(source_url: str, target_url: str) -> None:
    """Move a file, replacing `target_url`. On S3 this is a copy and a delete, so not atomic."""
    if is_remote(source_url):
        get_filesystem(source_url).cp_file(source_url, target_url)
        remove_file(source_url)
    else:
        Path(target_url).parent.mkdir(parents=True, exist_ok=True)
        Path(source_url).replace(target_url)


@retry_transient_errors
def remove_file(url: str) -> None:
    """Delete the file at `url`, if it exists."""
    try:
        get_filesystem(url).rm_file(url)
    except FileNotFoundError:
        return


@retry_transient_errors
def remove_directory(url: str) -> None:
    """Delete the directory at `url` and all its contents, if it exists."""
    for entry in list_directory(url):
        (remove_directory if entry.is_directory else remove_file)(entry.url)
    if is_remote(url):
        # Some S3 servers list an empty directory until its own key is deleted.
        remove_file(f"{url}/")
    elif stat_file(url):
        Path(url).rmdir()


@retry_transient_errors
def stat_file(url: str) -> FileEntry | None:
    """Return the metadata of the file or directory at `url`, or None if it does not exist."""
    try:
        return _to_file_entry(url, get_filesystem(url).info(url))
    except FileNotFoundError, NotADirectoryError:
        return None


@retry_transient_errors
def list_directory(url: str) -> list[FileEntry]:
    """Return the direct children of `url`, sorted by URL. A missing directory has none."""
    try:
        listing = get_filesystem(url).ls(url, detail=True)
    except FileNotFoundError, NotADirectoryError:
        return []
    prefix = "s3://" if is_remote(url) else ""
    entries = (_to_file_entry(prefix + info["name"].rstrip("/"), info) for info in listing)
    return sorted((entry for entry in entries if entry.url != url), key=lambda entry: entry.url)


def walk_files(url: str) -> Iterator[FileEntry]:
    """Yield the files below `url` depth first, listing each directory only when it is reached."""
    for entry in list_directory(url):
        yield from walk_files(entry.url) if entry.is_directory else [entry]


@retry_transient_errors
def list_files_recursively(url: str) -> list[FileEntry]:
    """Return all the files below `url`, sorted by URL, in as few requests as possible."""
    prefix = "s3://" if is_remote(url) else ""
    info_by_path = get_filesystem(url).find(url, detail=True)
    return [_to_file_entry(prefix + path, info) for path, info in sorted(info_by_path.items())]


def _to_file_entry(url: str, info: dict[str, Any]) -> FileEntry:
    """Convert fsspec's `info` for `url`. A symbolic link to a directory counts as a directory."""
    mtime = info.get("mtime") or info.get("LastModified") or 0.0
    mtime_seconds = mtime.timestamp() if isinstance(mtime, datetime) else mtime
    is_directory = Path(url).is_dir() if info.get("islink") else info["type"] == "directory"
    return FileEntry(url, info["size"], mtime_seconds, is_directory)
