"""Pre-processing and post-processing for the ONNX exports of each family of detectors."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from countcore.detection.detections_table import PERSON_CLASS
from countcore.errors import InputError
from countcore.vision.image_size import Size

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_PERSON_SYNONYMS = (PERSON_CLASS, "people", "pedestrian", "human")
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], "f4")
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], "f4")
_SOFTMAX_MODEL_TYPES = ("detr", "yolos")
# These take pixel values in [0, 1], without ImageNet normalisation.
_UNNORMALISED_MODEL_TYPES = ("rt_detr", "rt_detr_v2", "d_fine")
# The model type and COCO's person class id, for an export that has no config.json.
_DEFAULTS_BY_CLASS_COUNT = {92: ("detr", 1), 91: ("deformable_detr", 1), 80: ("rt_detr", 0)}
_SOFTMAX_SCORE_THRESHOLD = 0.8
_SIGMOID_SCORE_THRESHOLD = 0.4
_ULTRALYTICS_STRIDE_PIXELS = 32
_ULTRALYTICS_PADDING_GREY_LEVEL = 114

RawDetections = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Boxes of shape (n, 4) as xyxy fractions of the image size, their class ids and their scores."""


class DetectorAdapter(ABC):
    """A common interface to one family's ONNX session.

    `class_names` maps class ids to names, with each synonym of "person" replaced by `PERSON_CLASS`.
    """

    score_threshold = _SIGMOID_SCORE_THRESHOLD
    """The score at which a box is as likely to be a true positive as a false one."""

    def __init__(self, session: InferenceSession, class_names: Mapping[Any, str]) -> None:
        self._session = session
        self._image_input = session.get_inputs()[0]
        height, width = self._image_input.shape[2:]
        self._fixed_size = (width, height) if isinstance(width, int) else None
        self._input_dtype = np.float16 if "float16" in self._image_input.type else np.float32
        self.class_names = {
            int(class_id): PERSON_CLASS if name.lower() in _PERSON_SYNONYMS else name
            for class_id, name in class_names.items()
        }

    @abstractmethod
    def detect_objects(self, image: np.ndarray, size: Size) -> RawDetections:
        """Run one inference on the BGR `image`, and return every box, whatever its score.

        `image` is resized to about `size` (width, height), unless the model's input size is fixed.
        """


class _DetrAdapter(DetectorAdapter):
    """An adapter for the DETR family's exports, whose outputs are `logits` and `pred_boxes`."""

    def __init__(self, session: InferenceSession, config: Mapping[str, Any]) -> None:
        logits_output = next(output for output in session.get_outputs() if output.name == "logits")
        class_count = logits_output.shape[-1]
        default_model_type, person_id = _DEFAULTS_BY_CLASS_COUNT.get(class_count, ("", None))
        default_class_names = {} if person_id is None else {person_id: PERSON_CLASS}
        super().__init__(session, config.get("id2label") or default_class_names)
        self._model_type = config.get("model_type") or default_model_type
        if self._model_type in _SOFTMAX_MODEL_TYPES:
            self.score_threshold = _SOFTMAX_SCORE_THRESHOLD
        if self._model_type in _UNNORMALISED_MODEL_TYPES:
            self._fixed_size = self._fixed_size or (640, 640)

    def detect_objects(self, image: np.ndarray, size: Size) -> RawDetections:
        image = _resize_image(image, self._fixed_size or size)
        pixels = (
            _to_rgb_tensor(image)
            if self._model_type in _UNNORMALISED_MODEL_TYPES
            else normalise_for_imagenet(image)
        )
        inputs = {self._image_input.name: pixels.astype(self._input_dtype, copy=False)}
        # Any further input is a padding mask. The image is not padded, so the mask is all ones.
        for mask_input in self._session.get_inputs()[1:]:
            dimensions = zip(mask_input.shape, pixels[:, 0].shape, strict=True)
            inputs[mask_input.name] = np.ones(
                [
                    declared if isinstance(declared, int) else actual
                    for declared, actual in dimensions
                ],
                np.int64,
            )
        outputs = self._session.run(["logits", "pred_boxes"], inputs)
        logits, boxes_cxcywh = (output[0].astype(float) for output in outputs)
        if self._model_type in _SOFTMAX_MODEL_TYPES:  # their last class is "no object"
            exponentials = np.exp(logits - logits.max(1, keepdims=True))
            scores = (exponentials / exponentials.sum(1, keepdims=True))[:, :-1]
        else:
            scores = 1 / (1 + np.exp(-logits))
        return _to_xyxy(boxes_cxcywh), scores.argmax(1), scores.max(1)


class _UltralyticsAdapter(DetectorAdapter):
    """An adapter for Ultralytics' exports, which take a letterboxed image and give `output0`."""

    def __init__(self, session: InferenceSession) -> None:
        names_literal = session.get_modelmeta().custom_metadata_map.get("names")
        super().__init__(
            session, ast.literal_eval(names_literal) if names_literal else {0: PERSON_CLASS}
        )

    def detect_objects(self, image: np.ndarray, size: Size) -> RawDetections:
        width, height = self._fixed_size or (
            -(-length // _ULTRALYTICS_STRIDE_PIXELS) * _ULTRALYTICS_STRIDE_PIXELS for length in size
        )
        scale = min(width / image.shape[1], height / image.shape[0])
        scaled_size = round(image.shape[1] * scale), round(image.shape[0] * scale)
        padded_image = np.full((height, width, 3), _ULTRALYTICS_PADDING_GREY_LEVEL, np.uint8)
        padded_image[: scaled_size[1], : scaled_size[0]] = _resize_image(image, scaled_size)
        pixels = _to_rgb_tensor(padded_image).astype(self._input_dtype, copy=False)
        rows = self._session.run(None, {self._image_input.name: pixels})[0][0].astype(float)
        if rows.shape[1] == 6:  # duplicates are already suppressed: xyxy, score and class id
            return rows[:, :4] / np.tile(scaled_size, 2), rows[:, 5].astype(int), rows[:, 4]
        if len(rows) > rows.shape[1]:  # RT-DETR: one row for each query, in fractions of the input
            rows[:, :4] *= width, height, width, height
        else:
            rows = rows.T
        boxes_xyxy = _to_xyxy(rows[:, :4]) / np.tile(scaled_size, 2)
        return boxes_xyxy, rows[:, 4:].argmax(1), rows[:, 4:].max(1)


def create_adapter(
    session: InferenceSession, config: Mapping[str, Any], display_name: str
) -> DetectorAdapter:
    """Return the adapter that fits `session`'s inputs and outputs. `config` is its `config.json`.

    Raise InputError, naming the model `display_name`, if none fits or there is no person class.
    """
    inputs = session.get_inputs()
    outputs = {output.name: output for output in session.get_outputs()}
    adapter: DetectorAdapter | None = None
    if len(inputs[0].shape) == 4 and inputs[0].shape[1] not in (1, 2) and "float" in inputs[0].type:
        if outputs.keys() >= {"logits", "pred_boxes"}:
            adapter = _DetrAdapter(session, config)
        elif (
            len(inputs) == 1 and list(outputs) == ["output0"] and len(outputs["output0"].shape) == 3
        ):
            adapter = _UltralyticsAdapter(session)
    if adapter is None:
        output_shapes = ", ".join(f"{name} {output.shape}" for name, output in outputs.items())
        raise InputError(
            f"{display_name} gives {output_shapes}, which is neither the DETR family's layout "
            "(logits and pred_boxes) nor that of Ultralytics' detectors (output0)"
        )
    if PERSON_CLASS not in adapter.class_names.values():
        raise InputError(
            f"{display_name} names no class {PERSON_CLASS}; is its config.json beside it?"
        )
    return adapter


def normalise_for_imagenet(image: np.ndarray) -> np.ndarray:
    """Convert a BGR `image` to a (1, 3, height, width) RGB tensor with ImageNet normalisation."""
    return (_to_rgb_tensor(image) - _IMAGENET_MEAN[:, None, None]) / _IMAGENET_STD[:, None, None]


def _to_rgb_tensor(image: np.ndarray) -> np.ndarray:
    """Convert a BGR `image` to a (1, 3, height, width) RGB tensor with values in [0, 1]."""
    return cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True)


def _resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    is_downscale = size[0] < image.shape[1]
    return cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if is_downscale else cv2.INTER_CUBIC
    )


def _to_xyxy(boxes_cxcywh: np.ndarray) -> np.ndarray:
    """Convert (n, 4) boxes from centre and size to left, top, right and bottom."""
    centres, sizes = boxes_cxcywh[:, :2], boxes_cxcywh[:, 2:]
    return np.hstack([centres - sizes / 2, centres + sizes / 2])
