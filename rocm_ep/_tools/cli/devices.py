"""Chooses the device that a command runs on."""

import importlib.util
import os
from collections.abc import Mapping
from dataclasses import dataclass

from rocm_ep._base.errors import InputError, ProviderError
from rocm_ep._base.targets import find_target

ROCM = "ROCMExecutionProvider"
CUDA = "CUDAExecutionProvider"
CPU = "CPUExecutionProvider"
EMULATE = "ROCM_EP_EMULATE"


class NoGpuError(ProviderError):
    """Neither of our providers can run here. The message is the ROCm provider's reason."""


@dataclass(frozen=True)
class Device:
    provider: str
    target: str
    options: Mapping[str, str]  # as the user gave them
    reduced_precision: bool = False  # a float32 model is computed with float16's or TF32's mantissa

    @property
    def emulated(self) -> bool:
        return self.provider == ROCM and find_target(self.target).emulated

    def __str__(self) -> str:
        if self.emulated:
            return f"{self.provider} on {self.target}, a GPU emulated on this machine's CPU"
        return f"{self.provider} on {self.target}"


def choose_device(provider: str | None, options: Mapping[str, str]) -> Device:
    """The named provider's device, or else the first GPU. The emulated device counts only where it is switched on."""
    if provider == CPU:
        return Device(CPU, "cpu", options)
    if provider or os.environ.get(EMULATE):
        return _open(provider or ROCM, options)
    try:
        return _open(ROCM, options)
    except ProviderError as error:
        from rocm_ep._runtime.registry import available_providers

        available = available_providers()
        if ROCM in available:  # there is a card, so the fault lies elsewhere
            raise
        if CUDA in available and importlib.util.find_spec("cuda"):
            return _open(CUDA, options)
        raise NoGpuError(f"No GPU can be used. {error}") from error


def _has_tf32(provider: str, target: str) -> bool:
    return provider in (ROCM, CUDA) and find_target(target).tf32_atom is not None


def _open(name: str, options: Mapping[str, str]) -> Device:
    from rocm_ep._runtime.registry import open_provider

    provider = open_provider(name, options)
    # A session ignores these, as they may be meant for another provider. Here they can only be a slip.
    if unknown := sorted(options.keys() - provider.options.keys()):
        raise InputError(f"{name} has no option {unknown[0]!r}. It has {', '.join(provider.options) or 'none'}.")
    uses_tf32 = provider.options.get("use_tf32") == "1" and _has_tf32(name, provider.target)
    return Device(name, provider.target, options, uses_tf32 or provider.options.get("fp16_enable") == "1")
