"""SQL queries over a store's tables, with DuckDB."""

import glob
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import duckdb
import pyarrow as pa

from countcore.counting.frame_counts import FRAME_COUNTS_SCHEMA
from countcore.detection.detections_table import DETECTIONS_SCHEMA
from countcore.errors import InputError
from countcore.vision.points import POINTS_SCHEMA
from tasks import files
from tasks.analysis.published_intervals import PUBLISHED_ROWS_SQL, build_intervals_table
from tasks.analysis.weights_history import WEIGHTS_USAGE_SQL, build_weights_table
from tasks.config.site import Site
from tasks.rollups import materialisation
from tasks.rollups.month import connect_duckdb
from tasks.rollups.tables import CAMERA_ROLLUP_SCHEMAS, ROLLUP_SCHEMAS
from tasks.store.cameras import load_camera_record, open_camera, read_camera_record_file
from tasks.store.catalog import RECORDINGS_SCHEMA
from tasks.store.sites.place_restatements import PLACE_RESTATEMENTS_TABLE, read_place_restatements
from tasks.store.sites.records import SiteRecord, load_site_records, resolve_sites
from tasks.store.store import CorruptFilesError, Store, read_table_or_none
from tasks.store.tables import TABLE_SCHEMAS
from tasks.store.views import read_distrust_reason, select_unreliable_weights

DERIVED_VIEW_SQL = {
    "tags": "SELECT camera, unnest(tags) AS tag FROM cameras",
    "over_limit": """SELECT NULL::VARCHAR AS place, camera, * EXCLUDE (camera) FROM zone_over_limit
        UNION ALL BY NAME FROM place_over_capacity""",
}
_PLACES_SCHEMA = pa.schema(
    {"place": pa.string(), "display_name": pa.string(), "capacity": pa.float64()}
)
_CAMERAS_SCHEMA = pa.schema(
    [
        *((column, pa.string()) for column in ("camera", "display_name", "timezone")),
        ("tags", pa.list_(pa.string())),
    ]
)
_INTERMEDIATE_SCHEMAS = {
    "points": POINTS_SCHEMA,
    "detections": DETECTIONS_SCHEMA,
    "tallies": FRAME_COUNTS_SCHEMA,
}
_DAY_PARTITIONED_SCHEMAS = {
    **TABLE_SCHEMAS,
    "recordings": RECORDINGS_SCHEMA,
    **_INTERMEDIATE_SCHEMAS,
}
SQL_VIEW_NAMES = [
    *_DAY_PARTITIONED_SCHEMAS,
    *ROLLUP_SCHEMAS,
    PLACE_RESTATEMENTS_TABLE,
    "cameras",
    "places",
    "unreliable_weights",
    "weights",
    *DERIVED_VIEW_SQL,
]
_PARTITION_SQL_TYPES = {"camera": "VARCHAR", "place": "VARCHAR", "date": "DATE"}
_INVALID_SQL_ERRORS = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


@dataclass(frozen=True)
class QueryScope:
    """The cameras and days that queries need, so that the files of others are not listed."""

    camera_names: Sequence[str]
    days: Collection[date]
    excluded_urls: Collection[str] = ()
    """The URLs of files that queries must not read."""


class StoreDatabase:
    """A DuckDB connection with a view for each table of a store.

    Creating a view lists its files, so each is created when a query first names it.
    """

    def __init__(
        self, store: Store, scope: QueryScope | None = None, site: Site | None = None
    ) -> None:
        """Connect to `store`, restricted to `scope` unless that is None.

        With `site`, its current places and limits apply, and not those of its last run. The views
        then omit other sites' cameras and places, and InputError is raised if it claims one.
        """
        self._store, self._scope = store, scope
        self._sites = resolve_sites(store, site) if site else None
        self._created_views: set[str] = set()
        self._connection = connect_duckdb()
        if files.is_remote(store.url):
            self._connection.register_filesystem(files.get_filesystem(store.url))

    def run_query(self, sql: str, *parameters: object) -> pa.Table:
        """Run `sql` with positional `parameters`, and return its rows, or an empty table if none.

        Raise CorruptFilesError if the query fails and a file of a view is unreadable, and
        InputError for any other DuckDB error.
        """
        try:
            needs_all_views = re.search(r"\bshow\s+(all\s+)?tables|information_schema", sql, re.I)
            self._create_views(" ".join(SQL_VIEW_NAMES) if needs_all_views else sql)
            relation = self._connection.sql(sql, params=parameters or None)
            return pa.table({}) if relation is None else relation.to_arrow_table()
        except (duckdb.Error, OSError) as error:
            if not isinstance(error, _INVALID_SQL_ERRORS) and (
                corrupt_urls := self._find_corrupt_files(self._created_views)
            ):
                raise CorruptFilesError(corrupt_urls) from None
            if not isinstance(error, duckdb.Error):
                raise
            message = " ".join(str(error).partition("\n\nLINE")[0].split())
            if isinstance(error, duckdb.CatalogException) and "Table with" in message:
                message = f"{message.partition('!')[0]}. There are: {', '.join(SQL_VIEW_NAMES)}"
            raise InputError(message) from None

    def _find_corrupt_files(self, view_names: Iterable[str]) -> list[str]:
        """Return the URLs of the unreadable files behind `view_names`."""
        table_names = (
            name
            for name in sorted(view_names)
            if name in _DAY_PARTITIONED_SCHEMAS or name in ROLLUP_SCHEMAS
        )
        urls = (url for name in table_names for url in self._list_file_urls(name))
        return [url for url in urls if read_table_or_none(url) is None]

    def _create_views(self, sql: str) -> None:
        """Create each missing view whose name occurs in `sql`, after the views that it reads."""
        words = set(re.findall(r"\w+", sql.lower()))
        for view_name in SQL_VIEW_NAMES:
            if view_name in words - self._created_views:
                self._created_views.add(view_name)
                self._create_views(DERIVED_VIEW_SQL.get(view_name, ""))
                view_sql = DERIVED_VIEW_SQL.get(view_name) or self._prepare_view_sql(view_name)
                self._connection.execute(
                    f"CREATE VIEW {view_name} AS {self._exclude_other_sites(view_sql)}"
                )

    def _exclude_other_sites(self, sql: str) -> str:
        """Return `sql` without the rows whose `camera` or `place` belongs to another site."""
        if not self._sites or not self._sites.others:
            return sql
        names_by_column = self._sites.list_other_names(self._store)
        for column in names_by_column.keys() & self._connection.sql(sql).columns:
            names_sql = ", ".join(map(_quote_string, ["", *names_by_column[column]]))
            sql = f"FROM ({sql}) WHERE {column} IS NULL OR {column} NOT IN ({names_sql})"
        return sql

    def _prepare_view_sql(self, view_name: str) -> str:
        """Return the query that defines `view_name`, and register any Arrow table that it reads."""
        if view_name == "cameras":
            return self._register_table(view_name, self._build_cameras_table())
        if view_name == "weights":
            usage = self.run_query(WEIGHTS_USAGE_SQL)
            return self._register_table(view_name, build_weights_table(self._store, usage))
        if view_name == "places":
            places = (place for record in self._site_records for place in record.places)
            rows = [
                dict(place)
                | {"place": place.name, "display_name": place.display_name or place.name}
                for place in places
            ]
            return self._register_table(view_name, pa.Table.from_pylist(rows, _PLACES_SCHEMA))
        if view_name == "unreliable_weights":
            return self._register_table(view_name, _build_unreliable_weights_table(self._store))
        if view_name == PLACE_RESTATEMENTS_TABLE:
            pending = (edit for site in self._site_records for edit in site.pending_restatements)
            excluded_urls = self._scope.excluded_urls if self._scope else ()
            table = read_place_restatements(self._store, pending, excluded_urls)
            return self._register_table(view_name, table)
        if view_name in ROLLUP_SCHEMAS:
            return self._prepare_rollup_sql(view_name)
        if view_name in _INTERMEDIATE_SCHEMAS:
            intervals = build_intervals_table(self._store, view_name)
            if urls := sorted(set(intervals["filename"].to_pylist())):
                self._register_table(view_name, intervals)
                scan_sql = _build_scan_sql(
                    map(glob.escape, urls), ", filename = true, union_by_name = true"
                )
                return PUBLISHED_ROWS_SQL.format(scan=scan_sql, intervals=f"_{view_name}")
        elif patterns := self._list_glob_patterns(view_name):
            # The format 1 files of these two tables have fewer columns.
            options = (
                ", union_by_name = true" if view_name in ("recordings", "restatements") else ""
            )
            return f"SELECT * FROM {_build_scan_sql(patterns, options)}"
        # `read_parquet` needs at least one file, so a table without files is an empty Arrow table.
        partition_fields = [pa.field("camera", pa.string()), pa.field("date", pa.date32())]
        schema = pa.schema([*_DAY_PARTITIONED_SCHEMAS[view_name], *partition_fields])
        return self._register_table(view_name, schema.empty_table())

    def _prepare_rollup_sql(self, table_name: str) -> str:
        """Return the query for a rollup, reading current months' files and computing the others."""
        store, scope = self._store, self._scope
        excluded_urls, camera_names = (
            (scope.excluded_urls, scope.camera_names)
            if scope
            else ((), store.list_cameras("summary"))
        )
        if table_name in CAMERA_ROLLUP_SCHEMAS:
            partition_key = "camera"
            rollup_stores = materialisation.open_camera_rollups(
                store, self._site_records, camera_names, excluded_urls
            )
        else:
            site_records = [
                record
                for record in self._site_records
                if not scope or record.cameras.keys() & camera_names
            ]
            partition_key = "place"
            rollup_stores = materialisation.open_place_rollups(store, site_records, excluded_urls)
        schema = ROLLUP_SCHEMAS[table_name].insert(0, pa.field(partition_key, pa.string()))
        patterns = []
        computed_tables = [schema.empty_table()]
        for rollup_store in rollup_stores:
            for url_or_table in rollup_store.read_months(
                table_name, scope.days if scope else None, excluded_urls
            ):
                if isinstance(url_or_table, str):
                    patterns.append(glob.escape(url_or_table))
                else:
                    key_column = pa.repeat(rollup_store.name, len(url_or_table))
                    computed_tables.append(url_or_table.add_column(0, partition_key, key_column))
        sql = self._register_table(table_name, pa.concat_tables(computed_tables))
        if patterns:
            scan_sql = _build_scan_sql(patterns, partition_keys=[partition_key])
            sql += f" UNION ALL BY NAME FROM {scan_sql}"
        if scope:
            return f"FROM ({sql}) WHERE date BETWEEN '{min(scope.days)}' AND '{max(scope.days)}'"
        return sql

    @cached_property
    def _site_records(self) -> list[SiteRecord]:
        return [self._sites.own] if self._sites else load_site_records(self._store)

    def _list_glob_patterns(self, table_name: str) -> list[str]:
        """Return glob patterns for the files of `table_name` in scope; none if it has no files."""
        if self._scope:
            return list(map(glob.escape, self._list_file_urls(table_name)))
        table_url = self._store.build_url(table_name)
        has_files = next(files.walk_files(table_url), None)
        return [f"{glob.escape(table_url)}/*/*/*.parquet"] if has_files else []

    def _list_file_urls(self, table_name: str) -> list[str]:
        """Return the URLs of the files of `table_name` in scope. A rollup ignores the scope."""
        store, scope = self._store, self._scope
        if scope is None or table_name in ROLLUP_SCHEMAS:
            return [
                entry.url
                for entry in files.list_files_recursively(store.build_url(table_name))
                if entry.name.endswith(".parquet")
            ]
        directories = (
            store.get_directory_url(table_name, camera_name, day)
            for camera_name in scope.camera_names
            for day in store.list_days(table_name, camera_name)
            if day in scope.days
        )
        urls = (entry.url for directory in directories for entry in files.list_directory(directory))
        return [url for url in urls if url not in scope.excluded_urls]

    def _build_cameras_table(self) -> pa.Table:
        """Return a row for each camera that has a record or published counts."""
        rows = []
        for name in sorted(
            {*self._store.list_cameras("cameras"), *self._store.list_cameras("summary")}
        ):
            record = read_camera_record_file(self._store, name) or load_camera_record(
                open_camera(self._store, name)
            )
            rows.append(
                record.model_dump() | {"camera": name, "display_name": record.display_name or name}
            )
        return pa.Table.from_pylist(rows, _CAMERAS_SCHEMA)

    def _register_table(self, view_name: str, table: pa.Table) -> str:
        """Register `table` as `_<view_name>`, and return a query that selects all of it."""
        self._connection.register(f"_{view_name}", table)
        return f"SELECT * FROM _{view_name}"


def _build_unreliable_weights_table(store: Store) -> pa.Table:
    """Return the `weights_id` and the `reason` of each stored set of unreliable weights."""
    entries = files.list_directory(store.build_url("weights"))
    weights_ids = select_unreliable_weights(
        store, (entry.name.removesuffix(".json") for entry in entries)
    )
    reasons = [read_distrust_reason(store, weights_id) for weights_id in weights_ids]
    return pa.table(
        {"weights_id": pa.array(weights_ids, pa.string()), "reason": pa.array(reasons, pa.string())}
    )


def _quote_string(text: str) -> str:
    """Return `text` as a SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def _build_scan_sql(
    patterns: Iterable[str], options: str = "", partition_keys: Sequence[str] = ("camera", "date")
) -> str:
    """Return a subquery over the Parquet files that match `patterns`, with partition columns.

    `options` is appended to the arguments of `read_parquet`. The `partition_keys` are parsed from
    the path here, since DuckDB's Hive partitioning would also parse directories above the store.
    """
    quoted_patterns = ", ".join(map(_quote_string, patterns))
    partition_columns = ", ".join(
        f"regexp_extract(filename, '.*/{key}=([^/]*)/', 1)::{_PARTITION_SQL_TYPES[key]} AS {key}"
        for key in partition_keys
    )
    read_sql = f"read_parquet([{quoted_patterns}], hive_partitioning = false{options})"
    return f"(SELECT *, {partition_columns} FROM {read_sql})"
