"""Publishing of recordings whose start time has changed: their rows move, without decoding."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache

from countcore.signal.intervals import Interval, clip_intervals
from tasks import files
from tasks.execution.executor import Executor
from tasks.pipeline.discovery.identity import RecordingMatch
from tasks.pipeline.publishing.commit import commit_days, generate_commit_id, prepare_day_commit
from tasks.pipeline.publishing.stage import (
    build_publish_result,
    load_or_rebuild_day,
    log_restatements,
    with_recordings,
    with_restatement,
)
from tasks.pipeline.result import StageResult
from tasks.store.intermediates import shift_and_rename_frames
from tasks.store.manifest import RecordingSnapshot, Segment
from tasks.store.series import PublishedDay
from tasks.store.store import CameraStore
from tasks.timestamps import ONE_DAY, get_day_bounds, list_days_in_interval, to_datetime


def publish_moves(
    store: CameraStore, executor: Executor, moves: Sequence[RecordingMatch]
) -> StageResult:
    """Shift the published rows of `moves` to their new times in one commit, as restatements.

    Rows whose new time is already published are dropped, as are the rows of a recording whose
    frame rate has changed.
    """
    commit_id = generate_commit_id()
    result = executor.run_call(_prepare_moves, store, moves, commit_id, label="Moving counts")
    commit_days(store, executor, commit_id, result.published_days)
    log_restatements(store, result)
    return result


def get_days_before_move(store: CameraStore, match: RecordingMatch) -> list[date]:
    """Return the days that the recording of `match` covered when it was counted."""
    assert match.snapshot
    return list_days_in_interval(
        match.snapshot.start, (match.snapshot.start or 0) + match.snapshot.duration_us, store.tzinfo
    )


def _get_days_after_move(store: CameraStore, match: RecordingMatch) -> list[date]:
    """Return the days that the recording of `match`, or its counted rows, cover after the move."""
    assert match.snapshot
    duration_us = max(match.snapshot.duration_us, match.recording.duration_us)
    return list_days_in_interval(
        match.recording.start, match.recording.start_or_zero + duration_us, store.tzinfo
    )


def _prepare_moves(
    store: CameraStore, moves: Sequence[RecordingMatch], commit_id: str
) -> StageResult:
    """Write an uncommitted series under `commit_id` for each day that `moves` change."""
    moves = [*moves, *_find_superseded_versions(store, moves)]
    outgoing_moves, incoming_moves = defaultdict(list), defaultdict(list)
    for match in moves:
        for day in get_days_before_move(store, match):
            outgoing_moves[day].append(match)
        for day in _get_days_after_move(store, match):
            incoming_moves[day].append(match)
    loaded_days = {
        day: load_or_rebuild_day(store, day) for day in sorted({*outgoing_moves, *incoming_moves})
    }
    edited_days = {day: published_day for day, (published_day, _) in loaded_days.items()}

    shifted_batches: list[PublishedDay] = []
    for day, day_moves in outgoing_moves.items():
        shifted_batches += _shift_rows(edited_days[day], day_moves)
        sources = {match.snapshot.source for match in day_moves if match.snapshot}
        day_intervals = edited_days[day].manifest.intervals
        edited_days[day] = edited_days[day].exclude_intervals(
            [interval for interval in day_intervals if interval.source in sources]
        )
    for day, day_moves in incoming_moves.items():
        sources = {match.recording.source for match in day_moves}
        for shifted_rows in shifted_batches:
            edited_days[day] = edited_days[day].merge_segments(
                _select_insertable_rows(store, shifted_rows, edited_days[day], sources)
            )

    result = sum((load_result for _, load_result in loaded_days.values()), StageResult())
    for day, (before, _) in loaded_days.items():
        snapshots = [_build_moved_snapshot(match) for match in incoming_moves[day]]
        after = with_recordings(edited_days[day], snapshots)
        if after.manifest.segments != before.manifest.segments:
            reason = _describe_moves(store, outgoing_moves[day] + incoming_moves[day])
            after = with_restatement(before, after, "moved", reason)
            prepare_day_commit(store, after, commit_id)
            result += build_publish_result(after, len(before.manifest.restatements))
    return result


def _find_superseded_versions(
    store: CameraStore, moves: Sequence[RecordingMatch]
) -> list[RecordingMatch]:
    """Return a move for each deleted version of a recording in `moves` that has rows.

    `--redo` of a truncated copy under another name leaves the remaining rows under the old source.
    """

    @cache
    def load_snapshots(day: date) -> dict[tuple[int | None, str], list[RecordingSnapshot]]:
        snapshots = defaultdict(list)
        for snapshot in load_or_rebuild_day(store, day)[0].manifest.recordings:
            snapshots[snapshot.start, snapshot.first_frame_hash].append(snapshot)
        return snapshots

    moved_sources = {match.snapshot.source for match in moves if match.snapshot}
    versions: dict[str, RecordingMatch] = {}
    for match in moves:
        if not (match.snapshot and match.snapshot.first_frame_hash) or match.is_retimed:
            continue
        days = get_days_before_move(store, match)
        if match.snapshot.start is not None:  # The remaining rows may all follow midnight.
            days = [*days, days[-1] + ONE_DAY]
        key = match.snapshot.start, match.snapshot.first_frame_hash
        for day in days:
            for snapshot in load_snapshots(day).get(key, []):
                if snapshot.source not in moved_sources and not files.stat_file(snapshot.url):
                    versions[snapshot.source] = RecordingMatch(match.recording, snapshot)
    return sorted(versions.values(), key=lambda match: _build_moved_snapshot(match).duration_us)


def _shift_rows(day: PublishedDay, moves: Sequence[RecordingMatch]) -> list[PublishedDay]:
    """Return the rows that `moves` have in `day` at their new times, in one batch per time shift.

    Recordings whose frame rate has changed are omitted.
    """
    renames_by_shift: dict[int, dict[str, str]] = defaultdict(dict)
    for match in moves:
        if match.snapshot and not match.is_retimed:
            shift_us = match.recording.start_or_zero - (match.snapshot.start or 0)
            renames_by_shift[shift_us][match.snapshot.source] = match.recording.source
    batches = []
    for shift_us, new_sources in renames_by_shift.items():
        # The lambda is called within this iteration, so late binding does not affect it.
        rows = day.select_intervals(
            lambda intervals: [
                interval
                for interval in intervals
                if interval.source in new_sources  # noqa: B023
            ]
        )
        segments = [
            _shift_segment(segment, shift_us, new_sources) for segment in rows.manifest.segments
        ]
        batches.append(
            replace(
                rows.replace_manifest_fields(segments=segments),
                frames=shift_and_rename_frames(rows.frames, shift_us, new_sources),
            )
        )
    return batches


def _shift_segment(segment: Segment, shift_us: int, new_sources: Mapping[str, str]) -> Segment:
    """Return `segment` shifted by `shift_us`, with its sources renamed through `new_sources`."""
    original_sources = {current: original for original, current in segment.renamed_sources.items()}
    sources = dict.fromkeys(interval.source for interval in segment.intervals)
    return segment.replace_fields(
        intervals=[
            Interval(new_sources[source], start_us + shift_us, end_us + shift_us)
            for source, start_us, end_us in segment.intervals
        ],
        shift_us=segment.shift_us + shift_us,
        renamed_sources={
            original_sources.get(source, source): new_sources[source] for source in sources
        },
        views=[(since_us and since_us + shift_us, view_id) for since_us, view_id in segment.views],
        last_recount=segment.last_recount and segment.last_recount.replace(superseded_by="moved"),
    )


def _select_insertable_rows(
    store: CameraStore, shifted_rows: PublishedDay, target_day: PublishedDay, sources: set[str]
) -> PublishedDay:
    """Return the `shifted_rows` of `sources` that fall in unpublished time of `target_day`."""
    manifest = target_day.manifest
    segments = [
        segment.replace_fields(day=manifest.day) for segment in shifted_rows.manifest.segments
    ]
    candidate_rows = PublishedDay.from_segments(
        manifest.replace(segments=segments), [shifted_rows.frames], list(shifted_rows.heat)
    )
    published_intervals = manifest.build_interval_set(manifest.intervals)
    start_us, end_us = get_day_bounds(manifest.day, store.tzinfo)
    return candidate_rows.select_intervals(
        lambda intervals: published_intervals.find_uncovered_intervals(
            clip_intervals(
                (interval for interval in intervals if interval.source in sources), start_us, end_us
            )
        )
    )


def _build_moved_snapshot(match: RecordingMatch) -> RecordingSnapshot:
    """Return the snapshot of a moved recording.

    All counted rows move even if the file is now shorter, so the longer duration is kept unless
    the frame rate has changed.
    """
    assert match.snapshot
    snapshot = RecordingSnapshot.from_recording(match.recording)
    return (
        snapshot._replace(duration_us=max(snapshot.duration_us, match.snapshot.duration_us))
        if not match.is_retimed
        else snapshot
    )


def _describe_moves(store: CameraStore, moves: Sequence[RecordingMatch]) -> str:
    """Return a restatement reason that describes the first of `moves` and counts the others."""

    def format_start(start_us: int | None) -> str:
        return (
            "no time"
            if start_us is None
            else f"{to_datetime(start_us, store.tzinfo):%Y-%m-%d %H:%M:%S}"
        )

    first_move = moves[0]
    other_count = len({match.recording.url for match in moves}) - 1
    assert first_move.snapshot
    change = (
        f"went from {format_start(first_move.snapshot.start)} "
        f"to {format_start(first_move.recording.start)}"
    )
    change = "has another frame rate" if first_move.is_retimed else change
    suffix = f", and {other_count} more moved" if other_count else ""
    return f"{first_move.snapshot.source} {change}" + suffix
