"""JPEG and PNG sequences: a directory of numbered frames, or stills with times in their names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import av
import numpy as np

from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks import files
from tasks.files import FileEntry
from tasks.footage.container import DECODER_OPTIONS, FootageError
from tasks.footage.frame_conversion import get_upright_size, hash_frame
from tasks.footage.index import RecordingIndex, compute_monotonic_offsets
from tasks.footage.indexing import IndexingResult
from tasks.footage.video import DecodedFrame

IMAGE_NAME_PATTERN = re.compile(r"[^.].*\.(jpe?g|png)", re.IGNORECASE)


def group_image_sequences(entries: Iterable[FileEntry]) -> list[list[FileEntry]]:
    """Group the images in `entries` whose stems differ only in their numbers and case.

    Each group is in natural sort order. Groups of one image are omitted.
    """
    images_by_template: dict[str, list[FileEntry]] = {}
    for entry in entries:
        if IMAGE_NAME_PATTERN.fullmatch(entry.name) and not entry.is_directory:
            stem = entry.name.rpartition(".")[0].lower()
            images_by_template.setdefault(re.sub(r"\d+", "0", stem), []).append(entry)
    return [
        sorted(group, key=_get_natural_sort_key)
        for group in images_by_template.values()
        if len(group) > 1
    ]


def find_longest_image_sequence(entries: Iterable[FileEntry]) -> list[FileEntry]:
    """Return the longest image sequence in `entries`, or an empty list if there is none."""
    return max(group_image_sequences(entries), key=len, default=[])


def list_image_sequence(url: str) -> list[FileEntry]:
    """Return the longest sequence in the directory `url`, or that which continues the image `url`.

    In the second case, the result starts with `url`. Raise FileNotFoundError if there is neither.
    """
    if longest_sequence := find_longest_image_sequence(files.list_directory(url)):
        return longest_sequence
    for sequence in group_image_sequences(files.list_directory(files.get_parent_url(url))):
        if url in (image_urls := [entry.url for entry in sequence]):
            return sequence[image_urls.index(url) :]
    raise FileNotFoundError(url)


def index_image_sequence(
    entries: Sequence[FileEntry], fps: float | None, image_offsets_us: Sequence[int]
) -> IndexingResult:
    """Index `entries` as keyframes, timed by `image_offsets_us`, or by `fps` if that is empty.

    Raise FootageError if neither is given, or if none of the first ten images can be decoded.
    """
    frame_indices = np.arange(len(entries))
    if image_offsets_us:
        offsets_us = compute_monotonic_offsets(
            np.array(image_offsets_us, float), MICROSECONDS_PER_SECOND
        )
        assert offsets_us is not None
    elif fps:
        offsets_us = np.rint(frame_indices * (MICROSECONDS_PER_SECOND / fps)).astype(np.int64)
    else:
        raise FootageError("a folder of images has no frame rate: give one with --fps")
    first_decoded = next(decode_images(entries, frame_indices[:10]), None)
    if first_decoded is None:
        raise FootageError("its images cannot be decoded (they may be 8192x8192 at most)")
    index = RecordingIndex(
        offsets_us, frame_indices, frame_indices, frame_indices, *[0 * frame_indices] * 3
    )
    return IndexingResult(index, get_upright_size(first_decoded[1]), hash_frame(first_decoded[1]))


def decode_images(
    entries: Sequence[FileEntry], frame_indices: np.ndarray
) -> Iterator[DecodedFrame]:
    """Yield the images of `entries` at the ascending `frame_indices`, skipping undecodable ones.

    Raise FileNotFoundError if an index is beyond `entries`, since images have then been deleted.
    """
    if len(frame_indices) and frame_indices[-1] >= len(entries):
        raise FileNotFoundError(
            f"frame {frame_indices[-1]} is requested, but only {len(entries)} images remain"
        )
    for frame_index in frame_indices.tolist():
        data = files.read_file(entries[frame_index].url)
        if not data:
            continue
        codec = av.VideoCodecContext.create("png" if data.startswith(b"\x89PNG") else "mjpeg", "r")
        codec.options = dict(DECODER_OPTIONS)
        codec.thread_count = 1
        with suppress(av.FFmpegError):
            for frame in codec.decode(av.Packet(data))[:1]:
                yield frame_index, frame, frame.is_corrupt


def _get_natural_sort_key(entry: FileEntry) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", entry.name)]
