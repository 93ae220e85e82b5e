"""Finds the provider that serves a GPU's memory."""

from collections.abc import Sequence

from rocm_ep._base.errors import InputError, ProviderError
from rocm_ep._runtime.registry import Provider, open_provider
from rocm_ep._session.providers import GPU_PROVIDERS

GPU_NAMES = ("cuda", "gpu", "hip", "rocm")  # applications call a ROCm device "cuda", as PyTorch does

# One for each GPU, by its target and its stream, since a provider keeps the pinned memory that its copies go through.
_sessionless: dict[tuple[str, int], Provider] = {}


def is_gpu(device_type: str) -> bool:
    if device_type != "cpu" and device_type not in GPU_NAMES:
        raise InputError(f"{device_type!r} is not a device type. Use 'cpu', or 'cuda' for an AMD or NVIDIA GPU.")
    return device_type != "cpu"


def find_device(device_type: str, device_id: int, at_hand: Sequence[Provider] = ()) -> Provider | None:
    """A provider of that device's memory, or None for the host's."""
    return find_gpu(device_id, at_hand) if is_gpu(device_type) else None


def find_gpu(device_id: int, at_hand: Sequence[Provider] = (), names: Sequence[str] = GPU_PROVIDERS) -> Provider:
    for provider in at_hand:
        if provider.name in names and provider.device_id == device_id:
            return provider
    errors = []
    for name in by_preference(names, at_hand):
        try:
            provider = open_provider(name, {"device_id": str(device_id)})
            return _sessionless.setdefault((provider.target, provider.own_stream), provider)
        except ProviderError as error:
            errors.append(error)
    raise ProviderError(f"There is no GPU {device_id} to hold the tensor. {errors[0]}") from errors[0]


def by_preference(names: Sequence[str], at_hand: Sequence[Provider]) -> list[str]:
    return sorted(names, key=lambda name: all(provider.name != name for provider in at_hand))
