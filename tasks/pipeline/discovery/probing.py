"""Probing recordings on workers, so that a file that crashes the decoder fails alone."""

from collections.abc import Sequence
from dataclasses import replace

from tasks.execution.executor import Executor, WorkerCrashError, split_into_batches
from tasks.footage.recording import Recording, probe_recording

_MAX_PROBES_PER_BATCH = 32


def probe_recordings(executor: Executor, recordings: Sequence[Recording]) -> list[Recording]:
    """Probe `recordings` in batches on `executor`, and return them in the same order.

    A batch that crashes its worker is retried file by file, and a file that crashes again fails.
    """
    batches = split_into_batches(recordings, _MAX_PROBES_PER_BATCH)
    probed_recordings: list[Recording] = []
    batch_results = executor.map_capturing_crashes(
        _probe_batch, [(batch,) for batch in batches], label="Indexing recordings"
    )
    for batch, batch_result in zip(batches, batch_results, strict=True):
        if not isinstance(batch_result, WorkerCrashError):
            probed_recordings += batch_result
            continue
        retry_results = executor.map_capturing_crashes(
            probe_recording, [(recording,) for recording in batch], label="Indexing recordings"
        )
        probed_recordings += [
            replace(recording, failure_message="opening it crashes the worker")
            if isinstance(retry_result, WorkerCrashError)
            else retry_result
            for recording, retry_result in zip(batch, retry_results, strict=True)
        ]
    return probed_recordings


def _probe_batch(recordings: Sequence[Recording]) -> list[Recording]:
    return [probe_recording(recording) for recording in recordings]
