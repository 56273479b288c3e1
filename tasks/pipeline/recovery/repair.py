"""Finding a camera's corrupt and missing files, and rebuilding those whose inputs remain."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from tasks import files
from tasks.execution.executor import Executor
from tasks.footage.recording import Recording
from tasks.pipeline.discovery.probing import probe_recordings
from tasks.pipeline.file_verification import remove_corrupt_files
from tasks.pipeline.publishing.commit import finish_interrupted_commits, save_manifest
from tasks.pipeline.publishing.stage import DayEdit, publish_edits
from tasks.pipeline.recovery.intermediates import restore_intermediates
from tasks.pipeline.result import StageResult
from tasks.store.catalog import read_catalog
from tasks.store.change_detection import find_changed_days, mark_days_checked
from tasks.store.day_tables import compute_file_digest
from tasks.store.intermediates import (
    PRUNED_MARKER_NAME,
)
from tasks.store.manifest import Manifest, RecordingSnapshot, read_manifest_file
from tasks.store.manifest_loading import find_series, list_published_days, load_manifest
from tasks.store.migrations import format1_manifests
from tasks.store.store import CameraStore, read_table_or_none
from tasks.store.tables import TABLE_SCHEMAS
from tasks.timestamps import expand_days, format_day, to_local_date

log = logging.getLogger("peoplecount")


@dataclass(frozen=True)
class _DayCheck:
    """The result of verifying one day's published files."""

    manifest: Manifest
    damaged_tables: list[str]
    """The directory names of the files to rewrite: tables, `ledger` or `series`."""
    has_series: bool
    data_loss_messages: list[str]
    """Messages about the data that cannot be rebuilt."""


def repair_changed_days(
    store: CameraStore, executor: Executor, *, can_decode: bool = True
) -> StageResult:
    """Finish interrupted commits, then verify and repair each day whose signature has changed.

    Unless `can_decode`, no footage is read to rebuild intermediates. `store` must hold the lease.
    """
    finish_interrupted_commits(store, executor)
    return _repair_days(store, executor, find_changed_days(store), can_decode)


def repair_all_days(store: CameraStore, executor: Executor) -> StageResult:
    """Finish interrupted commits, then verify and repair all days, whatever their signatures.

    Every file is read, the intermediates included. `store` must hold the lease.
    """
    finish_interrupted_commits(store, executor)
    intermediate_entries = [
        entry
        for table in ("points", "detections", "tallies")
        for entry in files.list_files_recursively(store.get_directory_url(table))
    ]
    remove_corrupt_files(
        executor, [entry.url for entry in intermediate_entries if entry.name != PRUNED_MARKER_NAME]
    )
    result = _repair_days(
        store, executor, sorted({*list_published_days(store), *find_changed_days(store)}), True
    )
    for day in list_published_days(store):
        manifests = [load_manifest(store, day)]
        result += restore_intermediates(
            store, executor, manifests, _find_available_recordings(store, executor, manifests)
        )[1]
    return result


def _repair_days(
    store: CameraStore, executor: Executor, days: Sequence[date], can_decode: bool
) -> StageResult:
    """Verify `days`, republish those with damaged files, and record the signatures of all.

    A damaged day without a series first has its intermediates restored, using footage only if
    `can_decode`.
    """
    if not days:
        return StageResult()
    log.info("%s: checking the files of %d days", store.name, len(days))
    checks = executor.map_calls(
        _check_and_clean_day, [(store, day) for day in days], label="Checking stored files"
    )
    result = StageResult(
        notes=[message for check in checks for message in check.data_loss_messages]
    )
    failed_checks = [check for check in checks if check.damaged_tables]
    if manifests_without_series := [
        check.manifest for check in failed_checks if not check.has_series
    ]:
        recordings = (
            _find_available_recordings(store, executor, manifests_without_series)
            if can_decode
            else []
        )
        result += restore_intermediates(store, executor, manifests_without_series, recordings)[1]
    if failed_checks:
        result += executor.run_stage(
            publish_edits, store, [DayEdit(check.manifest.day) for check in failed_checks]
        )
    mark_days_checked(store, days)
    notes = [
        f"the {', '.join(check.damaged_tables)} of {format_day(check.manifest.day)} had been "
        f"damaged or lost, and {'was' if len(check.damaged_tables) == 1 else 'were'} written again"
        for check in failed_checks
    ]
    return result + StageResult(notes=notes)


def _check_and_clean_day(store: CameraStore, day: date) -> _DayCheck:
    """Verify the manifest, series and tables of `day` against each other.

    Also delete corrupt files that cannot be rebuilt, save a manifest that had to be inferred and,
    if nothing is damaged, delete uncommitted series files.
    """
    stored_manifest = read_manifest_file(store, day)
    manifest = load_manifest(store, day)
    series = find_series(store, day, manifest)
    damaged_tables = []
    is_format_1 = bool(format1_manifests.list_legacy_manifest_urls(store, day))
    if series and (
        not stored_manifest or stored_manifest.replace(table_digests={}) != series.manifest
    ):
        damaged_tables.append("ledger")
    elif manifest.revision:
        damaged_tables += ["ledger"] if not stored_manifest and not is_format_1 else []
        damaged_tables += ["series"] if manifest.series_name and not series else []
        damaged_tables += [
            table
            for table in TABLE_SCHEMAS
            if _hash_file(store.get_file_url(table, day)) != manifest.table_digests.get(table)
        ]
    data_loss_messages = _remove_unrecoverable_files(store, manifest)
    if manifest.revision and not stored_manifest and not series:
        save_manifest(store, manifest)
    if not damaged_tables:
        for series_name, entry in store.list_files("series", day).items():
            if series_name != manifest.series_name:  # left by a run killed before it committed
                store.commit_file(entry.url, None)
    return _DayCheck(manifest, damaged_tables, series is not None, data_loss_messages)


def _hash_file(url: str) -> str | None:
    """Return the digest of the file at `url`, or None if it does not exist."""
    try:
        return compute_file_digest(files.read_file(url))
    except FileNotFoundError:
        return None


def _remove_unrecoverable_files(store: CameraStore, manifest: Manifest) -> list[str]:
    """Delete the day's corrupt files that its series cannot rebuild, and describe the data loss.

    Those are the catalog file and any `restatements` file other than `part.parquet`. A corrupt
    file that remained would break every query of its table. A missing catalog file is reported too.
    """
    day, messages = manifest.day, []
    for file_stem, entry in store.list_files("restatements", day).items():
        if file_stem != "part" and read_table_or_none(entry.url) is None:
            store.commit_file(entry.url, None)
            messages.append(
                f"{entry.url} was damaged: the record of one recount of {format_day(day)} is lost"
            )
    catalog_url = store.get_file_url("recordings", day)
    is_catalog_expected = any(
        to_local_date(snapshot.start, store.tzinfo) == day for snapshot in manifest.recordings
    )
    if read_table_or_none(catalog_url) is None and (
        is_catalog_expected or files.stat_file(catalog_url)
    ):
        files.remove_file(catalog_url)
        messages.append(
            f"{catalog_url} was damaged or missing. Recordings that are still there are listed "
            "again; those that are gone keep their counts, but cannot be evaluated or calibrated "
            "on."
        )
    if not manifest.revision and not files.stat_file(catalog_url) and not messages:
        messages.append(
            f"nothing is left of {format_day(day)}. If its footage is there, it is counted again."
        )
    return messages


def _find_available_recordings(
    store: CameraStore, executor: Executor, manifests: Sequence[Manifest]
) -> list[Recording]:
    """Return the recordings from which the intermediates of `manifests` could be rebuilt.

    They are the unchanged catalogued recordings of the points' days and the adjacent days, and any
    other counted recording whose file still exists, which is probed again.
    """
    points_days = {
        segment.points_file.day
        for manifest in manifests
        for segment in manifest.segments
        if segment.points_file
    }
    unchanged_recordings = [
        recording
        for recording in read_catalog(store, expand_days(points_days))
        if _is_file_unchanged(recording)
    ]
    unchanged_keys = {(recording.source, recording.start) for recording in unchanged_recordings}
    snapshots = [
        snapshot
        for manifest in manifests
        for snapshot in manifest.recordings
        if (snapshot.source, snapshot.start) not in unchanged_keys
    ]
    return [*unchanged_recordings, *_probe_snapshots(executor, snapshots)]


def _is_file_unchanged(recording: Recording) -> bool:
    """Return whether the file of `recording` has the recorded size and modification time.

    An image sequence only has to exist.
    """
    entry = files.stat_file(recording.url) if recording.url else None
    return entry is not None and (
        recording.is_image_sequence
        or (entry.size_bytes, entry.mtime_seconds)
        == (recording.size_bytes, recording.mtime_seconds)
    )


def _probe_snapshots(executor: Executor, snapshots: Sequence[RecordingSnapshot]) -> list[Recording]:
    """Probe the files of `snapshots` again, keeping the start and width they were counted with.

    A snapshot whose file is missing or is a directory is omitted.
    """
    snapshots_with_entries = [
        (snapshot, entry)
        for snapshot in snapshots
        if snapshot.url and (entry := files.stat_file(snapshot.url)) and not entry.is_directory
    ]
    unprobed_recordings = [
        Recording(
            snapshot.source,
            snapshot.url,
            entry.size_bytes,
            entry.mtime_seconds,
            fps=snapshot.fps,
            overrides_timestamps=snapshot.overrides_timestamps,
        )
        for snapshot, entry in snapshots_with_entries
    ]
    recordings = probe_recordings(executor, unprobed_recordings)
    return [
        replace(recording, start=snapshot.start, corrected_width=snapshot.corrected_width)
        for recording, (snapshot, _) in zip(recordings, snapshots_with_entries, strict=True)
    ]
