"""Assigning each recording a source name that is unique within its camera."""

from collections.abc import Sequence
from dataclasses import replace

from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.footage.recording import Recording
from tasks.pipeline.discovery.identity import RecordingMatch, get_content_key
from tasks.store.manifest import RecordingSnapshot

_KnownRecording = Recording | RecordingSnapshot


def assign_source_names(
    matches: Sequence[RecordingMatch],
    snapshots: Sequence[RecordingSnapshot],
    catalog: Sequence[Recording],
) -> list[RecordingMatch]:
    """Return `matches` with unique source names and without duplicates, sorted by start.

    A recording keeps its source from `snapshots` or `catalog`, matched by content or else by URL.
    A new recording whose name is in use is prefixed with its parent directories. Different footage
    at a known URL, as on a reused memory card, gets an `@` suffix.
    """
    known_recordings: list[_KnownRecording] = [*snapshots, *catalog]
    known_by_source = {recording.source: recording for recording in known_recordings}
    known_by_url = {
        recording.url: recording
        for recording in sorted(
            known_by_source.values(), key=lambda recording: recording.mtime_seconds
        )
    }
    known_by_duplicate_key = {
        _get_duplicate_key(recording): recording
        for recording in known_by_source.values()
        if recording.id
    }
    published_sources = {snapshot.source for snapshot in snapshots}
    released_sources = {
        match.snapshot.source for match in matches if match.snapshot and match.has_moved
    }
    match_by_source: dict[str, RecordingMatch] = {}
    seen_keys = set()

    def choose_source(match: RecordingMatch) -> str:
        recording, snapshot = match.recording, match.snapshot
        if snapshot and (
            snapshot.url == recording.url or (not match.has_moved and recording.start is None)
        ):
            return snapshot.source
        if duplicate := known_by_duplicate_key.get(_get_duplicate_key(recording)):
            return duplicate.source
        if previous := known_by_url.get(recording.url):
            is_different = _is_different_footage(
                recording, previous, previous.source in published_sources
            )
            return (
                _format_suffixed_source(recording)
                if is_different and previous.source not in released_sources
                else previous.source
            )
        source = recording.source
        directories = recording.url.removesuffix(recording.source).split("/")
        while directories and (
            source in match_by_source
            or _is_source_reserved(source, known_by_source, released_sources)
        ):
            source = f"{directory}/{source}" if (directory := directories.pop()) else source
        return source

    # The first of two duplicates is kept: a moved recording, or else the one at a known URL.
    for match in sorted(
        matches, key=lambda match: (not match.has_moved, match.recording.url not in known_by_url)
    ):
        source = choose_source(match)
        is_duplicate = _get_duplicate_key(match.recording) in seen_keys or (
            source in match_by_source and match.recording.start is None
        )
        if match.recording.failure_message or not is_duplicate:
            source = (
                _format_suffixed_source(match.recording) if source in match_by_source else source
            )
            named_recording = (
                match.recording
                if source == match.recording.source
                else replace(match.recording, source=source)
            )
            match_by_source[source] = RecordingMatch(named_recording, match.snapshot)
            seen_keys.add(_get_duplicate_key(named_recording))
    return sorted(
        match_by_source.values(),
        key=lambda match: (match.recording.start_or_zero, match.recording.source),
    )


def _get_duplicate_key(recording: _KnownRecording) -> tuple[str, int | None]:
    """Return the key that is equal for duplicates: a content identifier and the start.

    A remuxed copy of a dated recording has another key, since overlap resolution hides it later.
    """
    return recording.id if recording.start else get_content_key(recording), recording.start


def _is_source_reserved(
    source: str, known_by_source: dict[str, _KnownRecording], released_sources: set[str]
) -> bool:
    """Return whether a known recording holds `source`. One that was never readable does not."""
    return (
        source in known_by_source
        and bool(known_by_source[source].id)
        and source not in released_sources
    )


def _is_different_footage(
    recording: Recording, previous: _KnownRecording, is_published: bool
) -> bool:
    """Return whether `recording` is other footage than `previous`, which had the same URL.

    Changed content is other footage if the two do not overlap in time or, where either is undated,
    if `previous` is published.
    """
    if recording.failure_message or not previous.id or recording.id == previous.id:
        return False
    if recording.start is None or previous.start is None:
        return is_published
    return recording.start > previous.start + previous.duration_us or previous.start > recording.end


def _format_suffixed_source(recording: Recording) -> str:
    """Return `SOURCE@START_SECONDS`, or `SOURCE@ID_PREFIX` if `recording` is undated."""
    suffix = (
        recording.id[:6] if recording.start is None else recording.start // MICROSECONDS_PER_SECOND
    )
    return f"{recording.source}@{suffix}"
