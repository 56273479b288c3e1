"""The anchors and renames of a camera's shapes, as the set-up page records and reads them."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from countcore.errors import PeoplecountError
from countcore.geometry.shape_renames import ShapeRenames
from countcore.vision.image_size import Size
from tasks.config.camera import Camera, View
from tasks.config.shape_anchors import DrawingRecord, ShapeAnchor
from tasks.config.site import Site
from tasks.pipeline.shape_anchoring import load_anchors
from tasks.setup.frames import FrameRef, compute_usable_thumbnail
from tasks.setup.merge import NAMED_SHAPE_KEYS, EditorState
from tasks.store.cameras import load_camera_record
from tasks.store.store import CameraStore, Store

_MAX_UNUSED_ANCHOR_COUNT = 30  # of shapes that were moved or deleted, which an undo may restore


def load_anchored_view(site: Site, camera: Camera, start_us: int) -> View:
    """Return the view of `camera` at `start_us`, with the anchors that the site's store has too.

    The page must work before its store does, so an unreadable store adds none.
    """
    store = CameraStore(Store(site.store_url), camera.name, site.tzinfo)
    with suppress(OSError, PeoplecountError):
        camera = load_anchors(store, load_camera_record(store), camera)
    return camera.get_view_at(start_us)


def find_anchor_size(site: Site, camera: Camera, start_us: int) -> Size | None:
    """Return the anchors' image size for the view at `start_us`, unless it declares its own."""
    if (shapes := camera.get_view_at(start_us).shapes) and shapes.size:
        return None
    anchors = load_anchored_view(site, camera, start_us).anchors or {}
    return next((anchor.size for anchor in anchors.values()), None)


def add_anchors(
    record: DrawingRecord, old_camera: Camera, new_camera: Camera, frame: FrameRef
) -> DrawingRecord:
    """Return `record` with `frame` as the anchor of each shape that only `new_camera` has.

    A dark or featureless `frame` identifies no view, so those shapes get no anchor.
    """
    used_keys = {key for view in new_camera.views for key in view.shape_keys}
    drawn_keys = used_keys - {key for view in old_camera.views for key in view.shape_keys}
    anchors = {key: anchor for key, anchor in record.anchors.items() if key not in drawn_keys}
    if drawn_keys and (thumbnail := compute_usable_thumbnail(frame)):
        anchor = ShapeAnchor(
            size=frame.recording.display_size,
            thumbnails=[thumbnail],
            timestamp_us=None if frame.recording.start is None else frame.timestamp_us,
        )
        anchors |= dict.fromkeys(sorted(drawn_keys), anchor)
    return record.replace(anchors=_evict_unused_anchors(anchors, used_keys))


def _evict_unused_anchors(
    anchors: Mapping[str, ShapeAnchor], used_keys: set[str]
) -> dict[str, ShapeAnchor]:
    """Return `anchors`, which are oldest first, with a bounded number outside `used_keys`.

    Those of the most frequent frame go first, so that a long run of small moves does not evict the
    anchor that a shape had before it.
    """
    counts = Counter(anchor.timestamp_us for anchor in anchors.values())
    unused_keys = [key for key in anchors if key not in used_keys]
    unused_keys.sort(key=lambda key: -counts[anchors[key].timestamp_us])
    evicted_keys = unused_keys[:-_MAX_UNUSED_ANCHOR_COUNT]
    return {key: anchor for key, anchor in anchors.items() if key not in evicted_keys}


def find_page_renames(old_views: EditorState, new_views: EditorState) -> ShapeRenames:
    """Return the lines and zones that one edit gave another name, leaving them otherwise equal."""
    renames: dict[str, dict[str, str]] = {key: {} for key in NAMED_SHAPE_KEYS}
    for view_key in old_views.keys() & new_views.keys():
        for key, new_names in renames.items():
            old_shapes, new_shapes = old_views[view_key][key], new_views[view_key][key]
            new_names |= {
                old_name: new_name
                for old_name in old_shapes.keys() - new_shapes.keys()
                for new_name in new_shapes.keys() - old_shapes.keys()
                if old_shapes[old_name] == new_shapes[new_name]
            }
    return ShapeRenames(**renames)
