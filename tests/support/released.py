"""Snapshots of sites, with the stores and weights that released versions wrote for them."""

import shutil
from datetime import date
from pathlib import Path

RELEASED_DATE_RANGE = {"first": date(2026, 3, 1), "last": date(2026, 3, 2)}


def unpack_released_site(directory, *, store_format=1):
    """Extract the snapshot for `store_format` into `directory`, and return `directory`.

    Commit 503a54d wrote format 1, and commit c7370ba wrote format 2.
    """
    zip_path = Path(__file__).parents[1] / f"data/site-format-{store_format}.zip"
    shutil.unpack_archive(zip_path, directory)
    return directory
