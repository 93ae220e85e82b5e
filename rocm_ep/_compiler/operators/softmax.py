"""Softmax and its relatives. Before opset 13 they work on all the axes from `axis` on."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.reductions import reduce_over
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOATS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import normalize
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Normalizer, Reducer, Tensor
from rocm_ep._compiler.symbolic.indexing import Index, flatten


def _axes(ctx: Context, x: Tensor, axis: int | None) -> Sequence[int]:
    if ctx.node.opset < 13:
        return range(ctx.axis(1 if axis is None else axis, x.rank), x.rank)
    return [ctx.axis(-1 if axis is None else axis, x.rank)]


@operator("Softmax", types=FLOATS)
def softmax(ctx: Context, x: Tensor, *, axis: int | None = None) -> Tensor:
    return normalize(x, _axes(ctx, x, axis), Normalizer.SOFTMAX)


@operator("LogSoftmax", types=FLOATS)
def log_softmax(ctx: Context, x: Tensor, *, axis: int | None = None) -> Tensor:
    return normalize(x, _axes(ctx, x, axis), Normalizer.LOG_SOFTMAX)


@operator("Hardmax", types=FLOATS)
def hardmax(ctx: Context, x: Tensor, *, axis: int | None = None) -> Tensor:
    axes = _axes(ctx, x, axis)
    peaks = reduce_over(ctx, Reducer.FIRST_LARGEST, x, axes, keepdims=True)

    def element(index: Index) -> Expression:
        position = flatten([index[axis] for axis in axes], [x.shape[axis] for axis in axes])
        return scalar.cast(scalar.equal(scalar.integer(position), read(peaks, index)), x.dtype)

    return compute(x.shape, x.dtype, element)
