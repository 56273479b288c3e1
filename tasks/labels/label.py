"""The record that every label format is parsed into, and constructors for its boxes."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import Any, Literal, NamedTuple

MAX_LABEL_BYTES = 128 * 2**20
MAX_LABEL_ROWS = 2_000_000
TOO_MANY_ROWS_MESSAGE = f"labels may have {MAX_LABEL_ROWS:,} rows at most"

BoxCxcywh = tuple[float, float, float, float]
"""A box as centre x, centre y, width and height. A head point has NaN for width and height."""

FrameReference = int | float | str | tuple[datetime, ...]
"""A frame index, a number of seconds, an image's file name, or the candidates for a datetime.

An ambiguous date such as 01/02 has two candidates.
"""

CoordinateScale = tuple[float, float] | Literal["pixels", "unknown"]
"""The width and height of the whole image in a label's coordinates.

"pixels" means the recording's coded size, and "unknown" that the file does not state the unit.
"""

FRACTION_SCALE = (1, 1)
PERCENT_SCALE = (100, 100)


class Label(NamedTuple):
    """One labelled object, or one frame's person count.

    A label with neither `box` nor `person_count` marks its frame as labelled and adds no person.
    """

    row_number: int
    """The 1-based line in the label file, or 0 if it is unknown."""
    unit: Literal["frame", "seconds", "time", "image"]
    """The kind of value in `frame_reference`."""
    frame_reference: FrameReference
    source: str = ""
    """The recording's name as the label file gives it, or empty if it gives none."""
    box: BoxCxcywh | None = None
    person_count: float | None = None
    track_id: str = ""
    """The object's identity across frames, or empty if objects are not tracked."""
    class_name: str = ""
    """The object's class, or empty if the file has no classes."""
    scale: CoordinateScale = "pixels"


class LabelError(Exception):
    """Invalid labels. The arguments are the row number (0 for the whole file) and the reason."""


def parse_finite_float(value: Any) -> float:
    """Convert `value`, which may have a decimal comma, to a finite float, or raise ValueError."""
    if not math.isfinite(parsed := float(str(value).replace(",", "."))):
        raise ValueError(f"{value!r} is not a number")
    return parsed


def parse_coordinate_scale(width: Any, height: Any) -> CoordinateScale:
    """Return the image size (`width`, `height`), or "pixels" unless both are positive.

    Labelling tools write 0, or nothing, for a size that they do not know. A value that is not a
    finite number raises as in `parse_finite_float`.
    """
    size = parse_finite_float(width or 0), parse_finite_float(height or 0)
    return size if min(size) > 0 else "pixels"


def make_point_box(x: Any, y: Any) -> BoxCxcywh:
    """Return the head point (`x`, `y`) as a box with NaN for width and height."""
    return parse_finite_float(x), parse_finite_float(y), math.nan, math.nan


def make_box_from_xyxy(left: Any, top: Any, right: Any, bottom: Any) -> BoxCxcywh:
    """Return the box with the given edges, each a number or its text."""
    left, top, right, bottom = map(parse_finite_float, (left, top, right, bottom))
    return (left + right) / 2, (top + bottom) / 2, right - left, bottom - top


def make_box_from_xywh(left: Any, top: Any, width: Any, height: Any) -> BoxCxcywh:
    """Return the box of `width` and `height` whose top-left corner is (`left`, `top`)."""
    return make_box_from_xyxy(
        left,
        top,
        parse_finite_float(left) + parse_finite_float(width),
        parse_finite_float(top) + parse_finite_float(height),
    )


def make_box_from_ellipse(centre_x: Any, centre_y: Any, radius_x: Any, radius_y: Any) -> BoxCxcywh:
    """Return the bounding box of the axis-aligned ellipse with the given centre and radii."""
    return (
        parse_finite_float(centre_x),
        parse_finite_float(centre_y),
        2 * parse_finite_float(radius_x),
        2 * parse_finite_float(radius_y),
    )


def make_bounding_box(points: Iterable[Iterable[Any]]) -> BoxCxcywh:
    """Return the smallest axis-aligned box that contains all (x, y) pairs in `points`."""
    xs, ys = zip(*(map(parse_finite_float, point) for point in points), strict=True)
    return make_box_from_xyxy(min(xs), min(ys), max(xs), max(ys))


def add_empty_frames(labels: list[Label], frame_step: int = 1) -> Iterator[Label]:
    """Yield `labels`, then an empty label at every `frame_step` in the gaps between their frames.

    Track formats have no row for a frame without people. The gaps are filled only if the median
    distance between labelled frames is `frame_step`, which shows that every step was labelled.
    """
    yield from labels
    labelled_frames = sorted(
        {
            label.frame_reference: label
            for label in labels
            if isinstance(label.frame_reference, int)
        }.items()
    )
    frame_pairs = list(pairwise(labelled_frames))
    if labelled_frames and labelled_frames[-1][0] - labelled_frames[0][0] > MAX_LABEL_ROWS:
        raise LabelError(labelled_frames[-1][1].row_number, TOO_MANY_ROWS_MESSAGE)
    if frame_pairs and median(after[0] - before[0] for before, after in frame_pairs) == frame_step:
        for (previous_index, _), (next_index, next_label) in frame_pairs:
            empty_indices = range(previous_index + frame_step, next_index, frame_step)
            yield from (
                Label(next_label.row_number, "frame", frame_index, next_label.source)
                for frame_index in empty_indices
            )
