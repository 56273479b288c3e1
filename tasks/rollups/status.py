"""The definition of a figure's status. Tables store it, and everything else reads it there.

Each minute of a camera, zone, line or entrance has a status, and a longer time has the worst of
its minutes'. It follows from stored data alone, so the time of day does not change it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.time_units import MINUTE_US
from tasks.store.store import Store
from tasks.store.views import select_unreliable_weights


class Status(StrEnum):
    """The values of the `status` column, in order of severity."""

    CLOSED = "closed"
    COMPLETE = "complete"
    IN_PROGRESS = "in progress"
    PARTIAL = "partial"
    UNRELIABLE = "unreliable"

    @property
    def severity(self) -> int:
        """The index of this status in the order of severity."""
        return list(Status).index(self)

    @classmethod
    def select_worst(cls, values: Iterable[str]) -> Status:
        """Return the most severe of `values`, or CLOSED if there are none."""
        return max(map(cls, values), key=lambda status: status.severity, default=cls.CLOSED)


class Cause(StrEnum):
    """Why a minute is not complete. Those up to WITHDRAWN are named after their `flags`."""

    DAMAGED = "damaged video"
    BLANK = "a black or covered picture"
    LIGHT = "a change of light"
    FROZEN = "a frozen picture"
    BLOCKED = "a blocked view"
    MOVED = "another view"
    WITHDRAWN = "withdrawn"
    NO_FOOTAGE = "no footage"
    BEFORE_FIRST_FOOTAGE = "before the first footage"
    SHAPE_MISSING = "not drawn on that footage"
    UNRELIABLE = "a calibration that cannot be trusted"
    PENDING = "not counted yet"

    @property
    def code(self) -> int:
        """The index of this cause, which stands for it in arrays."""
        return list(Cause).index(self)


REASON_SEPARATOR = "; "
"""The text between the causes in a `reason`."""
MINUTE_REASON_SEPARATOR = "\x1f"
"""The same in a minute's reason, which is split again, and so must not occur in a line's name."""
STATUS_AGGREGATES_SQL = f"""
    {[status.value for status in Status]}[max(severity) + 1] AS status,
    array_to_string(list_sort(list_distinct(
        string_split(string_agg(DISTINCT minute_reason, chr(31)), chr(31))
    )), '{REASON_SEPARATOR}') AS reason"""
"""The aggregates that give `status` and `reason` from `severity` and `minute_reason`."""
WORST_STATUS_SQL = f"arg_max(status, list_position({[status.value for status in Status]}, status))"
"""The aggregate that gives the most severe `status` of several rollup rows."""

# A series is complete if it lacks no more than this in any quarter hour.
_MAX_MISSED_SECONDS = 10
_QUARTER_HOUR_US = 15 * MINUTE_US


@dataclass(frozen=True)
class CameraMinutes:
    """The state of a camera in each of some minutes. All arrays have one element per minute."""

    timestamps_us: np.ndarray
    observed_seconds: np.ndarray
    cause_codes: np.ndarray
    """The code of the `Cause` that explains any time that the camera did not observe."""
    is_unreliable: np.ndarray
    """Whether the minute was counted with weights that are not to be trusted."""
    is_pending: np.ndarray
    """Whether footage of the minute may still arrive."""

    @classmethod
    def from_summary(
        cls,
        store: Store,
        summary: pa.Table,
        timestamps_us: np.ndarray,
        *,
        unfinished_start_us: int,
        is_first_period: bool,
    ) -> Self:
        """Build the state from `summary`, which has a row, perhaps null, for each timestamp.

        `timestamps_us` ascend. `unfinished_start_us` is the start of the first day that was not
        over when footage was last sought: from there, the minutes after the last footage are
        pending. If `is_first_period`, the camera has no footage before `summary`.
        """
        flags = summary["flags"].fill_null("")
        has_data = pc.or_(summary["weights_id"].is_valid(), pc.not_equal(flags, "")).to_numpy()
        cause_codes = np.full(len(summary), Cause.NO_FOOTAGE.code)
        if is_first_period and has_data.any():
            cause_codes[: has_data.argmax()] = Cause.BEFORE_FIRST_FOOTAGE.code
        for flags_text in pc.unique(flags).to_pylist():
            if causes := parse_flags(flags_text):
                cause_codes[pc.equal(flags, flags_text).to_numpy()] = causes[-1].code
        is_withdrawn = cause_codes == Cause.WITHDRAWN.code
        # The footage may end within its last minute, so that minute is pending too.
        last_footage_us = timestamps_us[has_data & ~is_withdrawn].max(initial=unfinished_start_us)
        observed_seconds = summary["observed_seconds"].fill_null(0).to_numpy()
        unreliable_ids = select_unreliable_weights(
            store, pc.unique(summary["weights_id"]).drop_null().to_pylist()
        )
        has_unreliable_id = pc.is_in(summary["weights_id"], pa.array(unreliable_ids, pa.string()))
        return cls(
            timestamps_us,
            observed_seconds,
            cause_codes,
            has_unreliable_id.to_numpy() & (observed_seconds > 0),
            (timestamps_us >= last_footage_us) & ~is_withdrawn,
        )

    @property
    def is_footage_expected(self) -> np.ndarray:
        """Whether each minute is neither withdrawn nor before the camera's first footage."""
        return ~np.isin(self.cause_codes, [Cause.WITHDRAWN.code, Cause.BEFORE_FIRST_FOOTAGE.code])

    def select_minutes(self, timestamps_us: np.ndarray) -> Self:
        """Return the state at `timestamps_us`, which may repeat."""
        indices = np.searchsorted(self.timestamps_us, timestamps_us)
        return type(self)(*(values[indices] for values in vars(self).values()))

    def classify_series(
        self,
        observed_seconds: np.ndarray,
        is_open: np.ndarray,
        series_indices: np.ndarray | int = 0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each minute's severity, and the code of its cause or -1, for a series of counts.

        The series is the camera's, a zone's or a line's, and has `observed_seconds`. If the
        minutes belong to several series, `series_indices` tells them apart.
        """
        missed_seconds = (60 - observed_seconds) * is_open
        # Time that the camera observed and the series did not will not arrive later.
        shape_missed_seconds = (self.observed_seconds - observed_seconds).clip(min=0) * is_open
        lost_seconds = np.where(self.is_pending, shape_missed_seconds, missed_seconds)
        _, quarter_indices = np.unique(
            self.timestamps_us // _QUARTER_HOUR_US + (np.asarray(series_indices, np.int64) << 32),
            return_inverse=True,
        )

        def is_significant(seconds: np.ndarray) -> np.ndarray:
            quarter_seconds = np.bincount(quarter_indices, seconds)[quarter_indices]
            return np.asarray((seconds > 0) & (quarter_seconds > _MAX_MISSED_SECONDS))

        conditions = [
            self.is_unreliable,
            is_significant(lost_seconds),
            is_significant(missed_seconds - lost_seconds),
        ]
        severities = np.select(
            conditions,
            [Status.UNRELIABLE.severity, Status.PARTIAL.severity, Status.IN_PROGRESS.severity],
            np.where(is_open, Status.COMPLETE.severity, Status.CLOSED.severity),
        )
        is_shape_missing = (observed_seconds == 0) & (self.observed_seconds > 0)
        loss_codes = np.where(is_shape_missing, Cause.SHAPE_MISSING.code, self.cause_codes)
        return severities, np.select(
            conditions, [Cause.UNRELIABLE.code, loss_codes, Cause.PENDING.code], -1
        )


def parse_flags(flags_text: str) -> list[Cause]:
    """Return the causes among the comma-separated `flags` of a minute."""
    names = flags_text.upper().split(",")
    return [Cause[name] for name in names if name in Cause.__members__]


def format_minute_reasons(cause_codes: np.ndarray, subject: str = "") -> pa.Array:
    """Return the text of each of `cause_codes`, null for -1. A fault's begins with `subject`."""
    texts = [
        f"{subject}: {cause}" if subject and cause != Cause.PENDING else cause.value
        for cause in Cause
    ]
    return pa.array(texts).take(pa.array(cause_codes, mask=cause_codes < 0))
