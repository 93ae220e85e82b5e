"""A compile worker: a script that serves requests on the socket that is its standard input.

It imports nothing of rocm_ep, so it starts fast, and its messages are plain tuples and dicts.
"""

import contextlib
import ctypes
import importlib
import os
import pickle
import queue
import resource
import shutil
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any, Literal

# The source, the headers by name, and the compiler's options.
Request = tuple[bytes, dict[bytes, bytes], list[bytes]]
# With "built" comes the code object, and with the others the reason.
Reply = tuple[Literal["built", "rejected", "unavailable"], bytes]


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


def _receive(connection: socket.socket, requests: queue.SimpleQueue[Request], scratch: str) -> None:
    """On a thread of its own, so that the worker leaves with its parent even in mid-compile."""
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), connection.makefile("rb") as stream:
        while True:
            requests.put(pickle.load(stream))
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _serve(compiler: str, library: str, scratch: str, *search_path: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashes are expected, and reported
    sys.path += search_path
    connection = socket.socket(fileno=0)
    requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(connection, requests, scratch), daemon=True).start()
    try:
        ctypes.CDLL(library)  # by its real path, from which it finds its own dependencies
        build = {"hipRTC": _load_hiprtc, "NVRTC": _load_nvrtc}[compiler]()
    except (ImportError, OSError, RuntimeError) as error:
        failure: Reply = "unavailable", str(error).encode(errors="replace")
        build = lambda _: failure  # noqa: E731
    while True:
        reply = pickle.dumps(build(requests.get()))
        connection.sendall(len(reply).to_bytes(8, "little") + reply)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
