"""The `withdraw` and `restore` commands, which hide and reinstate a time range of counts."""

import time
from datetime import date, datetime
from itertools import batched

from countcore.errors import InputError
from countcore.signal.intervals import Interval, IntervalSet, clip_intervals
from countcore.time_units import MINUTE_US
from tasks.commands.camera_runs import open_camera_for_publishing
from tasks.commands.results import CameraResult, RunResult
from tasks.commands.rollup_refresh import refresh_rollups_after_run
from tasks.commands.selection import CameraSelection
from tasks.execution.executor import Executor
from tasks.pipeline.ownership import reject_site_camera
from tasks.pipeline.publishing.stage import DayEdit, publish_edits
from tasks.pipeline.result import StageResult
from tasks.store.manifest import Manifest, RestatementCause, Withdrawal
from tasks.store.manifest_loading import iter_manifests, load_manifests
from tasks.store.store import CameraStore, Store
from tasks.timestamps import (
    MAX_DAYS_PER_BATCH,
    ONE_DAY,
    get_day_bounds,
    list_days_in_interval,
    to_datetime,
    to_local_date,
    to_timestamp_us,
)

MAX_WITHDRAWAL_DAYS = 366
"""The longest time range that one call may withdraw or restore."""

DateOrDatetime = datetime | date
TimeRange = tuple[DateOrDatetime, DateOrDatetime | None]
"""A start and an end. A date includes its whole day, and None ends with the day of the start."""


def run_withdraw(selection: CameraSelection, time_range: TimeRange, reason: str) -> RunResult:
    """Withdraw the one selected camera's counts in `time_range`. `reason` must not be blank."""
    if not reason.strip():
        raise InputError("give a reason, which is kept in the `restatements` table")
    return _update_withdrawals(selection, time_range, "withdraw", reason)


def run_restore(selection: CameraSelection, time_range: TimeRange, reason: str) -> RunResult:
    """Restore the one selected camera's withdrawn counts in `time_range`. `reason` may be blank."""
    return _update_withdrawals(selection, time_range, "restore", reason)


def _update_withdrawals(
    selection: CameraSelection, time_range: TimeRange, cause: RestatementCause, reason: str
) -> RunResult:
    """Publish the withdrawal or restoration of `time_range`, by `cause`, and refresh rollups."""
    root = Store.open_location(selection.store_url, "write")
    (camera,) = selection.cameras
    start_time = time.monotonic()
    executor = Executor()
    with open_camera_for_publishing(root, executor, camera, can_decode=False) as (
        store,
        repair_result,
    ):
        interval = _resolve_interval(store, *time_range)
        range_text = " to ".join(
            f"{to_datetime(bound_us, store.tzinfo):%Y-%m-%d %H:%M}" for bound_us in interval[1:]
        )
        full_reason = f"{range_text}: {reason.strip()}" if reason.strip() else range_text
        days = list_days_in_interval(interval.start, interval.end, store.tzinfo)
        reject_site_camera(store, camera, iter_manifests(store, days))
        publish_result = StageResult()
        for batch in batched(days, MAX_DAYS_PER_BATCH):
            edits = [
                DayEdit(day, withdrawals=withdrawals, cause=cause, reason=full_reason)
                for day, manifest in load_manifests(store, batch).items()
                if (withdrawals := _compute_withdrawals(store, manifest, interval, cause))
                != manifest.withdrawals
            ]
            publish_result += publish_edits(store, executor, edits)
    if not publish_result.published_days:
        explanation = "none of it is withdrawn" if cause == "restore" else "it is withdrawn already"
        publish_result = StageResult(notes=[f"{range_text}: {explanation}"])
    result = RunResult(
        root.url,
        [CameraResult.from_stage_result(camera.name, repair_result + publish_result, start_time)],
    )
    return refresh_rollups_after_run(root, selection.site, result)


def _resolve_interval(
    store: CameraStore, first: DateOrDatetime, last: DateOrDatetime | None
) -> Interval:
    """Return the `TimeRange` from `first` to `last` as an interval, expanded to whole minutes.

    Raise InputError if it is empty, is longer than `MAX_WITHDRAWAL_DAYS` or ends after today.
    """
    start_us = to_timestamp_us(first, store.tzinfo)
    if isinstance(last, datetime):
        end_us = to_timestamp_us(last, store.tzinfo)
    else:
        last_day = last or to_local_date(start_us, store.tzinfo)
        end_us = to_timestamp_us(last_day + ONE_DAY, store.tzinfo)
    if end_us <= start_us:
        raise InputError(f"the end, {last}, is not after the start, {first}")
    # The extra hour allows for a daylight saving transition.
    if end_us - start_us > (MAX_WITHDRAWAL_DAYS * 24 + 1) * 60 * MINUTE_US:
        raise InputError(
            f"at most {MAX_WITHDRAWAL_DAYS} days can be withdrawn or restored at once, "
            f"not {first} to {last}"
        )
    today = datetime.now(store.tzinfo).date()
    if end_us > get_day_bounds(today, store.tzinfo)[1]:
        raise InputError(f"days after today, {today}, have nothing to withdraw or restore")
    return Interval("", start_us // MINUTE_US * MINUTE_US, -(-end_us // MINUTE_US) * MINUTE_US)


def _compute_withdrawals(
    store: CameraStore, manifest: Manifest, interval: Interval, cause: RestatementCause
) -> list[Withdrawal]:
    """Return the withdrawals of `manifest`, minus `interval` for "restore" and else plus it."""
    old_intervals = [Interval("", *withdrawal) for withdrawal in manifest.withdrawals]
    if cause == "restore":
        new_intervals = IntervalSet([interval], is_dated=True).find_uncovered_intervals(
            old_intervals
        )
    else:
        new_intervals = [
            *old_intervals,
            *clip_intervals([interval], *get_day_bounds(manifest.day, store.tzinfo)),
        ]
    return [
        Withdrawal(*bounds) for bounds in IntervalSet(new_intervals, is_dated=True).merged_bounds
    ]
