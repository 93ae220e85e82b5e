"""Running sums and products."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import NUMBERS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import prefix
from rocm_ep._compiler.primitives.reduce import identity
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced, reshaped_index
from rocm_ep._compiler.symbolic.polynomial import Dim, product, total


@operator("CumSum", since=11, types=NUMBERS)
def cumulative_sum(ctx: Context, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(ctx, Reducer.SUM, x, ctx.value(axis, "axis"), exclusive, reverse)


@operator("CumProd", since=26, types=NUMBERS)
def cumulative_product(ctx: Context, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(ctx, Reducer.PRODUCT, x, ctx.value(axis, "axis"), exclusive, reverse)


def around_axis(ctx: Context, shape: Index, axis: Dim) -> tuple[Dim, Dim, Dim]:
    """The sizes before, along and after an axis that may be known only at run time."""
    flags = ctx.axis_flags([axis], len(shape))
    before = product(dims.select(total(flags[i + 1 :]), size, 1) for i, size in enumerate(shape))
    after = product(dims.select(total(flags[:i]), size, 1) for i, size in enumerate(shape))
    return before, dims.pick(dims.mod(axis, len(shape)), shape), after


def _running(ctx: Context, reducer: Reducer, x: Tensor, named: Dim, exclusive: int, reverse: int) -> Tensor:
    shape, axis = (
        (x.shape, ctx.axis(named, x.rank)) if isinstance(named, int) else (around_axis(ctx, x.shape, named), 1)
    )

    def mirrored(index: Index) -> Index:
        return replaced(index, axis, shape[axis] - 1 - index[axis]) if reverse else index

    def term(index: Index) -> Expression:
        position = index[axis] - bool(exclusive)
        exists = scalar.condition(dims.at_least(position, 0))
        value = read(x, reshaped_index(mirrored(replaced(index, axis, position)), shape, x.shape), exists)
        return scalar.where(exists, value, identity(reducer, x.dtype))

    totals = prefix(reducer, shape, axis, term)
    return compute(x.shape, x.dtype, lambda index: read(totals, mirrored(reshaped_index(index, x.shape, shape))))
