"""The refresh of the rollups, and then of the site's export, after published counts change."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from countcore.errors import PeoplecountError
from countcore.frozen_model import compute_digest
from tasks import files
from tasks.commands.place_edits import find_place_restatements
from tasks.commands.results import RunResult
from tasks.config.site import Site
from tasks.execution.worker import get_versions
from tasks.reporting.export import export_tables
from tasks.rollups import materialisation
from tasks.storage_errors import format_user_error
from tasks.store.lease import Lease, acquire_lease
from tasks.store.sites.place_restatements import (
    PlaceRestatement,
    publish_place_restatements,
    remove_corrupt_restatements,
)
from tasks.store.sites.records import (
    SiteRecord,
    load_site_records,
    read_site_record,
    resolve_sites,
    save_site_records,
    save_sites,
)
from tasks.store.store import Store, StoreFileError


class RefreshResult(NamedTuple):
    """The problems of a refresh, and the edits of places that it added to the log."""

    problems: list[str]
    restatements: list[PlaceRestatement]


def refresh_rollups_after_run(
    root: Store, site: Site | None, result: RunResult, *, force_rebuild: bool = False
) -> RunResult:
    """Refresh the rollups of the cameras in `result`, and return it with any problems of that.

    The counts are already committed, so an expected error becomes a problem and is not raised.
    """
    try:
        camera_names = [camera_result.camera for camera_result in result.cameras]
        refresh = refresh_rollups(root, site, camera_names, force_rebuild=force_rebuild)
        return replace(
            result, own_problems=refresh.problems, place_restatements=refresh.restatements
        )
    except Exception as error:
        if not (message := format_user_error(error)):
            raise
        if any(message in camera_result.problems for camera_result in result.cameras):
            message = "the cause is that of the camera above"
        problem = f"the hourly and daily files are not up to date: {message}"
        return replace(result, own_problems=[problem])


def refresh_rollups(
    root: Store,
    site: Site | None,
    camera_names: Sequence[str],
    *,
    force_rebuild: bool = False,
    edit_record: Callable[[SiteRecord], SiteRecord] | None = None,
) -> RefreshResult:
    """Refresh the rollups of `camera_names` and of the places, under a lease.

    With `site`, the places are its own, and its record, log and export are updated too. Without
    one, `edit_record` applies a rename to each site record.
    `force_rebuild` rewrites even the files that are current.
    """
    problems = []
    with _acquire_rollup_lease(root) as lease:
        site_records = [_update_site_record(root, lease, site)] if site else load_site_records(root)
        if edit_record:
            site_records = list(map(edit_record, site_records))
            save_site_records(root, lease, site_records)
            materialisation.remove_orphaned_rollups(root, "camera", root.list_cameras("summary"))
        restatements = publish_place_restatements(
            root, lease, (edit for record in site_records for edit in record.pending_restatements)
        )
        if force_rebuild:
            problems += [
                f"{url} was damaged, and is removed: its rows of place_restatements are lost"
                for url in remove_corrupt_restatements(root, lease)
            ]
        for rollup_store in [
            *materialisation.open_camera_rollups(root, site_records, camera_names),
            *materialisation.open_place_rollups(root, site_records),
        ]:
            try:
                rollup_store.refresh_months(lease, force_rebuild=force_rebuild)
            except StoreFileError as error:
                problems.append(
                    f"{rollup_store.name}: its hourly and daily rollups cannot be computed: {error}"
                )
        if site and site.export_url:
            try:
                _export_if_changed(
                    root, site, site.export_url, site_records[0], force_rebuild=force_rebuild
                )
            except (OSError, PeoplecountError) as error:
                problems.append(f"the export is not up to date: {format_user_error(error)}")
    return RefreshResult(problems, restatements)


def acknowledge_place_restatements(
    root: Store, site: Site, restatements: Sequence[PlaceRestatement]
) -> None:
    """Record that `restatements` of `site` were reported, so that later nights omit them."""
    if not restatements:
        return
    with _acquire_rollup_lease(root) as lease:
        if record := read_site_record(root, site):
            publish_place_restatements(root, lease, record.pending_restatements)
            remaining = [edit for edit in record.pending_restatements if edit not in restatements]
            save_site_records(root, lease, [record.replace(pending_restatements=remaining)])


def _acquire_rollup_lease(root: Store) -> AbstractContextManager[Lease]:
    return acquire_lease(root.build_url("_locks", "rollups"), root.build_url("_tmp", "rollups"))


def _update_site_record(root: Store, lease: Lease, site: Site) -> SiteRecord:
    """Commit and return the record of `site`, and delete the rollups of places that no site has.

    One write commits both the edited places and their restatements.
    """
    sites = resolve_sites(root, site, is_read_only=False)
    now = datetime.now(site.tzinfo)
    restatements = [*sites.own.pending_restatements, *find_place_restatements(root, sites, now)]
    restated_names = {*sites.own.restated_place_names, *(edit.place for edit in restatements)}
    record = sites.own.replace(
        refresh_date=now.date(),
        pending_restatements=restatements,
        restated_place_names=sorted(restated_names),
    )
    save_sites(root, lease, replace(sites, own=record))
    if sites.is_complete:
        place_names = [place.name for kept in (record, *sites.others) for place in kept.places]
        materialisation.remove_orphaned_rollups(root, "place", place_names)
    return record


def _export_if_changed(
    root: Store, site: Site, export_url: str, record: SiteRecord, *, force_rebuild: bool
) -> None:
    """Export `site` if its inputs or output files changed since the last export, or if forced."""
    rollup_stores = [
        *materialisation.open_camera_rollups(root, [record], record.cameras),
        *materialisation.open_place_rollups(root, [record]),
    ]
    inputs = (
        [rollup_store.state_digest for rollup_store in rollup_stores],
        record.model_dump_json(include={"path", "places", "cameras"}),
        get_versions(),
    )

    def compute_export_digest() -> bytes:
        entries = files.list_directory(export_url) or filter(None, [files.stat_file(export_url)])
        return compute_digest(inputs, list(entries)).encode()

    digest_url = root.build_url(
        materialisation.ROLLUP_METADATA_DIRECTORY, f"export-{compute_digest(export_url)}"
    )
    if (
        force_rebuild
        or not files.stat_file(digest_url)
        or files.read_file(digest_url) != compute_export_digest()
    ):
        export_tables(root, site, export_url)
        root.write_file(digest_url, compute_export_digest())
