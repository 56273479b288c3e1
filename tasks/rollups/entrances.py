"""The crossings and the status of each entrance of a place, minute by minute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.time_units import HOUR_US
from tasks.config.place import OPPOSITE_DIRECTION, Entrance, Place
from tasks.rollups.coverage import compute_coverage_columns
from tasks.rollups.month import MinuteSource
from tasks.rollups.status import CameraMinutes, Cause, format_minute_reasons
from tasks.store.day_tables import get_row_timestamps_us
from tasks.timestamps import get_day_bounds

# Footage that lags further behind that of another entrance is missing, and no longer awaited.
_MAX_FOOTAGE_LAG_US = 3 * HOUR_US
_ROUNDING_MARGIN_SECONDS = 0.5


@dataclass(frozen=True)
class EntranceMinutes:
    """One entrance's counts. Each array has an element for each minute of `camera_minutes`."""

    entrance: Entrance
    camera_minutes: CameraMinutes
    entered: np.ndarray
    """The people who came in. It is 0 where the weights are unreliable, as is `exited`."""
    exited: np.ndarray
    observed_seconds: np.ndarray
    """The seconds in which the line was counted, with any weights."""

    @property
    def trusted_seconds(self) -> np.ndarray:
        """The seconds that `entered` and `exited` stand for."""
        return np.where(self.camera_minutes.is_unreliable, 0, self.observed_seconds)

    def build_status_table(self, is_open: np.ndarray) -> pa.Table:
        """Return each minute's `severity`, `minute_reason` and the columns of `entrance_daily`."""
        camera, line, _ = self.entrance
        minutes = self.camera_minutes
        severities, cause_codes = minutes.classify_series(self.observed_seconds, is_open)
        return pa.table(
            {
                "camera": pa.repeat(camera, len(is_open)),
                "line": pa.repeat(line, len(is_open)),
                **compute_coverage_columns(minutes, self.observed_seconds, is_open),
                "undrawn_seconds": minutes.observed_seconds
                * (cause_codes == Cause.SHAPE_MISSING.code),
                "severity": severities,
                "minute_reason": format_minute_reasons(cause_codes, f"{camera}.{line}"),
            }
        )


def read_entrance_minutes(
    place: Place,
    sources: Mapping[str, MinuteSource],
    days: Sequence[date],
    minute_starts_us: np.ndarray,
) -> list[EntranceMinutes]:
    """Return the minutes of each entrance of `place` on the consecutive `days`.

    `sources` has each entrance's camera, and `minute_starts_us` every minute of `days`.
    """
    minutes_by_camera = {
        camera: _read_camera_minutes(source, place.timezone, days, minute_starts_us)
        for camera, source in sources.items()
    }
    last_footage_us = max(
        minute_starts_us[minutes.observed_seconds > 0].max(initial=0)
        for minutes in minutes_by_camera.values()
    )
    is_awaited = minute_starts_us >= last_footage_us - _MAX_FOOTAGE_LAG_US
    crossings_by_camera = {
        camera: source.read_minutes("crossings", days) for camera, source in sources.items()
    }
    entrance_minutes = []
    for door in place.doors:
        entrance = door[0]
        minutes = minutes_by_camera[entrance.camera]
        entered, exited, observed_seconds = _read_door_crossings(
            door, crossings_by_camera[entrance.camera], minute_starts_us, minutes.observed_seconds
        )
        entrance_minutes.append(
            EntranceMinutes(
                entrance,
                replace(minutes, is_pending=minutes.is_pending & is_awaited),
                entered * ~minutes.is_unreliable,
                exited * ~minutes.is_unreliable,
                observed_seconds,
            )
        )
    return entrance_minutes


def _read_door_crossings(
    door: Sequence[Entrance],
    crossings: pa.Table,
    minute_starts_us: np.ndarray,
    camera_seconds: np.ndarray,
) -> np.ndarray:
    """Return each minute's people in, people out and observed seconds, of shape (3, minutes).

    The lines of `door` are summed, except where one overlaps those before it, so that together they
    exceed the observed `camera_seconds`.
    """
    totals = np.zeros((3, len(minute_starts_us)))
    for _, line, inward in door:
        rows = _align_rows(crossings.filter(pc.field("line") == line), minute_starts_us)
        columns = (inward, OPPOSITE_DIRECTION[inward], "observed_seconds")
        values = np.array([rows[column].fill_null(0).to_numpy() for column in columns])
        is_disjoint = totals[2] + values[2] <= camera_seconds + _ROUNDING_MARGIN_SECONDS
        totals += values * ((totals[2] == 0) | is_disjoint)
    return totals


def _read_camera_minutes(
    source: MinuteSource, timezone: str, days: Sequence[date], minute_starts_us: np.ndarray
) -> CameraMinutes:
    """Return the state of the camera of `source` in every minute of `days`, published or not."""
    tzinfo = ZoneInfo(timezone)
    first_day = min(source.day_signatures, default=date.max)
    minutes = CameraMinutes.from_summary(
        source.store,
        _align_rows(source.read_minutes("summary", days), minute_starts_us),
        minute_starts_us,
        unfinished_start_us=get_day_bounds(source.get_unfinished_day(timezone), tzinfo)[0],
        is_first_period=first_day >= days[0],
    )
    if first_day > days[-1]:
        minutes.cause_codes[:] = Cause.BEFORE_FIRST_FOOTAGE.code
    return minutes


def _align_rows(rows: pa.Table, minute_starts_us: np.ndarray) -> pa.Table:
    """Return a row for each of `minute_starts_us`: that of the minute table `rows`, or nulls."""
    row_indices = np.full(len(minute_starts_us), -1)
    row_indices[np.searchsorted(minute_starts_us, get_row_timestamps_us(rows))] = np.arange(
        len(rows)
    )
    return rows.take(pa.array(row_indices, mask=row_indices < 0))
