"""A plan's constants, each stored once whichever kernels and variants use it."""

from collections import defaultdict

import numpy as np

from rocm_ep._graph.model import Array
from rocm_ep._primitives.fold import fold
from rocm_ep._primitives.tensor import Tensor

_SAMPLED_BYTES = 256


class Weights:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._candidates: dict[tuple[int, bytes], list[int]] = defaultdict(list)

    def add(self, tensor: Tensor) -> int:
        array = np.ascontiguousarray(fold(tensor).transpose(tensor.order))
        content = _bytes_of(array)
        candidates = self._candidates[content.size, content[:_SAMPLED_BYTES].tobytes()]
        for number in candidates:
            if np.array_equal(_bytes_of(self.arrays[number]), content):
                return number
        candidates.append(len(self.arrays))
        self.arrays.append(array)
        return candidates[-1]


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
