"""Resolution of a command's arguments, from options or a site file, to cameras and a store."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from countcore.detection.detections_table import (
    DEFAULT_INFERENCE_PERIOD_SECONDS,
    MAX_INFERENCE_PERIOD_SECONDS,
    MIN_INFERENCE_PERIOD_SECONDS,
)
from countcore.errors import InputError
from countcore.vision.frame_sampling import MAX_RATE_FPS, MIN_RATE_FPS
from tasks import files
from tasks.config import user_files
from tasks.config.camera import Camera, View, derive_camera_name
from tasks.config.site import Site, is_site_file
from tasks.config.site_keys import ClusterKeys, parse_timezone
from tasks.detector.specification import resolve_detector
from tasks.files import Location, Locations, to_location_list
from tasks.footage.listing import describe_missing_footage
from tasks.footage.location import FootageLocation
from tasks.footage.recording import MAX_FPS
from tasks.labels.alignment import Labels
from tasks.pipeline.footage_request import FootageRequest
from tasks.store.sites.records import check_camera_owner
from tasks.store.store import Store
from tasks.timestamps import to_timestamp_us

DEFAULT_STORE = "peoplecount-store"


@dataclass(frozen=True, kw_only=True)
class CommandSettings:
    """The options that substitute for a site file, and are rejected together with one.

    Each field is named after its option, and is None if that was not given. A `rate`, `look_every`
    or `fps` that is out of range raises InputError.
    """

    store: Location | None = None
    weights: Location | None = None
    shapes: Location | None = None
    fps: float | None = None
    start: datetime | None = None
    timezone: str | None = None
    rate: float | None = None
    detector: Location | None = None
    look_every: float | None = None

    def __post_init__(self) -> None:
        if self.rate is not None and not MIN_RATE_FPS <= self.rate <= MAX_RATE_FPS:
            raise InputError(
                f"the rate must be from {MIN_RATE_FPS:g} to {MAX_RATE_FPS:g}, not {self.rate:g}"
            )
        if (
            self.look_every is not None
            and not MIN_INFERENCE_PERIOD_SECONDS <= self.look_every <= MAX_INFERENCE_PERIOD_SECONDS
        ):
            raise InputError(
                f"--look-every must be from {MIN_INFERENCE_PERIOD_SECONDS:g} to "
                f"{MAX_INFERENCE_PERIOD_SECONDS:g} seconds, not {self.look_every:g}"
            )
        if self.fps is not None and not (
            math.isfinite(self.fps) and MIN_RATE_FPS <= self.fps <= MAX_FPS
        ):
            raise InputError(f"fps must be from {MIN_RATE_FPS:g} to {MAX_FPS}, not {self.fps:g}")

    def build_camera(self, name: str, locations: Sequence[Location] = ()) -> Camera:
        """Return a camera with footage at `locations`, loading the weights and shapes files."""
        weights = user_files.load_weights(self.weights) if self.weights else None
        shapes = user_files.load_shapes(self.shapes) if self.shapes else None
        detector = resolve_detector(self.detector)
        if detector is None:
            reject_options({"look_every": self.look_every}, "without a detector")
        return Camera(
            name=name,
            footage_locations=tuple(map(self.build_footage_location, locations)),
            views=(View(weights, shapes),),
            timezone=parse_timezone(self.timezone).key if self.timezone else None,
            rate=self.rate,
            detector=detector,
            detection_period_seconds=self.look_every or DEFAULT_INFERENCE_PERIOD_SECONDS,
        )

    def build_footage_location(self, location: Location) -> FootageLocation:
        """Return `location` resolved to a URL, with the `fps` and `start` options."""
        url = files.resolve_url(location)
        return FootageLocation(
            url, fps=self.fps, start=self.start, overrides_timestamps=bool(self.fps)
        )

    def build_selection(self, cameras: list[Camera]) -> CameraSelection:
        """Return a selection of `cameras` in the `store` option's store, or in `DEFAULT_STORE`."""
        return CameraSelection(files.resolve_url(self.store or DEFAULT_STORE), cameras)


@dataclass(frozen=True)
class CameraSelection:
    """The cameras that a command runs on, with their store and cluster settings."""

    store_url: str
    cameras: list[Camera]
    cluster: ClusterKeys = ClusterKeys()  # noqa: RUF009  (it is frozen)
    site: Site | None = None
    """The site that defines the cameras, or None if options do."""


def reject_options(options: Mapping[str, object], context: str) -> None:
    """Raise InputError if any of `options` is not None: "--name does not apply `context`"."""
    flags = [f"--{name.replace('_', '-')}" for name, value in options.items() if value is not None]
    if flags:
        verb = "does" if len(flags) == 1 else "do"
        raise InputError(f"{', '.join(flags)} {verb} not apply {context}")


def select_site_cameras(
    site: Site, camera_name: str | None, settings: CommandSettings | None = None
) -> CameraSelection:
    """Select `camera_name` of `site`, or all its cameras. Reject any option in `settings`."""
    reject_options(
        vars(settings) if settings else {}, "with a site file, which has its own settings"
    )
    return CameraSelection(site.store_url, site.get_cameras(camera_name), site.keys.cluster, site)


def select_cameras_to_count(
    footage: Locations, camera_name: str | None, settings: CommandSettings
) -> CameraSelection:
    """Select the cameras for `footage`, named `camera_name` or else after each location.

    Locations with the same camera name form one camera. A location that is missing or is a site
    file raises InputError.
    """
    locations_by_camera = defaultdict(list)
    for location in _require_locations(footage):
        if is_site_file(location):
            raise InputError(f"{location} is a site file: count it with `peoplecount nightly`")
        if not files.stat_file(url := files.resolve_url(location)):
            raise InputError(describe_missing_footage(url))
        locations_by_camera[camera_name or derive_camera_name(location)].append(location)
    return settings.build_selection(
        [settings.build_camera(name, locations) for name, locations in locations_by_camera.items()]
    )


def select_counted_cameras(
    site_file: Location | None,
    camera_name: str | None,
    settings: CommandSettings,
    *,
    needs_weights: bool = False,
) -> CameraSelection:
    """Select `camera_name`, or all cameras, from `site_file` or else from the store in `settings`.

    `needs_weights` requires the site's weights files to exist. Without a site file, it requires
    `camera_name`, and weights or shapes in `settings`.
    """
    if site_file:
        return select_site_cameras(
            Site(site_file, needs_weights=needs_weights), camera_name, settings
        )
    if needs_weights and not (camera_name and (settings.weights or settings.shapes)):
        raise InputError("give a site file, or else --camera with --weights or --shapes")
    store = Store.open_location(settings.build_selection([]).store_url)
    stored_names = sorted(
        {name for table in ("ledger", "series", "summary") for name in store.list_cameras(table)}
    )
    if camera_name and camera_name not in stored_names:
        hint = (
            user_files.format_suggestion(camera_name, stored_names)
            or f"; it has {', '.join(stored_names) or 'none'}"
        )
        raise InputError(f"{store.url} has no camera {camera_name!r}{hint}")
    selected_names = [camera_name] if camera_name else stored_names
    return settings.build_selection([settings.build_camera(name) for name in selected_names])


def build_footage_requests(
    footage: Locations,
    camera_name: str | None,
    settings: CommandSettings,
    *,
    labels: Locations | None = None,
    dates: tuple[datetime | date | None, date | None] = (None, None),
    needs_weights: bool = False,
) -> tuple[CameraSelection, list[FootageRequest]]:
    """Return the camera selection, and a request for each location in `footage` with its `labels`.

    If `footage` is a site file, the one request is for its camera between `dates` (first, last),
    by default yesterday and today. `dates` is rejected without a site file.
    """
    locations = _require_locations(footage)
    first, last = dates
    if not any(map(is_site_file, locations)):
        reject_options(
            {"from": first, "to": last}, "without a site file: all of the footage is used"
        )
        labels_by_footage = _load_labels(locations, to_location_list(labels))
        cameras = [
            settings.build_camera(camera_name or derive_camera_name(location), [location])
            for location in locations
        ]
        titles = files.shorten_urls([files.resolve_url(location) for location in locations])
        return settings.build_selection(cameras), list(
            map(FootageRequest, titles, cameras, labels_by_footage, strict=True)
        )
    if len(locations) > 1:
        raise InputError("give either footage or one site file")
    site = Site(locations[0], needs_weights=needs_weights)
    selection = select_site_cameras(site, camera_name, settings)
    if len(selection.cameras) > 1:
        camera_names = ", ".join(camera.name for camera in selection.cameras)
        raise InputError(f"name one of the site's cameras with --camera: {camera_names}")
    (camera,) = selection.cameras
    check_camera_owner(Store(site.store_url), camera)
    period = site.resolve_period(first, last, lookback_days=0 if last else 1)
    title = f"{camera.name}, {period[0]}" + (f" to {period[1]}" if period[0] < period[1] else "")
    since_us = to_timestamp_us(first if isinstance(first, datetime) else period[0], site.tzinfo)
    (camera_labels,) = _load_labels(locations, to_location_list(labels))
    return selection, [
        FootageRequest(title, camera, camera_labels, period, since_us, has_baseline=True)
    ]


def build_footage_request_at(
    footage: Location,
    camera_name: str | None,
    settings: CommandSettings,
    start: object,
    *,
    needs_weights: bool,
) -> tuple[CameraSelection, FootageRequest]:
    """Return the camera selection and the request for one `footage` location.

    If `footage` is a site file and `start` is a datetime, the request covers only that day.
    """
    day = start.date() if isinstance(start, datetime) and is_site_file(footage) else None
    selection, (request,) = build_footage_requests(
        footage, camera_name, settings, dates=(day, day), needs_weights=needs_weights
    )
    return selection, request


def override_shapes(request: FootageRequest, shapes_file: Location | None) -> FootageRequest:
    """Return `request` with the shapes of `shapes_file` in every view, or unchanged for None."""
    if shapes_file is None:
        return request
    shapes = user_files.load_shapes(shapes_file)
    views = tuple(replace(view, shapes=shapes, anchors=None) for view in request.camera.views)
    return replace(request, camera=replace(request.camera, views=views))


def resolve_store_and_site(location: Location | None) -> tuple[str, Site | None]:
    """Return the store URL for `location`, with its site if it is a site file and not a store.

    A `location` of None means `DEFAULT_STORE`.
    """
    if location and is_site_file(location):
        site = Site(location, needs_weights=False)
        return site.store_url, site
    return files.resolve_url(location or DEFAULT_STORE), None


def _require_locations(footage: Locations) -> list[Location]:
    """Return `footage` as a list, or raise InputError if it is empty."""
    if not (locations := to_location_list(footage)):
        raise InputError("no footage was given")
    return locations


def _load_labels(
    footage_locations: Sequence[Location], label_files: Sequence[Location]
) -> list[Labels | None]:
    """Return the labels for each of `footage_locations`, all None if `label_files` is empty."""
    if label_files and len(label_files) != len(footage_locations):
        raise InputError(
            "give one labels file for each footage: "
            f"there are {len(label_files)} for {len(footage_locations)}"
        )
    return [Labels(label_file) for label_file in label_files] or [None] * len(footage_locations)
