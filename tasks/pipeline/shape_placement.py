"""Placement of a site's shapes on a view, which need not be the one that they were drawn on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product

import numpy as np

from countcore.geometry.shape_transfer import transfer_line, transfer_polygon, transfer_zone
from countcore.geometry.shapes import Point2D, Shapes
from countcore.vision import thumbnail
from countcore.vision.frame_quality import Quality
from countcore.vision.registration import register_thumbnails
from tasks.config.camera import View
from tasks.config.shape_anchors import ShapeAnchor, compute_shape_key

_IDENTITY = np.eye(3)
_MASK_DESCRIPTION = "a mask"

type _Transfer = Callable[[np.ndarray, np.ndarray], np.ndarray | None]


@dataclass(frozen=True)
class Placement:
    """The shapes for one view. The lists hold descriptions such as "line door"."""

    shapes: Shapes
    transferred_names: list[str] = field(default_factory=list)
    """The shapes that were drawn on another view, and have been transformed to this one."""
    unplaced_names: list[str] = field(default_factory=list)
    """The configured shapes that `shapes` lacks."""


def place_shapes(
    view: View, thumbnails: Sequence[bytes], previous_shapes: Sequence[Shapes] = ()
) -> Placement:
    """Return the configured shapes of `view` as they lie on the view that `thumbnails` show.

    A shape without an anchor applies as it is. One that cannot be carried over from its anchor is
    replaced by the shape of its name in the first of `previous_shapes` that has one. Those are
    shapes that this view has been counted with.
    """
    configured = view.shapes or Shapes()
    if not view.anchors:
        return Placement(configured)
    anchors = view.anchors
    size = configured.size or next(iter(anchors.values())).size
    transferred_names: list[str] = []
    unplaced_names: list[str] = []

    def to_vertices(fractions: np.ndarray) -> list[Point2D]:
        return [(x, y) for x, y in (fractions * size).round(1).tolist()]

    def place_vertices(
        vertices: Sequence[Point2D], transfer: _Transfer, name: str
    ) -> list[Point2D] | None:
        anchor = anchors.get(compute_shape_key(view.since_us, vertices))
        transform = find_transform(anchor.thumbnails, thumbnails) if anchor else _IDENTITY
        drawn_size = configured.size or (anchor.size if anchor else size)
        fractions = configured.scale_coordinates(vertices, drawn_size, (1, 1))
        if transform is _IDENTITY:
            return list(vertices) if drawn_size == size else to_vertices(fractions)
        if transform is None or (transferred := transfer(fractions, transform)) is None:
            return None
        transferred_names.append(name)
        return to_vertices(transferred)

    def rescale_vertices(shapes: Shapes, vertices: Sequence[Point2D]) -> list[Point2D]:
        if (shapes.size or size) == size:
            return list(vertices)
        return to_vertices(shapes.scale_coordinates(vertices, size, (1, 1)))

    lines, zones = {}, {}
    for name, line in configured.lines.items():
        previous = (
            rescale_vertices(old, old.lines[name]) for old in previous_shapes if name in old.lines
        )
        if ends := place_vertices(line, transfer_line, f"line {name}") or next(previous, None):
            lines[name] = (ends[0], ends[1])
        else:
            unplaced_names.append(f"line {name}")
    for name, zone in configured.zones.items():
        previous = (
            rescale_vertices(old, old.zones[name].polygon)
            for old in previous_shapes
            if name in old.zones
        )
        if polygon := place_vertices(zone.polygon, transfer_zone, f"zone {name}") or next(
            previous, None
        ):
            zones[name] = zone.replace(polygon=polygon)
        else:
            unplaced_names.append(f"zone {name}")
    masks = list(
        filter(
            None,
            (
                place_vertices(mask, transfer_polygon, _MASK_DESCRIPTION)
                for mask in configured.masks
            ),
        )
    )
    if len(masks) < len(configured.masks):  # Masks have no names, so all previous ones are kept.
        previous_masks = next(
            (
                [rescale_vertices(old, mask) for mask in old.masks]
                for old in previous_shapes
                if old.masks
            ),
            [],
        )
        masks += [mask for mask in previous_masks if mask not in masks]
        unplaced_names += [_MASK_DESCRIPTION] * (len(masks) < len(configured.masks))
    shapes = configured.replace(size=size, masks=masks, zones=zones, lines=lines)
    return Placement(shapes, list(dict.fromkeys(transferred_names)), unplaced_names)


def bind_anchors(view: View, get_thumbnails_at: Callable[[int], Sequence[bytes]]) -> View:
    """Return `view` with each anchor that is a single frame bound to the camera's view at its time.

    `get_thumbnails_at` returns that view's thumbnails for a timestamp, or none if it is not known
    or is transient. A frame that shows that view displaced remains the anchor.
    """

    def bind_anchor(anchor: ShapeAnchor) -> ShapeAnchor:
        if anchor.timestamp_us is None:
            return anchor
        thumbnails = _select_detailed_thumbnails(get_thumbnails_at(anchor.timestamp_us))
        transform = find_transform(anchor.thumbnails, thumbnails)
        if thumbnails and (transform is None or transform is _IDENTITY):
            return ShapeAnchor(size=anchor.size, thumbnails=thumbnails)
        return anchor

    if not view.anchors:
        return view
    return replace(view, anchors={key: bind_anchor(anchor) for key, anchor in view.anchors.items()})


def shows_same_view(first_thumbnails: Sequence[bytes], second_thumbnails: Sequence[bytes]) -> bool:
    """Return whether two sets of thumbnails show one view, or either has no detail to tell by."""
    return find_transform(first_thumbnails, second_thumbnails) is _IDENTITY


def find_transform(source: Sequence[bytes], target: Sequence[bytes]) -> np.ndarray | None:
    """Return the transform between the views of two sets of thumbnails, or None if unrelated."""
    return _find_transform_cached(tuple(source), tuple(target))


@lru_cache(maxsize=256)
def _find_transform_cached(
    source: tuple[bytes, ...], target: tuple[bytes, ...]
) -> np.ndarray | None:
    pairs = list(product(_select_detailed_thumbnails(source), _select_detailed_thumbnails(target)))
    if not pairs or any(thumbnail.compare_thumbnails(*pair) == Quality.OK for pair in pairs):
        return _IDENTITY
    transforms = (register_thumbnails(*pair) for pair in pairs)
    return next((transform for transform in transforms if transform is not None), None)


def _select_detailed_thumbnails(thumbnails: Sequence[bytes]) -> list[bytes]:
    return [png for png in thumbnails if png and not thumbnail.is_featureless(png)]
