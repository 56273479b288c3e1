"""The table of analysed frames and their points, which replaces the footage in later stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

EXTRACTOR_VERSION = 4
"""The version of point extraction. Increment it if the same footage would give other points."""

# These differ only around lighting changes, in their motion vectors, and by noise.
_COMPATIBLE_VERSIONS = {1, 2, 3, 4}
MIN_TRACKABLE_VERSION = 3
"""The first extractor version whose motion vectors have enough range for tracking."""

PointKind = Literal["surf", "harris"]
THUMBNAIL_COLUMN = "view"
"""The stored name of the column that holds the thumbnail of each frame's background."""

VECTOR_STEP_PIXELS = 0.5
"""The quantisation step of stored motion vectors, in working pixels."""

POINT_BASE_AREA = 15
"""Half-resolution pixels added to every point's area. In a crowd, areas merge but points stay."""

_MIN_FOREGROUND_AREA_ROOT = 2  # in the unit of the `area` field

POINT_FIELDS = {
    "x": "working pixels, with camera shake compensated",
    "y": "working pixels; a frame's points are sorted by it",
    "size": "the width of the filter that detected the point, in steps of 3 pixels",
    "dx": "horizontal motion over the frame's `lookback`, in steps of VECTOR_STEP_PIXELS",
    "dy": "vertical motion, in the same unit; `dx` and `dy` are both 0 for a stationary point",
    "area": "the square root of the number of half-resolution foreground pixels nearest to it",
    "edges": "the square root of the number of half-resolution new-edge pixels nearest to it",
    "strength": "log2 of the ratio of the detector's response to its threshold",
    "likeness": "the correlation of its patch with the background, in quarters",
    "relief": "log2 of the ratio of its patch's standard deviation to the background's",
    "settled": "the fraction of the background's samples that match in its cell, in fifths",
}
"""The stored int16 fields of a point, in column order, with their descriptions."""

FRAME_SCHEMA = pa.schema(
    [
        ("source", pa.string()),
        ("frame", pa.int64()),
        ("seconds", pa.float64()),  # from the start of the source
        ("clock", pa.int64()),  # microseconds since 1970, or into the source if it is undated
        ("duration", pa.float32()),  # the seconds of footage that this frame represents
        ("quality", pa.uint8()),
        ("bulk", pa.uint8()),  # percent of the image under one large solid component, else 0
        ("is_rigid", pa.bool_()),  # whether that component moved rigidly
        ("keyframe", pa.int64()),  # the index of the keyframe from which this frame was decoded
        ("keyframe_crc", pa.uint32()),  # a checksum of that keyframe's pixels
        ("motion", pa.uint16()),  # the number of cells that changed since the previous frame
    ]
)
"""The per-frame columns that the points table and the frame counts table share."""

POINTS_SCHEMA = pa.schema(
    [
        *FRAME_SCHEMA,
        ("width", pa.int32()),  # source pixels
        ("height", pa.int32()),
        ("lookback", pa.float32()),  # seconds from the motion reference frame to this frame
        (THUMBNAIL_COLUMN, pa.dictionary(pa.int32(), pa.binary())),
        ("points", pa.list_(pa.struct([(name, pa.int16()) for name in POINT_FIELDS]))),
    ]
)


def are_versions_compatible(*versions: int) -> bool:
    """Return whether the same weights are valid for points from all these extractor `versions`."""
    return len(set(versions)) <= 1 or set(versions) <= _COMPATIBLE_VERSIONS


@dataclass(frozen=True)
class Points:
    """The points of a sequence of frames, in columnar form. `points[name]` is one field's array."""

    columns: np.ndarray
    """The int16 values, shape (fields, points), in the order of POINT_FIELDS."""
    frame_offsets: np.ndarray
    """The index of each frame's first point, followed by the total number of points."""

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Read the `points` column of `table`, with one frame for each row."""
        lists = table["points"].combine_chunks()
        columns = np.array([field.to_numpy() for field in lists.flatten().flatten()], np.int16)
        return cls(columns, np.append(0, np.cumsum(pc.list_value_length(lists).to_numpy())))

    @classmethod
    def from_batches(cls, batches: Sequence[Self]) -> Self:
        """Concatenate the frames of one or more `batches`, in order."""
        point_counts = np.concatenate([np.diff(batch.frame_offsets) for batch in batches])
        return cls(
            np.hstack([batch.columns for batch in batches]), np.append(0, np.cumsum(point_counts))
        )

    def to_arrow(self) -> pa.Array:
        """Return the `points` column of POINTS_SCHEMA: one list of structs for each frame."""
        structs = pa.StructArray.from_arrays(list(self.columns), list(POINT_FIELDS))
        return pa.ListArray.from_arrays(self.frame_offsets.astype(np.int32), structs)

    def __len__(self) -> int:
        return int(self.columns.shape[1])

    def __getitem__(self, field_name: str) -> np.ndarray:
        return np.asarray(self.columns[list(POINT_FIELDS).index(field_name)])

    @property
    def frame_count(self) -> int:
        """The number of frames, including those without points."""
        return len(self.frame_offsets) - 1

    @cached_property
    def frame_indices(self) -> np.ndarray:
        """The index of each point's frame."""
        return np.repeat(np.arange(self.frame_count), np.diff(self.frame_offsets))

    @property
    def is_moving(self) -> np.ndarray:
        """A mask of the points with a non-zero motion vector."""
        return np.asarray((self["dx"] != 0) | (self["dy"] != 0))

    @property
    def has_foreground(self) -> np.ndarray:
        """A mask of the points with more than a negligible foreground area."""
        return np.asarray(self["area"] >= _MIN_FOREGROUND_AREA_ROOT)

    @cached_property
    def effective_area(self) -> np.ndarray:
        """Each point's foreground area plus POINT_BASE_AREA, in half-resolution pixels."""
        return np.asarray(self["area"].astype(np.float32) ** 2 + POINT_BASE_AREA)

    def compute_velocity_scale(self, lookback_seconds: np.ndarray) -> np.ndarray:
        """Return the factor that converts each point's `dx` and `dy` to working pixels per second.

        `lookback_seconds` has one entry per frame. Where it is 0, so is the factor.
        """
        frame_scales = np.divide(
            VECTOR_STEP_PIXELS,
            lookback_seconds,
            np.zeros(len(lookback_seconds)),
            where=lookback_seconds != 0,
        )
        return np.asarray(frame_scales[self.frame_indices])

    def filter_points(self, point_mask: np.ndarray) -> Self:
        """Return the points where `point_mask` is true. Every frame is kept, even if empty."""
        indices = np.flatnonzero(point_mask)
        return type(self)(
            self.columns.take(indices, 1), np.searchsorted(indices, self.frame_offsets)
        )

    def filter_frames(self, frame_mask: np.ndarray) -> Self:
        """Return the frames where the boolean `frame_mask` is true, with all their points."""
        point_counts = np.diff(self.frame_offsets)
        columns = self.columns.compress(np.repeat(frame_mask, point_counts), 1)
        return type(self)(columns, np.append(0, np.cumsum(point_counts[frame_mask])))

    def sum_per_frame(self, point_values: np.ndarray) -> np.ndarray:
        """Return the float sum of `point_values`, which has one entry per point, in each frame."""
        return np.bincount(self.frame_indices, point_values, self.frame_count).astype(float)
