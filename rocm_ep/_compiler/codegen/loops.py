"""Spreading a primitive's loops over a grid, and over the lanes of a vector."""

from collections.abc import Sequence

from rocm_ep._base.targets import Target
from rocm_ep._compiler.codegen.problem import Bindings
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import masked
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import padded_to_a_power_of_two
from rocm_ep._compiler.symbolic.indexing import bind_flat, count
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, common_divisor

STEPS_FOR_A_THREAD = 4  # of a row that threads share: so many loads are in flight at once
_MOST_TURNS_FOR_A_WAVE = 8
_THREADS_THAT_FILL_A_UNIT = 1024
_MOST_STRIDING_BLOCKS = 1 << 20


class Flat:
    """A loop as one variable, each step of which covers `width` elements."""

    def __init__(self, loop: Sequence[Variable], width: int = 1) -> None:
        self.loop, self.width, self.elements = loop, width, count(loop)
        self.variable = Variable(dims.ceil_div(self.elements, width))

    @property
    def steps(self) -> Dim:
        return self.variable.extent

    def position(self, lane: int) -> Dim:
        return self.variable.dim * self.width + lane

    def lanes(self, *outer: "Flat") -> list[Bindings]:
        """What the loops' variables are in each lane. The outer loops have one lane."""
        shared = {variable: value for flat in outer for variable, value in flat.lanes()[0].items()}
        innermost = next((variable for variable in reversed(self.loop) if variable.extent != 1), None)
        if innermost is None or common_divisor(innermost.extent) % self.width:
            return [shared | bind_flat(self.loop, self.position(lane)) for lane in range(self.width)]
        first = shared | bind_flat(self.loop, self.position(0))  # the others have the same quotients
        return [first | {innermost: first[innermost] + lane} for lane in range(self.width)]

    def values(self, value: Expression, *outer: "Flat") -> list[Expression]:
        """The value in each lane, and zeros past the end of the loop."""
        exists = (scalar.condition(dims.less(self.position(lane), self.elements)) for lane in range(self.width))
        return [masked(value, bindings, mask) for bindings, mask in zip(self.lanes(*outer), exists, strict=True)]


def threads_for_a_row(target: Target, rows: Dim, length: Dim, block: int) -> Dim:
    """A power of two up to a wave, or the whole block. Waves alone need no barrier, and so take rows that are many."""
    wave, wanted = target.wave_size, dims.ceil_div(length, STEPS_FOR_A_THREAD)
    are_few = dims.less(rows * wave, threads_that_fill(target))
    takes_a_block = dims.less(dims.select(are_few, wave, _MOST_TURNS_FOR_A_WAVE * wave), wanted)
    return dims.select(takes_a_block, block, padded_to_a_power_of_two(dims.minimum(wanted, wave)))


def threads_that_fill(target: Target) -> int:
    return _THREADS_THAT_FILL_A_UNIT * target.compute_units


def striding_blocks(items: Dim, per_block: Dim) -> Dim:
    """The grid of a kernel that loops over whatever its grid does not cover."""
    return dims.minimum(dims.ceil_div(items, per_block), _MOST_STRIDING_BLOCKS)
