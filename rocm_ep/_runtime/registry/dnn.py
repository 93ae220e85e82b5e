"""Asks one of our providers about its DNN library, through the start of rocm_ep_dnn.h's table."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_uint32, c_void_p

from rocm_ep._runtime.registry.provider import Provider

_VERSION = 1


class _DnnApi(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("library_name", c_char_p),
        ("find_function", c_void_p),
        ("get_handle", CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(c_void_p))),
    )


def why_no_dnn_library(provider: Provider) -> str | None:
    """None if it loads and gives a handle."""
    get_api = ctypes.CDLL(str(provider.library.path)).rocm_ep_get_dnn_api
    get_api.argtypes, get_api.restype = (c_uint32,), POINTER(_DnnApi)
    status = get_api(_VERSION).contents.get_handle(provider.handle, None, c_void_p())
    return str(provider.library.error(status)) if status else None
