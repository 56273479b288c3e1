"""Camera records (`cameras/`), and opening a camera's store with or without its lease."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator
from tzlocal import get_localzone_name

from countcore.errors import InputError
from countcore.frozen_model import FrozenModel
from countcore.geometry.shape_renames import ShapeRenames
from countcore.geometry.shapes import Shapes
from tasks import files
from tasks.store.day_tables import get_row_timestamps_us
from tasks.store.lease import acquire_lease
from tasks.store.manifest import read_manifest_file
from tasks.store.manifest_loading import find_series, list_published_days
from tasks.store.migrations import format1_files, format2_files
from tasks.store.store import CameraStore, Store, load_json_model, read_table_or_none
from tasks.timestamps import UNDATED, get_day_bounds

log = logging.getLogger("peoplecount")


class CalibratedView(FrozenModel):
    """A view for which a camera has been calibrated automatically."""

    weights_ids: list[str] = Field(alias="weights")
    """The id of every set of weights that the view has had, oldest first."""
    start_us: int | None = None
    """When the camera changed to the view, or None for its first view or if that is unknown."""
    last_shapes: Shapes | None = None
    """The shapes that a site last counted the view with, or None if they are not recorded."""

    _upgrade_format_2 = model_validator(mode="before")(format2_files.upgrade_calibrated_view)


class ConfiguredShapes(FrozenModel):
    """The shapes of one view of a site file, as the last run that could publish found them."""

    since_us: int
    shapes: Shapes
    anchor_ids: dict[str, str] = {}
    """The id of each shape's file in `anchors/`, by `compute_shape_key`."""


class CameraRecord(FrozenModel):
    """The content of `camera.json`: a camera's state that does not belong to any one day."""

    timezone: str
    display_name: str = ""
    tags: list[str] = []
    site_path: str = Field(default="", alias="site")
    """The site file that counts the camera, relative to the store if both are on disk."""
    footage_locations: list[str] = Field(default=[], alias="footage")
    """Every footage location that this site has configured for the camera."""
    calibrated_views: list[CalibratedView] = Field(default=[], alias="own_views")
    """The automatically calibrated views, in the order in which they were first seen."""
    configured_shapes: list[ConfiguredShapes] | None = None
    """The site file's shapes, or None if no run has recorded them yet."""
    former_names: ShapeRenames = ShapeRenames()
    """The current name of each line and zone that has been renamed, by its former names."""
    counted_through: date | None = None
    """The last day whose footage a nightly run saw in full. The next run catches up from it."""
    unfinished_day: date | None = None
    """The day that was not over when a nightly run last sought its footage, if there is one."""
    first_requested_day: date | None = None
    """The earliest day that a nightly run was given with `--from`."""
    pending_rename: str = Field(default="", alias="renaming")
    """`OLD NEW` while the camera's files are being moved to a new name, and otherwise empty."""

    _upgrade_format_1 = model_validator(mode="before")(format1_files.upgrade_camera_record)

    @property
    def anchor_ids(self) -> dict[str, str]:
        """The id of the anchor of each configured shape, in all views, by its key."""
        views = self.configured_shapes or []
        return {key: anchor_id for view in views for key, anchor_id in view.anchor_ids.items()}

    def get_completed_renames(self) -> ShapeRenames:
        """Return those of `former_names` that no view of the site file uses any more."""
        all_shapes = [view.shapes for view in self.configured_shapes or []]
        return self.former_names.exclude_names_in_use(all_shapes)

    def find_calibrated_view(self, weights_id: str) -> CalibratedView | None:
        """Return the view that has had the weights `weights_id`, or None if they are a user's."""
        return next(
            (view for view in self.calibrated_views if weights_id in view.weights_ids), None
        )


def get_camera_record_url(store: Store, camera: str) -> str:
    """Return the URL of the `camera.json` of `camera`."""
    return f"{store.get_directory_url('cameras', camera)}/camera.json"


def read_camera_record_file(store: Store, camera: str) -> CameraRecord | None:
    """Return the record of `camera`, or None if it is missing, corrupt or has no valid timezone."""
    record = load_json_model(get_camera_record_url(store, camera), CameraRecord)
    return record if record and _is_valid_timezone(record.timezone) else None


def load_camera_record(store: CameraStore) -> CameraRecord:
    """Return the camera's stored record, or a default one if that is missing or corrupt.

    The default has the store's time zone, and is counted through the first published day.
    """
    if record := read_camera_record_file(store.root, store.name):
        return record
    dated_days = [day for day in list_published_days(store) if day != UNDATED]
    return CameraRecord(timezone=store.tzinfo.key, counted_through=min(dated_days, default=None))


def update_camera_record(store: CameraStore, **changes: Any) -> None:
    """Apply `changes` and the store's time zone to the camera's record; commit it if it differs."""
    stored_record = read_camera_record_file(store.root, store.name)
    updated_record = (stored_record or load_camera_record(store)).replace(
        **changes, timezone=store.tzinfo.key
    )
    if stored_record is None and list_published_days(store):
        log.warning(
            "%s was damaged or missing, and is being recreated",
            get_camera_record_url(store.root, store.name),
        )
    if updated_record != stored_record:
        store.commit_file(
            get_camera_record_url(store.root, store.name), updated_record.model_dump_json().encode()
        )


def get_relative_site_path(store: Store, site_url: str) -> str:
    """Return `site_url` relative to the store if both are on disk, and unchanged otherwise.

    Records use this form so that a directory that contains both can be moved.
    """
    return files.get_relative_url(site_url, store.url)


def open_camera(store: Store, camera: str, timezone: str | None = None) -> CameraStore:
    """Open `camera` without its lease, for reading and for adding intermediates. It never blocks.

    `timezone` defaults to the camera's stored time zone, and then to this machine's. Raise
    InputError if the published days are in another time zone, or if a rename is unfinished.
    """
    record = read_camera_record_file(store, camera)
    if record and record.pending_rename:
        raise InputError(
            f"a rename was interrupted: run `peoplecount rename {record.pending_rename}` again"
        )
    local_timezone = get_localzone_name() or "UTC"
    camera_store = CameraStore(
        store, camera, ZoneInfo(timezone or (record.timezone if record else local_timezone))
    )
    dated_days = [day for day in list_published_days(camera_store) if day != UNDATED]
    stored_timezone = record.timezone if record else _infer_timezone(camera_store, dated_days)
    if not dated_days or stored_timezone == camera_store.tzinfo.key:
        return camera_store
    if stored_timezone and not timezone:
        return replace(camera_store, tzinfo=ZoneInfo(stored_timezone))
    raise InputError(
        f"the days of camera {camera} are stored in {stored_timezone or 'another time zone'}, not "
        f"{camera_store.tzinfo.key}: keep that time zone, or use another camera name or store"
    )


@contextmanager
def lease_camera(store: Store, camera: str, timezone: str | None = None) -> Iterator[CameraStore]:
    """Wait for the lease of `camera`, then open it for publishing as `open_camera` does."""
    with acquire_lease(
        store.get_directory_url("_locks", camera), store.get_directory_url("_tmp", camera)
    ) as lease:
        yield replace(open_camera(store, camera, timezone), lease=lease)


def _is_valid_timezone(timezone: str) -> bool:
    try:
        return bool(ZoneInfo(timezone))
    except KeyError, ValueError, OSError:
        return False


def _infer_timezone(store: CameraStore, days: list[date]) -> str | None:
    """Return the time zone in which `days` were published, from the latest readable manifest.

    Format 1 tables do not record a time zone. With only those, return that of `store` if every
    `summary` starts at its midnight, and None otherwise.
    """
    for day in reversed(days):
        if manifest := read_manifest_file(store, day):
            return manifest.timezone
        if series := find_series(store, day, None):
            return series.manifest.timezone
    for day in days:
        summary = read_table_or_none(store.get_file_url("summary", day), ["time"])
        if (
            summary is not None
            and get_row_timestamps_us(summary)[0] != get_day_bounds(day, store.tzinfo)[0]
        ):
            return None
    return store.tzinfo.key
