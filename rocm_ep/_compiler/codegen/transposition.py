"""Spreads a map that transposes over threads, so that its loads and its stores both use whole lines of memory.

A thread takes a patch with a vector along each of the two axes, and turns it in registers. A wave's patches lie four
by eight, which leaves nothing for LDS to do.
"""

import itertools
from collections.abc import Sequence

from rocm_ep._compiler.codegen.loops import Flat
from rocm_ep._compiler.codegen.problem import Bindings
from rocm_ep._compiler.codegen.vectors import unit_strides, widest
from rocm_ep._compiler.primitives.build import is_constant
from rocm_ep._compiler.primitives.expression import cost, loads
from rocm_ep._compiler.schedule.steps import Store
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import count
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, bounds, variables

_PATCHES_IN_A_ROW = 4
_SHORTEST_AXIS = 16  # along a shorter one, a wave covers whole lines anyway
_FEWEST_ELEMENTS = 1 << 16  # fewer take no longer than their launch
_SHORTER_SIDE = 4
_MOST_PATCH_COST = 1024


def in_patches(loop: Sequence[Variable], stores: Sequence[Store], width: int) -> tuple[Flat, list[Bindings]] | None:
    """The threads, and what the loop's variables are in each lane; None unless two axes want to be innermost."""
    read = (load for load in loads(store.value for store in stores) if not is_constant(load.detail))
    offsets = [*(s.tensor.offset(s.index) for s in stores), *(load.detail.offset(load.dims) for load in read)]
    innermost = dict.fromkeys(axis for offset in offsets for axis in loop if axis in unit_strides(offset))
    axes = [axis for axis in innermost if bounds(axis.extent)[1] >= _SHORTEST_AXIS]
    crossing = (pair for pair in itertools.combinations(axes, 2) if _cross(pair, offsets))
    if bounds(count(loop))[1] < _FEWEST_ELEMENTS or (pair := next(crossing, None)) is None:
        return None
    cut, other = sorted(pair, key=lambda axis: -widest(axis.extent, width * _PATCHES_IN_A_ROW))
    across, down = widest(cut.extent, width), widest(other.extent, min(width, _SHORTER_SIDE))
    in_a_row = widest(dims.floor_div(cut.extent, across), _PATCHES_IN_A_ROW)
    if overhangs := across * in_a_row < width:
        in_a_row, down = 2 * width // across, _SHORTER_SIDE
    if across * down * cost(store.value for store in stores) > _MOST_PATCH_COST:
        down = 1

    sizes = (dims.ceil_div(cut.extent, across * in_a_row), dims.ceil_div(other.extent, down), in_a_row)
    strip, row, column = map(Variable, sizes)
    threads = Flat([*(variable for variable in loop if variable not in pair), strip, row, column])
    (at,) = threads.lanes()
    tops, vector = [at[row] * down + i for i in range(down)], at[strip] * in_a_row + at[column]
    if overhangs:  # as with odd or free sizes. Patches past an edge repeat the work at that edge.
        tops = [dims.minimum(top, other.extent - 1) for top in tops]
        vector = dims.minimum(vector, dims.floor_div(cut.extent, across) - 1)
    return threads, [{**at, other: top, cut: vector * across + j} for top in tops for j in range(across)]


def _cross(pair: Sequence[Variable], offsets: Sequence[Dim]) -> bool:
    """Whether each is innermost in a tensor that has both."""
    whole = [offset for offset in offsets if variables(offset).issuperset(pair)]
    return all(any(axis in unit_strides(offset) for offset in whole) for axis in pair)
