"""A stable merge sort, and TopK."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.reductions import reduce_over
from rocm_ep._compiler.operators.regions import State, Turn, repeat
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, stored, transposed
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOATS, INT64, NUMBERS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import search
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim


def is_below(a: Expression, b: Expression) -> Expression:
    """A total order, in which NaN is above every number."""
    if a.dtype not in FLOATS:
        return scalar.less(a, b)
    only_b_undefined = scalar.all_of([scalar.equal(a, a), scalar.call(functions.IS_NAN, b, dtype=BOOL)])
    return scalar.any_of([scalar.less(a, b), only_b_undefined])


def sort(ctx: Context, x: Tensor, *, descending: bool = False, keep: Dim | None = None) -> tuple[Tensor, Tensor]:
    """The first `keep` along the last axis once sorted, and where each came from. Equal ones keep their order."""
    length = x.shape[-1]

    def merge(inner: Context, turn: Dim, state: State) -> Turn:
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
            return is_below(a, b) if descending else is_below(b, a)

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
    values, origins = repeat(ctx, None, State([stored(x), positions], [1], dims.less(1, length)), merge).state.tensors
    shape = (*x.shape[:-1], length if keep is None else keep)
    return compute(shape, x.dtype, lambda i: read(values, i)), compute(shape, INT64, lambda i: read(origins, i))


@operator("TopK", types=NUMBERS)
def top_k_by_attribute(ctx: Context, x: Tensor, *, k: int, axis: int = -1) -> Sequence[Tensor]:
    return _top(ctx, x, k, axis, largest=True)


@operator("TopK", since=10, types=NUMBERS)
def top_k(ctx: Context, x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Sequence[Tensor]:
    return _top(ctx, x, ctx.value(k, "K"), axis, largest=bool(largest))


def _top(ctx: Context, x: Tensor, k: Dim, axis: int, *, largest: bool) -> Sequence[Tensor]:
    axis = ctx.axis(axis, x.rank)
    k = ctx.extent(k, "K is {}")
    ctx.require(dims.at_least(x.shape[axis], k), "K is {}, and the axis has only {} elements", k, x.shape[axis])
    if k == 1 and largest:
        peaks = reduce_over(ctx, Reducer.FIRST_LARGEST, x, [axis], keepdims=True)

        def peak(index: Index) -> Expression:
            return read(x, replaced(index, axis, scalar.lookup(read(peaks, index), x.shape[axis])))

        return compute(peaks.shape, x.dtype, peak), peaks
    swap = list(range(x.rank))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    return [transposed(result, swap) for result in sort(ctx, transposed(x, swap), descending=largest, keep=k)]
