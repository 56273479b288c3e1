"""ONNX detectors with constant outputs, and a function that runs any detector on an image."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tasks.detector import runtime

# The same box in two formats, as fractions of the image's size.
BOX_XYXY = [0.25, 0.2, 0.35, 0.8]
BOX_CXCYWH = [0.3, 0.5, 0.1, 0.6]


def write_constant_model(path, outputs, input_shapes=None, **metadata):
    """Write an ONNX model that returns `outputs` for any input, and return `path`."""
    input_shapes = input_shapes or {"images": [1, 3, 640, 640]}
    arrays = {name: np.array(values, np.float32) for name, values in outputs.items()}
    graph = helper.make_graph(
        [
            helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))
            for name, array in arrays.items()
        ],
        "export",
        [
            helper.make_tensor_value_info(
                name, TensorProto.INT64 if "mask" in name else TensorProto.FLOAT, shape
            )
            for name, shape in input_shapes.items()
        ],
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape)
            for name, array in arrays.items()
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path)
    return path


def build_detr_outputs(class_count, person_class_id):
    """Return DETR outputs with one person and one other object, both at `BOX_CXCYWH`."""
    logits = np.full((1, 100, class_count), -9.0)
    logits[0, 0, person_class_id] = logits[0, 1, person_class_id + 2] = 9
    return {"logits": logits, "pred_boxes": np.tile(BOX_CXCYWH, (1, 100, 1))}


def build_ultralytics_output(row_count, first_row, column_count):
    """Return a (1, `row_count`, `column_count`) array of zeros that starts with `first_row`."""
    output = np.zeros((1, row_count, column_count))
    output[0, 0, : len(first_row)] = first_row
    return output


def detect_people(detector, image, size=(640, 480)):
    """Return the xyxy boxes, as fractions of `image`, of people above the score threshold."""
    adapter = runtime.load_detector(detector)
    boxes_xyxy, class_ids, scores = adapter.detect_objects(image, size)
    is_person = np.array([adapter.class_names.get(class_id) == "person" for class_id in class_ids])
    return boxes_xyxy[is_person & (scores > adapter.score_threshold)]
