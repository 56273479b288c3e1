"""Alerts on the entrances of places, from `entrance_daily`, for `nightly`, `status` and reports."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from tasks.analysis.alerts import UNRELIABLE_REMEDY
from tasks.analysis.query import QueryScope, StoreDatabase
from tasks.config.camera import Camera
from tasks.config.site import Site
from tasks.formatting import format_days, format_duration
from tasks.rollups.coverage import Coverage
from tasks.rollups.status import Status
from tasks.store.store import Store

# With less time lost, a day that can still reach its minimum coverage raises no alert.
_MIN_EARLY_ALERT_SECONDS = 30 * 60

type _Row = dict[str, Any]


@dataclass(frozen=True)
class EntranceAlert:
    """One kind of fault of one entrance."""

    camera: str
    state: str
    """The kind of fault, as `status` shows it."""
    days: list[date]
    """The days that have the fault, in order."""
    description: str
    """A clause on the fault and on the place that it affects, in a manager's words."""
    remedy: str
    is_current: bool
    """Whether the fault is on the last day with footage, or the last finished day, or later."""
    is_certain: bool = True
    """False for low coverage on a day that can still reach its minimum."""

    @property
    def message(self) -> str:
        """The description and the remedy."""
        return f"{self.description}. {self.remedy}"


def find_entrance_alerts(
    store: Store,
    site: Site,
    cameras: Sequence[Camera],
    days: Collection[date],
    excluded_urls: Collection[str] = (),
) -> list[EntranceAlert]:
    """Return the alerts on `days` for the entrances that `cameras` count.

    Low coverage is left out on a day on which the camera's own alert reports it. Raise
    CorruptFilesError for a corrupt file that is not in `excluded_urls`.
    """
    camera_by_name = {camera.name: camera for camera in cameras if camera.places}
    if not camera_by_name:
        return []
    database = StoreDatabase(store, QueryScope(list(camera_by_name), days, excluded_urls), site)
    camera_coverages = {
        (row["camera"], row["date"]): Coverage.from_row(row)
        for row in database.run_query("FROM daily").to_pylist()
    }
    rows_by_entrance = defaultdict(list)
    sql = "FROM entrance_daily JOIN places USING (place) ORDER BY place, camera, line, date"
    for row in database.run_query(sql).to_pylist():
        camera = camera_by_name.get(row["camera"])
        if camera and row["date"] < (camera.retirement_date or date.max):
            camera_coverage = camera_coverages.get((camera.name, row["date"]), Coverage())
            row["is_camera_low"] = camera_coverage.is_below(camera.min_coverage)
            rows_by_entrance[row["place"], camera.name, row["line"]].append(row)
    return [
        alert
        for (_, camera_name, _), rows in rows_by_entrance.items()
        for alert in _iter_alerts(rows, camera_by_name[camera_name].min_coverage)
    ]


def _iter_alerts(rows: Sequence[_Row], min_coverage: float) -> Iterator[EntranceAlert]:
    """Yield an alert for each kind of fault in one entrance's `rows`, which are in order of day."""
    door, place = f'the entrance "{rows[0]["line"]}"', rows[0]["display_name"]
    coverage_by_day = {row["date"]: Coverage.from_row(row) for row in rows}
    last_finished_day = max(
        (day for day, coverage in coverage_by_day.items() if not coverage.pending_seconds),
        default=date.min,
    )
    last_footage_day = max(
        (
            row["date"]
            for row in rows
            if row["undrawn_seconds"] or row["missed_seconds"] < row["expected_seconds"]
        ),
        default=date.max,
    )
    # A fault of the set-up lasts until later footage is free of it.
    current_day = min(last_finished_day, last_footage_day)
    camera = rows[0]["camera"]

    if days := [row["date"] for row in rows if row["status"] == Status.UNRELIABLE]:
        description = (
            f"the visitors of {place} are unreliable on {format_days(days)}: the count at {door} "
            "cannot be trusted, and is left out"
        )
        yield EntranceAlert(
            camera, "unreliable", days, description, UNRELIABLE_REMEDY, days[-1] >= current_day
        )
    if days := [row["date"] for row in rows if row["undrawn_seconds"]]:
        description = (
            f"the visitors of {place} are partial on {format_days(days)}: {door} is not drawn on "
            "that footage"
        )
        remedy = "If the camera has moved, draw the line again. Then run `peoplecount recount`."
        yield EntranceAlert(
            camera, "door not counted", days, description, remedy, days[-1] >= current_day
        )
    low_rows = [
        row
        for row in rows
        if not row["is_camera_low"]
        and row["date"] not in days
        and _is_low(coverage_by_day[row["date"]], min_coverage)
    ]
    if days := [row["date"] for row in low_rows]:
        coverage = coverage_by_day[days[-1]]
        description = (
            f"the visitors of {place} are partial on {format_days(days)}: {door} missed "
            f"{format_duration(coverage.lost_seconds)} of the opening hours"
            f"{' on the last' if days[1:] else ''} ({low_rows[-1]['reason']})"
        )
        yield EntranceAlert(
            camera,
            "low coverage",
            days,
            description,
            "Check the camera and the recorder.",
            days[-1] >= last_finished_day,
            any(coverage_by_day[day].is_below(min_coverage) for day in days),
        )


def _is_low(coverage: Coverage, min_coverage: float) -> bool:
    """Return whether `coverage` cannot reach `min_coverage`, or is unfinished and has lost much."""
    is_at_risk = coverage.pending_seconds > 0 and coverage.lost_seconds >= _MIN_EARLY_ALERT_SECONDS
    return coverage.is_below(min_coverage) or (is_at_risk and min_coverage > 0)
