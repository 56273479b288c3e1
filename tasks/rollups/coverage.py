"""The definition of a camera's coverage and gaps. Tables, alerts and reports all aggregate it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from countcore.time_units import MINUTE_US
from tasks.config.camera import Camera
from tasks.rollups.status import CameraMinutes, Cause
from tasks.store.cameras import read_camera_record_file
from tasks.store.store import Store
from tasks.timestamps import ONE_DAY, get_day_bounds

_MIN_OBSERVED_SECONDS = 30  # A minute with less observed time belongs to a gap.


class Coverage(NamedTuple):
    """The time in which footage is expected, and the parts of it that are not counted."""

    expected_seconds: float = 0
    missed_seconds: float = 0
    """The expected time that is not counted, including `pending_seconds`."""
    pending_seconds: float = 0
    """The expected time whose footage may still arrive."""

    @classmethod
    def from_row(cls, row: Mapping[str, float]) -> Coverage:
        """Return the coverage in a rollup's `row`."""
        return cls(*(row[column] for column in cls._fields))

    @classmethod
    def from_sum(cls, coverages: Sequence[Coverage]) -> Coverage:
        """Return the coverage of all the periods of `coverages` together."""
        return cls(*map(sum, zip(*coverages, strict=True)))

    @property
    def lost_seconds(self) -> float:
        """The time that is not counted, and is no longer awaited."""
        return self.missed_seconds - self.pending_seconds

    @property
    def fraction(self) -> float | None:
        """The counted fraction of the expected time that is not pending; None if there is none."""
        due_seconds = self.expected_seconds - self.pending_seconds
        return 1 - self.lost_seconds / due_seconds if due_seconds > 0 else None

    def is_below(self, min_coverage: float) -> bool:
        """Return whether it stays under `min_coverage` even if all pending time is counted."""
        return self.lost_seconds > 0 and (
            1 - self.lost_seconds / self.expected_seconds < min_coverage
        )


def read_unfinished_day(store: Store, camera: str, tzinfo: ZoneInfo) -> date:
    """Return the first day of `camera` whose footage may still arrive: today, unless recorded."""
    record = read_camera_record_file(store, camera)
    return (record and record.unfinished_day) or datetime.now(tzinfo).date()


def compute_coverage_columns(
    minutes: CameraMinutes, observed_seconds: np.ndarray, is_open: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the fields of `Coverage`, and `is_gap`, for each minute of a series of counts.

    A minute is expected if `is_open`, unless it is withdrawn or precedes the first footage. A gap
    is made of the expected or withdrawn minutes that are neither half observed nor pending.
    """
    is_expected = is_open & minutes.is_footage_expected
    is_withdrawn = minutes.cause_codes == Cause.WITHDRAWN.code
    return {
        "expected_seconds": 60.0 * is_expected,
        "missed_seconds": (60 - observed_seconds) * is_expected,
        "pending_seconds": (60 - minutes.observed_seconds) * (is_expected & minutes.is_pending),
        "is_gap": (observed_seconds < _MIN_OBSERVED_SECONDS)
        & (is_expected | is_withdrawn)
        & ~minutes.is_pending,
    }


def compute_uncounted_coverage(camera: Camera, days: Iterable[date], tzinfo: ZoneInfo) -> Coverage:
    """Return the coverage of `camera` on `days`, on which it has counted nothing."""
    open_minute_count = sum(
        camera.is_any_place_open(np.arange(*get_day_bounds(day, tzinfo), MINUTE_US), tzinfo).sum()
        for day in days
    )
    return Coverage(60.0 * open_minute_count, 60.0 * open_minute_count)


def get_last_due_day(camera: Camera, today: date) -> date:
    """Return the last day that is over, and that precedes the retirement of `camera`."""
    return min(today, camera.retirement_date or date.max) - ONE_DAY


def select_low_coverage_days(
    coverage_by_day: Mapping[date, Coverage], camera: Camera
) -> dict[date, float]:
    """Return the counted fraction of each day that cannot reach the minimum of `camera`.

    Days from the camera's retirement on are left out.
    """
    return {
        day: coverage.fraction or 0
        for day, coverage in coverage_by_day.items()
        if day < (camera.retirement_date or date.max) and coverage.is_below(camera.min_coverage)
    }
