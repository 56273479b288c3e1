"""Reader for the VGG Image Annotator: version 2's JSON, project and CSV; version 3's project."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from tasks.labels import label
from tasks.labels.delimited_text import TableRow, is_comment_or_total_row
from tasks.labels.label import BoxCxcywh, Label, parse_finite_float

# VIA's attributes are user-defined. These names are taken for the class, in order of preference.
_CLASS_KEYS = ("class", "label", "labels", "type", "category", "object", "name")
_SHAPE_COLUMN = "region_shape_attributes"


def has_format_signature(document: Any) -> bool:
    """Return whether the parsed JSON `document` has the structure of a VIA export or project."""
    if not isinstance(document, dict) or not document:
        return False
    first_value = next(iter(document.values()))
    is_export = isinstance(first_value, dict) and first_value.keys() >= {"filename", "regions"}
    return is_export or "_via_img_metadata" in document or document.keys() >= {"file", "metadata"}


def is_header_row(row: list[str]) -> bool:
    """Return whether `row` is the header of a VIA 2 CSV export."""
    return _SHAPE_COLUMN in map(_normalise_heading, row)


def _normalise_heading(heading: str) -> str:
    return heading.lstrip("#").lower().replace(" ", "_")


def read_csv_labels(header: list[str], rows: Iterable[TableRow]) -> Iterator[Label]:
    """Yield a label for each of the `rows` below `header` in a VIA 2 CSV, except for comments."""
    for row_number, row in (
        table_row for table_row in rows if not is_comment_or_total_row(table_row[1])
    ):
        fields = dict(zip(map(_normalise_heading, header), row, strict=False))
        shape, attributes = (
            json.loads(fields.get(column) or "{}")
            for column in (_SHAPE_COLUMN, "region_attributes")
        )
        yield Label(
            row_number,
            "image",
            fields["filename"],
            box=_parse_version_2_box(shape),
            class_name=_get_class_name(attributes),
        )


def read_labels(document: Any) -> Iterator[Label]:
    """Yield the labels in the parsed JSON `document`, which is from VIA 2 or VIA 3."""
    if "metadata" in document:
        yield from _iter_version_3_labels(document)
        return
    for image in document.get("_via_img_metadata", document).values():
        yield (image_label := Label(0, "image", str(image["filename"])))
        regions = image["regions"]
        if isinstance(regions, dict):
            regions = regions.values()
        for region in regions:
            class_name = _get_class_name(region.get("region_attributes", {}))
            yield image_label._replace(
                box=_parse_version_2_box(region["shape_attributes"]), class_name=class_name
            )


def _get_class_name(attributes: dict[str, Any]) -> str:
    """Return the value of the first of `_CLASS_KEYS` that is set in `attributes`, or ""."""
    values_by_key = {key.lower(): value for key, value in attributes.items()}
    value = next((values_by_key[key] for key in _CLASS_KEYS if values_by_key.get(key)), "")
    # The value of a checkbox attribute is a dict whose keys are the ticked options.
    return next(iter(value), "") if isinstance(value, dict) else str(value)


def _parse_version_2_box(shape: dict[str, Any]) -> BoxCxcywh | None:
    """Return the box of `shape`, or None if it is empty or of an unsupported type."""
    match shape.get("name"):
        case "rect":
            return label.make_box_from_xywh(*(shape[key] for key in ("x", "y", "width", "height")))
        case "point" | "circle":  # a circle is drawn around a head
            return label.make_point_box(shape["cx"], shape["cy"])
        case "ellipse":
            return label.make_box_from_ellipse(*(shape[key] for key in ("cx", "cy", "rx", "ry")))
        case "polygon":
            return label.make_bounding_box(
                zip(shape["all_points_x"], shape["all_points_y"], strict=True)
            )
    return None


def _iter_version_3_labels(document: Any) -> Iterator[Label]:
    """Yield a label for each spatial region in the VIA 3 project `document`.

    A region's `xy` is a shape id followed by coordinates, and its `z` holds seconds into a video.
    """
    definitions = document.get("attribute", {})
    for region in (entry for entry in document["metadata"].values() if entry["xy"]):
        file_name = str(
            document["file"][str(document["view"][region["vid"]]["fid_list"][0])]["fname"]
        )
        attributes = {
            definitions[key]["aname"]: definitions[key].get("options", {}).get(value, value)
            for key, value in region.get("av", {}).items()
        }
        frame_label = (
            Label(0, "seconds", parse_finite_float(region["z"][0]), file_name)
            if region["z"]
            else Label(0, "image", file_name)
        )
        yield frame_label._replace(
            box=_parse_version_3_box(*region["xy"]), class_name=_get_class_name(attributes)
        )


def _parse_version_3_box(shape_id: int, *coordinates: float) -> BoxCxcywh | None:
    """Return the box of the shape with `coordinates`, or None if `shape_id` is unsupported."""
    match shape_id:
        case 1 | 3:  # point, circle
            return label.make_point_box(*coordinates[:2])
        case 2:  # rectangle
            return label.make_box_from_xywh(*coordinates)
        case 4:  # ellipse
            return label.make_box_from_ellipse(*coordinates)
        case 7 | 8:  # polygon, rectangle by its extreme points
            return label.make_bounding_box(zip(coordinates[::2], coordinates[1::2], strict=True))
    return None
