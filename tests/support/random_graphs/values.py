"""The values of a `RandomGraph`, and the steps that make one from another."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.support.random_graphs.sizes import product

SMALL = 3
_MOST_ELEMENTS = 3000
_LARGEST = 2048  # float16 holds every whole number up to this


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    bound: float | None  # of its magnitude; None where it is not whole

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_ever_empty(self):
        return 0 in product(self.shape)

    @property
    def is_modest(self):
        return max(product(self.shape)) <= _MOST_ELEMENTS and self.rank <= 5 and (self.bound or 0) <= _LARGEST


@dataclass(frozen=True)
class Step:
    """`add` adds a few nodes after a value and gives their result, or None if it does not apply."""

    add: Callable
    needs_whole_numbers: bool


def moves(add):
    return Step(add, needs_whole_numbers=False)


def computes(add):
    return Step(add, needs_whole_numbers=True)


def steps_of(*modules):
    return [step for module in modules for step in vars(module).values() if isinstance(step, Step)]
