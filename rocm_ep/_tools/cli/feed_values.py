"""Gives a value from a file its input's element type. Floats may be rounded; nothing else may change."""

import re
from typing import Any

import numpy as np
import onnx

from rocm_ep._base.errors import InputError
from rocm_ep._graph.model import Array
from rocm_ep._tools.cli.feed_files import is_shaped
from rocm_ep._tools.cli.output import log

# Strict JSON can only quote NaN and infinity, and JavaScript's writers quote 64-bit integers.
_QUOTED_INTEGER = re.compile(r"-?[0-9]{1,20}")
_QUOTED_FLOAT = re.compile(r"[+-]?(nan|inf|infinity|[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?)", re.IGNORECASE)


def element_type(description: str) -> np.dtype[Any] | None:
    """None unless ONNX's `description` is a tensor's."""
    element = re.fullmatch(r"tensor\((\w+)\)", description)
    if element is None:
        return None
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(element[1].upper())))


def as_input(value: Any, name: str, description: str, source: str) -> Any:
    wrapper, _, inner = description.removesuffix(")").partition("(")
    if wrapper == "optional":
        return None if value is None else as_input(value, name, inner, source)
    if wrapper == "seq" and isinstance(value, list):
        return [as_input(item, name, inner, source) for item in value]
    if (dtype := element_type(description)) is None:
        raise InputError(f"The input {name!r} is a {description}, which {source} does not hold. Feed it from Python.")
    try:
        return _from_array(value, dtype, name) if isinstance(value, np.ndarray) else _from_json(value, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{source} does not hold a {description} for the input {name!r}: {error}.") from None


def _from_array(array: Array, dtype: np.dtype[Any], name: str) -> Array:
    if array.dtype.newbyteorder("=") == dtype or (dtype.hasobject and array.dtype.kind in "OSU"):
        return array
    if (
        array.dtype.type is np.void
        and not array.dtype.fields
        and array.itemsize == dtype.itemsize
        and dtype.isbuiltin == 2
    ):
        return array.view(dtype)  # .npy has no name for bfloat16 and its kin
    # An image of bytes is never what a float input wants, so kinds do not change.
    if dtype.hasobject or array.dtype.kind not in ("biu" if _is_integer(dtype) else "f"):
        raise ValueError(f"it is {array.dtype}. Convert it with astype()")
    converted = _convert(array, dtype)
    log(f"Converted {name} from {array.dtype} to {dtype}")
    return converted


def _from_json(value: Any, dtype: np.dtype[Any]) -> Array:
    items = np.array(value["data"] if is_shaped(value) else value, object)
    if is_shaped(value):
        items = items.reshape(value["shape"])
    flat = items.reshape(-1)
    for position, item in enumerate(flat):
        if isinstance(item, list):
            raise ValueError("its lists differ in length")
        if isinstance(item, str) and not dtype.hasobject and _QUOTED_FLOAT.fullmatch(item):
            flat[position] = int(item) if _QUOTED_INTEGER.fullmatch(item) else float(item)
        elif not isinstance(item, str if dtype.hasobject else int | float):
            raise ValueError(f"it has {'null' if item is None else repr(item)[:40]} at {_place(position, items)}")
    return items if dtype.hasobject else _convert(items, dtype)


def _convert(array: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(all="ignore"):
        if _is_integer(dtype):
            converted = array.astype(dtype)
            changed = converted.astype(object) != array.astype(object)
        else:
            wide = array.astype(np.float64)
            converted = wide.astype(dtype)
            changed = np.isfinite(wide) & ~np.isfinite(converted.astype(np.complex128))
    if np.any(changed):
        position = int(np.argmax(changed))
        raise ValueError(f"{dtype} cannot hold the {array.reshape(-1)[position]} at {_place(position, array)}")
    return converted


def _is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or "int" in dtype.name


def _place(position: int, array: Array) -> list[int]:
    return [int(index) for index in np.unravel_index(position, array.shape)] if array.ndim else []
