"""A site's shapes stay on the ground that they were drawn on, whatever happens to the camera."""

import json
from unittest import mock

import numpy as np
import pytest

import flows
from tasks.config.shape_anchors import DrawingRecord, ShapeAnchor, compute_shape_key
from tasks.footage.frame_thumbnails import iter_frame_thumbnails
from tasks.footage.index import RecordingIndex
from tests.support import fault_injection, inline
from tests.support.detector import patch_detector
from tests.support.door_site import (
    ZONE_POLYGON,
    add_door_clip,
    get_day_time,
    query_visitors,
    read_last_shapes,
    run_failing,
    write_door_site,
)
from tests.support.inputs.door_clips import HOME, NUDGED, REAIMED, encode_door_clip
from tests.support.site_fixture import write_recording

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_reports")]

ZONE_TOML = f"zones.porch = {ZONE_POLYGON}"


@pytest.fixture(autouse=True)
def fake_detector():
    with patch_detector():
        yield


def count_first_day(site):
    write_door_site(site, extra_toml=ZONE_TOML)
    add_door_clip(site, 0)
    site.run_nightly()


@pytest.fixture
def site(prepared_site_factory, fake_detector):
    return prepared_site_factory(count_first_day)


@pytest.mark.parametrize("scale", [0.5, 2])
def test_pixel_shapes_keep_their_place_when_the_resolution_changes(site, scale):
    add_door_clip(site, 1, scale=scale)
    assert site.run_nightly().warnings == []
    assert query_visitors(site) == [3, 3]
    zone_sql = "SELECT list(person_seconds ORDER BY date) FROM zone_daily WHERE person_seconds > 0"
    first_seconds, second_seconds = site.query_single_row(zone_sql)
    assert second_seconds == pytest.approx(first_seconds, rel=0.2)


def test_shapes_drawn_at_two_resolutions_each_keep_their_own(site):
    add_door_clip(site, 1, scale=0.5)
    second_line = HOME.get_door_line(0.5)
    second_line[0][1] += 5
    write_door_site(site, extra_toml=f"lines.second = {second_line}")
    site.run_nightly()
    flows.recount(site.site_file)
    crossings_sql = "SELECT list(round(forward)) FROM line_daily WHERE forward IS NOT NULL"
    assert site.query_single_row(crossings_sql) == [3] * 4


@pytest.mark.parametrize("first_command", ["nightly", "recount"])
def test_line_redrawn_after_reaiming_counts_the_new_view_and_leaves_the_old(site, first_command):
    add_door_clip(site, 1, hour=9)
    add_door_clip(site, 1, REAIMED, hour=13)
    write_door_site(site, REAIMED.get_door_line())
    getattr(flows, first_command)(site.site_file)
    site.run_nightly()
    assert query_visitors(site) == [3, 6]
    flows.recount(site.site_file)
    assert query_visitors(site) == [3, 6]


@pytest.mark.parametrize(("old_pose", "old_visitors"), [(NUDGED, 3), (REAIMED, None)])
def test_first_run_puts_the_line_on_the_newest_view(site_fixture, old_pose, old_visitors):
    write_door_site(site_fixture)
    add_door_clip(site_fixture, 0, old_pose)
    add_door_clip(site_fixture, 1)
    if old_visitors:
        site_fixture.run_nightly()
    else:
        assert "is not drawn on that footage" in run_failing(flows.nightly, site_fixture)
    assert query_visitors(site_fixture) == [old_visitors, 3]
    assert np.array_equal(read_last_shapes(site_fixture).lines["door"], HOME.get_door_line())


def test_line_redrawn_on_a_view_too_brief_to_calibrate_is_not_put_on_the_old_view(site):
    for hour in range(8, 13):
        write_recording(site.get_recording_path(get_day_time(1, hour)), encode_door_clip(HOME))
    add_door_clip(site, 1, REAIMED, hour=13)
    write_door_site(site, REAIMED.get_door_line())
    assert "the view changed" in run_failing(flows.nightly, site)
    add_door_clip(site, 2, REAIMED)
    site.run_nightly()
    flows.recount(site.site_file)
    first_day, _, last_day = query_visitors(site)
    assert (first_day, last_day) == (3, 3)


def test_backfill_of_an_old_view_does_not_take_the_line_of_the_current_one(site_fixture):
    write_door_site(site_fixture)
    add_door_clip(site_fixture, 0, NUDGED)
    add_door_clip(site_fixture, 3)
    site_fixture.run_nightly(first=get_day_time(0).date(), last=get_day_time(0).date())
    door_line = read_last_shapes(site_fixture).lines["door"]
    assert np.array(door_line) == pytest.approx(np.array(NUDGED.get_door_line()), abs=4)


def test_line_added_after_a_knock_is_counted_on_the_view_that_the_camera_returned_to(site):
    add_door_clip(site, 1, NUDGED)
    site.run_nightly()
    add_door_clip(site, 2)
    site.run_nightly()
    write_door_site(site, extra_toml="lines.second = [[370, 200], [370, 432]]")
    flows.recount(site.site_file)
    second_sql = "SELECT list(round(forward)) FROM line_daily WHERE line = 'second' AND forward > 0"
    assert site.query_single_row(second_sql) == [3, 3, 3]


def test_nudge_carries_the_shapes_and_says_so_on_every_night(site):
    add_door_clip(site, 1, NUDGED)
    (warning,) = site.run_nightly().warnings
    assert "carried over to it: line door, zone porch" in warning
    shapes = read_last_shapes(site)
    assert np.array(shapes.lines["door"]) == pytest.approx(np.array(NUDGED.get_door_line()), abs=4)
    assert np.array(shapes.zones["porch"].polygon) == pytest.approx(
        np.add(ZONE_POLYGON, (NUDGED.shift_x, 0)), abs=4
    )
    add_door_clip(site, 2, NUDGED)
    result = site.run_nightly()
    assert result.warnings == []
    assert any("carried over: line door" in note for note in result.notes)
    assert query_visitors(site) == [3, 3, 3]

    write_door_site(site, extra_toml=f"zones.porch = {{ polygon = {ZONE_POLYGON}, limit = 2 }}")
    assert flows.recount(site.site_file).cameras[0].restatements == []
    assert read_last_shapes(site).lines == shapes.lines


def test_run_killed_after_calibrating_loses_no_warning(site):
    add_door_clip(site, 1, NUDGED)
    kill_patch = mock.patch(
        "tasks.pipeline.stages.predict_frame_counts", side_effect=fault_injection.SimulatedKill
    )
    with kill_patch, pytest.raises(fault_injection.SimulatedKill):
        site.run_nightly()
    (warning,) = site.run_nightly().warnings
    assert f"the view changed at {get_day_time(1):%Y-%m-%d}" in warning


def test_reaimed_camera_fails_every_night_until_its_shapes_are_redrawn(site):
    add_door_clip(site, 1, REAIMED)
    for _ in range(2):
        assert "not used: line door, zone porch" in run_failing(flows.nightly, site)
    write_door_site(site, extra_toml=f"zones.porch = {{ polygon = {ZONE_POLYGON}, limit = 2 }}")
    flows.recount(site.site_file)
    assert query_visitors(site) == [3, None]
    assert "not used: line door" in run_failing(flows.nightly, site)

    write_door_site(site, REAIMED.get_door_line())
    flows.recount(site.site_file)
    assert query_visitors(site) == [3, 3]
    add_door_clip(site, 2)  # The camera is turned back, to the view of the first line.
    assert site.run_nightly().problems == []
    assert query_visitors(site) == [3, 3, 3]


@pytest.mark.parametrize("lost_files", ["anchors/*", "cameras/*/camera.json"])
def test_lost_anchors_are_recovered_from_the_published_views(site, lost_files):
    for path in site.store.glob(lost_files):
        path.unlink()
    add_door_clip(site, 1, REAIMED)
    assert "not used: line door" in run_failing(flows.nightly, site)
    assert query_visitors(site) == [3, None]


def test_shape_drawn_on_the_page_belongs_to_the_frame_that_was_shown(site_fixture):
    write_door_site(site_fixture)
    path = add_door_clip(site_fixture, 0)
    (recording,) = inline.extract_footage(path, site_fixture.directory / "other").recordings
    index = RecordingIndex.from_bytes(recording.packed_index)
    size = recording.display_size
    anchor = ShapeAnchor(
        size=size, thumbnails=list(iter_frame_thumbnails(recording, index, np.array([20]), size))
    )
    record = DrawingRecord(anchors={compute_shape_key(0, HOME.get_door_line()): anchor})
    (site_fixture.directory / "gate.anchors.json").write_text(record.model_dump_json())
    add_door_clip(site_fixture, 1, NUDGED, scale=0.5)
    site_fixture.run_nightly()
    door_line = read_last_shapes(site_fixture).lines["door"]
    assert np.array(door_line) == pytest.approx(np.array(NUDGED.get_door_line()), abs=4)


def test_removing_configured_weights_returns_the_past_to_the_cameras_own(site):
    add_door_clip(site, 1, NUDGED)
    site.run_nightly()
    expected_tables = site.read_tables()
    write_door_site(site, extra_toml=ZONE_TOML, weights="b.json")
    flows.recount(site.site_file)
    assert site.read_tables() != expected_tables
    write_door_site(site, extra_toml=ZONE_TOML)
    flows.recount(site.site_file)
    assert site.read_tables() == expected_tables


def test_count_sizes_pixel_shapes_for_the_newest_of_mixed_recordings(site_fixture):
    def add_clip(day_index, scale):
        path = site_fixture.directory / f"gate/{get_day_time(day_index):%Y%m%d_%H%M%S}.mp4"
        write_recording(path, encode_door_clip(HOME, scale, take=day_index))

    add_clip(0, scale=0.5)
    add_clip(1, scale=1)
    shapes_path = site_fixture.directory / "shapes.json"
    shapes_path.write_text(json.dumps({"lines": {"door": HOME.get_door_line()}}))
    flows.count("gate", shapes=shapes_path, store="store", timezone="UTC")
    add_clip(2, scale=0.5)
    flows.count("gate", store="store")
    crossings_sql = "SELECT list(round(forward)) FROM line_daily WHERE forward IS NOT NULL"
    assert site_fixture.query_single_row(crossings_sql) == [3, 3, 3]
