"""Loading detectors, and running the default one on real footage."""

from itertools import islice

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download

from benchmarks.accuracy import get_pets_paths, read_pets_tracks
from countcore.errors import InputError
from countcore.geometry.boxes import compute_iou_and_ios
from tasks.detector import download, runtime
from tasks.detector.specification import (
    CONFIG_FILE_NAME,
    DEFAULT_DETECTOR,
    TENSORS_FILE_NAME,
    resolve_detector,
)
from tests.support import inline, videos
from tests.support.inputs.onnx_models import detect_people, write_constant_model


def test_default_detector_finds_labelled_people(footage):
    video, labels_path = get_pets_paths(footage, "12-34")
    frames = enumerate(videos.read_video_frames(video))
    for frame_index, (_, image) in islice(frames, 300, 500, 100):
        true_feet = np.array(
            [
                annotation[1:]
                for track in read_pets_tracks(labels_path)
                for annotation in track
                if annotation[0] == frame_index
            ]
        )
        boxes_xyxy = detect_people(resolve_detector(None), image) * np.tile(image.shape[1::-1], 2)
        detected_feet = np.column_stack([boxes_xyxy[:, ::2].mean(1), boxes_xyxy[:, 3]])
        assert abs(len(boxes_xyxy) - len(true_feet)) <= 1
        errors_pixels = np.linalg.norm(true_feet[:, None] - detected_feet, axis=2).min(1)
        assert np.median(errors_pixels) < 6


def test_local_checkpoint_in_full_precision_matches_quantised_default(
    footage, tmp_path, detector_cache, monkeypatch
):
    default_detector = resolve_detector(None)
    video, _ = get_pets_paths(footage, "12-34")
    _, image = next(videos.read_video_frames(video))
    monkeypatch.undo()  # Load the default detector from the machine's cache.
    quantised_boxes = detect_people(default_detector, image)
    for name in (CONFIG_FILE_NAME, TENSORS_FILE_NAME):
        (tmp_path / name).symlink_to(
            hf_hub_download(DEFAULT_DETECTOR, name, revision=default_detector.revision)
        )
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(detector_cache))
    monkeypatch.setattr(
        runtime,
        "fetch_detector",
        lambda detector, for_gpu: download.fetch_detector(detector, for_gpu=True),
    )
    full_precision_boxes = detect_people(resolve_detector(tmp_path), image)
    assert len(full_precision_boxes) == len(quantised_boxes) == 3
    iou, _ = compute_iou_and_ios(full_precision_boxes, quantised_boxes)
    assert iou.max(1).min() > 0.85


def test_first_count_of_real_footage_includes_pedestrians_and_excludes_vehicles(footage, tmp_path):
    def write_first_frames(name, frame_count):
        source_frames = islice(videos.read_video_frames(footage / name), frame_count)
        frames = ((index / 25, image) for index, (_, image) in enumerate(source_frames))
        return videos.write_video(tmp_path / f"a{frame_count}.mp4", frames, rate=25)

    traffic_video = write_first_frames("cameras/video02.avi", 40)
    pavement_video = write_first_frames("wild/pavement.mp4", 50)
    traffic_counts = inline.count_and_read_table(traffic_video, None, tmp_path)
    assert traffic_counts.people.mean() < 0.5
    pavement_counts = inline.count_and_read_table(pavement_video, None, tmp_path)
    assert pavement_counts.people.mean() == pytest.approx(7.4, rel=0.2)


def test_invalid_detector_is_rejected_with_its_cause(tmp_path, detector_cache):
    (tmp_path / "text.onnx").write_text("not a model")
    (tmp_path / "empty").mkdir()
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / TENSORS_FILE_NAME).write_text("...")
    classifier_path = write_constant_model(
        tmp_path / "classes.onnx", {"probabilities": np.zeros((1, 1000))}
    )
    expected_messages = {
        classifier_path: r"classes.onnx gives probabilities \[1, 1000\]",
        tmp_path / "text.onnx": "text.onnx is not an ONNX model",
        tmp_path / "empty": "has neither",
        tmp_path / "other": "other cannot be converted to ONNX: only a plain DETR",
        "yolo.onnx": "no such detector",
        "models/yolo.onnx": "no such detector",
    }
    for location, expected_message in expected_messages.items():
        with pytest.raises(InputError, match=expected_message):
            runtime.load_detector(resolve_detector(location))
