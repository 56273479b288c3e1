"""Scanning a camera's footage: list it, probe new files, and match them with counted recordings."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from countcore.errors import InputError
from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.footage import index
from tasks.footage.listing import ListedRecording
from tasks.footage.recording import Recording
from tasks.footage.start_times import (
    assign_start_times,
    exclude_sub_streams,
    find_overlapped_recordings,
    find_sub_streams,
)
from tasks.formatting import format_truncated_list
from tasks.pipeline.discovery.aspect_ratio import correct_aspect_ratios
from tasks.pipeline.discovery.identity import RecordingMatch, match_recordings
from tasks.pipeline.discovery.listing import find_unfinished_recordings, list_camera_footage
from tasks.pipeline.discovery.misdated import report_misdated_recordings
from tasks.pipeline.discovery.naming import assign_source_names
from tasks.pipeline.discovery.probing import probe_recordings
from tasks.pipeline.result import StageResult, summarise_messages
from tasks.store.catalog import read_catalog
from tasks.store.manifest import Manifest, RecordingSnapshot
from tasks.store.manifest_loading import list_published_days, load_manifests
from tasks.store.store import CameraStore
from tasks.timestamps import (
    UNDATED,
    DateRange,
    expand_days,
    iter_days,
    list_days_in_interval,
    to_local_date,
    to_timestamp_us,
)

MAX_MOVE_DAYS = 31
"""The distance from a scanned period within which a counted recording is recognised as moved."""


log = logging.getLogger("peoplecount")


@dataclass(frozen=True)
class FootageScan:
    """The recordings found for a camera, and the state of the store at the time of the scan."""

    matches: list[RecordingMatch]
    """A match for each recording that was found, including those that failed."""
    days: list[date]
    """The days of the period or, without a period, the days that the footage overlaps."""
    manifests: dict[date, Manifest]
    """The manifests of `days`, and of any other days that were searched for matches."""
    catalog: list[Recording]
    """The catalog rows of the days on which the listed files may have been seen."""
    result: StageResult
    is_complete: bool
    """Whether every footage location could be listed."""
    path_starts_us: list[int]
    """The starts parsed from paths, including those of listed recordings outside the period."""
    first_unfinished_start_us: int | None
    """The earliest start in the path of a file that is still being written, or None."""

    @cached_property
    def recordings(self) -> list[Recording]:
        """The recordings that were found, excluding sub streams."""
        return exclude_sub_streams([match.recording for match in self.matches])

    @property
    def moves(self) -> list[RecordingMatch]:
        """The matches whose recording was counted with another start time or frame rate."""
        return [match for match in self.matches if match.has_moved]

    @property
    def uncatalogued_recordings(self) -> list[Recording]:
        """The recordings that are missing from the catalog or differ from their catalog row."""
        catalog_rows = set(self.catalog)
        return [match.recording for match in self.matches if match.recording not in catalog_rows]

    @property
    def stale_catalog_keys(self) -> list[tuple[str, int | None]]:
        """The (source, start) keys of the catalog rows whose recordings have moved in time."""
        current_starts_us = {
            (match.recording.source, match.recording.url): match.recording.start
            for match in self.matches
        }
        stale_rows = [
            row
            for row in self.catalog
            if current_starts_us.get((row.source, row.url), row.start) != row.start
        ]
        moved_keys = [
            (match.snapshot.source, match.snapshot.start) for match in self.moves if match.snapshot
        ]
        return [*((row.source, row.start) for row in stale_rows), *moved_keys]


def scan_footage(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    period: DateRange | None,
    *,
    retime: bool,
) -> FootageScan:
    """List, probe and match `camera`'s footage in `period`, or all of it if None. Write nothing.

    Only new or changed files are probed. An unmodified counted file keeps its `fps` unless `retime`
    is true. Files of a live camera that are still being written are excluded.
    """
    listing = list_camera_footage(camera, store.tzinfo, period)
    candidate_days = _find_candidate_days(store, listing.period_recordings, period)
    catalog = read_catalog(store, candidate_days)
    manifests = load_manifests(store, candidate_days)
    listed_recordings = _restore_counted_fps(
        listing.period_recordings, _collect_snapshots(manifests.values()), retime
    )
    catalogued_recordings, changed_recordings = compare_with_catalog(listed_recordings, catalog)
    log.info(
        "%s: %d recordings, of which %d are new or changed",
        store.name,
        len(listed_recordings),
        len(changed_recordings),
    )
    probed_recordings = _probe_listed_recordings(executor, changed_recordings)
    unfinished_by_url = (
        {recording.url: recording for recording in find_unfinished_recordings(probed_recordings)}
        if camera.is_live
        else {}
    )
    listed_recordings = [
        *catalogued_recordings,
        *(probed for probed in probed_recordings if probed[0].url not in unfinished_by_url),
    ]
    configured_start_by_url = _resolve_configured_start(store, camera, listed_recordings)
    urls_with_explicit_start = {
        recording.url for recording, starts_us in listed_recordings if starts_us
    } | set(configured_start_by_url)
    recordings = correct_aspect_ratios(
        store, executor, camera, _resolve_start_times(listed_recordings, configured_start_by_url)
    )

    # An uncounted recording may have been counted on another day, so the search is widened.
    counted_keys = {
        (snapshot.id, snapshot.start) for snapshot in _collect_snapshots(manifests.values())
    }
    uncounted_recordings = [
        recording
        for recording in recordings
        if recording.id and (recording.id, recording.start) not in counted_keys
    ]
    if uncounted_recordings and period:
        modification_days = {
            to_local_date(round(recording.mtime_seconds * MICROSECONDS_PER_SECOND), store.tzinfo)
            for recording in uncounted_recordings
        }
        nearby_days = expand_days(iter_days(*period), MAX_MOVE_DAYS)
        search_days = nearby_days | expand_days(modification_days)
        manifests |= load_manifests(
            store, search_days.intersection(list_published_days(store)) - set(manifests)
        )
    snapshots = _collect_snapshots(manifests.values())
    matches = assign_source_names(
        match_recordings(recordings, urls_with_explicit_start, snapshots), snapshots, catalog
    )

    named_recordings = [match.recording for match in matches]
    recorded_days = {
        day
        for recording in named_recordings
        for day in list_days_in_interval(recording.start, recording.end, store.tzinfo)
    }
    days = list(iter_days(*period)) if period else sorted(recorded_days)
    manifests |= load_manifests(store, set(days) - set(manifests))
    unfinished_messages = [
        f"{recording.source} is still being written" for recording in unfinished_by_url.values()
    ]
    notes = summarise_messages(listing.skipped_file_messages, "files are skipped")
    notes += summarise_messages(unfinished_messages, "recordings wait for the next run")
    if camera.footage_locations[0].start and listed_recordings and not configured_start_by_url:
        notes.append("--start was not used: the footage has a start time in its path or container")
    result = StageResult(listing.problems, notes) + _report_excluded_recordings(
        named_recordings, period
    )
    if period:
        result += report_misdated_recordings(store, listing.all_recordings, period)
    return FootageScan(
        matches,
        days,
        manifests,
        catalog,
        result,
        listing.is_complete,
        path_starts_us=[starts_us[0] for _, starts_us in listing.all_recordings if starts_us],
        first_unfinished_start_us=min(
            (
                starts_us[0]
                for recording, starts_us in probed_recordings
                if starts_us and recording.url in unfinished_by_url
            ),
            default=None,
        ),
    )


def compare_with_catalog(
    listed_recordings: Sequence[ListedRecording], catalog: Sequence[Recording]
) -> tuple[list[ListedRecording], list[ListedRecording]]:
    """Split `listed_recordings` into the unchanged, as their `catalog` rows, and those to probe.

    A mirrored copy of an unchanged recording is in neither list, so it is not probed on every run.
    """
    row_by_file_key = {(row.url, row.size_bytes, row.mtime_seconds): row for row in catalog}
    catalogued_recordings = []
    changed_recordings = []
    for recording, starts_us in listed_recordings:
        row = row_by_file_key.get((recording.url, recording.size_bytes, recording.mtime_seconds))
        if (
            row
            and row.indexer_version == index.INDEXER_VERSION
            and (recording.fps is None or _has_same_fps(row, recording))
        ):
            catalogued_recordings.append((row, starts_us))
        else:
            changed_recordings.append((recording, starts_us))
    mirror_keys = {
        (row.source, row.size_bytes, starts_us)
        for row, starts_us in catalogued_recordings
        if starts_us and not row.failure_message
    }
    return catalogued_recordings, [
        (recording, starts_us)
        for recording, starts_us in changed_recordings
        if (recording.source, recording.size_bytes, starts_us) not in mirror_keys
    ]


def _has_same_fps(stored: Recording | RecordingSnapshot, listed: Recording) -> bool:
    return (stored.fps, stored.overrides_timestamps) == (listed.fps, listed.overrides_timestamps)


def _find_candidate_days(
    store: CameraStore, listed_recordings: Sequence[ListedRecording], period: DateRange | None
) -> set[date]:
    """Return the days on which `listed_recordings` may have been catalogued or counted."""
    if period and all(starts_us for _, starts_us in listed_recordings):
        return expand_days([*iter_days(*period), UNDATED])
    return {*store.list_days("recordings"), *list_published_days(store)}


def _collect_snapshots(manifests: Iterable[Manifest]) -> list[RecordingSnapshot]:
    """Return each counted recording once, even if it crosses midnight into a second manifest."""
    snapshots = (snapshot for manifest in manifests for snapshot in manifest.recordings)
    return list({(snapshot.source, snapshot.start): snapshot for snapshot in snapshots}.values())


def _restore_counted_fps(
    listed_recordings: list[ListedRecording], snapshots: list[RecordingSnapshot], retime: bool
) -> list[ListedRecording]:
    """Return `listed_recordings` with the frame rates at which `snapshots` were counted.

    A configured `fps` takes precedence only if `retime` is true or the file has been modified.
    """
    snapshot_by_url = {snapshot.url: snapshot for snapshot in snapshots}

    def restore_fps(recording: Recording) -> Recording:
        snapshot = snapshot_by_url.get(recording.url)
        if snapshot is None or _has_same_fps(snapshot, recording):
            return recording
        should_restore = recording.fps is None or (
            not retime and snapshot.mtime_seconds == recording.mtime_seconds
        )
        restored_recording = replace(
            recording, fps=snapshot.fps, overrides_timestamps=snapshot.overrides_timestamps
        )
        return restored_recording if should_restore else recording

    return [(restore_fps(recording), starts_us) for recording, starts_us in listed_recordings]


def _probe_listed_recordings(
    executor: Executor, listed_recordings: Sequence[ListedRecording]
) -> list[ListedRecording]:
    """Probe `listed_recordings`, keeping the start times that their paths give."""
    recordings = probe_recordings(executor, [recording for recording, _ in listed_recordings])
    return list(zip(recordings, (starts_us for _, starts_us in listed_recordings), strict=True))


def _resolve_configured_start(
    store: CameraStore, camera: Camera, listed_recordings: list[ListedRecording]
) -> dict[str, int]:
    """Return `--start` in microseconds, keyed by the URL of the one undated recording, if any.

    Raise InputError if `--start` is given and several readable recordings are undated.
    """
    configured_start = camera.footage_locations[0].start
    if configured_start is None:
        return {}
    undated_recordings = [
        recording
        for recording, starts_us in listed_recordings
        if not (starts_us or recording.creation_time_us or recording.failure_message)
    ]
    if len(undated_recordings) > 1:
        raise InputError(
            f"--start is for one recording, and {len(undated_recordings)} have no time of their own"
        )
    return {
        recording.url: to_timestamp_us(configured_start, store.tzinfo)
        for recording in undated_recordings
    }


def _resolve_start_times(
    listed_recordings: list[ListedRecording], configured_start_by_url: dict[str, int]
) -> list[Recording]:
    """Set each start from the first available of: path, container, `--start`, an earlier run."""

    def get_candidate_starts(
        recording: Recording, path_starts_us: tuple[int, ...]
    ) -> tuple[int, ...]:
        fallbacks_us = (
            recording.creation_time_us,
            configured_start_by_url.get(recording.url),
            recording.start,
        )
        return (
            path_starts_us
            or tuple(start_us for start_us in fallbacks_us if start_us is not None)[:1]
        )

    return assign_start_times(
        (recording, get_candidate_starts(recording, starts_us))
        for recording, starts_us in listed_recordings
    )


def _report_excluded_recordings(
    recordings: Sequence[Recording], period: DateRange | None
) -> StageResult:
    """Return notes on sub streams and overlaps and, with a `period`, problems for undated files."""
    notes = []
    problems = []
    if sub_streams := find_sub_streams(recordings):
        notes.append(
            "a sub stream is skipped, since recordings of higher resolution cover its time: "
            f"{format_truncated_list([recording.source for recording in sub_streams])}. "
            "If it shows another camera, count it separately."
        )
    if overlapped_recordings := find_overlapped_recordings(exclude_sub_streams(recordings)):
        notes.append(
            f"{len(overlapped_recordings)} recordings, such as {overlapped_recordings[0].source}, "
            "mostly overlap others, and overlapping time is counted once. If they show other "
            "cameras, count them separately."
        )
    if period:  # Undated footage cannot be assigned to any day of a period.
        undated_message = "neither its path nor its container tells when it starts; see `layout`"
        problems = [
            f"{recording.source}: {recording.failure_message or undated_message}"
            for recording in recordings
            if recording.start is None
        ]
    return StageResult(summarise_messages(problems, "recordings have no time"), notes)
