"""Reader for VoTT's JSON: a project export or one asset's file. Its CSV is a generic table."""

from collections.abc import Iterator
from typing import Any

from tasks.labels.label import Label, make_box_from_xywh, make_point_box, parse_coordinate_scale


def has_format_signature(document: Any) -> bool:
    """Return whether the parsed JSON `document` has the top-level keys of a VoTT file."""
    return isinstance(document, dict) and ("assets" in document or "asset" in document)


def read_labels(document: Any) -> Iterator[Label]:
    """Yield a label for each region in the parsed JSON `document`.

    An asset without regions stays unlabelled: VoTT also records frames that were only played.
    """
    entries = document["assets"].values() if "assets" in document else [document]
    for entry in entries:
        for region in entry.get("regions", []):
            size = entry["asset"].get("size", {})
            bounds = region["boundingBox"]
            box = make_box_from_xywh(*(bounds[key] for key in ("left", "top", "width", "height")))
            yield Label(
                row_number=0,
                unit="image",
                frame_reference=str(entry["asset"]["name"]),
                box=make_point_box(*box[:2]) if region.get("type") == "POINT" else box,
                class_name=next(map(str, region.get("tags", [])), ""),
                scale=parse_coordinate_scale(size.get("width"), size.get("height")),
            )
