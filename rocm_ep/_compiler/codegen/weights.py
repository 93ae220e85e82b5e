"""A plan's constants. They are worked out last, on every core, and equal ones become one array."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Thread

import numpy as np

from rocm_ep._base.threads import start_or_run
from rocm_ep._compiler.primitives.fold import fold
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._graph.model import Array
from rocm_ep._graph.raw import array_bytes

_MOST_THREADS = 8  # beyond that, memory is the limit


class Weights:
    def __init__(self) -> None:
        self._numbers: dict[Tensor, int] = {}
        self.digests: list[bytes] = []  # the SHA-256 of each array, once they have been laid out

    def add(self, tensor: Tensor) -> int:
        return self._numbers.setdefault(tensor, len(self._numbers))

    @property
    def arrays(self) -> list[Array]:
        with self.laying_out() as result:
            return result()

    @contextmanager
    def laying_out(self) -> Iterator[Callable[[], list[Array]]]:
        """Works in the background. Gives a function that waits for an array for each number."""
        pending = deque(self._numbers)
        digests: dict[Tensor, bytes] = {}
        by_digest: dict[bytes, Array] = {}
        errors: list[BaseException] = []

        def work() -> None:
            for tensor in _drain(pending):
                try:
                    array = np.ascontiguousarray(fold(tensor).transpose(tensor.order))
                    digests[tensor] = hashlib.sha256(array_bytes(array)).digest()
                    by_digest.setdefault(digests[tensor], array)
                except BaseException as error:
                    errors.append(error)
                    pending.clear()

        def result() -> list[Array]:
            for thread in threads:
                thread.join()
            if errors:
                raise errors[0]
            self.digests = [digests[tensor] for tensor in self._numbers]
            return [by_digest[digest] for digest in self.digests]

        count = min(len(os.sched_getaffinity(0)), _MOST_THREADS, len(pending))
        threads: list[Thread] = []
        try:
            start_or_run(work, "rocm-ep-weights", count, threads)
            yield result
        finally:
            pending.clear()
            for thread in filter(Thread.is_alive, threads):  # they may be reading memory that the plugin only borrowed
                thread.join()


def _drain(pending: deque[Tensor]) -> Iterator[Tensor]:
    with suppress(IndexError):
        while True:
            yield pending.popleft()
