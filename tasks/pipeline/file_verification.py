"""Verification of intermediate files. Corrupt ones are deleted, so that they are rebuilt."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date

from tasks import files
from tasks.execution.executor import Executor, split_into_batches
from tasks.store.intermediates import get_intermediate_urls
from tasks.store.manifest import Segment, get_manifest_url
from tasks.store.store import CameraStore, StoreFileError, read_table_or_none

_MAX_FILES_PER_VALIDATION_BATCH = 32


def validate_intermediate_files(
    store: CameraStore, executor: Executor, urls: Iterable[str]
) -> set[str]:
    """Return the `urls` whose files exist and are valid, and delete the corrupt files.

    A file that is older than its day's manifest was valid when that was written, and is not read.
    """
    urls_by_directory = defaultdict(set)
    for url in urls:
        urls_by_directory[files.get_parent_url(url)].add(url)
    trusted_urls = set()
    unverified_urls = []
    for directory, requested_urls in urls_by_directory.items():
        manifest_entry = files.stat_file(
            get_manifest_url(store, date.fromisoformat(directory.rpartition("=")[2]))
        )
        for entry in files.list_directory(directory):
            if (
                entry.url in requested_urls
                and manifest_entry
                and entry.mtime_seconds < manifest_entry.mtime_seconds
            ):
                trusted_urls.add(entry.url)
            elif entry.url in requested_urls:
                unverified_urls.append(entry.url)
    return trusted_urls | remove_corrupt_files(executor, unverified_urls)


def remove_corrupt_files(executor: Executor, urls: list[str]) -> set[str]:
    """Read `urls` as Parquet on `executor`, delete the unreadable files, and return the rest."""
    calls = [(batch,) for batch in split_into_batches(urls, _MAX_FILES_PER_VALIDATION_BATCH)]
    valid_batches = executor.map_calls(
        _remove_corrupt_files_in_batch, calls, label="Checking stored files"
    )
    return {url for valid_urls in valid_batches for url in valid_urls}


@contextmanager
def remove_corrupt_files_on_error(store: CameraStore, segment: Segment) -> Iterator[None]:
    """Delete the corrupt intermediates of `segment` if the block raises StoreFileError; re-raise.

    `validate_intermediate_files` does not read old files, so it misses corruption that keeps a
    file's modification time. Once such a file is deleted, the next run rebuilds it.
    """
    try:
        yield
    except StoreFileError:
        _remove_corrupt_files_in_batch(get_intermediate_urls(store, [segment]))
        raise


def _remove_corrupt_files_in_batch(urls: list[str]) -> list[str]:
    """Delete the files in `urls` that are not readable as Parquet, and return the other URLs."""
    corrupt_urls = {url for url in urls if read_table_or_none(url) is None}
    for url in corrupt_urls:
        files.remove_file(url)
    return [url for url in urls if url not in corrupt_urls]
