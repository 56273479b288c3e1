"""The schemas of the rollup tables, from which their documentation is generated."""

import pyarrow as pa

from tasks.store.tables import UTC_TIME, build_documented_schema

_LOCAL_TIME_TYPE = pa.timestamp("us")
_DATE_COLUMN = ("date", pa.date32(), "The local day.")
_SLOT_COLUMNS = (
    _DATE_COLUMN,
    ("local_time", _LOCAL_TIME_TYPE, "The slot's start, on the site's wall clock."),
    ("time", UTC_TIME, "The same in UTC, which tells an autumn night's two hours apart."),
)
_COVERAGE_COLUMNS = (
    ("observed_seconds", pa.float64(), "The seconds that were counted."),
    ("coverage", pa.float64(), "Their share of the whole, from 0 to 1."),
)
_OCCUPANCY_COLUMNS = (
    ("people_mean", pa.float64(), "People in view, averaged over the observed seconds."),
    ("people_peak", pa.float64(), "The most people in view at once."),
    ("person_seconds", pa.float64(), "People times seconds."),
    *_COVERAGE_COLUMNS,
)
_EXPECTED_TIME_COLUMNS = (
    (
        "expected_seconds",
        pa.float64(),
        "Those since the first footage in which its place was open.",
    ),
    ("missed_seconds", pa.float64(), "Those of them that were not counted, or not yet."),
    ("pending_seconds", pa.float64(), "Those of them whose footage may still arrive."),
)
_ASSUMED_COLUMN = (
    "assumed_minutes",
    pa.int64(),
    "Minutes with time between clips, which counts as empty.",
)
_STATUS_COLUMNS = (
    ("status", pa.string(), "`complete`, `in progress`, `partial`, `unreliable` or `closed`."),
    ("reason", pa.string(), "What keeps it from being complete, joined by semicolons."),
)
_CAMERA_COLUMNS = (
    *_OCCUPANCY_COLUMNS,
    *_EXPECTED_TIME_COLUMNS[:2],
    _ASSUMED_COLUMN,
    *_EXPECTED_TIME_COLUMNS[2:],
    *_STATUS_COLUMNS,
)
_ZONE_COLUMNS = (
    ("zone", pa.string(), "The zone's name."),
    *_OCCUPANCY_COLUMNS,
    ("entries", pa.float64(), "People who came into it."),
    ("exits", pa.float64(), "People who left it."),
    ("mean_wait_seconds", pa.float64(), "How long each was in it. Null if fewer than 5 passed."),
    *_STATUS_COLUMNS,
)
_LINE_COLUMNS = (
    ("line", pa.string(), "The line's name."),
    ("forward", pa.float64(), "People who crossed it forward."),
    ("backward", pa.float64(), "People who crossed it backward."),
    *_COVERAGE_COLUMNS,
    *_STATUS_COLUMNS,
)
_PERIOD_COLUMNS = (
    _DATE_COLUMN,
    ("start_time", _LOCAL_TIME_TYPE, "Its first minute, on the site's wall clock."),
    ("end_time", _LOCAL_TIME_TYPE, "The end of its last minute, likewise."),
    ("minutes", pa.int64(), "Its length."),
    ("peak", pa.float64(), "The most people at once."),
    ("people_limit", pa.float64(), "The limit that was in force."),
)
_VISITOR_COLUMNS = (
    ("visitors_in", pa.float64(), "People who came in while it was open, by all entrances."),
    ("visitors_out", pa.float64(), "People who went out, likewise."),
    ("coverage", pa.float64(), "The share of the open time in which every entrance was counted."),
    ("is_partial", pa.bool_(), "Whether `status` is other than `complete`."),
    ("compared_in", pa.float64(), "`visitors_in`, of the minutes that both weeks have whole."),
    ("week_before_in", pa.float64(), "The same minutes' visitors, seven days earlier."),
    ("change", pa.float64(), "The first over the second, less 1."),
    ("inside_mean", pa.float64(), "People inside, on average. Null if an entrance has been out."),
    (
        "inside_peak",
        pa.float64(),
        "The most people inside, at the end of any minute in which that is known.",
    ),
)
_INSIDE_COLUMNS = (
    ("inside", pa.float64(), "People inside at the slot's end, or at closing."),
    ("is_day_partial", pa.bool_(), "Whether any of the day is partial, and so those inside."),
    *_STATUS_COLUMNS,
)

CAMERA_ROLLUP_SCHEMAS = {
    "hourly": build_documented_schema("One row for each hour.", *_SLOT_COLUMNS, *_CAMERA_COLUMNS),
    "daily": build_documented_schema("One row for each day.", _DATE_COLUMN, *_CAMERA_COLUMNS),
    "gaps": build_documented_schema(
        "One row for each day's run of expected or withdrawn minutes that were not half counted.",
        *_PERIOD_COLUMNS[:4],
        ("cause", pa.string(), "Their `flags`, or `no footage`."),
    ),
    "zone_hourly": build_documented_schema(
        "One row for each zone and hour.", *_SLOT_COLUMNS, *_ZONE_COLUMNS
    ),
    "zone_daily": build_documented_schema(
        "One row for each zone and day.", _DATE_COLUMN, *_ZONE_COLUMNS
    ),
    "line_hourly": build_documented_schema(
        "One row for each line and hour.", *_SLOT_COLUMNS, *_LINE_COLUMNS
    ),
    "line_daily": build_documented_schema(
        "One row for each line and day.", _DATE_COLUMN, *_LINE_COLUMNS
    ),
    "zone_over_limit": build_documented_schema(
        "One row for a run of minutes with a mean over a zone's limit. A month's end cuts it.",
        _ZONE_COLUMNS[0],
        *_PERIOD_COLUMNS,
    ),
}
PLACE_ROLLUP_SCHEMAS = {
    "place_quarter_hourly": build_documented_schema(
        "One row for each quarter hour in which a place is open.",
        *_SLOT_COLUMNS,
        *_VISITOR_COLUMNS,
        *_INSIDE_COLUMNS,
    ),
    "place_hourly": build_documented_schema(
        "One row for each hour in which a place is open.",
        *_SLOT_COLUMNS,
        *_VISITOR_COLUMNS,
        *_INSIDE_COLUMNS,
    ),
    "place_daily": build_documented_schema(
        "One row for each day. Hours past midnight belong to the day on which the place opened.",
        _DATE_COLUMN,
        ("open_minutes", pa.int64(), "0 on a day when it is closed, whose figures are null."),
        *_VISITOR_COLUMNS,
        ("imbalance", pa.float64(), "In less out. On a whole day, it measures the doors' error."),
        ("mean_stay_seconds", pa.float64(), "Null if fewer than 5 passed, or an entrance was out."),
        ("closed_in", pa.float64(), "People who were seen to come in while it was closed."),
        *_STATUS_COLUMNS,
    ),
    "entrance_daily": build_documented_schema(
        "One row for each entrance and each day on which its place is open.",
        _DATE_COLUMN,
        ("camera", pa.string(), "The entrance's camera."),
        ("line", pa.string(), "The entrance's line."),
        *_EXPECTED_TIME_COLUMNS,
        ("undrawn_seconds", pa.float64(), "Those that the camera counted without the line."),
        *_STATUS_COLUMNS,
    ),
    "place_over_capacity": build_documented_schema(
        "One row for each run of minutes that ended with more people inside than the capacity.",
        *_PERIOD_COLUMNS,
    ),
}
ROLLUP_SCHEMAS = CAMERA_ROLLUP_SCHEMAS | PLACE_ROLLUP_SCHEMAS
