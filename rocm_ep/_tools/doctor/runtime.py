"""Asks the GPU's runtime about itself and its devices. This runs in a child process, since a broken one can crash."""

import ctypes
import os
import re
from dataclasses import dataclass
from pathlib import Path

from rocm_ep._base.errors import ProviderError
from rocm_ep._base.targets import PROVIDER_NAMES, is_emulated
from rocm_ep._runtime.registry import open_provider
from rocm_ep._runtime.registry.library import find_library
from rocm_ep._toolchain.libraries import find_loaded_runtime

_NAME_BYTES = 256
_ROCM_LIBRARY = re.compile(rb" (/.*/lib(?:amdhip64|hsa-runtime64|amd_comgr|rocdxg)\.so[^/\n]*)$", re.MULTILINE)


@dataclass(frozen=True)
class Gpu:
    device_id: int
    target: str
    description: str  # its name and memory, where the runtime gives them


@dataclass(frozen=True)
class GpuRuntime:
    provider: str
    description: str  # empty if none could be loaded
    gpus: tuple[Gpu, ...]
    failure: str | None = None  # why there are no GPUs, and the way out
    libraries: tuple[Path, ...] = ()  # the parts of ROCm that starting it loaded


def inspect_runtime(provider: str) -> GpuRuntime:
    targets, failure = [], None
    try:
        count = find_library(provider).count_devices()
        targets = [open_provider(provider, {"device_id": str(number)}).target for number in range(count)]
    except ProviderError as error:
        failure = str(error)
    description, names = "", [""] * len(targets)
    if provider == PROVIDER_NAMES["nvidia"] and targets:
        library = ctypes.CDLL("libcuda.so.1")
        version = _read_version(library, "cuDriverGetVersion")
        description = f"NVIDIA's driver, for CUDA {version // 1000}.{version % 1000 // 10}"
        names = [_describe(library, "cuDeviceGetName", "cuDeviceTotalMem_v2", n) for n in range(len(targets))]
    elif targets and is_emulated(targets[0]):
        description = "the emulated device, which shows results and never speed"
    elif provider == PROVIDER_NAMES["amd"] and (path := find_loaded_runtime()):
        library = ctypes.CDLL(str(path))
        version = _read_version(library, "hipRuntimeGetVersion")
        description = f"HIP {version // 10**7}.{version // 10**5 % 100}.{version % 10**5}, " * bool(version) + str(path)
        names = [_describe(library, "hipDeviceGetName", "hipDeviceTotalMem", n) for n in range(len(targets))]
    gpus = tuple(Gpu(number, *named) for number, named in enumerate(zip(targets, names, strict=True)))
    mapped = _ROCM_LIBRARY.findall(Path("/proc/self/maps").read_bytes())
    libraries = tuple(Path(os.fsdecode(name)) for name in dict.fromkeys(mapped))
    return GpuRuntime(provider, description, gpus, failure, libraries)


def _read_version(library: ctypes.CDLL, function: str) -> int:
    """0 where it will not say."""
    version = ctypes.c_int()
    if hasattr(library, function):
        library[function](ctypes.byref(version))
    return version.value


def _describe(library: ctypes.CDLL, get_name: str, get_memory: str, device: int) -> str:
    name, memory = ctypes.create_string_buffer(_NAME_BYTES), ctypes.c_size_t()
    if library[get_name](name, _NAME_BYTES - 1, device) or library[get_memory](ctypes.byref(memory), device):
        return ""
    return f"{name.value.decode(errors='replace')}, {memory.value / 2**30:.1f} GiB"
