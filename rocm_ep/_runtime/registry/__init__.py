"""The host's side of the provider ABI: finds provider libraries, opens them, and runs what they compile."""

from rocm_ep._runtime.registry.abi import DEFAULT_STREAM, Memory
from rocm_ep._runtime.registry.executable import Compiled, Executable
from rocm_ep._runtime.registry.library import (
    available_providers,
    find_library,
    known_providers,
    register_provider_library,
)
from rocm_ep._runtime.registry.memory import DeviceArray, Stream
from rocm_ep._runtime.registry.provider import Provider, open_provider

__all__ = [
    "DEFAULT_STREAM",
    "Compiled",
    "DeviceArray",
    "Executable",
    "Memory",
    "Provider",
    "Stream",
    "available_providers",
    "find_library",
    "known_providers",
    "open_provider",
    "register_provider_library",
]
