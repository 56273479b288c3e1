"""The two-phase commit that publishes several days of a camera atomically.

1. Each day's new series is written beside its old one, with the commit id in its name.
2. An empty marker file with the commit id is written. This is the commit point.
3. Each day's tables are written, then its manifest, and its old series is deleted.
4. The marker is deleted. A run that finds a marker begins by repeating step 3.
"""

from collections.abc import Sequence
from datetime import date
from uuid import uuid4

from tasks import files
from tasks.execution.executor import Executor
from tasks.store.change_detection import mark_days_checked
from tasks.store.day_tables import REQUIRED_TABLE_NAMES, build_day_tables, compute_file_digest
from tasks.store.manifest import Manifest, get_manifest_url
from tasks.store.migrations import format1_manifests
from tasks.store.series import UNDO_DIRECTORY, PublishedDay, read_series, write_series
from tasks.store.store import CameraStore, to_parquet

_MARKER_PREFIX = "commit-"


def generate_commit_id() -> str:
    """Return a random commit id of 12 hexadecimal digits."""
    return uuid4().hex[:12]


def prepare_day_commit(store: CameraStore, day: PublishedDay, commit_id: str) -> None:
    """Write the series of `day` as its next revision, which `commit_days` then publishes."""
    revision = day.manifest.revision + 1
    write_series(
        store,
        day.replace_manifest_fields(
            revision=revision, series_name=f"{revision}-{commit_id}", table_digests={}
        ),
    )


def commit_days(
    store: CameraStore, executor: Executor, commit_id: str, days: Sequence[date]
) -> None:
    """Publish atomically the series that were prepared for `days` under `commit_id`."""
    if days:
        store.commit_file(f"{store.get_directory_url('ledger')}/{_MARKER_PREFIX}{commit_id}", b"")
        _finish_commit(store, executor, commit_id, days)


def finish_interrupted_commits(store: CameraStore, executor: Executor) -> None:
    """Roll forward every commit whose marker file is still in `store`."""
    for entry in files.list_directory(store.get_directory_url("ledger")):
        if entry.name.startswith(_MARKER_PREFIX):
            commit_id = entry.name.removeprefix(_MARKER_PREFIX)
            _finish_commit(store, executor, commit_id, store.list_days("series"))


def save_manifest(store: CameraStore, manifest: Manifest) -> None:
    """Write `manifest`, in place of any format 1 manifests of its day."""
    legacy_urls = format1_manifests.list_legacy_manifest_urls(store, manifest.day)
    if legacy_urls:
        format1_manifests.mark_pruned_points(store, manifest)
    store.commit_file(get_manifest_url(store, manifest.day), manifest.model_dump_json().encode())
    for url in legacy_urls:
        store.commit_file(url, None)


def _finish_commit(
    store: CameraStore, executor: Executor, commit_id: str, days: Sequence[date]
) -> None:
    """Write each of `days` that has a series under `commit_id`, then delete the commit marker."""
    written_flags = executor.map_calls(
        _write_day, [(store, day, commit_id) for day in days], label="Publishing counts"
    )
    mark_days_checked(
        store, (day for day, is_written in zip(days, written_flags, strict=True) if is_written)
    )
    store.commit_file(f"{store.get_directory_url('ledger')}/{_MARKER_PREFIX}{commit_id}", None)


def _write_day(store: CameraStore, day: date, commit_id: str) -> bool:
    """Write the tables and manifest of `day` from the commit's series, and delete other series.

    Return False, and change nothing, if `day` has no readable series under `commit_id`.
    """
    series_files = store.list_files("series", day)
    series_name = next((name for name in series_files if name.endswith(f"-{commit_id}")), None)
    published_day = series_name and read_series(store, day, series_name)
    if not published_day:
        return False
    table_digests = {}
    for table_name, table in build_day_tables(published_day).items():
        url = store.get_file_url(table_name, day)
        if len(table) or table_name in REQUIRED_TABLE_NAMES:
            store.commit_file(url, parquet_bytes := to_parquet(table))
            table_digests[table_name] = compute_file_digest(parquet_bytes)
        elif files.stat_file(url):
            store.commit_file(url, None)
    save_manifest(store, published_day.manifest.replace(table_digests=table_digests))
    for stale_name in series_files.keys() - {series_name}:
        store.commit_file(series_files[stale_name].url, None)
    _remove_unreferenced_undo_files(store, published_day.manifest)
    return True


def _remove_unreferenced_undo_files(store: CameraStore, manifest: Manifest) -> None:
    """Delete the day's files in `undo/` from which no segment of `manifest` can be restored."""
    if manifest.restatements:  # This spares a listing on an ordinary night.
        for commit_id, entry in store.list_files(UNDO_DIRECTORY, manifest.day).items():
            if not manifest.get_recounted_intervals(commit_id):
                store.commit_file(entry.url, None)
