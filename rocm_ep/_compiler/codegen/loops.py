"""Spreading a primitive's loops over a grid, and over the lanes of a vector."""

from collections.abc import Sequence

from rocm_ep._compiler.codegen.problem import Bindings
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import masked
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import bind_flat, count
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable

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
        return [shared | bind_flat(self.loop, self.position(lane)) for lane in range(self.width)]

    def values(self, value: Expression, *outer: "Flat") -> list[Expression]:
        """The value in each lane, and zeros past the end of the loop."""
        exists = (scalar.condition(dims.less(self.position(lane), self.elements)) for lane in range(self.width))
        return [masked(value, bindings, mask) for bindings, mask in zip(self.lanes(*outer), exists, strict=True)]


def striding_blocks(items: Dim, per_block: int) -> Dim:
    """The grid of a kernel that loops over whatever its grid does not cover."""
    return dims.minimum(dims.ceil_div(items, per_block), _MOST_STRIDING_BLOCKS)
