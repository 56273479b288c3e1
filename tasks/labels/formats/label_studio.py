"""Reader for Label Studio's JSON, JSON-MIN and CSV, for images and for video.

Its coordinates are percentages of the image's size.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from tasks.labels import label
from tasks.labels.delimited_text import TableRow
from tasks.labels.label import (
    MAX_LABEL_ROWS,
    PERCENT_SCALE,
    TOO_MANY_ROWS_MESSAGE,
    BoxCxcywh,
    Label,
    LabelError,
    parse_finite_float,
)

_MEDIA_EXTENSION_PATTERN = re.compile(
    r"\.(jpe?g|png|bmp|webp|mp4|webm|mov|mkv|avi)(\?.*)?$", re.IGNORECASE
)
# Label Studio puts eight hexadecimal digits before the name of an uploaded file.
_UPLOAD_PREFIX_PATTERN = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]*$)")
_XYWH_KEYS = ("x", "y", "width", "height")


def has_format_signature(document: Any) -> bool:
    """Return whether the parsed JSON `document` is a Label Studio task, or a list of tasks."""
    first_task = document[0] if document and isinstance(document, list) else document
    return isinstance(first_task, dict) and (
        "annotation_id" in first_task or first_task.keys() >= {"data", "id"}
    )


def is_header_row(row: list[str]) -> bool:
    """Return whether `row` is the header of a Label Studio CSV export."""
    return "annotation_id" in map(str.lower, row)


def read_csv_labels(header: list[str], rows: Iterable[TableRow]) -> Iterator[Label]:
    """Return the labels of a CSV export, whose `rows` are JSON-MIN tasks with `header` as keys."""

    def parse_cell(cell: str) -> Any:
        return json.loads(cell) if cell.startswith("[") else cell

    return read_labels(
        [dict(zip(map(str.lower, header), map(parse_cell, row), strict=False)) for _, row in rows]
    )


def read_labels(document: Any) -> Iterator[Label]:
    """Yield the labels in `document`, a task or a list of tasks, skipping unsubmitted tasks."""
    tasks = document if isinstance(document, list) else [document]
    # JSON-MIN and CSV have one entry for each annotation, so the last for each file is used.
    for path, task in {_get_media_path(entry.get("data", entry)): entry for entry in tasks}.items():
        regions = _get_regions(task)
        if tracks := [region for region in regions or () if "sequence" in region]:
            yield from _iter_video_labels(path, tracks)
        elif regions is not None and path.lower().endswith(("jpg", "jpeg", "png", "bmp", "webp")):
            yield (image_label := Label(0, "image", path, scale=PERCENT_SCALE))
            objects = ((_parse_box(region), _get_class_name(region)) for region in regions)
            yield from (
                image_label._replace(box=box, class_name=class_name)
                for box, class_name in objects
                if box
            )


def _get_media_path(task_data: dict[str, Any]) -> str:
    """Return the first image or video path in `task_data`, unquoted and without upload prefix."""
    for value in task_data.values():
        if isinstance(value, str) and (match := _MEDIA_EXTENSION_PATTERN.search(value)):
            path = unquote(value[: match.end(1)])
            return _UPLOAD_PREFIX_PATTERN.sub("", path).replace("?d=", "/")
    raise ValueError("a task names no image or video")


def _get_regions(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return the regions of `task`, or None if it has no submitted annotation.

    Of several annotations, the one marked as ground truth is used, or else the last.
    """
    if "data" not in task:  # JSON-MIN or CSV
        list_values = (value for value in task.values() if isinstance(value, list))
        regions = [item for items in list_values for item in items if isinstance(item, dict)]
        return regions if task.get("annotation_id") else None
    submitted = [
        annotation
        for annotation in task.get("annotations", [])
        if not annotation.get("was_cancelled")
    ]
    if not submitted:
        return None
    selected = next(
        (annotation for annotation in submitted if annotation.get("ground_truth")), submitted[-1]
    )
    # A region's class may be a separate result with the same id.
    regions_by_id: dict[object, dict[str, Any]] = {}
    for index, result in enumerate(selected["result"]):
        regions_by_id.setdefault(result.get("id", index), {}).update(result.get("value", {}))
    return list(regions_by_id.values())


def _get_class_name(region: dict[str, Any]) -> str:
    """Return the first class under a key such as `rectanglelabels` in `region`, or ""."""
    return next(
        (str(names[0]) for key, names in region.items() if key.endswith("labels") and names), ""
    )


def _parse_box(region: dict[str, Any]) -> BoxCxcywh | None:
    """Return the box of a polygon, ellipse, rectangle or keypoint `region`, or else None."""
    if "points" in region:
        return label.make_bounding_box(region["points"])
    if "radiusX" in region:
        return label.make_box_from_ellipse(
            *(region[key] for key in ("x", "y", "radiusX", "radiusY"))
        )
    if "height" in region:
        return label.make_box_from_xywh(*(region[key] for key in _XYWH_KEYS))
    return label.make_point_box(region["x"], region["y"]) if "x" in region else None


def _iter_video_labels(source: str, tracks: list[dict[str, Any]]) -> Iterator[Label]:
    """Yield labels for the frames of the video `source` on which any of `tracks` has a keyframe.

    Other frames would be linear interpolation alone. Frame numbers are 1-based and follow the
    project's frame rate, not the video's, so they become seconds if the export has times.
    """
    keyframes = [keyframe for track in tracks for keyframe in track["sequence"]]
    frame_numbers = sorted({int(keyframe["frame"]) for keyframe in keyframes})
    last_keyframe: dict[str, Any] = max(
        keyframes, key=lambda keyframe: keyframe["frame"], default={}
    )
    seconds_per_frame = (
        parse_finite_float(last_keyframe["time"]) / last_keyframe["frame"]
        if last_keyframe.get("time")
        else None
    )
    frame_labels = [
        Label(0, "seconds", (frame_number - 1) * seconds_per_frame, source)
        if seconds_per_frame
        else Label(0, "frame", frame_number - 1, source)
        for frame_number in frame_numbers
    ]
    yield from frame_labels
    box_count = 0
    for track_index, track in enumerate(tracks):
        track_keyframes = sorted(track["sequence"], key=lambda keyframe: keyframe["frame"])
        for index, box in _interpolate_track(track_keyframes, frame_numbers):
            if (box_count := box_count + 1) > MAX_LABEL_ROWS:
                raise LabelError(0, TOO_MANY_ROWS_MESSAGE)
            yield frame_labels[index]._replace(
                box=box,
                track_id=str(track_index),
                class_name=_get_class_name(track),
                scale=PERCENT_SCALE,
            )


def _interpolate_track(
    keyframes: list[dict[str, Any]], frame_numbers: list[int]
) -> Iterator[tuple[int, BoxCxcywh]]:
    """Yield (index into `frame_numbers`, box) by linear interpolation between `keyframes`.

    Both lists are sorted. An enabled keyframe lasts until the next, or to the end if it is the
    last. A disabled one covers only its own frame.
    """
    for keyframe, next_keyframe in zip(keyframes, [*keyframes[1:], None], strict=False):
        start_index = bisect_right(frame_numbers, keyframe["frame"]) - 1
        end_index = (
            bisect_right(frame_numbers, next_keyframe["frame"]) - 1
            if next_keyframe
            else len(frame_numbers)
        )
        is_enabled = keyframe.get("enabled", True)
        for index in range(start_index, end_index if is_enabled else start_index + 1):
            end_keyframe = next_keyframe or keyframe
            fraction = 0.0
            if next_keyframe:
                elapsed_frames = frame_numbers[index] - keyframe["frame"]
                fraction = elapsed_frames / max(end_keyframe["frame"] - keyframe["frame"], 1)
            xywh = (
                (1 - fraction) * parse_finite_float(keyframe[key])
                + fraction * parse_finite_float(end_keyframe[key])
                for key in _XYWH_KEYS
            )
            yield index, label.make_box_from_xywh(*xywh)
