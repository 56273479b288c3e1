"""Converting frame counts to a smoothed time series with final frame qualities."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countcore.counting.crossing_rates import (
    BACKWARD_PREFIX,
    ENTERED_PREFIX,
    FORWARD_PREFIX,
    LEFT_PREFIX,
)
from countcore.counting.frame_counts import AUDIT_PREFIX, ZONE_PREFIX
from countcore.signal.smoothing import smooth_series
from countcore.signal.timeline import Timeline
from countcore.vision.frame_quality import Quality, classify_frame_quality
from countcore.vision.points import FRAME_SCHEMA

PUBLISHER_VERSION = 1
"""Incremented whenever the same frame counts would give different published rows."""

SERIES_SCHEMA = pa.schema(
    [
        *map(FRAME_SCHEMA.field, ("source", "frame", "seconds", "clock", "duration", "quality")),
        ("weights_id", pa.string()),
        ("people_raw", pa.float32()),
        ("people", pa.float32()),
    ]
)
"""The fixed columns of a time series.

Zones, lines and the audit add the same columns as in frame counts. A value is NaN where the frame
was not counted, and null where it was predicted without that zone, line or audit.
"""


def list_extra_columns(frames: pa.Table) -> list[str]:
    """Return the names of the zone, line and audit columns of `frames`."""
    prefixes = (
        ZONE_PREFIX,
        FORWARD_PREFIX,
        BACKWARD_PREFIX,
        ENTERED_PREFIX,
        LEFT_PREFIX,
        AUDIT_PREFIX,
    )
    return [name for name in frames.column_names if name.startswith(prefixes)]


def classify_timeline_quality(frames: pa.Table, timeline: Timeline) -> np.ndarray:
    """Return the final Quality of each frame, including the faults that only show over time.

    `frames` is a table of points or of frame counts, in the order of `timeline`.
    """
    if not len(frames):
        return np.empty(0, np.uint8)
    columns = {name: frames[name].to_numpy() for name in FRAME_SCHEMA.names if name != "source"}
    source_indices = pc.dictionary_encode(frames["source"].combine_chunks()).indices.to_numpy()
    columns["clock"] = timeline.get_timestamps_us(frames)
    # Keyframe indices restart in each source, so the source index makes them unique.
    columns["keyframe"] = columns["keyframe"] + (source_indices.astype(np.int64) << 32)
    return classify_frame_quality(columns)


def compute_time_series(frame_counts: pa.Table, timeline: Timeline) -> pa.Table:
    """Convert `frame_counts` to a SERIES_SCHEMA table in the order of `timeline`.

    Frames whose final quality is not OK get NaN. The `people` and zone columns are smoothed.
    """
    frames = timeline.sort_frames(frame_counts)
    timestamps_us = timeline.get_timestamps_us(frames)
    quality = classify_timeline_quality(frames, timeline)

    def mask_unusable_frames(column_name: str) -> np.ndarray:
        return np.where(quality == Quality.OK, frames[column_name].to_numpy(), np.nan)

    raw_counts = mask_unusable_frames("people_raw")
    computed = {
        "quality": quality,
        "people_raw": raw_counts,
        "people": smooth_series(timestamps_us, raw_counts),
    }
    series = pa.table(
        {name: computed[name] if name in computed else frames[name] for name in SERIES_SCHEMA.names}
    )
    series = series.cast(SERIES_SCHEMA)
    for name in list_extra_columns(frames):
        values = (
            smooth_series(timestamps_us, mask_unusable_frames(name))
            if name.startswith(ZONE_PREFIX)
            else mask_unusable_frames(name)
        )
        is_null = frames[name].is_null().to_numpy()
        series = series.append_column(name, pa.array(values.astype(np.float32), mask=is_null))
    return series
