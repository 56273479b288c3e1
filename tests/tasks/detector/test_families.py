"""Decoding the outputs and class names of each family's ONNX exports."""

import json
import shutil

import numpy as np
import pytest

from countcore.errors import InputError
from tasks.detector import runtime
from tasks.detector.specification import CONFIG_FILE_NAME, resolve_detector
from tests.support.inputs.onnx_models import (
    BOX_CXCYWH,
    BOX_XYXY,
    build_detr_outputs,
    build_ultralytics_output,
    detect_people,
    write_constant_model,
)

BLANK_IMAGE = np.zeros((360, 640, 3), np.uint8)
BOX_SCALE_PIXELS = np.array([640, 360] * 2)

YOLO11_OUTPUT = build_ultralytics_output(8400, [*BOX_CXCYWH * BOX_SCALE_PIXELS, 0.9], 84)
YOLO26_OUTPUT = build_ultralytics_output(300, [*BOX_XYXY * BOX_SCALE_PIXELS, 0.9, 0], 6)
RT_DETR_OUTPUT = build_ultralytics_output(300, [*BOX_CXCYWH * BOX_SCALE_PIXELS / 640, 0.9], 84)
EXPORTS_BY_MODEL = {
    "DETR": (
        build_detr_outputs(92, 1),
        {"pixel_values": [1, 3, "h", "w"], "pixel_mask": [1, 64, 64]},
    ),
    "Deformable DETR": (build_detr_outputs(91, 1), {"pixel_values": [1, 3, "h", "w"]}),
    "RT-DETR": (build_detr_outputs(80, 0), {"pixel_values": [1, 3, 640, 640]}),
    "YOLO11": ({"output0": YOLO11_OUTPUT.transpose(0, 2, 1)}, None),
    "YOLO26": ({"output0": YOLO26_OUTPUT}, None),
    "Ultralytics' RT-DETR": ({"output0": RT_DETR_OUTPUT}, None),
}
"""Model name to the (outputs, input shapes) of its ONNX export."""


@pytest.mark.parametrize("model_name", EXPORTS_BY_MODEL)
def test_detr_and_ultralytics_outputs_decode_to_same_box(tmp_path, detector_cache, model_name):
    path = write_constant_model(tmp_path / "own.onnx", *EXPORTS_BY_MODEL[model_name])
    boxes_xyxy = detect_people(resolve_detector(path), BLANK_IMAGE)
    assert boxes_xyxy == pytest.approx(np.array([BOX_XYXY]), abs=1e-3)


def test_person_class_is_read_from_model_metadata_or_config(tmp_path, detector_cache):
    yolo_path = write_constant_model(
        tmp_path / "a.onnx",
        {"output0": build_ultralytics_output(300, [*BOX_XYXY * BOX_SCALE_PIXELS, 0.9, 1], 6)},
        names="{0: 'car', 1: 'Pedestrian'}",
    )
    detr_directory = tmp_path / "b"
    write_constant_model(
        detr_directory / "model.onnx", build_detr_outputs(5, 2), {"pixel_values": [1, 3, "h", "w"]}
    )
    directory_without_config = shutil.copytree(detr_directory, tmp_path / "bare/b")
    with pytest.raises(InputError, match="b names no class person"):
        runtime.load_detector(resolve_detector(directory_without_config))

    (detr_directory / CONFIG_FILE_NAME).write_text(
        json.dumps({"model_type": "detr", "id2label": {"2": "person"}})
    )
    for location in (yolo_path, detr_directory):
        assert len(detect_people(resolve_detector(location), BLANK_IMAGE)) == 1
