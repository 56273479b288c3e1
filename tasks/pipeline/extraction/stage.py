"""The extraction stage's entry points. They only add files to the store, and need no lease."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tasks.execution.executor import Executor, WorkerCrashError
from tasks.footage.recording import (
    Recording,
    UnreadableRecordingError,
    decode_all_frames,
    mark_unreadable,
)
from tasks.pipeline.extraction.chunk_points import compute_chunk_points
from tasks.pipeline.extraction.chunks import Chunk
from tasks.store.intermediates import get_points_url, write_points
from tasks.store.manifest import Segment
from tasks.store.store import CameraStore, read_table_or_none

log = logging.getLogger("peoplecount")


@dataclass(frozen=True)
class ExtractionResult:
    """The outcome of extracting chunks. Adding two results merges them."""

    segments: list[Segment]
    """One segment, without views, for the whole of each chunk that has readable footage."""
    failed_recordings: list[Recording]
    """The recordings that could not be read, each with its `failure_message`."""
    frame_count: int = 0
    """The estimated number of frames in the chunks whose points were not already stored."""

    def __add__(self, other: ExtractionResult) -> ExtractionResult:
        failed_by_source = {
            recording.source: recording
            for recording in [*self.failed_recordings, *other.failed_recordings]
        }
        return ExtractionResult(
            self.segments + other.segments,
            list(failed_by_source.values()),
            self.frame_count + other.frame_count,
        )


def extract_chunks(
    store: CameraStore, executor: Executor, chunks: Sequence[Chunk]
) -> ExtractionResult:
    """Extract and store the points of `chunks` on `executor`, recovering from worker crashes.

    Each recording of a crashed chunk is decoded in isolation, and the chunk is retried without the
    recordings that crash. If it crashes again, its recordings are marked unreadable for this run.
    """
    log.info("%s: extracting %d chunks", store.name, len(chunks))
    result, crashed_chunks = _try_extract_chunks(store, executor, chunks)
    suspect_recordings = list(
        {
            recording.source: recording
            for chunk in crashed_chunks
            for recording in chunk.recordings
        }.values()
    )
    decode_results = executor.map_capturing_crashes(
        decode_all_frames,
        [(recording,) for recording in suspect_recordings],
        label="Checking recordings",
    )
    crashing_by_source = {
        recording.source: replace(recording, failure_message="decoding it crashes the worker")
        for recording, decode_result in zip(suspect_recordings, decode_results, strict=True)
        if isinstance(decode_result, WorkerCrashError)
    }
    retry_result, crashed_chunks = _try_extract_chunks(
        store,
        executor,
        [_exclude_recordings(chunk, crashing_by_source) for chunk in crashed_chunks],
    )
    failure_message = "the worker crashed on it; is memory short?"
    interrupted_recordings = [
        mark_unreadable(recording, failure_message)
        for chunk in crashed_chunks
        for recording in chunk.overlapping_recordings
    ]
    failed_recordings = [*crashing_by_source.values(), *interrupted_recordings]
    return result + retry_result + ExtractionResult([], failed_recordings)


def extract_chunk(store: CameraStore, chunk: Chunk) -> ExtractionResult:
    """Write the points of `chunk` unless they are stored, and return its segment.

    An unreadable recording is reported in the result, and the chunk is retried without it.
    """
    failed_by_source: dict[str, Recording] = {}
    while (chunk := _exclude_recordings(chunk, failed_by_source)).overlapping_recordings:
        frame_count = 0
        try:
            if read_table_or_none(get_points_url(store, chunk.points_file)) is None:
                write_points(store, chunk.points_file, compute_chunk_points(chunk))
                frame_count = chunk.frame_count
        except UnreadableRecordingError as error:
            failed_recording = next(
                recording for recording in chunk.recordings if recording.source == error.source
            )
            failed_by_source[error.source] = mark_unreadable(failed_recording, error.cause)
        else:
            segment = Segment(
                day=chunk.day, intervals=chunk.intervals, points_file=chunk.points_file
            )
            return ExtractionResult(
                [segment] if segment.intervals else [], list(failed_by_source.values()), frame_count
            )
    return ExtractionResult([], list(failed_by_source.values()))


def _try_extract_chunks(
    store: CameraStore, executor: Executor, chunks: Sequence[Chunk]
) -> tuple[ExtractionResult, list[Chunk]]:
    """Extract `chunks`, and return the merged result and the chunks that crashed their worker."""
    calls = [(store, chunk) for chunk in chunks]
    results = executor.map_capturing_crashes(
        extract_chunk, calls, [chunk.frame_count for chunk in chunks], label="Finding points"
    )
    crashed_chunks = [
        chunk
        for chunk, result in zip(chunks, results, strict=True)
        if isinstance(result, WorkerCrashError)
    ]
    successful_results = (result for result in results if isinstance(result, ExtractionResult))
    return sum(successful_results, ExtractionResult([], [])), crashed_chunks


def _exclude_recordings(chunk: Chunk, failed_by_source: Mapping[str, Recording]) -> Chunk:
    return replace(
        chunk,
        recordings=tuple(
            recording for recording in chunk.recordings if recording.source not in failed_by_source
        ),
    )
