"""The interface between the set-up page and its files, and its implementation for bare footage."""

import math
import shlex
import threading
from abc import ABC, abstractmethod
from datetime import datetime
from zoneinfo import ZoneInfo

from countcore.errors import InputError
from countcore.frozen_model import FrozenModel
from countcore.geometry.shapes import Shapes
from tasks import files
from tasks.commands.selection import CommandSettings
from tasks.config import user_files
from tasks.config.camera import Camera, derive_camera_name
from tasks.files import Location
from tasks.setup import annotations
from tasks.setup.conflicts import check_conflicts
from tasks.setup.frames import FrameRef, RecordingCache
from tasks.setup.merge import EditorState, merge_states
from tasks.timestamps import to_timestamp_us


class DrawnOn(FrozenModel):
    """The frame that was on screen when an edit placed vertices. An undo has none."""

    camera: str
    frame: str
    """The frame's id."""


class EditSession(ABC):
    """The files that the set-up page edits: a site file, or some footage's shapes and labels.

    The files are the only copy of the state. Each edit is merged into their latest contents.
    """

    url: str
    """The URL of the site file or the shapes file."""
    is_site: bool

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recording_caches: dict[object, RecordingCache] = {}

    def apply_edit(
        self,
        before: EditorState,
        after: EditorState,
        current: EditorState,
        drawn_on: DrawnOn | None = None,
    ) -> None:
        """Merge the edit from `before` to `after` into `current`, and write the changed files.

        `current` must be a fresh result of `load_state`. Raise InputError if the edit is invalid,
        or conflicts with another.
        """
        check_conflicts(before, after, current)
        self._save_changes(current, merge_states(before, after, current), drawn_on)

    def get_recording_cache(self, camera_name: str) -> RecordingCache:
        """Return the camera's recordings, which are cached by footage locations and time zone."""
        key = self.load_camera(camera_name).footage_locations, self.get_tzinfo()
        with self._lock:
            if key not in self._recording_caches:
                self._recording_caches[key] = RecordingCache(*key)
            return self._recording_caches[key]

    def get_view_bounds(self, camera_name: str, view_key: str) -> tuple[int, float]:
        """Return the start and end, in Unix microseconds, of the period in which a view applies.

        `view_key` is the view's start as an ISO datetime, or empty for the camera's own view. The
        first view starts at 0, and the last ends at infinity.
        """
        start_us = to_timestamp_us(parse_view_key(view_key), self.get_tzinfo()) if view_key else 0
        view_starts_us = [view.since_us for view in self.load_camera(camera_name).views]
        end_us = min(
            (since_us for since_us in view_starts_us if since_us > start_us), default=math.inf
        )
        return start_us if start_us > view_starts_us[0] else 0, end_us

    def list_view_frames(
        self, camera_name: str, view_key: str
    ) -> tuple[list[FrameRef], list[FrameRef]]:
        """Return an even sample of the frames in a view's period, and its labelled frames."""
        recording_cache = self.get_recording_cache(camera_name)
        start_us, end_us = self.get_view_bounds(camera_name, view_key)
        labelled_frames = recording_cache.find_frames(
            annotations.read_head_labels(self.get_labels_url(camera_name))
        )
        return recording_cache.sample_frames(start_us, end_us), [
            frame for frame in labelled_frames if start_us <= frame.timestamp_us < end_us
        ]

    @abstractmethod
    def load_state(self) -> EditorState:
        """Read the files and return everything that the page can edit."""

    @abstractmethod
    def load_camera(self, camera_name: str) -> Camera:
        """Return the current configuration of the camera named `camera_name`."""

    @abstractmethod
    def get_tzinfo(self) -> ZoneInfo:
        """Return the time zone in which local times are parsed and displayed."""

    @abstractmethod
    def get_labels_url(self, camera_name: str) -> str:
        """Return the URL of the CSV file for the camera's head labels, which may not exist yet."""

    @abstractmethod
    def format_next_command(self) -> str:
        """Return the shell command that the user should run after the set-up."""

    @abstractmethod
    def _save_changes(
        self, old_state: EditorState, new_state: EditorState, drawn_on: DrawnOn | None
    ) -> None:
        """Write what differs between the two states, or nothing if any of it is invalid."""


def parse_view_key(view_key: str) -> datetime:
    """Return the start of the dated view `view_key`, or raise InputError if it is malformed."""
    try:
        return datetime.fromisoformat(view_key)
    except ValueError:
        raise InputError(f"{view_key!r} is not a date and time") from None


class FootageEditSession(EditSession):
    """An edit session on one camera's `footage`, without a site file.

    It writes `<output_stem>.shapes.json` and `<output_stem>.labels.csv`. If `output_stem` is None,
    it is derived from the footage's name.
    """

    is_site = False

    def __init__(self, footage: Location, output_stem: Location | None, fps: float | None) -> None:
        super().__init__()
        self._footage_argument = str(footage)
        self._footage_location = CommandSettings(fps=fps).build_footage_location(footage)
        self._camera_name = derive_camera_name(footage)
        self._output_stem = files.resolve_url(output_stem or derive_camera_name(footage))
        self.url = f"{self._output_stem}.shapes.json"
        # These two calls report invalid files and unreadable footage before the page opens.
        self.load_state()
        self.get_recording_cache(self._camera_name).get_latest_frame()

    def load_state(self) -> EditorState:
        """Read the shapes and head labels, where they exist, as one camera with one view."""
        shapes = user_files.load_shapes(self.url) if files.stat_file(self.url) else Shapes()
        labels = annotations.read_head_labels(self.get_labels_url(self._camera_name))
        return {
            "cameras": {
                self._camera_name: {
                    "views": {"": annotations.serialise_shapes(shapes)},
                    "labels": labels,
                }
            }
        }

    def load_camera(self, camera_name: str) -> Camera:
        """Return the only camera, regardless of `camera_name`."""
        return Camera(self._camera_name, (self._footage_location,))

    def get_tzinfo(self) -> ZoneInfo:
        """Return UTC, since only a site file configures a time zone."""
        return ZoneInfo("UTC")

    def get_labels_url(self, camera_name: str) -> str:
        """Return the URL of `<output_stem>.labels.csv`, regardless of `camera_name`."""
        return f"{self._output_stem}.labels.csv"

    def format_next_command(self) -> str:
        """Return the `peoplecount calibrate` command line, with the labels and shapes saved."""
        arguments = ["peoplecount", "calibrate", self._footage_argument]
        arguments += (
            ["--fps", f"{self._footage_location.fps:g}"] if self._footage_location.fps else []
        )
        for option, url in (
            ("--labels", self.get_labels_url(self._camera_name)),
            ("--shapes", self.url),
        ):
            arguments += [option, url] if files.stat_file(url) else []
        return shlex.join([*arguments, "--out", f"{self._output_stem}.json"])

    def _save_changes(
        self, old_state: EditorState, new_state: EditorState, drawn_on: DrawnOn | None
    ) -> None:
        old_camera, new_camera = (
            state["cameras"][self._camera_name] for state in (old_state, new_state)
        )
        shapes = annotations.parse_view_shapes(new_camera["views"][""])
        added_heights = [
            height
            for height in new_camera["views"][""]["heights"]
            if height not in old_camera["views"][""]["heights"]
        ]
        if added_heights and shapes.size:
            Shapes(heights=added_heights).validate_heights(shapes.size)
        if new_camera["labels"] != old_camera["labels"]:
            annotations.write_head_labels(
                self.get_labels_url(self._camera_name), new_camera["labels"]
            )
        if new_camera["views"] != old_camera["views"] or not files.stat_file(self.url):
            user_files.save_json(self.url, shapes)
