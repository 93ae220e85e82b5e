"""A plan's constants. They are worked out last, on every core, and equal ones become one array."""

import hashlib

import numpy as np

from rocm_ep._base.threads import in_parallel
from rocm_ep._compiler.primitives.fold import fold
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Packed, Tensor
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable
from rocm_ep._graph.model import Array
from rocm_ep._graph.raw import array_bytes


class Weights:
    def __init__(self) -> None:
        self._numbers: dict[Tensor, int] = {}
        self._by_recipe: dict[object, int] = {}
        self._variables: dict[tuple[int, Dim], Variable] = {}
        self.digests: list[bytes] = []  # the SHA-256 of each array, once they have been laid out

    def add(self, tensor: Tensor) -> int:
        """A GEMM's tiles and its GEMV each pack its weights, which need be worked out only once."""
        recipe = self._recipe(tensor, tensor.primitive) if isinstance(tensor.primitive, Packed) else tensor
        if recipe not in self._by_recipe:
            self._by_recipe[recipe] = self._numbers[tensor] = len(self._numbers)
        return self._by_recipe[recipe]

    def _recipe(self, tensor: Tensor, packed: Packed) -> object:
        """Equal expressions are one object once they have the same variables."""
        loop = (*packed.outer, *packed.inner)
        shared = tuple(self._variable(place, variable.extent) for place, variable in enumerate(loop))
        value = rewrite(packed.value, {own: other.dim for own, other in zip(loop, shared, strict=True)})
        return value, shared, len(packed.outer), tensor.shape, tensor.dtype, tensor.order

    def _variable(self, place: int, extent: Dim) -> Variable:
        return self._variables.setdefault((place, extent), Variable(extent))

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
