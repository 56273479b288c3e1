"""Counts are invariant to disturbances of the footage, and null on frames with a fault."""

from collections.abc import Callable
from itertools import chain, islice, pairwise
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from benchmarks.robustness import compute_mean_count_ratio
from countcore.datasets import synthetic_scene
from tests.support import inline, videos
from tests.support.inputs.disturbances import DISTURBANCES, NO_DISTURBANCE

CROWD = synthetic_scene.generate_crowd(2, 30)


def compute_true_counts(times_seconds):
    """Return the number of visible people of CROWD at each of `times_seconds`."""
    return [len(synthetic_scene.compute_visible_boxes(CROWD, seconds)) for seconds in times_seconds]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory, footage):
    """Return the frames of a real clip, weights for its view, and its undisturbed counts."""
    directory = tmp_path_factory.mktemp("baseline")
    pets_directory = footage / "pets"
    training_clip = (pets_directory / "13-59.mp4", pets_directory / "13-59.xml")
    weights = inline.run_calibrate([training_clip], directory)
    frames = list(islice(videos.read_video_frames(pets_directory / "12-34.mp4"), 196))
    video = NO_DISTURBANCE.write_video(directory / "baseline.mp4", frames)
    return frames, weights, inline.count_and_read_table(video, weights, directory)


@pytest.mark.parametrize("disturbance_name", DISTURBANCES)
@pytest.mark.slow
def test_disturbance_changes_mean_count_by_at_most_ten_percent(
    baseline, tmp_path, disturbance_name
):
    frames, weights, baseline_counts = baseline
    video = DISTURBANCES[disturbance_name].write_video(tmp_path / "a.mp4", frames)
    counts = inline.count_and_read_table(video, weights, tmp_path)
    assert compute_mean_count_ratio(counts, baseline_counts) == pytest.approx(1, abs=0.1)
    assert set(counts.quality) == ({"ok", "blocked"} if disturbance_name == "a train" else {"ok"})


@pytest.mark.parametrize(
    "disturbance_name",
    [name for name in DISTURBANCES if "a second" not in name and "twice" not in name],
)
def test_disturbance_adds_no_people_to_empty_scene(weights, tmp_path, disturbance_name):
    frames = videos.render_scene_frames([], 28)
    video = DISTURBANCES[disturbance_name].write_video(tmp_path / "a.mp4", frames)
    counts = inline.count_and_read_table(video, weights, tmp_path)
    assert counts.people.mean() < 0.2
    assert counts.people.max() < 1


@pytest.mark.parametrize(("video_fps", "analysis_fps"), [(15, 7.5), (30, 7.5), (30, 0.5), (2, 7.5)])
def test_count_is_independent_of_frame_rate_and_analysis_rate(
    weights, tmp_path, video_fps, analysis_fps
):
    frames = videos.render_scene_frames(CROWD, 28, rate=video_fps)
    video = videos.write_video(tmp_path / "a.mp4", frames, rate=video_fps)
    counts = inline.count_and_read_table(video, weights, tmp_path, rate=analysis_fps)
    true_mean = np.mean(compute_true_counts(counts.seconds))
    assert counts.people.mean() == pytest.approx(true_mean, rel=0.1)
    assert counts.duration.sum() == pytest.approx(28, abs=0.2)


def test_person_stationary_for_one_minute_is_counted_throughout(weights, tmp_path):
    pedestrian = synthetic_scene.Pedestrian(
        [(3, -25, 300), (9, 380, 300), (69, 380, 300), (75, 793, 300)], 3
    )
    video = videos.write_video(tmp_path / "a.mp4", videos.render_scene_frames([pedestrian], 78))
    counts = inline.count_and_read_table(video, weights, tmp_path)
    assert counts.people[counts.seconds.between(5, 73)].between(0.6, 1.4).all()
    assert counts.people[~counts.seconds.between(1.5, 76.5)].max() < 0.1


def test_static_object_joins_background_within_ten_minutes_and_leaves_no_ghost(weights, tmp_path):
    static_object = synthetic_scene.Pedestrian(
        [(310, -25, 300), (316, 380, 300), (1280, 380, 300), (1286, 793, 300)], 3
    )
    frames = videos.render_scene_frames([static_object], 1500, rate=0.5)
    video = videos.write_video(
        tmp_path / "a.mp4", frames, rate=0.5, options={"g": "4", "preset": "ultrafast", "crf": "30"}
    )
    counts = inline.count_and_read_table(video, weights, tmp_path)
    assert counts.people[counts.seconds.between(316, 590)].min() > 0.5
    assert counts.people[counts.seconds.between(916, 1270)].max() < 0.2
    assert counts.people[~counts.seconds.between(305, 1290)].max() < 0.2


def convert_to_infrared(image, _seconds):
    gamma_table = (255 * (np.arange(256) / 255) ** 2.2).astype(np.uint8)
    grey = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), gamma_table)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


def make_blank_transform(grey_level):
    """Return a transform that replaces the image with sensor noise around `grey_level`."""

    def generate_blank_image(image, seconds):
        rng = np.random.default_rng(round(7 * seconds))
        return rng.normal(grey_level, 2, image.shape).clip(0).astype(np.uint8)

    return generate_blank_image


class Fault(NamedTuple):
    expected_quality: str
    start_seconds: float
    null_end_seconds: float
    """The time until which counts must be null."""
    end_seconds: float
    transform: Callable
    """A function of (image, seconds) that returns the faulty image."""


FAULTS = {
    "flash": Fault("light", 12, 12.3, 12.3, lambda image, _: cv2.add(image, (90,) * 3)),
    "infrared": Fault("light", 12, 12.1, 99, convert_to_infrared),
    "black": Fault("blank", 10, 18, 18, make_blank_transform(3)),
    "covered": Fault("blank", 10, 18, 18, make_blank_transform(95)),
    "frozen": Fault("frozen", 9.2, 19, 19, lambda *_: synthetic_scene.render_scene(CROWD, 9)),
    "turned": Fault("moved", 14, 28, 99, lambda image, _: np.roll(image, 70, 1)),
    "another view": Fault(
        "moved",
        14,
        28,
        99,
        lambda _, seconds: synthetic_scene.render_scene(CROWD, seconds, background_seed=5),
    ),
}


@pytest.mark.parametrize("fault_name", FAULTS)
def test_faulty_frames_are_null_and_other_frames_are_counted(weights, tmp_path, fault_name):
    expected_quality, start_seconds, null_end_seconds, end_seconds, transform = FAULTS[fault_name]
    frames = (
        (seconds, transform(image, seconds) if start_seconds <= seconds < end_seconds else image)
        for seconds, image in videos.render_scene_frames(CROWD, 28)
    )
    video = videos.write_video(tmp_path / "a.mp4", frames)
    counts = inline.count_and_read_table(video, weights, tmp_path)

    faulty_counts = counts[counts.seconds.between(start_seconds, null_end_seconds, "left")]
    assert faulty_counts.people.isna().all()
    assert faulty_counts.quality.mode()[0] == expected_quality
    is_near_fault = counts.seconds.between(start_seconds - 3, null_end_seconds + 3)
    assert (counts.quality[~is_near_fault] == "ok").all()
    assert (counts.people - compute_true_counts(counts.seconds)).abs().max() < 2


def test_frozen_empty_scene_is_detected_from_keyframes(weights, tmp_path):
    frames = (
        (seconds, synthetic_scene.render_scene([], min(seconds, 10)))
        for seconds, _ in videos.render_scene_frames([], 40)
    )
    video = videos.write_video(
        tmp_path / "a.mp4", frames, options={"crf": "30", "preset": "veryfast"}
    )
    counts = inline.count_and_read_table(video, weights, tmp_path)
    assert set(counts.quality[counts.seconds > 12]) == {"frozen"}


def test_heavily_compressed_empty_scene_counts_zero_and_is_not_frozen(weights, tmp_path):
    video = videos.write_video(
        tmp_path / "a.mp4",
        videos.render_scene_frames([], 20),
        options={"crf": "38", "preset": "veryfast"},
    )
    images = [image for _, image in videos.read_video_frames(video)]
    duplicate_fraction = np.mean([np.array_equal(*pair) for pair in pairwise(images)])
    assert duplicate_fraction > 0.5
    counts = inline.count_and_read_table(video, weights, tmp_path)
    assert (set(counts.quality), counts.people.max()) == ({"ok"}, 0)


def test_corruption_is_marked_until_next_keyframe_and_listed_as_failure(weights, tmp_path):
    video = videos.write_video(tmp_path / "a.mp4", videos.render_scene_frames(CROWD, 20))
    content = bytearray(video.read_bytes())
    offset = len(content) // 2
    content[offset : offset + 9000] = np.random.default_rng(0).bytes(9000)
    video.write_bytes(content)
    counts = inline.count_and_read_table(video, weights, tmp_path)
    assert 0 < (counts.quality == "damaged").sum() <= 28
    assert len(counts) == 140
    failures = inline.count_and_read_table(video, weights, tmp_path, table="failures")
    assert "damaged" in failures.cause[0]


@pytest.mark.parametrize(
    ("dark_seconds", "analysis_fps", "dark_level"), [(280, 7.5, 3), (200, 0.5, 3), (320, 7.5, 22)]
)
def test_counts_are_accurate_three_seconds_after_lights_turn_on(
    weights, tmp_path, dark_seconds, analysis_fps, dark_level
):
    dark_gain = dark_level / 160
    dark_frames = (
        (seconds, cv2.convertScaleAbs(synthetic_scene.render_scene([], seconds), alpha=dark_gain))
        for seconds in range(dark_seconds)
    )
    lit_frames = (
        (dark_seconds + seconds, image) for seconds, image in videos.render_scene_frames(CROWD, 24)
    )
    video = videos.write_video(
        tmp_path / "a.mp4",
        chain(dark_frames, lit_frames),
        options={"preset": "ultrafast", "g": "7"},
    )
    counts = inline.count_and_read_table(video, weights, tmp_path, rate=analysis_fps)
    lit_counts = counts[counts.seconds > dark_seconds + 3]
    assert set(lit_counts.quality) == {"ok"}
    errors = lit_counts.people - compute_true_counts(lit_counts.seconds - dark_seconds)
    assert errors.abs().mean() < 0.8
    assert counts.people.max() < 16
