"""The schemas of the published tables, from which their documentation is generated."""

import pyarrow as pa

UTC_TIME = pa.timestamp("us", "UTC")
ASSUMED_FLAG = "assumed"
"""The flag of a minute that includes a gap between the clips of a motion-triggered camera."""


def build_documented_schema(description: str, *columns: tuple[str, pa.DataType, str]) -> pa.Schema:
    """Build a schema from `columns`, each a name, a type and a description.

    The table's `description` and those of the columns are stored as `about` metadata.
    """
    fields = [
        pa.field(name, data_type, metadata={"about": column_description})
        for name, data_type, column_description in columns
    ]
    return pa.schema(fields, {"about": description})


_WEIGHTS_ID_COLUMN = (
    "weights_id",
    pa.string(),
    "The weights that were used, kept as `weights/<id>.json`.",
)
_MINUTE_KEY_COLUMNS = (
    ("time", UTC_TIME, "The minute's start, in UTC. Null for undated footage."),
    ("local_time", pa.timestamp("us"), "The same on the site's wall clock."),
    ("source", pa.string(), "For undated footage, the recording. Else null."),
    ("seconds", pa.float64(), "For undated footage, the minute's start within it. Else null."),
)
_OBSERVED_SECONDS_COLUMN = (
    "observed_seconds",
    pa.float64(),
    "Seconds of the minute that were counted or assumed, 0 to 60.",
)
_OCCUPANCY_COLUMNS = (
    ("people_mean", pa.float64(), "People in view, averaged over the observed seconds."),
    ("people_peak", pa.float64(), "The most people in view at once."),
    ("peak_time", UTC_TIME, "When that was, in UTC."),
    ("person_seconds", pa.float64(), "People times seconds. It can be summed."),
    _OBSERVED_SECONDS_COLUMN,
)

COUNTS_SCHEMA = build_documented_schema(
    "One row for each analysed frame.",
    ("time", UTC_TIME, "In UTC. Null for undated footage."),
    ("source", pa.string(), "The recording: its path below the footage folder."),
    ("frame", pa.int64(), "From 0, in the order shown, within `source`."),
    ("seconds", pa.float64(), "Since the first frame of `source`."),
    ("duration", pa.float32(), "The seconds of footage that this frame stands for."),
    ("people", pa.float32(), "People in view, smoothed. Null unless `quality` is `ok`."),
    ("people_raw", pa.float32(), "The same before smoothing."),
    ("quality", pa.string(), "`ok`, or why the frame was not counted."),
    _WEIGHTS_ID_COLUMN,
)
SUMMARY_SCHEMA = build_documented_schema(
    "One row for each minute. Without usable footage, its counts are null.",
    *_MINUTE_KEY_COLUMNS,
    *_OCCUPANCY_COLUMNS,
    (
        "flags",
        pa.string(),
        "`assumed`, and the values of `quality` other than `ok`, joined by commas.",
    ),
    _WEIGHTS_ID_COLUMN,
)
ZONE_SUMMARY_SCHEMA = build_documented_schema(
    "One row for each zone and minute. A person is in the zone that their feet are in.",
    *_MINUTE_KEY_COLUMNS,
    ("zone", pa.string(), "The zone's name."),
    *_OCCUPANCY_COLUMNS,
    _WEIGHTS_ID_COLUMN,
)
ZONE_PASSAGES_SCHEMA = build_documented_schema(
    "One row for each zone and minute, where frames lay close enough for people to be followed.",
    *_MINUTE_KEY_COLUMNS,
    ("zone", pa.string(), "The zone's name."),
    ("entries", pa.float64(), "People who came into it."),
    ("exits", pa.float64(), "People who left it, or left the picture from it."),
    _OBSERVED_SECONDS_COLUMN,
    _WEIGHTS_ID_COLUMN,
)
CROSSINGS_SCHEMA = build_documented_schema(
    "One row for each line and minute.",
    *_MINUTE_KEY_COLUMNS,
    ("line", pa.string(), "The line's name."),
    ("forward", pa.float64(), "People who crossed to the right of a line drawn top to bottom."),
    ("backward", pa.float64(), "People who crossed the other way."),
    _OBSERVED_SECONDS_COLUMN,
    _WEIGHTS_ID_COLUMN,
)
HEAT_SCHEMA = build_documented_schema(
    "Where people stood during the day: one row for each cell of a 48 by 48 grid that had any.",
    ("x", pa.float32(), "The cell's middle, from 0 at the left edge to 1 at the right."),
    ("y", pa.float32(), "Likewise, from 0 at the top."),
    ("person_seconds", pa.float64(), "People times seconds."),
)
AUDIT_SCHEMA = build_documented_schema(
    "One row for each day with looks that its weights had not been taught: a test of agreement.",
    ("looks", pa.int64(), "How many there were."),
    ("points_mean", pa.float64(), "People on those frames by the points, with those at rest."),
    ("detector_mean", pa.float64(), "People on those frames by the detector."),
    ("difference", pa.float64(), "The first less the second."),
    ("gap", pa.float64(), "How far apart the two are on one frame, on average."),
    ("verdict", pa.string(), "`agrees`, `drifted`, or `too few looks`."),
)
FAILURES_SCHEMA = build_documented_schema(
    "One row for each recording that could not be counted, in whole or in part.",
    ("time", UTC_TIME, "The recording's start, if known."),
    ("source", pa.string(), "The recording."),
    ("cause", pa.string(), "What is wrong with it."),
    ("is_partial", pa.bool_(), "Whether the rest of it was counted."),
)
RESTATEMENTS_SCHEMA = build_documented_schema(
    "One row each time that published rows of a camera-day were changed or removed.",
    ("time", UTC_TIME, "When that was."),
    ("old_weights", pa.string(), "The ids of the weights before, joined by commas."),
    ("new_weights", pa.string(), "Likewise, after. They are the same if only shapes changed."),
    (
        "cause",
        pa.string(),
        "`recount`, `count`, `redo`, `moved`, `withdraw`, `restore`, `repair` or `undo`.",
    ),
    (
        "reason",
        pa.string(),
        "The recording that moved, the recount that was undone, or the hours and the reason given.",
    ),
    ("old_person_seconds", pa.float64(), "The day's total before."),
    ("new_person_seconds", pa.float64(), "Likewise, after, without footage that the run added."),
    ("old_observed_seconds", pa.float64(), "The day's counted seconds before."),
    ("new_observed_seconds", pa.float64(), "Likewise, after."),
    ("old_crossings", pa.float64(), "The day's crossings before, of all lines and both ways."),
    ("new_crossings", pa.float64(), "Likewise, after."),
)

TABLE_SCHEMAS = {
    "counts": COUNTS_SCHEMA,
    "summary": SUMMARY_SCHEMA,
    "zone_summary": ZONE_SUMMARY_SCHEMA,
    "zone_passages": ZONE_PASSAGES_SCHEMA,
    "crossings": CROSSINGS_SCHEMA,
    "heat": HEAT_SCHEMA,
    "audit": AUDIT_SCHEMA,
    "failures": FAILURES_SCHEMA,
    "restatements": RESTATEMENTS_SCHEMA,
}
