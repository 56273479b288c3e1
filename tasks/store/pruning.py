"""Finding the intermediate and temporary files that can be deleted. None is a published file."""

import time
from datetime import date

from tasks import files
from tasks.files import FileEntry
from tasks.store.intermediates import (
    PRUNED_MARKER_NAME,
    get_frame_counts_url,
    get_points_url,
    get_sampling_metadata,
)
from tasks.store.manifest import Manifest, collect_intervals
from tasks.store.manifest_loading import iter_manifests, list_published_days
from tasks.store.store import CameraStore, Store, read_table_or_none
from tasks.timestamps import UNDATED

# A younger temporary file may belong to a write that is still in progress.
_MAX_TEMPORARY_FILE_AGE_SECONDS = 3600


def find_superseded_files(store: CameraStore) -> list[FileEntry]:
    """Return the frame counts and points files that no published segment refers to or needs.

    An unreferenced points file is included only if it is corrupt, or if published segments with
    stored points of the same kind cover all its frames.
    """
    points_entries = [
        entry
        for entry in files.list_files_recursively(store.get_directory_url("points"))
        if entry.name != PRUNED_MARKER_NAME
    ]
    points_urls = {entry.url for entry in points_entries}
    referenced_urls = set()
    # A shifted segment may have its points under another day, so every manifest is read first.
    for manifest in iter_manifests(store, list_published_days(store)):
        for segment in manifest.segments:
            referenced_urls |= {
                get_frame_counts_url(store, segment),
                segment.points_file and get_points_url(store, segment.points_file),
            }
    superseded_entries = [
        entry
        for entry in files.list_files_recursively(store.get_directory_url("tallies"))
        if entry.url not in referenced_urls
    ]
    unreferenced_urls = points_urls - referenced_urls
    for manifest in iter_manifests(store, store.list_days("points")):
        superseded_entries += [
            entry
            for entry in store.list_files("points", manifest.day).values()
            if entry.url in unreferenced_urls
            and _is_superseded(store, entry, manifest, points_urls)
        ]
    return superseded_entries


def find_expired_files(store: CameraStore, first_kept_day: date) -> list[FileEntry]:
    """Return the points and detections files of the dated days before `first_kept_day`.

    Once they are deleted, those days can be recounted only from their footage.
    """
    return [
        entry
        for table in ("points", "detections")
        for day in store.list_days(table)
        for entry in store.list_files(table, day).values()
        if UNDATED < day < first_kept_day and entry.name != PRUNED_MARKER_NAME
    ]


def find_stale_temporary_files(store: Store) -> list[FileEntry]:
    """Return the files in `_tmp/` that are old enough to have been left by a killed run."""
    entries = files.list_files_recursively(store.build_url("_tmp"))
    return [
        entry
        for entry in entries
        if time.time() - entry.mtime_seconds > _MAX_TEMPORARY_FILE_AGE_SECONDS
    ]


def _is_superseded(
    store: CameraStore, points_entry: FileEntry, manifest: Manifest, points_urls: set[str]
) -> bool:
    """Return whether `points_entry` is unreadable, or segments of `manifest` cover all its frames.

    Only segments whose points are of the same kind and are among `points_urls` count.
    """
    frames = read_table_or_none(points_entry.url, ["source", "clock"])
    if frames is None:
        return True
    point_kind = get_sampling_metadata(frames)["kind"]
    superseding_segments = [
        segment
        for segment in manifest.segments
        if segment.points_file
        and segment.points_file.kind == point_kind
        and get_points_url(store, segment.points_file) in points_urls
    ]
    covered = manifest.build_interval_set(collect_intervals(superseding_segments))
    return bool(covered.contains_frames(frames).all())
