"""An open provider: one library, one device and one set of options."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy.typing as npt

from rocm_ep._base.errors import ProviderError
from rocm_ep._graph.model import Array, Graph
from rocm_ep._runtime.registry import abi
from rocm_ep._runtime.registry.executable import Executable
from rocm_ep._runtime.registry.host import HOST, Blob, request_for
from rocm_ep._runtime.registry.library import Library, find_library, release_with
from rocm_ep._runtime.registry.memory import DeviceArray, dense
from rocm_ep._toolchain.source import Progress


@dataclass(frozen=True)
class Compiled:
    blob: Blob
    kernels_compiled: int  # cache hits apart


def open_provider(name: str, options: Mapping[str, str] | None = None) -> "Provider":
    """Raises ProviderError where the provider cannot be used on this machine, and InputError for a bad option value."""
    return Provider(find_library(name), options or {})


class Provider:
    """Safe to share between threads. It closes once it, and all that it made, have been dropped."""

    def __init__(self, library: Library, options: Mapping[str, str]) -> None:
        pairs = [abi.Option(abi.encode_text(key), abi.encode_text(value)) for key, value in options.items()]
        self.library = library
        self.handle = ctypes.c_void_p()
        library.check(library.api.open(HOST, (abi.Option * len(pairs))(*pairs), len(pairs), self.handle))
        release_with(self, library.api.close, self.handle)

        info = abi.ProviderInfo()
        library.api.describe(self.handle, info)
        self.name = library.name
        self.device_id: int = info.device_id
        self.target = abi.decode_text(info.target)  # such as gfx1100, emulated-gfx942 or sm_90
        # Every option that the provider understands, with its value in effect. It has ignored any other.
        self.options = {abi.decode_text(o.key): abi.decode_text(o.value) for o in info.options[: info.option_count]}
        self.warnings = abi.decode_text(info.warnings).splitlines()
        self.user_stream: int = info.user_stream or 0  # the one that the options name
        self.own_stream: int = info.own_stream or 0

    def get_capability(self, graph: Graph) -> tuple[str | None, ...]:
        """For each node: None if the provider takes it, else why not."""
        with request_for(graph) as request:
            self.library.check(self.library.api.get_capability(self.handle, request.handle))
        return tuple(request.reasons)

    def compile(self, graph: Graph, *, complete: bool = False, progress: Progress | None = None) -> Compiled:
        """Compiles a partition whose nodes the provider took. What the compiler raises comes through unchanged."""
        with request_for(graph, progress) as request:
            self.library.check(self.library.api.compile(self.handle, request.handle, complete))
        if request.blob is None:
            raise ProviderError(f"{self.name} returned from compile without calling set_blob.")
        return Compiled(request.blob, request.kernels_compiled)

    def load(self, blob: Blob, output_count: int) -> Executable:
        """Loads a blob that was compiled with `complete=True`. The blob is not needed afterwards."""
        return Executable(self, Compiled(blob, 0), output_count)

    def prepare(self, graph: Graph, progress: Progress | None = None) -> Executable:
        """Compiles and loads a partition. If a run needs the complete blob, that run compiles it."""
        return Executable(
            self,
            self.compile(graph, progress=progress),
            len(graph.outputs),
            lambda: self.compile(graph, complete=True, progress=progress),
        )

    def empty(self, shape: Sequence[int], dtype: npt.DTypeLike) -> DeviceArray:
        return DeviceArray(self, shape, dtype)

    def to_device(self, array: Array) -> DeviceArray:
        array = dense(array)
        result = DeviceArray(self, array.shape, array.dtype)
        result.copy_from(array)
        return result

    def synchronize(self, stream: int = 0) -> None:
        """Waits for the work on a stream, or with none for all the work on the device."""
        if self.library.api.synchronize_stream:
            self.library.check(self.library.api.synchronize_stream(self.handle, stream))

    def shares_memory_with(self, other: "Provider") -> bool:
        return (self.library, self.device_id, self.target) == (other.library, other.device_id, other.target)
