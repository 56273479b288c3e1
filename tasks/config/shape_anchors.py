"""Anchors, which record the view and the image size on which each of a site's shapes was drawn."""

from collections.abc import Sequence

from pydantic import PositiveInt

from countcore.frozen_model import FrozenModel, compute_digest
from countcore.geometry.shape_renames import ShapeRenames
from countcore.geometry.shapes import Point2D
from tasks import files
from tasks.config import user_files
from tasks.config.place import CrossingDirection


class ShapeAnchor(FrozenModel):
    """The image on which a shape was drawn."""

    size: tuple[PositiveInt, PositiveInt]
    """The size that pixel coordinates refer to, unless the shapes declare one."""
    thumbnails: list[bytes]
    """PNG thumbnails of the view. Without any, the shape applies to every view as it is."""
    timestamp_us: int | None = None
    """When the image was filmed, if it is a single frame, which may have people in it.

    Once that time is counted, the thumbnails of the calibrated view replace the frame's.
    """


class DrawingRecord(FrozenModel):
    """The content of `<camera>.anchors.json`, which the set-up page saves beside the site file."""

    anchors: dict[str, ShapeAnchor] = {}
    """The anchor of each shape that was drawn on the page, by `compute_shape_key`."""
    renames: ShapeRenames = ShapeRenames()
    """The renames that were made on the page."""
    former_entrances: list[tuple[str, str, CrossingDirection]] = []
    """The place, line and inward direction of each entrance that was removed on the page."""


def compute_shape_key(since_us: int, vertices: Sequence[Point2D]) -> str:
    """Return the identity of a shape in the configured view that begins at `since_us`.

    Only moving a vertex changes it. A new name, limit or direction does not redraw a shape.
    """
    return compute_digest(since_us, sorted((float(x), float(y)) for x, y in vertices))


def get_drawing_record_url(site_url: str, camera_name: str) -> str:
    """Return the URL of the drawing record of a camera of the site file at `site_url`."""
    return files.resolve_url(f"{camera_name}.anchors.json", files.get_parent_url(site_url))


def load_drawing_record(site_url: str, camera_name: str) -> DrawingRecord:
    """Return a camera's drawing record, which is empty if it has no file.

    Raise InputError if the file is invalid.
    """
    url = get_drawing_record_url(site_url, camera_name)
    if not files.stat_file(url):
        return DrawingRecord()
    return user_files.validate_content(
        DrawingRecord, user_files.load_json(url, "file of anchors"), url
    )
