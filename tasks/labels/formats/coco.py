"""Reader for COCO's JSON."""

from collections.abc import Iterator
from typing import Any

from tasks.labels.label import (
    BoxCxcywh,
    Label,
    make_bounding_box,
    make_box_from_xywh,
    parse_coordinate_scale,
)


def has_format_signature(document: Any) -> bool:
    """Return whether the parsed JSON `document` has the top-level keys of a COCO file."""
    return isinstance(document, dict) and document.keys() >= {"images", "annotations"}


def read_labels(document: Any) -> Iterator[Label]:
    """Yield a label for each image in the parsed JSON `document`, then one for each annotation."""
    class_names_by_id = {
        category["id"]: str(category["name"]) for category in document.get("categories", [])
    }
    image_labels_by_id = {
        image["id"]: Label(
            0,
            "image",
            str(image["file_name"]),
            scale=parse_coordinate_scale(image.get("width"), image.get("height")),
        )
        for image in document["images"]
    }
    yield from image_labels_by_id.values()
    for annotation in document["annotations"]:
        track_id = annotation.get(
            "track_id", (annotation.get("attributes") or {}).get("track_id", "")
        )
        class_name = class_names_by_id.get(annotation.get("category_id"), "")
        yield image_labels_by_id[annotation["image_id"]]._replace(
            box=_parse_box(annotation), class_name=class_name, track_id=str(track_id)
        )


def _parse_box(annotation: Any) -> BoxCxcywh:
    """Return the `bbox` of `annotation`, or else the bounding box of its segmentation polygons."""
    if annotation.get("bbox"):
        return make_box_from_xywh(*annotation["bbox"])
    coordinates = [value for polygon in annotation["segmentation"] for value in polygon]
    return make_bounding_box(zip(coordinates[::2], coordinates[1::2], strict=True))
