"""Regression tests of each stage's output on fixed input.

Stores cache a stage's output by its version, so a change under the same version leaves them stale.
Increment the version, then run `python -m tests.test_golden` to record the new golden values.
"""

import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from countcore.counting import frame_counts, time_series
from countcore.detection.detections_table import (
    DETECTIONS_SCHEMA,
    XYXY_FIELDS,
    compute_frame_ids,
    flatten_boxes,
)
from countcore.models.blended import BlendedModel
from countcore.models.correction import CorrectionNetwork
from countcore.models.forest import Forest
from countcore.models.training_samples import TrainingSamples, compute_point_features
from countcore.signal.timeline import Timeline
from countcore.vision.points import MIN_TRACKABLE_VERSION, POINT_FIELDS, Points
from tasks.config.site import Site
from tasks.config.user_files import load_weights
from tasks.detector.specification import resolve_detector
from tasks.execution.worker import get_versions
from tasks.footage.index import RecordingIndex
from tasks.footage.recording import Recording, probe_recording
from tasks.pipeline.detection.inference import run_detector
from tasks.pipeline.extraction.chunk_points import compute_chunk_points
from tasks.pipeline.extraction.chunks import Chunk, SamplingSettings
from tasks.store.day_tables import build_day_tables
from tasks.store.manifest import DetectionBatch, Manifest
from tasks.store.series import PublishedDay
from tasks.timestamps import UNDATED
from tests.support import released, videos

GOLDEN_PATH = Path(__file__).parent / "data/golden.json"
LOSSLESS_X264_OPTIONS = {"qp": "0", "g": "14", "preset": "ultrafast"}


def compute_column_checksums(table):
    """Sum each numeric column, weighted by row index so that a shift of rows changes the sum."""
    row_weights = np.linspace(1, 2, len(table))
    return {
        field.name: float(np.nan_to_num(table[field.name].to_numpy().astype(float)) @ row_weights)
        for field in table.schema
        if pa.types.is_floating(field.type) or pa.types.is_integer(field.type)
    }


def add_key_prefix(prefix, values):
    return {f"{prefix} {name}": value for name, value in values.items()}


def probe_clip(directory):
    path = directory / "clip.mp4"
    return probe_recording(Recording("clip.mp4", str(path), path.stat().st_size, 0))


def extract_clip_points(recording, end_us, sampling):
    return compute_chunk_points(Chunk(UNDATED, "clip.mp4", 0, end_us, (recording,), sampling))


def read_largest_file(site_directory, table_name):
    """Read the largest file of `table_name` for the camera of the released store."""
    paths = site_directory.glob(f"store/{table_name}/camera=gate/*/*")
    return pq.ParquetFile(max(paths, key=lambda path: (path.stat().st_size, path.name))).read()


def summarise_indexing(site_directory):
    recording = probe_clip(site_directory)
    index = RecordingIndex.from_bytes(recording.packed_index)
    arrays = {
        "times": index.frame_offsets_us,
        "packets": index.packet_indices,
        "key_packets": index.keyframe_packet_indices,
        "key_frames": index.keyframe_frame_indices,
        "key_positions": index.keyframe_byte_offsets,
        "key_sizes": index.keyframe_sizes,
        "key_stamps": index.keyframe_pts,
    }
    hashes = {
        "id": recording.id,
        "opening": recording.first_frame_hash,
        "cadence": recording.packet_size_hash,
    }
    checksums = {
        name: compute_column_checksums(pa.table({name: array}))[name]
        for name, array in arrays.items()
    }
    return checksums | {name: int(digest[:5], 16) for name, digest in hashes.items()}


def write_clip_after_darkness(site_directory):
    """Write and probe the clip preceded by dark frames, losslessly so that any x264 agrees."""
    lit_images = [image for _, image in videos.read_video_frames(site_directory / "clip.mp4")]
    images = [lit_images[0] // 16] * (6 * len(lit_images)) + lit_images
    output_directory = site_directory / "after_darkness"
    output_directory.mkdir()
    frames = ((index / 7, image) for index, image in enumerate(images))
    videos.write_video(output_directory / "clip.mp4", frames, options=LOSSLESS_X264_OPTIONS)
    return probe_clip(output_directory)


def summarise_extraction(site_directory):
    summary = {}
    for rate_fps, point_kind in ((7.5, "surf"), (0.5, "surf"), (7.5, "harris")):
        sampling = SamplingSettings(rate_fps, point_kind)
        frames = extract_clip_points(probe_clip(site_directory), 10**7, sampling)
        points = Points.from_table(frames)
        field_sums = {name: int(np.abs(points[name].astype(int)).sum()) for name in POINT_FIELDS}
        checksums = compute_column_checksums(frames) | field_sums
        summary |= add_key_prefix(f"{point_kind} {rate_fps}", checksums)
    recording = write_clip_after_darkness(site_directory)
    quality = extract_clip_points(recording, 10**8, SamplingSettings(2))["quality"].to_numpy()
    return summary | {"counted after dark": int((quality == 0).sum())}


def summarise_detection(site_directory):
    recording = probe_clip(site_directory)
    frames = extract_clip_points(recording, 10**7, SamplingSettings())
    batch = DetectionBatch(
        points_key="",
        timestamps_us=[],
        is_tiled=False,
        detector=resolve_detector(None),
        detection_version=1,
    )
    boxes = flatten_boxes(run_detector(frames.slice(10, 1), batch, (recording,)))
    is_confident = (boxes["class"] == "person") & (boxes["score"] > 0.95)
    return {name: float(boxes[name][is_confident].mean()) for name in (*XYXY_FIELDS, "score")}


def build_detections(frames, frame_index, xyxy_by_score):
    """Build a table of detections that has one frame, with a person for each box."""
    boxes = [
        {"class": "person", "score": score, "tile": 0, "stillness": 0.5}
        | dict(zip(XYXY_FIELDS, xyxy, strict=True))
        for score, xyxy in xyxy_by_score.items()
    ]
    metadata = {"detector": "", "looker": 1, "passes": 1, "threshold": 0.8, "watched_seconds": 9}
    row = frames.slice(frame_index, 1).to_pylist()[0] | metadata | {"boxes": boxes}
    return pa.Table.from_pylist([row], DETECTIONS_SCHEMA)


def build_blended_model(frames, weights):
    """Build a model of one fixed tree that splits on every feature.

    A fitted tree would depend on the version of scikit-learn.
    """
    features = compute_point_features(Points.from_table(frames), weights.working_perspective)
    split_features = np.arange(63) % len(features)
    leaves = np.column_stack([np.linspace(5e-4, 2e-3, 64), np.linspace(0.2, 1, 64)])
    forest = Forest(
        depth=6,
        features=split_features.astype("u1").tobytes(),
        thresholds=np.linspace(0.3, 5.3, 63).astype("<f4").tobytes(),
        leaves=leaves.astype("<f4").tobytes(),
    )
    return BlendedModel(
        geometry=weights.model,
        forest=forest,
        forest_weight=0.5,
        max_geometric_count=4,
        max_training_count=5,
        replay_buffer=b"",
    )


def summarise_frame_counts(table):
    columns = table.select(["people_raw", "quality", *time_series.list_extra_columns(table)])
    heat = pa.table({"heat": frame_counts.decode_heat(table)})
    return compute_column_checksums(columns) | compute_column_checksums(heat)


def fit_stumps(features, targets, sample_weights):
    """Fit one stump per varying feature, split at its mean, in place of `Forest.fit_trees`.

    The result depends on every argument, but not on the version of scikit-learn.
    """
    split_features = np.flatnonzero(np.ptp(features, axis=1))
    thresholds = features[split_features].mean(1, dtype=float)
    leaves = [
        [np.average(targets[mask], 0, sample_weights[mask]) for mask in (~is_right, is_right)]
        for is_right in features[split_features] > thresholds[:, None]
    ]
    return Forest(
        depth=1,
        features=split_features.astype("u1").tobytes(),
        thresholds=thresholds.astype("<f4").tobytes(),
        leaves=np.array(leaves, "<f4").tobytes(),
    )


def summarise_refits(frames, weights, shapes):
    """Summarise the counts after each kind of error on a held-out frame has caused a refit."""
    # The replay buffer has only the last frames, so that the first ones are out of distribution.
    points = Points.from_table(frames.slice(34))
    samples = TrainingSamples(
        compute_point_features(points, weights.working_perspective),
        point_counts=np.full(len(points), 0.03),
        person_probability=np.ones(len(points)),
        effective_area=points.effective_area,
    )
    model = build_blended_model(frames, weights).replace(replay_buffer=samples.to_bytes())
    cases = {
        # Most points of frame 9 are outside the box.
        "refit false positives": (model, 9, (0.25, 0.3, 0.42, 0.7)),
        # The box contains all points of frame 45, and counts as more people than they predict.
        "refit false negatives": (model.replace(gain=4), 45, (0.0, 0.4, 0.17, 0.7)),
    }
    summary = {}
    for name, (case_model, frame_index, xyxy) in cases.items():
        detections = build_detections(frames, frame_index, {0.99: xyxy})
        with mock.patch.object(Forest, "fit_trees", side_effect=fit_stumps) as fit_trees:
            table = frame_counts.compute_frame_counts(
                frames, weights.replace(model=case_model), shapes, detections, 1
            )
        fit_trees.assert_called_once()
        summary |= add_key_prefix(name, summarise_frame_counts(table))
    return summary


def summarise_prediction(site_directory):
    shapes = Site(site_directory / "site.toml").get_cameras()[0].views[0].shapes
    frames = read_largest_file(site_directory, "points")
    # The low-score box contains some of the frame's points, and the high-score box none.
    xyxy_by_score = {0.85: (0.2, 0.3, 0.7, 0.9), 0.99: (0.9, 0.0, 0.95, 0.2)}
    detections = build_detections(frames, 9, xyxy_by_score)
    weights_by_name = {
        name: load_weights(site_directory / f"{name}.json")
        for name in ("crowd", "bands", "corners", "clusters")
    }
    crowd_weights = weights_by_name["crowd"]
    hidden_weights = np.sin(np.arange(4 * 26)).reshape(4, 26) / 3
    correction = CorrectionNetwork(
        low=[0] * 25, high=[5] * 25, hidden=hidden_weights.tolist(), output=[0.5] * 5
    )
    weights_by_name["corrected"] = crowd_weights.replace(
        model=crowd_weights.model.replace(correction=correction)
    )
    weights_by_name["taught"] = crowd_weights.replace(
        model=build_blended_model(frames, crowd_weights),
        fit=crowd_weights.fit.replace(detected_frame_ids=compute_frame_ids(detections).tolist()),
    )

    summary = {}
    for name, weights in weights_by_name.items():
        table = frame_counts.compute_frame_counts(frames, weights, shapes, detections, 1)
        summary |= add_key_prefix(name, summarise_frame_counts(table))
    tracked = frame_counts.compute_frame_counts(
        frames, crowd_weights, shapes, detections, MIN_TRACKABLE_VERSION
    )
    shape_columns = tracked.select(time_series.list_extra_columns(tracked))
    summary |= add_key_prefix("followed", compute_column_checksums(shape_columns))
    return summary | summarise_refits(frames, crowd_weights, shapes)


def summarise_publication(site_directory):
    counts = read_largest_file(site_directory, "tallies")
    row_indices = np.arange(len(counts))
    quality = np.isin(row_indices, [10]) * 3 + np.isin(row_indices, [45]) * 2
    faulty_counts = counts.set_column(5, "quality", pa.array(quality, pa.uint8()))
    series = time_series.compute_time_series(faulty_counts, Timeline())
    day = PublishedDay.from_segments(
        Manifest(day=released.RELEASED_DATE_RANGE["first"], timezone="UTC"), [series]
    )
    summary = {}
    for name, table in build_day_tables(day).items():
        summary |= add_key_prefix(name, compute_column_checksums(table))
    return summary


# The stage names are keys of golden.json and of `get_versions()`.
SUMMARY_FUNCTIONS = {
    "indexer": summarise_indexing,
    "extractor": summarise_extraction,
    "looker": summarise_detection,
    "weigher": summarise_prediction,
    "publisher": summarise_publication,
}
# These allow for floating-point differences between CPUs.
RELATIVE_TOLERANCES = {
    "indexer": 1e-9,
    "extractor": 1e-3,
    "looker": 2e-2,
    "weigher": 1e-5,
    "publisher": 1e-5,
}


@pytest.mark.parametrize("stage", SUMMARY_FUNCTIONS)
def test_stage_output_matches_golden_values_of_its_version(stage, tmp_path):
    golden = json.loads(GOLDEN_PATH.read_text())[stage]
    assert golden["version"] == get_versions()[stage], (
        f"the version of {stage!r} changed: record its values with `python -m tests.test_golden`"
    )
    actual = SUMMARY_FUNCTIONS[stage](released.unpack_released_site(tmp_path))
    assert actual == pytest.approx(golden["figures"], rel=RELATIVE_TOLERANCES[stage]), (
        f"the output of {stage!r} changed: increment its version"
    )


def record_golden_values():
    """Update GOLDEN_PATH for the stages whose version has changed."""
    golden = json.loads(GOLDEN_PATH.read_text()) if GOLDEN_PATH.exists() else {}
    with tempfile.TemporaryDirectory() as directory:
        site_directory = released.unpack_released_site(Path(directory))
        for stage, summarise_stage in SUMMARY_FUNCTIONS.items():
            version = get_versions()[stage]
            if golden.get(stage, {}).get("version") != version:
                golden[stage] = {"version": version, "figures": summarise_stage(site_directory)}
    GOLDEN_PATH.write_text(json.dumps(golden, indent=1) + "\n")


if __name__ == "__main__":
    record_golden_values()
