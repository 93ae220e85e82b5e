"""TopK."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives.build import transposed
from rocm_ep._compiler.primitives.dtypes import NUMBERS
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.primitives.whole import sort
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim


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
    swap = list(range(x.rank))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    return [transposed(result, swap) for result in sort(transposed(x, swap), descending=largest, keep=k)]
