"""The `prune` command, which lists or deletes intermediate files that are not needed."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

from countcore.errors import InputError
from tasks import files
from tasks.commands.results import Findings
from tasks.config.site import Site
from tasks.files import FileEntry
from tasks.formatting import format_total_size
from tasks.reporting.pages.page import Table
from tasks.store import pruning
from tasks.store.cameras import lease_camera, open_camera
from tasks.store.intermediates import PRUNED_MARKER_NAME
from tasks.store.sites.records import resolve_sites
from tasks.store.store import Store
from tasks.timestamps import ONE_DAY

_MAX_AGE_DAYS = 36_500  # This keeps the cut-off day of `prune` within the range of `date`.


def run_prune(site: Site, max_age_days: int | None, *, delete: bool) -> Findings:
    """Report the superseded intermediate files, and the points older than `max_age_days`.

    With `delete`, remove them and stale temporary files too; this works on a full disk. Expired
    points take their detections with them. If `max_age_days` is None, no points expire.
    """
    if max_age_days is not None and not 0 <= max_age_days <= _MAX_AGE_DAYS:
        raise InputError(
            f"--points-older-than must be from 0 to {_MAX_AGE_DAYS} days, not {max_age_days}"
        )
    root = Store.open_location(site.store_url)
    resolve_sites(root, site, is_read_only=not delete)  # This raises if another site owns a camera.
    today = datetime.now(site.tzinfo).date()
    rows = []
    first_kept_day = date.min if max_age_days is None else today - max_age_days * ONE_DAY
    if delete:
        _remove_files(pruning.find_stale_temporary_files(root))
    for camera in site.get_cameras():
        store = open_camera(root, camera.name)
        expired_files = pruning.find_expired_files(store, first_kept_day)
        if delete:
            # A lease needs disk space, so the files that need no lease are deleted first.
            _remove_files(expired_files)
            emptied_directories = {files.get_parent_url(entry.url) for entry in expired_files}
            for directory in emptied_directories & {
                store.get_directory_url("points", day) for day in store.list_days("points")
            }:
                with suppress(OSError):  # Without the marker, the points are only extracted again.
                    files.touch_file(f"{directory}/{PRUNED_MARKER_NAME}")
            with lease_camera(root, camera.name) as store:
                superseded_files = pruning.find_superseded_files(store)
                for entry in superseded_files:
                    store.commit_file(entry.url, None)
        else:
            superseded_files = list(set(pruning.find_superseded_files(store)) - set(expired_files))
        cells = (
            f"{len(entries):,} files, {format_total_size(entry.size_bytes for entry in entries)}"
            for entries in (superseded_files, expired_files)
        )
        rows.append([camera.name, *cells])
    note = (
        "These were removed. Counts are untouched."
        if delete
        else "Nothing was removed: add --delete."
    )
    return Findings(Table(["camera", "superseded", "old points"], rows), [note])


def _remove_files(entries: Iterable[FileEntry]) -> None:
    for entry in entries:
        files.remove_file(entry.url)
