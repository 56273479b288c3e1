"""DETR (Carion et al., ECCV 2020) as an ONNX graph, built from a Hugging Face checkpoint.

The graph has the inputs and outputs of the standard export. Neither building nor running it needs
PyTorch.
"""

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_OPSET_VERSION = 17
_IR_VERSION = 8
_BACKBONE_PREFIX = "model.backbone.conv_encoder.model"
_NORM_EPSILON = 1e-5
_POSITIONAL_ENCODING_TEMPERATURE = 10_000


def build_detr_model(tensors: Mapping[str, np.ndarray], head_count: int) -> onnx.ModelProto:
    """Build the model that maps `pixel_values` (1, 3, height, width) to `logits` and `pred_boxes`.

    `head_count` is the number of attention heads. Raise KeyError if `tensors` is not the checkpoint
    of a DETR whose backbone is a ResNet with bottleneck blocks.
    """
    builder = _GraphBuilder(tensors, head_count)
    features = builder.add_convolution(builder.add_resnet("pixel_values"), "model.input_projection")
    positions = builder.add_positional_encoding(features)
    decoder_output = builder.add_decoder(
        builder.add_encoder(builder.flatten_to_sequence(features), positions), positions
    )
    box_features = decoder_output
    for layer_index in range(2):
        box_features = builder.add_node(
            "Relu", builder.add_linear(box_features, f"bbox_predictor.layers.{layer_index}")
        )
    outputs = {
        "logits": builder.add_linear(decoder_output, "class_labels_classifier"),
        "pred_boxes": builder.add_node(
            "Sigmoid", builder.add_linear(box_features, "bbox_predictor.layers.2")
        ),
    }
    return builder.build_model(outputs)


class _GraphBuilder:
    """An ONNX graph under construction.

    Graph values, such as `x`, are passed by name, and a method that adds nodes returns the name of
    its output. A parameter called `module`, `layer` or `block` is a key prefix in the checkpoint.
    """

    def __init__(self, tensors: Mapping[str, np.ndarray], head_count: int) -> None:
        self._tensors = tensors
        self._head_count = head_count
        self._query_embeddings = tensors["model.query_position_embeddings.weight"][None]
        self._hidden_size = self._query_embeddings.shape[-1]
        self._nodes: list[onnx.NodeProto] = []
        self._initialisers: list[onnx.TensorProto] = []
        self._unused_names = (f"v{index}" for index in count())

    def add_node(self, op_type: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add an `op_type` node and return its output's name. Arrays become constant inputs."""
        input_names = [
            value if isinstance(value, str) else self._add_constant(value) for value in inputs
        ]
        name = next(self._unused_names)
        self._nodes.append(helper.make_node(op_type, input_names, [name], name, **attributes))
        return name

    def build_model(self, outputs: Mapping[str, str]) -> onnx.ModelProto:
        """Return the finished model. `outputs` maps each public output name to a graph value."""

        def make_float_info(name: str, shape: list[int | str]) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        query_count = self._query_embeddings.shape[1]
        class_count = len(self._tensors["class_labels_classifier.bias"])
        graph = helper.make_graph(
            [
                *self._nodes,
                *(helper.make_node("Identity", [value], [name]) for name, value in outputs.items()),
            ],
            "detr",
            [make_float_info("pixel_values", [1, 3, "height", "width"])],
            [
                make_float_info("logits", [1, query_count, class_count]),
                make_float_info("pred_boxes", [1, query_count, 4]),
            ],
            self._initialisers,
        )
        opsets = [helper.make_opsetid("", _OPSET_VERSION)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def add_resnet(self, pixels: str) -> str:
        """Add the ResNet backbone, which maps `pixels` to a feature map with a stride of 32."""
        x = self.add_node(
            "Relu",
            self._add_conv_norm(pixels, f"{_BACKBONE_PREFIX}.conv1", f"{_BACKBONE_PREFIX}.bn1", 2),
        )
        x = self.add_node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, 5):
            blocks = self._list_layers(f"{_BACKBONE_PREFIX}.layer{stage}", "conv1")
            for index, block in enumerate(blocks):
                x = self._add_bottleneck(x, block, stride=2 if stage > 1 and index == 0 else 1)
        return x

    def add_convolution(self, x: str, module: str) -> str:
        """Add an unpadded convolution of `x` with the weight and bias of `module`."""
        return self.add_node(
            "Conv", x, self._tensors[f"{module}.weight"], self._tensors[f"{module}.bias"]
        )

    def flatten_to_sequence(self, feature_map: str) -> str:
        """Rearrange `feature_map` from (1, channels, rows, columns) to (1, cells, channels)."""
        return self.add_node(
            "Transpose", self._add_reshape(feature_map, 1, self._hidden_size, -1), perm=[0, 2, 1]
        )

    def add_positional_encoding(self, feature_map: str) -> str:
        """Add the sinusoidal encoding of each cell of `feature_map`, of shape (1, cells, channels).

        The first half of the channels encodes the row and the second the column, each normalised
        to end at 2 pi.
        """
        plane = self.add_node("ReduceMax", feature_map, axes=[1])
        ones = self.add_node("Add", self.add_node("Mul", plane, _to_float32(0)), _to_float32(1))
        pair_indices, is_cosine = np.divmod(
            np.arange(self._hidden_size // 2).reshape(1, -1, 1, 1), 2
        )
        frequencies = (
            2 * np.pi / _POSITIONAL_ENCODING_TEMPERATURE ** (4 * pair_indices / self._hidden_size)
        )
        encodings = []
        for axis in (2, 3):
            coordinates = self.add_node("CumSum", ones, np.array(axis))
            coordinates = self.add_node("Div", coordinates, self.add_node("ReduceMax", coordinates))
            angles = self.add_node("Mul", coordinates, _to_float32(frequencies))
            shifted_angles = self.add_node("Add", angles, _to_float32(is_cosine * np.pi / 2))
            encodings.append(self.add_node("Sin", shifted_angles))
        return self.flatten_to_sequence(self.add_node("Concat", *encodings, axis=1))

    def add_encoder(self, x: str, positions: str) -> str:
        """Add the transformer encoder over the sequence `x`, whose encoding is `positions`."""
        for layer in self._list_layers("model.encoder.layers", "fc1"):
            query = self.add_node("Add", x, positions)
            x = self._add_feed_forward(
                self._add_attention(x, f"{layer}.self_attn", query, query, x), layer
            )
        return x

    def add_decoder(self, memory: str, positions: str) -> str:
        """Add the transformer decoder, whose object queries attend to the encoder's `memory`."""
        query_embeddings = self._add_constant(self._query_embeddings)
        x = self._add_constant(np.zeros_like(self._query_embeddings))
        memory_keys = self.add_node("Add", memory, positions)
        for layer in self._list_layers("model.decoder.layers", "fc1"):
            query = self.add_node("Add", x, query_embeddings)
            x = self._add_attention(x, f"{layer}.self_attn", query, query, x)
            query = self.add_node("Add", x, query_embeddings)
            x = self._add_attention(x, f"{layer}.encoder_attn", query, memory_keys, memory)
            x = self._add_feed_forward(x, layer)
        return self._add_layer_norm(x, "model.decoder.layernorm")

    def add_linear(self, x: str, module: str, scale: float = 1) -> str:
        """Add the linear layer `module`, with `scale` folded into its weight and bias."""
        weight, bias = (self._tensors[f"{module}.{name}"] * scale for name in ("weight", "bias"))
        return self.add_node("Add", self.add_node("MatMul", x, weight.T), bias)

    def _add_attention(self, x: str, module: str, query: str, key: str, value: str) -> str:
        """Add multi-head attention, a residual connection from `x`, and layer normalisation."""
        head_size = self._hidden_size // self._head_count

        def project_to_heads(source: str, role: str, axes: list[int], scale: float = 1) -> str:
            projection = self.add_linear(source, f"{module}.{role}_proj", scale)
            heads = self._add_reshape(projection, -1, self._head_count, head_size)
            return self.add_node("Transpose", heads, perm=axes)

        scores = self.add_node(
            "MatMul",
            project_to_heads(query, "q", [1, 0, 2], head_size**-0.5),
            project_to_heads(key, "k", [1, 2, 0]),
        )
        head_outputs = self.add_node(
            "MatMul", self.add_node("Softmax", scores), project_to_heads(value, "v", [1, 0, 2])
        )
        merged_heads = self._add_reshape(
            self.add_node("Transpose", head_outputs, perm=[1, 0, 2]), 1, -1, self._hidden_size
        )
        residual_sum = self.add_node("Add", x, self.add_linear(merged_heads, f"{module}.out_proj"))
        return self._add_layer_norm(residual_sum, f"{module}_layer_norm")

    def _add_feed_forward(self, x: str, layer: str) -> str:
        """Add the two-layer perceptron of `layer`, a residual connection, and normalisation."""
        residual = self.add_linear(
            self.add_node("Relu", self.add_linear(x, f"{layer}.fc1")), f"{layer}.fc2"
        )
        return self._add_layer_norm(self.add_node("Add", x, residual), f"{layer}.final_layer_norm")

    def _add_layer_norm(self, x: str, module: str) -> str:
        scale, bias = (self._tensors[f"{module}.{name}"] for name in ("weight", "bias"))
        return self.add_node("LayerNormalization", x, scale, bias, epsilon=_NORM_EPSILON)

    def _add_bottleneck(self, x: str, block: str, stride: int) -> str:
        y = self.add_node("Relu", self._add_conv_norm(x, f"{block}.conv1", f"{block}.bn1"))
        y = self.add_node("Relu", self._add_conv_norm(y, f"{block}.conv2", f"{block}.bn2", stride))
        y = self._add_conv_norm(y, f"{block}.conv3", f"{block}.bn3")
        if f"{block}.downsample.0.weight" in self._tensors:
            x = self._add_conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        return self.add_node("Relu", self.add_node("Add", x, y))

    def _add_conv_norm(self, x: str, conv_module: str, norm_module: str, stride: int = 1) -> str:
        """Add the convolution `conv_module`, with batch normalisation `norm_module` folded in."""
        names = ("weight", "bias", "running_mean", "running_var")
        gain, bias, mean, variance = (self._tensors[f"{norm_module}.{name}"] for name in names)
        gain = gain / np.sqrt(variance + _NORM_EPSILON)
        weight = self._tensors[f"{conv_module}.weight"] * gain[:, None, None, None]
        pads = [weight.shape[-1] // 2] * 4
        return self.add_node("Conv", x, weight, bias - mean * gain, strides=[stride] * 2, pads=pads)

    def _list_layers(self, module: str, submodule: str) -> list[str]:
        """Return the prefixes `module.0`, `module.1`, ... up to the first without `submodule`."""
        layer_count = next(
            index
            for index in count()
            if f"{module}.{index}.{submodule}.weight" not in self._tensors
        )
        return [f"{module}.{index}" for index in range(layer_count)]

    def _add_reshape(self, x: str, *shape: int) -> str:
        return self.add_node("Reshape", x, np.array(shape))

    def _add_constant(self, values: np.ndarray) -> str:
        self._initialisers.append(numpy_helper.from_array(values, name := next(self._unused_names)))
        return name


def _to_float32(values: np.ndarray | float) -> np.ndarray:
    return np.asarray(values, np.float32)
