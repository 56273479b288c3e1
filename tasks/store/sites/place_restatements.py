"""The `place_restatements` table: the log of site file edits that altered past place figures.

An edit is first committed in its site's record, together with the places that it defines. Its file
is written from there, so a kill at any point neither loses nor repeats it.
"""

from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime

import pyarrow as pa

from countcore.frozen_model import FrozenModel
from tasks import files
from tasks.store.lease import Lease
from tasks.store.store import CorruptFilesError, Store, read_table_or_none, to_parquet
from tasks.store.tables import UTC_TIME, build_documented_schema

PLACE_RESTATEMENTS_TABLE = "place_restatements"
TOTAL_DESCRIPTIONS = {
    "visitors_in": "The day's visitors in",
    "visitors_out": "Its visitors out",
    "open_minutes": "Its open minutes",
    "coverage": "Its coverage",
    "inside_peak": "The most people inside",
    "over_capacity_minutes": "Its minutes over capacity",
}
"""The totals of a place's day that are logged. Each has an `old_` and a `new_` column."""
PLACE_RESTATEMENTS_SCHEMA = build_documented_schema(
    "One row for each past day of a place whose figures an edit of the site file changed.",
    ("time", UTC_TIME, "When a run applied the edit."),
    ("date", pa.date32(), "The day whose figures changed."),
    ("cause", pa.string(), "The keys that changed, joined by commas, or `removed`."),
    ("reason", pa.string(), "Their values before and after."),
    *(
        column
        for name, description in TOTAL_DESCRIPTIONS.items()
        for column in (
            (f"old_{name}", pa.float64(), f"{description}, before."),
            (f"new_{name}", pa.float64(), "Likewise, after."),
        )
    ),
)

DayTotals = dict[str, float | None]
"""A value for each key of `TOTAL_DESCRIPTIONS`. None is unknown."""


class PlaceRestatement(FrozenModel):
    """One edit of a place, with the totals of each past day that it changed."""

    place: str
    time: datetime
    """When a run applied it, in the site's time zone."""
    causes: list[str]
    reason: str
    totals_by_day: dict[date, tuple[DayTotals, DayTotals]]
    """The totals before and after, in order of day."""

    def get_file_url(self, store: Store) -> str:
        """Return the URL of its file in the table."""
        file_name = f"{self.time.astimezone(UTC):%Y%m%dT%H%M%S%f}.parquet"
        return store.build_url(PLACE_RESTATEMENTS_TABLE, f"place={self.place}", file_name)

    def to_table(self) -> pa.Table:
        """Return its rows, in `PLACE_RESTATEMENTS_SCHEMA`."""
        rows = [
            {"time": self.time, "date": day, "cause": ",".join(self.causes), "reason": self.reason}
            | {f"old_{name}": value for name, value in old_totals.items()}
            | {f"new_{name}": value for name, value in new_totals.items()}
            for day, (old_totals, new_totals) in self.totals_by_day.items()
        ]
        return pa.Table.from_pylist(rows, PLACE_RESTATEMENTS_SCHEMA)


def publish_place_restatements(
    store: Store, lease: Lease, restatements: Iterable[PlaceRestatement]
) -> list[PlaceRestatement]:
    """Write the file of each of `restatements` that has no valid one, and return those."""
    unpublished = [
        restatement
        for restatement in restatements
        if read_table_or_none(restatement.get_file_url(store)) is None
    ]
    for restatement in unpublished:
        lease.commit_file(restatement.get_file_url(store), to_parquet(restatement.to_table()))
    return unpublished


def remove_corrupt_restatements(store: Store, lease: Lease) -> list[str]:
    """Delete the table's corrupt files, which nothing can rebuild, and return their URLs."""
    entries = files.list_files_recursively(store.build_url(PLACE_RESTATEMENTS_TABLE))
    corrupt_urls = [entry.url for entry in entries if read_table_or_none(entry.url) is None]
    for url in corrupt_urls:
        lease.commit_file(url, None)
    return corrupt_urls


def read_place_restatements(
    store: Store, pending: Iterable[PlaceRestatement], excluded_urls: Collection[str]
) -> pa.Table:
    """Return the whole table with a `place` column, and with `pending` even if not yet written.

    Raise CorruptFilesError for a corrupt file that is not in `excluded_urls`.
    """
    pending_by_url = {restatement.get_file_url(store): restatement for restatement in pending}
    entries = files.list_files_recursively(store.build_url(PLACE_RESTATEMENTS_TABLE))
    tables = [PLACE_RESTATEMENTS_SCHEMA.insert(0, pa.field("place", pa.string())).empty_table()]
    for url in sorted({*pending_by_url, *(entry.url for entry in entries)} - set(excluded_urls)):
        rows = pending_by_url[url].to_table() if url in pending_by_url else read_table_or_none(url)
        if rows is None:
            raise CorruptFilesError([url])
        place = files.get_parent_url(url).rpartition("place=")[2]
        tables.append(rows.add_column(0, "place", pa.repeat(place, len(rows))))
    return pa.concat_tables(tables)
