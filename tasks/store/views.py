"""Content-addressed views (`views/`) and weights (`weights/`), which turn points into counts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
from pydantic import Field

from countcore.frozen_model import FrozenModel
from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from tasks.store.store import Store, StoreFileError

ViewIds = list[tuple[int, str]]
"""Pairs of a start in microseconds and a view id, in order. The first view has no lower bound."""


class StoredView(FrozenModel):
    """A file in `views/`: the id of a set of weights, and the shapes that are used with it."""

    weights_id: str = Field(alias="weights")
    shapes: Shapes


def build_stored_view(weights: Weights, shapes: Shapes) -> StoredView:
    """Return the view of `weights` with `shapes`, less their heights, which only fitting uses."""
    return StoredView(weights_id=weights.id, shapes=shapes.replace(heights=[]))


def save_view(store: Store, weights: Weights, shapes: Shapes) -> str:
    """Save `weights` and their view with `shapes` unless they are stored. Return the view's id."""
    store.save_by_hash("weights", weights)
    return store.save_by_hash("views", build_stored_view(weights, shapes))


def read_view(store: Store, view_id: str) -> tuple[Weights, Shapes]:
    """Return the weights and shapes of `view_id`. Raise StoreFileError if either is unreadable."""
    view = store.load_by_hash("views", view_id, StoredView)
    return store.load_by_hash("weights", view.weights_id, Weights), view.shapes


read_view_cached = lru_cache(maxsize=128)(read_view)


@lru_cache(maxsize=1024)
def read_weights_id(store: Store, view_id: str) -> str:
    """Return the id of the weights of `view_id`, without loading the weights."""
    return store.load_by_hash("views", view_id, StoredView).weights_id


def select_unreliable_weights(store: Store, weights_ids: Iterable[str]) -> list[str]:
    """Return those of `weights_ids` whose counts are not to be trusted. Skip unreadable ones."""
    unreliable_ids = []
    for weights_id in weights_ids:
        with suppress(StoreFileError):
            if read_distrust_reason(store, weights_id):
                unreliable_ids.append(weights_id)
    return unreliable_ids


@lru_cache(maxsize=4096)
def read_distrust_reason(store: Store, weights_id: str) -> str:
    """Return the `distrust_reason` of stored weights. Raise StoreFileError if unreadable."""
    return store.load_by_hash("weights", weights_id, Weights).fit.distrust_reason


def select_active_views(views: ViewIds, start_us: int, end_us: int) -> ViewIds:
    """Return the `views` that apply from `start_us` to `end_us`, with the first start set to 0."""
    first_view_id = [views[0], *(view for view in views if view[0] <= start_us)][-1][1]
    return [(0, first_view_id), *(view for view in views[1:] if start_us < view[0] < end_us)]


def group_frames_by_view(
    store: Store, views: ViewIds, frames: pa.Table
) -> Iterator[tuple[pa.Table, Weights, Shapes]]:
    """Yield, for each of `views`, the `frames` that it applies to (if any), weights and shapes."""
    view_indices = np.searchsorted(
        [since_us for since_us, _ in views[1:]], frames["clock"].to_numpy(), "right"
    )
    for view_index, (_, view_id) in enumerate(views):
        yield (
            frames.filter(view_indices == view_index) if views[1:] else frames,
            *read_view_cached(store, view_id),
        )
