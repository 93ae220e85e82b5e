"""Files that are mapped into memory. A mapping shows what its file holds now, and zeros where that has shrunk.

So whatever reads one does so within `unchanged.reading`, or takes a `private_copy`.
"""

import ctypes
import functools
import os
import time
import weakref
from ctypes import POINTER, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rocm_ep._base import paths
from rocm_ep._graph.model import Array

_COPY_BYTES = 4 << 20
_TICK_SECONDS = 0.02  # of the clock that stamps files, with some to spare


class Stamp(NamedTuple):
    size: int
    modified: int
    has_faulted: bool
    changed: int  # a writer cannot set this time back, but renaming and deleting move it too


class MappedFile:
    """It lasts as long as any view of it does, and follows its file through a rename or a deletion."""

    def __init__(self, library: ctypes.CDLL, descriptor: int, path: Path) -> None:
        self.path, self._library = path, library
        self.digest: str | None = None  # of the content at `trusted`, if someone has taken it
        self._descriptor = os.dup(descriptor)
        weakref.finalize(self, os.close, self._descriptor).atexit = False  # a thread may read it during exit
        status, address = os.fstat(descriptor), c_void_p()
        self.trusted = Stamp(status.st_size, status.st_mtime_ns, False, status.st_ctime_ns)
        if 0 <= (age := time.time() - status.st_ctime) < _TICK_SECONDS:
            time.sleep(_TICK_SECONDS - age)  # a write within the same tick would leave the times as they are
        self._handle = library.rocm_ep_map_file(descriptor, status.st_size, address)
        if not self._handle:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, library.rocm_ep_unmap_file, self._handle).atexit = False
        self.__array_interface__ = {
            "version": 3,
            "data": (address.value, True),
            "shape": (status.st_size,),
            "typestr": "|u1",
        }

    def view(self) -> memoryview:
        self.guard()
        return np.asarray(self).data

    def guard(self) -> None:
        self._library.rocm_ep_guard_mappings()

    def stamp(self) -> Stamp:
        try:
            status = os.fstat(self._descriptor)
        except OSError:  # a file server has dropped it
            return self.trusted._replace(has_faulted=True)
        has_faulted = bool(self._library.rocm_ep_has_faulted(self._handle))
        return Stamp(status.st_size, status.st_mtime_ns, has_faulted, status.st_ctime_ns)

    def release(self, data: memoryview) -> None:
        self._library.rocm_ep_release_pages(self._handle, address_of(data), data.nbytes)


def map_file(descriptor: int, path: Path) -> memoryview:
    """The whole file, read-only. Raises OSError."""
    library = _load_library()
    if library and os.fstat(descriptor).st_size:
        return MappedFile(library, descriptor, path).view()
    with open(descriptor, "rb", closefd=False) as file:
        return memoryview(file.read())


def find_file(data: memoryview | Array) -> MappedFile | None:
    """The file that `data` is a view of."""
    owner: Any = data
    while isinstance(owner, memoryview | np.ndarray):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner if isinstance(owner, MappedFile) else None


def address_of(data: memoryview) -> int:
    return int(np.frombuffer(data, np.uint8).ctypes.data)


def release_pages(data: memoryview) -> None:
    """Takes `data` out of the process's resident memory, if it is part of a mapped file."""
    if data.nbytes and (file := find_file(data)):
        file.release(data)


def private_copy(array: Array) -> Array:
    """`array` itself, unless it is part of a mapped file."""
    if (file := find_file(array)) is None:
        return array
    file.guard()
    copy = np.empty(array.shape, array.dtype)
    source, target = (item.reshape(-1).view(np.uint8) for item in (array, copy))
    for start in range(0, len(source), _COPY_BYTES):
        target[start : start + _COPY_BYTES] = piece = source[start : start + _COPY_BYTES]
        release_pages(piece.data)
    copy.flags.writeable = False
    return copy


@functools.cache
def _load_library() -> ctypes.CDLL | None:
    """None in a checkout that was never built. Its files are read instead."""
    try:
        library = ctypes.CDLL(str(paths.library_dir() / "librocm_ep_mapping.so"), use_errno=True)
    except OSError:
        return None
    library.rocm_ep_map_file.argtypes = (c_int, c_size_t, POINTER(c_void_p))
    library.rocm_ep_map_file.restype = c_void_p
    library.rocm_ep_unmap_file.argtypes = library.rocm_ep_has_faulted.argtypes = (c_void_p,)
    library.rocm_ep_release_pages.argtypes = (c_void_p, c_void_p, c_size_t)
    return library
