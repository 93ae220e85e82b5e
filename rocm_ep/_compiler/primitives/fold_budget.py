"""Bounds the work of folding a chain of constant operators, each of which looks cheap by itself.

What is past the bound is left to the device, where a constant too large for its memory is an ordinary error.
"""

import weakref
from collections.abc import Iterable

from rocm_ep._compiler.primitives.expression import loads
from rocm_ep._compiler.primitives.tensor import Map, Tensor
from rocm_ep._compiler.symbolic.polynomial import bounds

# The elements that a chain may compute: these, and so many for each element of its largest weight.
_FREE_ELEMENTS = 1 << 24
_ELEMENTS_PER_WEIGHT_ELEMENT = 64

_chains: weakref.WeakKeyDictionary[Tensor, tuple[int, int]] = weakref.WeakKeyDictionary()


def is_affordable(size: int, operands: Iterable[Tensor]) -> bool:
    """Whether to fold `size` elements from these constants."""
    work, weight = _longest_chain(operands)
    return work + size <= _FREE_ELEMENTS + _ELEMENTS_PER_WEIGHT_ELEMENT * weight


def _longest_chain(tensors: Iterable[Tensor]) -> tuple[int, int]:
    """The elements computed along it, and those of the largest weight behind any of the tensors."""
    chains = [(0, 0), *map(_chain, tensors)]
    return max(work for work, _ in chains), max(weight for _, weight in chains)


def _chain(tensor: Tensor) -> tuple[int, int]:
    """A folded tensor's operands were asked about when it was made, so this recurses only once."""
    size = bounds(tensor.size)[1]
    if not isinstance(tensor.primitive, Map):
        return 0, size
    if tensor not in _chains:
        work, weight = _longest_chain(load.detail for load in loads([tensor.primitive.value]))
        _chains[tensor] = work + size, weight
    return _chains[tensor]
