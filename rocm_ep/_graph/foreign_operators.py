"""The types of operators that ONNX has no inference for: a few of its own, and ONNX Runtime's."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from onnx import TensorProto, TypeProto

from rocm_ep._graph import custom_shapes
from rocm_ep._graph.custom_operators import find_custom
from rocm_ep._graph.model import Node, ValueType
from rocm_ep._graph.value_types import ELEMENT_TYPES, read_type, tensor_type, write_type
from rocm_ep._graph.write import find_schema

KNOWN_DOMAINS = ("", "ai.onnx.ml", "com.microsoft")
_ATTRIBUTE_TYPES = {"INT": int, "FLOAT": float, "STRING": str, "INTS": tuple, "FLOATS": tuple, "STRINGS": tuple}
# Where the schema leaves an output's type open, it is that of the first of these inputs that the node has.
_TYPE_SOURCES = {
    "GridSample": (0,),
    "GroupQueryAttention": (0,),
    "LinearAttention": (0,),
    "MultiHeadAttention": (0,),
    "QGemm": (8, 1),
}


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
    if (custom := find_custom(node)) and position < len(custom.outputs):
        element = custom.outputs[position].element
        if element in custom_shapes.ELEMENT_TYPES:
            return tensor_type(ELEMENT_TYPES[custom_shapes.ELEMENT_TYPES[element]], None)
        return next(
            (name for name, rule in zip(node.inputs, custom.inputs, strict=False) if rule.element == element), None
        )
    signature = _signature(node.op_type, node.domain, node.opset)
    if position >= len(signature.outputs):
        return None
    variable, allowed = signature.outputs[position]
    for formal, name in zip(signature.inputs, node.inputs, strict=False):
        if name and formal == variable:
            return name
    if position and node.op_type in ("LayerNormalization", "SimplifiedLayerNormalization"):
        stash_type = node.attributes.get("stash_type", TensorProto.FLOAT)
        return tensor_type(stash_type, None) if stash_type in (TensorProto.FLOAT, TensorProto.DOUBLE) else None
    if len(allowed) != 1:
        sources = (node.inputs[i] for i in _TYPE_SOURCES.get(node.op_type, ()) if i < len(node.inputs))
        return next(filter(None, sources), None)
    proto = TypeProto()
    write_type(ValueType(None, None, allowed[0]), proto)
    return read_type(proto)


def schema_mismatch(node: Node, types: Mapping[str, ValueType]) -> str | None:
    """What ONNX Runtime's checker would hold against a node of one of its own operators."""
    schema = _onnxruntime_schemas().get((node.domain, node.op_type))
    if schema is None:
        return None
    for name, declared in schema.attributes.items():
        wanted = _ATTRIBUTE_TYPES.get(declared.type.name, object)
        if name in node.attributes and not isinstance(node.attributes[name], wanted):
            return f"attribute {name} has the wrong type"
    bound: dict[str, str] = {}
    for formal, name in zip(schema.inputs, node.inputs, strict=False):
        if not name or not formal.isHomogeneous:
            continue
        described = types[name].description
        if bound.setdefault(formal.typeStr, described) != described:
            return f"type {described} of {name!r} differs from another input's"
        if described not in formal.types:
            return f"type {described} of {name!r} is not allowed for input {formal.name}"
    return None


@functools.lru_cache(maxsize=1024)
def _signature(op_type: str, domain: str, opset: int) -> _Signature:
    if schema := find_schema(op_type, domain, opset):
        outputs = tuple((formal.type_str, tuple(formal.types)) for formal in schema.outputs if formal.is_homogeneous)
        return _Signature(tuple(formal.type_str for formal in schema.inputs), outputs)
    if domain in KNOWN_DOMAINS and (theirs := _onnxruntime_schemas().get((domain, op_type))):
        outputs = tuple((formal.typeStr, tuple(formal.types)) for formal in theirs.outputs if formal.isHomogeneous)
        return _Signature(tuple(formal.typeStr for formal in theirs.inputs), outputs)
    return _Signature((), ())


@functools.cache
def _onnxruntime_schemas() -> dict[tuple[str, str], Any]:
    """The oldest version of each: where ONNX has since taken an operator over, that is ONNX Runtime's own."""
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    schemas: list[Any] = getattr(state, "get_all_operator_schema", list)()  # a build can leave it out
    return {(schema.domain, schema.name): schema for schema in sorted(schemas, key=lambda s: -s.since_version)}
