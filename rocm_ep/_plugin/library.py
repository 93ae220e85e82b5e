"""The plugin's shared library, with this process's compiler attached."""

import atexit
import ctypes
import functools
from ctypes import CFUNCTYPE, c_char_p, c_size_t, c_void_p
from typing import Any

from rocm_ep._base import paths
from rocm_ep._base.errors import ProviderError

_PUT = CFUNCTYPE(None, c_void_p, c_char_p, c_void_p, c_size_t)


@CFUNCTYPE(None, c_void_p, c_size_t, _PUT, c_void_p)  # type: ignore[untyped-decorator]
def _answer(*arguments: Any) -> None:
    from rocm_ep._plugin.compiler import answer

    answer(*arguments)


def get_library_path() -> str:
    """The plugin, for onnxruntime.register_execution_provider_library or its equal in another language."""
    return str(_load()._name)


def count_launches() -> int:
    """The kernels that this process has launched through the plugin."""
    return int(_load().rocm_ep_count_launches())


@functools.cache
def _load() -> ctypes.CDLL:
    path = paths.library_dir() / "librocm_ep_onnxruntime.so"
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise ProviderError(f"The plugin could not be loaded: {error}. Reinstall rocm-ep.") from error
    library.rocm_ep_count_launches.restype = ctypes.c_uint64
    library.rocm_ep_attach_compiler(_answer)
    atexit.register(library.rocm_ep_attach_compiler, None)  # the library outlives the interpreter
    return library
