"""The edit session for a site file: conversion between its TOML and the set-up page's state."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import tomlkit
from tomlkit.items import Array, InlineTable
from tzlocal import get_localzone_name

from countcore.errors import InputError, PeoplecountError
from countcore.geometry.shapes import Shapes
from tasks import files
from tasks.config import user_files
from tasks.config.camera import Camera
from tasks.config.shape_anchors import DrawingRecord, get_drawing_record_url, load_drawing_record
from tasks.config.site import Site, parse_site_toml, read_site_text
from tasks.config.site_keys import CameraKeys, SiteKeys, ViewKeys
from tasks.files import Location
from tasks.setup import annotations, drawing_records
from tasks.setup.edit_session import DrawnOn, EditSession, parse_view_key
from tasks.setup.merge import EditorState
from tasks.setup.place_tables import serialise_place, update_place_table
from tasks.setup.toml_edit import TomlTable, ensure_subtable, update_toml_table
from tasks.store.store import Store

_EDITABLE_SITE_KEYS = ("name", "timezone", "store", "schedule")
_EDITABLE_CAMERA_KEYS = ("display_name", "footage", "layout", "recorder_name")
_INLINE_SHAPE_KEYS = ("size", "masks", "zones", "lines")  # those that a site file itself can hold
# Validation requires a camera, and a new site file has none yet.
_PLACEHOLDER_CAMERAS = {"cameras": {"none": {"footage": "."}}}


class SiteEditSession(EditSession):
    """An edit session on the site file at `location`, which is created if it does not exist."""

    is_site = True

    def __init__(self, location: Location) -> None:
        super().__init__()
        self._location_argument = str(location)
        self.url = files.resolve_url(location)
        if not files.stat_file(self.url):
            self._write_site_file(
                tomlkit.dumps({"store": "store", "timezone": get_localzone_name() or "UTC"})
            )
        self.load_state()  # reports an invalid file before the page opens

    def load_state(self) -> EditorState:
        """Read the site's editable keys, its cameras with views and labels, and its places."""
        content = parse_site_toml(read_site_text(self.url), self.url)
        site_keys = self._validate_site_keys(content)
        cameras = {
            name: {key: camera[key] for key in _EDITABLE_CAMERA_KEYS if key in camera}
            | {
                "views": {
                    view_key: self._load_view_state(view)
                    for view_key, view in _iter_views(site_keys.cameras[name])
                }
            }
            | {"labels": annotations.read_head_labels(self.get_labels_url(name))}
            | load_drawing_record(self.url, name).model_dump(
                mode="json", include={"former_entrances"}
            )
            for name, camera in content.get("cameras", {}).items()
        }
        today = datetime.now(ZoneInfo(site_keys.timezone)).date()
        places = {name: serialise_place(place, today) for name, place in site_keys.places.items()}
        return {key: getattr(site_keys, key) for key in _EDITABLE_SITE_KEYS} | {
            "cameras": cameras,
            "places": places,
        }

    def load_site(self) -> Site:
        """Read the site file as it is now, without requiring its cameras to have weights."""
        return Site(self.url, needs_weights=False)

    def load_camera(self, camera_name: str) -> Camera:
        """Read the site file and return its camera named `camera_name`."""
        if not camera_name:
            raise InputError("camera must not be empty")
        return self.load_site().get_cameras(camera_name)[0]

    def load_inward_directions(self, site: Site, camera_name: str) -> dict[str, str]:
        """Return the direction that the page's arrow shows for each current or former entrance."""
        former_entrances = load_drawing_record(self.url, camera_name).former_entrances
        return {line: direction for _, line, direction in former_entrances} | {
            entrance.line: entrance.inward_direction
            for place in reversed(site.places)
            for entrance in place.entrances
            if entrance.camera == camera_name
        }

    def get_tzinfo(self) -> ZoneInfo:
        """Read the site file and return its time zone."""
        content = parse_site_toml(read_site_text(self.url), self.url)
        return ZoneInfo(self._validate_site_keys(content).timezone)

    def resolve_path(self, path: str) -> str:
        """Return the URL of `path`, which may be relative to the site file's directory."""
        return files.resolve_url(path, files.get_parent_url(self.url))

    def get_labels_url(self, camera_name: str) -> str:
        """Return the URL of `<camera_name>.heads.csv` in the site file's directory."""
        return self.resolve_path(f"{camera_name}.heads.csv")

    def format_next_command(self) -> str:
        """Return the `peoplecount serve` command line for this site file."""
        return shlex.join(["peoplecount", "serve", self._location_argument])

    def _validate_site_keys(self, content: dict[str, Any]) -> SiteKeys:
        """Validate the parsed TOML `content`, adding a placeholder camera if it has none."""
        return user_files.validate_content(
            SiteKeys,
            content if content.get("cameras") else content | _PLACEHOLDER_CAMERAS,
            self.url,
        )

    def _load_view_state(self, view: ViewKeys) -> EditorState:
        """Return the shapes of `view`, from its shapes file and inline, and its weights path."""
        shapes = view.merge_shapes(self._load_shapes_file(view.shapes))
        return annotations.serialise_shapes(shapes) | {"weights": view.weights or ""}

    def _load_shapes_file(self, path: str | None) -> Shapes:
        return user_files.load_shapes(self.resolve_path(path)) if path else Shapes()

    def _save_changes(
        self, old_state: EditorState, new_state: EditorState, drawn_on: DrawnOn | None
    ) -> None:
        old_camera = drawn_on and self.load_camera(drawn_on.camera)
        old_text = read_site_text(self.url)
        document = tomlkit.parse(old_text)
        update_toml_table(
            document,
            *(
                {key: state.get(key) for key in _EDITABLE_SITE_KEYS}
                for state in (old_state, new_state)
            ),
        )
        # Validating the site reads its shapes files, so they are written first and restored if
        # anything fails.
        with ExitStack() as rollback:
            for _, table, *states in _sync_subtables(document, "cameras", old_state, new_state):
                update_toml_table(
                    table,
                    *({key: state.get(key) for key in _EDITABLE_CAMERA_KEYS} for state in states),
                )
                self._save_views(
                    table, *(state.get("views", {}) for state in states), rollback=rollback
                )
            for name, table, *states in _sync_subtables(document, "places", old_state, new_state):
                update_place_table(
                    table,
                    *states,
                    today=datetime.now(self.get_tzinfo()).date(),
                    has_history=partial(self._has_place_history, old_state["store"], name),
                )
            new_text = tomlkit.dumps(document)
            new_text = re.sub(r"\r?\n", "\r\n", new_text) if "\r\n" in old_text else new_text
            self._validate_site_keys(content := parse_site_toml(new_text, self.url))
            if content.get("cameras") or content.get("places"):
                # This raises if the site is invalid.
                site = Site(self.url, needs_weights=False, text=new_text)
                for name in old_state["cameras"].keys() & new_state["cameras"].keys():
                    states = [state["cameras"][name] for state in (old_state, new_state)]
                    if states[0] == states[1]:
                        continue
                    record = load_drawing_record(self.url, name)
                    if drawn_on and old_camera and name == drawn_on.camera:
                        record = self._add_anchors(record, old_camera, site, drawn_on.frame)
                    self._save_camera_files(name, *states, record=record, rollback=rollback)
            if new_text != old_text:
                self._write_site_file(new_text)
            rollback.pop_all()

    def _has_place_history(self, store_path: str, place_name: str) -> bool:
        """Return whether the store has figures of the place, or cannot be read to rule that out."""
        store = Store(self.resolve_path(store_path))
        try:
            return bool(files.list_directory(store.build_url("place_daily", f"place={place_name}")))
        except OSError, PeoplecountError:
            return True

    def _add_anchors(
        self, record: DrawingRecord, old_camera: Camera, new_site: Site, frame_id: str
    ) -> DrawingRecord:
        """Return `record` with the frame `frame_id` as the anchor of the newly drawn shapes."""
        # The recording may have gone while the edit waited in the browser.
        with suppress(InputError):
            frame = self.get_recording_cache(old_camera.name).get_frame(frame_id)
            (new_camera,) = new_site.get_cameras(old_camera.name)
            return drawing_records.add_anchors(record, old_camera, new_camera, frame)
        return record

    def _save_camera_files(
        self,
        name: str,
        old_camera: EditorState,
        new_camera: EditorState,
        *,
        record: DrawingRecord,
        rollback: ExitStack,
    ) -> None:
        """Write the camera's head labels, and `record` with the edit's renames and entrances."""
        if new_camera["labels"] != old_camera["labels"]:
            _restore_on_failure(url := self.get_labels_url(name), rollback)
            annotations.write_head_labels(url, new_camera["labels"])
        url = get_drawing_record_url(self.url, name)
        renames = drawing_records.find_page_renames(old_camera["views"], new_camera["views"])
        changes = {
            "renames": record.renames.compose(renames),
            "former_entrances": new_camera["former_entrances"],
        }
        record = user_files.validate_content(DrawingRecord, dict(record) | changes, url)
        if record != load_drawing_record(self.url, name):
            _restore_on_failure(url, rollback)
            user_files.save_json(url, record)

    def _save_views(
        self,
        camera_table: TomlTable,
        old_views: EditorState,
        new_views: EditorState,
        *,
        rollback: ExitStack,
    ) -> None:
        """Remove, add and update the views of `camera_table` that differ from `old_views`."""
        view_tables = camera_table.get("views", [])
        tables_by_key = dict(zip([key for key in old_views if key], view_tables, strict=True))
        for view_key in old_views.keys() - new_views.keys() - {""}:
            view_tables.remove(tables_by_key[view_key])
        for view_key, view in new_views.items():
            if view != old_views.get(view_key):
                table = tables_by_key.get(view_key) if view_key else camera_table
                self._save_view(
                    _append_view_table(camera_table, view_key) if table is None else table,
                    view,
                    rollback,
                )
        if "views" in camera_table and not camera_table["views"]:
            del camera_table["views"]

    def _save_view(self, table: TomlTable, view: EditorState, rollback: ExitStack) -> None:
        """Store the shapes and weights path of `view` in `table` and in its shapes file, if any.

        A shape stays in the file that has it, and a new one goes to the shapes file if there is
        one. That file is written at once, and its restoration is registered on `rollback`.
        """
        new_shapes = annotations.serialise_shapes(annotations.parse_view_shapes(view))
        old_inline = annotations.serialise_shapes(
            annotations.parse_view_shapes(
                {key: table[key].unwrap() for key in _INLINE_SHAPE_KEYS if key in table}
            )
        )
        new_inline = new_shapes
        if path := table.get("shapes"):
            new_inline = old_inline | {
                key: {
                    name: shape
                    for name, shape in new_shapes[key].items()
                    if name in old_inline[key]
                }
                for key in ("zones", "lines")
            }
            new_inline["masks"] = [
                mask for mask in new_shapes["masks"] if mask in old_inline["masks"]
            ]
            file_content = new_shapes | {
                key: {
                    name: shape
                    for name, shape in new_shapes[key].items()
                    if name not in old_inline[key]
                }
                for key in ("zones", "lines")
            }
            file_content["masks"] = [
                mask for mask in new_shapes["masks"] if mask not in old_inline["masks"]
            ]
            file_shapes = annotations.parse_view_shapes(file_content)
            if file_shapes != self._load_shapes_file(path):
                _restore_on_failure(url := self.resolve_path(path), rollback)
                user_files.save_json(url, file_shapes)
        for key in ("zones", "lines"):
            if new_inline[key]:
                ensure_subtable(table, key)
        update_toml_table(
            table,
            *(
                {key: shapes.get(key) for key in _INLINE_SHAPE_KEYS}
                for shapes in (old_inline, new_inline)
            ),
        )
        update_toml_table(
            table, {"weights": table.get("weights", "")}, {"weights": view.get("weights", "")}
        )

    def _write_site_file(self, text: str) -> None:
        """Write `text` to the site file, following a symbolic link instead of replacing it."""
        files.write_file(
            self.url if files.is_remote(self.url) else os.path.realpath(self.url), text.encode()
        )


def _restore_on_failure(url: str, rollback: ExitStack) -> None:
    """Register on `rollback` the return of the file at `url` to its present content, or absence."""
    if files.stat_file(url):
        rollback.callback(files.write_file, url, files.read_file(url))
    else:
        rollback.callback(files.remove_file, url)


def _iter_views(camera: CameraKeys) -> Iterator[tuple[str, ViewKeys]]:
    """Yield (view key, view) for the views of `camera`, in the file's order.

    The key is the view's start in ISO format, or empty for the view in the camera's own table.
    """
    if not camera.views or camera.model_fields_set & set(ViewKeys.model_fields):
        yield "", camera
    for view in camera.views:
        yield view.since.isoformat(), view


def _append_view_table(camera_table: TomlTable, view_key: str) -> TomlTable:
    """Append a view that starts at the ISO datetime `view_key` to `camera_table`, and return it."""
    if "views" not in camera_table:
        if not camera_table.keys() & ViewKeys.model_fields.keys():
            # The camera's own view, for the time before, exists only if it sets at least one key.
            camera_table["masks"] = []
        camera_table["views"] = (
            tomlkit.array() if isinstance(camera_table, InlineTable) else tomlkit.aot()
        )
    view_tables = camera_table["views"]
    view_table = tomlkit.inline_table() if isinstance(view_tables, Array) else tomlkit.table()
    view_table["from"] = parse_view_key(view_key)
    view_tables.append(view_table)
    return view_tables[-1]


def _sync_subtables(
    document: TomlTable, section: str, old_state: EditorState, new_state: EditorState
) -> Iterator[tuple[str, TomlTable, EditorState, EditorState]]:
    """Yield (name, table, old entry, new entry) for each changed camera or place in `section`.

    The tables of removed entries are deleted from `document`, and those of new ones are created.
    """
    for name in old_state[section].keys() - new_state[section].keys():
        del document[section][name]
    for name, new_entry in new_state[section].items():
        if new_entry != old_state[section].get(name):
            table = ensure_subtable(ensure_subtable(document, section, is_super_table=True), name)
            yield name, table, old_state[section].get(name, {}), new_entry
