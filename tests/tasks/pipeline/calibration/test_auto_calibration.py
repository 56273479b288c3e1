"""Automatic calibration of a site's camera: first weights, retraining, and changes of view."""

import shutil
from datetime import timedelta

import cv2
import pytest

import flows
from countcore.datasets import synthetic_scene
from tests.support import fault_injection, videos
from tests.support.inputs.crowd_clips import WEST_ZONE, compute_true_mean
from tests.support.site_fixture import NOON, write_recording

pytestmark = pytest.mark.usefixtures("fake_detector", "without_reports")

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)


@pytest.fixture
def site(site_fixture, clip_factory):
    """Return a site whose camera has a zone and no weights. `site.add_clip` adds a recording."""

    def add_clip(start_time, crowd_seed, **clip_options):
        video_bytes = clip_factory(crowd_seed, **clip_options).read_bytes()
        return write_recording(site_fixture.get_recording_path(start_time), video_bytes)

    camera_toml = f"records = 'continuous'\nzones.west = {WEST_ZONE}"
    site_fixture.write_site_file("look_every = 2", camera_toml, weights=None)
    site_fixture.add_clip = add_clip
    return site_fixture


def query_mean_count(site, start_time):
    """Return the mean published count in the half hour from `start_time`."""
    end_time = start_time + HOUR / 2
    return site.query_single_row(
        f"SELECT avg(people) FROM counts WHERE time BETWEEN '{start_time}' AND '{end_time}'"
    )


@pytest.mark.slow
def test_camera_without_weights_is_calibrated_audited_and_retrained(site, fake_detector):
    site.add_clip(NOON, 1)
    assert "calibrated on" in site.run_nightly().notes[0]
    first_day_rows = site.query_rows("FROM counts")
    assert query_mean_count(site, NOON) == pytest.approx(compute_true_mean(1), rel=0.08)

    for hour in range(10):
        site.add_clip(NOON + DAY - hour * HOUR, 2 + hour % 2)
    assert site.run_nightly().notes == []
    audit = site.query_rows("FROM audit ORDER BY date")[-1]
    assert (audit["looks"], audit["verdict"]) == (40, "agrees")
    assert audit["gap"] < 0.8

    site.add_clip(NOON + DAY + HOUR, 4)
    assert "improved its weights with" in site.run_nightly().notes[0]
    assert site.query_rows("FROM counts")[:140] == first_day_rows
    weights_count, restatement_count = site.query_single_row(
        "SELECT count(DISTINCT weights_id), (SELECT count(*) FROM restatements) FROM counts"
    )
    assert (weights_count, restatement_count) == (2, 0)

    shutil.rmtree(site.directory / "nas")
    initial_inference_count = fake_detector.inference_count
    flows.recount(site.site_file)
    assert site.query_single_row("SELECT count(DISTINCT weights_id) FROM counts") == 1
    assert query_mean_count(site, NOON) == pytest.approx(compute_true_mean(1), rel=0.08)
    assert fake_detector.inference_count == initial_inference_count


def test_camera_calibrated_on_empty_scene_is_retrained_when_people_appear(site):
    site.add_clip(NOON, 0, crowd_size=0)
    site.run_nightly()
    site.add_clip(NOON + DAY, 2)
    site.run_nightly()
    assert query_mean_count(site, NOON + DAY) == pytest.approx(compute_true_mean(2), rel=0.08)
    assert site.query_single_row("SELECT sum(passes) FROM detections") <= 80 + 10


@pytest.mark.slow
def test_permanent_view_change_is_recalibrated_without_old_shapes(site):
    site.add_clip(NOON, 1)
    site.run_nightly()
    site.add_clip(NOON + HOUR, 2)
    change_time = NOON + 2 * HOUR
    for minute in range(3):
        site.add_clip(change_time + minute * HOUR / 60, 3, background_seed=5)
    with pytest.raises(flows.RunFailedError, match="not used: zone west") as error:
        site.run_nightly()
    (warning,) = error.value.result.warnings
    assert f"at {change_time:%Y-%m-%d %H:%M}" in warning
    assert query_mean_count(site, change_time) == pytest.approx(compute_true_mean(3), rel=0.08)
    last_zone_time_sql = "SELECT max(time) FROM zone_summary WHERE observed_seconds > 0"
    flows.recount(site.site_file)
    assert site.query_single_row(last_zone_time_sql) == NOON + HOUR

    site.write_site_file(camera_toml="zones.west = [[0, 0], [300, 0], [300, 432]]", weights=None)
    old_view_sql = f"FROM zone_summary WHERE time <= '{NOON + HOUR}'"
    old_view_rows = site.query_rows(old_view_sql)
    flows.recount(site.site_file)
    assert site.query_single_row(last_zone_time_sql) > change_time
    assert site.query_rows(old_view_sql) == old_view_rows


@pytest.mark.parametrize("configured_weights", [None, "a.json"])
def test_temporary_view_change_gives_null_counts_and_no_warning(site_fixture, configured_weights):
    crowd = synthetic_scene.generate_crowd(2, 30)

    def render_frames():
        for seconds, image in videos.render_scene_frames(crowd, 30):
            if 12 <= seconds < 20:
                image = synthetic_scene.render_scene(crowd, seconds, background_seed=5)
            yield seconds, image

    video = videos.write_video(site_fixture.directory / "a.mp4", render_frames())
    write_recording(site_fixture.get_recording_path(NOON), video.read_bytes())
    site_fixture.write_site_file(weights=configured_weights)
    assert site_fixture.run_nightly().warnings == []
    null_interval_seconds = site_fixture.query_single_row(
        "SELECT min(seconds), max(seconds) FROM counts WHERE people IS NULL"
    )
    assert null_interval_seconds == pytest.approx((12, 20), abs=1.6)


def test_lost_detections_are_recomputed_or_reported_if_footage_is_deleted(site):
    recording_path = site.add_clip(NOON, 1)
    site.run_nightly()
    expected_tables = site.read_tables()
    detected_frame_count = site.query_single_row("SELECT count(*) FROM detections")
    fault_injection.corrupt_store_files(site.store, "detections", "tallies")
    site.run_nightly()
    assert site.read_tables() == expected_tables
    assert site.query_single_row("SELECT count(*) FROM detections") == detected_frame_count

    recording_path.unlink()
    fault_injection.corrupt_store_files(site.store, "detections", mode="removed")
    site.write_site_file(weights=None)
    assert "some detections of" in flows.recount(site.site_file).notes[0]
    assert query_mean_count(site, NOON) == pytest.approx(compute_true_mean(1), rel=0.08)


def test_detections_are_kept_when_recording_is_moved_and_camera_is_renamed(site):
    site.add_clip(NOON, 1)
    site.run_nightly()
    expected_mean = query_mean_count(site, NOON)
    detected_frame_count = site.query_single_row("SELECT count(*) FROM detections")
    fault_injection.move_file(site.get_recording_path(NOON), site.get_recording_path(NOON + DAY))
    site.run_nightly()
    flows.rename("gate", "door", store=site.site_file)
    site.write_site_file(cameras=["door"], weights=None)
    assert flows.recount(site.site_file).notes == []
    assert query_mean_count(site, NOON + DAY) == pytest.approx(expected_mean)
    moved_frame_count = site.query_single_row(
        f"SELECT count(*) FROM detections WHERE date = '{(NOON + DAY).date()}'"
    )
    assert moved_frame_count == detected_frame_count


def test_site_without_configured_weights_can_be_evaluated_and_rendered(site):
    site.add_clip(NOON, 1)
    site.run_nightly()
    result = flows.evaluate(site.site_file, first=NOON.date(), last=NOON.date())
    assert result.findings[0] == "No figure of gate changes with site file."
    image_path = flows.render(site.site_file, at=NOON + timedelta(seconds=5), out="a.png")
    assert cv2.imread(image_path).any()
