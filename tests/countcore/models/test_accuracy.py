"""The accuracy of calibrated models on footage that they were not fitted on."""

import numpy as np
import pytest

from benchmarks import accuracy
from countcore.datasets import synthetic_scene
from countcore.models.weights import Weights
from tasks.labels.alignment import Labels
from tasks.reporting.demo import write_scene
from tests.support import inline


@pytest.fixture(scope="module")
def held_out_clip(tmp_path_factory):
    """Return the video and label paths of a synthetic crowd that no model is fitted on."""
    video = tmp_path_factory.mktemp("held_out") / "held_out.mp4"
    return video, write_scene(video, synthetic_scene.generate_crowd(2, 40), 40)


def get_store_path(clip):
    """Return the store beside the video of `clip`, which caches its points between tests."""
    return clip[0].parent / "store"


def compute_clip_mae(weights, clip):
    video, labels = clip
    counts = inline.count_and_read_table(video, weights, get_store_path(clip))
    return accuracy.compute_count_mae(counts, labels)


@pytest.mark.parametrize(
    ("model_name", "max_mae"),
    [("crowd", 0.45), ("bands", 0.55), ("corners", 1.0), ("clusters", 0.8)],
)
def test_model_generalises_to_held_out_crowd(training_clip, held_out_clip, model_name, max_mae):
    weights = inline.run_calibrate([training_clip], get_store_path(training_clip), model_name)
    deserialised = Weights.model_validate_json(weights.model_dump_json())
    assert compute_clip_mae(deserialised, held_out_clip) < max_mae
    assert 0 < weights.fit.held_out_mae < max_mae


@pytest.mark.parametrize("model_name", ["crowd", "bands"])
@pytest.mark.parametrize("label_source", ["heads", "counts"])
def test_sparse_head_or_count_labels_give_accurate_weights(
    training_clip, held_out_clip, tmp_path, model_name, label_source
):
    video, full_labels = training_clip
    boxes_by_frame = {frame_index: [] for frame_index in range(10, 420, 21)}
    for label in Labels(full_labels).rows:
        boxes_by_frame.get(label.frame_reference, []).extend([label.box] if label.box else [])
    head_rows = [
        f"{frame_index},{x},{y - 0.4 * height}"
        for frame_index, boxes in boxes_by_frame.items()
        for x, y, _, height in boxes
    ]
    count_rows = [f"{frame_index},{len(boxes)}" for frame_index, boxes in boxes_by_frame.items()]
    csv_lines = {"heads": ["frame,x,y", *head_rows], "counts": ["frame,count", *count_rows]}
    sparse_labels = tmp_path / "sparse.csv"
    sparse_labels.write_text("\n".join(csv_lines[label_source]))
    weights = inline.run_calibrate(
        [(video, sparse_labels)], get_store_path(training_clip), model_name
    )
    assert weights.fit.label_source == label_source
    assert compute_clip_mae(weights, held_out_clip) < 0.6


def test_self_calibration_is_accurate_without_labels(training_clip, held_out_clip):
    weights = inline.run_calibrate([(training_clip[0], None)], get_store_path(training_clip))
    assert weights.perspective.slope == pytest.approx(0.22, abs=0.05)
    assert compute_clip_mae(weights, held_out_clip) < 0.6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_name", "protocol_name", "max_maes"),
    [
        ("bands", "same light", [1.8, 1.6]),
        ("crowd", "same light", [1.1, 1.1]),
        ("crowd", "other light", [1.37, 1.4]),
        ("crowd", "no labels", [2.8, 2.0]),
        ("crowd", "mall, 20 frames", [3.0]),
    ],
)
def test_mae_on_public_sequences_is_within_bounds(
    footage, held_out_clip, tmp_path, model_name, protocol_name, max_maes
):
    protocol = accuracy.build_protocols(footage, tmp_path)[protocol_name]
    maes = accuracy.compute_protocol_maes(protocol, get_store_path(held_out_clip), model_name)
    assert (np.array(maes) <= max_maes).all(), maes


def test_counts_zones_and_lines_stay_accurate_under_different_lighting(
    footage, held_out_clip, tmp_path
):
    protocol = accuracy.build_protocols(footage, tmp_path)["other light"]
    store = get_store_path(held_out_clip)
    # The bound is the result of Conte et al. (VISAPP 2011).
    assert np.mean(accuracy.compute_protocol_maes(protocol, store, "bands")) <= 1.98
    weights = inline.run_calibrate(protocol[0][0], store)
    for sequence_name in ("13-57", "13-59"):
        left_mae, right_mae, crossings, true_crossings = accuracy.score_zones_and_line(
            footage, store, sequence_name, weights
        )
        assert max(left_mae, right_mae) <= 1.5
        assert crossings == pytest.approx(true_crossings, rel=0.15)
