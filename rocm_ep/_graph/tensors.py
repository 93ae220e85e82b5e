"""Converts between ONNX's TensorProto and arrays. Types narrower than a byte get a byte per element."""

import math
import os
from collections.abc import Callable

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from rocm_ep._base.errors import InputError, ModelError
from rocm_ep._graph.files import DataFiles
from rocm_ep._graph.limits import MOST_SPARSE_BYTES
from rocm_ep._graph.model import Array
from rocm_ep._graph.overrides import Overrides
from rocm_ep._graph.raw import array_bytes, decode_text, encode_text
from rocm_ep._graph.value_types import DTYPES, ELEMENT_TYPES

_BITS_BY_NAME = {"INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "INT2": 2, "UINT2": 2, "FLOAT6E2M3": 6, "FLOAT6E3M2": 6}
PACKED_BITS = {code: _BITS_BY_NAME[name] for name, code in TensorProto.DataType.items() if name in _BITS_BY_NAME}


class TensorReader:
    """Reads tensors as read-only arrays, which are views of the model's bytes wherever they can be."""

    def __init__(
        self, resolve: Callable[[bytes], bytes | memoryview], files: DataFiles, overrides: Overrides | None = None
    ) -> None:
        self._overrides = Overrides() if overrides is None else overrides
        self.resolve = resolve
        self._files = files
        self._sparse_bytes = 0

    def dense(self, tensor: TensorProto) -> Array:
        if tensor.data_type not in DTYPES:
            raise ModelError(
                f"The tensor {tensor.name!r} has the unknown element type {tensor.data_type}. "
                "If the model is newer than the installed onnx package, upgrade that."
            )
        if tensor.name in self._overrides.weights:
            return self._overridden(tensor)
        try:
            if any(size < 0 for size in tensor.dims):
                raise ValueError(f"its shape is {list(tensor.dims)}")
            if tensor.data_location == TensorProto.EXTERNAL:
                array = unpack(self._external(tensor), tensor.data_type, tuple(tensor.dims))
            elif tensor.HasField("raw_data") and tensor.data_type != TensorProto.STRING:
                array = unpack(self.resolve(tensor.raw_data), tensor.data_type, tuple(tensor.dims))
            elif tensor.data_type == TensorProto.STRING:
                array = np.array([decode_text(item) for item in tensor.string_data], object).reshape(tensor.dims)
            else:
                array = numpy_helper.to_array(tensor)
        except (ValueError, TypeError) as error:
            raise ModelError(f"The tensor {tensor.name!r} is damaged: {error}. Export the model again.") from None
        array.flags.writeable = False
        return array

    def sparse(self, tensor: SparseTensorProto) -> Array:
        values, indices = self.dense(tensor.values), self.dense(tensor.indices)
        self._sparse_bytes += abs(math.prod(tensor.dims)) * values.itemsize
        if self._sparse_bytes > MOST_SPARSE_BYTES:
            raise ModelError(
                f"With {tensor.values.name!r}, sparse tensors pass the limit of {MOST_SPARSE_BYTES >> 30} GiB "
                "once they are dense. Store it dense, as external data."
            )
        try:
            array = np.full(tensor.dims, "", object) if values.dtype == object else np.zeros(tensor.dims, values.dtype)
            if indices.size and indices.min() < 0:
                raise IndexError("an index is negative")
            if indices.ndim == 2:
                indices = np.asarray(np.ravel_multi_index(tuple(indices.T), array.shape))
            array.reshape(-1)[indices] = values
        except (ValueError, IndexError, TypeError, MemoryError) as error:
            raise ModelError(
                f"The sparse tensor {tensor.values.name!r} is damaged: {error}. Export the model again."
            ) from None
        array.flags.writeable = False
        return array

    def _overridden(self, tensor: TensorProto) -> Array:
        array, dtype = self._overrides.weights[tensor.name].view(), DTYPES[tensor.data_type]
        if (array.dtype, array.shape) != (dtype, tuple(tensor.dims)):
            raise InputError(
                f"The initializer {tensor.name!r} is {dtype}{list(tensor.dims)} in the model, and "
                f"{array.dtype}{list(array.shape)} in SessionOptions. Give it the model's type and shape."
            )
        self._overrides.used.add(tensor.name)
        array.flags.writeable = False
        return array

    def _file(self, location: str) -> memoryview:
        for name, data in self._overrides.files.items():
            if os.path.normpath(name) == os.path.normpath(location):
                self._overrides.used.add(name)
                return memoryview(data)
        return self._files.read(location)

    def _external(self, tensor: TensorProto) -> memoryview:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = entries.get("location", ""), int(entries.get("offset", 0))
        length = int(entries.get("length", 0)) or _packed_size(tensor.data_type, math.prod(tensor.dims))
        if offset < 0 or length < 0:
            raise ValueError("its external data has a negative offset or length")
        data = self._file(location)
        if offset + length > len(data):
            raise ModelError(
                f"The external data {location!r} has {len(data):,} bytes, but the tensor {tensor.name!r} ends at "
                f"{offset + length:,}. The file is truncated or belongs to another model: download or export it again."
            )
        return data[offset : offset + length]


def unpack(data: bytes | memoryview, element_type: int, shape: tuple[int, ...]) -> Array:
    """The array that ONNX stores as `data`."""
    if len(data) != (expected := _packed_size(element_type, math.prod(shape))):
        raise ValueError(f"it has {len(data):,} bytes, where its shape {list(shape)} needs {expected:,}")
    if element_type in PACKED_BITS:
        return numpy_helper.to_array(TensorProto(data_type=element_type, dims=shape, raw_data=bytes(data)))
    return np.frombuffer(data, DTYPES[element_type]).reshape(shape)


def pack(array: Array) -> memoryview:
    """The bytes that ONNX stores for a numeric array."""
    if ELEMENT_TYPES[array.dtype] in PACKED_BITS:
        return memoryview(numpy_helper.from_array(array).raw_data)
    return array_bytes(array)


def write_tensor(array: Array, tensor: TensorProto) -> None:
    tensor.data_type = ELEMENT_TYPES[array.dtype]
    tensor.dims.extend(array.shape)
    if array.dtype == object:
        tensor.string_data.extend(encode_text(item) for item in array.flat)
    else:
        tensor.raw_data = bytes(pack(array))


def _packed_size(element_type: int, count: int) -> int:
    return -(-count * PACKED_BITS.get(element_type, 8 * DTYPES[element_type].itemsize) // 8)
