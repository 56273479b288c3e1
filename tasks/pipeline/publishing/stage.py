"""Application of edits to published days.

New footage only adds rows. Any change or removal of a row is recorded as a restatement, with its
cause and the day's totals before and after.
"""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.execution.executor import Executor
from tasks.pipeline.file_verification import validate_intermediate_files
from tasks.pipeline.publishing.commit import commit_days, generate_commit_id, prepare_day_commit
from tasks.pipeline.publishing.recount_history import link_replaced_rows, save_replaced_rows
from tasks.pipeline.publishing.rows import build_segment_rows, merge_day_rows
from tasks.pipeline.publishing.series_rebuild import rebuild_series
from tasks.pipeline.result import StageResult
from tasks.store.intermediates import get_intermediate_urls
from tasks.store.manifest import (
    AssumedUptime,
    Failure,
    RecordingSnapshot,
    Restatement,
    RestatementCause,
    Segment,
    Withdrawal,
    collect_intervals,
)
from tasks.store.manifest_loading import find_series, load_manifest, load_manifests
from tasks.store.minute_tables import MinuteTables
from tasks.store.series import PublishedDay
from tasks.store.store import CameraStore
from tasks.timestamps import expand_days, format_day

# Single precision and rounding change a day's person-seconds and observed seconds by less.
_TOTAL_TOLERANCE_SECONDS = 1e-3

log = logging.getLogger("peoplecount")


@dataclass(frozen=True)
class DayEdit:
    """The changes to one day. An edit without changes rewrites the day's tables as they were."""

    day: date
    added_segments: Sequence[Segment] = ()
    """Segments with frame counts, for time that is not yet published."""
    replacement_segments: Sequence[Segment] = ()
    """Segments with frame counts that replace the published rows in their intervals."""
    withdrawals: list[Withdrawal] | None = None
    """The day's new withdrawals, or None to keep the current ones."""
    assumed_uptime: AssumedUptime | None = None
    """The day's new assumed uptime, or None to keep the current one."""
    cause: RestatementCause = "count"
    """The cause of any restatement that the edit produces."""
    reason: str = ""
    """The restatement reason for a change of `withdrawals`."""
    recordings: Sequence[RecordingSnapshot] = ()
    """The recordings that the segments were extracted from."""
    failures: list[Failure] | None = None
    """The day's new failures, or None to keep the current ones."""
    is_managed: bool = False
    """Whether to mark the day as counted by a site. False keeps an existing mark."""
    neighbour_segments: Sequence[Segment] = field(default=(), repr=False)
    """The adjacent days' segments near midnight, as they will be after the commit."""


EditPublisher = Callable[[CameraStore, Executor, Sequence[DayEdit]], StageResult]
"""A stage that takes edits: `publish_edits`, or a substitute that only previews them."""


def publish_edits(store: CameraStore, executor: Executor, edits: Sequence[DayEdit]) -> StageResult:
    """Apply `edits` in one commit: if the run is killed before the commit point, none applies."""
    log.info("%s: publishing %d days", store.name, len(edits))
    commit_id = generate_commit_id()
    day_results = executor.map_calls(
        _prepare_edit, [(store, edit, commit_id) for edit in edits], label="Publishing counts"
    )
    result = sum(day_results, StageResult())
    commit_days(store, executor, commit_id, result.published_days)
    log_restatements(store, result)
    return result


def log_restatements(store: CameraStore, result: StageResult) -> None:
    """Log each restatement in `result` at INFO level."""
    for day, restatement in result.restatements:
        log.info(
            "%s: restated %s (%s): %.1f person-seconds became %.1f",
            store.name,
            format_day(day),
            ": ".join(filter(None, (restatement.cause, restatement.reason))),
            restatement.old_person_seconds,
            restatement.new_person_seconds,
        )


def _prepare_edit(store: CameraStore, edit: DayEdit, commit_id: str) -> StageResult:
    """Apply `edit` to its day, and write the uncommitted series under `commit_id`."""
    old_day, load_result = load_or_rebuild_day(store, edit.day)
    day = apply_edit(store, old_day, edit, commit_id)
    save_replaced_rows(store, old_day, day.manifest, commit_id)
    prepare_day_commit(store, day, commit_id)
    return load_result + build_publish_result(day, len(old_day.manifest.restatements))


def apply_edit(
    store: CameraStore, day: PublishedDay, edit: DayEdit, commit_id: str
) -> PublishedDay:
    """Return `day` as the commit `commit_id` of `edit` would leave it. Nothing is written."""
    if edit.replacement_segments or edit.added_segments:
        context_segments = [*day.manifest.segments, *edit.neighbour_segments]
        rows = build_segment_rows(
            store,
            day.manifest,
            [*edit.replacement_segments, *edit.added_segments],
            context_segments,
        )
        if edit.replacement_segments:
            day = _replace_rows(
                day,
                rows.exclude_intervals(collect_intervals(edit.added_segments)),
                edit.cause,
                commit_id,
            )
        if edit.added_segments:
            day = merge_day_rows(
                day, rows.exclude_intervals(collect_intervals(edit.replacement_segments))
            )
        day = with_recordings(day, edit.recordings)
    if edit.withdrawals is not None:
        day = with_restatement(
            day, day.replace_manifest_fields(withdrawals=edit.withdrawals), edit.cause, edit.reason
        )
    if edit.assumed_uptime is not None:
        day = _replace_assumed_uptime(day, edit.assumed_uptime, edit.cause)
    if edit.failures is not None:
        day = day.replace_manifest_fields(failures=edit.failures)
    return day.replace_manifest_fields(is_managed=day.manifest.is_managed or edit.is_managed)


def _replace_rows(
    day: PublishedDay, rows: PublishedDay, cause: RestatementCause, commit_id: str
) -> PublishedDay:
    """Return `day` with `rows` replacing those in their intervals, restated if any differs."""
    new_day = merge_day_rows(day.exclude_intervals(rows.manifest.intervals), rows)
    replaced_intervals = day.manifest.build_interval_set(rows.manifest.intervals)
    old_rows = day.select_intervals(replaced_intervals.intersect_intervals)
    new_rows = new_day.select_intervals(replaced_intervals.intersect_intervals)
    is_restated = not _are_tables_equal(old_rows.frames, new_rows.frames)
    new_day = new_day.replace_manifest_fields(
        segments=link_replaced_rows(
            day.manifest,
            new_day.manifest.segments,
            replaced_intervals,
            cause,
            commit_id,
            is_restated=is_restated,
        )
    )
    return (
        with_restatement(day, new_day, cause, "", (old_rows, new_rows)) if is_restated else new_day
    )


def _replace_assumed_uptime(
    day: PublishedDay, uptime: AssumedUptime, cause: RestatementCause
) -> PublishedDay:
    """Return `day` with `uptime`, restated if time that was assumed to be empty is now unknown."""
    new_day = day.replace_manifest_fields(
        assumed_uptime=uptime,
        uptime_before_recount=day.manifest.assumed_uptime if cause == "recount" else None,
    )
    covered_intervals = [*day.manifest.intervals, *uptime.intervals]
    if day.manifest.build_interval_set(covered_intervals).find_uncovered_intervals(
        day.manifest.assumed_uptime.intervals
    ):
        return with_restatement(day, new_day, cause, "a silence is no longer assumed to be empty")
    return new_day


def load_or_rebuild_day(store: CameraStore, day: date) -> tuple[PublishedDay, StageResult]:
    """Load `day` for editing, rebuilding its series if that is missing or corrupt.

    A day that was never published is empty. Corrupt intermediate files of the day are deleted. The
    result reports any rows that a rebuild lost, and its restatement if it changed the totals.
    """
    manifest = load_manifest(store, day)
    # An intermediate file older than the manifest counts as valid, so check before writing one.
    validate_intermediate_files(store, Executor(), get_intermediate_urls(store, manifest.segments))
    if not manifest.revision:
        return PublishedDay.from_segments(manifest), StageResult()
    if published_day := find_series(store, day, manifest):
        return published_day, StageResult()
    adjacent_manifests = load_manifests(store, expand_days([day]) - {day}).values()
    rebuilt = rebuild_series(
        store,
        manifest,
        [segment for adjacent in adjacent_manifests for segment in adjacent.segments],
    )
    rebuilt_day, problems = rebuilt.day, []
    if rebuilt.unrecoverable_tables:
        problems.append(
            f"{format_day(day)} has lost rows of {', '.join(rebuilt.unrecoverable_tables)}, and "
            "the files that they were computed from. Its other tables are preserved. If the "
            "footage still exists, --redo counts it again."
        )
    if rebuilt.published_summary is not None:
        new_totals = MinuteTables(rebuilt_day).compute_totals()
        old_totals = new_totals | {
            name: pc.sum(rebuilt.published_summary[name]).as_py() or 0.0
            for name in ("person_seconds", "observed_seconds")
        }
        if any(
            abs(old_totals[name] - new_totals[name]) > _TOTAL_TOLERANCE_SECONDS
            for name in new_totals
        ):
            rebuilt_day = _append_restatement(
                rebuilt_day,
                "repair",
                "it was made again from tallies",
                old_totals,
                (rebuilt_day, rebuilt_day),
            )
    restatements = rebuilt_day.manifest.restatements[len(manifest.restatements) :]
    return rebuilt_day, StageResult(
        problems, restatements=[(day, restatement) for restatement in restatements]
    )


def with_restatement(
    before: PublishedDay,
    after: PublishedDay,
    cause: RestatementCause,
    reason: str,
    changed_rows: tuple[PublishedDay, PublishedDay] | None = None,
) -> PublishedDay:
    """Return `after` with a restatement appended that records the change from `before`.

    `changed_rows` holds the old and the new rows whose weights ids are recorded. None means all
    rows of `before` and of `after`.
    """
    return _append_restatement(
        after, cause, reason, MinuteTables(before).compute_totals(), changed_rows or (before, after)
    )


def with_recordings(day: PublishedDay, recordings: Sequence[RecordingSnapshot]) -> PublishedDay:
    """Return `day` with its snapshots updated from `recordings`, less those without intervals."""
    snapshots_by_source = {
        snapshot.source: snapshot for snapshot in [*day.manifest.recordings, *recordings]
    }
    sources = {interval.source for interval in day.manifest.intervals}
    return day.replace_manifest_fields(
        recordings=[
            snapshots_by_source[source] for source in sorted(sources & snapshots_by_source.keys())
        ]
    )


def build_publish_result(day: PublishedDay, previous_restatement_count: int) -> StageResult:
    """Return a result that lists `day` as published, with the restatements that it has gained."""
    new_restatements = [
        (day.manifest.day, restatement)
        for restatement in day.manifest.restatements[previous_restatement_count:]
    ]
    return StageResult(restatements=new_restatements, published_days=[day.manifest.day])


def _append_restatement(
    day: PublishedDay,
    cause: RestatementCause,
    reason: str,
    old_totals: dict[str, float],
    changed_rows: tuple[PublishedDay, PublishedDay],
) -> PublishedDay:
    """Return `day` with a restatement from `old_totals` to its totals, timestamped now.

    `changed_rows` holds the old and the new rows whose weights ids are recorded.
    """
    old_weights_ids, new_weights_ids = (
        ",".join(sorted(pc.unique(rows.frames["weights_id"]).to_pylist())) for rows in changed_rows
    )
    restatement = Restatement(
        time=round(time.time() * MICROSECONDS_PER_SECOND),
        cause=cause,
        reason=reason,
        old_weights=old_weights_ids,
        new_weights=new_weights_ids,
        **{f"old_{name}": total for name, total in old_totals.items()},
        **{f"new_{name}": total for name, total in MinuteTables(day).compute_totals().items()},
    )
    return day.replace_manifest_fields(restatements=[*day.manifest.restatements, restatement])


def _are_tables_equal(left: pa.Table, right: pa.Table) -> bool:
    """Return whether schemas and values are equal. Unlike in `Table.equals`, NaN equals NaN."""
    return left.schema == right.schema and all(
        np.array_equal(left_column.to_numpy(), right_column.to_numpy(), equal_nan=True)
        if pa.types.is_floating(left_column.type)
        else left_column == right_column
        for left_column, right_column in zip(left.columns, right.columns, strict=True)
    )
