"""One of ONNX's light models, with seeded weights in place of its constant ones.

With constant weights every class gets one score, and a wrong layout goes unseen. The input is renamed `image`,
and the scores before a last Softmax become a second output.
"""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rocm_ep._graph.model import Array

_IR_VERSION = 4  # the first in which a weight need not be an input
_RESIDUAL_SCALE = 0.25  # keeps the sums of many branches from growing


def convert(content: bytes, folder: Path) -> bytes:
    model = onnx.load_model_from_string(content)
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {name: array.shape for name, array in constants.items() if array.dtype == np.float32}
    shapes |= {node.output[0]: tuple(constants[node.input[0]]) for node in graph.node if _is_weight(node)}
    nodes = [node for node in graph.node if not _is_weight(node)]
    (image,) = (item for item in graph.input if item.name not in constants)
    for node in nodes:
        node.input[:] = ["image" if name == image.name else name for name in node.input]
    image.name = "image"

    random = np.random.default_rng(0)
    readers = {name: node for node in nodes for name in node.input}
    constants |= {name: _draw(name, shape, readers, random) for name, shape in shapes.items() if name in readers}
    outputs = list(graph.output)
    if nodes[-1].op_type == "Softmax":
        outputs.append(helper.make_value_info(nodes[-1].input[0], outputs[0].type))
    seeded = helper.make_model(
        helper.make_graph(nodes, graph.name, [image], outputs), opset_imports=model.opset_import, ir_version=_IR_VERSION
    )
    seeded.graph.initializer.extend(
        numpy_helper.from_array(constants[name], name) for name in readers if name in constants
    )
    return seeded.SerializeToString()


def _is_weight(node: onnx.NodeProto) -> bool:
    return bool(node.op_type == "ConstantOfShape")


def _draw(name: str, shape: tuple[int, ...], readers: dict[str, onnx.NodeProto], random: np.random.Generator) -> Array:
    """Values that keep the activations' scale from layer to layer, by what reads them."""
    while readers[name].op_type in ("Reshape", "Unsqueeze"):
        name = readers[name].output[0]
    node = readers[name]
    match node.op_type, list(node.input).index(name):
        case "Conv" | "Gemm", 1:
            fan_in = math.prod(shape) // next(size for size in shape if size > 1)
            return random.standard_normal(shape, np.float32) * np.float32(math.sqrt(2 / fan_in))
        case ("BatchNormalization", 1 | 4) | ("Mul", _):
            after = readers.get(node.output[0])
            is_branch = name == node.input[1] and after is not None and after.op_type == "Sum"
            return (random.uniform(0.8, 1.2, shape) * (_RESIDUAL_SCALE if is_branch else 1)).astype(np.float32)
    return random.normal(0, 0.1, shape).astype(np.float32)
