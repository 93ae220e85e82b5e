"""Writing at indices that come from data. Each output element looks up its updates, so no two threads race."""

from collections.abc import Callable, Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.gather import checked_if_used
from rocm_ep._compiler.operators.shapes import shape_from
from rocm_ep._compiler.operators.windows import per_axis
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, retyped
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOATS, INT64, INTEGERS, compute_type
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.in_memory import updated
from rocm_ep._compiler.primitives.ordered import last_writers
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.primitives.whole import accumulate
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, flatten, replaced, unflatten
from rocm_ep._compiler.symbolic.polynomial import Dim, product

_REDUCERS = {
    "add": Reducer.SUM,
    "mul": Reducer.PRODUCT,
    "max": Reducer.MAXIMUM,
    "min": Reducer.MINIMUM,
    "mean": Reducer.SUM,
}
_FLOOR_DIV = Function("floor_div", "floor_div<{T}>({0}, {1})", None, 20)
_known_reduction = only("reduction", "none", *_REDUCERS)

# The index of the slot that a writer names, and whether that is in range.
_Target = Callable[[Index], tuple[Sequence[Dim], Expression]]


def _scattered(ctx: Context, x: Tensor, updates: Tensor, slot_rank: int, target: _Target, reduction: str) -> Tensor:
    """The first `slot_rank` axes of `x` make its slots. Its other axes are also the last of `updates`."""
    slots, writers = x.shape[:slot_rank], updates.shape[: updates.rank - x.rank + slot_rank]
    count = product(writers)
    ctx.require(dims.any_of([dims.less(0, product(slots)), dims.equal(count, 0)]), "an index is out of range")

    def slot(writer: Index, if_invalid: int) -> Expression:
        place, valid = target(writer)
        return scalar.where(valid, scalar.integer(flatten(place, slots)), if_invalid)

    def update(writer: Dim, within: Index, mask: Expression = scalar.TRUE) -> Expression:
        return read(updates, (*unflatten(writer, writers), *within), mask)

    if reduction == "none":
        winners = last_writers(product(slots), writers, lambda writer: slot(writer, -1))

        def element(index: Index) -> Expression:
            winner = read(winners, (flatten(index[:slot_rank], slots),))
            written, writer = scalar.at_least(winner, 0), scalar.lookup(scalar.maximum(winner, 0), count)
            return scalar.where(written, update(writer, index[slot_rank:], written), read(x, index))

        return compute(x.shape, x.dtype, element)

    def named(writer: Dim) -> Expression:
        """An invalid index fails the run, so any slot will do for it."""
        return slot(unflatten(writer, writers), 0)

    reducer = _REDUCERS[reduction]
    if x.dtype == BOOL:
        reducer = {Reducer.SUM: Reducer.MAXIMUM, Reducer.PRODUCT: Reducer.MINIMUM}.get(reducer, reducer)
    # A sum of short integers may not fit their type, though their mean does.
    short = reduction == "mean" and x.dtype in INTEGERS and x.dtype.itemsize < INT64.itemsize
    wide = INT64 if short else compute_type(x.dtype)
    totals = accumulate(
        reducer,
        x.shape,
        slot_rank,
        count,
        named,
        lambda writer, within: scalar.cast(update(writer, within), wide),
        lambda index: scalar.cast(read(x, index), wide),
    )
    if reduction != "mean":
        return retyped(totals, x.dtype)
    ctx.require(x.dtype != BOOL, "booleans have no mean")
    one = scalar.integer(1)
    counts = accumulate(Reducer.SUM, slots, slot_rank, count, named, lambda *_: one, lambda _: one)

    def mean(index: Index) -> Expression:
        total, terms = read(totals, index), scalar.cast(read(counts, index[:slot_rank]), wide)
        quotient = scalar.divide(total, terms) if wide in FLOATS else scalar.call(_FLOOR_DIV, total, terms)
        return scalar.cast(quotient, compute_type(x.dtype))

    return compute(x.shape, x.dtype, mean)


@operator("Scatter", since=9)
@operator("ScatterElements", since=11, declines=_known_reduction)
def scatter_elements(
    ctx: Context, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    axis = ctx.axis(axis, x.rank)
    ctx.require(x.rank == indices.rank == updates.rank, "the data, the indices and the updates differ in rank")
    for other, (size, given, limit) in enumerate(zip(indices.shape, updates.shape, x.shape, strict=True)):
        ctx.require_equal(size, given, "the indices have size {} where the updates have {}")
        if other != axis:
            ctx.require(dims.at_least(limit, size), "the indices have size {} where the data has {}", size, limit)

    def target(writer: Index) -> tuple[Index, Expression]:
        position, valid = checked_if_used(ctx, read(indices, writer), x.shape[axis], indices.size)
        return replaced(writer, axis, position), valid

    return _scattered(ctx, x, updates, x.rank, target, reduction)


@operator("ScatterND", since=11, declines=_known_reduction)
def scatter_nd(ctx: Context, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    ctx.require(indices.rank > 0, "the indices are a scalar")
    length = ctx.static(indices.shape[-1], "the length of an index")
    ctx.require(length <= x.rank, "an index of length {} is too long", length)
    wanted = (*indices.shape[:-1], *x.shape[length:])
    ctx.require_equal(updates.rank, len(wanted), "the updates have rank {} instead of {}")
    for size, other in zip(updates.shape, wanted, strict=True):
        ctx.require_equal(size, other, "the updates have size {} instead of {}")

    def target(writer: Index) -> tuple[list[Dim], Expression]:
        checked = [checked_if_used(ctx, read(indices, (*writer, i)), x.shape[i], indices.size) for i in range(length)]
        return [position for position, _ in checked], scalar.all_of(valid for _, valid in checked)

    return _scattered(ctx, x, updates, length, target, reduction)


@operator("MaxUnpool", since=9, types=FLOATS)
def max_unpool(
    ctx: Context,
    x: Tensor,
    offsets: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    rank = x.rank - 2
    ctx.require_equal(len(kernel_shape), rank, "the kernel has {} spatial axes, and the input {}")
    ctx.require_equal(offsets.size, x.size, "there are {} indices for {} elements")
    strides, pads = per_axis(ctx, "strides", strides, rank, 1), per_axis(ctx, "pads", pads, 2 * rank, 0)
    if output_shape is None:
        sizes = ((x.shape[2 + i] - 1) * strides[i] - pads[i] - pads[rank + i] + kernel_shape[i] for i in range(rank))
        shape = (*x.shape[:2], *(ctx.extent(size, "the output would have size {}") for size in sizes))
    else:
        shape = shape_from(ctx, output_shape)
    zeros = compute((product(shape),), x.dtype, lambda index: scalar.constant(0, x.dtype))
    return reshaped(scatter_elements(ctx, zeros, reshaped(offsets, (x.size,)), reshaped(x, (x.size,))), shape)


@operator("TensorScatter", since=24, declines=only("mode", "linear", "circular"))
def tensor_scatter(
    ctx: Context, cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    axis = ctx.axis(axis, cache.rank)
    ctx.require(axis > 0, "axis 0 is the batch")
    ctx.require_equal(update.rank, cache.rank, "the update has rank {}, and the cache {}")
    capacity, length = cache.shape[axis], update.shape[axis]
    for size, other in zip(replaced(update.shape, axis, capacity), cache.shape, strict=True):
        ctx.require_equal(size, other, "the update has size {} where the cache has {}")
    ctx.require(dims.at_least(capacity, length), "an update of {} does not fit in a cache of {}", length, capacity)
    if starts is not None:
        ctx.require_equal(starts.size, cache.shape[0], "there are {} write indices for a batch of {}")
        starts = reshaped(starts, cache.shape[:1])

    def write(index: Index) -> tuple[Index, Expression, Expression]:
        start = scalar.integer(0) if starts is None else read(starts, index[:1])
        if mode == "circular":
            first, fits = scalar.lookup(scalar.floor_mod(start, scalar.integer(capacity)), capacity), scalar.TRUE
            position = dims.mod(first + index[axis], capacity)
        else:
            inside = [scalar.at_least(start, 0), scalar.at_least(scalar.integer(capacity - length), start)]
            fits = ctx.checked(scalar.all_of(inside), "a write index is out of range")
            position = scalar.clamped_lookup(start, capacity) + index[axis]
        return replaced(index, axis, position), fits, read(update, index)

    return updated(cache, update.shape, write)
