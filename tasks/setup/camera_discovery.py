"""Discovery of the cameras in a recorder's directory, by matching every known layout."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

from countcore.errors import InputError
from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks import files
from tasks.config.camera import derive_camera_name
from tasks.footage import layouts
from tasks.footage.layouts import LAYOUTS
from tasks.footage.listing import describe_missing_footage, list_footage
from tasks.footage.location import FootageLocation
from tasks.footage.recording import Recording, probe_recording
from tasks.setup.frames import RecordingCache
from tasks.setup.merge import EditorState

_GENERIC_LAYOUT = "generic"
# Files whose path has no start time are probed for one. A recorder's paths nearly always have it.
_MAX_PROBED_FILES = 30
_MAX_DISPLAYED_MESSAGES = 50

RecordingGroups = dict[tuple[str, str, str], list[Recording]]
"""Recordings by directory URL, layout name and the recorder's name for the camera."""


@dataclass(frozen=True)
class DiscoveredCamera:
    """A camera that can be added to the site file, with a proposed name and its recordings."""

    name: str
    camera_keys: EditorState
    """The keys for the camera's table in the site file."""
    recording_cache: RecordingCache


@dataclass(frozen=True)
class DiscoveryResult:
    """The cameras in a directory, and the files that could not be assigned to any."""

    cameras: list[DiscoveredCamera]
    skipped_file_messages: list[str]
    """The path and the reason for each file or directory that was skipped."""

    def to_json_dict(self) -> EditorState:
        """Return a summary of each camera, and the first skipped files, for the set-up page."""
        cameras = [
            {"name": camera.name, "keys": camera.camera_keys}
            | camera.recording_cache.summarise_recordings()
            for camera in self.cameras
        ]
        return {
            "cameras": cameras,
            "unplaced": self.skipped_file_messages[:_MAX_DISPLAYED_MESSAGES],
            "unplaced_count": len(self.skipped_file_messages),
        }


def discover_cameras(url: str, tzinfo: ZoneInfo) -> DiscoveryResult:
    """List the recordings below `url` and group them into cameras, sorted by name.

    `tzinfo` applies to local times in paths. Raise InputError if there is no recording.
    """
    listing = list_footage(FootageLocation(url), tzinfo)
    if listing is None or not listing.recordings:
        raise InputError(describe_missing_footage(url))
    groups: RecordingGroups = defaultdict(list)
    skipped_file_messages = [*listing.errors, *listing.skipped_file_messages]
    undated_count = 0
    for recording, starts_us in listing.recordings:
        layout_name, match, pattern_depth = _detect_layout(recording, tzinfo)
        starts_us = match.candidate_starts_us if match else starts_us
        if match and match.day:  # the path has only a date, so the mtime is more precise
            starts_us = (round(recording.mtime_seconds * MICROSECONDS_PER_SECOND),)
        if not starts_us and (undated_count := undated_count + 1) <= _MAX_PROBED_FILES:
            starts_us = tuple(filter(None, [probe_recording(recording).creation_time_us]))
        if starts_us:
            recorder_name = (match and (match.camera_name or match.optional_camera_name)) or ""
            directory = _get_camera_directory(recording.url, url, pattern_depth)
            groups[directory, layout_name, recorder_name].append(
                replace(recording, start=starts_us[0])
            )
        else:
            skipped_file_messages.append(
                f"{recording.source}: its path does not tell when it starts"
            )
    groups = _merge_nested_groups(groups)
    cameras = [
        _build_camera(
            key, recordings, len([other for other in groups if other[0] == key[0]]), tzinfo
        )
        for key, recordings in groups.items()
    ]
    return DiscoveryResult(sorted(cameras, key=lambda camera: camera.name), skipped_file_messages)


def _detect_layout(
    recording: Recording, tzinfo: ZoneInfo
) -> tuple[str, layouts.PathMatch | None, int]:
    """Return the first layout that matches `recording`, the match, and its pattern's depth.

    The depth is the number of directories in the pattern. The fallback is the generic layout.
    """
    if recording.is_image_sequence:
        return _GENERIC_LAYOUT, None, 0
    for layout_name, layout in LAYOUTS.items():
        for pattern in layout.patterns:
            if match := layouts.match_layout(
                replace(layout, patterns=(pattern,)), recording.url, tzinfo
            ):
                return layout_name, match, pattern.count("/")
    return _GENERIC_LAYOUT, None, 0


def _get_camera_directory(recording_url: str, root_url: str, pattern_depth: int) -> str:
    """Return the footage directory for `recording_url`, which is `root_url` or below it.

    It is above the `pattern_depth` directories of the layout, and above any named for a date.
    """
    directory = recording_url.rsplit("/", pattern_depth + 1)[0]
    while len(directory) > len(root_url) and re.fullmatch(
        r"[-_. \dT]{2,}", directory.rpartition("/")[2]
    ):
        directory = files.get_parent_url(directory)
    return max(directory, root_url, key=len)


def _merge_nested_groups(groups: RecordingGroups) -> RecordingGroups:
    """Merge each generic-layout group into the outermost such group whose directory contains it.

    Counting lists a directory recursively, so it would treat them as one camera too.
    """
    generic_keys = sorted(
        (key for key in groups if key[1] == _GENERIC_LAYOUT), key=lambda key: len(key[0])
    )
    merged_groups: RecordingGroups = defaultdict(list)
    for key, recordings in groups.items():
        enclosing_keys = (
            generic_key
            for generic_key in generic_keys
            if key[1] == _GENERIC_LAYOUT and f"{key[0]}/".startswith(f"{generic_key[0]}/")
        )
        merged_groups[next(enclosing_keys, key)] += recordings
    return merged_groups


def _build_camera(
    group_key: tuple[str, str, str],
    recordings: list[Recording],
    directory_camera_count: int,
    tzinfo: ZoneInfo,
) -> DiscoveredCamera:
    """Return the camera for one group, whose directory holds `directory_camera_count` cameras."""
    directory, layout_name, recorder_name = group_key
    # The placeholder name "a" tests whether the layout always filters by camera name.
    needs_recorder_name = bool(recorder_name) and (
        directory_camera_count > 1
        or bool(FootageLocation(directory, LAYOUTS[layout_name], "a").name_filter)
    )
    has_letters = re.search(r"[^\W\d_]", recorder_name)
    # `derive_camera_name` strips one file extension, so a dummy one protects a name with a dot.
    name = derive_camera_name(
        f"{recorder_name}.mp4"
        if has_letters
        else f"{directory}-{recorder_name}.mp4"
        if needs_recorder_name
        else directory
    )
    camera_keys = {"footage": directory} | (
        {"layout": layout_name} if layout_name != _GENERIC_LAYOUT else {}
    )
    recording_cache = RecordingCache([FootageLocation(directory)], tzinfo)
    recording_cache.recordings_by_source = {
        recording.source: recording
        for recording in sorted(recordings, key=lambda recording: recording.start_or_zero)
    }
    return DiscoveredCamera(
        name,
        camera_keys | ({"recorder_name": recorder_name} if needs_recorder_name else {}),
        recording_cache,
    )
