"""The plugin's shared library, with this process's compile service attached."""

import atexit
import ctypes
import threading
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_size_t, c_void_p, py_object
from pathlib import Path
from typing import Any

from rocm_ep._base import paths
from rocm_ep._base.child import Message
from rocm_ep._base.errors import ProviderError
from rocm_ep._toolchain.installs import share_package_folders

_lock = threading.Lock()
_loaded: dict[str, ctypes.CDLL] = {}


class _MessagePart(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


_PUT = CFUNCTYPE(None, c_void_p, POINTER(_MessagePart), c_size_t)


@CFUNCTYPE(None, POINTER(c_void_p), POINTER(_MessagePart), c_size_t, _PUT, c_void_p)  # type: ignore[untyped-decorator]
def _answer(reference: Any, parts: Any, count: int, put: Any, receiver: int) -> None:
    """The plugin owns a reference to its conversation. It gives that back with a question that has no parts."""
    from rocm_ep._plugin.conversation import Conversation

    if not reference[0]:
        conversation = Conversation()
        ctypes.pythonapi.Py_IncRef(py_object(conversation))
        reference[0] = id(conversation)
    conversation = ctypes.cast(reference[0], py_object).value
    if count:
        _exchange(conversation.answer, parts[:count], lambda reply: put(receiver, reply, len(reply)))
    else:
        ctypes.pythonapi.Py_DecRef(py_object(conversation))


def _exchange(
    answer: Callable[[Message], Message], question: Sequence[_MessagePart], put: Callable[[Any], None]
) -> None:
    import numpy as np

    reply = [np.frombuffer(part, np.uint8) for part in answer([_view_bytes(part.data, part.size) for part in question])]
    put((_MessagePart * len(reply))(*(_MessagePart(part.ctypes.data, part.size) for part in reply)))


def _view_bytes(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address) if size else b"").cast("B")


def get_library_path() -> str:
    """The plugin, for onnxruntime.register_execution_provider_library or its equal in another language."""
    share_package_folders()
    return str(_load("librocm_ep_onnxruntime.so")._name)


def get_genai_library_path() -> str:
    """The plugin's build for onnxruntime-genai."""
    share_package_folders()
    return str(_load("librocm_ep_genai.so")._name)


def count_launches() -> int:
    """The kernels that this process has launched through the plugin."""
    return sum(library.rocm_ep_count_launches() for library in list(_loaded.values()))


class _Attachment:
    """The library outlives the interpreter, so the compiler must be detached, but any exit handler may still need it.

    atexit drops its handlers' arguments once all of them have run.
    """

    def __init__(self, library: ctypes.CDLL) -> None:
        self._attach = library.rocm_ep_attach_compiler
        self._attach(_answer)

    def __del__(self) -> None:
        self._attach(None)


def _load(name: str) -> ctypes.CDLL:
    with _lock:
        if name not in _loaded:
            _loaded[name] = _open(paths.library_dir() / name)
        return _loaded[name]


def _open(path: Path) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise ProviderError(f"The plugin could not be loaded: {error}. Reinstall rocm-ep.") from error
    library.rocm_ep_count_launches.restype = ctypes.c_uint64
    atexit.register(id, _Attachment(library))
    return library
