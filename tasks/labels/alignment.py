"""Validation of labels against their footage, and their alignment with its timeline."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from zoneinfo import ZoneInfo

import numpy as np

from countcore.datasets.ground_truth import GroundTruth, TrueCrossings
from countcore.errors import InputError
from countcore.time_units import MICROSECONDS_PER_SECOND
from tasks import files
from tasks.files import Location
from tasks.footage.recording import Recording
from tasks.labels import format_detection
from tasks.labels.classes import filter_person_labels
from tasks.labels.clicker_alignment import AlignmentContext, align_clicker_rows
from tasks.labels.coordinate_units import infer_coordinate_scales
from tasks.labels.formats.clicker import ClickerRow
from tasks.labels.frame_lookup import FrameLocator
from tasks.labels.label import FRACTION_SCALE, PERCENT_SCALE, Label, LabelError
from tasks.log_levels import NOTICE

# Labelling mistakes may repeat a track id within a frame, for at most this fraction of the boxes.
_MAX_DUPLICATE_ID_FRACTION = 0.01
# A person who is entering may be labelled outside the image, by this fraction of its size.
_MAX_OUTSIDE_FRACTION = 0.05
# A frame with people is isolated if both neighbours are empty and nearer than this. Nobody enters
# the view and leaves it again in so short a time.
_MAX_NEIGHBOUR_GAP_US = MICROSECONDS_PER_SECOND
_MIN_ISOLATED_FRAMES = 3  # before empty frames are treated as unlabelled

log = logging.getLogger("peoplecount")


class Labels:
    """The parsed contents of the label file, zip or directory at `location`.

    `rows` holds frame labels, with only people's boxes, and `clicker_rows` holds crossing counts.
    The constructor and the methods raise InputError, with the URL and the row, for invalid labels.
    """

    def __init__(self, location: Location) -> None:
        self.url = files.resolve_url(location)
        with self._translate_label_errors():
            rows = format_detection.read_label_rows(self.url)
            self.clicker_rows = [row for row in rows if isinstance(row, ClickerRow)]
            self.rows, self._excluded_class_counts = filter_person_labels(
                [row for row in rows if isinstance(row, Label)]
            )

    def align_crossings(self, context: AlignmentContext) -> list[TrueCrossings]:
        """Return `clicker_rows` as crossings on the timeline of `context`, and log a summary."""
        with self._translate_label_errors():
            periods = align_clicker_rows(self.clicker_rows, context)
        crossing_count = np.nansum([(period.forward, period.backward) for period in periods])
        line_names = ", ".join(sorted({period.line for period in periods}))
        self._log_summary(
            [f"{len(periods):,} periods with {crossing_count:,.0f} crossings of {line_names}"]
        )
        return periods

    def build_ground_truth(
        self, recordings: Sequence[Recording], timeline_starts_us: Sequence[int], tzinfo: ZoneInfo
    ) -> GroundTruth:
        """Return `rows` as ground truth on the timeline of `recordings`, and log a summary.

        The recordings are in order and start at `timeline_starts_us`. `tzinfo` applies to naive
        datetimes. Coordinates are scaled to the first recording's display size.
        """
        locator = FrameLocator(recordings, timeline_starts_us, tzinfo)
        with self._translate_label_errors():
            labels, unknown_sources = _select_footage_labels(self.rows, locator, recordings)
            labels = infer_coordinate_scales(labels, recordings[0].coded_size)
            ground_truth = _align_labels(labels, locator, recordings[0])
        is_labelled = ~_detect_unlabelled_frames(ground_truth)
        messages = [_describe_ground_truth(ground_truth.filter_frames(is_labelled), labels)]
        if self._excluded_class_counts:
            class_summaries = (
                f"{class_name} ({count:,})"
                for class_name, count in self._excluded_class_counts.most_common(10)
            )
            messages.append(f"classes left out: {', '.join(class_summaries)}")
        if unknown_sources:
            messages.append(f"left out, being of other footage: {', '.join(unknown_sources[:10])}")
        if not is_labelled.all():
            messages.append(
                f"{(~is_labelled).sum():,} empty frames are taken as unlabelled, since the frames "
                "with people are isolated among them"
            )
        self._log_summary(messages)
        return ground_truth.filter_frames(is_labelled)

    def _log_summary(self, messages: Sequence[str]) -> None:
        log.log(NOTICE, "%s: %s", self.url.rpartition("/")[2], "; ".join(messages))

    @contextmanager
    def _translate_label_errors(self) -> Iterator[None]:
        """Turn LabelError into InputError that names the URL and the row."""
        try:
            yield
        except LabelError as error:
            row_number, reason = error.args
            raise InputError(
                f"{self.url}{f', row {row_number}' if row_number else ''}: {reason}"
            ) from None


@contextmanager
def _translate_value_errors(label: Label) -> Iterator[None]:
    """Turn ValueError into LabelError for the row of `label`."""
    try:
        yield
    except ValueError as error:
        raise LabelError(label.row_number, str(error)) from None


def _select_footage_labels(
    rows: Sequence[Label], locator: FrameLocator, recordings: Sequence[Recording]
) -> tuple[list[Label], list[str]]:
    """Return the `rows` for `recordings`, with image names resolved, and the unknown sources.

    A labelling tool may have another name for the only recording, but a table's `source` must
    match. If every source is unknown, the labels are kept, so that locating them reports it.
    """
    labels = []
    for row in rows:
        with _translate_value_errors(row):
            labels.append(locator.resolve_image_name(row))
    sources = {label.source for label in labels}
    unknown_sources = sorted(
        source for source in sources if source and not locator.has_source(source)
    )
    has_table_source = any(
        row.source and (row.scale == "unknown" or row.person_count is not None) for row in rows
    )
    if len(sources) == len(recordings) == len(unknown_sources) == 1 and not has_table_source:
        labels = [label._replace(source="") for label in labels]
        unknown_sources = []
    elif len(unknown_sources) < len(sources):
        excluded_sources = set(unknown_sources)
        labels = [label for label in labels if label.source not in excluded_sources]
    if len(recordings) == 1 and all(row.unit == "image" for row in rows):
        frame_numbers = {label.frame_reference for label in labels if label.unit == "frame"}
        # FFmpeg numbers the images that it extracts from 1.
        if recordings[0].frame_count in frame_numbers and 0 not in frame_numbers:
            labels = [
                label._replace(frame_reference=label.frame_reference - 1)
                if isinstance(label.frame_reference, int)
                else label
                for label in labels
            ]
    return labels, unknown_sources


def _align_labels(
    labels: Sequence[Label], locator: FrameLocator, reference_recording: Recording
) -> GroundTruth:
    """Group `labels` by timestamp, with boxes at the display size of `reference_recording`."""
    # The values are a frame's person count so far, and the number of its first row.
    totals_by_timestamp: dict[int, tuple[float, int]] = {}
    box_timestamps_us, boxes_cxcywh = [], []
    for label in labels:
        with _translate_value_errors(label):
            timestamp_us, recording = locator(label)
            total, row_number = totals_by_timestamp.get(timestamp_us, (None, label.row_number))
            if label.person_count is not None and label.person_count < 0:
                raise ValueError(f"a count cannot be negative, got {label.person_count:g}")
            if label.person_count is not None and total not in (None, label.person_count):
                raise ValueError(f"row {row_number} gives the same frame another count")
            totals_by_timestamp[timestamp_us] = (
                label.person_count or (total or 0) + bool(label.box),
                row_number,
            )
            if label.box:
                box_timestamps_us.append(timestamp_us)
                boxes_cxcywh.append(_validate_and_scale_box(label, recording, reference_recording))
    timestamps_us = np.array(sorted(totals_by_timestamp))
    entry_indices = np.searchsorted(timestamps_us, box_timestamps_us)
    person_counts = np.array(
        [totals_by_timestamp[timestamp_us][0] for timestamp_us in timestamps_us.tolist()], float
    )
    annotations = np.column_stack([entry_indices, np.reshape(boxes_cxcywh, (-1, 4))])
    return GroundTruth(
        timestamps_us, person_counts, annotations, _assign_track_ids(labels, entry_indices)
    )


def _validate_and_scale_box(
    label: Label, recording: Recording, reference_recording: Recording
) -> list[float]:
    """Return the box of `label`, which is in `recording`, at `reference_recording.display_size`.

    Raise ValueError if the box is empty or outside the image.
    """
    assert label.box
    x, y, width, height = label.box
    size = recording.coded_size if isinstance(label.scale, str) else label.scale
    if width <= 0 or height <= 0:
        raise ValueError(f"a box's width and height must be positive, got {width:g}x{height:g}")
    for centre, box_extent, image_extent in ((x, width, size[0]), (y, height, size[1])):
        half_extent = box_extent / 2 if box_extent > 0 else 0  # a point's extent is NaN
        max_distance = image_extent * (0.5 + _MAX_OUTSIDE_FRACTION) + half_extent
        if abs(centre - image_extent / 2) > max_distance:
            image_description = f"{size[0]:g}x{size[1]:g} image"
            raise ValueError(f"the person at ({x:g}, {y:g}) is outside the {image_description}")
    scale_x = reference_recording.display_size[0] / size[0]
    scale_y = reference_recording.display_size[1] / size[1]
    return [x * scale_x, y * scale_y, width * scale_x, height * scale_y]


def _assign_track_ids(labels: Sequence[Label], entry_indices: np.ndarray) -> np.ndarray:
    """Return an integer track id for each box in `labels`, or an empty array if not tracked.

    `entry_indices` identifies each box's frame. Ids denote tracks only if every box has one, and
    they recur across frames but hardly ever within one.
    """
    track_keys = [
        f"{label.source} {label.track_id}" if label.track_id else ""
        for label in labels
        if label.box
    ]
    unique_keys, track_ids = np.unique(track_keys, return_inverse=True)
    duplicate_count = len(track_keys) - len(
        set(zip(entry_indices.tolist(), track_keys, strict=True))
    )
    is_tracked = (
        all(unique_keys)
        and len(unique_keys) < len(track_keys)
        and duplicate_count <= _MAX_DUPLICATE_ID_FRACTION * len(track_keys)
    )
    return track_ids if is_tracked else np.empty(0, int)


def _detect_unlabelled_frames(ground_truth: GroundTruth) -> np.ndarray:
    """Return a mask of the frames of `ground_truth` that are empty because nobody labelled them.

    Tools also export frames that were never opened, so that people seem to last a single frame.
    If at least half of the frames with people are isolated like that, all empty frames are masked.
    """
    is_empty = ground_truth.person_counts == 0
    is_short_gap = np.diff(ground_truth.timestamps_us) < _MAX_NEIGHBOUR_GAP_US
    isolated_count = (
        is_empty[:-2] & ~is_empty[1:-1] & is_empty[2:] & is_short_gap[:-1] & is_short_gap[1:]
    ).sum()
    return is_empty & (isolated_count >= max(_MIN_ISOLATED_FRAMES, (~is_empty).sum() / 2))


def _describe_ground_truth(ground_truth: GroundTruth, labels: Sequence[Label]) -> str:
    """Return a one-line summary of `ground_truth`, with any relative units that `labels` use."""
    person_count = ground_truth.person_counts.sum()
    empty_count = (ground_truth.person_counts == 0).sum()
    heights = ground_truth.annotations[:, 4]
    summary = (
        f"{len(ground_truth.timestamps_us):,} frames over "
        f"{np.ptp(ground_truth.timestamps_us) / MICROSECONDS_PER_SECOND:,.0f} s"
    )
    summary += f" ({empty_count:,} with nobody)" if empty_count else ""
    summary += ", 1 person" if person_count == 1 else f", {person_count:,.0f} people"
    summary += f" ({ground_truth.person_counts.mean():.1f} a frame)"
    if np.isfinite(heights).any():
        summary += f", typically {np.nanmedian(heights):.0f} px tall"
    elif len(heights):
        summary += ", marked by their heads"
    scales = {label.scale for label in labels if label.box}
    notes_by_scale = {
        PERCENT_SCALE: ", from coordinates in per cent",
        FRACTION_SCALE: ", from coordinates in fractions",
    }
    return summary + "".join(note for scale, note in notes_by_scale.items() if scale in scales)
