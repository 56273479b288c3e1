"""Reader for CVAT's XML, for video and for images, exported from a job, a task or a project."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lxml.etree import Element

from tasks.labels import label
from tasks.labels.label import (
    BoxCxcywh,
    CoordinateScale,
    Label,
    add_empty_frames,
    parse_coordinate_scale,
)
from tasks.labels.xml_stream import translate_element_errors

FIRST_ELEMENT_TAGS = ("version", "meta", "track", "image")
"""The tags that identify a CVAT file when the root's first child has one of them."""


class _TaskMetadata(NamedTuple):
    """The settings of one CVAT task or job, from the `<meta>` element."""

    source: str = ""
    scale: CoordinateScale = "pixels"
    frame_step: int = 1
    first_frame_index: int = 0
    """The task's offset in a project, which numbers frames consecutively within each subset."""


def read_labels(elements: Iterable[Element]) -> Iterator[Label]:
    """Yield the labels in `elements`, the root's children, adding empty frames between tracks."""
    tasks_by_id: dict[str | None, _TaskMetadata] = {}
    track_labels_by_task: dict[_TaskMetadata, list[Label]] = defaultdict(list)
    for element in elements:
        task = tasks_by_id.get(element.get("task_id")) or next(
            iter(tasks_by_id.values()), _TaskMetadata()
        )
        if element.tag == "meta":
            tasks_by_id = _parse_tasks(element)
        elif element.tag == "image":
            yield from _iter_image_labels(element, task)
        elif element.tag == "track":
            track_labels_by_task[task] += _iter_track_labels(element, task)
    for task, labels in track_labels_by_task.items():
        yield from add_empty_frames(labels, task.frame_step)


def _parse_tasks(meta: Element) -> dict[str | None, _TaskMetadata]:
    """Return the metadata of each task and job in the `<meta>` element, by id."""
    tasks_by_id, subset, first_frame_index = {}, None, 0
    for task in [*meta.iter("task"), *meta.iter("job")] or [meta]:
        with translate_element_errors(task):
            if task.findtext("subset") != subset:
                subset = task.findtext("subset")
                first_frame_index = 0
            frame_step = int(
                (re.findall(r"step\s*=\s*(\d+)", task.findtext("frame_filter", "")) or [1])[0]
            )
            # In a job's export, `<original_size>` is a sibling of `<job>` and not its child.
            size = next(
                (child for parent in (task, meta) for child in parent.findall("original_size")),
                meta,
            )
            scale = parse_coordinate_scale(size.findtext("width"), size.findtext("height"))
            tasks_by_id[task.findtext("id")] = _TaskMetadata(
                task.findtext("source", ""), scale, frame_step or 1, first_frame_index
            )
            start_frame = int(task.findtext("start_frame") or 0)
            first_frame_index += start_frame + frame_step * int(task.findtext("size") or 0)
    return tasks_by_id


def _iter_image_labels(image: Element, task: _TaskMetadata) -> Iterator[Label]:
    """Yield a label that marks `image` as labelled, then one for each of its objects."""
    with translate_element_errors(image) as row_number:
        frame_label = Label(row_number, "image", image.get("name", ""), task.source)
        if not frame_label.frame_reference:
            frame_label = frame_label._replace(
                unit="frame", frame_reference=int(image.attrib["id"])
            )
        frame_label = frame_label._replace(
            scale=parse_coordinate_scale(image.get("width"), image.get("height"))
        )
    yield frame_label
    for shape in image:
        with translate_element_errors(shape) as row_number:
            for box in _parse_boxes(shape):
                yield frame_label._replace(
                    row_number=row_number, box=box, class_name=shape.attrib["label"]
                )


def _iter_track_labels(track: Element, task: _TaskMetadata) -> Iterator[Label]:
    """Yield a label for each box of `track`, except on frames where it is marked `outside`."""
    with translate_element_errors(track):
        class_name = track.attrib["label"]
        track_id = track.get("id", "")
    for shape in (child for child in track if child.get("outside") != "1"):
        with translate_element_errors(shape) as row_number:
            for box in _parse_boxes(shape):
                frame_index = int(shape.attrib["frame"]) - task.first_frame_index
                yield Label(
                    row_number,
                    "frame",
                    frame_index,
                    task.source,
                    box,
                    None,
                    track_id,
                    class_name,
                    task.scale,
                )


def _parse_boxes(shape: Element) -> list[BoxCxcywh]:
    """Return the boxes of `shape`: one for each head in `<points>`, and none for a tag or line."""

    def get_attributes(*keys: str) -> list[str]:
        return [shape.attrib[key] for key in keys]

    def split_points(element: Element) -> list[list[str]]:
        return [point.split(",") for point in element.attrib["points"].split(";")]

    match shape.tag:
        case "box":
            return [label.make_box_from_xyxy(*get_attributes("xtl", "ytl", "xbr", "ybr"))]
        case "mask":
            return [label.make_box_from_xywh(*get_attributes("left", "top", "width", "height"))]
        case "ellipse":
            return [label.make_box_from_ellipse(*get_attributes("cx", "cy", "rx", "ry"))]
        case "polygon":
            return [label.make_bounding_box(split_points(shape))]
        case "points":
            return [label.make_point_box(x, y) for x, y in split_points(shape)]
        case "skeleton":
            keypoints = [
                point
                for joint in shape
                if joint.get("outside") != "1"
                for point in split_points(joint)
            ]
            return [label.make_bounding_box(keypoints)] if keypoints else []
    return []
