"""DLPack capsules, in and out, wherever their memory is."""

import ctypes
import enum
from ctypes import Structure, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocm_ep._base.errors import InputError
from rocm_ep._graph.model import Array
from rocm_ep._plan.element_types import DTYPES, ELEMENT_TYPES

VERSION = (1, 1)

_READ_ONLY = 1
_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL = 0, 1, 2, 4, 5, 6
# ONNX's number for each type, by DLPack's code and bits. Narrower types are packed in DLPack, and not here.
_ELEMENT_TYPES = {
    **{(_INT, bits): number for bits, number in ((8, 3), (16, 5), (32, 6), (64, 7))},
    **{(_UINT, bits): number for bits, number in ((8, 2), (16, 4), (32, 12), (64, 13))},
    **{(_FLOAT, bits): number for bits, number in ((16, 10), (32, 1), (64, 11))},
    **{(_COMPLEX, bits): number for bits, number in ((64, 14), (128, 15))},
    **{(float8, 8): number for float8, number in ((10, 17), (11, 18), (12, 19), (13, 20), (14, 24))},
    (_BFLOAT, 16): 16,
    (_BOOL, 8): 9,
}
_CODES = {number: code for (code, _), number in _ELEMENT_TYPES.items()}


class DeviceType(enum.IntEnum):
    CPU = 1
    CUDA = 2
    CUDA_HOST = 3
    ROCM = 10
    ROCM_HOST = 11
    CUDA_MANAGED = 13


class _Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


@dataclass(frozen=True)
class View:
    """A tensor in someone else's memory."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...] | None = None  # in bytes; None where it is dense and row-major
    writable: bool = True
    owner: object = None  # keeps the memory alive

    @property
    def __array_interface__(self) -> dict[str, Any]:
        layout = {"shape": self.shape, "strides": self.strides, "typestr": f"|V{self.dtype.itemsize}"}
        return {"version": 3, "data": (self.address, not self.writable), **layout}

    def as_array(self) -> Array:
        """An array at the address, which keeps the owner alive. Its elements can be read only in host memory."""
        return np.empty(self.shape, self.dtype) if 0 in self.shape else np.asarray(self).view(self.dtype)


def is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def read_capsule(capsule: object) -> View:
    """The view keeps the capsule, unconsumed, so that the capsule's own destructor frees the tensor."""
    tensor, flags = _open(capsule)
    if tensor.device_type not in set(DeviceType):
        raise InputError(f"The tensor is on DLPack's device type {tensor.device_type}. Move it to the CPU or a GPU.")
    number = _ELEMENT_TYPES.get((tensor.code, tensor.bits))
    if number is None or tensor.lanes != 1:
        raise InputError(f"DLPack's element type {tensor.code} of {tensor.bits} bits is not supported. Convert it.")
    dtype, rank = DTYPES[number], tensor.rank
    strides = tuple(step * dtype.itemsize for step in tensor.strides[:rank]) if rank and tensor.strides else None
    address = (tensor.data or 0) + tensor.byte_offset
    return View(address, tuple(tensor.shape[:rank]), dtype, strides, not flags & _READ_ONLY, capsule)


def make_capsule(view: View, device: tuple[int, int], max_version: tuple[int, int] | None) -> Any:
    """NumPy makes it, and we correct the device and the type: its deleter is safe on any thread, and at exit."""
    code = _CODES.get(ELEMENT_TYPES[view.dtype])
    if code is None:
        raise BufferError(f"DLPack packs {view.dtype}, and rocm-ep gives each element a byte. Use numpy().")
    array = view.as_array()
    carrier = array if array.dtype.kind == "c" else array.view(f"u{array.itemsize}")
    takes_version = max_version is not None and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    capsule = carrier.__dlpack__(max_version=max_version) if takes_version else carrier.__dlpack__()
    tensor, _ = _open(capsule)
    tensor.code = code
    tensor.device_type, tensor.device_id = device
    if not array.size:
        tensor.data = None
    return capsule


def _open(capsule: object) -> tuple[_Tensor, int]:
    name = _name_of(capsule) if is_capsule(capsule) else None
    if name == b"dltensor":
        return _Tensor.from_address(_pointer_of(capsule, name)), 0
    if name != b"dltensor_versioned":
        raise InputError("That is not a DLPack capsule, or it has been used already. Pass the tensor itself.")
    versioned = _Versioned.from_address(_pointer_of(capsule, name))
    if versioned.major != VERSION[0]:
        raise InputError(f"The tensor is of DLPack {versioned.major}, and rocm-ep reads {VERSION[0]}. Upgrade rocm-ep.")
    return versioned.tensor, versioned.flags
