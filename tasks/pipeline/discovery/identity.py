"""Recognising counted recordings after renaming, copying, remuxing, truncation or growth."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

from tasks import files
from tasks.footage.recording import Recording
from tasks.store.manifest import RecordingSnapshot


@dataclass(frozen=True)
class RecordingMatch:
    """A listed recording, and the counted recording of which it is a version."""

    recording: Recording
    snapshot: RecordingSnapshot | None = None
    """The recording as it was counted, or None if it matches no counted recording."""

    @property
    def is_retimed(self) -> bool:
        """Whether the same file now has another frame rate, which invalidates its rows."""
        recording, snapshot = self.recording, self.snapshot
        if snapshot is None or (
            (recording.url, recording.frame_count) != (snapshot.url, snapshot.frame_count)
        ):
            return False
        has_other_rate = (recording.fps, recording.overrides_timestamps) != (
            snapshot.fps,
            snapshot.overrides_timestamps,
        )
        return has_other_rate and recording.duration_us != snapshot.duration_us

    @property
    def has_moved(self) -> bool:
        """Whether the recording was counted with another start time or frame rate."""
        return self.snapshot is not None and (
            self.recording.start != self.snapshot.start or self.is_retimed
        )


def get_content_key(recording: Recording | RecordingSnapshot) -> str:
    """Return a key that is equal for all complete copies of `recording`, in any container.

    Without a packet size hash, the key is the recording's id.
    """
    return (
        recording.first_frame_hash + recording.packet_size_hash
        if recording.packet_size_hash
        else recording.id
    )


def match_recordings(
    recordings: Sequence[Recording],
    urls_with_explicit_start: Collection[str],
    snapshots: Sequence[RecordingSnapshot],
) -> list[RecordingMatch]:
    """Return a match with the counted `snapshots` for each of `recordings`, in the same order.

    Only recordings in `urls_with_explicit_start`, whose start is from the path or the user, can get
    a new start. Any other takes the start at which it was counted, or if undated that of a copy.
    """
    matcher = _SnapshotMatcher(snapshots, recordings)
    readable_recordings = [recording for recording in recordings if not recording.failure_message]
    match_by_url = {
        recording.url: RecordingMatch(recording, matcher.match_same_start(recording))
        for recording in readable_recordings
    }
    for recording in readable_recordings:
        if recording.url in urls_with_explicit_start and not match_by_url[recording.url].snapshot:
            match_by_url[recording.url] = RecordingMatch(
                recording, matcher.match_moved_recording(recording)
            )
    start_by_content_key = {
        get_content_key(recording): recording.start
        for recording in readable_recordings
        if recording.url in urls_with_explicit_start
    }
    for recording in readable_recordings:
        if (
            recording.url not in urls_with_explicit_start
            and not match_by_url[recording.url].snapshot
        ):
            snapshot = matcher.match_copied_recording(recording)
            start_us = snapshot.start if snapshot else recording.start
            if start_us is None:
                start_us = start_by_content_key.get(
                    get_content_key(recording), recording.creation_time_us
                )
            match_by_url[recording.url] = RecordingMatch(
                replace(recording, start=start_us), snapshot
            )
    return [
        match_by_url.get(recording.url) or RecordingMatch(recording) for recording in recordings
    ]


class _SnapshotMatcher:
    """An index of counted snapshots that tracks which of them have been matched.

    Call `match_same_start` for all recordings first: the other methods cache the remainder.
    """

    def __init__(
        self, snapshots: Sequence[RecordingSnapshot], recordings: Sequence[Recording]
    ) -> None:
        self._snapshots_by_key: dict[str, list[RecordingSnapshot]] = defaultdict(list)
        self._snapshot_by_key_and_start: dict[tuple[str, int | None], RecordingSnapshot] = {}
        self._snapshots_by_url: dict[str, list[RecordingSnapshot]] = defaultdict(list)
        for snapshot in snapshots:
            self._snapshots_by_url[snapshot.url].append(snapshot)
            for key in _list_match_keys(snapshot):
                self._snapshots_by_key[key].append(snapshot)
                self._snapshot_by_key_and_start[key, snapshot.start] = snapshot
        self._recording_by_url = {recording.url: recording for recording in recordings}
        self._unmoved_snapshots: set[RecordingSnapshot] = set()
        self._moved_snapshots: set[RecordingSnapshot] = set()
        self._find_movable_snapshots = cache(
            lambda key: [
                snapshot
                for snapshot in self._snapshots_by_key[key]
                if self._is_movable(snapshot, key)
            ]
        )

    def match_same_start(self, recording: Recording) -> RecordingSnapshot | None:
        """Return the snapshot with `recording`'s start and first frame, and mark it as unmoved."""
        if recording.start is None:
            return None
        for key in _list_match_keys(recording):
            if snapshot := self._snapshot_by_key_and_start.get((key, recording.start)):
                self._unmoved_snapshots.add(snapshot)
                return snapshot
        return None

    def match_moved_recording(self, recording: Recording) -> RecordingSnapshot | None:
        """Return a movable snapshot that `recording` copies or truncates, and mark it as moved.

        If several snapshots share a key, as a recorder's "no signal" files do, the key is not
        enough. The modification time, which renaming preserves, must then match too.
        """
        for key in _list_match_keys(recording):
            for snapshot in self._find_movable_snapshots(key):
                is_unambiguous = (
                    len(self._snapshots_by_key[key]) == 1
                    or snapshot.mtime_seconds == recording.mtime_seconds
                )
                is_copy_or_prefix = (
                    key != recording.first_frame_hash
                    or recording.frame_count < snapshot.frame_count
                )
                if is_unambiguous and is_copy_or_prefix and snapshot not in self._moved_snapshots:
                    self._moved_snapshots.add(snapshot)
                    return snapshot
        return None

    def match_copied_recording(self, recording: Recording) -> RecordingSnapshot | None:
        """Return the best snapshot for a `recording` without an explicit start, or None.

        The order of preference is an exact copy at the same URL, an exact copy elsewhere, another
        version at the same URL, and the result of `match_moved_recording`.
        """
        versions = [
            snapshot
            for snapshot in self._snapshots_by_url[recording.url]
            if _is_version_of(recording, snapshot)
        ]
        copies = [
            *self._snapshots_by_key[recording.id],
            *self._snapshots_by_key[get_content_key(recording)],
        ]
        candidates = [snapshot for snapshot in versions if snapshot in copies] + copies + versions
        return next(
            (snapshot for snapshot in candidates if snapshot not in self._moved_snapshots), None
        ) or self.match_moved_recording(recording)

    def _is_movable(self, snapshot: RecordingSnapshot, key: str) -> bool:
        """Return whether a recording with another start, matched by `key`, may replace `snapshot`.

        It may if the snapshot's file is deleted, or now has other content or another start. An
        undated snapshot may also be replaced by a complete copy while its own file still exists.
        """
        if snapshot in self._unmoved_snapshots:
            return False
        if snapshot.start is None and key != snapshot.first_frame_hash:
            return True
        if recording := self._recording_by_url.get(snapshot.url):
            is_still_present = (
                snapshot.start is None
                and recording.start is None
                and _is_version_of(recording, snapshot)
            )
            return not recording.failure_message and not is_still_present
        return not files.stat_file(snapshot.url)


def _list_match_keys(recording: Recording | RecordingSnapshot) -> list[str]:
    """Return the distinct non-empty keys of `recording`, from most to least specific."""
    keys = recording.id, get_content_key(recording), recording.first_frame_hash
    return [key for key in dict.fromkeys(keys) if key]


def _is_version_of(recording: Recording, snapshot: RecordingSnapshot) -> bool:
    """Return whether `recording` is `snapshot` unchanged, retimed, truncated or grown."""
    if (
        get_content_key(recording) == get_content_key(snapshot)
        or RecordingMatch(recording, snapshot).is_retimed
    ):
        return True
    # The hash is missing if the snapshot is from store format 1 or its first frame was blank.
    if not snapshot.first_frame_hash:
        return not snapshot.packet_size_hash and (
            recording.frame_count == snapshot.frame_count or bool(recording.truncation_message)
        )
    has_grown = recording.frame_count > snapshot.frame_count and (
        recording.creation_time_us in (None, snapshot.start)
    )
    return recording.first_frame_hash == snapshot.first_frame_hash and (
        recording.frame_count < snapshot.frame_count or has_grown
    )
