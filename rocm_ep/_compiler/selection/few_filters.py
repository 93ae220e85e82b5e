"""A convolution with so few filters that most of a tile's columns would be empty.

The taps of its last axis become columns too, so each input is multiplied once for all of them. An elementwise pass
then adds up, for each pixel, the columns that its neighbours hold for it.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.contract import MATRIX_TYPES, contract
from rocm_ep._compiler.primitives.dtypes import FLOAT32
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Contraction, Tensor
from rocm_ep._compiler.selection.matrix_unit import ATOM_SIZE
from rocm_ep._compiler.selection.sliding import by_position, find_slide
from rocm_ep._compiler.symbolic.indexing import Index, count
from rocm_ep._compiler.symbolic.polynomial import bounds

_MOST_COLUMNS = 2 * ATOM_SIZE
_LEAST_GAIN = 2
_LEAST_DEPTH = 144  # with less, the second pass costs more than is saved
_FEWEST_PIXELS = 4096


def with_taps_as_columns(
    tensor: Tensor, whole: Contraction, select: Callable[[Tensor, Contraction], Tensor]
) -> Tensor | None:
    """None where that gains little. `select` chooses the kernel of a contraction."""
    filters = bounds(count(whole.columns))[1]
    if tensor.dtype not in MATRIX_TYPES or filters > _MOST_COLUMNS or bounds(count(whole.rows))[1] < _FEWEST_PIXELS:
        return None
    if whole.batch or (slide := find_slide(whole)) is None or slide.channels * slide.taps < _LEAST_DEPTH:
        return None
    columns = filters * slide.taps
    if columns > _MOST_COLUMNS or slide.taps < _LEAST_GAIN * -(-columns // ATOM_SIZE):
        return None

    *lines, pixel = whole.rows
    *outer, tap, channel = whole.depth
    left, position = by_position(whole, slide)
    shares = contract((*lines, position, tap, *whole.columns), (*outer, channel), left, whole.right, tensor.dtype)
    assert isinstance(shares.primitive, Contraction)
    shares = replace(select(shares, shares.primitive), dtype=FLOAT32)  # so that they are not rounded

    def element(index: Index) -> Expression:
        at = dict(zip(whole.loop, index, strict=True))
        line, column = ([at[variable] for variable in loop] for loop in (lines, whole.columns))
        terms = (read(shares, (*line, at[pixel] + i * slide.dilation, i, *column)) for i in range(slide.taps))
        return functools.reduce(scalar.add, terms)

    return replace(compute(tensor.shape, tensor.dtype, element), order=tensor.order)
