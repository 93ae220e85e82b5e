"""Reading at indices that come from data."""

from collections.abc import Callable, Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, flatten, replaced, unflatten
from rocm_ep._compiler.symbolic.polynomial import Dim, product, variables


def checked_if_used(ctx: Context, position: Expression, extent: Dim, uses: Dim) -> tuple[Dim, Expression]:
    """Like `Context.checked_index`. The host checks an index that it knows, but not where there are 0 `uses` of it."""
    known = scalar.as_dim(position)
    if known is not None and not variables(known):
        is_used = dims.less(0, uses)
        position, extent = scalar.integer(dims.select(is_used, known, 0)), dims.select(is_used, extent, 1)
    return ctx.checked_index(position, extent)


def _gathered(ctx: Context, x: Tensor, shape: Sequence[Dim], element: Callable[[Index], Expression]) -> Tensor:
    y = compute(shape, x.dtype, element)
    if x.size == 0:  # no kernel reads it, so none would check the indices
        ctx.require(dims.equal(y.size, 0), "an index is out of range")
    return y


@operator("Gather")
def gather(ctx: Context, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = ctx.axis(axis, x.rank)
    end = axis + indices.rank

    def element(index: Index) -> Expression:
        position, valid = checked_if_used(ctx, read(indices, index[axis:end]), x.shape[axis], indices.size)
        return read(x, (*index[:axis], position, *index[end:]), valid)

    return _gathered(ctx, x, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), element)


@operator("GatherElements", since=11)
def gather_elements(ctx: Context, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = ctx.axis(axis, x.rank)
    ctx.require_equal(indices.rank, x.rank, "the indices have rank {}, and the data {}")
    for other, (size, limit) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if other != axis:
            ctx.require(dims.at_least(limit, size), "the indices have size {} where the data has {}", size, limit)

    def element(index: Index) -> Expression:
        position, valid = checked_if_used(ctx, read(indices, index), x.shape[axis], indices.size)
        return read(x, replaced(index, axis, position), valid)

    return _gathered(ctx, x, indices.shape, element)


@operator("GatherND", since=11)
def gather_nd(ctx: Context, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    ctx.require(0 <= batch_dims < indices.rank, "batch_dims {} is out of range", batch_dims)
    outer = indices.rank - 1
    length = ctx.static(indices.shape[-1], "the length of an index")
    ctx.require(batch_dims + length <= x.rank, "an index of length {} is too long", length)
    batch_of = _batches(ctx, indices.shape[:-1], x.shape[:batch_dims])
    shape = (*indices.shape[:-1], *x.shape[batch_dims + length :])

    def element(index: Index) -> Expression:
        checked = [
            checked_if_used(ctx, read(indices, (*index[:outer], i)), x.shape[batch_dims + i], product(shape))
            for i in range(length)
        ]
        positions = (*batch_of(index[:outer]), *(position for position, _ in checked), *index[outer:])
        return read(x, positions, scalar.all_of(valid for _, valid in checked))

    return _gathered(ctx, x, shape, element)


def _batches(ctx: Context, slices: Sequence[Dim], batches: Sequence[Dim]) -> Callable[[Index], Index]:
    """Each slice's batch. ONNX Runtime shares the slices out evenly, so that one batch of data can serve many."""
    if all(ctx.checks.assume_equal(size, other) for size, other in zip(slices, batches, strict=False)):
        return lambda index: index[: len(batches)]
    count, share = product(slices), dims.floor_div(product(slices), dims.maximum(product(batches), 1))
    is_even = dims.equal(share * product(batches), count)
    ctx.require(is_even, "{} indices cannot be shared among {} batches", count, product(batches))
    return lambda index: unflatten(dims.floor_div(flatten(index, slices), dims.maximum(share, 1)), batches)
