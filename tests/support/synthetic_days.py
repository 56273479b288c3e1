"""Days with a known value for every minute, published through the real commit protocol.

A signal is a function from a local datetime to a value.
"""

from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from countcore.counting.frame_counts import HEAT_GRID_SIZE
from countcore.counting.time_series import SERIES_SCHEMA
from countcore.signal.intervals import Interval
from countcore.time_units import MINUTE_US
from countcore.vision.frame_quality import Quality
from tasks.execution.executor import Executor
from tasks.pipeline.publishing.commit import commit_days, generate_commit_id, prepare_day_commit
from tasks.store.cameras import lease_camera, update_camera_record
from tasks.store.manifest import Segment
from tasks.store.manifest_loading import load_manifests
from tasks.store.series import PublishedDay
from tasks.store.store import Store
from tasks.timestamps import get_day_bounds, to_datetime


def build_synthetic_day(
    manifest, signals, is_dark_at=lambda time: False, end_time="24:00", weights_id="w"
):
    """Return a `PublishedDay` with one frame a minute, from midnight to `end_time` (HH:MM).

    `signals` maps columns of the series to signals. Those of lines and passages are in people a
    minute, and `people` defaults to 1. A frame is blank where the signal `is_dark_at` is true.
    """
    tzinfo = ZoneInfo(manifest.timezone)
    start_us, end_us = get_day_bounds(manifest.day, tzinfo)
    timestamps_us = np.arange(start_us, end_us, MINUTE_US)
    local_times = [to_datetime(timestamp_us, tzinfo) for timestamp_us in timestamps_us]
    is_dark = np.array([bool(is_dark_at(time)) for time in local_times])
    signal_columns = {}
    for name, signal in ({"people": lambda _: 1} | signals).items():
        divisor = 1 if name.startswith(("people", "zone:")) else 60  # rates are stored per second
        values = [signal(time) / divisor for time in local_times]
        signal_columns[name] = np.where(is_dark, np.nan, values).astype("f4")
    base_columns = {
        "source": ["a.mp4"] * len(timestamps_us),
        "frame": np.arange(len(timestamps_us)),
        "seconds": (timestamps_us - start_us) / 1e6,
        "clock": timestamps_us,
        "duration": np.full(len(timestamps_us), 60),
        "quality": is_dark * Quality.BLANK,
        "weights_id": [weights_id] * len(timestamps_us),
        "people_raw": signal_columns["people"],
        "people": signal_columns.pop("people"),
    }
    series = pa.table(base_columns).cast(SERIES_SCHEMA)
    for name, column in signal_columns.items():
        series = series.append_column(name, pa.array(column))
    series = series.filter(np.array([f"{time:%H:%M}" < end_time for time in local_times]))
    segment = Segment(
        day=manifest.day, intervals=[Interval("a.mp4", start_us, end_us)], points_file=None
    )
    return PublishedDay.from_segments(
        manifest.replace(segments=[segment]), [series], [np.zeros(HEAT_GRID_SIZE**2)]
    )


def publish_synthetic_days(store, camera, timezone, days, signals, **options):
    """Commit the result of `build_synthetic_day` for each of `days` to the location `store`."""
    with lease_camera(Store.open_location(store, "create"), camera, timezone) as camera_store:
        update_camera_record(camera_store)
        commit_id = generate_commit_id()
        for manifest in load_manifests(camera_store, days).values():
            published_day = build_synthetic_day(manifest, signals, **options)
            prepare_day_commit(camera_store, published_day, commit_id)
        commit_days(camera_store, Executor(), commit_id, days)


def make_pulse(start, end, value=1):
    """Return a signal that is `value` from `start` up to `end` (both HH:MM), and otherwise 0."""
    return lambda time: value * (start <= f"{time:%H:%M}" < end)


def make_line_series(forward, backward, name="door"):
    """Return the signals `forward` and `backward` by their column names for the line `name`."""
    return {f"forward:{name}": forward, f"backward:{name}": backward}
