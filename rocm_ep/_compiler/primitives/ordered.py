"""Makes the primitives in which order matters: running totals, searches, segments and scatters."""

from collections.abc import Callable, Sequence

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, natural_order, row_major
from rocm_ep._compiler.primitives.dtypes import INT64, UINT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import COMBINERS, identity
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import LastWriter, Prefix, Reducer, Search, Segment, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, index_of, new_variables, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, bounds, product

# The start and the end of an output's range, which must lie within the extent.
Span = Callable[[Index], tuple[Expression, Expression]]

_LONGEST_SINGLE_PREFIX = 1 << 14
_ROWS_THAT_FILL_A_GPU = 128
_PART = 4096


def prefix(reducer: Reducer, shape: Sequence[Dim], axis: int, value: Callable[[Index], Expression]) -> Tensor:
    """Running totals along `axis`, in the type of the values, so never as short floats."""
    length, rows = shape[axis], product(replaced(shape, axis, 1))
    if bounds(length)[1] <= _LONGEST_SINGLE_PREFIX or bounds(rows)[0] >= _ROWS_THAT_FILL_A_GPU:
        return _prefix(reducer, shape, axis, value)

    # A few long rows are cut into parts, each of which then takes on the total of those before it.
    def in_part(index: Index) -> Expression:
        position = index[0] * _PART + index[1 + axis]
        return value(replaced(index[1:], axis, dims.minimum(position, length - 1)))

    parts = dims.ceil_div(length, _PART)
    local = _prefix(reducer, (parts, *replaced(shape, axis, dims.minimum(length, _PART))), 1 + axis, in_part)
    ends = (dims.maximum(parts - 1, 0), *replaced(shape, axis, 1))
    totals = _prefix(reducer, ends, 0, lambda index: read(local, replaced(index, 1 + axis, _PART - 1)))

    def element(index: Index) -> Expression:
        part, offset = dims.floor_div(index[axis], _PART), dims.mod(index[axis], _PART)
        follows = scalar.condition(dims.less(0, part))
        before = read(totals, (part - 1, *replaced(index, axis, 0)), follows)
        own = read(local, (part, *replaced(index, axis, offset)))
        return scalar.call(COMBINERS[reducer], scalar.where(follows, before, identity(reducer, own.dtype)), own)

    return compute(shape, local.dtype, element)


def _prefix(reducer: Reducer, shape: Sequence[Dim], axis: int, value: Callable[[Index], Expression]) -> Tensor:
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
    marks = Tensor((slots,), UINT64, LastWriter(loop, slot(index_of(loop))), (0,))
    return compute((slots,), INT64, lambda index: scalar.subtract(scalar.cast(read(marks, index), INT64), 1))
