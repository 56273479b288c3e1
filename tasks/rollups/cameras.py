"""A camera's hourly and daily rollups, for the whole image and for each zone and line."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import override
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.frozen_model import compute_digest
from tasks.config.hours import is_any_open
from tasks.rollups.coverage import compute_coverage_columns
from tasks.rollups.month import (
    OVER_LIMIT_PERIODS_SQL,
    PERIOD_COLUMNS_SQL,
    ROLLUP_VERSION,
    RUN_ID_SQL,
    MinuteSource,
    RollupMonth,
    append_columns,
    group_days_by_month,
)
from tasks.rollups.status import STATUS_AGGREGATES_SQL, CameraMinutes, format_minute_reasons
from tasks.store.cameras import open_camera
from tasks.store.day_tables import get_row_timestamps_us
from tasks.store.manifest_loading import load_manifest
from tasks.store.sites.records import CameraRules, ZoneLimitsByView
from tasks.store.store import StoreFileError
from tasks.store.views import StoredView
from tasks.timestamps import ONE_DAY

# Most rollups are named `<scope>_<granularity>`. The whole image has the empty scope.
_KEYS_SQL_BY_GRANULARITY = {
    "daily": "date",
    "hourly": """date, utc_slot(60, local_time, time) AS time,
        local_slot(60, local_time) AS local_time""",
}
_COVERAGE_SQL = f"""sum(observed_seconds) AS observed_seconds,
    sum(observed_seconds) / (60 * count(*)) AS coverage, {STATUS_AGGREGATES_SQL}"""
_OCCUPANCY_SQL = f"""sum(person_seconds) / nullif(sum(observed_seconds), 0) AS people_mean,
    max(people_peak) AS people_peak, sum(person_seconds) AS person_seconds, {_COVERAGE_SQL}"""
_AGGREGATES_SQL_BY_SCOPE = {
    "": f"""{_OCCUPANCY_SQL}, sum(expected_seconds) AS expected_seconds,
        sum(missed_seconds) AS missed_seconds, sum(pending_seconds) AS pending_seconds,
        count(*) FILTER (flags LIKE '%assumed') AS assumed_minutes FROM summary""",
    "zone": f"""zone, {_OCCUPANCY_SQL}, sum(entries) AS entries, sum(exits) AS exits,
        mean_stay(sum(person_seconds) FILTER (entries IS NOT NULL), sum(entries + exits) / 2)
            AS mean_wait_seconds
        FROM zone_summary
        LEFT JOIN (SELECT time, zone, entries, exits FROM zone_passages) USING (time, zone)""",
    "line": f"""line, sum(forward) AS forward, sum(backward) AS backward, {_COVERAGE_SQL}
        FROM crossings""",
}
_GAPS_SQL = f"""
    SELECT date, {PERIOD_COLUMNS_SQL}, cause FROM (
        SELECT *, coalesce(nullif(flags, 'assumed'), 'no footage') AS cause,
            {RUN_ID_SQL.format("flags")}
        FROM summary WHERE is_gap
    ) GROUP BY date, cause, flags, run ORDER BY min(time)"""
_INPUT_TABLES_BY_SCOPE = {
    "": ["summary"],
    "zone": ["zone_summary", "zone_passages"],
    "line": ["crossings"],
}
# The columns of the minute tables that are null in a minute with unreliable weights.
_WITHHELD_COLUMNS = (
    "people_mean", "people_peak", "person_seconds", "entries", "exits", "forward", "backward"
)  # fmt: skip


@dataclass
class CameraMonth(RollupMonth):
    """One month of a camera's rollups."""

    source: MinuteSource
    days: list[date]
    rules: CameraRules
    """The site's rules. A zone that they do not name has the limit that it was counted with."""
    _minute_table_cache: dict[str, pa.Table] = field(default_factory=dict)

    @property
    @override
    def input_digest(self) -> str | None:
        signatures = [self.source.day_signatures[day] for day in self.days]
        return (
            compute_digest(
                ROLLUP_VERSION,
                signatures,
                self.rules.id,
                self._is_first_month,
                self._unfinished_day,
            )
            if all(signatures)
            else None
        )

    @override
    def prepare_query(self, table: str) -> str:
        if table == "zone_over_limit":
            self.register_table("zone_minutes", self._build_zone_minutes_with_limits())
            return OVER_LIMIT_PERIODS_SQL.format(keys="zone,", minutes="zone_minutes")
        if table == "gaps":
            self.register_table("summary", self._load_minute_table("summary"))
            return _GAPS_SQL
        scope, _, granularity = table.rpartition("_")
        for input_table in _INPUT_TABLES_BY_SCOPE[scope]:
            self.register_table(input_table, self._load_minute_table(input_table))
        return (
            f"SELECT {_KEYS_SQL_BY_GRANULARITY[granularity]}, {_AGGREGATES_SQL_BY_SCOPE[scope]} "
            "GROUP BY ALL ORDER BY ALL"
        )

    def _load_minute_table(self, table: str) -> pa.Table:
        """Return the month's rows of `table` with their status, cached.

        `summary` also gains the coverage columns. A minute with unreliable weights has null counts
        and no observed seconds, so that it is in no sum and no mean.
        """
        if table in self._minute_table_cache:
            return self._minute_table_cache[table]
        rows = self._summary if table == "summary" else self.source.read_minutes(table, self.days)
        if table != "summary":  # A day whose `summary` is corrupt has no known status.
            rows = rows.filter(pc.is_in(rows["date"], pc.unique(self._summary["date"])))
        timestamps_us = get_row_timestamps_us(rows)
        minutes = self._minutes.select_minutes(timestamps_us)
        is_open = self._is_open[np.searchsorted(self._minutes.timestamps_us, timestamps_us)]
        observed_seconds = rows["observed_seconds"].to_numpy()
        shape_column = next((name for name in ("zone", "line") if name in rows.column_names), None)
        severities, cause_codes = minutes.classify_series(
            observed_seconds,
            is_open,
            pc.index_in(rows[shape_column], pc.unique(rows[shape_column])).to_numpy()
            if shape_column
            else 0,
        )
        rows = append_columns(
            _withhold_counts(rows, minutes.is_unreliable),
            {"severity": severities, "minute_reason": format_minute_reasons(cause_codes)},
        )
        if table == "summary":
            rows = append_columns(
                rows, compute_coverage_columns(minutes, observed_seconds, is_open)
            )
        self._minute_table_cache[table] = rows
        return rows

    @property
    def _is_first_month(self) -> bool:
        return self.days[0] == min(self.source.day_signatures)

    @property
    def _unfinished_day(self) -> date:
        """The first day that may still get footage, limited so that a past month's is constant."""
        return min(self.source.get_unfinished_day(self.rules.timezone), self.days[-1] + ONE_DAY)

    @cached_property
    def _summary(self) -> pa.Table:
        return self.source.read_minutes("summary", self.days)

    @cached_property
    def _minutes(self) -> CameraMinutes:
        # The day's start is looked up, since a camera without a site has no time zone in `rules`.
        timestamps_us = get_row_timestamps_us(self._summary)
        is_unfinished = self._summary["date"].to_numpy() >= np.datetime64(self._unfinished_day)
        return CameraMinutes.from_summary(
            self.source.store,
            self._summary,
            timestamps_us,
            unfinished_start_us=timestamps_us[is_unfinished].min(initial=np.iinfo(np.int64).max),
            is_first_period=self._is_first_month,
        )

    @cached_property
    def _is_open(self) -> np.ndarray:
        """For each of `_minutes`, whether one of the camera's places is open."""
        timestamps_us = self._minutes.timestamps_us
        if not len(timestamps_us):
            return np.zeros(0, bool)
        return is_any_open(self.rules.opening_hours, timestamps_us, ZoneInfo(self.rules.timezone))

    def _build_zone_minutes_with_limits(self) -> pa.Table:
        """Return `zone_summary` with the `people`, `peak` and `people_limit` of each row.

        The limit comes from `rules`, or else from the view that the row was counted with. It is
        null for a zone without one.
        """
        rows = self._load_minute_table("zone_summary")
        timestamps_us = get_row_timestamps_us(rows)
        encoded_zones = rows["zone"].combine_chunks().dictionary_encode()
        zone_names = encoded_zones.dictionary.to_pylist()
        zone_indices = encoded_zones.indices.to_numpy()
        row_limits = np.full(len(rows), np.nan)
        is_resolved = np.zeros(len(rows), bool)

        def apply_limits(limits_by_view: ZoneLimitsByView, row_mask: np.ndarray) -> None:
            view_indices = np.searchsorted(
                [since_us for since_us, _ in limits_by_view[1:]], timestamps_us, "right"
            )
            for view_index, (_, limit_by_zone) in enumerate(limits_by_view):
                for zone_name in limit_by_zone.keys() & zone_names:
                    is_match = (
                        row_mask
                        & (view_indices == view_index)
                        & (zone_indices == zone_names.index(zone_name))
                    )
                    row_limits[is_match] = limit_by_zone[zone_name] or np.nan
                    is_resolved[is_match] = True

        apply_limits(self.rules.zone_limits, ~is_resolved)
        dates = rows["date"].to_numpy()
        for day in np.unique(dates[~is_resolved & (rows["observed_seconds"].to_numpy() > 0)]):
            apply_limits(list(self._iter_stored_limits(day.item())), ~is_resolved & (dates == day))
        rows = rows.rename_columns({"people_mean": "people", "people_peak": "peak"})
        return rows.append_column("people_limit", pa.array(row_limits, from_pandas=True))

    def _iter_stored_limits(self, day: date) -> Iterator[tuple[int, dict[str, float | None]]]:
        """Yield the start in microseconds and the zone limits of each view that counted `day`.

        A view is skipped if it repeats the previous one, or if its file is unreadable.
        """
        store, previous_view_id = self.source.store, ""
        segments = load_manifest(open_camera(store, self.source.camera), day).segments
        for start_us, view_id in sorted(
            (max(since_us, segment.start), view_id)
            for segment in segments
            for since_us, view_id in segment.views
        ):
            if view_id != previous_view_id:
                previous_view_id = view_id
                with suppress(StoreFileError):
                    zones = store.load_by_hash("views", view_id, StoredView).shapes.zones
                    yield start_us, {name: zone.limit for name, zone in zones.items()}


def _withhold_counts(rows: pa.Table, is_withheld: np.ndarray) -> pa.Table:
    """Return `rows` of a minute table, as if nothing had been observed where `is_withheld`."""
    for index, name in enumerate(rows.column_names):
        if name in _WITHHELD_COLUMNS or name == "observed_seconds":
            replacement = pa.scalar(None if name in _WITHHELD_COLUMNS else 0, pa.float64())
            rows = rows.set_column(index, name, pc.if_else(is_withheld, replacement, rows[name]))
    return rows


def iter_camera_months(source: MinuteSource, rules: CameraRules) -> Iterator[RollupMonth]:
    """Yield a `CameraMonth` for each month in which `source` has a published day, in order."""
    return (CameraMonth(source, days, rules) for days in group_days_by_month(source.day_signatures))
