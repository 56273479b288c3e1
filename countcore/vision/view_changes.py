"""Detection of persistent changes of a camera's view, from background thumbnails."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby

from countcore.vision import thumbnail
from countcore.vision.frame_quality import Quality

# A view is persistent if it lasts this many seconds, or this fraction of the total duration, and
# the camera does not return to an earlier view.
_MIN_PERSISTENT_SECONDS = 60
_MIN_PERSISTENT_FRACTION = 0.2
_ALWAYS_PERSISTENT_SECONDS = 3600  # a view that lasts this long is persistent despite a return
_MAX_NEW_VIEW_COUNT = 64  # a camera that keeps moving would yield views without limit


def assign_view_indices(
    timed_thumbnails: Sequence[tuple[bytes, float]], known_views: Sequence[Sequence[bytes]]
) -> list[int | None]:
    """Return the view index of each (PNG, duration in seconds) pair, given in time order.

    `known_views` holds the thumbnails of each existing view; a view with none matches anything. New
    persistent views take the following indices, in order of appearance. None marks a transient view
    or an empty or unmatched featureless thumbnail. Without known views, there is always a view 0.
    """
    views = [list(view_pngs) for view_pngs in known_views]

    @cache
    def find_or_add_view(png: bytes) -> int | None:
        if not png:
            return None
        for view_index, view_pngs in enumerate(views):
            if not view_pngs or any(
                thumbnail.compare_thumbnails(view_png, png) == Quality.OK for view_png in view_pngs
            ):
                return view_index
        if thumbnail.is_featureless(png) or len(views) >= len(known_views) + _MAX_NEW_VIEW_COUNT:
            return None
        views.append([png])
        return len(views) - 1

    view_indices = [find_or_add_view(png) for png, _ in timed_thumbnails]
    timed_views = [
        (view_index, seconds)
        for view_index, (_, seconds) in zip(view_indices, timed_thumbnails, strict=True)
        if view_index is not None
    ]
    runs = [
        (view_index, sum(seconds for _, seconds in run))
        for view_index, run in groupby(timed_views, key=lambda pair: pair[0])
    ]
    seconds_by_view = {
        view_index: sum(seconds for run_view, seconds in runs if run_view == view_index)
        for view_index, _ in runs
    }
    if not seconds_by_view:
        return [None if known_views else 0] * len(timed_thumbnails)
    persistent_views = set()
    min_seconds = min(
        _MIN_PERSISTENT_SECONDS, _MIN_PERSISTENT_FRACTION * sum(seconds_by_view.values())
    )
    run_views = [view_index for view_index, _ in runs]
    for run_index, (view_index, seconds) in enumerate(runs):
        earlier_views = {*range(len(known_views)), *run_views[:run_index]} - {view_index}
        if seconds >= _ALWAYS_PERSISTENT_SECONDS or (
            seconds >= min_seconds and earlier_views.isdisjoint(run_views[run_index:])
        ):
            persistent_views.add(view_index)
    if not known_views:
        persistent_views.add(max(seconds_by_view, key=lambda index: seconds_by_view[index]))
    retained_views = [
        *range(len(known_views)),
        *sorted(index for index in persistent_views if index >= len(known_views)),
    ]
    return [
        retained_views.index(view_index) if view_index in retained_views else None
        for view_index in view_indices
    ]
