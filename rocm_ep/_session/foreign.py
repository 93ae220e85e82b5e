"""Takes other libraries' tensors with no copy. Whatever device they name, the runtime says where they are."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rocm_ep._base.errors import InputError, ProviderError
from rocm_ep._graph.model import Array
from rocm_ep._plan.element_types import has_element_type
from rocm_ep._runtime.registry import DEFAULT_STREAM, DeviceArray, Memory, Provider, find_library
from rocm_ep._session import dlpack
from rocm_ep._session.devices import by_preference, find_gpu
from rocm_ep._session.dlpack import DeviceType, View
from rocm_ep._session.providers import CUDA, GPU_PROVIDERS, ROCM

# ROCm builds of some libraries say CUDA.
_RUNTIMES = {DeviceType.ROCM: (ROCM,), DeviceType.CUDA: (CUDA, ROCM), DeviceType.CUDA_MANAGED: (CUDA, ROCM)}


def is_foreign(value: object) -> bool:
    """NumPy's arrays speak DLPack too, but the provider finds out about those itself."""
    return not isinstance(value, np.ndarray) and (
        hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__") or dlpack.is_capsule(value)
    )


def adopt(value: Any, at_hand: Sequence[Provider] = ()) -> Array | DeviceArray:
    """`at_hand` are the session's GPU providers. Work that the tensor is waiting for comes before ours."""
    if dlpack.is_capsule(value):
        return adopt_view(dlpack.read_capsule(value), at_hand)
    if hasattr(value, "__dlpack__"):
        return _adopt_dlpack(value, at_hand)
    return _adopt_interface(value.__cuda_array_interface__, value, at_hand)


def adopt_view(view: View, at_hand: Sequence[Provider], stream: int | None = None) -> Array | DeviceArray:
    """`stream` may hold work on the memory, and 0 says that none does. Unknown, it is the session's or the default."""
    if 0 in view.shape:
        return view.as_array()
    name, memory, device_id = _locate(view, at_hand)
    if memory in (Memory.HOST, Memory.PINNED):
        if stream and memory is Memory.PINNED:
            (at_hand[0] if at_hand else find_gpu(0, names=[name])).synchronize(stream)
        return view.as_array()
    if not view.as_array().flags.c_contiguous:
        raise InputError(
            f"A tensor on the GPU must be contiguous, and this one has the shape {list(view.shape)} and the strides "
            f"{list(view.strides or ())}, in bytes. Call contiguous() on it, or ascontiguousarray()."
        )
    provider = find_gpu(max(device_id, 0), at_hand, [name])
    array = DeviceArray(provider, view.shape, view.dtype, view.address)
    array.owner, array.writable, array.is_managed = view.owner, view.writable, memory is Memory.MANAGED
    array.stream = (provider.user_stream or DEFAULT_STREAM) if stream is None else stream
    return array


def _adopt_dlpack(value: Any, at_hand: Sequence[Provider]) -> Array | DeviceArray:
    device_type, device_id = value.__dlpack_device__()
    if device_type not in _RUNTIMES:
        view = dlpack.read_capsule(_export(value))
        return adopt_view(view, at_hand) if at_hand else view.as_array()  # a host tensor must not start a GPU's runtime
    provider = find_gpu(device_id, at_hand, _RUNTIMES[device_type])
    stream = provider.user_stream or provider.own_stream
    # DLPack calls the default stream 1 on CUDA, as we do, and 0 on ROCm.
    number = 0 if stream == DEFAULT_STREAM and provider.name == ROCM else stream
    array = adopt_view(dlpack.read_capsule(_export(value, stream=number)), [provider, *at_hand], 0)
    if isinstance(array, DeviceArray) and array.provider.shares_memory_with(provider):
        array.stream = stream
    else:
        provider.synchronize(stream)
    return array


def _export(value: Any, **arguments: int) -> object:
    try:
        try:
            return value.__dlpack__(max_version=dlpack.VERSION, **arguments)
        except TypeError:  # it is from before DLPack 1.0
            return value.__dlpack__(**arguments)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"The {type(value).__name__} cannot be shared through DLPack: {error}") from error


def _adopt_interface(interface: Mapping[str, Any], owner: object, at_hand: Sequence[Provider]) -> Array | DeviceArray:
    try:
        address, read_only = interface["data"]
        shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The __cuda_array_interface__ of {type(owner).__name__} is malformed: {error!r}.") from None
    if interface.get("mask") is not None or not dtype.isnative or not has_element_type(dtype):
        raise InputError(f"The {type(owner).__name__} has a mask, or the type {dtype}. Give a plain numeric array.")
    strides = interface.get("strides")
    view = View(address or 0, shape, dtype, strides and tuple(strides), not read_only, owner)
    # Before version 3 there was no `stream`. Since then, None means that nothing is pending.
    return adopt_view(view, at_hand, (interface["stream"] or 0) if "stream" in interface else None)


def _locate(view: View, at_hand: Sequence[Provider]) -> tuple[str, Memory, int]:
    """The provider whose runtime answered, or "" where there is no GPU, then the memory's kind and its device."""
    size = math.prod(view.shape) * view.dtype.itemsize if view.as_array().flags.c_contiguous else 1
    refusal = None
    for name in by_preference(GPU_PROVIDERS, at_hand):
        provider = next((provider for provider in at_hand if provider.name == name), None)
        try:
            memory, device_id = find_library(name).locate(view.address, size, provider.handle if provider else None)
        except InputError as error:
            refusal = error
        except ProviderError:  # this vendor has no GPU here
            continue
        else:
            return name, memory, device_id
    if refusal:
        raise refusal
    return "", Memory.HOST, -1
