"""Arrays and streams on a provider's device."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from rocm_ep._errors import InputError, ProviderError
from rocm_ep._graph.model import Array
from rocm_ep._plan.element_types import ELEMENT_TYPES
from rocm_ep._registry.abi import Memory, address_of
from rocm_ep._registry.library import release_with

if TYPE_CHECKING:
    from rocm_ep._registry.provider import Provider


def dense(array: Array) -> Array:
    """`array` as a provider reads it: C-contiguous, in the machine's byte order. It is copied only if need be."""
    return np.asarray(array, dtype=array.dtype if array.dtype.isnative else array.dtype.newbyteorder(), order="C")


class DeviceArray:
    """A dense row-major array in device memory.

    It allocates its memory, and frees it when dropped. Given an `address`, it borrows the caller's memory instead.
    """

    def __init__(
        self, provider: "Provider", shape: Sequence[int], dtype: npt.DTypeLike, address: int | None = None
    ) -> None:
        library = provider.library
        if not library.api.allocate:
            raise ProviderError(f"{provider.name} has no device memory. Use arrays on the host.")
        self.provider = provider
        self.shape = tuple(map(int, shape))
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.element_type = ELEMENT_TYPES[self.dtype]
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or self.nbytes >= 2**63:
            raise InputError(f"{list(self.shape)} is not a valid shape.")
        if address is None:
            allocated = ctypes.c_void_p()
            library.check(library.api.allocate(provider.handle, self.nbytes, allocated))
            release_with(self, library.api.deallocate, provider.handle, allocated, parent=provider)
            address = allocated.value or 0
        self.address = address

    def __repr__(self) -> str:
        return f"DeviceArray({self.dtype}{list(self.shape)} on {self.provider.name}:{self.provider.device_id})"

    def numpy(self) -> Array:
        """A copy on the host."""
        array = np.empty(self.shape, self.dtype)
        self._copy(address_of(array), Memory.HOST, self.address, Memory.DEVICE)
        return array

    def copy_from(self, source: "Array | DeviceArray") -> None:
        """Overwrites the elements with those of `source`, which has the same shape and type."""
        if isinstance(source, DeviceArray) and not source.provider.shares_memory_with(self.provider):
            source = source.numpy()
        if not isinstance(source, DeviceArray):
            source = dense(source)
        if (source.shape, source.dtype) != (self.shape, self.dtype):
            raise InputError(f"Cannot copy {source.dtype}{list(source.shape)} into {self.dtype}{list(self.shape)}.")
        if isinstance(source, DeviceArray):
            self._copy(self.address, Memory.DEVICE, source.address, Memory.DEVICE)
        else:
            self._copy(self.address, Memory.DEVICE, address_of(source), Memory.HOST)

    def _copy(self, to: int, to_memory: Memory, source: int, source_memory: Memory) -> None:
        library = self.provider.library
        library.check(library.api.copy(self.provider.handle, to, to_memory, source, source_memory, self.nbytes, None))


class Stream:
    """A queue of work on a provider's device. `handle` is the runtime's own."""

    def __init__(self, provider: "Provider") -> None:
        library = provider.library
        if not library.api.create_stream:
            raise ProviderError(f"{provider.name} has no streams.")
        created = ctypes.c_void_p()
        library.check(library.api.create_stream(provider.handle, created))
        release_with(self, library.api.destroy_stream, provider.handle, created, parent=provider)
        self.provider = provider
        self.handle = created.value or 0

    def synchronize(self) -> None:
        library = self.provider.library
        library.check(library.api.synchronize_stream(self.provider.handle, self.handle))
