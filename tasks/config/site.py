"""Loading a site file, which is validated in full before any work starts."""

import os
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime
from functools import cache
from itertools import combinations
from typing import Any
from zoneinfo import ZoneInfo

from countcore.errors import InputError
from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from countcore.time_units import HOUR_US
from tasks import files
from tasks.config import user_files
from tasks.config.camera import Camera, OwnerSite, View
from tasks.config.hours import OpeningHours
from tasks.config.place import Place, parse_entrance
from tasks.config.shape_anchors import load_drawing_record
from tasks.config.site_keys import SiteKeys, ViewKeys
from tasks.detector.specification import DetectorSpec, resolve_detector
from tasks.files import Location
from tasks.footage.layouts import parse_layout
from tasks.footage.location import FootageLocation
from tasks.timestamps import ONE_DAY, DateRange, check_date_order, to_timestamp_us


class Site:
    """A validated site file, with its paths resolved and its weights and shapes loaded."""

    def __init__(
        self, location: Location, *, needs_weights: bool = True, text: str | None = None
    ) -> None:
        """Load the site file at `location`, and raise InputError for its first mistake.

        Unless `needs_weights`, a missing weights file is ignored. `text` replaces the file's
        content, so that an edit can be validated before it is saved.
        """
        self.url = files.resolve_url(location)
        self.keys = user_files.validate_content(
            SiteKeys,
            parse_site_toml(read_site_text(self.url) if text is None else text, self.url),
            self.url,
        )
        self.tzinfo = ZoneInfo(self.keys.timezone)
        self.store_url = self._resolve_path(self.keys.store)
        self._needs_weights = needs_weights
        self._resolve_detector_cached = cache(resolve_detector)
        self.export_url = self.keys.export and self._resolve_path(self.keys.export)
        cameras = [self._build_camera(name) for name in self.keys.cameras]
        self.places = [self._build_place(name, cameras) for name in self.keys.places]
        self._cameras_by_name = {
            camera.name: replace(camera, places=self._find_camera_places(camera.name))
            for camera in cameras
        }
        self._reject_shared_footage()

    def get_cameras(self, name: str | None = None) -> list[Camera]:
        """Return all the cameras, or only the one called `name`. Raise InputError if unknown."""
        if name is not None and name not in self._cameras_by_name:
            hint = user_files.format_suggestion(name, self._cameras_by_name)
            raise InputError(f"{self.url} has no camera {name!r}{hint}")
        return [self._cameras_by_name[name]] if name else list(self._cameras_by_name.values())

    def resolve_period(
        self, first_day: date | None, last_day: date | None, *, lookback_days: int
    ) -> DateRange:
        """Return the period from `first_day` to `last_day`, with defaults for those that are None.

        `last_day` defaults to today in the site's time zone, and is clamped to it. `first_day`
        defaults to `lookback_days` before `last_day`. Raise InputError if they are out of order.
        """
        first_day, last_day = (
            day.date() if isinstance(day, datetime) else day for day in (first_day, last_day)
        )
        today = datetime.now(self.tzinfo).date()
        last_day = min(last_day or today, today)
        check_date_order(first_day, last_day)
        return first_day or last_day - lookback_days * ONE_DAY, last_day

    def _resolve_path(self, path: str) -> str:
        """Return the URL of `path`, which may be relative to the site file's directory."""
        return files.resolve_url(path, files.get_parent_url(self.url))

    def _build_camera(self, name: str) -> Camera:
        """Build the camera called `name`, with the site's defaults but without its places."""
        site_keys, camera_keys = self.keys, self.keys.cameras[name]
        drawing_record = load_drawing_record(self.url, name)
        return Camera(
            name=name,
            footage_locations=tuple(self._iter_footage_locations(name)),
            views=tuple(
                replace(view, anchors=drawing_record.anchors) for view in self._load_views(name)
            ),
            declared_renames=drawing_record.renames,
            timezone=site_keys.timezone,
            rate=camera_keys.rate or site_keys.rate,
            detector=self._resolve_camera_detector(name),
            detection_period_seconds=camera_keys.look_every or site_keys.look_every,
            is_live=True,
            owner=OwnerSite(self.url, frozenset(site_keys.cameras)),
            display_name=camera_keys.display_name,
            tags=tuple(camera_keys.tags),
            min_coverage=(
                site_keys.min_coverage
                if camera_keys.min_coverage is None
                else camera_keys.min_coverage
            ),
            retirement_date=camera_keys.retired,
            recording_mode=camera_keys.records,
            max_gap_us=round(camera_keys.longest_silence_hours * HOUR_US),
        )

    def _build_place(self, name: str, cameras: list[Camera]) -> Place:
        """Build the place called `name`, checking its cameras and lines against `cameras`."""
        place_keys = self.keys.places[name]
        lines_by_camera = {
            camera.name: {
                line for view in camera.views if view.shapes for line in view.shapes.lines
            }
            for camera in cameras
        }
        hours = OpeningHours(
            week=place_keys.hours,
            closed=place_keys.closed,
            weeks_by_start_date=place_keys.hours_from,
            intervals_by_date=place_keys.hours_on,
        )
        try:
            hours.validate_dates()
            entrances = [parse_entrance(text, lines_by_camera) for text in place_keys.entrances]
            if len({entrance[:2] for entrance in entrances}) < len(entrances):
                raise InputError("a line is listed twice")
            for camera_name in place_keys.cameras:
                if camera_name not in lines_by_camera:
                    hint = user_files.format_suggestion(camera_name, lines_by_camera)
                    raise InputError(f"there is no camera {camera_name!r}{hint}")
        except InputError as error:
            raise InputError(f"{self.url}: places.{name}: {error}") from None
        return Place(
            name=name,
            display_name=place_keys.display_name,
            timezone=self.keys.timezone,
            entrances=entrances,
            hours=hours,
            capacity=place_keys.capacity,
        )

    def _find_camera_places(self, camera_name: str) -> tuple[Place, ...]:
        """Return the places that name `camera_name` in `cameras` or in an entrance."""
        return tuple(
            place
            for place in self.places
            if camera_name in self.keys.places[place.name].cameras
            or any(entrance.camera == camera_name for entrance in place.entrances)
        )

    def _resolve_camera_detector(self, camera_name: str) -> DetectorSpec | None:
        """Return the camera's detector, which defaults to the site's, or None for "none"."""
        camera_setting = self.keys.cameras[camera_name].detector
        try:
            return self._resolve_detector_cached(
                camera_setting or self.keys.detector, files.get_parent_url(self.url)
            )
        except InputError as error:
            key_path = f"cameras.{camera_name}.detector" if camera_setting else "detector"
            raise InputError(f"{self.url}: {key_path}: {error}") from None

    def _iter_footage_locations(self, camera_name: str) -> Iterator[FootageLocation]:
        """Yield a location for each `footage` entry, whose keys override the camera's."""
        camera_keys = self.keys.cameras[camera_name]
        for footage_keys in camera_keys.footage:
            merged_keys = camera_keys.replace(
                **footage_keys.model_dump(exclude_unset=True, exclude={"path"})
            )
            yield FootageLocation(
                url=self._resolve_path(footage_keys.path),
                layout=parse_layout(merged_keys.layout, merged_keys.clock),
                camera=camera_name,
                recorder_name=merged_keys.recorder_name,
                fps=merged_keys.true_fps or merged_keys.fps,
                overrides_timestamps=bool(merged_keys.true_fps),
            )

    def _load_views(self, camera_name: str) -> list[View]:
        """Return the camera's views, earliest first.

        The camera's own table is the first view, if it sets a view key or lists no `views`.
        """
        camera_keys = self.keys.cameras[camera_name]
        entries: list[tuple[int, str, ViewKeys]] = [
            (
                to_timestamp_us(view_keys.since, self.tzinfo),
                f"cameras.{camera_name}.views.{index}",
                view_keys,
            )
            for index, view_keys in enumerate(camera_keys.views)
        ]
        if not entries or camera_keys.model_fields_set & set(ViewKeys.model_fields):
            entries.append((0, f"cameras.{camera_name}", camera_keys))
        views: list[View] = []
        for since_us, key_path, view_keys in sorted(entries, key=lambda entry: entry[0]):
            try:
                if views and views[-1].since_us == since_us:
                    raise InputError("another view begins at the same time")
                views.append(
                    View(self._load_weights(view_keys), self._load_shapes(view_keys), since_us)
                )
            except InputError as error:
                raise InputError(f"{self.url}: {key_path}: {error}") from None
        return views

    def _load_weights(self, view_keys: ViewKeys) -> Weights | None:
        """Return the view's weights, or None if it names none, or a missing file not needed."""
        url = view_keys.weights and self._resolve_path(view_keys.weights)
        if not url or not (self._needs_weights or files.stat_file(url)):
            return None
        weights = user_files.load_weights(url)
        if weights.extraction.kind != "surf":
            raise InputError(f"{weights.model.name} is a baseline, which a site cannot use")
        return weights

    def _load_shapes(self, view_keys: ViewKeys) -> Shapes:
        """Return the validated shapes of the view, from its shapes file and inline."""
        file_shapes = (
            user_files.load_shapes(self._resolve_path(view_keys.shapes))
            if view_keys.shapes
            else Shapes()
        )
        return user_files.validate_shapes(dict(view_keys.merge_shapes(file_shapes)), "shapes")

    def _reject_shared_footage(self) -> None:
        """Raise InputError if two cameras' locations overlap without distinct name filters."""
        resolved_locations = [
            (
                location.url if files.is_remote(location.url) else os.path.realpath(location.url),
                location,
            )
            for camera in self._cameras_by_name.values()
            for location in camera.footage_locations
        ]
        resolved_locations.sort(key=lambda url_and_location: url_and_location[0])
        for (first_url, first), (second_url, second) in combinations(resolved_locations, 2):
            is_nested = first.camera != second.camera and f"{second_url}/".startswith(
                f"{first_url}/"
            )
            if is_nested and (
                not first.name_filter
                or not second.name_filter
                or first.name_filter == second.name_filter
            ):
                raise InputError(
                    f"{self.url}: cameras {first.camera} and {second.camera} both claim the "
                    f"recordings in {second_url}: give each its own directory, or its own "
                    "recorder_name"
                )


def is_site_file(location: Location) -> bool:
    """Return whether `location` has the extension of a site file, `.toml`."""
    return str(location).lower().endswith(".toml")


def read_site_text(url: str) -> str:
    """Return the text of a site file. Raise InputError if it is missing, too large or not UTF-8."""
    return files.read_text_file(url, "site file", user_files.MAX_USER_FILE_BYTES)


def parse_site_toml(text: str, url: str) -> dict[str, Any]:
    """Parse `text` as TOML, without validating keys. A syntax error is an InputError for `url`."""
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        is_escape_error = "scape" in str(error) or "hex" in str(error)
        hint = "; write Windows paths in 'single quotes'" if is_escape_error else ""
        raise InputError(f"{url}: {error}{hint}") from None
