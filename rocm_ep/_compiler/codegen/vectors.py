"""Finds the accesses to memory that can be one aligned vector."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, common_divisor, constant_term, terms

_LONGEST = 16

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Vector:
    offset: Dim
    length: int


def widest(extent: Dim, limit: int) -> int:
    """The largest power of two, up to `limit`, that visibly divides `extent`."""
    divisor = common_divisor(extent) | limit
    return divisor & -divisor


def unit_strides(offset: Dim) -> set[Factor]:
    """The variables along which neighbours in memory lie."""
    return {monomial[0] for monomial, scale in terms(offset) if (len(monomial), scale) == (1, 1)}


def coalesce(accesses: Iterable[tuple[Key, Dim]]) -> dict[tuple[Key, Dim], tuple[Vector, int]]:
    """Gives each access its vector, and its place in it. Only accesses with the same key can share one."""
    runs: dict[tuple[Key, Dim], set[int]] = defaultdict(set)
    for key, offset in accesses:
        runs[key, offset - constant_term(offset)].add(constant_term(offset))
    places = {}
    for (key, base), shifts in runs.items():
        for shift in shifts:
            length = widest(base, _LONGEST)
            while not shifts.issuperset(range(shift - shift % length, shift - shift % length + length)):
                length //= 2
            places[key, base + shift] = (Vector(base + shift - shift % length, length), shift % length)
    return places
