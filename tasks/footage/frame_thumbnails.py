"""Thumbnails of single frames of a recording, which are comparable with those of backgrounds."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from countcore.vision.image_size import Size, compute_working_size, downsample_by_two
from countcore.vision.thumbnail import encode_thumbnail
from tasks.footage.frame_conversion import to_greyscale
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording, UnreadableRecordingError, decode_frames


def iter_frame_thumbnails(
    recording: Recording, index: RecordingIndex, frame_indices: np.ndarray, view_size: Size
) -> Iterator[bytes]:
    """Yield a PNG for each decodable frame at `frame_indices`, scaled to a view of `view_size`."""
    working_size = compute_working_size(view_size)
    with suppress(UnreadableRecordingError):
        for _, frame, _ in decode_frames(recording, index, frame_indices):
            yield encode_thumbnail(downsample_by_two(to_greyscale(frame, working_size)))
