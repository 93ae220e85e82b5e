"""Selects the first few elements of a row without sorting it.

An element and its position make one integer key, so that no two are equal. The k largest keys lie in the k groups
with the largest maxima, and so a long row shrinks to a few candidates. Each of those counts the others that beat it.
"""

import math
from collections.abc import Callable, Sequence

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import INT32, INT64, compute_type, lowest
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.rounding import as_stored
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim

_MOST_CANDIDATES = 2048  # counting takes their square
_SMALLEST_GROUP = 4
_LONGEST_ROW = 1 << 31
_KEYS = {
    descending: Function("ordering_key", f"ordering_key<{str(descending).lower()}>({{0}}, {{1}})", None, 6)
    for descending in (False, True)
}
_POSITION = Function("keyed_position", "keyed_position({0})", None, 1)

# The key at a row and a position. Where the mask is false it may be anything, but nothing is loaded.
_Keys = Callable[[Index, Dim, Expression], Expression]


def can_select(x: Tensor, keep: Dim | None) -> bool:
    length = x.shape[-1]
    is_few = isinstance(keep, int) and 0 < keep <= _MOST_CANDIDATES // _SMALLEST_GROUP
    return is_few and isinstance(length, int) and length <= _LONGEST_ROW and compute_type(x.dtype).itemsize <= 4


def select_first(x: Tensor, keep: int, *, descending: bool) -> Sequence[Tensor]:
    """The elements and their positions."""
    *rows, length = x.shape
    assert isinstance(length, int)

    def keys(row: Index, position: Dim, mask: Expression) -> Expression:
        value = as_stored(read(x, (*row, position), mask))
        return scalar.call(_KEYS[descending], value, scalar.integer(position), dtype=INT64)

    best = _largest(rows, keys, length, keep, 1)
    positions = compute(best.shape, INT64, lambda index: _position(read(best, index)))
    values = compute(best.shape, x.dtype, lambda i: read(x, (*i[:-1], scalar.lookup(read(positions, i), length))))
    return values, positions


def _position(key: Expression) -> Expression:
    return scalar.call(_POSITION, key)


def _largest(rows: Sequence[Dim], keys: _Keys, length: int, keep: int, span: int) -> Tensor:
    """In order. Each key stands for `span` elements of the row."""
    size = min(math.isqrt(length // keep), _MOST_CANDIDATES // keep)
    if size < _SMALLEST_GROUP and length <= _MOST_CANDIDATES:
        return _by_counting(compute((*rows, length), INT64, lambda i: keys(i[:-1], i[-1], scalar.TRUE)), keep)
    size = 1 << max(size, _SMALLEST_GROUP).bit_length() - 1
    groups = -(-length // size)

    def member(row: Index, group: Dim, offset: Dim) -> Expression:
        exists = scalar.condition(dims.less(group * size + offset, length))
        return scalar.where(exists, keys(row, group * size + offset, exists), lowest(INT64))

    maxima = reduce(Reducer.MAXIMUM, (*rows, groups), [size], lambda i, at: member(i[:-1], i[-1], at[0]))
    leaders = _largest(rows, lambda row, at, mask: read(maxima, (*row, at), mask), groups, keep, span * size)

    def candidate(index: Index) -> Expression:
        leader = read(leaders, (*index[:-1], dims.floor_div(index[-1], size)))
        group = scalar.lookup(scalar.divide(_position(leader), span * size), groups)
        return member(index[:-1], group, dims.mod(index[-1], size))

    return _by_counting(compute((*rows, keep * size), INT64, candidate), keep)


def _by_counting(keys: Tensor, keep: int) -> Tensor:
    def beaten(index: Index, other: Index) -> Expression:
        return scalar.cast(scalar.less(read(keys, index), read(keys, (*index[:-1], *other))), INT32)

    def if_in_place(index: Index, other: Index) -> Expression:
        at = (*index[:-1], *other)
        is_there = scalar.equal(read(ranks, at), scalar.integer(index[-1], INT32))
        return scalar.where(is_there, read(keys, at), lowest(INT64))

    ranks = reduce(Reducer.SUM, keys.shape, keys.shape[-1:], beaten)
    return reduce(Reducer.MAXIMUM, (*keys.shape[:-1], keep), keys.shape[-1:], if_in_place)
