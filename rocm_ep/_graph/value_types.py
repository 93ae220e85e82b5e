"""Converts between ONNX's TypeProto and ValueType."""

import functools
import re
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, helper

from rocm_ep._graph.model import Array, DeclaredDim, ValueType

UNKNOWN = ValueType(None, None)

_NAMES: dict[int, str] = {code: name.lower() for name, code in TensorProto.DataType.items() if code}
_CODES = {name: code for code, name in _NAMES.items()}
_HELD_TENSOR = re.compile(r"(?:optional\()?(?:seq\()?tensor\((\w+)\)")
DTYPES: dict[int, np.dtype[Any]] = {code: np.dtype(helper.tensor_dtype_to_np_dtype(code)) for code in _NAMES}
ELEMENT_TYPES: dict[np.dtype[Any], int] = {dtype: code for code, dtype in DTYPES.items()}


@functools.lru_cache(maxsize=4096)
def tensor_type(element_type: int, shape: tuple[DeclaredDim, ...] | None) -> ValueType:
    if element_type not in _NAMES:
        return UNKNOWN
    dtype = None if element_type == TensorProto.STRING else DTYPES[element_type]
    return ValueType(dtype, shape, f"tensor({_NAMES[element_type]})")


def type_of_array(array: Array) -> ValueType:
    return tensor_type(ELEMENT_TYPES[array.dtype], array.shape)


def held_dtype(value_type: ValueType) -> np.dtype[Any] | None:
    """The element type of a tensor, of a sequence of tensors, or of an optional of either. None for strings."""
    if not value_type.is_container:
        return value_type.dtype
    found = _HELD_TENSOR.match(value_type.description)
    return tensor_type(_CODES.get(found[1], 0), None).dtype if found else None


def describe_value(value: Any) -> str:
    """ONNX's spelling of the type of an array, or of a sequence of them. "" where the value does not show it."""
    if isinstance(value, np.ndarray):
        return type_of_array(value).description
    inner = describe_value(value[0]) if isinstance(value, list) and value else ""
    return inner and f"seq({inner})"


def read_type(proto: TypeProto) -> ValueType:
    """The type as it is written, with a negative size read as None."""
    if not proto.HasField("tensor_type"):
        return ValueType(None, None, _describe(proto))
    tensor = proto.tensor_type
    if not tensor.HasField("shape"):
        return tensor_type(tensor.elem_type, None)
    shape = tuple(
        dim.dim_param or (dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None)
        for dim in tensor.shape.dim
    )
    return tensor_type(tensor.elem_type, shape)


def write_type(value_type: ValueType, proto: TypeProto) -> None:
    """Leaves `proto` unset where the type is unknown."""
    _write_description(value_type.description, proto)
    if value_type.shape is not None and value_type.description:
        shape = proto.tensor_type.shape
        shape.SetInParent()
        for size in value_type.shape:
            dim = shape.dim.add()
            if isinstance(size, str):
                dim.dim_param = size
            elif size is not None:
                dim.dim_value = size


def _describe(proto: TypeProto) -> str:
    """ONNX's spelling of the type, or "" where any part of it is missing."""
    match proto.WhichOneof("value"):
        case "tensor_type":
            kind, inner = "tensor(", _NAMES.get(proto.tensor_type.elem_type)
        case "sparse_tensor_type":
            kind, inner = "sparse_tensor(", _NAMES.get(proto.sparse_tensor_type.elem_type)
        case "sequence_type":
            kind, inner = "seq(", _describe(proto.sequence_type.elem_type)
        case "optional_type":
            kind, inner = "optional(", _describe(proto.optional_type.elem_type)
        case "map_type" if proto.map_type.key_type in _NAMES:
            kind, inner = f"map({_NAMES[proto.map_type.key_type]},", _describe(proto.map_type.value_type)
        case _:
            return ""
    return f"{kind}{inner})" if inner else ""


def _write_description(description: str, proto: TypeProto) -> None:
    kind, _, inner = description.removesuffix(")").partition("(")
    match kind:
        case "tensor":
            proto.tensor_type.elem_type = _CODES[inner]
        case "sparse_tensor":
            proto.sparse_tensor_type.elem_type = _CODES[inner]
        case "seq":
            _write_description(inner, proto.sequence_type.elem_type)
        case "optional":
            _write_description(inner, proto.optional_type.elem_type)
        case "map":
            key, _, value = inner.partition(",")
            proto.map_type.key_type = _CODES[key]
            _write_description(value, proto.map_type.value_type)
