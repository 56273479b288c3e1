"""The marker file that keeps two sites from exporting to one directory or workbook."""

import posixpath

from countcore.errors import InputError
from countcore.frozen_model import FrozenModel
from tasks import files
from tasks.config.file_extensions import get_file_extension
from tasks.config.site import Site
from tasks.store.sites.records import resolve_sites
from tasks.store.sites.site_ownership import RecordedSiteFile, is_same_location
from tasks.store.store import Store, load_json_model

_MARKER_NAME = ".peoplecount"


class _ExportMarker(FrozenModel):
    """The site file and the store of an export, relative to its directory if all are on disk."""

    site: str
    store: str


def claim_export_location(store: Store, site: Site, output_url: str) -> None:
    """Mark `output_url` as the export of `site`. Raise InputError if it is another site's.

    A workbook is marked only if it is the site's `export`, and not for a single command.
    """
    is_workbook = get_file_extension(output_url) == "xlsx"
    directory = files.get_parent_url(output_url) if is_workbook else output_url
    suffix = f".{posixpath.basename(output_url)}" if is_workbook else ""
    marker_url = f"{directory}/{_MARKER_NAME}{suffix}"
    old_marker = load_json_model(marker_url, _ExportMarker)
    marker = _ExportMarker(
        site=files.get_relative_url(site.url, directory),
        store=files.get_relative_url(store.url, directory),
    )
    if old_marker and old_marker.site != marker.site:
        owner_url = files.resolve_url(old_marker.site, directory)
        owner_store = Store(files.resolve_url(old_marker.store, directory))
        if _is_other_site(store, site, owner_url, owner_store):
            raise InputError(
                f"{output_url} holds the export of the site {owner_url}: export this one "
                f"elsewhere, or delete {marker_url} to replace that export"
            )
    if old_marker != marker and (not is_workbook or output_url == site.export_url):
        files.write_file(marker_url, marker.model_dump_json().encode())


def _is_other_site(store: Store, site: Site, owner_url: str, owner_store: Store) -> bool:
    """Return whether the site file `owner_url` is still in use, and is not `site` before a move."""
    if not is_same_location(owner_store.url, store.url):
        return bool(files.stat_file(owner_store.url))
    other_urls = (
        files.resolve_url(record.path, store.url) for record in resolve_sites(store, site).others
    )
    owner_file = RecordedSiteFile.from_path(store, owner_url)
    return owner_url in other_urls or (owner_file.is_active and not owner_file.is_copy_of(site.url))
