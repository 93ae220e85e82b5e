"""Makes the primitives in which order matters: running totals, searches, segments and scatters."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from rocm_ep._base.errors import ModelError
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, from_array, is_foldable, natural_order, row_major, static_shape
from rocm_ep._compiler.primitives.dtypes import INT64, UINT64
from rocm_ep._compiler.primitives.expression import Expression, loads
from rocm_ep._compiler.primitives.fold import evaluate
from rocm_ep._compiler.primitives.fold_budget import is_affordable
from rocm_ep._compiler.primitives.reduce import identity
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import LastWriter, Prefix, Reducer, Search, Segment, Tensor
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, product

# The start and the end of an output's range, which must lie within the extent.
Span = Callable[[Index], tuple[Expression, Expression]]


def prefix(reducer: Reducer, shape: Sequence[Dim], axis: int, value: Callable[[Index], Expression]) -> Tensor:
    """Running totals along `axis`, in the type of the values, so never as short floats."""
    loop = new_variables(shape)
    term = value(index_of(loop))
    return Tensor(tuple(shape), term.dtype, Prefix(loop, reducer, loop[axis], term), natural_order(loop, [term]))


def search(
    shape: Sequence[Dim], extent: Dim, reached: Callable[[Index, Dim], Expression], span: Span | None = None
) -> Tensor:
    """For each index, the first position that has `reached`, or the end. All later positions must have too."""
    loop, position = new_variables(shape), Variable(extent)
    start, end = span(index_of(loop)) if span else (scalar.integer(0), scalar.integer(extent))
    primitive = Search(loop, position, start, end, reached(index_of(loop), position.dim))
    return Tensor(tuple(shape), INT64, primitive, row_major(len(shape)))


def reduce_segments(
    reducer: Reducer,
    shape: Sequence[Dim],
    extent: Dim,
    span: Span,
    term: Callable[[Index, Dim], Expression],
    initial: Callable[[Index], Expression] | None = None,
) -> Tensor:
    """A reduction whose number of terms depends on data."""
    loop, position = new_variables(shape), Variable(extent)
    index = index_of(loop)
    value = term(index, position.dim)
    first = initial(index) if initial else identity(reducer, value.dtype)
    primitive = Segment(loop, reducer, position, *span(index), first, value)
    return Tensor(tuple(shape), value.dtype, primitive, natural_order(loop, [value]))


def last_writers(slots: Dim, writers: Sequence[Dim], slot: Callable[[Index], Expression]) -> Tensor:
    """For each slot, the row-major position of the last writer that names it, or -1. A negative slot is none."""
    loop = new_variables(writers)
    named, sizes = slot(index_of(loop)), static_shape((slots, product(writers)))
    if sizes and is_foldable(named) and is_affordable(sum(sizes), (load.detail for load in loads([named]))):
        with contextlib.suppress(ModelError):  # an index out of range is an error only if this runs
            winners = np.full(sizes[0] + 1, -1, INT64)
            np.maximum.at(winners, np.maximum(evaluate(named, loop, INT64).ravel(), -1), np.arange(sizes[1]))
            return from_array(winners[:-1])
    marks = Tensor((slots,), UINT64, LastWriter(loop, named), (0,))
    return compute((slots,), INT64, lambda index: scalar.subtract(scalar.cast(read(marks, index), INT64), 1))
