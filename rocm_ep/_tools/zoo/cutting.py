"""Compares a model piece by piece, each piece on the CPU's inputs.

Quantising, or taking the phase of a spectrum, turns a rounding error into a step. Past such a node, two right
implementations disagree.
"""

from collections.abc import Collection, Mapping

import onnx
from onnx import helper

from rocm_ep._graph.model import Array

_GIVEN = "given:"


def computed_tensors(model: onnx.ModelProto) -> list[str]:
    """Those whose values depend on the inputs' values, rather than on their shapes or on constants alone."""
    varying = {item.name for item in model.graph.input} - {tensor.name for tensor in model.graph.initializer}
    names: list[str] = []
    for node in model.graph.node:
        if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(node.input):
            names += filter(None, node.output)
            varying.update(filter(None, node.output))
    return names


def expose(model: onnx.ModelProto, names: Collection[str]) -> None:
    """Makes the named tensors outputs too."""
    outputs = {item.name for item in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in outputs)


def cut(model: onnx.ModelProto, values: Mapping[str, Array]) -> dict[str, Array]:
    """Makes every reader of these tensors read a new input instead. Gives the feeds for those inputs."""
    feeds = {}
    for node in model.graph.node:
        for position, name in enumerate(node.input):
            if name in values:
                node.input[position] = _GIVEN + name
                feeds[_GIVEN + name] = values[name]
    for name, value in feeds.items():
        model.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        )
    return feeds
