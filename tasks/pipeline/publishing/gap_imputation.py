"""Imputation of zero counts in the gaps between the recordings of a motion-triggered camera.

The camera is assumed to be up during each hour that has a recording, and during each gap of at most
`Camera.max_gap_us` between two recordings. The same limit applies from the last recording to now.
"""

import time
from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from countcore.geometry.shapes import Shapes
from countcore.signal.intervals import Interval, IntervalSet, clip_intervals
from countcore.time_units import HOUR_US, MICROSECONDS_PER_SECOND, MINUTE_US
from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.footage.recording import Recording
from tasks.pipeline.discovery.scan import FootageScan
from tasks.pipeline.publishing.stage import DayEdit, EditPublisher, publish_edits
from tasks.pipeline.result import StageResult
from tasks.store.manifest import AssumedUptime, Manifest
from tasks.store.manifest_loading import load_manifests
from tasks.store.store import CameraStore
from tasks.timestamps import UNDATED, expand_days, get_day_bounds

# A published interval starts slightly before its first frame.
_START_MARGIN_US = 2 * MICROSECONDS_PER_SECOND
# Footage appears motion-triggered only with enough events, and only if the median event is short.
_MIN_EVENT_COUNT = 3
_MAX_MEDIAN_EVENT_US = 10 * MINUTE_US


def impute_gaps(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    days: Sequence[date],
    scan: FootageScan | None = None,
    *,
    publisher: EditPublisher = publish_edits,
) -> StageResult:
    """Recompute the assumed uptime of each published day in `days`, and publish any change.

    If `scan` is None, nothing is known of the time after the last recording, so the uptime that is
    already assumed there is kept.
    """
    days = [day for day in days if day != UNDATED]
    manifests = load_manifests(store, expand_days(days, camera.max_gap_days))
    uptime = IntervalSet(_infer_uptime(camera, list(manifests.values()), scan), is_dated=True)
    edits = []
    for manifest in (manifests[day] for day in days if manifests[day].revision):
        start_us, end_us = get_day_bounds(manifest.day, store.tzinfo)
        intervals = uptime.intersect_intervals([Interval("", start_us, end_us)])
        failed_intervals = manifest.build_interval_set(_estimate_failed_intervals(manifest))
        intervals = failed_intervals.find_uncovered_intervals(intervals)
        shapes = (
            camera.get_view_at(start_us).shapes if intervals and not manifest.segments else None
        ) or Shapes()
        interval_bounds = [(interval.start, interval.end) for interval in intervals]
        day_uptime = AssumedUptime(
            interval_bounds=interval_bounds, zones=list(shapes.zones), lines=list(shapes.lines)
        )
        if day_uptime != manifest.assumed_uptime:
            edits.append(
                DayEdit(
                    manifest.day, assumed_uptime=day_uptime, cause="count" if scan else "recount"
                )
            )
    return executor.run_stage(publisher, store, edits) if edits else StageResult()


def report_motion_triggered_footage(camera: Camera, recordings: Sequence[Recording]) -> StageResult:
    """Return a result with a warning if `recordings` are mostly short, with longer gaps between.

    There is no warning if `camera.recording_mode` is configured.
    """
    dated_recordings = (
        recording for recording in recordings if recording.start and not recording.failure_message
    )
    # Some recorders split one event into several files, so adjacent recordings are merged.
    event_bounds = IntervalSet(
        (
            Interval("", recording.start_or_zero, recording.end + _START_MARGIN_US)
            for recording in dated_recordings
        ),
        is_dated=True,
    ).merged_bounds
    if camera.recording_mode or len(event_bounds) < _MIN_EVENT_COUNT:
        return StageResult()
    starts_us, ends_us = np.array(event_bounds).T
    median_event_us = np.median(ends_us - starts_us)
    median_gap_us = np.median(starts_us[1:] - ends_us[:-1])
    if (
        median_event_us > _MAX_MEDIAN_EVENT_US
        or median_gap_us < max(median_event_us, MINUTE_US)
        or median_gap_us > 12 * HOUR_US
    ):
        return StageResult()
    advice = 'set `records = "motion"` for it' + ("" if camera.owner else " in a site file")
    warning = (
        "its recordings are short and far apart, so its means are those of the clips alone. If it "
        f'records on motion, {advice}. If it records at intervals, set `"continuous"`.'
    )
    return StageResult(warnings=[warning])


def _infer_uptime(
    camera: Camera, manifests: Sequence[Manifest], scan: FootageScan | None
) -> list[Interval]:
    """Return the intervals in which `camera` is assumed to have been up. They may overlap.

    The list is empty unless `camera` is motion-triggered.
    """
    if camera.recording_mode != "motion" or not manifests:
        return []
    recorded_intervals = [interval for manifest in manifests for interval in manifest.intervals]
    if scan:
        recorded_intervals += [
            Interval("", start_us, start_us + 1) for start_us in scan.path_starts_us
        ]
    recorded_bounds = IntervalSet(recorded_intervals, is_dated=True).merged_bounds
    if not recorded_bounds:
        return []
    midnight_us, _ = get_day_bounds(manifests[0].day, ZoneInfo(manifests[0].timezone))

    def round_down_to_hour(timestamp_us: int) -> int:
        """Return the start of the local hour, which in some time zones is not a UTC hour."""
        return timestamp_us - (timestamp_us - midnight_us) % HOUR_US

    uptime_intervals = [
        Interval(
            "",
            round_down_to_hour(start_us + _START_MARGIN_US),
            round_down_to_hour(end_us) + HOUR_US,
        )
        for start_us, end_us in recorded_bounds
    ]
    uptime_intervals += [
        Interval("", gap_start_us, gap_end_us)
        for (_, gap_start_us), (gap_end_us, _) in pairwise(recorded_bounds)
        if gap_end_us - gap_start_us <= camera.max_gap_us
    ]
    now_us = round(time.time() * MICROSECONDS_PER_SECOND)
    last_end_us = recorded_bounds[-1][1]
    if scan is None:
        uptime_intervals += clip_intervals(
            (interval for manifest in manifests for interval in manifest.assumed_uptime.intervals),
            last_end_us,
            now_us,
        )
    elif now_us - last_end_us <= camera.max_gap_us:
        uptime_intervals.append(Interval("", last_end_us, now_us))
    # Recordings of the current hour may not have arrived yet.
    cutoff_us = min(
        max(round_down_to_hour(now_us), last_end_us),
        (scan and scan.first_unfinished_start_us) or now_us,
    )
    return clip_intervals(uptime_intervals, 0, cutoff_us)


def _estimate_failed_intervals(manifest: Manifest) -> list[Interval]:
    """Return an interval for each dated failure in `manifest`.

    Each is assumed to last as long as the day's longest recording, and at least a minute.
    """
    duration_us = max([MINUTE_US, *(snapshot.duration_us for snapshot in manifest.recordings)])
    return [
        Interval("", failure.time, failure.time + duration_us)
        for failure in manifest.failures
        if failure.time
    ]
