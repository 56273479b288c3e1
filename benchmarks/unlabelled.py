"""Error of counting without labels on every labelled scene, against the detector alone."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import CORE_COUNT, ensure_cached_path
from benchmarks.scenes import load_labelled_scenes
from countcore.datasets.ground_truth import find_nearest_indices
from countcore.detection import tiling
from countcore.detection.detections_table import DETECTIONS_SCHEMA, PERSON_CLASS, flatten_boxes
from countcore.detection.drift import MIN_REFERENCE_COUNT
from tasks.config.user_files import load_weights
from tasks.detector.specification import resolve_detector
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording, probe_recording
from tasks.pipeline.detection.inference import run_detector
from tasks.store.manifest import DetectionBatch
from tests.support import inline, videos
from tests.support.inputs.disturbances import (
    NIGHT_DISTURBANCES,
    NO_DISTURBANCE,
    convert_to_night_image,
)

MAX_BASELINE_FRAME_COUNT = 20  # of each scene, for the baseline that detects in every scored frame
MIN_SPLIT_DURATION_SECONDS = 60  # a shorter scene is not split into calibration and test halves
DRIFT_FACTOR = 1.5  # the miscalibration that the audit should detect


class SceneScores(NamedTuple):
    """The results on one scene. Each error is that of `LabelledScene.compute_error`."""

    name: str
    inference_count: int
    our_error: float
    same_budget_error: float
    """The detector's error when its counts on our detected frames are linearly interpolated."""
    every_frame_error: float
    """The detector's error when it runs on each scored frame."""
    held_out_error: float
    """The calibration's held-out MAE against the detector, relative to the mean count."""


def read_stored_table(store, table_name):
    """Return all rows of `table_name` in a local `store`, or else an empty detections table."""
    tables = [pq.ParquetFile(path).read() for path in Path(store, table_name).rglob("*.parquet")]
    return pa.concat_tables(tables) if tables else DETECTIONS_SCHEMA.empty_table()


def iter_person_boxes(detections, min_score=None):
    """Yield the person boxes and scores of each row of `detections`, after non-maximum suppression.

    Boxes are xyxy, in fractions of the image. `min_score` defaults to 0.8, or 0.5 for a tiled row.
    """
    boxes = flatten_boxes(detections)
    boxes_xyxy = boxes["xyxy"]
    row_indices = boxes["row_index"]
    is_tiled = detections["passes"].to_numpy() > 1
    is_in_quadrant = ~is_tiled[row_indices] | tiling.is_in_tile_quadrant(boxes_xyxy, boxes["tile"])
    boxes_xywh = np.hstack([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]])
    for row_index in range(len(detections)):
        candidates = np.flatnonzero(
            (row_indices == row_index) & (boxes["class"] == PERSON_CLASS) & is_in_quadrant
        )
        threshold = min_score or (0.5 if is_tiled[row_index] else 0.8)
        kept_candidates = cv2.dnn.NMSBoxes(
            boxes_xywh[candidates].tolist(), boxes["score"][candidates].tolist(), threshold, 0.6
        )
        kept_indices = candidates[list(kept_candidates)]
        yield boxes_xyxy[kept_indices], boxes["score"][kept_indices]


def count_detected_people(detections):
    """Return the detector's own person count for each row of `detections`."""
    return np.array([len(scores) for _, scores in iter_person_boxes(detections)])


def probe_video(video_path):
    """Return the probed Recording of `video_path`, which starts at its creation time, if any."""
    recording = probe_recording(
        Recording(video_path.name, str(video_path), video_path.stat().st_size, 0)
    )
    return replace(recording, start=recording.creation_time_us)


def detect_frames(video_path, points, *, is_tiled):
    """Run the default detector on the frames in the `points` table, and return its detections."""
    batch = DetectionBatch(
        points_key="",
        timestamps_us=[],
        is_tiled=is_tiled,
        detector=resolve_detector(None),
        detection_version=1,
    )
    return run_detector(points.replace_schema_metadata(), batch, (probe_video(video_path),))


def compute_counts_error(scene, counts):
    """Return the error of the `counts` table at the rows nearest to `scene`'s labelled frames."""
    row_indices = find_nearest_indices(counts.frame.to_numpy(), scene.frame_indices)
    return scene.compute_error(counts.people.to_numpy()[row_indices])


def score_stored_count(scene, store, weights):
    """Return the SceneScores of `scene`, which has been counted into `store` with `weights`."""
    counts = read_stored_table(store, "counts").to_pandas()
    points = read_stored_table(store, "points").sort_by("frame")
    our_error = compute_counts_error(scene, counts)
    all_detections = read_stored_table(store, "detections")
    detections = tiling.select_best_detections(all_detections).sort_by("frame")
    interpolated_counts = (
        np.interp(scene.frame_indices, detections["frame"], count_detected_people(detections))
        if len(detections)
        else 0
    )

    sample_positions = np.linspace(0, len(scene.frame_indices) - 1, MAX_BASELINE_FRAME_COUNT)
    sampled_scene = scene.select_frames(np.unique(sample_positions.round().astype(int)))
    sampled_points = points.take(
        find_nearest_indices(points["frame"].to_numpy(), sampled_scene.frame_indices)
    )
    sampled_detections = detect_frames(
        scene.video_path, sampled_points, is_tiled=weights.model.is_tiled
    )
    return SceneScores(
        name=scene.name,
        inference_count=sum(all_detections["passes"].to_pylist()),
        our_error=our_error,
        same_budget_error=scene.compute_error(interpolated_counts),
        every_frame_error=sampled_scene.compute_error(count_detected_people(sampled_detections)),
        held_out_error=weights.fit.held_out_mae / max(weights.fit.mean_people, MIN_REFERENCE_COUNT),
    )


def score_first_count(scene):
    """Count `scene` without weights, so that it calibrates itself, and return its SceneScores."""
    with tempfile.TemporaryDirectory() as store:
        inline.run_count(scene.video_path, None, store)
        weights = load_weights(next(Path(store, "weights").iterdir()))
        return score_stored_count(scene, store, weights)


def split_video(video_path):
    """Return the cached paths of a video's two halves, and the frame index of the split."""
    recording = probe_video(video_path)
    split_index = recording.frame_count // 2
    fps = 1e6 / RecordingIndex.from_bytes(recording.packed_index).frame_period_us

    def encode_half(name, start_index, stop_index):
        source_frames = islice(videos.read_video_frames(video_path), start_index, stop_index)
        frames = ((index / fps, image) for index, (_, image) in enumerate(source_frames))
        return ensure_cached_path(
            f"{video_path.stem}-{name}.mp4",
            lambda path: videos.write_video(path, frames, rate=fps, options={"crf": "16"}),
        )

    first_half_path = encode_half("first", 0, split_index)
    second_half_path = encode_half("second", split_index, None)
    return first_half_path, second_half_path, split_index


def split_scene(scene):
    """Return the path of the first half of `scene`'s video, and the second half as a scene."""
    first_half_path, second_half_path, split_index = split_video(scene.video_path)
    second_half = scene.select_frames(scene.frame_indices >= split_index)
    return first_half_path, second_half._replace(
        video_path=second_half_path, frame_indices=second_half.frame_indices - split_index
    )


def score_later_count(scene):
    """Calibrate on the first half of `scene`, and return the SceneScores of the second half."""
    first_half_path, second_half = split_scene(scene)
    with tempfile.TemporaryDirectory() as directory:
        weights = inline.run_calibrate(
            [(first_half_path, None)], Path(directory, "first"), detector=None
        )
        inline.run_count(second_half.video_path, weights, store := Path(directory, "second"))
        return score_stored_count(second_half, store, weights)


def audit_scaled_weights(scene, factor):
    """Count the second half of `scene` with the first half's weights, scaled by `factor`.

    Return the audit's relative difference (NaN without an audit), its verdict and the true error.
    """
    first_half_path, second_half = split_scene(scene)
    with tempfile.TemporaryDirectory() as store:
        weights = inline.run_calibrate([(first_half_path, None)], store, detector=None)
        model = weights.model
        leaves = np.frombuffer(model.forest.leaves, "<f4").reshape(-1, 2) * (factor, 1)
        scaled_model = model.replace(
            forest=model.forest.replace(leaves=leaves.astype("<f4").tobytes()),
            geometry=model.geometry.replace(scale=model.geometry.scale * factor),
            max_geometric_count=model.max_geometric_count and model.max_geometric_count * factor,
        )
        weights = weights.replace(model=scaled_model)
        counts = inline.count_and_read_table(second_half.video_path, weights, store, look_every=1)
        audit_rows = read_stored_table(store, "audit").to_pylist()
    true_error = compute_counts_error(second_half, counts)
    if not audit_rows:
        return np.nan, "no audit", true_error
    (audit,) = audit_rows
    difference = abs(audit["difference"]) / max(audit["detector_mean"], MIN_REFERENCE_COUNT)
    return difference, audit["verdict"], true_error


def generate_audit_rows(scenes):
    """Yield each scene's audits without and with drift, then their correlation with true error."""
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        audits_by_factor = [
            list(pool.map(partial(audit_scaled_weights, factor=factor), scenes))
            for factor in (1, DRIFT_FACTOR)
        ]
    for scene, *scene_audits in zip(scenes, *audits_by_factor, strict=True):
        cells = [scene.name]
        for difference, verdict, true_error in scene_audits:
            cells += [f"{difference:.0%}, {verdict}".removeprefix("nan%, "), f"{true_error:.0%}"]
        yield cells
    differences_and_errors = np.array(
        [
            (difference, true_error)
            for audits in audits_by_factor
            for difference, _, true_error in audits
            if not np.isnan(difference)
        ]
    )
    yield ["**correlation**", "", "", "", f"{np.corrcoef(differences_and_errors.T)[0, 1]:.2f}"]


def generate_score_rows(score_scene, scenes):
    """Yield a row of `score_scene(scene)` for each of `scenes`, then rows of summary statistics."""
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        all_scores = list(pool.map(score_scene, scenes))
    for scores in all_scores:
        yield [scores.name, str(scores.inference_count), *(f"{error:.0%}" for error in scores[2:])]
    errors = np.array([scores[2:] for scores in all_scores])
    yield ["**mean**", "", *(f"{error:.1%}" for error in errors.mean(0))]
    yield ["**worst**", "", *(f"{error:.0%}" for error in errors.max(0))]
    yield ["**within 15%**", "", *map(str, (errors[:, :3] <= 0.15).sum(0)), ""]
    yield ["**correlation with ours**", "", "", "", "", f"{np.corrcoef(errors.T)[0, 3]:.2f}"]


def measure_false_positives(footage_directory, disturbance_name):
    """Return the table row of an empty night scene with one of NIGHT_DISTURBANCES.

    It has the mean count without weights, with daytime weights, and by the detector alone.
    """
    day_video_path = footage_directory / "pets/12-34.mp4"
    day_frames = islice(videos.read_video_frames(day_video_path), 0, None, 20)
    background = convert_to_night_image(
        np.median([image for _, image in day_frames], 0).astype(np.uint8)
    )
    rng = np.random.default_rng(0)
    frames = (
        (index / 7, cv2.add(background, rng.integers(0, 4, background.shape, np.uint8)))
        for index in range(140)
    )
    night_video_path = ensure_cached_path(
        f"{disturbance_name}.mp4",
        lambda path: NO_DISTURBANCE.write_video(path, NIGHT_DISTURBANCES[disturbance_name](frames)),
    )
    with tempfile.TemporaryDirectory() as store:
        day_weights = inline.run_calibrate(
            [(split_video(day_video_path)[0], None)], store, detector=None
        )
        count_tables = [
            inline.count_and_read_table(night_video_path, weights, Path(store, str(index)))
            for index, weights in enumerate([None, day_weights])
        ]
        points = read_stored_table(Path(store, "0"), "points").sort_by("frame")
    sample_indices = np.arange(MAX_BASELINE_FRAME_COUNT) * len(points) // MAX_BASELINE_FRAME_COUNT
    detector_counts = count_detected_people(
        detect_frames(night_video_path, points.take(sample_indices), is_tiled=False)
    )
    means = [*(counts.people.fillna(0).mean() for counts in count_tables), detector_counts.mean()]
    return [disturbance_name, *(f"{mean:.2f}" for mean in means)]


def run_cross_validation(scene, work_directory):
    """Yield a row for each half of `scene`: the other half's error, after fitting on its labels."""
    boxes = pd.read_csv(scene.video_path.with_suffix(".tracks.csv"))
    split_index = len(scene.frame_indices) // 2
    labels_path = work_directory / "half.csv"
    for name, is_second_half in (("first", False), ("second", True)):
        boxes[(boxes.frame >= split_index) == is_second_half].to_csv(labels_path, index=False)
        store = work_directory / name
        weights = inline.run_calibrate([(scene.video_path, labels_path)], store, detector=None)
        counts = inline.count_and_read_table(scene.video_path, weights, store)
        test_half = scene.select_frames((scene.frame_indices >= split_index) != is_second_half)
        yield [name, f"{compute_counts_error(test_half, counts):.0%}"]


def run_benchmark(footage_directory, work_directory):
    """Yield tables of first counts, later counts, audits, false positives and a labelled fit."""
    scenes = load_labelled_scenes(footage_directory)
    header = [
        "scene",
        "passes",
        "ours",
        "detector, same looks",
        "detector, each frame",
        "held-out gap",
    ]
    yield "First count", header, generate_score_rows(score_first_count, scenes)
    long_scenes = [
        scene
        for scene in scenes
        if probe_video(scene.video_path).duration_us >= MIN_SPLIT_DURATION_SECONDS * 1e6
    ]
    yield "Later counts", header, generate_score_rows(score_later_count, long_scenes)
    drifted_column = f"audit, {DRIFT_FACTOR} times the weights"
    header = ["scene", "audit", "true error", drifted_column, "true error"]
    yield "The audit", header, generate_audit_rows(long_scenes)
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        rows = pool.map(partial(measure_false_positives, footage_directory), NIGHT_DISTURBANCES)
        header = ["at night", "first count", "weights of the day", "detector, each frame"]
        yield "People where there are none", header, rows
    pavement_scene = next(scene for scene in scenes if scene.name == "pavement")
    yield (
        "`pavement` with labels",
        ["fitted on the half", "error on the other"],
        run_cross_validation(pavement_scene, work_directory),
    )
