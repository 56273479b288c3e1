"""Ownership checks: a camera name belongs to one site, and footage is counted under one name."""

from collections.abc import Iterable, Mapping, Sequence

from countcore.errors import InputError
from tasks import files
from tasks.config.camera import Camera
from tasks.footage.recording import Recording
from tasks.pipeline.discovery.identity import get_content_key
from tasks.pipeline.discovery.scan import FootageScan
from tasks.pipeline.planning import find_uncounted_recordings
from tasks.pipeline.result import StageResult
from tasks.store.cameras import (
    CameraRecord,
    get_relative_site_path,
    load_camera_record,
    open_camera,
    read_camera_record_file,
    update_camera_record,
)
from tasks.store.manifest import Manifest
from tasks.store.manifest_loading import list_published_days, load_manifests
from tasks.store.sites.records import check_camera_owner, find_owner_path
from tasks.store.sites.site_ownership import RecordedSiteFile, format_footage_locations
from tasks.store.store import CameraStore, Store
from tasks.timestamps import expand_days, to_local_date


def register_owner(store: CameraStore, camera: Camera) -> None:
    """Write the camera record, with the site file and footage locations if `camera` has an owner.

    Raise CameraOwnershipError if another site file owns the camera's name.
    """
    if camera.owner is None:
        update_camera_record(store)
        return
    check_camera_owner(store.root, camera, is_read_only=False)
    site_path = get_relative_site_path(store.root, camera.owner.url)
    old_locations = load_camera_record(store).footage_locations
    all_locations = list(dict.fromkeys([*old_locations, *format_footage_locations(camera)]))
    update_camera_record(
        store,
        site_path=site_path,
        footage_locations=all_locations,
        display_name=camera.display_name,
        tags=list(camera.tags),
    )


def reject_site_managed_days(camera: Camera, manifests: Iterable[Manifest]) -> None:
    """Raise InputError if a site manages any of `manifests` and `camera` is not from a site."""
    for manifest in manifests:
        if manifest.is_managed and camera.owner is None:
            raise InputError(
                f"a site file counts camera {camera.name} on {manifest.day}: use the site file, "
                "or another --camera or --store"
            )


def reject_site_camera(store: CameraStore, camera: Camera, manifests: Iterable[Manifest]) -> None:
    """Raise InputError if `camera` is not from a site file, although a site counts it.

    A camera that was removed from its site file is accepted, since that file cannot name it.
    """
    if camera.owner:
        return
    record = read_camera_record_file(store.root, camera.name)
    if not (owner_path := find_owner_path(store.root, camera.name, record)):
        reject_site_managed_days(camera, manifests)
        return
    owner_file = RecordedSiteFile.from_path(store.root, owner_path)
    if owner_file.content is None or owner_file.has_entry("cameras", camera.name):
        raise InputError(
            f"a site file counts camera {camera.name}: give {owner_file.url} instead of --store"
        )


def read_camera_records(store: Store) -> dict[str, CameraRecord | None]:
    """Return the record of each published camera by name, or None if it is missing or corrupt."""
    return {name: read_camera_record_file(store, name) for name in store.list_cameras("summary")}


def find_conflicting_cameras(
    store: Store, camera: Camera, records: Mapping[str, CameraRecord | None]
) -> list[str]:
    """Return the names of the other cameras in `records` that may have counted `camera`'s footage.

    Such a camera has used one of the same footage locations, was removed from the same site file,
    or never had a site. The list is empty if `camera` is not from a site file.
    """
    if camera.owner is None:
        return []
    site_path = get_relative_site_path(store, camera.owner.url)
    locations = set(format_footage_locations(camera))
    site_camera_names = camera.owner.camera_names

    def is_conflicting(name: str, record: CameraRecord | None) -> bool:
        is_orphaned = name not in site_camera_names and (
            record is None or record.site_path in ("", site_path)
        )
        return is_orphaned or bool(record and locations & set(record.footage_locations))

    return [
        name
        for name, record in records.items()
        if name != camera.name and is_conflicting(name, record)
    ]


def exclude_conflicting_recordings(
    store: CameraStore, conflicting_camera_names: Sequence[str], scan: FootageScan
) -> tuple[list[Recording], StageResult]:
    """Return `scan`'s recordings except new ones that a conflicting camera counted, and a note.

    If there are such recordings and this camera has no published days, raise InputError instead,
    because it is probably the other camera under a new name.
    """
    manifests = [scan.manifests[day] for day in scan.days] if conflicting_camera_names else []
    uncounted_recordings = [
        recording
        for manifest in manifests
        for recording in find_uncounted_recordings(manifest, scan.recordings)
    ]
    camera_name_by_url = {
        recording.url: name
        for name in conflicting_camera_names
        for recording in _find_recordings_counted_by(store, name, uncounted_recordings)
    }
    if not camera_name_by_url:
        return scan.recordings, StageResult()
    url, name = next(iter(camera_name_by_url.items()))
    if not list_published_days(store):
        raise InputError(
            f"{url} is counted already, as camera {name}. If that is this camera's old name, run "
            f"`peoplecount rename {name} {store.name} --store {store.root.url}`"
        )
    note = (
        f"{len(camera_name_by_url)} recordings, such as {url}, are left out: they are counted as "
        f"camera {name}"
    )
    remaining_recordings = [
        recording for recording in scan.recordings if recording.url not in camera_name_by_url
    ]
    return remaining_recordings, StageResult(notes=[note])


def _find_recordings_counted_by(
    store: CameraStore, camera_name: str, recordings: Sequence[Recording]
) -> list[Recording]:
    """Return the `recordings` that `camera_name` counted, from the same file or a deleted copy."""
    if not recordings:
        return []
    other_store = open_camera(store.root, camera_name)
    days = expand_days({to_local_date(recording.start, store.tzinfo) for recording in recordings})
    snapshots = [
        snapshot
        for manifest in load_manifests(other_store, days).values()
        for snapshot in manifest.recordings
    ]
    file_keys = {
        (snapshot.url, key) for snapshot in snapshots for key in (snapshot.id, snapshot.start)
    }
    snapshot_by_key_and_start = {
        (key, snapshot.start): snapshot
        for snapshot in snapshots
        for key in (snapshot.id, get_content_key(snapshot))
    }

    def is_counted(recording: Recording) -> bool:
        url, start_us = recording.url, recording.start
        if (url, recording.id) in file_keys or (url, start_us) in file_keys:
            return True
        original = snapshot_by_key_and_start.get(
            (recording.id, start_us)
        ) or snapshot_by_key_and_start.get((get_content_key(recording), start_us))
        return original is not None and not files.stat_file(original.url)

    return list(filter(is_counted, recordings))
