"""Running commands in the test's process, without Prefect or Dask.

`store` is the store's location. The store is created if it does not exist.
"""

from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import flows
from countcore.geometry.perspective import Perspective
from countcore.geometry.shapes import Shapes
from tasks.analysis.shape_scores import ShapeGroundTruth
from tasks.commands import calibrate, evaluate
from tasks.commands import count as count_command
from tasks.commands.selection import (
    CommandSettings,
    build_footage_requests,
    select_cameras_to_count,
)
from tasks.config.camera import View
from tasks.execution.executor import Executor
from tasks.pipeline.preparation import prepare_footage
from tasks.store.store import Store

INLINE_EXECUTOR = Executor()
COMPARED_TABLES = (
    "counts",
    "summary",
    "zone_summary",
    "zone_passages",
    "crossings",
    "heat",
    "failures",
)


@contextmanager
def patch_flows_inline():
    """Make the commands in `flows` run undecorated, on `INLINE_EXECUTOR`."""

    @contextmanager
    def open_inline_run_context(selection, worker_count, scheduler_address, mode="create"):
        yield Store.open_location(selection.store_url, mode), INLINE_EXECUTOR

    with (
        mock.patch.dict(
            vars(flows), {name: flows.get_undecorated_command(name) for name in flows.FLOW_MODULES}
        ),
        mock.patch("flows.runtime.orchestration.open_run_context", open_inline_run_context),
        mock.patch("flows.runtime.orchestration.publish_artifact"),
    ):
        yield


def extract_footage(footage, store, **settings):
    """Extract SURF points and return the `ExtractedFootage`. `settings` are `CommandSettings`."""
    _, (request,) = build_footage_requests(footage, None, CommandSettings(**settings))
    return prepare_footage(Store.open_location(store, "create"), INLINE_EXECUTOR, request, "surf")


def run_calibrate(footage_label_pairs, store, model=None, shapes=None, detector="none"):
    """Return the `Weights` fitted to pairs of (footage, label file or None)."""
    footage, labels = zip(*footage_label_pairs, strict=True)
    _, requests = build_footage_requests(
        footage, None, CommandSettings(detector=detector), labels=list(filter(None, labels))
    )
    views = (View(shapes=shapes),)
    requests = [
        replace(request, camera=replace(request.camera, views=views)) for request in requests
    ]
    return calibrate.run_calibrate(
        Store.open_location(store, "create"), INLINE_EXECUTOR, requests, model
    )


def run_count(footage, weights, store, *, shapes=None, camera=None, redo=False, **settings):
    """Count `footage` and return the `RunResult`. `weights` and `shapes` are objects, not paths."""
    cameras = select_cameras_to_count(footage, camera, CommandSettings(**settings)).cameras
    cameras = [replace(config, views=(View(weights, shapes),)) for config in cameras]
    return count_command.run_count(
        Store.open_location(store, "create"), INLINE_EXECUTOR, cameras, redo=redo
    )


def count_and_read_table(footage, weights, store, *, shapes=None, table="counts", **options):
    """Call `run_count`, and return the camera's rows of `table` as a data frame.

    The table `series` has a column for each zone and line.
    """
    result = run_count(footage, weights, store, shapes=shapes or Shapes(), **options)
    paths = sorted(Path(store, table, f"camera={result.cameras[0].camera}").rglob("*.parquet"))
    return pd.concat([pq.ParquetFile(path).read().to_pandas() for path in paths], ignore_index=True)


def read_store_tables(store, names=COMPARED_TABLES):
    """Return each file of the tables `names` as an Arrow table, by its path in the local store."""
    paths = (path for name in names for path in Path(store, name).rglob("*") if path.is_file())
    return {str(path.relative_to(store)): pq.ParquetFile(path).read() for path in sorted(paths)}


def _build_labelled_request(footage, labels, shapes):
    _, (request,) = build_footage_requests(footage, None, CommandSettings(), labels=labels)
    return replace(request, camera=replace(request.camera, views=(View(shapes=shapes),)))


def run_evaluate(footage, labels, weights, store, shapes):
    """Score `weights` against the file `labels`. `weights` and `shapes` are objects, not paths."""
    request = _build_labelled_request(footage, labels, shapes)
    return evaluate.run_evaluate(
        Store.open_location(store, "create"), INLINE_EXECUTOR, [request], {"weights": weights}
    )


def extract_labelled_footage(footage, labels, store, shapes=None):
    """Extract SURF points, and return the `ExtractedFootage` with the file `labels` attached."""
    return prepare_footage(
        Store.open_location(store, "create"),
        INLINE_EXECUTOR,
        _build_labelled_request(footage, labels, shapes),
        "surf",
    )


def count_true_crossings(footage, labels, shapes, store):
    """Return a (forward, backward) row for each line, from `labels` with boxes and track ids."""
    extracted_footage = extract_labelled_footage(footage, labels, store, shapes)
    flat_perspective = Perspective(intercept=1, slope=0, image_height=1)
    true_crossings = ShapeGroundTruth(extracted_footage, flat_perspective).count_line_crossings()
    return np.array([(crossings.forward, crossings.backward) for crossings in true_crossings])
