"""A plan's constants. They are worked out last, on every core, and equal ones become one array."""

import hashlib

import numpy as np

from rocm_ep._base.threads import in_parallel
from rocm_ep._compiler.primitives.fold import fold
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._graph.model import Array
from rocm_ep._graph.raw import array_bytes


class Weights:
    def __init__(self) -> None:
        self._numbers: dict[Tensor, int] = {}
        self.digests: list[bytes] = []  # the SHA-256 of each array, once they have been laid out

    def add(self, tensor: Tensor) -> int:
        return self._numbers.setdefault(tensor, len(self._numbers))

    @property
    def arrays(self) -> list[Array]:
        """One for each number."""
        digests: dict[Tensor, bytes] = {}
        by_digest: dict[bytes, Array] = {}

        def lay_out(tensor: Tensor) -> None:
            array = np.ascontiguousarray(fold(tensor).transpose(tensor.order))
            digests[tensor] = hashlib.sha256(array_bytes(array)).digest()
            by_digest.setdefault(digests[tensor], array)

        in_parallel(lay_out, self._numbers, "rocm-ep-weights")
        self.digests = [digests[tensor] for tensor in self._numbers]
        return [by_digest[digest] for digest in self.digests]
