"""A compile worker: the program of a child process.

It imports nothing of rocm_ep, so it starts fast, and its messages are plain tuples and dicts.
"""

import ctypes
import functools
import importlib
import os
import pickle
import shutil
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

# The source, the headers by name, and the compiler's options.
Request = tuple[bytes, dict[bytes, bytes], list[bytes]]
# With "built" comes the code object, and with the others the reason.
Reply = tuple[Literal["built", "rejected", "unavailable"], bytes]

_SCRATCH = os.environ.get("ROCM_EP_WORKER_SCRATCH")  # the folder that the pool made for this worker


def _load_hiprtc() -> Callable[[Request], Reply]:
    # hip-python would prefer the rocm_sdk package to the library that the parent chose.
    sys.modules["rocm_sdk"] = None  # type: ignore[assignment]
    hiprtc = importlib.import_module("hip").hiprtc
    hiprtc.hiprtcVersion()  # the bindings load the library at their first call
    return lambda request: _compile(hiprtc, "hiprtc", "Code", request)


def _load_nvrtc() -> Callable[[Request], Reply]:
    from cuda.bindings import nvrtc

    _, *version = nvrtc.nvrtcVersion()
    # NVRTC's own cache would start the driver in every worker, only to store what we store.
    extra = [b"--no-cache"] if version >= [12, 9] else []
    return lambda request: _compile(nvrtc, "nvrtc", "CUBIN", (request[0], request[1], request[2] + extra))


def _compile(bindings: Any, prefix: str, product: str, request: Request) -> Reply:
    """hipRTC's interface is NVRTC's under another prefix."""
    source, headers, options = request

    def call(function: str, *arguments: object) -> Any:
        return getattr(bindings, prefix + function)(*arguments)

    def fetch(what: str) -> bytes:
        _, size = call(f"Get{what}Size", program)
        content = bytearray(size)
        if size:
            call(f"Get{what}", program, content)
        return bytes(content)

    status, program = call("CreateProgram", source, b"unit.cu", len(headers), list(headers.values()), list(headers))
    if status != 0:
        return "rejected", repr(status).encode()
    try:
        (status,) = call("CompileProgram", program, len(options), options)
        if status != 0:
            return "rejected", fetch("ProgramLog").rstrip(b"\0\n") or repr(status).encode()
        return "built", fetch(product)
    finally:
        # hipRTC takes the address of the handle.
        call("DestroyProgram", program.createRef() if prefix == "hiprtc" else program)


@functools.cache
def _load(compiler: str, parts: tuple[str, ...]) -> Callable[[Request], Reply]:
    try:
        for library in parts:
            ctypes.CDLL(library)  # by its real path, from which it finds its own dependencies
        return {"hipRTC": _load_hiprtc, "NVRTC": _load_nvrtc}[compiler]()
    except (ImportError, OSError, RuntimeError) as error:
        failure: Reply = "unavailable", str(error).encode(errors="replace")
        return lambda _: failure


def answer(message: Sequence[bytes]) -> list[bytes]:
    compiler, parts, request = pickle.loads(message[0])
    return [pickle.dumps(_load(compiler, parts)(request))]


def leave() -> None:
    """At once, even in mid-compile."""
    if _SCRATCH:
        shutil.rmtree(_SCRATCH, ignore_errors=True)
    os._exit(0)
