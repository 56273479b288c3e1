"""Preparation of footage for `calibrate`, `evaluate` and `render`.

It runs the pipeline's stages up to prediction. It takes no lease and changes nothing published.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from countcore.errors import InputError, PeoplecountError
from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from countcore.vision.frame_sampling import DEFAULT_RATE_FPS
from countcore.vision.points import PointKind
from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.footage.listing import describe_missing_footage
from tasks.footage.recording import Recording
from tasks.footage.start_times import exclude_sub_streams
from tasks.pipeline.background_intervals import split_segment
from tasks.pipeline.discovery.scan import FootageScan, scan_footage
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.pipeline.extraction.chunks import Chunk, SamplingSettings, find_stored_chunk
from tasks.pipeline.file_verification import validate_intermediate_files
from tasks.pipeline.footage_request import FootageRequest
from tasks.pipeline.planning import DayPlan, find_required_chunks, find_resized_sources
from tasks.pipeline.prediction import assign_views
from tasks.pipeline.shape_anchoring import anchor_shapes
from tasks.pipeline.shape_placement import place_shapes
from tasks.pipeline.stages import Workload, run_stages
from tasks.pipeline.view_resolution import ViewResolver
from tasks.store.cameras import (
    get_camera_record_url,
    load_camera_record,
    open_camera,
    read_camera_record_file,
)
from tasks.store.catalog import update_catalog
from tasks.store.intermediates import get_detections_url, get_intermediate_urls, get_points_url
from tasks.store.manifest import Manifest, Segment
from tasks.store.manifest_loading import list_published_days, load_manifests
from tasks.store.store import CameraStore, Store, StoreFileError
from tasks.timestamps import get_day_bounds, list_days_in_interval


def prepare_footage(
    root: Store, executor: Executor, request: FootageRequest, kind: PointKind
) -> ExtractedFootage:
    """Return the footage that `request` selects, with its labels and points of the given `kind`.

    Published and stored points are reused where they are valid, and the rest are extracted to the
    store. Recordings whose files are deleted are included as long as their points exist.
    """
    camera = request.camera
    store = open_camera(root, camera.name, camera.timezone)
    scan = executor.run_stage(scan_footage, store, camera, request.period, retime=True)
    recordings = _select_requested_recordings(store, scan, request)
    shapes = (
        camera.get_view_at(max(recording.end for recording in recordings) - 1).shapes or Shapes()
    )
    # Labels are aligned first, so that invalid ones are rejected before any extraction.
    footage = ExtractedFootage.from_recordings(
        request.title, store, recordings, [], shapes
    ).with_labels(request.labels, camera)
    _save_uncounted_metadata(store, scan)

    recorded_days = {
        day
        for recording in recordings
        for day in list_days_in_interval(recording.start, recording.end, store.tzinfo)
    }
    days = recorded_days.intersection(scan.days) if request.period else recorded_days
    manifests = load_manifests(store, days - scan.manifests.keys()) | scan.manifests
    sampling = SamplingSettings(camera.rate or DEFAULT_RATE_FPS, kind)
    plans = []
    for day in sorted(days):
        manifest = _filter_reusable_segments(
            store, executor, manifests[day], request, kind, scan, recordings
        )
        required_chunks = find_required_chunks(manifest, recordings, sampling)
        plans.append(DayPlan(manifest, _select_available_chunks(store, day, required_chunks, scan)))
    workload = Workload(chunks=[chunk for plan in plans for chunk in plan.chunks])
    extracted_segments = run_stages(store, executor, workload).extraction.segments
    segments = [
        segment
        for plan in plans
        for segment in [*plan.manifest.segments, *plan.select_segments(extracted_segments)]
    ]
    segments = [segment for segment in segments if segment.end > request.since_us]
    if not segments:
        raise PeoplecountError(
            f"{request.title}: no stored points, and no readable footage to extract them from"
        )
    segments.sort(key=footage.get_segment_bounds)
    if camera.owner and shapes.vertex_lists:
        view = anchor_shapes(store, executor, camera, scan).get_view_at(segments[-1].end - 1)
        thumbnails = [interval.thumbnail for interval in split_segment(store, segments[-1], [])]
        shapes = place_shapes(view, thumbnails[-1:]).shapes
    return replace(
        footage,
        segments=segments,
        shapes=shapes,
        available_recordings=scan.recordings,
    )


def predict_labelled_segments(
    executor: Executor, footage: ExtractedFootage, camera: Camera, weights: Weights | None
) -> list[Segment]:
    """Store the frame counts of `footage`'s labelled segments, and return those in timeline order.

    `weights` replace the weights of `camera` unless None. This runs automatic calibration and the
    detector where they are needed. Raise StoreFileError if any segment cannot be predicted.
    """
    store = footage.store
    segments = footage.select_labelled_segments()
    camera = anchor_shapes(store, executor, camera).with_weights(weights)
    view_resolver = ViewResolver(store, camera)
    published_segments = [
        assign_views(segment, view_resolver.resolve_segment_views(segment))
        for segment in segments
        if segment.views
    ]
    view_resolver.save_views()
    available_recordings = set(footage.available_recordings)
    # A site's published segments get no new detections, so that they match what `recount` gives.
    has_site = camera.owner is not None
    workload = Workload(
        camera=camera,
        recordings=footage.available_recordings,
        deleted_recordings=[
            recording for recording in footage.recordings if recording not in available_recordings
        ],
        segments_to_calibrate=[segment for segment in segments if not segment.views],
        segments_to_detect=[] if has_site else published_segments,
        segments_to_predict=published_segments if has_site else [],
    )
    predicted_segments = run_stages(store, executor, workload).predicted_segments
    if len(predicted_segments) < len(segments):
        raise StoreFileError(
            f"{footage.name}: some points files were deleted or corrupted during the run; "
            "run the command again"
        )
    return sorted(predicted_segments, key=footage.get_segment_bounds)


def _select_requested_recordings(
    store: CameraStore, scan: FootageScan, request: FootageRequest
) -> list[Recording]:
    """Return the readable recordings for `request`, including deleted ones that are catalogued.

    Raise InputError if there are no recordings, and PeoplecountError if all of them failed.
    """
    catalog = sorted(scan.catalog, key=lambda row: row.mtime_seconds)
    if request.period:
        end_us = get_day_bounds(request.period[1], store.tzinfo)[1]
        stale_keys = set(scan.stale_catalog_keys)
        catalog = [row for row in catalog if (row.source, row.start) not in stale_keys]
        known_recordings = {
            recording.source: recording for recording in [*catalog, *scan.recordings]
        }.values()
        recordings = [
            recording
            for recording in known_recordings
            if recording.start
            and recording.start_or_zero < end_us
            and recording.end > request.since_us
        ]
        missing_message = (
            f"{store.name} has no footage from {request.period[0]} to {request.period[1]}"
        )
    else:
        # Deleted footage is identified by its former URL, or failing that by its file name.
        url = request.camera.footage_locations[0].url
        rows_under_url = {row.url: row for row in catalog if f"{row.url}/".startswith(f"{url}/")}
        rows_with_same_name = [row for row in catalog if row.source == url.rpartition("/")[2]]
        recordings = scan.recordings or list(rows_under_url.values()) or rows_with_same_name
        missing_message = describe_missing_footage(url)
    if not recordings:
        raise InputError(missing_message)
    if all(recording.failure_message for recording in recordings):
        raise PeoplecountError(f"{recordings[0].url}: {recordings[0].failure_message}")
    return exclude_sub_streams(
        [recording for recording in recordings if not recording.failure_message]
    )


def _save_uncounted_metadata(store: CameraStore, scan: FootageScan) -> None:
    """Catalogue the uncounted recordings of `scan`, and write the record of a new camera.

    Only a counting run may change the metadata of a counted recording or a published camera.
    """
    counted_sources = {
        snapshot.source for manifest in scan.manifests.values() for snapshot in manifest.recordings
    }
    counted_sources |= {match.recording.source for match in scan.matches if match.snapshot}
    update_catalog(
        store,
        [
            recording
            for recording in scan.uncatalogued_recordings
            if recording.source not in counted_sources
        ],
        []
        if scan.moves
        else [key for key in scan.stale_catalog_keys if key[0] not in counted_sources],
    )
    if not read_camera_record_file(store.root, store.name) and not list_published_days(store):
        store.root.write_file(
            get_camera_record_url(store.root, store.name),
            load_camera_record(store).model_dump_json().encode(),
        )


def _filter_reusable_segments(
    store: CameraStore,
    executor: Executor,
    manifest: Manifest,
    request: FootageRequest,
    kind: PointKind,
    scan: FootageScan,
    recordings: Sequence[Recording],
) -> Manifest:
    """Return `manifest` with only the segments whose points can be reused for `request`.

    The points must be valid, of this `kind`, and from `recordings` as they are now. Corrupt
    intermediate files are deleted, and detection batches without a valid file are dropped.
    """
    id_by_source = {
        recording.source: recording.id
        for recording in scan.recordings
        if not recording.failure_message
    }
    start_by_source = {recording.source: recording.start for recording in recordings}
    unchanged_sources = {
        snapshot.source
        for snapshot in manifest.recordings
        if start_by_source.get(snapshot.source, -1) == snapshot.start
        and id_by_source.get(snapshot.source, snapshot.id) == snapshot.id
    } - find_resized_sources(manifest, recordings)
    # A site file's rate applies only to new footage. A rate passed to this call applies to all.
    rate_fps = None if request.has_baseline else request.camera.rate
    points_url_by_index = {
        index: get_points_url(store, segment.points_file)
        for index, segment in enumerate(manifest.segments)
        if segment.points_file
        and segment.points_file.kind == kind
        and rate_fps in (None, segment.points_file.rate)
    }
    valid_urls = validate_intermediate_files(
        store, executor, get_intermediate_urls(store, manifest.segments)
    )
    valid_segments = (
        manifest.segments[index] for index, url in points_url_by_index.items() if url in valid_urls
    )
    segments = (
        segment.replace_fields(
            intervals=[
                interval for interval in segment.intervals if interval.source in unchanged_sources
            ],
            detection_batches=[
                batch
                for batch in segment.detection_batches
                if get_detections_url(store, segment, batch) in valid_urls
            ],
        )
        for segment in valid_segments
    )
    return manifest.replace(segments=[segment for segment in segments if segment.intervals])


def _select_available_chunks(
    store: CameraStore, day: date, chunks: Sequence[Chunk], scan: FootageScan
) -> list[Chunk]:
    """Return the `chunks` whose points are stored or can be extracted from existing files.

    A chunk without stored points is restricted to the recordings that `scan` found.
    """
    stored_keys = store.list_files("points", day)
    existing_recordings = set(scan.recordings)

    def resolve_chunk(chunk: Chunk) -> Chunk:
        if stored_chunk := find_stored_chunk(chunk, stored_keys):
            return stored_chunk
        return replace(
            chunk,
            recordings=tuple(
                recording for recording in chunk.recordings if recording in existing_recordings
            ),
        )

    return [chunk for chunk in map(resolve_chunk, chunks) if chunk.overlapping_recordings]
