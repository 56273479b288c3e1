"""Listing the recordings in a footage location, without opening any."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from zoneinfo import ZoneInfo

from countcore.time_units import HOUR_US, MICROSECONDS_PER_SECOND
from tasks import files
from tasks.files import FileEntry
from tasks.footage import directory_filter, images, layouts
from tasks.footage.container import FRAGMENT_EXTENSION, INIT_SEGMENT_NAME, UNSUPPORTED_EXTENSIONS
from tasks.footage.layouts import PathMatch
from tasks.footage.location import FootageLocation
from tasks.footage.recording import Recording
from tasks.timestamps import DateRange, get_day_bounds

ListedRecording = tuple[Recording, tuple[int, ...]]
"""A recording, and the candidate start timestamps from its path, in microseconds."""

_VIDEO_NAME_PATTERN = re.compile(
    r"[^.].*\.(mp4|m4[vs]|mov|qt|mkv|webm|avi|m?ts|m2ts|mpe?g|ps|vob|dav|flv|f4v|asf|wmv|3g[p2]"
    r"|h?26[45]|hevc|mjpe?g)",
    re.IGNORECASE,
)
_NON_VIDEO_NAME_PATTERN = re.compile(
    r"\..*|.*(\.(jpe?g|png|webp|gif|db|sqlite3?|idx|log|txt|xml|json|csv|parquet|pdf|html|xlsx|wav"
    r"|mp3|exe|dll|tmp|part)|_|-wal)",
    re.IGNORECASE,
)
# A smaller file with an unknown extension is unlikely to be footage, so it is not reported.
_MIN_VIDEO_BYTES = 2**20
_MAX_DIRECTORY_DEPTH = 16
# Ambiguous digits of at least this value are a Unix time, and smaller ones a time of day.
_MIN_EPOCH_VALUE = 10**9
# Only a main stream and a sub-stream share a start time.
_MAX_FILES_PER_START = 2


@dataclass
class FootageListing:
    """The recordings in one footage location, with messages about what was left out."""

    recordings: list[ListedRecording] = field(default_factory=list)
    """The recordings, which are not yet probed."""
    skipped_file_messages: list[str] = field(default_factory=list)
    """A message for each skipped file that may be footage, with the cause."""
    errors: list[str] = field(default_factory=list)
    """A message for each unreadable directory, non-UTF-8 name or unmatched camera name."""


def list_footage(
    location: FootageLocation, tzinfo: ZoneInfo, period: DateRange | None = None
) -> FootageListing | None:
    """List the camera's recordings in `location`, or return None if `location` does not exist.

    Local times in paths are in `tzinfo`. With `period`, directories named for other dates may be
    skipped, but the recordings are not otherwise filtered by date.
    """
    root = files.stat_file(location.url)
    listing = FootageListing()
    if root is None:
        return None
    videos, image_groups = (
        _walk_directory(root, location, period, listing) if root.is_directory else ([root], [])
    )
    matches = _match_paths(videos, location, tzinfo)
    if not location.recorder_name and (camera_names := _find_concurrent_cameras(matches)):
        location = replace(location, recorder_name=location.camera)
        if not any(match and location.accepts_match(match) for match in matches):
            names_text = ", ".join(camera_names[:10])
            listing.errors.append(f"{location.url} has the cameras {names_text}: set recorder_name")
    for entry, match in zip(videos, matches, strict=True):
        if entry.url != entry.url.encode(errors="replace").decode():
            listing.errors.append(f"{entry.url!a}: its name is not UTF-8, so rename it")
        elif not match and location.layout.patterns:
            listing.skipped_file_messages.append(f"{entry.url} matches no layout")
        elif not match or location.accepts_match(match):
            recording = _build_recording(entry, location)
            if match and match.day:
                # A modification time outside the path's day is that of a later copy.
                day_start_us, day_end_us = get_day_bounds(match.day, tzinfo)
                mtime_us = entry.mtime_seconds * MICROSECONDS_PER_SECOND
                is_original = day_start_us <= mtime_us < day_end_us + HOUR_US
                recording = replace(recording, is_mtime_end_time=is_original)
            listing.recordings.append((recording, match.candidate_starts_us if match else ()))
    for image_group in image_groups:
        listing.recordings += _iter_image_recordings(image_group, location, tzinfo)
    return listing


def describe_missing_footage(url: str) -> str:
    """Return a message that says why `url` gave no recordings: it is missing, or has none."""
    entry = files.stat_file(url)
    return (
        f"{url} holds no video and no numbered images"
        if entry
        else f"{url}: no such file or directory"
    )


def _walk_directory(
    directory: FileEntry,
    location: FootageLocation,
    period: DateRange | None,
    listing: FootageListing,
) -> tuple[list[FileEntry], list[list[FileEntry]]]:
    """Return the videos below `directory`, and the other files grouped by their directory.

    The groups are omitted if there is any video, so that thumbnails are not taken for footage.
    Skipped files and local directories that cannot be listed are reported in `listing`.
    """
    try:
        entries = files.list_directory(directory.url)
    except OSError as error:
        if files.is_remote(directory.url):
            raise
        listing.errors.append(f"{directory.url}: {error.strerror}")
        return [], []
    videos, other_files = _partition_videos([entry for entry in entries if not entry.is_directory])
    listing.skipped_file_messages += [
        f"{entry.url} has no known video extension"
        for entry in other_files
        if entry.size_bytes >= _MIN_VIDEO_BYTES
        and not _NON_VIDEO_NAME_PATTERN.fullmatch(entry.name)
    ]
    image_groups = [other_files]
    if directory.url.removeprefix(location.url).count("/") < _MAX_DIRECTORY_DEPTH:
        for subdirectory in directory_filter.filter_directories(
            (entry for entry in entries if entry.is_directory), location, period
        ):
            nested_videos, nested_groups = _walk_directory(subdirectory, location, period, listing)
            videos += nested_videos
            image_groups += nested_groups
    return videos, [] if videos else image_groups


def _partition_videos(entries: Sequence[FileEntry]) -> tuple[list[FileEntry], list[FileEntry]]:
    """Split one directory's `entries` into videos and other files.

    A file in an unsupported format counts as a video, unless a converted copy has the same stem.
    Such an original is in neither list, and nor is the initialisation segment of MP4 fragments.
    """
    videos = [entry for entry in entries if _VIDEO_NAME_PATTERN.fullmatch(entry.name)]
    if any(video.name.endswith(FRAGMENT_EXTENSION) for video in videos):
        videos = [video for video in videos if video.name != INIT_SEGMENT_NAME]
    video_stems = {video.name.rpartition(".")[0] for video in videos}
    other_files = []
    for entry in (entry for entry in entries if not _VIDEO_NAME_PATTERN.fullmatch(entry.name)):
        stem, _, extension = entry.name.rpartition(".")
        if extension.lower() not in UNSUPPORTED_EXTENSIONS or stem.startswith("."):
            other_files.append(entry)
        elif stem not in video_stems:
            videos.append(entry)
    return videos, other_files


def _get_source_name(url: str, location: FootageLocation) -> str:
    """Return `url` relative to `location`, or its base name if it is `location` itself."""
    return url.removeprefix(location.url + "/") if url != location.url else url.rpartition("/")[2]


def _build_recording(entry: FileEntry, location: FootageLocation) -> Recording:
    return Recording(
        _get_source_name(entry.url, location),
        entry.url,
        entry.size_bytes,
        entry.mtime_seconds,
        entry.is_directory,
        location.fps,
        overrides_timestamps=location.overrides_timestamps,
    )


def _match_paths(
    entries: Sequence[FileEntry], location: FootageLocation, tzinfo: ZoneInfo
) -> list[PathMatch | None]:
    """Return the layout's match for each of `entries`, or None where its path gives no date.

    Ambiguous digits are rejected if they count from 1, or if many files share one Unix time.
    """
    matches = [
        layouts.match_layout(
            location.layout, entry.url, tzinfo, _get_source_name(entry.url, location)
        )
        for entry in entries
    ]
    file_counts = Counter(
        match.ambiguous_digits for match in matches if match and match.ambiguous_digits
    )
    time_of_day_values = [int(digits) for digits in file_counts if int(digits) < _MIN_EPOCH_VALUE]
    is_counter = 1 in time_of_day_values and max(time_of_day_values) < 60

    def is_id(digits: str) -> bool:
        return (
            file_counts[digits] > _MAX_FILES_PER_START
            if int(digits) >= _MIN_EPOCH_VALUE
            else is_counter
        )

    return [
        None if match and match.ambiguous_digits and is_id(match.ambiguous_digits) else match
        for match in matches
    ]


def _find_concurrent_cameras(matches: Sequence[PathMatch | None]) -> list[str]:
    """Return the sorted, lower-case `{name}` values that record in the same hour or day as another.

    A single overlap gives none, because the two names of a renamed camera can share one hour.
    """
    names_by_period = defaultdict(set)
    for match in matches:
        if match and match.optional_camera_name:
            names_by_period[match.day or match.candidate_starts_us[0] // HOUR_US].add(
                match.optional_camera_name.lower()
            )
    overlaps = [names for names in names_by_period.values() if len(names) > 1]
    return sorted(set().union(*overlaps)) if len(overlaps) > 1 else []


def _iter_image_recordings(
    entries: Sequence[FileEntry], location: FootageLocation, tzinfo: ZoneInfo
) -> Iterator[ListedRecording]:
    """Yield recordings from one directory's `entries`: timestamped stills, or numbered frames.

    Numbered frames are the fallback, which only the generic layout has, and form one recording.
    """
    patterns = location.layout.patterns
    sequence = images.find_longest_image_sequence(entries)
    if not sequence or not all(map(images.IMAGE_NAME_PATTERN.fullmatch, patterns)):
        return
    directory = _merge_entries(files.get_parent_url(sequence[0].url), sequence)
    (directory_match,) = _match_paths([directory], location, tzinfo) if not patterns else (None,)
    is_timed_by_fps = location.overrides_timestamps or (location.fps and directory_match)
    still_recordings = (
        [] if is_timed_by_fps else list(_iter_still_recordings(entries, location, tzinfo))
    )
    yield from still_recordings
    if not still_recordings and not patterns:
        yield (
            _build_recording(directory, location),
            directory_match.candidate_starts_us if directory_match else (),
        )


def _iter_still_recordings(
    entries: Sequence[FileEntry], location: FootageLocation, tzinfo: ZoneInfo
) -> Iterator[ListedRecording]:
    """Yield a recording for each hour of each sequence in `entries` whose names all give times.

    Each is named after its first still, because recorders delete old stills as they add new ones.
    A step back in time also starts a new recording.
    """
    for sequence in images.group_image_sequences(entries):
        if not _match_paths(sequence[:1], location, tzinfo)[0]:
            continue
        matches = _match_paths(sequence, location, tzinfo)
        timed_matches = [
            match
            for match in matches
            if match and match.candidate_starts_us and location.accepts_match(match)
        ]
        if (
            len(timed_matches) < len(sequence)
            or len({match.candidate_starts_us for match in timed_matches}) < 2
        ):
            continue
        timestamps_us = [match.candidate_starts_us[0] for match in timed_matches]
        start = 0
        for end in range(1, len(sequence) + 1):
            is_run_end = end == len(sequence) or timestamps_us[end] < timestamps_us[end - 1]
            if is_run_end or timestamps_us[end] // HOUR_US != timestamps_us[start] // HOUR_US:
                offsets_us = tuple(
                    timestamp_us - timestamps_us[start] for timestamp_us in timestamps_us[start:end]
                )
                recording = _build_recording(
                    _merge_entries(sequence[start].url, sequence[start:end]), location
                )
                yield (
                    replace(recording, image_offsets_us=offsets_us),
                    timed_matches[start].candidate_starts_us,
                )
                start = end


def _merge_entries(url: str, entries: Sequence[FileEntry]) -> FileEntry:
    """Return a directory entry at `url` with the total size and latest mtime of `entries`."""
    return FileEntry(
        url,
        sum(entry.size_bytes for entry in entries),
        max(entry.mtime_seconds for entry in entries),
        is_directory=True,
    )
