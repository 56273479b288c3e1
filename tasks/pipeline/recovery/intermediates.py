"""Rebuilding the lost points, detections and frame counts of published days."""

from collections.abc import Iterable, Sequence
from datetime import date

from tasks.execution.executor import Executor
from tasks.footage.recording import Recording
from tasks.pipeline.extraction.chunks import Chunk, reconstruct_chunk
from tasks.pipeline.file_verification import validate_intermediate_files
from tasks.pipeline.result import StageResult
from tasks.pipeline.stages import Workload, run_stages
from tasks.store.intermediates import (
    PRUNED_MARKER_NAME,
    get_detections_url,
    get_frame_counts_url,
    get_intermediate_urls,
    get_points_url,
)
from tasks.store.manifest import (
    Manifest,
    PointsFileRef,
    Segment,
)
from tasks.store.store import CameraStore, StoreFileError
from tasks.store.views import read_view
from tasks.timestamps import format_day


def restore_intermediates(
    store: CameraStore,
    executor: Executor,
    manifests: Iterable[Manifest],
    recordings: Sequence[Recording],
) -> tuple[set[str], StageResult]:
    """Rebuild the missing or corrupt intermediates of `manifests`. No published row changes.

    Points and detections are rebuilt from `recordings`, except on days whose points were pruned.
    Frame counts are then predicted from those. Return the keys of the points files and the ids of
    the detection batches that now exist, and a result with notes on what was rebuilt or lost.
    """
    segments = [segment for manifest in manifests for segment in manifest.segments]
    valid_urls = validate_intermediate_files(
        store, executor, get_intermediate_urls(store, segments)
    )
    points_files = {
        segment.points_file.key: segment.points_file for segment in segments if segment.points_file
    }
    points_keys = {
        key for key, file in points_files.items() if get_points_url(store, file) in valid_urls
    }
    lost_points_files = _exclude_pruned_files(
        store, [file for key, file in points_files.items() if key not in points_keys]
    )
    chunks = _reconstruct_chunks(lost_points_files, recordings)
    expected_points_keys = points_keys | {chunk.points_file.key for chunk in chunks}

    segment_batches = [
        (segment, batch) for segment in segments for batch in segment.detection_batches
    ]
    batch_ids = {
        batch.id
        for segment, batch in segment_batches
        if get_detections_url(store, segment, batch) in valid_urls
    }
    lost_batches = [
        (segment, batch)
        for segment, batch in segment_batches
        if batch.id not in batch_ids and batch.points_key in expected_points_keys
    ]
    segments_to_predict = [
        segment
        for segment in segments
        if segment.predictor_version
        and segment.points_file
        and segment.points_file.key in expected_points_keys
        and get_frame_counts_url(store, segment) not in valid_urls
    ]

    workload = Workload(
        recordings=recordings,
        chunks=chunks,
        batches_to_restore=lost_batches,
        segments_to_predict=segments_to_predict,
    )
    outputs = run_stages(store, executor, workload)
    points_keys |= {
        segment.points_file.key for segment in outputs.extraction.segments if segment.points_file
    }
    batch_ids |= {batch.id for batch in outputs.restored_batches}

    notes = _describe_restoration(
        len(chunks),
        days_without_points={file.day for file in lost_points_files if file.key not in points_keys},
        days_without_detections={
            segment.day
            for segment, batch in lost_batches
            if batch.id not in batch_ids and batch.points_key in points_keys
        },
    )
    notes += _describe_unreadable_views(store, segments)
    result = StageResult(notes=notes, frame_count=outputs.extraction.frame_count)
    return points_keys | batch_ids, result


def _exclude_pruned_files(
    store: CameraStore, points_files: Sequence[PointsFileRef]
) -> list[PointsFileRef]:
    """Return the `points_files` whose day does not have the marker that `prune` leaves."""
    days = {points_file.day for points_file in points_files}
    pruned_days = {day for day in days if PRUNED_MARKER_NAME in store.list_files("points", day)}
    return [points_file for points_file in points_files if points_file.day not in pruned_days]


def _reconstruct_chunks(
    points_files: Sequence[PointsFileRef], recordings: Sequence[Recording]
) -> list[Chunk]:
    """Return the chunk of each of `points_files` whose inputs are all among `recordings`."""
    if not points_files:
        return []  # This spares hashing every recording's cache key on an ordinary night.
    recordings_by_cache_key = {
        recording.cache_key: recording for recording in recordings if not recording.failure_message
    }
    chunks = (reconstruct_chunk(file, recordings_by_cache_key) for file in points_files)
    return [chunk for chunk in chunks if chunk]


def _describe_restoration(
    chunk_count: int, *, days_without_points: set[date], days_without_detections: set[date]
) -> list[str]:
    """Return notes on the `chunk_count` chunks extracted again, and on the files still missing."""
    notes = [
        f"the points of {format_day(day)} are damaged or missing in part. Its counts stay, but "
        "that part can only be recounted once --redo has counted its footage again."
        for day in sorted(days_without_points)
    ]
    if chunk_count:
        notes.append(f"the damaged or missing points of {chunk_count} chunks were extracted again")
    notes += [
        f"some detections of {format_day(day)} are damaged or missing, and so is their footage. "
        "Its counts stay, and a recount omits those detections."
        for day in sorted(days_without_detections)
    ]
    return notes


def _describe_unreadable_views(store: CameraStore, segments: Sequence[Segment]) -> list[str]:
    """Return a note for each view of `segments` whose file or weights are missing or corrupt."""
    notes = []
    for view_id in sorted({view_id for segment in segments for _, view_id in segment.views}):
        try:
            read_view(store.root, view_id)
        except StoreFileError as error:
            notes.append(
                f"{error}. The counts made with it stay, and a recount with the same weights and "
                "shapes writes it again."
            )
    return notes
