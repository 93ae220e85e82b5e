"""Drives the emulated HIP runtime directly, with no provider above it."""

import ctypes
import os
import shutil
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from rocm_ep._base import paths
from rocm_ep._base.targets import find_target
from rocm_ep._toolchain.build import build_kernels
from rocm_ep._toolchain.source import KernelSource

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2


class HipError(Exception):
    pass


class Counts(NamedTuple):
    uploads: int
    downloads: int
    pageable_bytes: int
    events: int
    pinned_bytes: int
    wave_steps: int


class EmulatedHip:
    """A copy of the runtime to itself, since the runtime reads its settings once.

    `hip.hipFree(pointer)` calls that function, with every integer as 64 bits, and raises if it fails.
    """

    def __init__(self, folder, arch, **settings):
        self.arch = arch
        self.library = ctypes.CDLL(shutil.copy(paths.library_dir() / "librocm_ep_emulator.so", folder))
        self.library.hipGetErrorName.restype = self.library.hipGetErrorString.restype = ctypes.c_char_p
        variables = {f"ROCM_EP_EMULATE_{name.upper()}": str(value) for name, value in settings.items()}
        with mock.patch.dict(os.environ, variables, ROCM_EP_EMULATE=arch):
            self.hipInit(0)

    @classmethod
    def under(cls, provider):
        """The copy that a provider uses, as another library in its process would share the runtime."""
        probe, answer = provider.empty([1], np.int8), ctypes.c_int()
        for link in Path("/proc/self/fd").iterdir():
            if "rocm_ep_emulator" in os.path.realpath(link):
                library = ctypes.CDLL(str(link))
                if not library.hipPointerGetAttribute(ctypes.byref(answer), 9, ctypes.c_int64(probe.address)):
                    hip = cls.__new__(cls)
                    hip.arch, hip.library = provider.target.removeprefix("emulated-"), library
                    library.hipGetErrorName.restype = library.hipGetErrorString.restype = ctypes.c_char_p
                    return hip
        raise LookupError(f"{provider.name} is not on the emulated device")

    def __getattr__(self, name):
        def call(*arguments):
            widened = (ctypes.c_int64(value) if isinstance(value, int) else value for value in arguments)
            if status := getattr(self.library, name)(*widened):
                parts = self.library.hipGetErrorName(status), self.library.hipGetErrorString(status)
                raise HipError(b": ".join(parts).decode())

        return call

    def create(self, function, *arguments):
        """For a function that returns a handle or an address through its first parameter."""
        handle = ctypes.c_int64()
        getattr(self, function)(ctypes.byref(handle), *arguments)
        return handle.value

    def take_counts(self):
        """Since the last call."""
        values = (ctypes.c_uint64 * len(Counts._fields))()
        self.hipEmulatorTakeCounts(values, len(values))
        return Counts(*values)

    def allocate(self, size):
        return self.create("hipMalloc", size)

    def upload(self, array):
        array = np.ascontiguousarray(array)
        address = self.allocate(array.nbytes)
        self.hipMemcpy(address, array.ctypes.data, array.nbytes, HOST_TO_DEVICE)
        return address

    def download(self, address, shape, dtype):
        array = np.empty(shape, dtype)
        self.hipMemcpy(array.ctypes.data, address, array.nbytes, DEVICE_TO_HOST)
        return array

    def build(self, bodies, includes=()):
        """The image of each kernel, given its CUDA source by its symbol."""
        sources = [KernelSource(symbol, includes, body) for symbol, body in bodies.items()]
        return dict(zip(bodies, build_kernels(sources, find_target(f"emulated-{self.arch}")).images, strict=True))

    def load(self, image, symbol):
        return self.create("hipModuleGetFunction", self.create("hipModuleLoadData", image), symbol.encode())

    def launch(self, function, blocks, threads, *arguments, lds_bytes=0, stream=0):
        """`blocks` and `threads` are a count along x, or all three."""
        grid, block = (size if isinstance(size, tuple) else (size, 1, 1) for size in (blocks, threads))
        self.hipModuleLaunchKernel(function, *grid, *block, lds_bytes, stream, pack(arguments), None)


def pack(arguments):
    """As kernelParams, each of 8 bytes."""
    return (ctypes.POINTER(ctypes.c_int64) * len(arguments))(*(ctypes.pointer(ctypes.c_int64(a)) for a in arguments))
