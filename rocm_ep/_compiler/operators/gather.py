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
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim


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
        position, valid = ctx.checked_index(read(indices, index[axis:end]), x.shape[axis])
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
        position, valid = ctx.checked_index(read(indices, index), x.shape[axis])
        return read(x, replaced(index, axis, position), valid)

    return _gathered(ctx, x, indices.shape, element)


@operator("GatherND", since=11)
def gather_nd(ctx: Context, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    ctx.require(0 <= batch_dims < indices.rank, "batch_dims {} is out of range", batch_dims)
    outer = indices.rank - 1
    length = ctx.static(indices.shape[-1], "the length of an index")
    ctx.require(batch_dims + length <= x.rank, "an index of length {} is too long", length)
    for size, other in zip(indices.shape[:batch_dims], x.shape, strict=False):
        ctx.require_equal(size, other, "batch sizes {} and {} differ")

    def element(index: Index) -> Expression:
        checked = [
            ctx.checked_index(read(indices, (*index[:outer], i)), x.shape[batch_dims + i]) for i in range(length)
        ]
        positions = (*index[:batch_dims], *(position for position, _ in checked), *index[outer:])
        return read(x, positions, scalar.all_of(valid for _, valid in checked))

    return _gathered(ctx, x, (*indices.shape[:-1], *x.shape[batch_dims + length :]), element)
