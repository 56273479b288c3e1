"""Renaming a line or a zone in a camera's published days. No count changes."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from countcore.counting.crossing_rates import (
    BACKWARD_PREFIX,
    ENTERED_PREFIX,
    FORWARD_PREFIX,
    LEFT_PREFIX,
)
from countcore.counting.frame_counts import ZONE_PREFIX
from countcore.errors import InputError
from countcore.geometry.shape_renames import ShapeRenames
from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.formatting import format_days
from tasks.pipeline.publishing.commit import commit_days, generate_commit_id, prepare_day_commit
from tasks.pipeline.publishing.stage import load_or_rebuild_day
from tasks.pipeline.result import StageResult
from tasks.store.cameras import load_camera_record, update_camera_record
from tasks.store.intermediates import get_frame_counts_url
from tasks.store.manifest import Segment
from tasks.store.manifest_loading import list_published_days
from tasks.store.series import PublishedDay
from tasks.store.sites.configured_shapes import find_pending_renames
from tasks.store.store import CameraStore, StoreFileError, read_table_or_none
from tasks.store.views import read_view_cached, save_view


def publish_pending_renames(store: CameraStore, executor: Executor, camera: Camera) -> StageResult:
    """Carry the history of each line and zone that the site file of `camera` has renamed.

    A name that another view of the site file still uses stays in the published days.
    """
    if camera.owner is None:
        return StageResult()
    renames = find_pending_renames(store, load_camera_record(store), camera)
    if not renames:
        return StageResult()
    all_shapes = [view.shapes for view in camera.views if view.shapes]
    complete_renames = renames.exclude_names_in_use(all_shapes)
    notes = []
    if complete_renames:
        days, conflicting_days = _find_affected_days(store, executor, complete_renames)
        _publish_renames(store, executor, complete_renames, days)
        description = _describe_renames(complete_renames)
        if days:
            notes.append(f"renamed {description} in the counts of {format_days(days)}")
        if conflicting_days:
            notes.append(
                f"did not rename {description} on {format_days(conflicting_days)}, where the new "
                "name has counts of its own: `peoplecount recount` replaces those"
            )
    _record_renames(store, renames)
    return StageResult(notes=notes)


def publish_renames(store: CameraStore, executor: Executor, renames: ShapeRenames) -> None:
    """Apply `renames` to every published day, in one commit, and to the camera's record.

    Raise InputError if an old name and its new name were counted at the same time.
    """
    days, conflicting_days = _find_affected_days(store, executor, renames)
    if conflicting_days:
        raise InputError(
            f"cannot rename {_describe_renames(renames)}: both were counted on "
            f"{format_days(conflicting_days)}. Choose another name."
        )
    _record_renames(store, renames)  # This is first, so that a place never loses its entrance.
    _publish_renames(store, executor, renames, days)


def rename_day_shapes(store: CameraStore, day: PublishedDay, renames: ShapeRenames) -> PublishedDay:
    """Return `day` with `renames` applied, and save its renamed views and frame counts."""
    uptime = day.manifest.assumed_uptime
    manifest = day.manifest.replace(
        segments=[_rename_segment(store, segment, renames) for segment in day.manifest.segments],
        assumed_uptime=uptime.replace(
            lines=list(dict.fromkeys(renames.lines.get(name, name) for name in uptime.lines)),
            zones=list(dict.fromkeys(renames.zones.get(name, name) for name in uptime.zones)),
        ),
    )
    return PublishedDay.from_segments(
        manifest, [_rename_columns(day.frames, renames)], list(day.heat)
    )


def _find_affected_days(
    store: CameraStore, executor: Executor, renames: ShapeRenames
) -> tuple[list[date], list[date]]:
    """Return the days that can be renamed, and those in which a frame has both names."""
    days = list_published_days(store)
    calls = [(store, day, renames) for day in days]
    states = executor.map_calls(_inspect_day, calls, label="Reading counts")
    return (
        [
            day
            for day, (is_affected, has_conflict) in zip(days, states, strict=True)
            if is_affected and not has_conflict
        ],
        [day for day, (_, has_conflict) in zip(days, states, strict=True) if has_conflict],
    )


def _inspect_day(store: CameraStore, day: date, renames: ShapeRenames) -> tuple[bool, bool]:
    """Return whether `day` has an old name, and whether a frame has its new name as well."""
    published_day, _ = load_or_rebuild_day(store, day)
    frames, uptime = published_day.frames, published_day.manifest.assumed_uptime
    column_renames = _get_column_renames(frames, renames)
    has_conflict = any(
        pc.any(pc.and_(frames[old].is_valid(), frames[new].is_valid())).as_py()
        for old, new in column_renames.items()
        if new in frames.column_names
    )
    is_assumed = renames.lines.keys() & uptime.lines or renames.zones.keys() & uptime.zones
    return bool(column_renames or is_assumed), has_conflict


def _publish_renames(
    store: CameraStore, executor: Executor, renames: ShapeRenames, days: Sequence[date]
) -> None:
    commit_id = generate_commit_id()
    calls = [(store, day, renames, commit_id) for day in days]
    executor.map_calls(_prepare_day, calls, label="Publishing counts")
    commit_days(store, executor, commit_id, days)


def _prepare_day(store: CameraStore, day: date, renames: ShapeRenames, commit_id: str) -> None:
    published_day, _ = load_or_rebuild_day(store, day)
    prepare_day_commit(store, rename_day_shapes(store, published_day, renames), commit_id)


def _record_renames(store: CameraStore, renames: ShapeRenames) -> None:
    """Apply `renames` to the shapes in the camera's record, and add them to its former names."""
    record = load_camera_record(store)
    update_camera_record(
        store,
        former_names=record.former_names.compose(renames),
        calibrated_views=[
            view.replace(last_shapes=view.last_shapes and renames.apply(view.last_shapes))
            for view in record.calibrated_views
        ],
    )


def _rename_segment(store: CameraStore, segment: Segment, renames: ShapeRenames) -> Segment:
    """Return `segment` with renamed views, so that a repair gives the new names too."""
    renamed_segment = segment
    with suppress(StoreFileError):
        views = []
        for since_us, view_id in segment.views:
            weights, shapes = read_view_cached(store.root, view_id)
            renamed_weights = weights.with_renamed_lines(renames.lines)
            views.append((since_us, save_view(store.root, renamed_weights, renames.apply(shapes))))
        renamed_segment = segment.replace_fields(views=views)
    if renamed_segment != segment and (
        (frame_counts := read_table_or_none(get_frame_counts_url(store, segment))) is not None
    ):
        store.root.write_table(
            get_frame_counts_url(store, renamed_segment), _rename_columns(frame_counts, renames)
        )
    return renamed_segment


def _rename_columns(frames: pa.Table, renames: ShapeRenames) -> pa.Table:
    """Return `frames` with its line and zone columns renamed, or merged into existing ones."""
    metadata = frames.schema.metadata
    for old, new in _get_column_renames(frames, renames).items():
        names = [name for name in (new, old) if name in frames.column_names]
        values = pc.coalesce(*(frames[name] for name in names))
        frames = frames.drop_columns(names).append_column(new, values)
    return frames.replace_schema_metadata(metadata)


def _get_column_renames(frames: pa.Table, renames: ShapeRenames) -> dict[str, str]:
    """Return the new name of each column of `frames` that `renames` affect."""
    return {
        prefix + old: prefix + new
        for prefixes, names in (
            ((FORWARD_PREFIX, BACKWARD_PREFIX), renames.lines),
            ((ZONE_PREFIX, ENTERED_PREFIX, LEFT_PREFIX), renames.zones),
        )
        for prefix in prefixes
        for old, new in names.items()
        if prefix + old in frames.column_names
    }


def _describe_renames(renames: ShapeRenames) -> str:
    return ", ".join(
        f"{kind} {old} to {new}"
        for kind, names in (("line", renames.lines), ("zone", renames.zones))
        for old, new in names.items()
    )
