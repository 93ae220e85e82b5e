"""How to sort: a search for the largest element, a selection of the first few, or else runs that are merged."""

import functools
from collections.abc import Sequence

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, stored
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import search
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.regions import Scope, State, Turn, branch, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.primitives.whole import Sort
from rocm_ep._compiler.selection.sorted_runs import has_keys, kept_of_a_run, keys_of, named_by, sorted_runs
from rocm_ep._compiler.selection.top_k import MOST_SELECTED, largest_keys
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds


def select_sort(scope: Scope, sort: Sort) -> Sequence[Tensor]:
    (x,) = sort.sources
    if sort.keep == 1 and sort.descending:
        return _largest(x)
    *rows, length = x.shape
    keep = length if sort.keep is None else sort.keep

    def by_keys(inner: Scope) -> Sequence[Tensor]:
        keys = keys_of(x, descending=sort.descending)
        if bounds(keep)[1] <= MOST_SELECTED:
            return named_by(largest_keys(inner, rows, keys, length, keep), x, keep)
        runs, run = sorted_runs(rows, keys, length, keep), dims.maximum(kept_of_a_run(length, keep), 1)
        return named_by(_merged(inner, [runs], run, descending=True, keep=sort.keep)[0], x, keep)

    def by_elements(inner: Scope) -> Sequence[Tensor]:
        positions = compute(x.shape, INT64, lambda index: scalar.integer(index[-1]))
        merged = _merged(inner, [x, positions], 1, descending=sort.descending, keep=sort.keep)
        return [compute((*rows, keep), t.dtype, functools.partial(read, t)) for t in merged]

    return branch(scope, has_keys(scope.checks, x), [by_keys, by_elements])


def _largest(x: Tensor) -> Sequence[Tensor]:
    length = x.shape[-1]
    peaks = reduce(Reducer.FIRST_LARGEST, (*x.shape[:-1], 1), [length], lambda i, at: read(x, (*i[:-1], *at)))
    return compute(peaks.shape, x.dtype, lambda i: read(x, (*i[:-1], scalar.lookup(read(peaks, i), length)))), peaks


def _merged(
    scope: Scope, tensors: Sequence[Tensor], run: Dim, *, descending: bool, keep: Dim | None
) -> Sequence[Tensor]:
    """The rows of the first tensor are sorted runs, and become one. The other tensors' elements move with its own."""
    x = tensors[0]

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

    if (proceeds := dims.less(run, x.shape[-1])) == 0:
        return tensors
    return repeat(scope, None, State(list(map(stored, tensors)), [run], proceeds), merge).state.tensors
