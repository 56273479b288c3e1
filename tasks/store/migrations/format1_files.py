"""Conversions of the content of single files from store format 1. None of them opens a file."""

from typing import Any

import pyarrow as pa

from tasks.store.tables import RESTATEMENTS_SCHEMA

POINTS_SAMPLING = {"rate": 7.5, "kind": "surf", "extractor": 1}
"""The sampling of a format 1 points file, whose metadata does not record it."""


def upgrade_restatements(table: pa.Table) -> pa.Table | None:
    """Return a format 1 `restatements` table in the current schema, or None if it has that."""
    if "cause" in table.column_names:
        return None
    rows = [row | {"cause": "recount"} for row in table.to_pylist()]
    return pa.Table.from_pylist(rows, RESTATEMENTS_SCHEMA)


def upgrade_camera_record(fields: Any) -> Any:
    """Return the parsed `camera.json`, with a calibrated view for each id in `own_weights`."""
    if isinstance(fields, dict) and "own_weights" in fields:
        fields = dict(fields)
        fields["own_views"] = [
            {"weights": [weights_id]} for weights_id in fields.pop("own_weights") or []
        ]
    return fields
