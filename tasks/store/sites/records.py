"""Site records (`sites/`): what each site file defined at its last run, and what it owns."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

from pydantic import Field

from countcore.errors import InputError
from countcore.frozen_model import FrozenModel, compute_digest
from countcore.geometry.shape_renames import ShapeRenames, rename_keys
from tasks import files
from tasks.config.camera import Camera
from tasks.config.hours import OpeningHours
from tasks.config.place import Entrance, Place
from tasks.config.site import Site
from tasks.store.cameras import CameraRecord, get_relative_site_path, read_camera_record_file
from tasks.store.lease import Lease
from tasks.store.sites.configured_shapes import resolve_places
from tasks.store.sites.place_restatements import PlaceRestatement
from tasks.store.sites.site_ownership import RecordedSiteFile, check_camera_takeover
from tasks.store.store import Store, StoreFileError, load_json_model

ZoneLimitsByView = list[tuple[int, dict[str, float | None]]]
"""For each view of a camera: its start in microseconds, and each zone's limit (None for none)."""


class CameraRules(FrozenModel):
    """The settings of a camera on which its rollups depend."""

    timezone: str = "UTC"
    zone_limits: ZoneLimitsByView = Field(default=[], alias="limits")
    opening_hours: list[OpeningHours] = Field(default=[], alias="hours")
    """The opening hours of each of the camera's places."""

    @classmethod
    def from_camera(cls, camera: Camera, timezone: str) -> Self:
        """Build the rules of `camera`, whose site has the IANA time zone `timezone`."""
        zone_limits = [
            (view.since_us, {name: zone.limit for name, zone in view.shapes.zones.items()})
            for view in camera.views
            if view.shapes
        ]
        return cls(
            timezone=timezone,
            zone_limits=zone_limits,
            opening_hours=[place.hours for place in camera.places],
        )


class SiteRecord(FrozenModel):
    """A snapshot of one site file's places and camera rules."""

    path: str
    """The site file's location, as `get_relative_site_path` returns it."""
    places: list[Place]
    cameras: dict[str, CameraRules]
    report_suffix: str | None = None
    """The end of the stem of each report's file name. Only records of format 2 store None."""
    refresh_date: date | None = None
    """The site's local date at its last run."""
    pending_restatements: list[PlaceRestatement] = []
    """The logged edits that no nightly run has reported yet."""
    restated_place_names: list[str] = []
    """The places, removed ones included, whose edits the site has logged."""

    @classmethod
    def from_site(cls, store: Store, site: Site) -> Self:
        """Build the record that `store` would hold for `site`."""
        rules_by_camera = {
            camera.name: CameraRules.from_camera(camera, site.tzinfo.key)
            for camera in site.get_cameras()
        }
        return cls(
            path=get_relative_site_path(store, site.url),
            places=resolve_places(store, site),
            cameras=rules_by_camera,
        )

    def with_renamed_camera(self, old_name: str, new_name: str) -> Self:
        """Return a copy in which the camera `old_name` is `new_name`, in the entrances too."""
        places = [
            place.map_entrances(
                lambda entrance: (
                    entrance._replace(camera=new_name) if entrance.camera == old_name else entrance
                )
            )
            for place in self.places
        ]
        rules_by_camera = {
            new_name if name == old_name else name: rules for name, rules in self.cameras.items()
        }
        return self.replace(places=places, cameras=rules_by_camera)

    def with_renamed_shapes(self, camera_name: str, renames: ShapeRenames) -> Self:
        """Return a copy with `renames` applied to the entrances and zone limits of one camera."""

        def rename_entrance(entrance: Entrance) -> Entrance:
            line_names = renames.lines if entrance.camera == camera_name else {}
            return entrance._replace(line=line_names.get(entrance.line, entrance.line))

        cameras = dict(self.cameras)
        if rules := cameras.get(camera_name):
            zone_limits = [
                (since_us, rename_keys(limits, renames.zones))
                for since_us, limits in rules.zone_limits
            ]
            cameras[camera_name] = rules.replace(zone_limits=zone_limits)
        places = [place.map_entrances(rename_entrance) for place in self.places]
        return self.replace(places=places, cameras=cameras)


@dataclass(frozen=True)
class StoreSites:
    """The site records of a store, with those of one site file brought up to date."""

    own: SiteRecord
    others: list[SiteRecord]
    previous_places: list[Place]
    """The site's places as its last run defined them."""
    superseded_urls: list[str]
    """The record files that `own` replaces, such as that of a site file before it was moved."""
    is_complete: bool
    """Whether the record of every other site is readable."""

    def list_other_names(self, store: Store) -> dict[str, set[str]]:
        """Return the other sites' names of each kind, "camera" and "place", removed ones too."""
        other_paths = {site.path for site in self.others}
        camera_names = {name for site in self.others for name in site.cameras}
        for name in set(store.list_cameras("cameras")) - camera_names - self.own.cameras.keys():
            if (record := read_camera_record_file(store, name)) and record.site_path in other_paths:
                camera_names.add(name)
        place_names = {
            name
            for site in self.others
            for name in (*site.restated_place_names, *(place.name for place in site.places))
        }
        own_place_names = {place.name for place in self.own.places}
        return {"camera": camera_names, "place": place_names - own_place_names}


def load_site_records(store: Store) -> list[SiteRecord]:
    """Return the stored site records. Raise StoreFileError if one is corrupt."""
    records_by_url = _read_record_files(store)
    for url, record in records_by_url.items():
        if record is None:
            raise StoreFileError(f"{url} is damaged: run `peoplecount repair` with the site file")
    return _list_valid_records(records_by_url.values())


def resolve_sites(store: Store, site: Site, *, is_read_only: bool = True) -> StoreSites:
    """Divide the stored records between `site` and the other sites of `store`. Nothing is written.

    `site` succeeds the record at its path, or that of a site file that was moved. A camera that it
    takes over leaves the other site's record. Raise CameraOwnershipError if another site owns one
    of its cameras, and InputError if another has a place of the same name.
    """
    for camera in site.get_cameras():
        check_camera_owner(store, camera, is_read_only=is_read_only)
    own = SiteRecord.from_site(store, site)
    records_by_url = _read_record_files(store)
    records = _list_valid_records(records_by_url.values())
    predecessor = next((record for record in records if record.path == own.path), None) or next(
        (record for record in records if _is_moved_from(store, site, record)), None
    )
    others, previous_places = [], list(predecessor.places if predecessor else [])
    for record in records:
        if record is not predecessor:
            remainder, taken_places = _subtract_site(store, record, own, is_read_only=is_read_only)
            others += [remainder] if remainder.cameras or remainder.places else []
            known_names = {place.name for place in previous_places}
            previous_places += [place for place in taken_places if place.name not in known_names]
    other_urls = {_get_record_url(store, record.path) for record in others}
    corrupt_other_urls = _find_corrupt_records_of_others(store, own, records_by_url)
    if predecessor:
        own = predecessor.replace(path=own.path, places=own.places, cameras=own.cameras)
    else:
        is_first = not corrupt_other_urls and all(record.report_suffix for record in others)
        own = own.replace(report_suffix="" if is_first else f"_{compute_digest(own.path)[:6]}")
    superseded_urls = sorted(records_by_url.keys() - other_urls - corrupt_other_urls)
    return StoreSites(own, others, previous_places, superseded_urls, not corrupt_other_urls)


def save_sites(store: Store, lease: Lease, sites: StoreSites) -> None:
    """Write the records of `sites` that have changed, and delete the superseded ones."""
    own_url = _get_record_url(store, sites.own.path)
    # Superseded files are overwritten first. Records of one path count as one, so a kill at any
    # point leaves a moved site with one record.
    for url in (*sites.superseded_urls, own_url):
        _save_record(lease, url, sites.own)
    save_site_records(store, lease, sites.others)
    for url in set(sites.superseded_urls) - {own_url}:
        lease.commit_file(url, None)


def save_site_records(store: Store, lease: Lease, records: Iterable[SiteRecord]) -> None:
    """Write those of `records` that have changed."""
    for record in records:
        _save_record(lease, _get_record_url(store, record.path), record)


def read_site_record(store: Store, site: Site) -> SiteRecord | None:
    """Return the stored record at the path of `site`, or None if it is missing or corrupt."""
    url = _get_record_url(store, get_relative_site_path(store, site.url))
    return load_json_model(url, SiteRecord)


def find_owner_path(store: Store, camera_name: str, record: CameraRecord | None) -> str:
    """Return the path of the site file that owns the camera whose record is `record`, or ""."""
    if record and record.site_path:
        return record.site_path
    site_records = _list_valid_records(_read_record_files(store).values())
    return next((site.path for site in site_records if camera_name in site.cameras), "")


def check_camera_owner(store: Store, camera: Camera, *, is_read_only: bool = True) -> None:
    """Raise CameraOwnershipError if `camera` is from a site file, and another one owns its name."""
    if camera.owner is None:
        return
    record = read_camera_record_file(store, camera.name)
    owner_path = find_owner_path(store, camera.name, record)
    if owner_path in ("", get_relative_site_path(store, camera.owner.url)):
        return
    check_camera_takeover(
        store,
        camera,
        owner_path,
        record if record and record.site_path else None,
        is_read_only=is_read_only,
    )


def check_rename_owner(store: Store, site: Site, old_name: str, new_name: str) -> None:
    """Raise CameraOwnershipError if another site than `site` owns either camera name."""
    cameras_by_name = {camera.name: camera for camera in site.get_cameras()}
    for name, other_name in ((old_name, new_name), (new_name, old_name)):
        # The site file has the camera under either name, or under neither if it was removed.
        camera = cameras_by_name.get(name) or cameras_by_name.get(other_name)
        camera = camera or replace(site.get_cameras()[0], footage_locations=())
        check_camera_owner(store, replace(camera, name=name), is_read_only=False)


def _is_moved_from(store: Store, site: Site, record: SiteRecord) -> bool:
    """Return whether `site` is the file of `record`, at another path.

    The file of a site on another machine looks absent too, so `site` must also have at least half
    of the record's cameras.
    """
    if 2 * len(record.cameras.keys() & site.keys.cameras.keys()) < len(record.cameras):
        return False
    old_file = RecordedSiteFile.from_path(store, record.path)
    return not old_file.is_active or old_file.is_copy_of(site.url)


def _subtract_site(
    store: Store, record: SiteRecord, own: SiteRecord, *, is_read_only: bool
) -> tuple[SiteRecord, list[Place]]:
    """Return what remains of another site's `record`, and the places that `own` takes from it.

    It loses the cameras of `own`. A place goes with them if `own` has its name, or if nothing else
    is left of the site. Raise InputError if a place of `own` has the name of one that stays.
    """
    shared_names = record.cameras.keys() & own.cameras.keys()
    own_place_names = {place.name for place in own.places}
    if not shared_names and own_place_names.isdisjoint(place.name for place in record.places):
        return record, []
    old_file = RecordedSiteFile.from_path(store, record.path)
    cameras = {name: rules for name, rules in record.cameras.items() if name not in shared_names}
    # Format 2 recorded a site even if it was refused a camera. Its places show the owner's counts.
    refused_names = {name for name in shared_names if old_file.has_entry("cameras", name)}
    kept_places, taken_places = [], []
    for place in record.places:
        entrance_cameras = {entrance.camera for entrance in place.entrances}
        if place.name in own_place_names:
            is_contested = not is_read_only and old_file.has_entry("places", place.name)
            if not shared_names or (is_contested and not entrance_cameras <= shared_names):
                raise InputError(
                    f"place {place.name} of this store belongs to {old_file.url}: "
                    "give it another name"
                )
            taken_places.append(place)
        elif not cameras and not old_file.is_active:
            taken_places.append(place)
        elif not entrance_cameras & refused_names:
            kept_places.append(place)
    return record.replace(cameras=cameras, places=kept_places), taken_places


def _find_corrupt_records_of_others(
    store: Store, own: SiteRecord, records_by_url: dict[str, SiteRecord | None]
) -> set[str]:
    """Return the URLs of the corrupt records whose sites own a camera that is not in `own`."""
    corrupt_urls = {url for url, record in records_by_url.items() if record is None}
    if not corrupt_urls:
        return set()
    camera_records = (
        read_camera_record_file(store, name)
        for name in store.list_cameras("cameras")
        if name not in own.cameras
    )
    other_paths = {record.site_path for record in camera_records if record} - {own.path}
    return corrupt_urls & {_get_record_url(store, path) for path in other_paths}


def _read_record_files(store: Store) -> dict[str, SiteRecord | None]:
    """Return the record in each file of `sites/` by URL, or None for a corrupt one."""
    entries = files.list_directory(store.build_url("sites"))
    return {entry.url: load_json_model(entry.url, SiteRecord) for entry in entries}


def _list_valid_records(records: Collection[SiteRecord | None]) -> list[SiteRecord]:
    """Return one of `records` for each path, with the `report_suffix` that format 2 implied."""
    legacy_count = sum(record.report_suffix is None for record in records if record)

    def fill_suffix(record: SiteRecord) -> SiteRecord:
        suffix = f"_{compute_digest(sorted(record.cameras))[:6]}" if legacy_count > 1 else ""
        return record.replace(report_suffix=suffix) if record.report_suffix is None else record

    return list({record.path: fill_suffix(record) for record in records if record}.values())


def _get_record_url(store: Store, site_path: str) -> str:
    return store.build_url("sites", f"{compute_digest(site_path)}.json")


def _save_record(lease: Lease, url: str, record: SiteRecord) -> None:
    if load_json_model(url, SiteRecord) != record:
        lease.commit_file(url, record.model_dump_json().encode())
