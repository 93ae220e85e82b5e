"""The Reduce operators."""

from collections.abc import Callable, Sequence

from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import operator
from rocm_ep._primitives import scalar
from rocm_ep._primitives.build import compute, reshaped
from rocm_ep._primitives.dtypes import FLOATS, INT64, NUMBERS, DType
from rocm_ep._primitives.expression import Expression
from rocm_ep._primitives.reduce import reduce
from rocm_ep._primitives.rewrite import read
from rocm_ep._primitives.tensor import Reducer, Tensor
from rocm_ep._symbolic import operations as dims
from rocm_ep._symbolic.polynomial import Dim, product


def retyped(x: Tensor, dtype: DType) -> Tensor:
    """A result that was computed in float32, as the short float that it is stored in."""
    return x if x.dtype == dtype else compute(x.shape, dtype, lambda index: read(x, index))


def reduce_over(
    ctx: Context,
    reducer: Reducer,
    x: Tensor,
    axes: Sequence[Dim],
    *,
    keepdims: bool,
    term: Callable[[Expression], Expression] = lambda value: value,
) -> Tensor:
    """The axes may be known only at run time: each then has an extent of 1 either in the result or among the terms."""
    flags = ctx.axis_flags(axes, x.rank)
    kept = [dims.select(flag, 1, size) for flag, size in zip(flags, x.shape, strict=True)]
    terms = [dims.select(flag, size, 1) for flag, size in zip(flags, x.shape, strict=True)]
    y = reduce(reducer, kept, terms, lambda index, at: term(read(x, [a + b for a, b in zip(index, at, strict=True)])))
    return y if keepdims else reshaped(y, dims.without_flagged(x.shape, flags, len(axes)))


def mean_over(ctx: Context, x: Tensor, axes: Sequence[Dim], *, keepdims: bool) -> Tensor:
    # A sum of integers may not fit their type, though their mean does.
    widen = (lambda value: value) if x.dtype in FLOATS or x.dtype.itemsize == 8 else (lambda v: scalar.cast(v, INT64))
    sums = reduce_over(ctx, Reducer.SUM, x, axes, keepdims=keepdims, term=widen)
    count = product(
        dims.select(flag, size, 1) for flag, size in zip(ctx.axis_flags(axes, x.rank), x.shape, strict=True)
    )

    def mean(total: Expression) -> Expression:
        quotient = scalar.divide(total, scalar.cast(scalar.integer(count), total.dtype))
        return quotient if x.dtype in FLOATS else scalar.cast(quotient, x.dtype)

    return ctx.elementwise(mean, sums, dtype=x.dtype)


@operator("ReduceMean", types=NUMBERS)
def reduce_mean(
    ctx: Context,
    x: Tensor,
    axes_input: Tensor | None = None,
    *,
    axes: Sequence[int] = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    named = axes if axes_input is None else ctx.values(axes_input)
    return mean_over(ctx, x, named if named or noop_with_empty_axes else range(x.rank), keepdims=bool(keepdims))
