"""What goes into the toolchain, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass

# Called with the number of kernels built so far, and the number to build.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class KernelSource:
    """One kernel, in CUDA C++.

    Every name that `body` declares is unique to it, so bodies can share a translation unit.
    """

    symbol: str  # of its `extern "C" __global__` function; derived from the text
    includes: tuple[str, ...]  # paths under kernels/, in order; the target's arch/ header is first
    body: str
    # A custom operator's is in the target's dialect already. It is built alone, since its names and macros could
    # clash, and it does not wait for its inputs by itself, so it must never start early.
    is_users: bool = False


@dataclass(frozen=True)
class BuiltKernels:
    images: tuple[bytes, ...]  # for each source, a code object that holds its symbol
    compiled: int  # how many were not in the cache
