"""The `weights` view: every set of weights that each camera has had."""

from typing import Any

import pyarrow as pa

from countcore.models.weights import Weights
from tasks.store.cameras import read_camera_record_file
from tasks.store.store import Store, StoreFileError

WEIGHTS_USAGE_SQL = """
    WITH published AS (
        SELECT camera, weights_id AS id, date, max(time) AS last_time, true AS is_published
        FROM summary WHERE weights_id <> '' GROUP BY ALL
    ),
    replaced AS (
        SELECT camera, unnest(string_split(old_weights || ',' || new_weights, ',')) AS id, date,
            false AS is_published
        FROM restatements
    )
    SELECT camera, id,
        min(date) FILTER (year(date) > 1) AS first_day,
        max(date) FILTER (year(date) > 1) AS last_day,
        count(*) FILTER (is_published) AS published_days,
        bool_or(is_published) AND rank() OVER (
            PARTITION BY camera ORDER BY bool_or(is_published) DESC, max(last_time) DESC NULLS LAST
        ) = 1 AS is_current
    FROM (FROM published UNION ALL BY NAME FROM replaced)
    WHERE id <> '' GROUP BY camera, id"""
"""A query for the days on which each camera's weights are or were published. Year 1 is undated."""

WEIGHTS_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("camera", "id", "file", "model", "origin", "fitted_on"), pa.string()),
        **dict.fromkeys(("first_day", "last_day"), pa.date32()),
        "published_days": pa.int64(),
        "is_current": pa.bool_(),
    }
)


def build_weights_table(store: Store, usage: pa.Table) -> pa.Table:
    """Return a row for each row of `usage`, and for each set that a camera calibrated itself.

    `usage` is the result of `WEIGHTS_USAGE_SQL`.
    """
    automatic_keys = [
        (camera, weights_id)
        for camera in store.list_cameras("cameras")
        if (record := read_camera_record_file(store, camera))
        for view in record.calibrated_views
        for weights_id in view.weights_ids
    ]
    unused_columns = {"published_days": 0, "is_current": False}
    usage_by_key = dict.fromkeys(automatic_keys, unused_columns) | {
        (row["camera"], row["id"]): row for row in usage.to_pylist()
    }
    rows = [
        {"camera": camera, "id": weights_id}
        | {"origin": "automatic" if (camera, weights_id) in automatic_keys else "file"}
        | usage_columns
        | _read_weights_columns(store, weights_id)
        for (camera, weights_id), usage_columns in usage_by_key.items()
    ]
    sort_columns = ("camera", "first_day", "last_day", "is_current", "id")
    return pa.Table.from_pylist(rows, WEIGHTS_SCHEMA).sort_by(
        [(column, "ascending") for column in sort_columns]
    )


def _read_weights_columns(store: Store, weights_id: str) -> dict[str, Any]:
    """Return the columns that come from the weights' file, or none if it is missing or corrupt."""
    try:
        weights = store.load_by_hash("weights", weights_id, Weights)
    except StoreFileError:
        return {}
    return {
        "file": store.build_url("weights", f"{weights_id}.json"),
        "model": weights.model.name,
        "fitted_on": weights.fit.summary,
    }
