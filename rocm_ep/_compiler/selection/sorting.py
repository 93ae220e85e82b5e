"""How to sort: a search for the largest element, a selection of the first few, or else a stable merge sort."""

from collections.abc import Sequence

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, stored
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import search
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.regions import Scope, State, Turn, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.primitives.whole import Sort
from rocm_ep._compiler.selection.top_k import can_select, select_first
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds


def select_sort(scope: Scope, sort: Sort) -> Sequence[Tensor]:
    (x,) = sort.sources
    if sort.keep == 1 and sort.descending:
        return _largest(x)
    if can_select(x, sort.keep):
        return select_first(x, bounds(sort.keep or 0)[1], descending=sort.descending)
    return _merge_sort(scope, x, descending=sort.descending, keep=sort.keep)


def _largest(x: Tensor) -> Sequence[Tensor]:
    length = x.shape[-1]
    peaks = reduce(Reducer.FIRST_LARGEST, (*x.shape[:-1], 1), [length], lambda i, at: read(x, (*i[:-1], *at)))
    return compute(peaks.shape, x.dtype, lambda i: read(x, (*i[:-1], scalar.lookup(read(peaks, i), length)))), peaks


def _merge_sort(scope: Scope, x: Tensor, *, descending: bool, keep: Dim | None) -> Sequence[Tensor]:
    length = x.shape[-1]

    def merge(inner: Scope, turn: Dim, state: State) -> Turn:
        """Each row is sorted runs of `run` elements, the last maybe shorter. Pairs of runs become one."""
        values, (run,) = state.tensors[0], state.counts
        size = values.shape[-1]
        longer = 2 * run if keep is None else dims.minimum(2 * run, dims.maximum(keep, 1))
        left = (
            size
            if keep is None
            else dims.floor_div(size, 2 * run) * longer + dims.minimum(dims.mod(size, 2 * run), longer)
        )
        shape = (*x.shape[:-1], left)

        def pair(index: Index) -> tuple[Dim, Dim, Dim, Dim]:
            """Where the two runs start, their lengths, and how many of their elements precede this one."""
            start = dims.floor_div(index[-1], longer) * 2 * run
            lengths = dims.minimum(run, size - start), dims.clamp(size - start - run, 0, run)
            return start, *lengths, dims.mod(index[-1], longer)

        def overtakes(index: Index, first: Dim, second: Dim, mask: Expression = scalar.TRUE) -> Expression:
            a, b = (read(values, (*index[:-1], position), mask) for position in (first, second))
            return scalar.is_below(a, b) if descending else scalar.is_below(b, a)

        def span(index: Index) -> tuple[Expression, Expression]:
            _, first_length, second_length, rank = pair(index)
            return scalar.integer(dims.maximum(rank - second_length, 0)), scalar.integer(
                dims.minimum(rank, first_length)
            )

        def too_many(index: Index, taken: Dim) -> Expression:
            start, _, _, rank = pair(index)
            return overtakes(index, start + taken, start + run + rank - 1 - taken)

        from_first = search(shape, run, too_many, span)

        def source(index: Index) -> Index:
            start, first_length, second_length, rank = pair(index)
            taken = scalar.lookup(read(from_first, index), run + 1)
            first, second = start + taken, start + run + rank - taken
            has_first, has_second = (
                scalar.condition(dims.less(*pair)) for pair in ((taken, first_length), (rank - taken, second_length))
            )
            both = scalar.all_of([has_first, has_second])
            takes_second = scalar.where(both, overtakes(index, first, second, both), has_second)
            position = scalar.where(takes_second, scalar.integer(second), scalar.integer(first))
            return (*index[:-1], scalar.lookup(position, size))

        def reordered(tensor: Tensor) -> Tensor:
            return compute(shape, tensor.dtype, lambda index: read(tensor, source(index)))

        return Turn(State([*map(reordered, state.tensors)], [longer], dims.less(longer, left)))

    positions = compute(x.shape, INT64, lambda index: scalar.integer(index[-1]))
    values, origins = repeat(scope, None, State([stored(x), positions], [1], dims.less(1, length)), merge).state.tensors
    shape = (*x.shape[:-1], length if keep is None else keep)
    return compute(shape, x.dtype, lambda i: read(values, i)), compute(shape, INT64, lambda i: read(origins, i))
