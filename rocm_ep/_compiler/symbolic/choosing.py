"""Chooses among alternatives by conditions that a plan evaluates for each shape."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds, total

_MOST_BITS = 50  # of a size
_Alternative = TypeVar("_Alternative")


def first_that_applies(alternatives: Sequence[tuple[_Alternative, Dim]]) -> Iterator[tuple[_Alternative, Dim]]:
    """Gives each that can be chosen, with the condition that it is. The last applies whatever its own condition."""
    undecided: Dim = 1
    for position, (alternative, applies) in enumerate(alternatives):
        chosen = undecided if position == len(alternatives) - 1 else dims.select(applies, undecided, 0)
        undecided = dims.select(applies, 0, undecided)
        if chosen != 0:
            yield alternative, chosen


def power_of_two_at_least(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def padded_to_a_power_of_two(size: Dim) -> Dim:
    if isinstance(size, int):
        return power_of_two_at_least(size)
    powers = (1 << bit for bit in range(min(bounds(size)[1].bit_length(), _MOST_BITS)))
    return dims.shortened(1 + total(power * dims.less(power, size) for power in powers))
