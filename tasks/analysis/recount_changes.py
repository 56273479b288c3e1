"""The published figures of cameras and places, beside those that a recount would publish.

Both come from the rollups' own queries. One month of one camera or place is read at a time, so that
memory use does not grow with the number of cameras.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple, override

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.config.place import Place
from tasks.rollups.cameras import iter_camera_months
from tasks.rollups.month import MinuteSource, RollupMonth
from tasks.rollups.places import iter_place_months
from tasks.rollups.status import Status
from tasks.rollups.tables import ROLLUP_SCHEMAS
from tasks.store.day_tables import get_row_timestamps_us
from tasks.store.manifest_loading import load_manifest
from tasks.store.sites.records import CameraRules
from tasks.store.store import CameraStore, Store, read_table
from tasks.store.views import select_unreliable_weights
from tasks.timestamps import DateRange

SubjectKind = Literal["place", "camera", "line", "zone"]


class FigureKey(NamedTuple):
    """The identity of one figure."""

    kind: SubjectKind
    camera: str | None
    """The camera, or None for a place."""
    name: str
    measure: str
    """The name of the published column that the figure aggregates."""


class Figure(NamedTuple):
    """One figure over the previewed days. The default is a figure that does not exist."""

    value: float | None = None
    status: str | None = None
    """The worst status of its days."""


Figures = dict[FigureKey, Figure]

CHANGES_SCHEMA = pa.schema(
    dict.fromkeys(("weights", *FigureKey._fields), pa.string())
    | dict.fromkeys(("old", "new"), pa.float64())
    | dict.fromkeys(("old_status", "new_status"), pa.string())
)

_OCCUPANCY_AGGREGATES = {
    "person_seconds": pc.sum,
    "observed_seconds": pc.sum,
    "people_peak": pc.max,
}
_AGGREGATES_BY_KIND = {
    "place": {"visitors_in": pc.sum, "visitors_out": pc.sum, "inside_peak": pc.max},
    "camera": _OCCUPANCY_AGGREGATES,
    "line": dict.fromkeys(("forward", "backward", "observed_seconds"), pc.sum),
    "zone": _OCCUPANCY_AGGREGATES | dict.fromkeys(("entries", "exits"), pc.sum),
}
_CAMERA_TABLE_BY_KIND: dict[SubjectKind, str] = {
    "camera": "daily",
    "line": "line_daily",
    "zone": "zone_daily",
}


@dataclass
class StagedMinuteSource(MinuteSource):
    """A reader of a camera's published tables, in which staged days replace published ones."""

    staging_store: Store | None = None
    staged_days: frozenset[date] = frozenset()

    @override
    def read_day(self, table: str, day: date) -> pa.Table | None:
        if self.staging_store and day in self.staged_days:
            directory_url = self.staging_store.get_directory_url(table, self.camera, day)
            return read_table(f"{directory_url}/part.parquet")
        return super().read_day(table, day)


@dataclass(frozen=True)
class CameraFigures:
    """One candidate's figures for a camera and its shapes, with its count in each minute."""

    figures: Figures
    minutes: pa.Table
    """The `time`, `source`, `seconds` and `people` of each minute with a count."""


@dataclass(frozen=True)
class PlaceFigures:
    """One candidate's figures for a place, with the daily rows that they aggregate."""

    figures: Figures
    daily_rows: pa.Table
    """The rows of `place_daily`."""


def compute_camera_figures(
    store: CameraStore, source: MinuteSource, rules: CameraRules, days: Sequence[date]
) -> CameraFigures:
    """Return the figures of the camera, its lines and its zones on the ascending, dated `days`."""
    rows_by_table = _compute_daily_rows(
        iter_camera_months(source, rules), _CAMERA_TABLE_BY_KIND.values(), (days[0], days[-1])
    )
    figures = _aggregate_days("camera", store.name, store.name, rows_by_table["daily"])
    for kind in ("line", "zone"):
        rows = rows_by_table[_CAMERA_TABLE_BY_KIND[kind]]
        for name in sorted(rows[kind].unique().to_pylist()):
            figures |= _aggregate_days(kind, store.name, name, rows.filter(pc.field(kind) == name))
    minutes = pa.concat_tables(_read_counted_minutes(store, source, day) for day in days)
    return CameraFigures(figures, minutes)


def compute_place_figures(
    place: Place, sources: Mapping[str, MinuteSource], period: DateRange
) -> PlaceFigures:
    """Return the figures of `place` in `period`, from the `sources` of its entrances' cameras."""
    (rows,) = _compute_daily_rows(
        iter_place_months(place, sources), ["place_daily"], period
    ).values()
    return PlaceFigures(_aggregate_days("place", None, place.name, rows), rows)


def build_changes_table(
    candidate_names: Sequence[str], figures_by_subject: Iterable[Sequence[Figures]]
) -> pa.Table:
    """Return a `CHANGES_SCHEMA` row for each figure and each of `candidate_names`.

    Each item of `figures_by_subject` has the published figures, and then each candidate's. A figure
    that one side lacks is null there.
    """
    rows = [
        {"weights": name, **key._asdict(), "old": old.value, "new": new.value}
        | {"old_status": old.status, "new_status": new.status}
        for old_figures, *candidate_figures in figures_by_subject
        for name, figures in zip(candidate_names, candidate_figures, strict=True)
        for key in old_figures | figures
        for old, new in [(old_figures.get(key, Figure()), figures.get(key, Figure()))]
    ]
    return pa.Table.from_pylist(rows, CHANGES_SCHEMA)


def compute_minute_differences(old_minutes: pa.Table, new_minutes: pa.Table) -> np.ndarray:
    """Return new minus old people for each minute that both `CameraFigures.minutes` have."""
    old_people, new_people = (
        minutes.select(["time", "people"]) for minutes in (old_minutes, new_minutes)
    )
    paired = old_people.join(
        new_people, "time", join_type="inner", right_suffix="_new", use_threads=False
    )
    return np.asarray(paired["people_new"].to_numpy() - paired["people"].to_numpy())


def _compute_daily_rows(
    months: Iterable[RollupMonth], table_names: Collection[str], period: DateRange
) -> dict[str, pa.Table]:
    """Return the rows in `period` of each rollup in `table_names`, computed from `months`."""
    first_day, last_day = period
    is_in_period = (pc.field("date") >= first_day) & (pc.field("date") <= last_day)
    tables_by_name = {name: [ROLLUP_SCHEMAS[name].empty_table()] for name in table_names}
    for month in months:
        if month.days[0] <= last_day and first_day <= month.days[-1]:
            for name, tables in tables_by_name.items():
                tables.append(month.compute_table(name).filter(is_in_period))
    return {name: pa.concat_tables(tables) for name, tables in tables_by_name.items()}


def _aggregate_days(kind: SubjectKind, camera: str | None, name: str, rows: pa.Table) -> Figures:
    """Return the figures of one subject from its daily `rows`."""
    values = {
        column: aggregate(rows[column]).as_py()
        for column, aggregate in _AGGREGATES_BY_KIND[kind].items()
    }
    if "person_seconds" in values:
        person_seconds, observed_seconds = values["person_seconds"], values["observed_seconds"]
        values["people_mean"] = person_seconds / observed_seconds if observed_seconds else None
    status = Status.select_worst(rows["status"].to_pylist()).value
    return {
        FigureKey(kind, camera, name, measure): Figure(value, status)
        for measure, value in values.items()
    }


def _read_counted_minutes(store: CameraStore, source: MinuteSource, day: date) -> pa.Table:
    """Return the minutes of `day` with a reliable count, each with the last recording to begin."""
    summary = source.read_minutes("summary", [day])
    unreliable_ids = select_unreliable_weights(
        store.root, summary["weights_id"].unique().drop_null().to_pylist()
    )
    is_unreliable = pc.field("weights_id").isin(pa.array(unreliable_ids, pa.string()))
    minutes = summary.filter(pc.field("people_mean").is_valid() & ~is_unreliable)
    columns = {name: minutes[name] for name in ("time", "source", "seconds")}
    if snapshots := sorted(load_manifest(store, day).recordings, key=lambda row: row.start or 0):
        starts_us = np.array([snapshot.start or 0 for snapshot in snapshots])
        timestamps_us = get_row_timestamps_us(minutes)
        indices = (np.searchsorted(starts_us, timestamps_us, "right") - 1).clip(min=0)
        columns["source"] = pa.array([snapshot.source for snapshot in snapshots]).take(indices)
        columns["seconds"] = (timestamps_us - starts_us[indices]) / MICROSECONDS_PER_SECOND
    return pa.table(columns | {"people": minutes["people_mean"]})
