"""Renaming a camera by moving its files within the store. No row changes."""

from contextlib import ExitStack

from countcore.errors import InputError
from tasks import files
from tasks.store.cameras import (
    CameraRecord,
    get_camera_record_url,
    load_camera_record,
    open_camera,
    read_camera_record_file,
)
from tasks.store.change_detection import get_signatures_url
from tasks.store.lease import acquire_lease
from tasks.store.series import UNDO_DIRECTORY
from tasks.store.store import Store
from tasks.store.tables import TABLE_SCHEMAS

_CAMERA_DIRECTORIES = (
    "ledger",
    "series",
    UNDO_DIRECTORY,
    *TABLE_SCHEMAS,
    "recordings",
    "points",
    "detections",
    "tallies",
)


def rename_camera_files(store: Store, old_name: str, new_name: str) -> None:
    """Move the files of camera `old_name` to `new_name`, holding the leases of both.

    Until the rename is complete, every other command refuses both names. Repeating the call
    completes an interrupted rename.
    """
    rename_marker = f"{old_name} {new_name}"
    if old_name == new_name:
        raise InputError(f"the camera is called {new_name} already")
    with ExitStack() as stack:
        for name in sorted((old_name, new_name)):  # a fixed order prevents deadlock
            stack.enter_context(
                acquire_lease(
                    store.get_directory_url("_locks", name), store.get_directory_url("_tmp", name)
                )
            )
        record = (
            _read_pending_record(store, new_name, rename_marker)
            or _read_pending_record(store, old_name, rename_marker)
            or _load_record_to_rename(store, old_name, new_name)
        )
        pending_json = record.replace(pending_rename=rename_marker).model_dump_json().encode()
        for name in (old_name, new_name):
            store.write_file(get_camera_record_url(store, name), pending_json)
        for directory in _CAMERA_DIRECTORIES:
            source_url = store.get_directory_url(directory, old_name)
            target_url = store.get_directory_url(directory, new_name)
            for entry in files.list_files_recursively(source_url):
                files.move_file(entry.url, target_url + entry.url.removeprefix(source_url))
            files.remove_directory(source_url)
        if files.stat_file(get_signatures_url(store, old_name)):
            files.move_file(
                get_signatures_url(store, old_name), get_signatures_url(store, new_name)
            )
        files.remove_directory(store.get_directory_url("cameras", old_name))
        final_record = record.replace(pending_rename="")
        store.write_file(
            get_camera_record_url(store, new_name), final_record.model_dump_json().encode()
        )


def _read_pending_record(store: Store, camera: str, rename_marker: str) -> CameraRecord | None:
    """Return the record of `camera` if its pending rename is `rename_marker`, and else None."""
    record = read_camera_record_file(store, camera)
    return record if record and record.pending_rename == rename_marker else None


def _load_record_to_rename(store: Store, old_name: str, new_name: str) -> CameraRecord:
    """Return the record of `old_name`. Raise InputError unless it alone of the two has counts."""
    if not store.list_days("summary", old_name):
        raise InputError(f"{store.url} has no counts of a camera {old_name!r}")
    if store.list_days("summary", new_name):
        raise InputError(
            f"{store.url} has counts of a camera {new_name!r} already: choose another name"
        )
    return load_camera_record(open_camera(store, old_name))
