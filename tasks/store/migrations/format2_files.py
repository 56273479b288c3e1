"""Upgrades of the files that store format 2 wrote."""

from typing import Any


def upgrade_calibrated_view(content: Any) -> Any:
    """Return an entry of a camera record's `own_views` without the ids of its site's shapes.

    Anchors replace them, and are derived from the views that the shapes were published with.
    """
    if isinstance(content, dict):
        return {key: value for key, value in content.items() if key != "shapes"}
    return content
