"""The daily health of a camera (coverage, gaps, view changes, drift), from its published tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.signal.run_lengths import find_true_runs
from countcore.vision.frame_quality import Quality
from tasks.analysis.totals import read_failure_messages
from tasks.config.camera import Camera
from tasks.rollups.coverage import Coverage, compute_coverage_columns, read_unfinished_day
from tasks.rollups.status import CameraMinutes
from tasks.store.catalog import get_first_recording_day
from tasks.store.day_tables import get_row_timestamps_us
from tasks.store.store import CameraStore, read_table, read_table_or_none
from tasks.timestamps import UNDATED, format_day, get_day_bounds

_OK_NAME = Quality.OK.name.lower()
_MOVED_NAME = Quality.MOVED.name.lower()


@dataclass(frozen=True, eq=False)
class DayHealth:
    """One camera-day's observed time, quality flags and failures."""

    day: date
    minute_starts: list[datetime]
    """The start of each minute, in the camera's time zone."""
    is_open: list[bool]
    """For each minute, whether one of the camera's places is open. True if it has no places."""
    observed_seconds: list[float]
    """The counted seconds of each minute."""
    person_seconds: float
    """The integral of the count over the day."""
    peak: float | None
    """The day's highest count, or None if nothing is counted."""
    flags_by_minute: list[set[str]]
    weights_id: str | None
    """The id of the weights that the day used last, or None if it used none."""
    failure_messages: list[str]
    coverage: Coverage
    is_gap: np.ndarray
    """For each minute, whether it is expected and belongs to a gap."""
    is_unreliable: bool
    """Whether any of the day was counted with weights that are not to be trusted."""
    is_displaced_at_end: bool
    """Whether the day has frames of another view, with no counted frame after the last of them."""

    @property
    def last_counted_time(self) -> datetime | None:
        """The start of the last minute with observed time, or None if there is none."""
        return next(
            (
                start
                for start, seconds in zip(
                    self.minute_starts[::-1], self.observed_seconds[::-1], strict=True
                )
                if seconds
            ),
            None,
        )

    @property
    def all_flags(self) -> list[str]:
        """The distinct flags of all minutes, sorted."""
        return sorted(set().union(*self.flags_by_minute))

    def find_longest_gap(self) -> tuple[datetime, int]:
        """Return the start and the minutes of the longest gap; the day's start and 0 if none."""
        gaps = find_true_runs(self.is_gap)
        start_index, end_index = max(gaps, key=lambda gap: gap[1] - gap[0], default=(0, 0))
        return self.minute_starts[start_index], end_index - start_index

    def find_view_changes(self) -> list[tuple[datetime, int]]:
        """Return the start and the minutes of each run of open minutes that show another view."""
        is_moved = np.array([_MOVED_NAME in flags for flags in self.flags_by_minute]) & self.is_open
        return [
            (self.minute_starts[start_index], end_index - start_index)
            for start_index, end_index in find_true_runs(is_moved)
        ]

    def find_displacement_start(self) -> datetime | None:
        """Return the first minute of the view change that lasts to the day's end, or None."""
        moved_starts = [
            start
            for start, flags in zip(self.minute_starts, self.flags_by_minute, strict=True)
            if _MOVED_NAME in flags
        ]
        if not moved_starts or not self.is_displaced_at_end:
            return None
        last_counted = self.last_counted_time
        return next(
            (start for start in moved_starts if last_counted is None or start >= last_counted),
            moved_starts[-1],
        )


def read_day_health(store: CameraStore, camera: Camera, day: date) -> DayHealth:
    """Return the health of `camera` on `day`, which must have a readable `summary` table."""
    summary = read_table(store.get_file_url("summary", day))
    weights_ids = pc.drop_null(summary["weights_id"]).to_pylist()
    timestamps_us = get_row_timestamps_us(summary)
    is_open = camera.is_any_place_open(timestamps_us, store.tzinfo)
    unfinished_day = read_unfinished_day(store.root, store.name, store.tzinfo)
    minutes = CameraMinutes.from_summary(
        store.root,
        summary,
        timestamps_us,
        unfinished_start_us=get_day_bounds(unfinished_day, store.tzinfo)[0],
        is_first_period=day == get_first_recording_day(store),
    )
    columns = compute_coverage_columns(minutes, minutes.observed_seconds, is_open)
    return DayHealth(
        day=day,
        minute_starts=[start.astimezone(store.tzinfo) for start in summary["time"].to_pylist()],
        is_open=is_open.tolist(),
        observed_seconds=summary["observed_seconds"].to_pylist(),
        person_seconds=pc.sum(summary["person_seconds"]).as_py() or 0,
        peak=pc.max(summary["people_peak"]).as_py(),
        flags_by_minute=[
            set(flags.split(",")) if flags else set() for flags in summary["flags"].to_pylist()
        ],
        weights_id=weights_ids[-1] if weights_ids else None,
        failure_messages=read_failure_messages(store, day),
        coverage=Coverage.from_row({name: float(values.sum()) for name, values in columns.items()}),
        is_gap=columns["is_gap"] & (columns["expected_seconds"] > 0),
        is_unreliable=bool(minutes.is_unreliable.any()),
        is_displaced_at_end=any(
            _MOVED_NAME in (flags or "") for flags in summary["flags"].to_pylist()
        )
        and _is_last_frame_moved(store, day),
    )


def _is_last_frame_moved(store: CameraStore, day: date) -> bool:
    """Return whether the last frame of `day` that is "ok" or "moved" is "moved"; True if none."""
    qualities = read_table(store.get_file_url("counts", day), ["quality"])["quality"]
    view_qualities = qualities.filter(pc.is_in(qualities, pa.array([_OK_NAME, _MOVED_NAME])))
    return not len(view_qualities) or view_qualities[-1].as_py() == _MOVED_NAME


def describe_drift(store: CameraStore, days: Sequence[date]) -> list[str]:
    """Return one alert for the latest of `days` whose audit found drift, or none.

    Drift is a disagreement between the counts from the points and those of the detector.
    """
    for day in sorted(days, reverse=True):
        audit = read_table_or_none(store.get_file_url("audit", day))
        if audit is None:
            continue
        for row in audit.to_pylist():
            if row["verdict"] == "drifted":
                return [
                    f"it has drifted: on {row['looks']} looks of {format_day(day)}, the points "
                    f"gave {row['points_mean']:.1f} people and the detector "
                    f"{row['detector_mean']:.1f}. `peoplecount render` shows what is counted."
                ]
    return []


def iter_day_health_reversed(store: CameraStore, camera: Camera) -> Iterator[DayHealth]:
    """Yield the health of each published, dated day of `camera`, from the latest backwards."""
    for day in reversed(store.list_days("summary")):
        if day != UNDATED and store.list_files("summary", day):
            yield read_day_health(store, camera, day)
