"""Operators that choose each element by comparing its position."""

from onnx import helper

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import INT64, NUMBERS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic.indexing import Index


@operator("Trilu", since=14)
def trilu(ctx: Context, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    ctx.require(x.rank >= 2, "the input has rank {}, and needs two axes or more", x.rank)
    border = scalar.integer(0) if k is None else read(ctx.scalar(k, "k"), ())

    def element(index: Index) -> Expression:
        diagonal = scalar.integer(index[-1] - index[-2])
        kept = scalar.at_least(diagonal, border) if upper else scalar.at_least(border, diagonal)
        return scalar.where(kept, read(x, index), 0)

    return compute(x.shape, x.dtype, element)


@operator("EyeLike", since=9)
def eye_like(ctx: Context, x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    ctx.require_equal(x.rank, 2, "the input has rank {} instead of {}")
    result = x.dtype if dtype is None else helper.tensor_dtype_to_np_dtype(dtype)
    return compute(
        x.shape, result, lambda index: scalar.cast(scalar.equal(scalar.integer(index[1] - index[0]), k), result)
    )


@operator("OneHot", since=9, types=NUMBERS)
def one_hot(ctx: Context, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    axis = ctx.axis(axis, indices.rank + 1)
    ctx.require_equal(values.rank, 1, "values has rank {} instead of {}")
    ctx.require_equal(values.size, 2, "values has {} elements instead of {}")
    (size,) = ctx.values(ctx.elementwise(lambda v: scalar.cast(v, INT64), ctx.scalar(depth, "depth"), dtype=INT64))
    size = ctx.extent(size, "depth {} is negative")

    def element(index: Index) -> Expression:
        hot = scalar.cast(read(indices, (*index[:axis], *index[axis + 1 :])), INT64)
        hot = scalar.where(scalar.less(hot, 0), scalar.add(hot, scalar.integer(size)), hot)
        return scalar.where(scalar.equal(hot, scalar.integer(index[axis])), read(values, [1]), read(values, [0]))

    return compute((*indices.shape[:axis], size, *indices.shape[axis:]), values.dtype, element)
