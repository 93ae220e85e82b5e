"""Operators whose output's size depends on their input's values."""

from collections.abc import Callable, Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.dtypes import BOOL, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import last_writers, prefix, search
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.regions import State, Turn, repeat
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.primitives.whole import sort
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced, unflatten
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds, product


def chosen_positions(ctx: Context, length: Dim, is_chosen: Callable[[Dim], Expression]) -> tuple[Tensor, Tensor]:
    """The chosen positions in order, and for each position, how many are chosen up to and including it."""
    ranks = prefix(Reducer.SUM, (length,), 0, lambda index: scalar.cast(is_chosen(index[0]), INT64))
    last = read(ranks, (length - 1,), scalar.condition(dims.less(0, length)))
    (count,) = ctx.run_time.read_back(compute((), INT64, lambda index: last), 1, (0, bounds(length)[1]))
    return search((count,), length, lambda index, at: scalar.less(scalar.integer(index[0]), read(ranks, (at,)))), ranks


def taken(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """A gather by a vector of positions that are known to be in range."""

    def element(index: Index) -> Expression:
        return read(x, replaced(index, axis, scalar.lookup(read(positions, (index[axis],)), x.shape[axis])))

    return compute(replaced(x.shape, axis, positions.size), x.dtype, element)


@operator("NonZero", since=9)
def non_zero(ctx: Context, x: Tensor) -> Tensor:
    x = x if x.rank else reshaped(x, (1,))  # as in ONNX Runtime
    positions, _ = chosen_positions(ctx, x.size, lambda at: scalar.cast(read(x, unflatten(at, x.shape)), BOOL))

    def element(index: Index) -> Expression:
        place = unflatten(scalar.lookup(read(positions, index[1:]), x.size), x.shape)
        return scalar.integer(dims.pick(index[0], place))

    return compute((x.rank, positions.size), INT64, element)


@operator("Compress", since=9)
def compress(ctx: Context, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = (reshaped(x, (x.size,)), 0) if axis is None else (x, ctx.axis(axis, x.rank))
    flat, length = reshaped(condition, (condition.size,)), dims.minimum(condition.size, x.shape[axis])
    return taken(x, axis, chosen_positions(ctx, length, lambda at: read(flat, (at,)))[0])


@operator("Unique", since=11)
def unique(ctx: Context, x: Tensor, *, axis: int | None = None, sorted: int = 1) -> Sequence[Tensor]:
    x, axis = (reshaped(x, (x.size,)), 0) if axis is None else (x, ctx.axis(axis, x.rank))
    length, others = x.shape[axis], replaced(x.shape, axis, 1)
    order = _slices_in_order(ctx, x, axis)
    in_order = taken(x, axis, order)

    def differs(index: Index, within: Index) -> Expression:
        a, b = (read(in_order, replaced(within, axis, at)) for at in (dims.maximum(index[0] - 1, 0), index[0]))
        return scalar.any_of([scalar.is_below(a, b), scalar.is_below(b, a)])

    changes = reduce(Reducer.MAXIMUM, (length,), others, differs)
    heads, ranks = chosen_positions(
        ctx, length, lambda at: scalar.any_of([scalar.condition(dims.equal(at, 0)), read(changes, (at,))])
    )

    def run_length(index: Index) -> Expression:
        has_next = scalar.condition(dims.less(index[0] + 1, heads.size))
        end = scalar.where(has_next, read(heads, (index[0] + 1,), has_next), scalar.integer(length))
        return scalar.subtract(end, read(heads, index))

    firsts, counts = taken(order, 0, heads), compute(heads.shape, INT64, run_length)
    kinds = ctx.elementwise(lambda rank: scalar.subtract(rank, 1), taken(ranks, 0, _inverse(order)))
    if not sorted:
        firsts, by_appearance = sort(firsts)
        counts, kinds = taken(counts, 0, by_appearance), taken(_inverse(by_appearance), 0, kinds)
    return taken(x, axis, firsts), firsts, kinds, counts


def _inverse(permutation: Tensor) -> Tensor:
    return last_writers(permutation.size, permutation.shape, lambda index: read(permutation, index))


def _slices_in_order(ctx: Context, x: Tensor, axis: int) -> Tensor:
    """A stable sort by each element of a slice, from the last to the first, leaves the slices in lexical order."""
    length, others = x.shape[axis], replaced(x.shape, axis, 1)

    def keys(element: Dim) -> Tensor:
        return compute((length,), x.dtype, lambda index: read(x, replaced(unflatten(element, others), axis, index[0])))

    def by_next_element(inner: Context, turn: Dim, state: State) -> Turn:
        (order,) = state.tensors
        return Turn(State([taken(order, 0, sort(taken(keys(product(others) - 1 - turn), 0, order))[1])]))

    if product(others) == 1:
        return sort(keys(0))[1]
    unsorted = compute((length,), INT64, lambda index: scalar.integer(index[0]))
    return repeat(ctx, product(others), State([unsorted]), by_next_element).state.tensors[0]
