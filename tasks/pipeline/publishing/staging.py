"""Staging of edits: the tables that they would publish, written to a temporary store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date

from tasks import files
from tasks.execution.executor import Executor
from tasks.pipeline.publishing.commit import generate_commit_id
from tasks.pipeline.publishing.stage import DayEdit, apply_edit, load_or_rebuild_day
from tasks.store.day_tables import build_day_tables
from tasks.store.store import CameraStore, Store


@contextmanager
def open_staging_store(root: Store) -> Iterator[Store]:
    """Yield an empty store among the temporary files of `root`, and delete it on exit."""
    staging_store = Store(root.build_url("_tmp", f"staging-{generate_commit_id()}"))
    try:
        yield staging_store
    finally:
        files.remove_directory(staging_store.url)


def stage_edits(
    store: CameraStore, executor: Executor, edits: Sequence[DayEdit], staging_store: Store
) -> set[date]:
    """Write the tables of each day of `edits` to `staging_store`, and return those days.

    A day's edits apply in order. Every table but `counts` is written, even if it is empty. No lease
    is needed, since nothing published changes.
    """
    days = {edit.day for edit in edits}
    calls = [
        (store, day, [edit for edit in edits if edit.day == day], staging_store)
        for day in sorted(days)
    ]
    executor.map_calls(_stage_day, calls, label="Previewing counts")
    return days


def _stage_day(
    store: CameraStore, day: date, edits: Sequence[DayEdit], staging_store: Store
) -> None:
    edited_day, _ = load_or_rebuild_day(store, day)
    for edit in edits:
        edited_day = apply_edit(store, edited_day, edit, generate_commit_id())
    staged_camera = CameraStore(staging_store, store.name, store.tzinfo)
    for table_name, table in build_day_tables(edited_day).items():
        if table_name != "counts":
            store.root.write_table(staged_camera.get_file_url(table_name, day), table)
