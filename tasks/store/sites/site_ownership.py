"""The rule that tells a second site from a site file that was moved or renamed."""

import os
from dataclasses import dataclass
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from countcore.errors import InputError
from tasks import files
from tasks.config.camera import Camera
from tasks.config.site import parse_site_toml, read_site_text
from tasks.store.cameras import CameraRecord
from tasks.store.catalog import read_catalog
from tasks.store.manifest_loading import list_published_days
from tasks.store.store import CameraStore, Store


class CameraOwnershipError(InputError):
    """A command was given a camera that another site file owns."""


@dataclass(frozen=True)
class RecordedSiteFile:
    """The present state of a site file that a store's records name."""

    url: str
    is_active: bool
    """Whether it exists on this machine, and may still use the store."""
    content: dict[str, Any] | None = None
    """Its parsed TOML, or None if that cannot be read."""

    @classmethod
    def from_path(cls, store: Store, site_path: str) -> Self:
        """Read the site file at `site_path`, which is as `get_relative_site_path` returns it."""
        url = files.resolve_url(site_path, store.url)
        try:
            if not files.stat_file(url):
                return cls(url, is_active=False)
            content = parse_site_toml(read_site_text(url), url)
            store_path = str(content["store"]).replace("\\", "/")
            store_url = files.resolve_url(store_path, files.get_parent_url(url))
        except InputError, OSError, KeyError:
            return cls(url, is_active=True)
        return cls(url, is_same_location(store_url, store.url), content)

    def has_entry(self, section: Literal["cameras", "places"], name: str) -> bool:
        """Return whether it lists `name` in `section`. An unreadable file lists every name."""
        entries = (self.content or {}).get(section, {})
        return self.is_active and (
            self.content is None or not isinstance(entries, dict) or name in entries
        )

    def is_copy_of(self, site_url: str) -> bool:
        """Return whether it has the same keys and values as the site file at `site_url`."""
        return self.content == parse_site_toml(read_site_text(site_url), site_url)


def is_same_location(first_url: str, second_url: str) -> bool:
    """Return whether two URLs are equal once symbolic links are resolved."""
    if files.is_remote(first_url) or files.is_remote(second_url):
        return first_url == second_url
    return os.path.realpath(first_url) == os.path.realpath(second_url)


def check_camera_takeover(
    store: Store,
    camera: Camera,
    owner_path: str,
    record: CameraRecord | None,
    *,
    is_read_only: bool,
) -> None:
    """Raise CameraOwnershipError unless the site of `camera` may use what `owner_path` counted.

    It may if the owner no longer lists the camera, and the footage is the same or none is counted.
    While the owner lists it, the footage must be the same, and then only an exact copy of the
    owner's file may write. `record` is None if the owner has not yet run the camera.
    """
    assert camera.owner, f"camera {camera.name} is not from a site file"
    owner_file = RecordedSiteFile.from_path(store, owner_path)
    is_listed = owner_file.has_entry("cameras", camera.name)
    prefix = f"camera {camera.name} of this store belongs to the site {owner_file.url}"
    old_locations = record.footage_locations if record else []
    if set(format_footage_locations(camera)) & set(old_locations):
        if is_listed and not (is_read_only or owner_file.is_copy_of(camera.owner.url)):
            raise CameraOwnershipError(
                f"{prefix}, which still lists it. Remove it there, or use another store."
            )
    elif (is_listed and not is_same_location(owner_file.url, camera.owner.url)) or (
        record and _has_counts_of_other_footage(store, camera, record)
    ):
        footage_clauses = [
            f", with footage in {location.partition('#')[0]}" for location in old_locations[-1:]
        ]
        raise CameraOwnershipError(
            f"{prefix}{''.join(footage_clauses)}. Give this one another name. "
            "If it is the same camera, list that footage here too, for one run."
        )


def format_footage_locations(camera: Camera) -> list[str]:
    """Return each footage location as the camera record stores it: `URL` or `URL#NAME_FILTER`."""
    return [
        f"{location.url}#{location.name_filter}" if location.name_filter else location.url
        for location in camera.footage_locations
    ]


def _has_counts_of_other_footage(root: Store, camera: Camera, record: CameraRecord) -> bool:
    """Return whether the camera has published days, from footage that `camera` does not have.

    It has that footage if the last catalogued recording has moved to one of its locations.
    """
    store = CameraStore(root, camera.name, ZoneInfo(record.timezone))
    old_directories = [location.partition("#")[0] for location in record.footage_locations]
    has_moved = any(
        entry and entry.size_bytes == recording.size_bytes and not files.stat_file(recording.url)
        for recording in read_catalog(store, store.list_days("recordings")[-1:])[-1:]
        for old_directory in old_directories
        if recording.url.startswith(f"{old_directory}/")
        for location in camera.footage_locations
        for entry in [files.stat_file(location.url + recording.url.removeprefix(old_directory))]
    )
    return not has_moved and bool(list_published_days(store))
