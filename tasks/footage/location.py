"""The location of a camera's recordings, and the filter that excludes other cameras' files."""

import re
from dataclasses import dataclass
from datetime import datetime

from tasks.footage.layouts import LAYOUTS, Layout, PathMatch

# A channel number, or UniFi's device id, that a recorder appends to a camera's name.
_NAME_SUFFIX_PATTERN = re.compile(r"(_[a-z]*\d+| \(?[0-9a-f]{4}\)?)$")


@dataclass(frozen=True)
class FootageLocation:
    """A file or a directory tree of footage, with the settings for reading it."""

    url: str
    layout: Layout = LAYOUTS["generic"]
    camera: str = ""
    recorder_name: str | None = None
    """The recorder's name for the camera, or None if it is `camera`."""
    fps: float | None = None
    """The frame rate of recordings without timestamps."""
    start: datetime | None = None
    """The start time that the user gave, for a recording that has none of its own."""
    overrides_timestamps: bool = False
    """Whether `fps` also applies to recordings that have timestamps."""

    @property
    def name_in_paths(self) -> str:
        """The camera's name in the recorder's paths, in lower case."""
        return (self.recorder_name or self.camera).lower()

    @property
    def name_filter(self) -> str | None:
        """The name that separates this camera's files from others' here, or None if none does."""
        patterns = self.layout.patterns
        if patterns and all("{camera}" in pattern for pattern in patterns):
            return self.name_in_paths
        is_filtered = self.recorder_name and any("{name}" in pattern for pattern in patterns)
        return self.name_in_paths if is_filtered else None

    def has_name(self, name: str) -> bool:
        """Return whether `name_in_paths` is empty, or equals `name` apart from case."""
        return self.name_in_paths in ("", name.lower())

    def accepts_match(self, match: PathMatch) -> bool:
        """Return whether the path that gave `match` belongs to this camera.

        A `{name}` field is compared only if `recorder_name` is set, and may have a channel suffix.
        A path that names no camera is accepted.
        """
        if match.optional_camera_name and self.recorder_name:
            return self.has_name(match.optional_camera_name) or self.has_name(
                _NAME_SUFFIX_PATTERN.sub("", match.optional_camera_name)
            )
        return not match.camera_name or self.has_name(match.camera_name)
