"""A recording, without a file, to align labels with: 200 s of 1080p at 10 frames a second."""

from datetime import UTC, datetime

import numpy as np

from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording

RECORDING_START_US = int(datetime(2026, 3, 2, 8, tzinfo=UTC).timestamp()) * 10**6
_FRAME_INDICES = np.arange(2000)
LABEL_RECORDING = Recording(
    source="clip.mp4",
    url="/clip.mp4",
    size_bytes=1,
    mtime_seconds=0,
    start=RECORDING_START_US,
    duration_us=200 * 10**6,
    frame_count=2000,
    width=1920,
    height=1080,
    packed_index=RecordingIndex(_FRAME_INDICES * 100_000, *[_FRAME_INDICES] * 6).to_bytes(),
)
