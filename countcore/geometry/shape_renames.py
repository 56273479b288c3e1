"""Changes of the names of lines and zones, and their detection from two sets of shapes."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from countcore.frozen_model import FrozenModel
from countcore.geometry.shapes import Shapes

# A shape that is redrawn under another name is the same one if no vertex has moved further than
# this fraction of the image, or than half of the shape's extent.
_MAX_VERTEX_SHIFT = 0.15


class ShapeRenames(FrozenModel):
    """The new names of lines and of zones, each keyed by its old name."""

    lines: dict[str, str] = {}
    zones: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self.lines or self.zones)

    def compose(self, later: ShapeRenames) -> Self:
        """Return the renames that result from applying these and then `later`."""

        def compose_names(first: dict[str, str], second: dict[str, str]) -> dict[str, str]:
            names = {old: second.get(new, new) for old, new in first.items()} | second
            return {old: new for old, new in names.items() if old not in second.values()}

        return type(self)(
            lines=compose_names(self.lines, later.lines),
            zones=compose_names(self.zones, later.zones),
        )

    def exclude_names_in_use(self, all_shapes: Sequence[Shapes]) -> Self:
        """Return the renames whose old name none of `all_shapes` has."""
        line_names = {name for shapes in all_shapes for name in shapes.lines}
        zone_names = {name for shapes in all_shapes for name in shapes.zones}
        return type(self)(
            lines={old: new for old, new in self.lines.items() if old not in line_names},
            zones={old: new for old, new in self.zones.items() if old not in zone_names},
        )

    def apply(self, shapes: Shapes) -> Shapes:
        """Return `shapes` with these renames applied."""
        return shapes.replace(
            lines=rename_keys(shapes.lines, self.lines), zones=rename_keys(shapes.zones, self.zones)
        )


def rename_keys[Value](values: Mapping[str, Value], names: Mapping[str, str]) -> dict[str, Value]:
    """Return `values` with each key in `names` replaced, unless its replacement is a key too."""
    return {
        key if names.get(key, key) in values else names[key]: value for key, value in values.items()
    }


def find_renames(
    old_shapes: Shapes, new_shapes: Shapes, declared: ShapeRenames | None = None
) -> ShapeRenames:
    """Match the lines and zones that only `old_shapes` name with those that only `new_shapes` name.

    Two match if `declared` says so, or else if each is the only shape that lies about where the
    other does. A line must also keep its direction.
    """
    declared = declared or ShapeRenames()
    # Without a size, the image is at least as large as its shapes.
    all_vertices = np.vstack([(1, 1), *old_shapes.vertex_lists, *new_shapes.vertex_lists])
    size = old_shapes.size or new_shapes.size or (int(all_vertices.max()),) * 2

    def scale_lines(shapes: Shapes) -> dict[str, np.ndarray]:
        return {
            name: shapes.scale_coordinates(line, size, (1, 1))
            for name, line in shapes.lines.items()
        }

    def scale_zones(shapes: Shapes) -> dict[str, np.ndarray]:
        return {
            name: shapes.scale_coordinates(zone.polygon, size, (1, 1))
            for name, zone in shapes.zones.items()
        }

    return ShapeRenames(
        lines=_match_names(scale_lines(old_shapes), scale_lines(new_shapes), declared.lines),
        zones=_match_names(scale_zones(old_shapes), scale_zones(new_shapes), declared.zones),
    )


def _match_names(
    old: Mapping[str, np.ndarray], new: Mapping[str, np.ndarray], declared: Mapping[str, str]
) -> dict[str, str]:
    """Return the new name of each shape of `old` that `new` has under another name."""
    candidates = [
        (old_name, new_name)
        for old_name in sorted(old.keys() - new.keys())
        for new_name in sorted(new.keys() - old.keys())
    ]
    matches: dict[str, str] = {}
    # Stronger evidence comes first, so that it resolves what would be ambiguous for the weaker.
    for is_match in (
        lambda old_name, new_name: declared.get(old_name) == new_name,
        lambda old_name, new_name: np.array_equal(old[old_name], new[new_name]),
        lambda old_name, new_name: _is_nearby(old[old_name], new[new_name]),
    ):
        pairs = [
            (old_name, new_name)
            for old_name, new_name in candidates
            if old_name not in matches
            and new_name not in matches.values()
            and is_match(old_name, new_name)
        ]
        names = [name for pair in pairs for name in pair]
        matches |= {pair[0]: pair[1] for pair in pairs if max(map(names.count, pair)) == 1}
    return matches


def _is_nearby(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two shapes have corresponding vertices that are all near each other."""
    max_shift = min(_MAX_VERTEX_SHIFT, np.hypot(*np.ptp(first, axis=0)) / 2)
    return first.shape == second.shape and bool(np.hypot(*(first - second).T).max() <= max_shift)
