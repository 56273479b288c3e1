"""The directory layout of a store, and reading and writing its Parquet and JSON files."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from countcore.errors import InputError, PeoplecountError
from countcore.frozen_model import FrozenModel
from tasks import files
from tasks.config.camera import CAMERA_NAME_PATTERN
from tasks.files import FileEntry, Location
from tasks.formatting import format_truncated_list
from tasks.store.lease import Lease
from tasks.store.migrations import format1_files

STORE_FORMAT_VERSION = 3

log = logging.getLogger("peoplecount")


class StoreFileError(PeoplecountError):
    """A file that the store should contain is missing or corrupt."""


class CorruptFilesError(StoreFileError):
    """A query could not read the files in `urls`."""

    def __init__(self, urls: list[str]) -> None:
        super().__init__(
            f"{format_truncated_list(urls)} is damaged: run `peoplecount repair` on its store"
        )
        self.urls = urls


@dataclass(frozen=True)
class Store:
    """The directory tree, on disk or on S3, that holds the counts and all their inputs."""

    url: str

    @classmethod
    def open_location(
        cls, location: Location, mode: Literal["read", "write", "create"] = "read"
    ) -> Self:
        """Open the store at `location`, upgrading it to the current format unless `mode` is "read".

        Raise InputError if its format is newer, or if there is no store and `mode` is not "create".
        """
        store = cls(files.resolve_url(location))
        version = store._read_format_version()
        if version is None and mode != "create":
            raise InputError(f"{store.url} is not a store: nothing has been counted into it")
        if version and version > STORE_FORMAT_VERSION:
            raise InputError(f"{store.url} has store format {version}: upgrade peoplecount")
        if version != STORE_FORMAT_VERSION and mode != "read":
            if version == 1:
                store._migrate_restatements()
            store.write_file(
                store.build_url("format.json"),
                json.dumps({"format": STORE_FORMAT_VERSION}).encode(),
            )
        return store

    def _read_format_version(self) -> int | None:
        """Return the version in `format.json`, or None if there is no store at this URL.

        If that file is corrupt or missing, return 1, so that the store is upgraded like the oldest.
        """
        format_url = self.build_url("format.json")
        if files.stat_file(format_url):
            with suppress(ValueError, LookupError, TypeError):
                return int(json.loads(files.read_file(format_url))["format"])
        elif not self.list_cameras("recordings") and not self.list_cameras("summary"):
            return None
        log.warning("%s is damaged or missing; the next count writes it again", format_url)
        return 1

    def _migrate_restatements(self) -> None:
        """Add the columns that format 1's `restatements` lack: readers need one schema a table."""
        for entry in files.list_files_recursively(self.build_url("restatements")):
            table = read_table_or_none(entry.url)
            if (
                table is not None
                and (upgraded := format1_files.upgrade_restatements(table)) is not None
            ):
                self.write_table(entry.url, upgraded)

    def build_url(self, *path_components: str) -> str:
        """Return the URL of the store's root joined with `path_components`."""
        return "/".join([self.url, *path_components])

    def get_directory_url(self, table: str, camera: str, day: date | None = None) -> str:
        """Return the URL of the Hive partition of `table` for `camera`, and for `day` if given.

        Raise InputError if `camera` is not a valid camera name.
        """
        if not CAMERA_NAME_PATTERN.fullmatch(camera):
            raise InputError(
                f"{camera!r} cannot name a camera: use a letter, then letters, digits, - and _"
            )
        return self.build_url(table, f"camera={camera}", *([f"date={day}"] if day else []))

    def list_cameras(self, table: str) -> list[str]:
        """Return the names of the cameras that have a partition in `table`."""
        return _list_partition_values(self.build_url(table), "camera=")

    def list_days(self, table: str, camera: str) -> list[date]:
        """Return the days for which `camera` has a partition in `table`."""
        iso_dates = _list_partition_values(self.get_directory_url(table, camera), "date=")
        return [date.fromisoformat(iso_date) for iso_date in iso_dates]

    def write_file(self, url: str, data: bytes) -> None:
        """Write `data` to `url` atomically, without checking a lease."""
        # A temporary file inside a table's directory would break some Parquet readers.
        files.write_file(url, data, temporary_directory=self.build_url("_tmp"))

    def write_table(self, url: str, table: pa.Table, **parquet_options: Any) -> None:
        """Write `table` to `url` as Parquet, atomically and without checking a lease."""
        self.write_file(url, to_parquet(table, **parquet_options))

    def save_by_hash(self, directory: str, model: FrozenModel) -> str:
        """Save `model` as `<directory>/<content hash>.json` if needed, and return the hash."""
        url = self.build_url(directory, f"{model.id}.json")
        if load_json_model(url, type(model)) != model:
            self.write_file(url, model.model_dump_json().encode())
        return model.id

    def load_by_hash[ModelT: FrozenModel](
        self, directory: str, content_hash: str, model_class: type[ModelT]
    ) -> ModelT:
        """Load the model that `save_by_hash` saved in `directory` under `content_hash`.

        Raise StoreFileError if the file is missing, is corrupt or does not match the hash.
        """
        url = self.build_url(directory, f"{content_hash}.json")
        model = load_json_model(url, model_class)
        if model is None or model.id != content_hash:
            raise StoreFileError(f"{url} is damaged or missing")
        return model


@dataclass(frozen=True)
class CameraStore:
    """One camera's partitions of a store. Changing published files requires `lease`."""

    root: Store
    name: str
    tzinfo: ZoneInfo
    lease: Lease | None = None

    def get_directory_url(self, table: str, day: date | None = None) -> str:
        """Return the URL of the camera's partition of `table`, or of `day` within it."""
        return self.root.get_directory_url(table, self.name, day)

    def get_file_url(self, table: str, day: date, file_stem: str = "part") -> str:
        """Return the URL of `<file_stem>.parquet` in the partition of `table` for `day`."""
        return f"{self.get_directory_url(table, day)}/{file_stem}.parquet"

    def list_files(self, table: str, day: date) -> dict[str, FileEntry]:
        """Return the files of `table` for `day`, keyed by file name without `.parquet`."""
        entries = files.list_directory(self.get_directory_url(table, day))
        return {entry.name.removesuffix(".parquet"): entry for entry in entries}

    def list_days(self, table: str) -> list[date]:
        """Return the days for which the camera has a partition in `table`."""
        return self.root.list_days(table, self.name)

    def commit_file(self, url: str, data: bytes | None) -> None:
        """Write `data` to `url` atomically, or delete the file if `data` is None.

        Raise LeaseLostError if another run has taken the lease.
        """
        assert self.lease, f"changing the published file {url} requires the camera's lease"
        self.lease.commit_file(url, data)


def to_parquet(table: pa.Table, **parquet_options: Any) -> bytes:
    """Serialise `table` as Parquet, with Zstandard compression and page checksums."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True, **parquet_options)
    return sink.getvalue().to_pybytes()


def read_table(url: str, columns: Sequence[str] | None = None) -> pa.Table:
    """Read `columns` (all if None) of the Parquet file at `url`, verifying page checksums.

    Raise StoreFileError if the file is missing or corrupt.
    """
    try:
        data = files.read_file(url)
    except FileNotFoundError:
        raise StoreFileError(f"{url} is missing: run `peoplecount repair` on its store") from None
    try:
        parquet_file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        return parquet_file.read(columns, use_threads=False)
    except pa.ArrowException, OSError, UnicodeDecodeError:
        raise StoreFileError(f"{url} is damaged: run `peoplecount repair` on its store") from None


def read_table_or_none(url: str, columns: Sequence[str] | None = None) -> pa.Table | None:
    """Read `columns` (all if None) of the Parquet file at `url`; None if missing or corrupt."""
    try:
        return read_table(url, columns)
    except StoreFileError:
        return None


def load_json_model[ModelT: FrozenModel](url: str, model_class: type[ModelT]) -> ModelT | None:
    """Parse the JSON file at `url` as `model_class`. Return None if it is missing or invalid."""
    try:
        return model_class.model_validate_json(files.read_file(url))
    except FileNotFoundError, ValidationError:
        return None


def _list_partition_values(directory: str, prefix: str) -> list[str]:
    """Return the value of each subdirectory of `directory` that is named `<prefix><value>`."""
    names = (entry.name for entry in files.list_directory(directory) if entry.is_directory)
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
