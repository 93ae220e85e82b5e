"""A ResNetForImageClassification checkpoint of bottleneck blocks, as an ONNX model with free batch and image size.

BatchNormalization stays unfolded, as a framework's export leaves it.
"""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import safetensors.numpy
from onnx import helper, numpy_helper

from rocm_ep._graph.model import Array

_OPSET = 17
_IR_VERSION = 8


class _Builder:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def node(self, op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output or name], name, **attributes))
        return output or name

    def normalised_convolution(self, x: str, layer: str, stride: int = 1) -> str:
        kernel = f"{layer}.convolution.weight"
        size = self.weights[kernel].shape[-1]
        x = self.node("Conv", x, kernel, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4)
        statistics = [f"{layer}.normalization.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return self.node("BatchNormalization", x, *statistics, epsilon=1e-5)

    def bottleneck(self, x: str, block: str, stride: int) -> str:
        y = self.node("Relu", self.normalised_convolution(x, f"{block}.layer.0"))
        y = self.node("Relu", self.normalised_convolution(y, f"{block}.layer.1", stride))
        y = self.normalised_convolution(y, f"{block}.layer.2")
        if self.has(f"{block}.shortcut"):
            x = self.normalised_convolution(x, f"{block}.shortcut", stride)
        return self.node("Relu", self.node("Add", y, x))

    def has(self, module: str) -> bool:
        return any(name.startswith(module + ".") for name in self.weights)

    def children(self, module: str) -> list[str]:
        return list(itertools.takewhile(self.has, (f"{module}.{index}" for index in itertools.count())))


def convert(checkpoint: bytes, folder: Path) -> bytes:
    weights = safetensors.numpy.load(checkpoint)
    builder = _Builder(weights)
    x = builder.node("Relu", builder.normalised_convolution("pixel_values", "resnet.embedder.embedder", stride=2))
    x = builder.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for depth, stage in enumerate(builder.children("resnet.encoder.stages")):
        for position, block in enumerate(builder.children(f"{stage}.layers")):
            x = builder.bottleneck(x, block, stride=2 if depth > 0 and position == 0 else 1)
    x = builder.node("Flatten", builder.node("GlobalAveragePool", x))
    builder.node("Gemm", x, "classifier.1.weight", "classifier.1.bias", output="logits", transB=1)

    classes = len(weights["classifier.1.bias"])
    graph = helper.make_graph(
        builder.nodes,
        "resnet",
        [helper.make_tensor_value_info("pixel_values", onnx.TensorProto.FLOAT, ["batch", 3, "height", "width"])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", classes])],
        [
            numpy_helper.from_array(weights[name], name)
            for node in builder.nodes
            for name in node.input
            if name in weights
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
    return model.SerializeToString()
