"""Selects the largest few keys of a row without sorting it.

The k largest lie in the k groups with the largest maxima, and so a long row shrinks to candidates that one block sorts.
"""

import math
from collections.abc import Sequence

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dtypes import INT64, lowest
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.regions import Scope, State, Turn, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.selection.sorted_runs import RUN, Keys, keys_in, position_of, sorted_runs
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds, product

MOST_SELECTED = RUN // 4  # so that each round leaves a quarter of the keys at most
_SMALLEST_GROUP = 4
_LARGEST_FREE_GROUP = 32
_MOST_KEYS_FOR_ONE_LAUNCH = 1 << 16  # sorting these takes less than two more launches


def largest_keys(scope: Scope, rows: Sequence[Dim], keys: Keys, length: Dim, keep: Dim) -> Tensor:
    """In order."""
    most, longest = max(bounds(keep)[1], 1), bounds(length)[1]
    size = min(math.isqrt(length // most) if isinstance(length, int) else _LARGEST_FREE_GROUP, RUN // most)
    is_little = bounds(product(rows))[0] * longest <= _MOST_KEYS_FOR_ONE_LAUNCH
    if longest <= RUN and (size < _SMALLEST_GROUP or is_little):
        return sorted_runs(rows, keys, length, keep)
    size = 1 << max(size, _SMALLEST_GROUP).bit_length() - 1
    groups = dims.ceil_div(length, size)

    def member(row: Index, group: Dim, offset: Dim) -> Expression:
        exists = scalar.condition(dims.less(group * size + offset, length))
        return scalar.where(exists, keys(row, group * size + offset, exists), lowest(INT64))

    maxima = reduce(Reducer.MAXIMUM, (*rows, groups), [size], lambda i, at: member(i[:-1], i[-1], at[0]))
    leaders = _in_rounds(scope, maxima, keep)

    def candidate(row: Index, at: Dim, _: Expression) -> Expression:
        leader = position_of(read(leaders, (*row, dims.floor_div(at, size))))
        return member(row, scalar.lookup(scalar.divide(leader, size), groups), dims.mod(at, size))

    return sorted_runs(rows, candidate, dims.minimum(keep, groups) * size, keep)


def _in_rounds(scope: Scope, keys: Tensor, keep: Dim) -> Tensor:
    """The winners of each run meet again, until they are one run."""

    def take_turn(_: Scope, turn: Dim, state: State) -> Turn:
        return Turn(play(state.tensors[0]))

    def play(entrants: Tensor) -> State:
        *rows, length = entrants.shape
        return State([sorted_runs(rows, keys_in(entrants), length, keep)], proceeds=dims.less(RUN, length))

    state = play(keys)
    while state.proceeds == 1:
        state = play(state.tensors[0])
    return (state if state.proceeds == 0 else repeat(scope, None, state, take_turn).state).tensors[0]
