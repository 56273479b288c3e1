"""A script that converts a DETR checkpoint to ONNX. Its arguments: TENSORS CONFIG OUT [float]."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from safetensors.numpy import load_file

from countcore.datasets import synthetic_scene
from tasks.detector import detr
from tasks.detector.families import normalise_for_imagenet


class _SyntheticImageReader(quantization.CalibrationDataReader):
    """The images from which quantisation measures each layer's range of activations.

    Rendered edges are sharper than any camera's, so the ranges also cover real footage.
    """

    def __init__(self) -> None:
        crowd = synthetic_scene.generate_crowd(1, 60, mean_people_count=20)
        self._images = (
            synthetic_scene.render_scene(crowd, 30, background_seed=seed) for seed in range(2)
        )

    def get_next(self) -> dict[str, np.ndarray] | None:
        """Return the model's inputs for the next image, or None after the last."""
        image = next(self._images, None)
        return None if image is None else {"pixel_values": normalise_for_imagenet(image)}


def main(tensors_path: str, config_path: str, output_path: str, precision: str = "int8") -> None:
    """Convert a safetensors checkpoint and its `config.json`, and write `output_path` atomically.

    If `precision` is "int8", the backbone is quantised, which nearly halves its time on a CPU.
    Exit with an error message if the checkpoint is not a plain DETR.
    """
    config = json.loads(Path(config_path).read_text())
    if config.get("model_type") != "detr" or config.get("dilation"):
        sys.exit(
            "only a plain DETR is read from its tensors and config.json; export others to ONNX"
        )
    try:
        model = detr.build_detr_model(load_file(tensors_path), config["encoder_attention_heads"])
    except KeyError as error:
        sys.exit(f"the checkpoint lacks {error}; export it to ONNX")
    with tempfile.TemporaryDirectory(dir=Path(output_path).parent) as temporary_directory:
        temporary_file = Path(temporary_directory, "draft.onnx")
        onnx.save(model, temporary_file)
        if precision == "int8":
            last_convolution_index = max(
                index for index, node in enumerate(model.graph.node) if node.op_type == "Conv"
            )
            backbone_names = [node.name for node in model.graph.node[: last_convolution_index + 1]]
            del model
            quantization.quantize_static(
                temporary_file,
                temporary_file := temporary_file.with_name("int8.onnx"),
                _SyntheticImageReader(),
                quant_format=quantization.QuantFormat.QOperator,
                nodes_to_quantize=backbone_names,
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # with all 8 bits, sums overflow on processors without VNNI
            )
        temporary_file.replace(output_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
