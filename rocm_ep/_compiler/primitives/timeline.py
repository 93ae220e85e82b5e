"""A dataflow in the order in which it was made, which is an order in which it can run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from rocm_ep._compiler.primitives.build import is_constant
from rocm_ep._compiler.primitives.dataflow import Barrier, Branch, Readback, Region, Repeat
from rocm_ep._compiler.primitives.tensor import Input, Output, Tensor
from rocm_ep._compiler.symbolic.polynomial import Dim, Factor, factors, walk_factors


@dataclass(frozen=True)
class Opening:
    """The start of one of a flow's regions. It ends at the next opening of that flow, or at the flow itself."""

    flow: Branch | Repeat
    region: Region

    @property
    def serial(self) -> int:
        return self.region.first_serial


class Arrivals:
    """When a region's sizes become known. All the questions together visit each factor once."""

    def __init__(self, region: Region) -> None:
        self._passed: dict[Factor, int] = {
            symbol: passed for passed, barrier in enumerate(region.barriers, 1) for symbol in barrier.symbols
        }
        self._oldest = min((symbol.serial for symbol in self._passed), default=math.inf)

    def barriers_before(self, *dims: Dim) -> int:
        """How many of the region's barriers must pass before the plan can evaluate these."""
        used, passed = [factor for dim in dims for factor in factors(dim)], self._passed
        for factor in walk_factors(used, lambda factor: factor in passed or factor.youngest.serial < self._oldest):
            passed[factor] = max((passed.get(part, 0) for part in factor.parts), default=0)
        return max((passed.get(factor, 0) for factor in used), default=0)


def timeline(region: Region) -> list[Tensor | Opening | Barrier]:
    """All that the region's results and barriers need, at every depth, apart from inputs and constants."""
    marks = list(_marks(region))
    seen = {*region.results, *(tensor for mark in marks for tensor in _tensors_of(mark))}
    pending, tensors = list(seen), []
    for tensor in pending:  # which grows meanwhile
        if not isinstance(tensor.primitive, Input) and not is_constant(tensor):
            tensors.append(tensor)
            siblings = tensor.primitive.producer.outputs if isinstance(tensor.primitive, Output) else ()
            new = {*tensor.primitive.sources, *siblings} - seen
            seen |= new
            pending += new
    # A readback has its tensor's serial, and stays after it.
    events: list[Tensor | Opening | Barrier] = [*tensors, *marks]
    return sorted(events, key=lambda event: event.serial)


def _marks(region: Region) -> Iterator[Opening | Barrier]:
    for barrier in region.barriers:
        yield barrier
        if not isinstance(barrier, Readback):
            for inner in barrier.regions:
                yield Opening(barrier, inner)
                yield from _marks(inner)


def _tensors_of(mark: Opening | Barrier) -> tuple[Tensor, ...]:
    match mark:
        case Opening():
            return mark.region.results
        case Readback():
            return (mark.tensor,)
        case Branch():
            return mark.outcomes
        case Repeat():
            return *mark.outcomes, *(tensor for item in mark.carried for tensor in (item.first, item.current))
