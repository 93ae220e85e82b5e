"""Keys that order a row's elements, and the runs of them that a block sorts.

An element and its position make one integer key, so that no two are equal and the largest comes first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, row_major
from rocm_ep._compiler.primitives.dtypes import INT64, compute_type
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.rounding import as_stored
from rocm_ep._compiler.primitives.tensor import Skeleton, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.indexing import Index, extents, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable

RUN = 2048
_LONGEST_ROW = 1 << 31
_KEYS = {
    descending: Function("ordering_key", f"ordering_key<{str(descending).lower()}>({{0}}, {{1}})", None, 6)
    for descending in (False, True)
}
_POSITION = Function("keyed_position", "keyed_position({0})", None, 1)

# The key at a row and a position. Where the mask is false it may be anything, but nothing is loaded.
Keys = Callable[[Index, Dim, Expression], Expression]


@dataclass(frozen=True, eq=False)
class SortedRuns(Skeleton):
    """Each row has the `kept` largest of each `RUN` positions' `key`, in order. The last run ends in the lowest key."""

    position: Variable
    key: Expression
    kept: Dim


def has_keys(checks: Checks, x: Tensor) -> Dim:
    """Whether an element and a position fit in a key."""
    if compute_type(x.dtype).itemsize > 4:
        return 0
    fits = dims.less(x.shape[-1], _LONGEST_ROW)
    return 1 if checks.assume(fits, of_data=True) else fits


def keys_of(x: Tensor, *, descending: bool) -> Keys:
    def keys(row: Index, position: Dim, mask: Expression) -> Expression:
        value = as_stored(read(x, (*row, position), mask))
        return scalar.call(_KEYS[descending], value, scalar.integer(position), dtype=INT64)

    return keys


def keys_in(tensor: Tensor) -> Keys:
    return lambda row, position, mask: read(tensor, (*row, position), mask)


def position_of(key: Expression) -> Expression:
    return scalar.call(_POSITION, key)


def named_by(keys: Tensor, x: Tensor, keep: Dim) -> Sequence[Tensor]:
    """The elements that the first keys of each row were made of, and their positions."""
    shape, length = (*x.shape[:-1], keep), x.shape[-1]
    positions = compute(shape, INT64, lambda index: position_of(read(keys, index)))
    return compute(shape, x.dtype, lambda i: read(x, (*i[:-1], scalar.lookup(read(positions, i), length)))), positions


def kept_of_a_run(length: Dim, keep: Dim) -> Dim:
    return dims.minimum(dims.minimum(length, keep), RUN)


def sorted_runs(rows: Sequence[Dim], keys: Keys, length: Dim, keep: Dim) -> Tensor:
    kept = kept_of_a_run(length, keep)
    loop, position = new_variables((*rows, dims.shortened(dims.ceil_div(length, RUN) * kept))), Variable(length)
    primitive = SortedRuns(loop, position, keys(index_of(loop[:-1]), position.dim, scalar.TRUE), kept)
    return Tensor(extents(loop), INT64, primitive, row_major(len(loop)))
