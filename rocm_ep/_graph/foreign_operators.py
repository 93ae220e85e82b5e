"""What the outputs are of operators that ONNX does not define, chiefly ONNX Runtime's com.microsoft domain."""

import functools
from typing import Any

from onnx import TypeProto

from rocm_ep._graph.model import Node, ValueType
from rocm_ep._graph.value_types import read_type, write_type

# The first output has the shape of the first input.
_SHAPE_KEEPING = frozenset(
    {
        "BiasAdd",
        "BiasGelu",
        "BiasSoftmax",
        "DequantizeLinear",
        "FastGelu",
        "Gelu",
        "GroupNorm",
        "LayerNormalization",
        "QLinearLeakyRelu",
        "QLinearSigmoid",
        "QLinearSoftmax",
        "QuantizeLinear",
        "QuickGelu",
        "RotaryEmbedding",
        "SimplifiedLayerNormalization",
        "SkipGroupNorm",
        "SkipLayerNormalization",
        "SkipSimplifiedLayerNormalization",
    }
)
_ONNX_RUNTIME_DOMAINS = ("", "com.microsoft")


def output_type(node: Node, position: int) -> str | ValueType | None:
    """An output's element type, or the name of an input that shares it. None unless ONNX Runtime knows it."""
    schema = _schemas().get((node.domain, node.op_type)) if node.domain in _ONNX_RUNTIME_DOMAINS else None
    if schema is None or position >= len(schema.outputs) or not schema.outputs[position].isHomogeneous:
        return None
    output = schema.outputs[position]
    for formal, name in zip(schema.inputs, node.inputs, strict=False):
        if name and formal.typeStr == output.typeStr:
            return name
    if len(output.types) != 1:
        return None
    proto = TypeProto()
    write_type(ValueType(None, None, next(iter(output.types))), proto)
    return read_type(proto)


def keeps_shape(node: Node, position: int) -> bool:
    return position == 0 and node.domain in _ONNX_RUNTIME_DOMAINS and node.op_type in _SHAPE_KEEPING


@functools.cache
def _schemas() -> dict[tuple[str, str], Any]:
    """The oldest version of each: where ONNX has since taken an operator over, that is ONNX Runtime's own."""
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    schemas: list[Any] = getattr(state, "get_all_operator_schema", list)()  # a build can leave it out
    return {(schema.domain, schema.name): schema for schema in sorted(schemas, key=lambda s: -s.since_version)}
