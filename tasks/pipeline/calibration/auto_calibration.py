"""The calibration stage: find views for new footage whose weights or shapes are not configured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from countcore.geometry.shapes import Shapes
from countcore.models.weights import Weights
from countcore.vision.view_changes import assign_view_indices
from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.footage.recording import Recording
from tasks.pipeline.background_intervals import (
    BackgroundInterval,
    find_background_intervals,
    restrict_footage_to_intervals,
)
from tasks.pipeline.calibration import auto_weights
from tasks.pipeline.calibration.quality import describe_calibration_quality
from tasks.pipeline.calibration.training import attach_detection_batches
from tasks.pipeline.calibration.view_messages import describe_view_changes
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.pipeline.prediction import assign_views
from tasks.pipeline.result import StageResult
from tasks.pipeline.shape_placement import Placement, bind_anchors, place_shapes, shows_same_view
from tasks.store.camera_weights import (
    find_last_published_view,
    iter_published_views,
    load_calibrated_views,
)
from tasks.store.cameras import CalibratedView, update_camera_record
from tasks.store.manifest import DetectionBatch, Segment, collect_intervals
from tasks.store.store import CameraStore
from tasks.store.views import save_view

_REUSED_SHAPES_NOTE = "reused the shapes that this camera was last counted with"


@dataclass
class _CameraPose:
    """A position and orientation of the camera, with the weights and shapes that belong to it."""

    weights: Weights | None = None
    """The current weights, or None until a new pose is calibrated."""
    calibration_history: list[str] = field(default_factory=list)
    """The ids of the pose's automatic weights, oldest first. Empty if the user supplied them."""
    last_shapes: Shapes = field(default_factory=Shapes)
    """The shapes that the pose was last counted with. Without a site, only the latest has them."""
    start_us: int | None = None
    """When the camera changed to the pose, or None for its first pose."""
    first_thumbnail: bytes = b""

    @property
    def thumbnails(self) -> list[bytes]:
        """The thumbnails of `weights`, or the first that was seen until there are weights."""
        return self.weights.thumbnails if self.weights else [self.first_thumbnail]


def calibrate_views(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    segments: Sequence[Segment],
    recordings: Sequence[Recording],
) -> tuple[list[Segment], StageResult]:
    """Calibrate the views in `segments`. Return those with views and batches, and the messages.

    Weights and shapes that `camera` does not configure are those last used for the same camera
    pose, retrained if due. A new pose is calibrated, which may run the detector. Weights and views
    are saved, and the camera record is updated if `store` holds the lease.
    """
    sources = {interval.source for interval in collect_intervals(segments)}
    footage = ExtractedFootage.from_recordings(
        camera.name,
        store,
        (recording for recording in recordings if recording.source in sources),
        segments,
        Shapes(),
    )
    intervals = find_background_intervals(
        executor, footage, [view.since_us for view in camera.views[1:]]
    )
    poses = _load_known_poses(store, camera, segments)
    if camera.views[0].shapes is None and camera.views[0].weights:
        return _assign_views_with_last_shapes(executor, camera, footage, intervals, poses)

    unconfigured_intervals = [
        interval for interval in intervals if not camera.get_view_at(interval.start).weights
    ]
    known_thumbnails = [pose.weights.thumbnails for pose in poses if pose.weights]
    pose_indices = executor.run_call(
        assign_view_indices,
        [(interval.thumbnail, interval.usable_seconds) for interval in unconfigured_intervals],
        known_thumbnails,
        label="Comparing views",
    )
    used_pose_indices = sorted({index for index in pose_indices if index is not None})
    poses += [_CameraPose() for index in used_pose_indices if index >= len(known_thumbnails)]
    pose_by_interval = {}
    pose_index = next((index for index in pose_indices if index is not None), 0)
    for interval, matched_index in zip(unconfigured_intervals, pose_indices, strict=True):
        # A transient view keeps the previous pose's weights, under which its frames are flagged.
        pose_index = pose_index if matched_index is None else matched_index
        pose = pose_by_interval[interval] = poses[pose_index]
        if matched_index is not None and not pose.weights and not pose.first_thumbnail:
            pose.first_thumbnail = interval.thumbnail
            pose.start_us = interval.start if pose_index else None

    notes: list[str] = []
    batches: list[DetectionBatch] = []
    for pose_index in used_pose_indices:
        pose_intervals = [
            interval
            for interval, index in zip(unconfigured_intervals, pose_indices, strict=True)
            if index == pose_index
        ]
        pose_footage = replace(
            restrict_footage_to_intervals(footage, pose_intervals),
            shapes=_resolve_pose_shapes(camera, pose_intervals[0], pose_by_interval).shapes,
            available_recordings=recordings,
        )
        pose_notes, pose_batches = _update_pose_weights(
            executor, camera, pose_footage, poses[pose_index]
        )
        notes, batches = [*notes, *pose_notes], [*batches, *pose_batches]

    segments_with_views, placements = _assign_interval_views(
        camera, footage, intervals, pose_by_interval
    )
    if store.lease:
        _record_poses(store, camera, poses, pose_by_interval, placements)
    warnings = describe_view_changes(
        footage,
        {interval: placements[interval] for interval in unconfigured_intervals},
        # A change is reported by each run that counts its start, so a killed run loses no warning.
        [pose.start_us for pose in poses if pose.start_us is not None],
    )
    result = StageResult(notes=notes, warnings=warnings)
    return attach_detection_batches(segments_with_views, batches), result


def _assign_interval_views(
    camera: Camera,
    footage: ExtractedFootage,
    intervals: Sequence[BackgroundInterval],
    pose_by_interval: Mapping[BackgroundInterval, _CameraPose],
) -> tuple[list[Segment], dict[BackgroundInterval, Placement]]:
    """Save the view of each of `intervals`. Return the segments with views, and their shapes.

    An interval without an entry in `pose_by_interval` has configured weights.
    """
    views_by_key: dict[tuple[int, int], tuple[str, Placement]] = {}
    view_ids, placements = {}, {}
    for interval in intervals:
        configured_view, pose = camera.get_view_at(interval.start), pose_by_interval.get(interval)
        key = configured_view.since_us, id(pose)
        if key not in views_by_key:
            weights = pose.weights if pose else configured_view.weights
            assert weights
            placement = (
                _resolve_pose_shapes(camera, interval, pose_by_interval)
                if pose
                else place_shapes(configured_view, weights.thumbnails)
            )
            views_by_key[key] = save_view(footage.store.root, weights, placement.shapes), placement
        view_ids[interval], placements[interval] = views_by_key[key]

    segments = []
    for segment_index, segment_intervals in groupby(
        intervals, lambda interval: interval.segment_index
    ):
        views = [
            (next(view_intervals).start, view_id)
            for view_id, view_intervals in groupby(segment_intervals, view_ids.__getitem__)
        ]
        segments.append(assign_views(footage.segments[segment_index], views))
    return segments, placements


def _record_poses(
    store: CameraStore,
    camera: Camera,
    poses: Sequence[_CameraPose],
    pose_by_interval: Mapping[BackgroundInterval, _CameraPose],
    placements: Mapping[BackgroundInterval, Placement],
) -> None:
    """Write the calibrated `poses` to the camera's record, each with a site's latest shapes."""
    for interval, pose in pose_by_interval.items():
        pose.last_shapes = placements[interval].shapes
    calibrated_views = [
        CalibratedView(
            weights_ids=pose.calibration_history,
            start_us=pose.start_us,
            last_shapes=pose.last_shapes if camera.owner else Shapes(),
        )
        for pose in poses
        if pose.calibration_history
    ]
    update_camera_record(store, calibrated_views=calibrated_views)


def _load_known_poses(
    store: CameraStore, camera: Camera, segments: Sequence[Segment]
) -> list[_CameraPose]:
    """Return the poses in the camera record whose weights are readable.

    Without a site file, the last published view sets `last_shapes` of its pose, and is prepended as
    a pose if it matches none. Unless weights are configured, poses whose weights are incompatible
    with the points of `segments` are omitted.
    """
    poses = [
        _CameraPose(
            weights, list(view.weights_ids), _load_last_shapes(store, camera, view), view.start_us
        )
        for view, weights in load_calibrated_views(store)
    ]
    if camera.owner is None and (last_view := find_last_published_view(store)):
        weights, shapes = last_view
        last_pose = next((pose for pose in poses if weights.id in pose.calibration_history), None)
        if last_pose is None:
            poses.insert(0, last_pose := _CameraPose(weights))
        last_pose.last_shapes = _with_published_size(store, shapes)
    points_files = [segment.points_file for segment in segments if segment.points_file]

    def is_compatible(weights: Weights | None) -> bool:
        assert weights
        return all(
            weights.is_valid_for_extractor(points_file.extractor)
            and weights.extraction.kind == points_file.kind
            for points_file in points_files
        )

    return [pose for pose in poses if camera.views[0].weights or is_compatible(pose.weights)]


def _assign_views_with_last_shapes(
    executor: Executor,
    camera: Camera,
    footage: ExtractedFootage,
    intervals: Sequence[BackgroundInterval],
    poses: Sequence[_CameraPose],
) -> tuple[list[Segment], StageResult]:
    """Assign `footage`'s segments one view, with the configured weights and the last used shapes.

    The shapes are reused, with a note, only if at least half of the usable time shows their pose.
    """
    shapes = Shapes()
    notes = []
    weights = camera.views[0].weights
    for pose in poses:
        if pose.weights and pose.last_shapes != Shapes():
            timed_thumbnails = [
                (interval.thumbnail, interval.usable_seconds) for interval in intervals
            ]
            view_indices = executor.run_call(
                assign_view_indices,
                timed_thumbnails,
                [pose.weights.thumbnails],
                label="Comparing views",
            )
            matching_seconds = sum(
                seconds
                for (_, seconds), view_index in zip(timed_thumbnails, view_indices, strict=True)
                if view_index == 0
            )
            if 2 * matching_seconds >= sum(seconds for _, seconds in timed_thumbnails):
                shapes, notes = pose.last_shapes, [_REUSED_SHAPES_NOTE]
    assert weights
    views = [(0, save_view(footage.store.root, weights, shapes))]
    return [assign_views(segment, views) for segment in footage.segments], StageResult(notes=notes)


def _load_last_shapes(store: CameraStore, camera: Camera, view: CalibratedView) -> Shapes:
    """Return the shapes that a site last counted `view` with, or none for another camera."""
    if camera.owner is None:
        return Shapes()
    if view.last_shapes is not None:
        return view.last_shapes
    published_shapes = (
        published.shapes.with_default_size(published.image_size)
        for published in iter_published_views(store)
        if published.weights.id in view.weights_ids
    )
    return next(published_shapes, Shapes())


def _with_published_size(store: CameraStore, shapes: Shapes) -> Shapes:
    """Return the last published `shapes` with the size of their footage, if that has a date."""
    published = next(iter_published_views(store), None) if shapes.vertex_lists else None
    return shapes.with_default_size(published.image_size) if published else shapes


def _resolve_pose_shapes(
    camera: Camera,
    interval: BackgroundInterval,
    pose_by_interval: Mapping[BackgroundInterval, _CameraPose],
) -> Placement:
    """Return the shapes for `interval`: the configured ones on its pose, or else the last used."""
    view, pose = camera.get_view_at(interval.start), pose_by_interval[interval]
    if view.shapes is None:
        return Placement(pose.last_shapes)

    def get_thumbnails_at(timestamp_us: int) -> list[bytes]:
        poses = (
            other_pose
            for other, other_pose in pose_by_interval.items()
            if other.start <= timestamp_us < other.end
            and shows_same_view(other_pose.thumbnails, [other.thumbnail])
        )
        return next(poses, _CameraPose()).thumbnails

    return place_shapes(bind_anchors(view, get_thumbnails_at), pose.thumbnails, [pose.last_shapes])


def _update_pose_weights(
    executor: Executor, camera: Camera, footage: ExtractedFootage, pose: _CameraPose
) -> tuple[list[str], list[DetectionBatch]]:
    """Calibrate, retrain or reuse the weights of `pose` for `footage`, and save them.

    `pose` is updated in place. Return the notes to report and the batches used for calibration.
    """
    old_weights = pose.weights
    batches: list[DetectionBatch] = []
    notes = (
        [_REUSED_SHAPES_NOTE]
        if camera.views[0].shapes is None and footage.shapes != Shapes()
        else []
    )
    if old_weights is None or (
        pose.calibration_history and auto_weights.needs_recalibration(old_weights, camera.detector)
    ):
        new_weights, batches = auto_weights.calibrate_new_view(
            executor,
            footage,
            camera.detector,
            old_weights.fit.inference_count if old_weights else 0,
        )
        action = "calibrated on"
    else:
        new_weights = (
            auto_weights.retrain_weights_if_due(
                executor, footage, old_weights, pose.calibration_history
            )
            if pose.calibration_history
            else old_weights
        )
        action = (
            "reused the weights from" if new_weights == old_weights else "improved its weights with"
        )
    weights_url = footage.store.root.build_url(
        "weights", f"{footage.store.root.save_by_hash('weights', new_weights)}.json"
    )
    if new_weights != old_weights or camera.owner is None:
        notes += filter(
            None,
            [
                f"{action} {new_weights.fit.summary}: {weights_url}",
                describe_calibration_quality(new_weights),
            ],
        )
    if new_weights != old_weights:
        pose.weights = new_weights
        pose.calibration_history = [*pose.calibration_history, new_weights.id]
    return notes, batches
