"""Conversion of shapes and head labels between their files and the set-up page's JSON."""

import csv
import io
import math
import re
from typing import Annotated, Any

from pydantic import StringConstraints

from countcore.errors import InputError
from countcore.frozen_model import FrozenModel
from countcore.geometry.shapes import Point2D, Shapes
from tasks import files
from tasks.config import user_files
from tasks.labels.alignment import Labels
from tasks.setup.merge import EditorState

HeadsByFrameId = dict[str, list[list[float]]]
"""The [x, y] head points of each labelled frame, by frame id. An empty frame has an empty list."""


class _HeadLabels(FrozenModel):
    """The schema that validates head points from the page."""

    labels: dict[Annotated[str, StringConstraints(pattern=r"^\d+:.")], list[Point2D]]


def format_frame_id(source: str, frame_index: int) -> str:
    """Return the id by which the page refers to a frame: `<frame_index>:<source>`."""
    return f"{frame_index}:{source}"


def parse_frame_id(frame_id: str) -> tuple[str, int]:
    """Return the source and the frame index in `frame_id`, as `format_frame_id` wrote them.

    Raise InputError if it is malformed.
    """
    index_text, _, source = frame_id.partition(":")
    if not re.fullmatch(r"[0-9]{1,12}", index_text):
        raise InputError(f"frame must be INDEX:SOURCE, got {frame_id!r}")
    return source, int(index_text)


def serialise_shapes(shapes: Shapes) -> EditorState:
    """Return `shapes` as a JSON-compatible dict, without the fields that are None."""
    return shapes.model_dump(mode="json", exclude_none=True)


def parse_view_shapes(view: EditorState) -> Shapes:
    """Return the shapes in `view`, ignoring its other keys, or raise InputError if invalid."""
    shape_fields = {key: value for key, value in view.items() if key in Shapes.model_fields}
    return user_files.validate_shapes(shape_fields, "the shapes")


def read_head_labels(url: str) -> HeadsByFrameId:
    """Return the head points in the label file at `url`, or an empty dict if it does not exist.

    Raise InputError if it has any other kind of label, which saving would overwrite.
    """
    if not files.stat_file(url):
        return {}
    heads_by_frame_id: HeadsByFrameId = {}
    for label in Labels(url).rows:
        is_head = label.person_count is None and (not label.box or math.isnan(label.box[2]))
        if not (is_head and label.source and isinstance(label.frame_reference, int)):
            raise InputError(f"{url} holds other labels than clicked heads: move it away")
        frame_heads = heads_by_frame_id.setdefault(
            format_frame_id(label.source, label.frame_reference), []
        )
        frame_heads += [list(label.box[:2])] if label.box else []
    return heads_by_frame_id


def write_head_labels(url: str, heads_by_frame_id: Any) -> None:
    """Validate `heads_by_frame_id` and write it to `url` as CSV, or delete `url` if it is empty.

    Frames of recordings that no longer exist are written too.
    """
    labels = user_files.validate_content(_HeadLabels, {"labels": heads_by_frame_id}, url).labels
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    writer.writerow(["frame", "x", "y", "source"])
    for source, frame_index in sorted(map(parse_frame_id, labels)):
        # A row with blank coordinates marks a frame as labelled and empty.
        points: list[Any] = labels[format_frame_id(source, frame_index)] or [("", "")]
        writer.writerows([frame_index, *point, f"./{source}"] for point in points)
    if labels:
        files.write_file(url, buffer.getvalue().encode())
    else:
        files.remove_file(url)
