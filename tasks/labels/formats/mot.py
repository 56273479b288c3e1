"""Reader for MOTChallenge's `gt.txt`. CVAT's export lists the classes in a sibling `labels.txt`."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tasks.labels import cells
from tasks.labels.delimited_text import TableRow
from tasks.labels.label import (
    MAX_LABEL_ROWS,
    Label,
    LabelError,
    add_empty_frames,
    make_box_from_xywh,
)

CLASS_NAMES_FILE_NAME = "labels.txt"
_MOT16_CLASS_NAMES = (
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "other vehicle"),
    *("static person", "distractor", "occluder", "occluder", "occluder", "reflection", "crowd"),
)


def is_data_row(row: list[str]) -> bool:
    """Return whether `row` has at least six cells and starts with two numbers, as MOT rows do."""
    return len(row) >= 6 and all(re.fullmatch(r"-?\d[\d.,eE+]*", cell) for cell in row[:2])


def read_labels(
    rows: Iterable[TableRow], decimal_separator: str | None, class_names: Sequence[str]
) -> Iterator[Label]:
    """Return a label for each of `rows`, and for the empty frames between dense tracks.

    Class ids are 1-based indices into `class_names`, or into MOT16's classes if that is empty.
    """
    return add_empty_frames(
        [_parse_row(*row, decimal_separator, class_names or _MOT16_CLASS_NAMES) for row in rows]
    )


def _parse_row(
    row_number: int, row: list[str], decimal_separator: str | None, class_names: Sequence[str]
) -> Label:
    """Convert `row`, whose frame number is 1-based, to a label with a 0-based frame index."""
    try:
        if len(row) < 6:
            raise ValueError(f"a MOTChallenge row needs at least six numbers, got {len(row)}")
        frame_number = int(cells.parse_number(row[0], decimal_separator, is_integer=True))
        left, top, width, height, *extra_values = (
            cells.parse_number(cell, decimal_separator) for cell in row[2:]
        )
        if not 1 <= frame_number <= MAX_LABEL_ROWS:
            raise ValueError(f"MOTChallenge frames count from 1, and this is {frame_number}")
    except ValueError as error:
        raise LabelError(row_number, str(error)) from None
    class_name = ""
    # Since MOT16, three columns follow the box: a flag (0 to ignore it), class id and visibility.
    if len(extra_values) == 3 and extra_values[1] in range(1, len(class_names) + 1):
        class_name = class_names[int(extra_values[1]) - 1]
        class_name = class_name if extra_values[0] else f"ignored {class_name}"
    box = make_box_from_xywh(left, top, width, height)
    return Label(
        row_number,
        "frame",
        frame_number - 1,
        box=box,
        track_id=row[1],
        class_name=class_name,
        scale="unknown",
    )
