"""Estimates how much memory each step needs, so that a change to a schedule can be refused if it raises the peak."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.schedule.steps import Group, Step, reads_of

_MOST_BYTES = 1 << 48  # sums of these are exact in 64 bits


class Lifetime(NamedTuple):
    """The first and last steps during which a tensor is in memory."""

    first: int
    last: int

    def covering(self, other: "Lifetime") -> "Lifetime":
        return Lifetime(min(self.first, other.first), max(self.last, other.last))


class Footprint:
    """Of the tensors that a region's own groups write."""

    def __init__(self, steps: Sequence[Step], results: Collection[Tensor], bytes_of: Callable[[Tensor], int]) -> None:
        last = {tensor: position for position, step in enumerate(steps) for tensor in reads_of(step)}
        last |= dict.fromkeys(results, len(steps))
        self.lifetimes = {
            tensor: Lifetime(position, last.get(tensor, position))
            for position, step in enumerate(steps)
            for tensor in (step.written if isinstance(step, Group) else ())
        }
        self._bytes = {tensor: min(bytes_of(tensor), _MOST_BYTES) for tensor in self.lifetimes}
        self._live = np.zeros(len(steps), np.int64)
        for tensor, life in self.lifetimes.items():
            self._live[life.first : life.last + 1] += self._bytes[tensor]
        self._peak = self._live.max()

    def try_change(self, changes: Mapping[Tensor, Lifetime | None]) -> bool:
        """Gives tensors new lifetimes, or none, unless the peak would then be higher than it was at first."""
        live = self._live.copy()
        for tensor, new in changes.items():
            for sign, life in ((-1, self.lifetimes.get(tensor)), (1, new)):
                if life is not None:
                    live[life.first : life.last + 1] += sign * self._bytes[tensor]
        if live.max() > self._peak:
            return False
        self._live = live
        for tensor, new in changes.items():
            if new is None:
                del self.lifetimes[tensor]
            else:
                self.lifetimes[tensor] = new
        return True
