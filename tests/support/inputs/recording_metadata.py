"""Probed recordings without files, for testing the pipeline's decisions with no video."""

from datetime import UTC, datetime

import numpy as np

from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording

NOON_US = round(datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()) * MICROSECONDS_PER_SECOND
FRAME_PERIOD_US = 100_000


def build_recording(
    source, *, content="a", start_us=NOON_US, duration_seconds=60, directory="/absent", **fields
):
    """Return a recording at 10 frames a second, whose file does not exist.

    Recordings with the same `content` have the same first frame. If their durations are equal too,
    they are byte-identical. `fields` override those of the Recording.
    """
    frame_count = duration_seconds * MICROSECONDS_PER_SECOND // FRAME_PERIOD_US
    frame_indices = np.arange(frame_count)
    keyframe_columns = [np.zeros(1, int)] * 5
    index = RecordingIndex(frame_indices * FRAME_PERIOD_US, frame_indices, *keyframe_columns)
    defaults = {
        "url": f"{directory}/{source}",
        "size_bytes": 1000 * frame_count,
        "mtime_seconds": 1.0,
        "id": f"{content}-{frame_count}-bytes",
        "start": start_us,
        "duration_us": frame_count * FRAME_PERIOD_US,
        "frame_count": frame_count,
        "width": 768,
        "height": 432,
        "packed_index": index.to_bytes(),
        "first_frame_hash": f"{content}-frame",
        "packet_size_hash": f"{content}-{frame_count}-packets",
    }
    return Recording(source=source, **defaults | fields)
