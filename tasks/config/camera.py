"""The pipeline's description of a camera, built from a site file or from a command's options."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import PurePosixPath
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from countcore.detection.detections_table import DEFAULT_INFERENCE_PERIOD_SECONDS
from countcore.frozen_model import compute_digest
from countcore.geometry.shape_renames import ShapeRenames
from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from countcore.time_units import HOUR_US
from countcore.vision.points import PointKind
from tasks import files
from tasks.config.hours import is_any_open
from tasks.config.place import OPPOSITE_DIRECTION, CrossingDirection, Place
from tasks.config.shape_anchors import ShapeAnchor, compute_shape_key
from tasks.detector.specification import DetectorSpec
from tasks.files import Location
from tasks.footage.location import FootageLocation

_MAX_SLUG_LENGTH = 80

CAMERA_NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,99}")
"""A valid camera name. It starts with a letter: Hive partition readers parse `007` as a number."""


@dataclass(frozen=True)
class View:
    """The configured weights and shapes that turn points into counts, from `since_us` on.

    Where `weights` or `shapes` is None, the camera's stored or self-calibrated ones apply.
    """

    weights: Weights | None = None
    shapes: Shapes | None = None
    since_us: int = 0
    anchors: Mapping[str, ShapeAnchor] | None = field(default=None, hash=False)
    """What each of a site's `shapes` was drawn on, by `compute_shape_key`, as far as it is known.

    None means that the shapes were given for the footage at hand, and apply to it as they are.
    """

    @property
    def shape_keys(self) -> list[str]:
        """The key of each mask, zone and line."""
        vertex_lists = self.shapes.vertex_lists if self.shapes else []
        return [compute_shape_key(self.since_us, vertices) for vertices in vertex_lists]


@dataclass(frozen=True)
class OwnerSite:
    """The site file that owns a camera's days, with the names of all the cameras in it."""

    url: str
    camera_names: frozenset[str]


@dataclass(frozen=True)
class Camera:
    """The settings of one camera for one run."""

    name: str
    footage_locations: tuple[FootageLocation, ...] = ()
    views: tuple[View, ...] = (View(),)
    """The views in time order. The first also applies before its `since_us`."""
    timezone: str | None = None
    """The IANA time zone. None means the one stored for the camera, or else this machine's."""
    rate: float | None = None
    """Frames analysed a second. None keeps counted footage's rate; new footage gets the default."""
    detector: DetectorSpec | None = None
    detection_period_seconds: float = DEFAULT_INFERENCE_PERIOD_SECONDS
    """The seconds of footage for each inference of the detector."""
    is_live: bool = False
    """Whether a recorder may still be writing to the footage locations."""
    owner: OwnerSite | None = None
    """The site file that defines the camera, or None if a command's options do."""
    display_name: str = ""
    tags: tuple[str, ...] = ()
    min_coverage: float = 0
    """The counted fraction of a day below which the run fails."""
    retirement_date: date | None = None
    """The first day on which no footage is expected."""
    recording_mode: Literal["continuous", "motion"] | None = None
    max_gap_us: int = 0
    """In motion mode, the longest gap between recordings that counts as empty, not as missing."""
    places: tuple[Place, ...] = ()
    """The places whose entrances or interior the camera shows."""
    declared_renames: ShapeRenames = field(default_factory=ShapeRenames, hash=False)
    """The lines and zones that were renamed on the set-up page."""

    @property
    def point_kind(self) -> PointKind:
        """The kind of points that the latest view's weights need, or "surf" if it has none."""
        weights = self.views[-1].weights
        return weights.extraction.kind if weights else "surf"

    @property
    def max_gap_days(self) -> int:
        """The number of midnights that a gap of `max_gap_us` may cross; 0 unless in motion mode."""
        return -(-self.max_gap_us // (24 * HOUR_US)) if self.recording_mode == "motion" else 0

    @property
    def inward_directions(self) -> dict[str, CrossingDirection]:
        """The inward direction of each entrance line, except lines on which two places disagree."""
        line_directions = {
            entrance[1:]
            for place in self.places
            for entrance in place.entrances
            if entrance.camera == self.name
        }
        return {
            line: direction
            for line, direction in line_directions
            if (line, OPPOSITE_DIRECTION[direction]) not in line_directions
        }

    def is_any_place_open(self, timestamps_us: np.ndarray, tzinfo: ZoneInfo) -> np.ndarray:
        """Return a mask of the ascending `timestamps_us` at which one of `places` is open.

        The mask is all True for a camera without places.
        """
        return is_any_open([place.hours for place in self.places], timestamps_us, tzinfo)

    def with_weights(self, weights: Weights | None) -> Camera:
        """Return a copy with `weights` in every view, or this camera if `weights` is None.

        In the copy, a view without shapes has empty ones.
        """
        views = (
            replace(view, weights=weights, shapes=view.shapes or Shapes()) for view in self.views
        )
        return replace(self, views=tuple(views)) if weights else self

    def get_view_at(self, timestamp_us: int) -> View:
        """Return the last view that begins at or before `timestamp_us`, or else the first view."""
        return next(
            (view for view in reversed(self.views) if view.since_us <= timestamp_us), self.views[0]
        )


def derive_camera_name(footage: Location) -> str:
    """Return a camera name, valid as a partition value, from the base name of `footage`."""
    stem = PurePosixPath(files.resolve_url(footage)).name
    if re.search(r"\.\d*[A-Za-z]\w*$|\.26[45]$", stem):
        stem = re.sub(r"\.[A-Za-z0-9]{2,5}$", "", stem)
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", stem).strip("-")[:_MAX_SLUG_LENGTH]
    if not stem.isascii() or not slug:  # without a hash, names in other scripts would collide
        slug = f"{slug}-{compute_digest(stem)[:6]}".strip("-")
    return slug if slug[0].isalpha() and stem.isascii() else f"cam-{slug}"
