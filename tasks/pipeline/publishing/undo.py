"""Reversal of each segment's last recount, from the rows that `recount_history` retained."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from itertools import takewhile

import pyarrow.compute as pc

from tasks.execution.executor import Executor
from tasks.formatting import format_truncated_list
from tasks.pipeline.publishing.commit import commit_days, generate_commit_id, prepare_day_commit
from tasks.pipeline.publishing.rows import merge_day_rows
from tasks.pipeline.publishing.shape_renames import rename_day_shapes
from tasks.pipeline.publishing.stage import (
    build_publish_result,
    load_or_rebuild_day,
    log_restatements,
    with_restatement,
)
from tasks.pipeline.result import StageResult
from tasks.store.cameras import load_camera_record
from tasks.store.manifest import Manifest, RecountRef
from tasks.store.manifest_loading import load_manifest
from tasks.store.series import UNDO_DIRECTORY, PublishedDay, read_series
from tasks.store.store import CameraStore
from tasks.timestamps import format_day, get_day_bounds, to_datetime

_MAX_LISTED_DAYS = 3


def publish_undo(store: CameraStore, executor: Executor, days: Sequence[date]) -> StageResult:
    """Restore the rows, weights and shapes from before the last recount of `days`, in one commit.

    The result has a problem for each reason that prevents this. Segments that it names are
    unchanged. `store` must hold the lease.
    """
    commit_id = generate_commit_id()
    outcomes = executor.map_calls(
        _prepare_undo, [(store, day, commit_id) for day in days], label="Publishing counts"
    )
    result = sum((day_result for day_result, _ in outcomes), StageResult())
    commit_days(store, executor, commit_id, result.published_days)
    log_restatements(store, result)
    days_by_reason = defaultdict(list)
    for day, (_, failure_reasons) in zip(days, outcomes, strict=True):
        for reason in dict.fromkeys(failure_reasons):
            days_by_reason[reason].append(format_day(day))
    problems = [
        f"the recount of {format_truncated_list(day_names, _MAX_LISTED_DAYS)} cannot be undone "
        f"{reason}. Those counts are unchanged. To use earlier weights there, find their file in "
        "the `weights` view of `peoplecount query`, and recount with it."
        for reason, day_names in days_by_reason.items()
    ]
    return result + StageResult(problems)


def _prepare_undo(store: CameraStore, day: date, commit_id: str) -> tuple[StageResult, list[str]]:
    """Write the uncommitted series of `day` without its last recounts, if that changes it.

    Return the result, and the reason for each recount that cannot be undone.
    """
    manifest = load_manifest(store, day)
    refs = {segment.last_recount for segment in manifest.segments if segment.last_recount}
    failure_reasons = _describe_irreversible_recounts(manifest, refs)
    reversible_refs = {ref for ref in refs if not ref.superseded_by}
    if not reversible_refs and manifest.uptime_before_recount is None:
        return StageResult(), failure_reasons
    before, load_result = load_or_rebuild_day(store, day)
    after, recount_times_us = before, []
    renames = load_camera_record(store).get_completed_renames()
    for ref in sorted(reversible_refs, key=lambda ref: ref.time):
        if retained_rows := read_series(store, day, ref.commit_id, UNDO_DIRECTORY):
            retained_rows = rename_day_shapes(store, retained_rows, renames)
            after = _restore_rows(store, after, retained_rows, ref.commit_id)
            recount_times_us.append(ref.time)
        else:
            directory_url = store.get_directory_url(UNDO_DIRECTORY)
            failure_reasons.append(f"where its file in {directory_url} is damaged or missing")
    if manifest.uptime_before_recount is not None:
        after = after.replace_manifest_fields(
            assumed_uptime=manifest.uptime_before_recount, uptime_before_recount=None
        )
    if after is before:
        return StageResult(), failure_reasons
    after = with_restatement(before, after, "undo", _describe_recounts(store, recount_times_us))
    prepare_day_commit(store, after, commit_id)
    result = build_publish_result(after, len(before.manifest.restatements))
    return load_result + result, failure_reasons


def _restore_rows(
    store: CameraStore, day: PublishedDay, retained_rows: PublishedDay, commit_id: str
) -> PublishedDay:
    """Return `day` with `retained_rows` in the intervals whose last recount is `commit_id`."""
    intervals = day.manifest.get_recounted_intervals(commit_id)
    rows = retained_rows.exclude_intervals(
        day.manifest.build_interval_set(intervals).find_uncovered_intervals(
            retained_rows.manifest.intervals
        )
    )
    other_rows = day.exclude_intervals(intervals)
    # The frame carried over from the previous day belongs to the segment that starts at midnight.
    day_start_us = get_day_bounds(day.manifest.day, store.tzinfo)[0]
    is_in_day = pc.field("clock") >= day_start_us
    if any(interval.start == day_start_us for interval in intervals):
        other_rows = replace(other_rows, frames=other_rows.frames.filter(is_in_day))
    else:
        rows = replace(rows, frames=rows.frames.filter(is_in_day))
    return merge_day_rows(other_rows, rows)


def _describe_irreversible_recounts(manifest: Manifest, refs: set[RecountRef]) -> list[str]:
    """Return a reason for each of the superseded `refs`, or for a recount that has no reference."""
    later_restatements = takewhile(
        lambda restatement: restatement.cause != "undo", reversed(manifest.restatements)
    )
    # A recount's restatement has a reason only if it changed the assumed uptime, and no rows.
    has_recount = any(
        restatement.cause == "recount" and not restatement.reason
        for restatement in later_restatements
    )
    if has_recount and not refs:
        return ["because the rows that it replaced were not kept"]
    causes = sorted({ref.superseded_by for ref in refs if ref.superseded_by})
    return [
        "where a recording has moved in time since"
        if cause == "moved"
        else "where the footage has been counted again since"
        for cause in causes
    ]


def _describe_recounts(store: CameraStore, times_us: Iterable[int]) -> str:
    """Return the restatement reason for undoing the recounts at `times_us`."""
    local_times = dict.fromkeys(
        f"{to_datetime(time_us, store.tzinfo):%Y-%m-%d %H:%M}" for time_us in times_us
    )
    return f"the recount at {', '.join(local_times)}" if local_times else "the assumed uptime"
