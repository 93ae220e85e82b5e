"""Carries the element types that NumPy lacks, such as bfloat16, into and out of onnxruntime."""

import ctypes
from typing import Any

import numpy as np
import onnxruntime

from rocm_ep._base.errors import InputError
from rocm_ep._graph.model import Array
from rocm_ep._graph.tensors import pack, unpack
from rocm_ep._graph.value_types import DTYPES, ELEMENT_TYPES

_USER_DEFINED = 2  # a value of dtype.isbuiltin


def is_extended(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype.isbuiltin == _USER_DEFINED


def to_ort_value(array: Array) -> onnxruntime.OrtValue:
    if not is_extended(array.dtype):
        return onnxruntime.OrtValue.ortvalue_from_numpy(np.asarray(array, order="C"))
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, ELEMENT_TYPES[array.dtype])
    if data := bytes(pack(array)):
        ctypes.memmove(value.data_ptr(), data, min(len(data), value.tensor_size_in_bytes()))
    return value


def view_ort_value(value: onnxruntime.OrtValue) -> Array:
    """An array over the tensor's own memory, which it keeps alive. Strings and packed types are copied."""
    if not value.is_tensor() or value.device_name().lower() != "cpu":
        raise InputError("An onnxruntime.OrtValue must be a tensor on the CPU here. Use rocm_ep.OrtValue for a GPU.")
    dtype, shape = DTYPES[value.element_type()], tuple(value.shape())
    if dtype.hasobject:
        return np.asarray(value.numpy())
    if not (size := value.tensor_size_in_bytes()):
        return np.empty(shape, dtype)
    memory: Any = (ctypes.c_char * size).from_address(value.data_ptr())
    memory.owner = value
    return unpack(memoryview(memory).cast("B"), value.element_type(), shape)
