"""The `nightly` command, which brings every camera of a site up to date."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime

from tasks.analysis import alerts, health
from tasks.analysis.entrance_alerts import find_entrance_alerts
from tasks.analysis.shape_alerts import check_shape_placement
from tasks.analysis.totals import summarise_failures
from tasks.commands.camera_runs import open_camera_for_publishing, run_per_camera
from tasks.commands.results import CameraResult, CountStatistics, RunResult
from tasks.commands.rollup_refresh import refresh_rollups_after_run
from tasks.config.camera import Camera
from tasks.config.site import Site
from tasks.execution.executor import Executor
from tasks.formatting import format_days
from tasks.pipeline import ownership
from tasks.pipeline.planning import CountRequest
from tasks.pipeline.result import StageResult
from tasks.pipeline.run import count_footage
from tasks.reporting.report.site import write_site_report
from tasks.rollups.coverage import Coverage, compute_uncounted_coverage
from tasks.store.cameras import load_camera_record, update_camera_record
from tasks.store.catalog import get_first_recording_day
from tasks.store.sites.records import read_site_record, resolve_sites
from tasks.store.sites.site_ownership import CameraOwnershipError
from tasks.store.store import CameraStore, Store, StoreFileError
from tasks.timestamps import MAX_DAYS_PER_BATCH, ONE_DAY, UNDATED, DateRange, iter_days

_MAX_REPORT_LOOKBACK_DAYS = 31  # The report of a long backfill covers only its end.


@dataclass(frozen=True)
class NightlyPeriod:
    """The days that a nightly run counts."""

    date_range: DateRange
    is_backfill: bool
    """Whether the user gave dates. Otherwise the run also counts the days of missed runs."""

    @classmethod
    def from_site(cls, site: Site, first: date | None, last: date | None) -> NightlyPeriod:
        """Return the period from `first` to `last`, by default the site's lookback up to today."""
        return cls(
            site.resolve_period(first, last, lookback_days=site.keys.lookback_days),
            bool(first or last),
        )

    def split_into_batches(self, camera: Camera, counted_through: date | None) -> list[DateRange]:
        """Return the days to count for `camera` in batches, which bound a backfill's memory use.

        Unless this is a backfill, they extend back to `counted_through`, the last day of the last
        complete run. They end before the camera's retirement date, so the list may be empty.
        """
        first_day, last_day = self.date_range
        if not self.is_backfill:
            first_day = min(first_day, counted_through or first_day)
        if camera.retirement_date:
            last_day = min(last_day, camera.retirement_date - ONE_DAY)
            if not self.is_backfill and last_day <= (counted_through or date.min) <= first_day:
                return []
        start_days = list(iter_days(first_day, last_day))[::MAX_DAYS_PER_BATCH]
        return [
            (start_day, min(start_day + (MAX_DAYS_PER_BATCH - 1) * ONE_DAY, last_day))
            for start_day in start_days
        ]


def run_nightly(
    root: Store,
    executor: Executor,
    site: Site,
    period: NightlyPeriod,
    *,
    camera_name: str | None = None,
    redo: bool = False,
) -> RunResult:
    """Count the new footage of `site` in `period`, refresh the rollups and write the report.

    `camera_name` restricts the run to one camera. The site file's settings apply to new footage
    only. `redo` extracts counted footage again where its points are missing or outdated.
    """
    is_site_accepted = True
    try:
        resolve_sites(root, site, is_read_only=False)  # This raises for another site's place too.
    except CameraOwnershipError:  # That camera fails below, and the others are still counted.
        is_site_accepted = False
    camera_records = ownership.read_camera_records(root)
    published_days_by_camera: dict[str, Sequence[date]] = {}

    def run_camera(camera: Camera) -> CameraResult:
        conflicting_cameras = ownership.find_conflicting_cameras(root, camera, camera_records)
        camera_result, published_days_by_camera[camera.name] = _count_camera(
            root, executor, camera, period, CountRequest(redo=redo), conflicting_cameras
        )
        return camera_result

    cameras = site.get_cameras(camera_name)
    camera_results = run_per_camera(executor, run_camera, cameras)
    result = refresh_rollups_after_run(root, site, RunResult(root.url, camera_results))
    if not is_site_accepted:
        return result
    if record := read_site_record(root, site):  # It includes those of killed and other commands.
        result = replace(result, place_restatements=record.pending_restatements)
    with suppress(StoreFileError):  # The refresh has reported the file.
        _add_entrance_alerts(root, site, cameras, period, result, published_days_by_camera)
    first_day, last_day = period.date_range
    report_range = (max(first_day, last_day - _MAX_REPORT_LOOKBACK_DAYS * ONE_DAY), last_day)
    report_url = write_site_report(root, site, camera_name, report_range)
    return replace(result, pages=[report_url])


def _count_camera(
    root: Store,
    executor: Executor,
    camera: Camera,
    period: NightlyPeriod,
    request: CountRequest,
    conflicting_cameras: Sequence[str],
) -> tuple[CameraResult, Sequence[date]]:
    """Count `period` for `camera` under its lease, update its record and check its health.

    Return its result and the days that were published.
    """
    start_time = time.monotonic()
    is_complete = True
    with open_camera_for_publishing(root, executor, camera) as (store, result):
        counted_through = load_camera_record(store).counted_through
        batches = period.split_into_batches(camera, counted_through)
        today = datetime.now(store.tzinfo).date()
        if not batches:
            if not period.is_backfill and load_camera_record(store).unfinished_day:
                update_camera_record(store, unfinished_day=None)
            return CameraResult.from_stage_result(camera.name, result, start_time), []
        if not period.is_backfill and counted_through is None:
            # If this first run is interrupted, the next one resumes from the same day.
            update_camera_record(store, counted_through=batches[0][0])
        for batch in batches:
            scan, batch_result = count_footage(
                store, executor, camera, request, batch, conflicting_cameras
            )
            result += batch_result
            is_complete &= scan.is_complete
        first_day, last_day = batches[0][0], batches[-1][1]
        if is_complete and not period.is_backfill:
            update_camera_record(store, counted_through=last_day)
        _record_searched_days(store, period, last_day, today)
        days = list(iter_days(first_day, last_day))
        if get_first_recording_day(store) > last_day and not result.problems:
            problem = (
                f"no footage from {first_day} to {last_day} in {camera.footage_locations[0].url}. "
                "`nightly --dry-run` shows what is seen there; older footage needs --from."
            )
            result += StageResult([problem])
        result += check_shape_placement(store, camera)
        health_result, statistics = _check_camera_health(
            store, camera, days, period, result.published_days
        )
    camera_result = CameraResult.from_stage_result(
        camera.name, result + health_result, start_time, statistics
    )
    return camera_result, result.published_days


def _record_searched_days(
    store: CameraStore, period: NightlyPeriod, last_day: date, today: date
) -> None:
    """Record what the status of figures needs to know of a search for footage up to `last_day`."""
    record = load_camera_record(store)
    unfinished_day, first_requested_day = record.unfinished_day, record.first_requested_day
    if last_day >= today:
        unfinished_day = today
    elif unfinished_day and (
        period.date_range[0] <= unfinished_day <= last_day or not period.is_backfill
    ):
        unfinished_day = None
    if period.is_backfill:
        first_requested_day = min(period.date_range[0], first_requested_day or date.max)
    update_camera_record(
        store, unfinished_day=unfinished_day, first_requested_day=first_requested_day
    )


def _add_entrance_alerts(
    root: Store,
    site: Site,
    cameras: Sequence[Camera],
    period: NightlyPeriod,
    result: RunResult,
    published_days_by_camera: Mapping[str, Collection[date]],
) -> None:
    """Add the alert on each entrance of `cameras` to its camera's messages in `result`.

    As for a camera's own alerts, a past fault that an earlier run has reported is a note.
    """
    days = set(iter_days(*period.date_range)).union(*published_days_by_camera.values()) - {UNDATED}
    result_by_camera = {camera_result.camera: camera_result for camera_result in result.cameras}
    for alert in find_entrance_alerts(root, site, cameras, days):
        camera_result = result_by_camera[alert.camera]
        is_new = not set(alert.days).isdisjoint(published_days_by_camera.get(alert.camera, ()))
        if not (period.is_backfill or is_new or alert.is_current):
            camera_result.notes.append(alert.message)
        elif alert.is_certain:
            camera_result.problems.append(alert.message)
        else:
            camera_result.warnings.append(alert.message)


def _check_camera_health(
    store: CameraStore,
    camera: Camera,
    days: Sequence[date],
    period: NightlyPeriod,
    published_days: Sequence[date],
) -> tuple[StageResult, CountStatistics]:
    """Return the health alerts and the count statistics of `camera` over `days`.

    Low coverage and failed recordings fail the run in a backfill, on the `published_days` of this
    run, and from yesterday on. On other days an earlier run has reported them, so they are notes.
    """
    now = datetime.now(store.tzinfo)
    first_footage_day = get_first_recording_day(store)
    health_records = [
        health.read_day_health(store, camera, day)
        for day in sorted(set(days) & set(store.list_days("summary")))
        if day >= first_footage_day
    ]
    # Only days that the user asked for are expected before the first footage.
    early_days = [day for day in days if period.is_backfill and day < first_footage_day]
    new_records = [
        record
        for record in health_records
        if period.is_backfill or record.day in published_days or record.day >= now.date() - ONE_DAY
    ]
    displaced_at = alerts.find_displacement_time(store, camera, health_records)

    def describe_faults(records: Sequence[health.DayHealth]) -> list[str]:
        # The displacement alert already explains the low coverage of the days that it affects.
        undisplaced_records = [
            record
            for record in records
            if displaced_at is None
            or not record.find_displacement_start()
            or record.day < displaced_at.date()
        ]
        failure_messages = [message for record in records for message in record.failure_messages]
        return [
            *alerts.describe_low_coverage(undisplaced_records, camera),
            *summarise_failures(failure_messages),
        ]

    displacement_problems = (
        [alerts.describe_displacements(store, health_records, displaced_at)] if displaced_at else []
    )
    result = StageResult(
        problems=[*displacement_problems, *describe_faults(new_records)],
        notes=describe_faults([record for record in health_records if record not in new_records]),
        warnings=[
            *alerts.describe_temporary_view_changes(new_records, displaced_at or now),
            *health.describe_drift(store, [record.day for record in new_records]),
            *alerts.describe_unreliable_counts(health_records),
        ],
    )
    if early_days and health_records:
        warning = f"its footage begins on {first_footage_day}, so nothing is counted on "
        result += StageResult(warnings=[f"{warning}{format_days(early_days)}."])
    early_coverage = compute_uncounted_coverage(camera, early_days, store.tzinfo)
    return result, _compute_statistics(health_records, early_coverage)


def _compute_statistics(
    health_records: Sequence[health.DayHealth], early_coverage: Coverage
) -> CountStatistics:
    """Return the statistics of all the days. `early_coverage` is that of the days before them."""
    total_seconds = sum(sum(record.observed_seconds) for record in health_records)
    coverage = Coverage.from_sum([early_coverage, *(record.coverage for record in health_records)])
    return CountStatistics(
        mean=sum(record.person_seconds for record in health_records) / total_seconds
        if total_seconds
        else None,
        peak=max(
            (record.peak for record in health_records if record.peak is not None), default=None
        ),
        coverage=coverage.fraction,
        is_unreliable=any(record.is_unreliable for record in health_records),
    )
