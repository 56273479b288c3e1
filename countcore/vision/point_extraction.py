"""Extraction of the points table from a stream of frames."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import pyarrow as pa

from countcore.time_units import MICROSECONDS_PER_SECOND
from countcore.vision import foreground, frame_faults, motion, thumbnail
from countcore.vision.alignment import AlignedImage
from countcore.vision.background import Background
from countcore.vision.frame_quality import Quality
from countcore.vision.frame_sampling import DUPLICATE_LOOKBACK_US, MAX_LOOKBACK_US, MIN_LOOKBACK_US
from countcore.vision.image_size import compute_cell_means, downsample_by_two, translate_image
from countcore.vision.point_selection import (
    PointSelectionInputs,
    find_changed_cells,
    find_occupied_cells,
    select_points,
)
from countcore.vision.points import POINT_FIELDS, POINTS_SCHEMA, THUMBNAIL_COLUMN, PointKind, Points

_MAX_EMPTY_CELL_EDGE_PIXELS = 3  # a cell with more half-resolution pixels on new edges is occupied
_DUPLICATE_CHANGE_DIVISOR = 12  # in a duplicate frame, under 1 in this many occupied cells change
_MIN_FLASH_SATURATED_FRACTION = 0.25  # of the image, in addition to the background's own


@dataclass(frozen=True)
class Frame:
    """A decoded frame: the input of point extraction."""

    image: np.ndarray
    """The greyscale image, at working size."""
    timestamp_us: int
    is_damaged: bool = False
    metadata: dict[str, Any] | None = None
    """The table columns that come from the footage, or None if it is only a reference frame."""


class _AlignedFrame:
    """A frame, aligned to the first of `backgrounds` that it matches.

    If it matches none, `matches_background` is False and it gets the first background, unaligned.
    """

    def __init__(self, frame: Frame, backgrounds: Sequence[Background]) -> None:
        """Align `frame` to the first of `backgrounds` that it matches, if there is one."""
        self.frame = frame
        half_image = downsample_by_two(frame.image)
        self.cell_means = compute_cell_means(half_image)
        self.brightness = cv2.mean(self.cell_means)[0]
        alignments = (
            (background, background.alignment_reference.align_image(half_image))
            for background in backgrounds
        )
        self.background, aligned = next(
            (pair for pair in alignments if pair[1]), (backgrounds[0], None)
        )
        self.matches_background = aligned is not None
        self.aligned = aligned or AlignedImage(half_image, 1.0, (0.0, 0.0))
        self.padded_image = motion.pad_image(self.aligned.half_image)


def extract_points(
    frames: Iterable[Frame],
    backgrounds: Sequence[Background],
    kind: PointKind = "surf",
    *,
    use_gate: bool = True,
) -> pa.Table:
    """Return a POINTS_SCHEMA table with one row for each of `frames` that has metadata.

    `frames` must be in time order and share `backgrounds`. `kind` selects the keypoint detector,
    and `use_gate` restricts it to occupied or changed cells, which only affects speed.
    """
    thumbnails = {
        id(background): thumbnail.encode_thumbnail(background.half_image)
        for background in backgrounds
    }
    rows: list[dict[str, Any]] = []
    point_arrays = [np.empty((0, len(POINT_FIELDS)), np.int16)]
    previous_images: list[np.ndarray] = []
    for current, references in _iter_with_references(_align_frames(frames, backgrounds)):
        images = [aligned_frame.frame.image for aligned_frame in (current, *references)]
        if not rows or current.frame.is_damaged or not _are_same_array([*images, *previous_images]):
            row, frame_points = _analyse_frame(current, references, kind, use_gate)
        else:  # the image and its references are unchanged, so the previous result is reused
            lookback_us = (
                current.frame.timestamp_us - (references or [current])[0].frame.timestamp_us
            )
            row = row | {
                "clock": current.frame.timestamp_us,
                "lookback": lookback_us / MICROSECONDS_PER_SECOND,
            }
        previous_images = images
        rows.append(
            row
            | (current.frame.metadata or {})
            | {THUMBNAIL_COLUMN: thumbnails[id(current.background)]}
        )
        point_arrays.append(frame_points)
    table = pa.Table.from_pylist(
        rows, POINTS_SCHEMA.remove(POINTS_SCHEMA.get_field_index("points"))
    )
    points = Points(
        np.concatenate(point_arrays).T.copy(), np.cumsum([len(array) for array in point_arrays])
    )
    return table.append_column(POINTS_SCHEMA.field("points"), points.to_arrow())


def are_both_background(
    first_image: np.ndarray, second_image: np.ndarray, backgrounds: Sequence[Background]
) -> bool:
    """Return whether two working-size images show the same one of `backgrounds`, and nothing else.

    Foreground and changes within the background's flicker regions are ignored.
    """
    first, second = (
        _AlignedFrame(Frame(image, 0), backgrounds) for image in (first_image, second_image)
    )
    background = first.background
    if not (
        first.matches_background and second.matches_background and second.background is background
    ):
        return False
    changed_mask = find_changed_cells(
        first.aligned.half_image, second.aligned.half_image, background
    )
    occupied_mask = find_occupied_cells(
        foreground.subtract_background(first.aligned.half_image, background), background
    )
    return not ((changed_mask | occupied_mask) & ~background.dilated_flicker_mask).any()


def _are_same_array(images: Sequence[np.ndarray]) -> bool:
    return all(image is images[0] for image in images)


def _align_frames(
    frames: Iterable[Frame], backgrounds: Sequence[Background]
) -> Iterator[_AlignedFrame]:
    """Yield each frame aligned, reusing the alignment while frames share one image array."""
    latest = None
    for frame in frames:
        is_repeat = latest is not None and frame.image is latest.frame.image
        latest = copy(latest) if latest and is_repeat else _AlignedFrame(frame, backgrounds)
        latest.frame = frame
        yield latest


def _iter_with_references(
    frames: Iterable[_AlignedFrame],
) -> Iterator[tuple[_AlignedFrame, list[_AlignedFrame]]]:
    """Yield each frame that has metadata, with its candidate reference frames, nearest first.

    The candidates are earlier frames. At the start of a stream or after a gap there are none, so
    the next frame within the look-back range is used, if there is one.
    """

    def is_within_lookback(first: _AlignedFrame, second: _AlignedFrame) -> bool:
        return (
            MIN_LOOKBACK_US
            <= abs(first.frame.timestamp_us - second.frame.timestamp_us)
            <= MAX_LOOKBACK_US
        )

    history: deque[_AlignedFrame] = deque()
    pending: deque[_AlignedFrame] = deque()
    for current in frames:
        current_us = current.frame.timestamp_us
        while pending and current_us - pending[0].frame.timestamp_us >= MIN_LOOKBACK_US:
            oldest = pending.popleft()
            yield oldest, [current] if is_within_lookback(oldest, current) else []
        while (
            len(history) > 1 and current_us - history[0].frame.timestamp_us > DUPLICATE_LOOKBACK_US
        ):
            if current_us - history[1].frame.timestamp_us < MIN_LOOKBACK_US:
                break
            history.popleft()
        references = [
            earlier for earlier in reversed(history) if is_within_lookback(current, earlier)
        ]
        if current.frame.metadata and references:
            yield current, references
        elif current.frame.metadata:
            pending.append(current)
        history.append(current)
    yield from ((unpaired, []) for unpaired in pending)


def _analyse_frame(
    current: _AlignedFrame, references: list[_AlignedFrame], kind: PointKind, use_gate: bool
) -> tuple[dict[str, Any], np.ndarray]:
    """Return the computed table columns of `current`, and its points as rows of POINT_FIELDS.

    `references` are the earlier frames against which motion may be measured, and may be empty.
    `use_gate` is passed on to the selection of moving points.
    """
    half_image, background = current.aligned.half_image, current.background
    frame_foreground = foreground.subtract_background(half_image, background)
    reference, changed_mask = _select_reference_frame(
        current,
        references or [current],
        int(np.count_nonzero(frame_foreground.edge_counts > _MAX_EMPTY_CELL_EDGE_PIXELS)),
    )
    dx, dy = (round(-2 * shift) for shift in current.aligned.camera_shift)
    image = translate_image(current.frame.image, dx, dy) if dx or dy else current.frame.image
    selection_inputs = PointSelectionInputs(
        image,
        current.aligned.gain,
        current.padded_image,
        reference.padded_image,
        changed_mask,
        frame_foreground,
        background,
    )
    largest_component = (
        frame_faults.find_largest_component(
            frame_foreground.area_counts >= foreground.CELL_PIXEL_COUNT // 3
        )
        if current.matches_background
        else None
    )
    is_nearest_reference = not references or reference is references[0]
    lookback_us = current.frame.timestamp_us - reference.frame.timestamp_us
    row = {
        "clock": current.frame.timestamp_us,
        "quality": int(_classify_frame(current, references[0] if references else current)),
        "bulk": 0 if largest_component is None else round(100 * largest_component.mean()),
        "is_rigid": largest_component is not None
        and frame_faults.is_rigid_motion(
            half_image, reference.aligned.half_image, largest_component
        ),
        "motion": np.count_nonzero(changed_mask) if is_nearest_reference else 0,
        "lookback": lookback_us / MICROSECONDS_PER_SECOND,
    }
    return row, select_points(selection_inputs, kind, use_gate=use_gate)


def _select_reference_frame(
    current: _AlignedFrame, candidates: list[_AlignedFrame], occupied_cell_count: int
) -> tuple[_AlignedFrame, np.ndarray]:
    """Return the first candidate that is not a duplicate of `current`, and the cells that differ.

    If all are duplicates, return the first.
    """
    duplicates = []
    for candidate in candidates:
        changed_mask = find_changed_cells(
            current.aligned.half_image, candidate.aligned.half_image, current.background
        )
        if np.count_nonzero(changed_mask) >= occupied_cell_count // _DUPLICATE_CHANGE_DIVISOR:
            return candidate, changed_mask
        duplicates.append((candidate, changed_mask))
    return duplicates[0]


def _classify_frame(current: _AlignedFrame, reference: _AlignedFrame) -> Quality:
    """Return the single-frame quality of `current`. `reference` reveals a brightness jump."""
    if current.frame.is_damaged:
        return Quality.DAMAGED
    if frame_faults.is_dark(current.cell_means):
        return Quality.BLANK
    saturated_fraction = frame_faults.compute_saturated_fraction(current.cell_means)
    if frame_faults.is_brightness_jump(current.brightness, reference.brightness) or (
        saturated_fraction > _MIN_FLASH_SATURATED_FRACTION
        and saturated_fraction
        > _MIN_FLASH_SATURATED_FRACTION
        + frame_faults.compute_saturated_fraction(current.background.half_image)
    ):
        return Quality.LIGHT
    if not current.matches_background:
        return Quality.BLANK if frame_faults.is_flat(current.cell_means) else Quality.BLOCKED
    return Quality.OK
