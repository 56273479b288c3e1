"""One month of a camera or a place: the unit in which rollups are computed and stored."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cache, cached_property
from itertools import groupby
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa

from countcore.counting.occupancy import MIN_DWELL_VISITS
from tasks import files
from tasks.rollups.coverage import read_unfinished_day
from tasks.rollups.tables import ROLLUP_SCHEMAS
from tasks.store.cameras import read_camera_record_file
from tasks.store.change_detection import read_day_signatures
from tasks.store.store import CorruptFilesError, Store, read_table_or_none
from tasks.store.tables import TABLE_SCHEMAS
from tasks.timestamps import UNDATED

ROLLUP_VERSION = 3
"""The version of the rollup logic. Increment it when the same minutes would give other rollups."""

# `local_slot` and `utc_slot` give the start of the wall-clock slot of `minutes` that holds a row.
# `mean_stay` is Little's law, and is null for too few visits.
_MACROS_SQL = f"""
    CREATE MACRO local_slot(minutes, local_time) AS time_bucket(to_minutes(minutes), local_time);
    CREATE MACRO utc_slot(minutes, local_time, utc_time) AS
        make_timestamptz(epoch_us(utc_time) - 60000000 * (minute(local_time) % minutes));
    CREATE MACRO mean_stay(person_seconds, visit_count) AS
        CASE WHEN visit_count >= {MIN_DWELL_VISITS} THEN person_seconds / visit_count END"""
RUN_ID_SQL = "epoch_us(time) // 60000000 - row_number() OVER (PARTITION BY {} ORDER BY time) AS run"
"""A column that is equal for consecutive minutes that agree in the columns `{}` (SQL islands)."""

PERIOD_COLUMNS_SQL = """arg_min(local_time, time) AS start_time,
    arg_max(local_time, time) + INTERVAL 1 MINUTE AS end_time, count(*) AS minutes"""
"""The aggregates that give the local start, local end and length of a run of minutes."""
OVER_LIMIT_PERIODS_SQL = f"""
    SELECT {{keys}} min(date) AS date, {PERIOD_COLUMNS_SQL}, max(peak) AS peak, people_limit
    FROM (
        SELECT *, {RUN_ID_SQL.format("{keys} people_limit")}
        FROM {{minutes}} WHERE people > people_limit
    ) GROUP BY {{keys}} people_limit, run ORDER BY start_time, {{keys}} people_limit"""
"""A query for the runs of minutes in the table `{minutes}` whose `people` exceed `people_limit`.

`{keys}` holds any further grouping columns, each followed by a comma.
"""


@dataclass
class MinuteSource:
    """A reader of one camera's published minute tables."""

    store: Store
    camera: str
    excluded_urls: Collection[str] = ()
    """The URLs of files that are known to be corrupt, and are skipped without an error."""
    _unfinished_day: date | None = field(default=None, init=False)

    @cached_property
    def day_signatures(self) -> dict[date, str | None]:
        """The signature of each published, dated day. None until it is checked, as in format 1."""
        signatures = read_day_signatures(self.store, self.camera)
        published_days = self.store.list_days("summary", self.camera)
        return {day: signatures.get(day) for day in published_days if day != UNDATED}

    @property
    def first_requested_day(self) -> date | None:
        """The earliest day that a user has asked `nightly` to count, if any."""
        record = read_camera_record_file(self.store, self.camera)
        return record.first_requested_day if record else None

    def get_unfinished_day(self, timezone: str) -> date:
        """Return the first day whose footage may still arrive. It is read once."""
        self._unfinished_day = self._unfinished_day or read_unfinished_day(
            self.store, self.camera, ZoneInfo(timezone)
        )
        return self._unfinished_day

    def read_minutes(self, table: str, days: Iterable[date]) -> pa.Table:
        """Return the rows of the minute table `table` on `days`, with a `date` column added.

        Raise CorruptFilesError for a corrupt file that is not in `excluded_urls`.
        """
        day_tables = [
            TABLE_SCHEMAS[table].empty_table().append_column("date", pa.array([], pa.date32()))
        ]
        for day in (day for day in days if day in self.day_signatures):
            if (rows := self.read_day(table, day)) is not None:
                day_tables.append(rows.append_column("date", pa.repeat(day, len(rows))))
        return pa.concat_tables(day_tables).combine_chunks()

    def read_day(self, table: str, day: date) -> pa.Table | None:
        """Return the rows of `table` on `day`, or None if it has no file or an excluded one."""
        url = f"{self.store.get_directory_url(table, self.camera, day)}/part.parquet"
        rows = read_table_or_none(url)
        if rows is None and url not in self.excluded_urls and files.stat_file(url):
            raise CorruptFilesError([url])
        return rows


class RollupMonth(ABC):
    """The base class that computes one month's rollup tables with DuckDB."""

    days: list[date]
    """The days of the month that the rollups cover, in order."""

    @property
    def year_month(self) -> str:
        """The month, as `YYYY-MM`."""
        return self.days[0].isoformat()[:7]

    @property
    @abstractmethod
    def input_digest(self) -> str | None:
        """A digest of all inputs of the month's rollups, or None if a day has no signature."""

    @abstractmethod
    def prepare_query(self, table: str) -> str:
        """Register the inputs of the rollup `table`, and return the SQL query that computes it."""

    def compute_table(self, table: str) -> pa.Table:
        """Return the month's rows of the rollup `table`, in its schema."""
        rows = self._connection.sql(self.prepare_query(table)).to_arrow_table()
        return rows.select(ROLLUP_SCHEMAS[table].names).cast(ROLLUP_SCHEMAS[table])

    def register_table(self, name: str, rows: pa.Table) -> None:
        """Make `rows` available to this month's queries as the table `name`."""
        self._connection.register(name, rows)

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        """A cursor for this month alone, so that other months do not see its registered tables."""
        return _get_shared_database().cursor()


@cache
def _get_shared_database() -> duckdb.DuckDBPyConnection:
    """Return the process's database with the macros. It is shared because opening takes 30 ms.

    It uses one thread, which makes floating-point sums reproducible.
    """
    return connect_duckdb(threads=1).execute(_MACROS_SQL)


def connect_duckdb(**settings: int) -> duckdb.DuckDBPyConnection:
    """Open an in-memory DuckDB database in UTC, with `settings` added to its configuration.

    It neither installs nor loads extensions automatically, and never spills to disk.
    """
    extension_settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**extension_settings, "temp_directory": "", **settings})
    return connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")


def append_columns(rows: pa.Table, columns: Mapping[str, np.ndarray | pa.Array]) -> pa.Table:
    """Return `rows` with `columns` added at the end."""
    for name, values in columns.items():
        rows = rows.append_column(name, pa.array(values))
    return rows


def group_days_by_month(days: Iterable[date]) -> list[list[date]]:
    """Sort `days`, and split them into one list for each calendar month."""
    return [
        list(month_days)
        for _, month_days in groupby(sorted(days), lambda day: (day.year, day.month))
    ]
