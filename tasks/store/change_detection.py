"""Detecting the days whose files have changed since they were last written or verified.

A day's signature is a digest of the names, sizes and modification times of its files.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

from pydantic import Field

from countcore.frozen_model import FrozenModel, compute_digest
from tasks import files
from tasks.files import FileEntry
from tasks.store.store import CameraStore, Store, load_json_model
from tasks.store.tables import TABLE_SCHEMAS

_MONITORED_TABLES = ("ledger", "series", "recordings", *TABLE_SCHEMAS)


class _SignaturesFile(FrozenModel):
    """The content of a camera's `checked.json`."""

    signatures: dict[date, str] = Field(default={}, alias="days")
    """Each day's signature at the time when its files were last known to be valid."""


def find_changed_days(store: CameraStore) -> list[date]:
    """Return the days whose signature differs from the recorded one or is unrecorded, in order."""
    entries_by_day = defaultdict(list)
    for table in _MONITORED_TABLES:
        for entry in files.list_files_recursively(store.get_directory_url(table)):
            partition = files.get_parent_url(entry.url).rpartition("/")[2]
            if partition.startswith("date="):
                entries_by_day[date.fromisoformat(partition.removeprefix("date="))].append(entry)
    signatures = read_day_signatures(store.root, store.name)
    return [
        day
        for day in sorted({*entries_by_day, *signatures})
        if signatures.get(day) != _compute_signature(entries_by_day[day])
    ]


def mark_days_checked(store: CameraStore, days: Iterable[date]) -> None:
    """Commit the current signature of each of `days`, and drop that of a day without files."""
    signatures = read_day_signatures(store.root, store.name)
    for day in days:
        entries = [
            entry for table in _MONITORED_TABLES for entry in store.list_files(table, day).values()
        ]
        signatures[day] = _compute_signature(entries)
        if not entries:
            del signatures[day]
    store.commit_file(
        get_signatures_url(store.root, store.name),
        _SignaturesFile(signatures=signatures).model_dump_json().encode(),
    )


def _compute_signature(entries: Iterable[FileEntry]) -> str:
    # A URL ends in `<table>/camera=<name>/date=<day>/<file>`, so component -4 is the table.
    return compute_digest(
        sorted(
            (entry.url.split("/")[-4], entry.name, entry.size_bytes, entry.mtime_seconds)
            for entry in entries
        )
    )


def read_day_signatures(store: Store, camera: str) -> dict[date, str]:
    """Return the recorded signature of each checked day of `camera`; none if the file is lost."""
    signatures_file = load_json_model(get_signatures_url(store, camera), _SignaturesFile)
    return dict((signatures_file or _SignaturesFile()).signatures)


def get_signatures_url(store: Store, camera: str) -> str:
    """Return the URL of the file that records the day signatures of `camera`."""
    return f"{store.get_directory_url('cameras', camera)}/checked.json"
