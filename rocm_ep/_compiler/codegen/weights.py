"""A plan's constants. They are worked out last, on every core, and equal ones become one array."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Thread

import numpy as np

from rocm_ep._compiler.primitives.fold import fold
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._graph.model import Array

_SAMPLED_BYTES = 256
_MOST_THREADS = 8  # beyond that, memory is the limit


class Weights:
    def __init__(self) -> None:
        self._numbers: dict[Tensor, int] = {}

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
        done: dict[Tensor, Array] = {}
        errors: list[BaseException] = []

        def work() -> None:
            for tensor in _drain(pending):
                try:
                    done[tensor] = np.ascontiguousarray(fold(tensor).transpose(tensor.order))
                except BaseException as error:
                    errors.append(error)
                    pending.clear()

        def result() -> list[Array]:
            for thread in threads:
                thread.join()
            if errors:
                raise errors[0]
            return _shared([done[tensor] for tensor in self._numbers])

        # Not a ThreadPoolExecutor, which refuses work once the main thread has ended, as a server's may have.
        count = min(len(os.sched_getaffinity(0)), _MOST_THREADS, len(pending))
        threads = [Thread(target=work, name="rocm-ep-weights") for _ in range(count)]
        try:
            for thread in threads:
                thread.start()
            yield result
        finally:
            pending.clear()
            for thread in filter(Thread.is_alive, threads):  # they may be reading memory that the plugin only borrowed
                thread.join()


def _drain(pending: deque[Tensor]) -> Iterator[Tensor]:
    with suppress(IndexError):
        while True:
            yield pending.popleft()


def _shared(arrays: list[Array]) -> list[Array]:
    candidates: dict[tuple[int, bytes], list[Array]] = defaultdict(list)

    def first_equal(array: Array) -> Array:
        content = _bytes_of(array)
        similar = candidates[content.size, content[:_SAMPLED_BYTES].tobytes()]
        for other in similar:
            if np.array_equal(_bytes_of(other), content):
                return other
        similar.append(array)
        return array

    return list(map(first_equal, arrays))


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
