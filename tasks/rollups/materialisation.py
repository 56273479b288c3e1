"""Incremental materialisation of rollups, in one file for each table and month.

A stored month is current if its input digest equals the one recorded when it was written. Readers
compute any other month from the minute tables, so they get correct results even between a commit
and the next refresh.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import pyarrow as pa
from pydantic import Field

from countcore.frozen_model import FrozenModel, compute_digest
from tasks import files
from tasks.rollups.cameras import iter_camera_months
from tasks.rollups.month import MinuteSource, RollupMonth
from tasks.rollups.places import iter_place_months
from tasks.rollups.tables import CAMERA_ROLLUP_SCHEMAS, PLACE_ROLLUP_SCHEMAS
from tasks.store.lease import Lease
from tasks.store.sites.records import CameraRules, SiteRecord
from tasks.store.store import Store, load_json_model, to_parquet

ROLLUP_METADATA_DIRECTORY = "_rollups"


class _MonthMetadata(FrozenModel):
    """The record of one materialised month."""

    input_digest: str | None = Field(alias="inputs")
    file_sizes: dict[str, int] = Field(alias="sizes")
    """The size in bytes of each table's file. A table without rows has no file and no entry."""


class _MetadataFile(FrozenModel):
    """The content of a camera's or place's `notes.json`, whose `months` are keyed by `YYYY-MM`."""

    months: dict[str, _MonthMetadata] = {}


@dataclass(frozen=True)
class RollupStore:
    """The materialised rollups of one camera or place."""

    store: Store
    kind: str
    """The partition key: "camera" or "place"."""
    name: str
    month_factory: Callable[[], Iterable[RollupMonth]]
    """A function that returns every month for which rollups should exist."""

    @property
    def table_names(self) -> Collection[str]:
        """The names of the rollup tables of this `kind`."""
        return CAMERA_ROLLUP_SCHEMAS if self.kind == "camera" else PLACE_ROLLUP_SCHEMAS

    def read_months(
        self, table: str, days: Collection[date] | None, excluded_urls: Collection[str]
    ) -> Iterator[str | pa.Table]:
        """Yield the URL or the rows of `table` for each month that has any of `days` (None: all).

        A current month gives its file's URL, or nothing if it has no rows. A month that is stale,
        or whose file is in `excluded_urls`, is computed from the minute tables.
        """
        metadata = self._read_metadata()
        sizes_by_url = self._list_file_sizes(table)
        for month in self.month_factory():
            url = self._get_file_url(table, month.year_month)
            if days is not None and not any(day in days for day in month.days):
                continue
            if url in excluded_urls or not _is_current(
                month, metadata.get(month.year_month), table, sizes_by_url.get(url)
            ):
                yield month.compute_table(table)
            elif url in sizes_by_url:
                yield url

    def refresh_months(self, lease: Lease, *, force_rebuild: bool = False) -> None:
        """Rewrite the stale months under `lease`, or all if `force_rebuild`.

        Files and metadata that no longer correspond to any rows are deleted.
        """
        metadata = self._read_metadata()
        sizes_by_table = {table: self._list_file_sizes(table) for table in self.table_names}
        expected_urls, year_months = set(), set()
        for month in self.month_factory():
            urls = {
                table: self._get_file_url(table, month.year_month) for table in self.table_names
            }
            month_metadata = None if force_rebuild else metadata.get(month.year_month)
            if not all(
                _is_current(month, month_metadata, table, sizes_by_table[table].get(urls[table]))
                for table in urls
            ):
                # The month is invalidated first, so that no reader uses it half rewritten.
                if metadata.pop(month.year_month, None):
                    self._write_metadata(lease, metadata)
                metadata[month.year_month] = _write_month(month, urls, lease)
                self._write_metadata(lease, metadata)
            expected_urls |= {urls[table] for table in metadata[month.year_month].file_sizes}
            year_months.add(month.year_month)
        for url in {url for sizes in sizes_by_table.values() for url in sizes} - expected_urls:
            lease.commit_file(url, None)
        if metadata.keys() - year_months:
            self._write_metadata(
                lease, {year_month: metadata[year_month] for year_month in year_months}
            )

    @property
    def state_digest(self) -> str:
        """A digest of the stored months' metadata, which changes when their inputs do."""
        return compute_digest(self.kind, self.name, _MetadataFile(months=self._read_metadata()).id)

    def _get_directory_url(self, table: str) -> str:
        return self.store.build_url(table, f"{self.kind}={self.name}")

    def _get_file_url(self, table: str, year_month: str) -> str:
        return f"{self._get_directory_url(table)}/{year_month}.parquet"

    def _list_file_sizes(self, table: str) -> dict[str, int]:
        """Return the size in bytes of each stored file of `table`, by URL."""
        entries = files.list_directory(self._get_directory_url(table))
        return {entry.url: entry.size_bytes for entry in entries}

    def _read_metadata(self) -> dict[str, _MonthMetadata]:
        """Return each stored month's metadata by `YYYY-MM`; none if the file is unreadable."""
        url = f"{self._get_directory_url(ROLLUP_METADATA_DIRECTORY)}/notes.json"
        return dict((load_json_model(url, _MetadataFile) or _MetadataFile()).months)

    def _write_metadata(self, lease: Lease, months: dict[str, _MonthMetadata]) -> None:
        data = _MetadataFile(months=months).model_dump_json().encode()
        lease.commit_file(f"{self._get_directory_url(ROLLUP_METADATA_DIRECTORY)}/notes.json", data)


def open_camera_rollups(
    store: Store,
    site_records: Sequence[SiteRecord],
    cameras: Iterable[str],
    excluded_urls: Collection[str] = (),
) -> list[RollupStore]:
    """Return a rollup store for each of `cameras`, with its rules from `site_records` or defaults.

    `excluded_urls` are corrupt files of the minute tables, which are skipped.
    """
    rules_by_camera = {
        camera: rules for record in site_records for camera, rules in record.cameras.items()
    }

    def iter_months(camera: str) -> Iterable[RollupMonth]:
        return iter_camera_months(
            MinuteSource(store, camera, excluded_urls), rules_by_camera.get(camera, CameraRules())
        )

    return [
        RollupStore(store, "camera", camera, partial(iter_months, camera)) for camera in cameras
    ]


def open_place_rollups(
    store: Store, site_records: Sequence[SiteRecord], excluded_urls: Collection[str] = ()
) -> list[RollupStore]:
    """Return a rollup store for each place in `site_records`.

    `excluded_urls` are corrupt files of the minute tables, which are skipped.
    """
    places = {place.name: place for record in site_records for place in record.places}.values()
    sources = {
        entrance.camera: MinuteSource(store, entrance.camera, excluded_urls)
        for place in places
        for entrance in place.entrances
    }
    return [
        RollupStore(store, "place", place.name, partial(iter_place_months, place, sources))
        for place in places
    ]


def remove_orphaned_rollups(store: Store, kind: str, kept_names: Collection[str]) -> None:
    """Delete the rollups and metadata of each camera or place (`kind`) not in `kept_names`."""
    kept_partitions = {f"{kind}={name}" for name in kept_names}
    for table in (
        ROLLUP_METADATA_DIRECTORY,
        *(CAMERA_ROLLUP_SCHEMAS if kind == "camera" else PLACE_ROLLUP_SCHEMAS),
    ):
        for entry in files.list_directory(store.build_url(table)):
            if entry.name.startswith(f"{kind}=") and entry.name not in kept_partitions:
                files.remove_directory(entry.url)


def _is_current(
    month: RollupMonth, metadata: _MonthMetadata | None, table: str, size_bytes: int | None
) -> bool:
    """Return whether `metadata` matches the inputs of `month` and the size of `table`'s file.

    `size_bytes` is None if there is no file.
    """
    if metadata is None or metadata.input_digest is None:
        return False
    return (
        metadata.input_digest == month.input_digest and metadata.file_sizes.get(table) == size_bytes
    )


def _write_month(month: RollupMonth, urls_by_table: dict[str, str], lease: Lease) -> _MonthMetadata:
    """Compute the tables of `month`, commit those that have rows, and return its metadata."""
    file_sizes = {}
    for table, url in urls_by_table.items():
        if len(rows := month.compute_table(table)):
            lease.commit_file(url, parquet_bytes := to_parquet(rows))
            file_sizes[table] = len(parquet_bytes)
    return _MonthMetadata(input_digest=month.input_digest, file_sizes=file_sizes)
