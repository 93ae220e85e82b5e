"""The outputs of operators that ONNX has no inference for: a few of its own, and ONNX Runtime's."""

import functools
from dataclasses import dataclass
from typing import Any

from onnx import TypeProto

from rocm_ep._graph.model import Node, ValueType
from rocm_ep._graph.value_types import read_type, write_type
from rocm_ep._graph.write import find_schema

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
        "GroupNormalization",
        "Imputer",
        "LayerNormalization",
        "Normalizer",
        "QLinearLeakyRelu",
        "QLinearSigmoid",
        "QLinearSoftmax",
        "QuantizeLinear",
        "QuickGelu",
        "RotaryEmbedding",
        "Scaler",
        "SimplifiedLayerNormalization",
        "SkipGroupNorm",
        "SkipLayerNormalization",
        "SkipSimplifiedLayerNormalization",
    }
)
_KNOWN_DOMAINS = ("", "ai.onnx.ml", "com.microsoft")


@dataclass(frozen=True)
class _Signature:
    inputs: tuple[str, ...]  # type variables
    outputs: tuple[tuple[str, tuple[str, ...]], ...]  # each with the types that it may take


@functools.lru_cache(maxsize=1024)
def has_inference(op_type: str, domain: str, opset: int) -> bool:
    schema = find_schema(op_type, domain, opset)
    if schema is None:
        return False
    return bool(schema.has_type_and_shape_inference_function or schema.has_function)  # type: ignore[attr-defined]


def output_type(node: Node, position: int) -> str | ValueType | None:
    """An output's element type, or the name of an input that shares it. None unless a schema settles it."""
    signature = _signature(node.op_type, node.domain, node.opset)
    if position >= len(signature.outputs):
        return None
    variable, allowed = signature.outputs[position]
    for formal, name in zip(signature.inputs, node.inputs, strict=False):
        if name and formal == variable:
            return name
    if len(allowed) != 1:
        return None
    proto = TypeProto()
    write_type(ValueType(None, None, allowed[0]), proto)
    return read_type(proto)


def keeps_shape(node: Node, position: int) -> bool:
    return position == 0 and node.domain in _KNOWN_DOMAINS and node.op_type in _SHAPE_KEEPING


@functools.lru_cache(maxsize=1024)
def _signature(op_type: str, domain: str, opset: int) -> _Signature:
    if schema := find_schema(op_type, domain, opset):
        outputs = tuple((formal.type_str, tuple(formal.types)) for formal in schema.outputs if formal.is_homogeneous)
        return _Signature(tuple(formal.type_str for formal in schema.inputs), outputs)
    if domain in _KNOWN_DOMAINS and (theirs := _onnxruntime_schemas().get((domain, op_type))):
        outputs = tuple((formal.typeStr, tuple(formal.types)) for formal in theirs.outputs if formal.isHomogeneous)
        return _Signature(tuple(formal.typeStr for formal in theirs.inputs), outputs)
    return _Signature((), ())


@functools.cache
def _onnxruntime_schemas() -> dict[tuple[str, str], Any]:
    """The oldest version of each: where ONNX has since taken an operator over, that is ONNX Runtime's own."""
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    schemas: list[Any] = getattr(state, "get_all_operator_schema", list)()  # a build can leave it out
    return {(schema.domain, schema.name): schema for schema in sorted(schemas, key=lambda s: -s.since_version)}
