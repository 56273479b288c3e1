"""Weights that are trained on detections: their accuracy, inference cost and drift."""

import shutil
from datetime import timedelta

import cv2
import numpy as np
import pytest

import flows
from countcore.datasets import synthetic_scene
from countcore.datasets.synthetic_scene import Pedestrian
from countcore.geometry.shapes import Shapes
from tasks.config import user_files
from tests.support import inline, videos
from tests.support.inputs.crowd_clips import WEST_ZONE, compute_true_mean
from tests.support.inputs.disturbances import NIGHT_DISTURBANCES
from tests.support.site_fixture import NOON, write_recording

pytestmark = pytest.mark.usefixtures("fake_detector", "without_reports")

HOUR = timedelta(hours=1)
FAST_ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "23"}


@pytest.fixture(scope="module")
def blended_weights(clip_factory):
    """Return weights that are trained on the detections in the clip of crowd 1, without labels."""
    clip = clip_factory(1)
    return inline.run_calibrate([(clip, None)], clip.parent / "store", detector=None)


def test_first_count_needs_no_labels_and_reports_calibration_quality(
    clip_factory, tmp_path, fake_detector
):
    initial_inference_count = fake_detector.inference_count
    (result,) = inline.run_count(clip_factory(2), None, tmp_path).cameras
    assert result.mean == pytest.approx(compute_true_mean(2), rel=0.08)
    assert 70 < fake_detector.inference_count - initial_inference_count <= 81
    assert "looks by facebook/detr-resnet-50" in result.notes[0]
    assert "That agreement is good" in result.notes[1]


@pytest.mark.parametrize("crowd_size", [2, 7, 20])
def test_blended_weights_generalise_to_smaller_and_larger_crowds(
    blended_weights, clip_factory, tmp_path, crowd_size
):
    clip = clip_factory(3, crowd_size=crowd_size)
    counts = inline.count_and_read_table(clip, blended_weights, tmp_path)
    assert counts.people.mean() == pytest.approx(compute_true_mean(3, crowd_size), rel=0.12)


@pytest.mark.parametrize("model_name", ["crowd", "bands"])
def test_geometric_models_train_on_detections_and_count_without_inference(
    clip_factory, tmp_path, fake_detector, model_name
):
    clip = clip_factory(1)
    weights = inline.run_calibrate([(clip, None)], clip.parent / "store", model_name, detector=None)
    initial_inference_count = fake_detector.inference_count
    counts = inline.count_and_read_table(clip_factory(3), weights, tmp_path)
    assert counts.people.mean() == pytest.approx(compute_true_mean(3), rel=0.15)
    assert fake_detector.inference_count == initial_inference_count
    assert weights.fit.perspective_source == "detected people"


def test_stored_points_without_footage_calibrate_from_isolated_pedestrians(
    training_clip, weights, tmp_path
):
    video = shutil.copy(training_clip[0], tmp_path / "a.mp4")
    inline.count_and_read_table(video, weights, tmp_path / "store")
    video.unlink()
    new_weights = inline.run_calibrate([(video, None)], tmp_path / "store", detector=None)
    assert (new_weights.model.name, new_weights.fit.label_source) == ("crowd", "lone walkers")
    assert new_weights.model.scale == pytest.approx(weights.model.scale, rel=0.3)


def test_labels_take_precedence_over_detections(clip_factory, tmp_path):
    crowd = synthetic_scene.generate_crowd(1, 20)
    true_counts = {
        frame_index: len(synthetic_scene.compute_visible_boxes(crowd, frame_index / 7))
        for frame_index in range(5, 140, 10)
    }
    rows = (f"{frame_index},{1.5 * count:.0f}" for frame_index, count in true_counts.items())
    labels_path = tmp_path / "totals.csv"
    labels_path.write_text("\n".join(["frame,count", *rows]))
    weights = inline.run_calibrate([(clip_factory(1), labels_path)], tmp_path, detector=None)
    assert weights.fit.label_source == "counts"
    assert weights.fit.perspective_source == "detected people"
    counts = inline.count_and_read_table(clip_factory(3), weights, tmp_path)
    assert counts.people.mean() == pytest.approx(1.5 * compute_true_mean(3), rel=0.12)


@pytest.mark.parametrize("disturbance_name", NIGHT_DISTURBANCES)
@pytest.mark.parametrize("is_uncalibrated", [True, False])
def test_rain_insects_and_headlights_are_not_counted(
    blended_weights, tmp_path, disturbance_name, is_uncalibrated
):
    frames = NIGHT_DISTURBANCES[disturbance_name](videos.render_scene_frames([], 12))
    video = videos.write_video(tmp_path / "a.mp4", frames, options=FAST_ENCODER_OPTIONS)
    weights = None if is_uncalibrated else blended_weights
    counts = inline.count_and_read_table(video, weights, tmp_path)
    assert counts.people.mean() < 0.3


@pytest.mark.parametrize("duration_seconds", [1 / 7, 20])
def test_empty_clip_counts_zero_with_at_most_three_inferences(
    tmp_path, fake_detector, duration_seconds
):
    initial_inference_count = fake_detector.inference_count
    video = videos.write_video(tmp_path / "a.mp4", videos.render_scene_frames([], duration_seconds))
    counts = inline.count_and_read_table(video, None, tmp_path)
    assert (counts.people.max(), counts.people.isna().any()) == (0, False)
    assert fake_detector.inference_count - initial_inference_count <= 3


def test_static_scene_needs_no_inference(blended_weights, clip_factory, tmp_path, fake_detector):
    initial_inference_count = fake_detector.inference_count
    empty_clip = clip_factory(0, crowd_size=0)
    counts = inline.count_and_read_table(empty_clip, blended_weights, tmp_path, look_every=1)
    assert counts.people.max() == 0
    assert fake_detector.inference_count == initial_inference_count


def test_weights_trained_on_empty_scene_still_count_people(clip_factory, tmp_path):
    empty_clip = clip_factory(0, crowd_size=0)
    weights = inline.run_calibrate([(empty_clip, None)], tmp_path, detector=None)
    counts = inline.count_and_read_table(clip_factory(3), weights, tmp_path)
    assert counts.people.mean() == pytest.approx(compute_true_mean(3), rel=0.3)


def test_stationary_person_is_counted_in_zone_and_mannequin_is_not(blended_weights, tmp_path):
    x_offsets = np.random.default_rng(0).uniform(-6, 6, 40)
    stationary_person = Pedestrian(
        [(25 * index, 200 + x_offset, 330) for index, x_offset in enumerate(x_offsets)], 3
    )
    mannequin = Pedestrian([(0, 600, 300), (1000, 600, 300)], 5)
    frames = videos.render_scene_frames([stationary_person, mannequin], 900, rate=0.5)
    video = videos.write_video(
        tmp_path / "a.mp4", frames, rate=0.5, options=FAST_ENCODER_OPTIONS | {"g": "4"}
    )
    shapes = Shapes.model_validate({"zones": {"west": WEST_ZONE}})
    series = inline.count_and_read_table(
        video, blended_weights, tmp_path, shapes=shapes, table="series"
    )
    means_by_minute = series.groupby(series.seconds // 60)[["people", "zone:west"]].mean()
    assert means_by_minute.to_numpy() == pytest.approx(np.ones((15, 2)), abs=0.2)


def test_blobs_are_counted_with_a_note_when_detector_finds_no_people(tmp_path):
    texture = np.random.default_rng(0).integers(0, 120, (14, 14, 1), np.uint8).repeat(3, 2)
    texture = cv2.resize(texture, (140, 140), interpolation=cv2.INTER_NEAREST)

    def draw_blob(seconds, image):
        """Draw a square that crosses the image during 4 of every 6 seconds."""
        if (left := round(seconds % 6 * 150)) < 600:
            image[200:340, left : left + 140] = texture
        return seconds, image

    frames = (draw_blob(*frame) for frame in videos.render_scene_frames([], 24))
    video = videos.write_video(tmp_path / "a.mp4", frames)
    (result,) = inline.run_count(video, None, tmp_path).cameras
    assert result.mean == pytest.approx(4 / 6, abs=0.12)
    assert "the detector knows nobody in this view" in result.notes[1]


@pytest.mark.parametrize("look_every", [2, 10])
def test_detected_frames_stay_within_budget_regardless_of_file_boundaries(
    site_fixture, blended_weights, look_every
):
    crowd = synthetic_scene.generate_crowd(4, 20)
    weights_url = user_files.save_json("w.json", blended_weights)
    timestamps_ms = {}
    for name, duration_seconds in (("whole", 20), ("cut", 5)):
        for start_seconds in range(0, 20, duration_seconds):
            videos.write_video(
                site_fixture.directory / f"{name}/20260301_0900{start_seconds:02}.mp4",
                videos.render_scene_frames(crowd, duration_seconds, start_seconds=start_seconds),
                options={"crf": "0", "g": "7", "preset": "ultrafast"},
            )
        flows.count(name, weights=weights_url, store=f"{name}-store", look_every=look_every)
        detections = flows.query(
            "SELECT clock // 1000 FROM detections ORDER BY 1", store=f"{name}-store"
        )
        timestamps_ms[name] = detections[0].to_pylist()
    assert timestamps_ms["whole"] == timestamps_ms["cut"]
    assert 1 < len(timestamps_ms["whole"]) <= 20 / look_every


def test_drift_is_reported_by_nightly_and_status(site_fixture, blended_weights, clip_factory):
    geometry = blended_weights.model.geometry
    biased_model = blended_weights.model.replace(
        forest_weight=0, geometry=geometry.replace(scale=1.4 * geometry.scale)
    )
    user_files.save_json("w.json", blended_weights.replace(model=biased_model))
    site_fixture.write_site_file("look_every = 2\nstale_hours = 99", weights="w.json")
    for hour in range(2):
        write_recording(
            site_fixture.get_recording_path(NOON + hour * HOUR), clip_factory(2 + hour).read_bytes()
        )
    assert "gate: it has drifted" in site_fixture.run_nightly().warnings[0]
    status = flows.status(site_fixture.site_file)
    assert (status.table.rows[0][1], status.problems) == ("drifted", [])
