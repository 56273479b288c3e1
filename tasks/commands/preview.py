"""`nightly --dry-run`, which reports the work that a nightly run would do."""

from datetime import datetime

from countcore.vision.frame_sampling import DEFAULT_RATE_FPS
from tasks.commands.nightly import NightlyPeriod
from tasks.commands.place_edits import describe_place_restatement, find_place_restatements
from tasks.commands.results import Findings
from tasks.config.camera import Camera
from tasks.config.site import Site
from tasks.formatting import format_total_size
from tasks.pipeline.discovery.listing import list_camera_footage
from tasks.pipeline.discovery.misdated import report_misdated_recordings
from tasks.pipeline.discovery.scan import compare_with_catalog
from tasks.pipeline.extraction.chunks import SamplingSettings
from tasks.pipeline.planning import find_required_chunks
from tasks.reporting.pages.page import Table
from tasks.store.cameras import load_camera_record, open_camera
from tasks.store.catalog import read_catalog
from tasks.store.manifest_loading import load_manifests
from tasks.store.sites.records import resolve_sites
from tasks.store.store import CameraStore, Store
from tasks.timestamps import UNDATED, expand_days, iter_days


def run_preview(site: Site, period: NightlyPeriod, camera_name: str | None) -> Findings:
    """Return the work that `nightly` would do in `period` for `camera_name`, or for all cameras.

    No recording is opened, and nothing is written.
    """
    root = Store(site.store_url)
    sites = resolve_sites(root, site, is_read_only=False)
    restatements = find_place_restatements(root, sites, datetime.now(site.tzinfo))
    rows, notes = [], list(map(describe_place_restatement, restatements))
    for camera in site.get_cameras(camera_name):
        cells, camera_notes = _preview_camera(
            open_camera(root, camera.name, camera.timezone), camera, period
        )
        rows.append([camera.name, *cells])
        notes += [f"{camera.name}: {note}" for note in dict.fromkeys(camera_notes)]
    header = ["camera", "days", "recordings", "new or changed", "to read", "unfinished ranges"]
    return Findings(Table(header, rows, text_column_count=2), notes)


def _preview_camera(
    store: CameraStore, camera: Camera, period: NightlyPeriod
) -> tuple[list[str], list[str]]:
    """Return the cells of the preview row of `camera`, after its name, and its notes."""
    batches = period.split_into_batches(camera, load_camera_record(store).counted_through)
    recording_urls = set()
    chunk_count = 0
    notes = []
    new_sizes_by_url: dict[str, int] = {}
    for batch in batches:
        listing = list_camera_footage(camera, store.tzinfo, batch)
        catalogued, uncatalogued = compare_with_catalog(
            listing.period_recordings,
            read_catalog(store, expand_days([*iter_days(*batch), UNDATED])),
        )
        recording_urls |= {recording.url for recording, _ in [*catalogued, *uncatalogued]}
        new_sizes_by_url |= {recording.url: recording.size_bytes for recording, _ in uncatalogued}
        recordings = [recording for recording, _ in catalogued]
        sampling = SamplingSettings(camera.rate or DEFAULT_RATE_FPS)
        for manifest in load_manifests(store, iter_days(*batch)).values():
            chunk_count += len(find_required_chunks(manifest, recordings, sampling))
        misdated_result = report_misdated_recordings(store, listing.all_recordings, batch)
        notes += [
            *listing.problems,
            *misdated_result.problems,
            *misdated_result.notes,
            *listing.skipped_file_messages,
        ]
        notes += [
            f"{recording.url} has no time in its path"
            for recording, path_starts_us in listing.period_recordings
            if not path_starts_us and not recording.is_mtime_end_time
        ]
    days_text = f"{batches[0][0]} to {batches[-1][1]}" if batches else "retired"
    return [
        days_text,
        f"{len(recording_urls):,}",
        f"{len(new_sizes_by_url):,}",
        format_total_size(new_sizes_by_url.values()),
        f"{chunk_count:,}",
    ], notes
