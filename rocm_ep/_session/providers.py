"""Reads the `providers` argument, and opens what it names."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rocm_ep._base.errors import InputError, ProviderError
from rocm_ep._runtime.registry import Provider, available_providers, open_provider

CPU = "CPUExecutionProvider"
GPU_PROVIDERS = ROCM, CUDA = ("ROCMExecutionProvider", "CUDAExecutionProvider")

Requests = dict[str, dict[str, str]]  # each provider's options, in the user's order

_log = logging.getLogger("rocm_ep")


@dataclass(frozen=True)
class Opened:
    provider: Provider
    options: Mapping[str, str]  # those given and those in effect


def get_available_providers() -> list[str]:
    """The providers that can run on this machine, best first."""
    return [*available_providers(), CPU]


def get_device() -> str:
    """Returns "GPU" if there is one that we can use, else "CPU"."""
    return "CPU" if set(GPU_PROVIDERS).isdisjoint(available_providers()) else "GPU"


def read_requests(providers: Sequence[Any] | None, provider_options: Sequence[Any] | None) -> Requests:
    for argument, value in (("providers", providers), ("provider_options", provider_options)):
        if value is not None and (isinstance(value, str | bytes) or not isinstance(value, Sequence)):
            raise InputError(f"`{argument}` must be a list, not {type(value).__name__}. Put it in brackets.")
    if not providers:
        return {name: {} for name in get_available_providers()}
    if provider_options is not None:
        if len(provider_options) != len(providers) or not all(isinstance(name, str) for name in providers):
            raise InputError("With `provider_options`, `providers` must be a list of names of the same length.")
        providers = list(zip(providers, provider_options, strict=True))
    requests: Requests = {}
    for item in providers:
        match (item, {}) if isinstance(item, str) else item:
            case (str(name), Mapping() as options):
                requests.setdefault(name, {str(key): str(value) for key, value in options.items()})
            case _:
                raise InputError(
                    f"{item!r} is not a provider. Give a name, or a tuple of a name and a dict of options."
                )
    return requests


def open_requested(requests: Requests) -> tuple[dict[str, Opened], dict[str, str]]:
    """The providers that opened, and why each of the others did not. Those after the CPU would get no node."""
    opened, failures = {}, {}
    for name, options in requests.items():
        if name == CPU:
            break
        try:
            provider = open_provider(name, options)
        except ProviderError as error:
            failures[name] = str(error)
        else:
            for warning in provider.warnings:
                _log.warning("%s: %s", name, warning)
            opened[name] = Opened(provider, options | provider.options)
    return opened, failures
