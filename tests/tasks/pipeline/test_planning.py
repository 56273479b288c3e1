"""Planning a day from a manifest and recordings' metadata, with no video."""

from dataclasses import replace
from datetime import date
from zoneinfo import ZoneInfo

import pytest

from countcore.counting.time_series import PUBLISHER_VERSION
from countcore.geometry.shapes import Shapes
from countcore.time_units import MINUTE_US
from tasks.config.camera import Camera, View
from tasks.pipeline.planning import CountRequest, plan_day
from tasks.pipeline.prediction import assign_views
from tasks.pipeline.view_resolution import ViewResolver
from tasks.store.manifest import Manifest, Segment
from tasks.store.store import CameraStore, Store
from tests.support.inputs.recording_metadata import NOON_US, build_recording

DAY = date(2026, 3, 1)
EMPTY_MANIFEST = Manifest(day=DAY, timezone="UTC")
RECORDING = build_recording("noon.mp4")
DOOR_SHAPES = Shapes(lines={"door": ((10, 0), (10, 400))})
NO_REQUEST = CountRequest()
RECOUNT = CountRequest("recount")
REDO = CountRequest(redo=True)


@pytest.fixture
def camera(weights):
    return Camera(name="gate", views=(View(weights, Shapes()),))


@pytest.fixture
def store(tmp_path):
    return CameraStore(Store(str(tmp_path)), "gate", ZoneInfo("UTC"))


@pytest.fixture
def planner(store, camera):
    """`plan_day` with defaults. Unless `has_points` is false, all published points are stored."""

    def build_plan(manifest, recordings, request=NO_REQUEST, *, has_points=True, **camera_fields):
        planned_camera = replace(camera, **camera_fields)
        stored_keys = {segment.points_file.key for segment in manifest.segments if has_points}
        view_resolver = ViewResolver(store, planned_camera)
        return plan_day(manifest, recordings, planned_camera, request, view_resolver, stored_keys)

    return build_plan


@pytest.fixture
def manifest(planner, store, camera):
    """Return the manifest of a day on which RECORDING is published."""
    (segment,) = build_extracted_segments(planner(EMPTY_MANIFEST, [RECORDING]))
    segment = assign_views(segment, ViewResolver(store, camera).configured_view_ids)
    segment = segment.replace(publisher_version=PUBLISHER_VERSION)
    return EMPTY_MANIFEST.replace(revision=1, segments=[segment])


def build_extracted_segments(plan):
    """Return the segments that extracting the chunks of `plan` would give."""
    return [
        Segment(day=DAY, intervals=chunk.intervals, points_file=chunk.points_file)
        for chunk in plan.chunks
    ]


def count_work(plan):
    """Return how many chunks `plan` extracts, and how many segments it replaces and repredicts."""
    return len(plan.chunks), len(plan.segments_to_reextract), len(plan.segments_to_repredict)


def test_new_footage_is_split_at_five_minute_boundaries(planner):
    recording = build_recording("a.mp4", start_us=NOON_US + 4 * MINUTE_US, duration_seconds=120)
    chunks = planner(EMPTY_MANIFEST, [recording]).chunks
    assert [chunk.start for chunk in chunks] == [NOON_US, NOON_US + 5 * MINUTE_US]


def test_failed_recording_is_not_planned(planner):
    failed = replace(RECORDING, failure_message="it is empty")
    assert count_work(planner(EMPTY_MANIFEST, [failed])) == (0, 0, 0)


def test_new_settings_change_nothing_published_without_a_request(planner, manifest, weights):
    plan = planner(manifest, [RECORDING], views=(View(weights, DOOR_SHAPES),), rate=2)
    assert count_work(plan) == (0, 0, 0)


def test_late_recording_adds_only_its_own_intervals(planner, manifest):
    late = build_recording("late.mp4", content="b", start_us=NOON_US + 2 * MINUTE_US)
    plan = planner(manifest, [RECORDING, late])
    (segment,) = plan.select_segments(build_extracted_segments(plan))
    assert count_work(plan) == (1, 0, 0)
    assert [interval.source for interval in segment.intervals] == ["late.mp4"]


def test_recount_with_same_settings_plans_nothing(planner, manifest):
    assert count_work(planner(manifest, [], RECOUNT)) == (0, 0, 0)


def test_recount_with_new_shapes_repredicts_and_writes_no_file(
    planner, manifest, weights, tmp_path
):
    plan = planner(manifest, [], RECOUNT, views=(View(weights, DOOR_SHAPES),))
    assert count_work(plan) == (0, 0, 1)
    assert plan.segments_to_repredict[0].views != manifest.segments[0].views
    assert list(tmp_path.iterdir()) == []


def test_restatement_at_another_rate_extracts_again(planner, manifest):
    plan = planner(manifest, [RECORDING], CountRequest("count"), rate=2)
    assert count_work(plan) == (1, 1, 0)
    assert plan.chunks[0].points_file.rate == 2


@pytest.mark.parametrize(("has_points", "expected"), [(True, (0, 0, 1)), (False, (1, 1, 0))])
def test_redo_extracts_again_only_where_points_are_missing(planner, manifest, has_points, expected):
    assert count_work(planner(manifest, [RECORDING], REDO, has_points=has_points)) == expected


def test_redo_extracts_again_when_a_neighbouring_recording_is_new(planner, manifest):
    earlier = build_recording("earlier.mp4", content="b", start_us=NOON_US - MINUTE_US)
    assert count_work(planner(manifest, [earlier, RECORDING], REDO)) == (2, 1, 0)


def test_redo_extracts_a_segment_whose_points_file_is_unknown(planner, manifest):
    manifest = manifest.replace(segments=[manifest.segments[0].replace(points_file=None)])
    assert count_work(planner(manifest, [RECORDING], REDO, has_points=False)) == (1, 1, 0)
