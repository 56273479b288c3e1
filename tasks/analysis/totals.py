"""Totals of the published counts and failures, over days or over recordings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.signal.intervals import Interval, IntervalSet
from countcore.vision.frame_quality import Quality
from tasks.footage.recording import Recording
from tasks.pipeline.result import summarise_messages
from tasks.store.day_tables import convert_counts_to_series
from tasks.store.store import CameraStore, Store, read_table, read_table_or_none
from tasks.store.views import select_unreliable_weights
from tasks.timestamps import UNDATED

_HINTS_BY_QUALITY = {Quality.MOVED: " (it shows another view than the weights were calibrated on)"}


@dataclass(frozen=True)
class CountTotals:
    """Summary statistics of published frames."""

    mean: float | None
    """The time-weighted mean number of people, or None if no frame is counted."""
    peak: float | None
    """The highest number of people, or None if no frame is counted."""
    seconds_by_quality: dict[Quality, float]
    """The seconds of footage with each quality that occurs."""
    is_unreliable: bool = False
    """Whether any frame is counted with weights that are not to be trusted."""

    @property
    def coverage(self) -> float | None:
        """The fraction of the footage that is counted, or None if there is no footage."""
        total_seconds = sum(self.seconds_by_quality.values())
        return self.seconds_by_quality.get(Quality.OK, 0) / total_seconds if total_seconds else None

    @property
    def is_withdrawn(self) -> bool:
        """Whether any of the footage is withdrawn."""
        return Quality.WITHDRAWN in self.seconds_by_quality

    def describe_uncounted_footage(self) -> list[str]:
        """Return a message with the seconds of footage for each quality other than OK."""
        return [
            f"{seconds:.1f} s of footage are not counted: "
            f"{quality.name.lower()}{_HINTS_BY_QUALITY.get(quality, '')}"
            for quality, seconds in sorted(self.seconds_by_quality.items())
            if quality != Quality.OK
        ]


def iter_published_frames(
    store: CameraStore, days: Iterable[date], recordings: Sequence[Recording] | None = None
) -> Iterator[pa.Table]:
    """Yield the `counts` of each of `days` that has any, as a series table.

    Unless `recordings` is None, only rows with the source or within the time of one are kept.
    """
    published_days = set(store.list_days("counts"))
    for day in (day for day in days if day in published_days):
        frames = convert_counts_to_series(read_table(store.get_file_url("counts", day)))
        if recordings is not None:
            candidates = [
                recording
                for recording in recordings
                if (recording.start is None) == (day == UNDATED)
            ]
            recorded_intervals = IntervalSet(
                (
                    Interval(recording.source, recording.start_or_zero, recording.end)
                    for recording in candidates
                ),
                is_dated=day != UNDATED,
            )
            has_source = pc.is_in(
                frames["source"],
                pa.array([recording.source for recording in candidates], pa.string()),
            )
            frames = frames.filter(
                recorded_intervals.contains_frames(frames) | has_source.to_numpy()
            )
        yield frames


def compute_totals(store: Store, daily_tables: Iterable[pa.Table]) -> CountTotals:
    """Return the totals of the series in `daily_tables`, whose weights are in `store`."""
    weights_ids = set()
    seconds_by_quality: dict[Quality, float] = defaultdict(float)
    person_seconds, peak = 0.0, 0.0
    for frames in daily_tables:
        durations_seconds, people_counts = (
            frames[column].to_numpy().astype(float) for column in ("duration", "people")
        )
        for quality, seconds in enumerate(
            np.bincount(frames["quality"].to_numpy(), durations_seconds)
        ):
            if seconds:
                seconds_by_quality[Quality(quality)] += float(seconds)
        counted_ids = frames["weights_id"].filter(~np.isnan(people_counts))
        weights_ids.update(pc.unique(counted_ids).drop_null().to_pylist())
        person_seconds += float(np.nansum(people_counts * durations_seconds))
        peak = max(peak, float(np.nan_to_num(people_counts).max(initial=0)))
    counted_seconds = seconds_by_quality.get(Quality.OK)
    return CountTotals(
        person_seconds / counted_seconds if counted_seconds else None,
        peak if counted_seconds else None,
        dict(seconds_by_quality),
        bool(select_unreliable_weights(store, weights_ids)),
    )


def read_failure_messages(
    store: CameraStore, day: date, sources: set[str] | None = None
) -> list[str]:
    """Return "source: cause" for each failure on `day`, only of `sources` unless that is None."""
    table = read_table_or_none(store.get_file_url("failures", day))
    rows = [] if table is None else table.to_pylist()
    return [
        f"{row['source']}: {row['cause']}"
        for row in rows
        if sources is None or row["source"] in sources
    ]


def summarise_failures(failure_messages: Sequence[str]) -> list[str]:
    """Return `failure_messages` merged into at most one message, with the retry condition."""
    summaries = summarise_messages(
        failure_messages, "faulty recordings are in the `failures` table"
    )
    return [
        f"{summary}. A recording is tried again when its file or its rate changes."
        for summary in summaries
    ]
