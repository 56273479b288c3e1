"""Comparison of a site's shapes with those that the camera's last run recorded."""

from functools import cache

from countcore.geometry.shape_renames import ShapeRenames, find_renames
from countcore.geometry.shapes import Shapes
from tasks.config.camera import Camera
from tasks.config.entrance_aliases import find_entrance_aliases
from tasks.config.place import Entrance, Place
from tasks.config.site import Site
from tasks.store.camera_weights import find_last_published_view
from tasks.store.cameras import CameraRecord, read_camera_record_file
from tasks.store.store import CameraStore, Store


def find_pending_renames(store: CameraStore, record: CameraRecord, camera: Camera) -> ShapeRenames:
    """Return the lines and zones that the site file of `camera` has renamed since `record`."""
    if record.configured_shapes is not None:
        old_shapes = {view.since_us: view.shapes for view in record.configured_shapes}
    elif len(camera.views) == 1 and (last_view := find_last_published_view(store)):
        old_shapes = {camera.views[0].since_us: last_view[1]}
    else:
        return ShapeRenames()
    lines: dict[str, str] = {}
    zones: dict[str, str] = {}
    for view in camera.views:
        renames = find_renames(
            old_shapes.get(view.since_us, Shapes()),
            view.shapes or Shapes(),
            camera.declared_renames,
        )
        lines, zones = lines | renames.lines, zones | renames.zones
    return ShapeRenames(lines=lines, zones=zones)


def resolve_places(store: Store, site: Site) -> list[Place]:
    """Return the places of `site`, with each other name under which an entrance is counted."""

    @cache
    def list_line_renames(camera_name: str) -> list[tuple[str, str]]:
        record = read_camera_record_file(store, camera_name)
        if record is None:
            return []
        camera_store = CameraStore(store, camera_name, site.tzinfo)
        pending = find_pending_renames(camera_store, record, site.get_cameras(camera_name)[0])
        return [*record.former_names.lines.items(), *pending.lines.items()]

    def find_aliases(place: Place) -> list[tuple[Entrance, Entrance]]:
        return [
            pair
            for name in dict.fromkeys(entrance.camera for entrance in place.entrances)
            for pair in find_entrance_aliases(
                place.entrances, site.get_cameras(name)[0], list_line_renames(name)
            )
        ]

    return [place.replace(entrance_aliases=find_aliases(place)) for place in site.places]
