"""The pipeline for one camera and a set of days, from its footage to its published tables.

    footage - scan -> recordings - plan -> chunks - `stages` -> frame counts - publish -> tables

Each stage takes values and returns values, and none sends work back to an earlier stage.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from tasks.config.camera import Camera
from tasks.execution.executor import Executor
from tasks.footage.recording import Recording
from tasks.pipeline import ownership
from tasks.pipeline.discovery.scan import FootageScan, scan_footage
from tasks.pipeline.extraction.chunks import find_stored_chunk
from tasks.pipeline.notes import report_already_counted, report_skipped_restatements
from tasks.pipeline.planning import CountRequest, DayPlan, plan_day
from tasks.pipeline.publishing.edits import build_day_edits
from tasks.pipeline.publishing.gap_imputation import impute_gaps, report_motion_triggered_footage
from tasks.pipeline.publishing.moves import get_days_before_move, publish_moves
from tasks.pipeline.publishing.stage import EditPublisher, publish_edits
from tasks.pipeline.recovery.intermediates import restore_intermediates
from tasks.pipeline.result import StageResult
from tasks.pipeline.shape_anchoring import anchor_shapes
from tasks.pipeline.stages import Workload, run_stages
from tasks.pipeline.view_resolution import ViewResolver, check_weights_aspect_ratio
from tasks.store.catalog import get_first_recording_day, read_catalog, update_catalog
from tasks.store.manifest import Manifest
from tasks.store.manifest_loading import load_manifests
from tasks.store.store import CameraStore
from tasks.timestamps import UNDATED, DateRange, expand_days


def count_footage(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    request: CountRequest,
    period: DateRange | None = None,
    conflicting_camera_names: Sequence[str] = (),
) -> tuple[FootageScan, StageResult]:
    """Count and publish `camera`'s footage in `period`, or all of it if `period` is None.

    Recordings counted under one of `conflicting_camera_names` are skipped. The caller must hold the
    camera's lease. Return the footage scan and the combined result of all stages.
    """
    should_retime = bool(request.restatement_cause or request.redo)
    scan = executor.run_stage(scan_footage, store, camera, period, retime=should_retime)
    days_before_moves = {day for match in scan.moves for day in get_days_before_move(store, match)}
    ownership.reject_site_managed_days(
        camera,
        (scan.manifests[day] for day in {*scan.days, *days_before_moves} if day in scan.manifests),
    )
    if request.restatement_cause:
        check_weights_aspect_ratio(camera.views[-1].weights, scan.recordings)
    recordings, result = ownership.exclude_conflicting_recordings(
        store, conflicting_camera_names, scan
    )

    manifest_by_day = scan.manifests
    if scan.moves:
        result += executor.run_stage(publish_moves, store, scan.moves)
        manifest_by_day = load_manifests(store, scan.days)
    update_catalog(store, scan.uncatalogued_recordings, scan.stale_catalog_keys)
    first_day = get_first_recording_day(store)
    manifests = [
        manifest_by_day[day]
        for day in scan.days
        if day == UNDATED or day >= first_day or manifest_by_day[day].revision
    ]
    if not request.redo:
        result += report_already_counted(scan, manifests)

    camera = anchor_shapes(store, executor, camera, scan)
    plans, restore_result = _restore_and_plan_days(
        store, executor, camera, request, manifests, recordings
    )
    count_result = _execute_plans(store, executor, camera, request, plans, recordings)
    if camera.recording_mode == "motion" and scan.is_complete:
        count_result += impute_gaps(
            store, executor, camera, [manifest.day for manifest in manifests], scan
        )
    elif count_result.published_days:
        count_result += report_motion_triggered_footage(camera, recordings)
    return scan, scan.result + result + restore_result + count_result


def recount_days(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    days: Sequence[date],
    publisher: EditPublisher = publish_edits,
) -> StageResult:
    """Publish `days` again from stored points, with the views and recording mode of `camera`.

    A recording is opened only to anchor a new shape. Only `publisher` needs the camera's lease: a
    preview replaces it, and holds none.
    """
    manifests = [manifest for manifest in load_manifests(store, days).values() if manifest.segments]
    ownership.reject_site_managed_days(camera, manifests)
    for snapshot in (snapshot for manifest in manifests for snapshot in manifest.recordings[-1:]):
        check_weights_aspect_ratio(camera.get_view_at(snapshot.start or 0).weights, [snapshot])

    # A site's rate applies to new footage only.
    camera = replace(anchor_shapes(store, executor, camera), rate=None, detector=None)
    point_kinds = {
        segment.points_file.kind
        for manifest in manifests
        for segment in manifest.segments
        if segment.points_file
    }
    # Weights for another point kind need stored points of that kind, which the catalog locates.
    recordings = read_catalog(store, expand_days(days)) if point_kinds - {camera.point_kind} else []
    request = CountRequest("recount")
    plans, result = _restore_and_plan_days(
        store, executor, camera, request, manifests, recordings, can_decode=False
    )
    plans = [_limit_to_stored_chunks(store, plan) for plan in plans]
    result += _execute_plans(store, executor, camera, request, plans, recordings, publisher)
    if camera.recording_mode:
        result += impute_gaps(store, executor, camera, days, publisher=publisher)
    return result


def _restore_and_plan_days(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    request: CountRequest,
    manifests: Sequence[Manifest],
    recordings: Sequence[Recording],
    *,
    can_decode: bool = True,
) -> tuple[list[DayPlan], StageResult]:
    """Rebuild the lost intermediates of `manifests`, plan each day, and save the plans' views.

    Return the plans and the result of the rebuilding, which reads footage only if `can_decode`.
    """
    view_resolver = ViewResolver(store, camera)
    view_resolver.save_views()  # The rebuilding may need a configured view whose file was lost.
    stored_keys, result = restore_intermediates(
        store, executor, manifests, recordings if can_decode else []
    )
    plans = [
        plan_day(manifest, recordings, camera, request, view_resolver, stored_keys)
        for manifest in manifests
    ]
    view_resolver.save_views()
    return plans, result


def _limit_to_stored_chunks(store: CameraStore, plan: DayPlan) -> DayPlan:
    """Return `plan` with only the chunks whose points are stored, and with no new footage."""
    points_files = store.list_files("points", plan.manifest.day) if plan.chunks else {}
    stored_chunks = [
        stored_chunk
        for chunk in plan.chunks
        if (stored_chunk := find_stored_chunk(chunk, points_files))
    ]
    return replace(plan, chunks=stored_chunks, should_add_footage=False)


def _execute_plans(
    store: CameraStore,
    executor: Executor,
    camera: Camera,
    request: CountRequest,
    plans: Sequence[DayPlan],
    recordings: Sequence[Recording],
    publisher: EditPublisher = publish_edits,
) -> StageResult:
    """Run the stages that `plans` require, and publish the days that change.

    Recordings that fail during extraction are marked as failed in the catalog.
    """
    workload = Workload(
        camera=camera,
        recordings=recordings,
        chunks=[chunk for plan in plans for chunk in plan.chunks],
        select_segments=lambda extracted_segments: [
            segment for plan in plans for segment in plan.select_segments(extracted_segments)
        ],
        segments_to_detect=[segment for plan in plans for segment in plan.segments_to_repredict],
    )
    outputs = run_stages(store, executor, workload)
    update_catalog(store, outputs.extraction.failed_recordings)

    segments = outputs.predicted_segments
    edits = build_day_edits(store, camera, request, plans, segments, outputs.recordings)
    publish_result = executor.run_stage(publisher, store, edits) if edits else StageResult()
    return (
        outputs.calibration_result
        + publish_result
        + report_skipped_restatements(plans, segments)
        + StageResult(frame_count=outputs.extraction.frame_count)
    )
