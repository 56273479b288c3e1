"""Resolution of a label's frame reference to a recording and a timestamp."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from urllib.parse import unquote
from zoneinfo import ZoneInfo

import numpy as np

from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks.footage import images, layouts
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording
from tasks.labels.label import Label
from tasks.timestamps import to_timestamp_us

_ROBOFLOW_SUFFIX_REGEX = r"_(jpe?g|png)\.rf\.\w+"
_FILE_EXTENSION_PATTERN = re.compile(rf"({_ROBOFLOW_SUFFIX_REGEX})?\.[a-z]\w{{1,4}}$|\.26[45]$")
# The groups are the recording's stem and the frame index, as in `door_frame_000020`.
_NUMBERED_STEM_PATTERN = re.compile(r"(.*?)(?:(?:^|[-_. ])(?:mp4|frame|img|f))*[-_. ]?(\d+)\D*")
_MAX_IMAGE_NAME_LENGTH = 255
_UPLOAD_PREFIX_PATTERN = re.compile(r"^[0-9a-f]{8}-(?=\D)")  # added by Label Studio
_MAX_ELAPSED_SECONDS = 1e9  # a larger number of seconds is a Unix time


class FrameLocator:
    """A mapping from labels to timestamps on the timeline of `recordings`.

    `timeline_starts_us` holds each recording's start, in ascending order, and `tzinfo` applies to
    naive datetimes. A label that cannot be located raises ValueError with the reason.
    """

    def __init__(
        self, recordings: Sequence[Recording], timeline_starts_us: Sequence[int], tzinfo: ZoneInfo
    ) -> None:
        self._recordings = recordings
        self._timeline_starts_us = np.array(timeline_starts_us)
        self._tzinfo = tzinfo
        self._index_by_source = {
            recording.source: index for index, recording in enumerate(recordings)
        }
        self._indices_by_stem = defaultdict(list)
        for index, recording in enumerate(recordings):
            self._indices_by_stem[_get_stem(recording.source)].append(index)
        self._frame_timestamps_us: dict[int, np.ndarray] = {}  # cached by recording index

    def resolve_image_name(self, label: Label) -> Label:
        """Return `label` with its image name, if any, replaced by a frame index or by seconds.

        The name may have a `#t=` fragment, match an image of the footage, or contain a datetime
        or a frame number. `source` is set too if the name identifies a recording.
        """
        if not isinstance(label.frame_reference, str):
            return label
        image_name = unquote(label.frame_reference)[-_MAX_IMAGE_NAME_LENGTH:]
        if vott_match := re.fullmatch(r"(.*)#t=(\d+(?:\.\d*)?)(\.\w+)?", image_name):
            return label._replace(
                unit="seconds", frame_reference=float(vott_match[2]), source=vott_match[1]
            )
        stem = _get_stem(image_name)
        if candidates := self._frames_by_image_stem.get(stem):
            recording_index, frame_index = max(
                candidates,
                key=lambda candidate: _count_common_parents(
                    self._get_image_path(candidate[0]), image_name
                ),
            )
            return label._replace(
                unit="frame",
                frame_reference=frame_index,
                source=self._recordings[recording_index].source,
            )
        number_match = _NUMBERED_STEM_PATTERN.fullmatch(stem)
        has_recording_prefix = number_match and number_match[1] in self._indices_by_stem
        time_match = (
            None
            if has_recording_prefix
            else layouts.match_layout(layouts.LAYOUTS["generic"], image_name, self._tzinfo)
        )
        if time_match and self._recordings[0].start is not None:
            return label._replace(
                unit="seconds",
                frame_reference=time_match.candidate_starts_us[0] / MICROSECONDS_PER_SECOND,
                source="",
            )
        if not number_match or time_match:
            raise ValueError(
                f"the image name {image_name!r} has no frame number, and no time in the footage"
            )
        directory = re.sub(r"[/\\]?[^/\\]*$", "", image_name)
        source = (
            number_match[1]
            if has_recording_prefix or _get_stem(directory) not in self._indices_by_stem
            else directory
        )
        return label._replace(
            unit="frame", frame_reference=int(number_match[2]), source=label.source or source
        )

    def has_source(self, source: str) -> bool:
        """Return whether `source` names one of the recordings, exactly or by its file's stem."""
        return source in self._index_by_source or _get_stem(source) in self._indices_by_stem

    def __call__(self, label: Label) -> tuple[int, Recording]:
        """Return the timeline timestamp of `label`, in microseconds, and its recording.

        An image name must have been replaced by `resolve_image_name` first.
        """
        assert not isinstance(label.frame_reference, str)
        if isinstance(label.frame_reference, tuple):
            return self._locate_timestamp(
                [to_timestamp_us(candidate, self._tzinfo) for candidate in label.frame_reference]
            )
        if label.unit == "seconds" and label.frame_reference > _MAX_ELAPSED_SECONDS:
            return self._locate_timestamp([round(label.frame_reference * MICROSECONDS_PER_SECOND)])
        recording_index = self._find_recording_index(label.source)
        recording = self._recordings[recording_index]
        if label.unit == "seconds":
            offset_us = label.frame_reference * MICROSECONDS_PER_SECOND
            if not 0 <= offset_us <= recording.duration_us:
                duration_seconds = recording.duration_us / MICROSECONDS_PER_SECOND
                raise ValueError(
                    f"{label.frame_reference:g} s is outside {recording.source}, "
                    f"which lasts {duration_seconds:.1f} s"
                )
            return int(self._timeline_starts_us[recording_index]) + round(offset_us), recording
        if not 0 <= label.frame_reference < recording.frame_count:
            last_frame_index = recording.frame_count - 1
            raise ValueError(
                f"frame {label.frame_reference} is outside {recording.source}, "
                f"whose frames are 0 to {last_frame_index}"
            )
        if recording_index not in self._frame_timestamps_us:
            self._frame_timestamps_us[recording_index] = (
                self._timeline_starts_us[recording_index]
                + RecordingIndex.from_bytes(recording.packed_index).frame_offsets_us
            )
        timestamps_us = self._frame_timestamps_us[recording_index]
        return int(timestamps_us[int(label.frame_reference)]), recording

    @cached_property
    def _frames_by_image_stem(self) -> dict[str, list[tuple[int, int]]]:
        """The (recording index, frame index) of each image in the image sequences, by its stem."""
        frames_by_stem = defaultdict(list)
        for recording_index, recording in enumerate(self._recordings):
            with suppress(FileNotFoundError):
                entries = (
                    images.list_image_sequence(recording.url)[: recording.frame_count]
                    if recording.is_image_sequence
                    else []
                )
                for frame_index, entry in enumerate(entries):
                    frames_by_stem[_get_stem(entry.name)].append((recording_index, frame_index))
        return frames_by_stem

    def _get_image_path(self, recording_index: int) -> str:
        """Return an image sequence's URL in a form whose parent is the directory of its images."""
        url = self._recordings[recording_index].url
        return url if images.IMAGE_NAME_PATTERN.fullmatch(url.rpartition("/")[2]) else f"{url}/"

    def _find_recording_index(self, source: str) -> int:
        """Return the index of the recording named `source`, or of the only one if that is empty.

        Without an exact match, stems are compared, and parent directories break a tie.
        """
        if source in self._index_by_source:
            return self._index_by_source[source]
        if not source and len(self._recordings) == 1:
            return 0
        if not source:
            raise ValueError(
                "the footage has several recordings: add a `source` column, or label by time"
            )
        indices = self._indices_by_stem.get(_get_stem(source), [])
        scores = [_count_common_parents(self._recordings[index].url, source) for index in indices]
        if scores and scores.count(max(scores)) == 1:
            return indices[scores.index(max(scores))]
        example = self._recordings[0].source
        if scores:
            raise ValueError(
                f"several recordings are called {source!r}: name them like {example!r}"
            )
        raise ValueError(
            f"{source!r} is not among the recordings, which are named like {example!r}"
        )

    def _locate_timestamp(self, candidates_us: list[int]) -> tuple[int, Recording]:
        """Return the only one of `candidates_us` that is within a recording, and that recording."""
        if self._recordings[0].start is None:
            raise ValueError("the label has a date, but the footage has none: give --start")
        recording_indices = np.searchsorted(self._timeline_starts_us, candidates_us, "right") - 1
        matches = [
            (timestamp_us, self._recordings[index])
            for timestamp_us, index in zip(candidates_us, recording_indices.tolist(), strict=True)
            if index >= 0 and timestamp_us <= self._recordings[index].end
        ]
        if len(matches) > 1:
            raise ValueError("its day and month could be swapped: write dates as YYYY-MM-DD")
        if not matches:
            raise ValueError(
                "there is no footage at that time "
                f"(read as {self._tzinfo.key} unless it has a UTC offset)"
            )
        return matches[0]


def _get_stem(path: str) -> str:
    """Return the lower-case file name of `path`, without its extension and any tool's affixes."""
    file_name = path.replace("\\", "/").rpartition("/")[2].lower()
    return _UPLOAD_PREFIX_PATTERN.sub("", _FILE_EXTENSION_PATTERN.sub("", file_name))


def _count_common_parents(first_path: str, second_path: str) -> int:
    """Return how many parent directories of two paths have equal names, from the innermost out."""
    first_parents, second_parents = (
        path.replace("\\", "/").split("/")[-2::-1] for path in (first_path, second_path)
    )
    name_pairs = zip(first_parents, second_parents, strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], name_pairs)))
