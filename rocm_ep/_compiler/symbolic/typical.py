"""Guesses at sizes, for choices that must be made once for all shapes and that change no result."""

import math

from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, Leaf, factors, terms, walk_factors

_TYPICAL_SIZE = 64


class TypicalSizes:
    """Gives a size's value where every free size is middling. All the questions together visit each factor once."""

    def __init__(self) -> None:
        self._values: dict[Factor, int] = {}

    def __call__(self, size: Dim) -> int:
        for factor in walk_factors(factors(size), self._values.__contains__):
            value = _TYPICAL_SIZE if isinstance(factor, Leaf) else self._sum(factor.rebuilt(self._sum))
            self._values[factor] = min(max(value, factor.low), factor.high)
        return self._sum(size)

    def _sum(self, size: Dim) -> int:
        return sum(scale * math.prod(self._values[factor] for factor in monomial) for monomial, scale in terms(size))
