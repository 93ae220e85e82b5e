"""Files that are mapped into memory, and giving back the pages that a pass over one has read."""

import contextlib
import mmap

import numpy as np

_HUGE_PAGE = 2 << 20  # one fault may map this much


class _MappedFile(mmap.mmap):
    """Read-only, so a page that is given back is merely read again."""


def map_file(descriptor: int) -> memoryview:
    return memoryview(_MappedFile(descriptor, 0, access=mmap.ACCESS_READ))


def address_of(data: memoryview | mmap.mmap) -> int:
    return int(np.frombuffer(data, np.uint8).ctypes.data)


def release_pages(data: memoryview) -> None:
    """Takes `data` out of the process's resident memory, if it is part of what `map_file` gave."""
    owner: object = data
    while isinstance(owner, memoryview | np.ndarray):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    if isinstance(owner, _MappedFile) and data.nbytes:
        start = address_of(data) - address_of(owner)
        first, end = start - start % _HUGE_PAGE, start + data.nbytes
        with contextlib.suppress(OSError):  # the process may have locked its memory
            owner.madvise(mmap.MADV_DONTNEED, first, end + -end % _HUGE_PAGE - first)
