"""rocm_ep_provider.h, restated for ctypes."""

import enum
from collections.abc import Callable
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    addressof,
    c_char,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

from rocm_ep._graph.model import Array

VERSION = 3
MAX_RANK = 32
DEFAULT_STREAM = 1
ENTRY_POINT = "rocm_ep_get_provider_api"


class Status(enum.IntEnum):
    OK = 0
    FAILED = 1
    UNAVAILABLE = 2
    INVALID_INPUT = 3
    INVALID_BLOB = 4
    OUT_OF_MEMORY = 5
    NEEDS_COMPLETE = 6
    HOST_FAILED = 7


class Memory(enum.IntEnum):
    HOST = 0
    DEVICE = 1
    PINNED = 2
    MANAGED = 3


class AttributeKind(enum.IntEnum):
    ABSENT = 0
    INTS = 1
    FLOATS = 2
    STRINGS = 3
    TENSORS = 4
    GRAPHS = 5


class Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("element_type", c_int32),
        ("memory", c_int32),
        ("rank", c_int64),
        ("dims", c_int64 * MAX_RANK),
    )


class Location(Structure):
    _fields_ = (("memory", c_int32), ("device_id", c_int32))


class Option(Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p))


class Names(Structure):
    _fields_ = (("items", POINTER(c_char_p)), ("count", c_size_t))


class GraphInfo(Structure):
    _fields_ = (("node_count", c_size_t), ("inputs", Names), ("outputs", Names))


class Node(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("op_type", c_char_p),
        ("domain", c_char_p),
        ("opset", c_int64),
        ("inputs", Names),
        ("outputs", Names),
        ("attributes", Names),
    )


class Value(Structure):
    _fields_ = (("tensor", Tensor), ("is_constant", c_int32))


class Attribute(Structure):
    _fields_ = (("kind", c_int32), ("count", c_size_t), ("items", c_void_p))


class Host(Structure):
    _fields_ = (
        ("get_graph_info", CFUNCTYPE(c_int, c_void_p, POINTER(GraphInfo))),
        ("get_node", CFUNCTYPE(c_int, c_void_p, c_size_t, POINTER(Node))),
        ("get_attribute", CFUNCTYPE(c_int, c_void_p, c_size_t, c_char_p, POINTER(Attribute))),
        ("get_value", CFUNCTYPE(c_int, c_void_p, c_char_p, POINTER(Value))),
        ("take_node", CFUNCTYPE(c_int, c_void_p, c_size_t)),
        ("decline_node", CFUNCTYPE(c_int, c_void_p, c_size_t, c_char_p)),
        ("set_blob", CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t, c_size_t)),
        ("report_progress", CFUNCTYPE(c_int, c_void_p, c_size_t, c_size_t)),
        ("plan_capability", CFUNCTYPE(c_int, c_void_p, c_char_p, POINTER(Option), c_size_t)),
        ("plan_compile", CFUNCTYPE(c_int, c_void_p, c_char_p, POINTER(Option), c_size_t, c_int32)),
    )


class ProviderInfo(Structure):
    _fields_ = (
        ("target", c_char_p),
        ("device_id", c_int32),
        ("options", POINTER(Option)),
        ("option_count", c_size_t),
        ("warnings", c_char_p),
        ("user_stream", c_void_p),
        ("own_stream", c_void_p),
    )


class Run(Structure):
    _fields_ = (
        ("inputs", c_void_p),
        ("input_count", c_size_t),
        ("outputs", c_void_p),
        ("output_count", c_size_t),
        ("stream", c_void_p),
        ("state", c_void_p),
        ("launches", c_uint64),
        ("arena_bytes", c_uint64),
        ("report_launch", c_void_p),
        ("should_stop", c_void_p),
    )


class ProviderApi(Structure):
    _fields_ = (
        ("abi_version", c_uint32),
        ("last_error", CFUNCTYPE(c_char_p)),
        ("count_devices", CFUNCTYPE(c_int, POINTER(c_int32))),
        ("open", CFUNCTYPE(c_int, POINTER(Host), POINTER(Option), c_size_t, POINTER(c_void_p))),
        ("close", CFUNCTYPE(None, c_void_p)),
        ("describe", CFUNCTYPE(None, c_void_p, POINTER(ProviderInfo))),
        ("get_capability", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("compile", CFUNCTYPE(c_int, c_void_p, c_void_p, c_int32)),
        ("load", CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t, POINTER(c_void_p))),
        ("unload", CFUNCTYPE(None, c_void_p)),
        ("start_run", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("finish_run", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("cancel_run", CFUNCTYPE(None, c_void_p, c_void_p)),
        ("allocate", CFUNCTYPE(c_int, c_void_p, c_size_t, c_int, POINTER(c_void_p))),
        ("deallocate", CFUNCTYPE(None, c_void_p, c_void_p)),
        ("copy", CFUNCTYPE(c_int, c_void_p, c_void_p, c_int, c_void_p, c_int, c_size_t, c_void_p)),
        ("locate", CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t, POINTER(Location))),
        ("trim", CFUNCTYPE(c_int, c_void_p)),
        ("create_stream", CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))),
        ("destroy_stream", CFUNCTYPE(None, c_void_p, c_void_p)),
        ("synchronize_stream", CFUNCTYPE(c_int, c_void_p, c_void_p)),
    )


# Raises for an array that is strided, read-only or empty, or of a type that has no buffer format.
first_byte: Callable[[Any], c_char] = c_char.from_buffer


def address_of(array: Array) -> int:
    """Where a C-contiguous array's elements are."""
    try:
        return addressof(first_byte(array))  # three times as fast as `.ctypes`
    except (TypeError, ValueError):
        return array.ctypes.data


def encode_text(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def decode_text(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")
