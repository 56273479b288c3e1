"""The other names under which the line of an entrance has been counted."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from countcore.geometry.shape_renames import find_renames
from tasks.config.camera import Camera
from tasks.config.place import Entrance


def find_entrance_aliases(
    entrances: Sequence[Entrance], camera: Camera, renames: Iterable[tuple[str, str]]
) -> list[tuple[Entrance, Entrance]]:
    """Return (entrance, alias) pairs for those of a place's `entrances` that `camera` counts.

    Two lines are one door if they never share a view, and if `renames` pairs their names, or they
    lie alike in consecutive views, or both are among `entrances`.
    """
    views = [view.shapes for view in camera.views if view.shapes]
    name_pairs = [
        *renames,
        *(pair for shapes in pairwise(views) for pair in find_renames(*shapes).lines.items()),
    ]

    def get_view_indices(entrance: Entrance) -> set[int]:
        return {index for index, shapes in enumerate(views) if entrance.line in shapes.lines}

    def can_join(door: list[Entrance], entrance: Entrance) -> bool:
        return all(
            get_view_indices(member).isdisjoint(get_view_indices(entrance)) for member in door
        )

    # A door is named by its line in the latest view.
    camera_entrances = [entrance for entrance in entrances if entrance.camera == camera.name]
    camera_entrances.sort(key=lambda entrance: -max(get_view_indices(entrance), default=0))
    doors: list[list[Entrance]] = []
    for entrance in camera_entrances:
        if door := next((door for door in doors if can_join(door, entrance)), None):
            door.append(entrance)
        else:
            doors.append([entrance])
    assigned_names = {entrance.line for entrance in camera_entrances}
    for door in doors:
        for member in door:  # The list grows, so that a chain of renames is followed.
            linked_names = {name for pair in name_pairs if member.line in pair for name in pair}
            for name in sorted(linked_names - assigned_names):
                if can_join(door, alias := member._replace(line=name)):
                    door.append(alias)
                    assigned_names.add(name)
    return [(door[0], alias) for door in doors for alias in door[1:]]
