"""The Reduce and Arg operators."""

import math
from collections.abc import Callable, Sequence, Set

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.repeated_axes import named_flags, without_named
from rocm_ep._compiler.operators.unary import absolute, sign
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import reshaped, retyped
from rocm_ep._compiler.primitives.dtypes import ELEMENTS, FLOAT64, FLOATS, INT64, NUMBERS, DType, compute_type
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, product

_Over = Callable[..., Tensor]  # as mean_over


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
    flags = named_flags(ctx, axes, x.rank)
    kept = [dims.select(flag, 1, size) for flag, size in zip(flags, x.shape, strict=True)]
    terms = [dims.select(flag, size, 1) for flag, size in zip(flags, x.shape, strict=True)]
    y = reduce(reducer, kept, terms, lambda index, at: term(read(x, [a + b for a, b in zip(index, at, strict=True)])))
    return y if keepdims else reshaped(y, without_named(ctx, x.shape, axes))


def mean_over(ctx: Context, x: Tensor, axes: Sequence[Dim], *, keepdims: bool) -> Tensor:
    """The mean of nothing is 0, as in ONNX Runtime."""
    flags = named_flags(ctx, axes, x.rank)
    terms = product(dims.select(flag, size, 1) for flag, size in zip(flags, x.shape, strict=True))
    # A sum of integers may not fit their type, though their mean does.
    wide = compute_type(x.dtype) if x.dtype in FLOATS or x.dtype.itemsize == 8 else INT64
    count = scalar.cast(scalar.integer(dims.maximum(terms, 1)), wide)

    def total(term: Callable[[Expression], Expression]) -> Tensor:
        return reduce_over(ctx, Reducer.SUM, x, axes, keepdims=keepdims, term=term)

    if x.dtype in FLOATS:
        return ctx.elementwise(lambda value: scalar.divide(value, count), total(lambda value: value), dtype=x.dtype)
    if x.dtype != wide:
        sums = total(lambda value: scalar.cast(value, wide))
        return ctx.elementwise(lambda value: scalar.cast(scalar.divide(value, count), x.dtype), sums, dtype=x.dtype)
    parts = total(lambda value: scalar.divide(value, count)), total(lambda value: _remainder(value, count))
    return ctx.elementwise(lambda quotients, remainders: _mean_of_parts(quotients, remainders, count), *parts)


def _remainder(value: Expression, count: Expression) -> Expression:
    return scalar.subtract(value, scalar.multiply(scalar.divide(value, count), count))


def _mean_of_parts(quotients: Expression, remainders: Expression, count: Expression) -> Expression:
    """quotients + remainders / count, rounded towards zero."""
    whole = scalar.add(quotients, scalar.divide(remainders, count))
    side = sign(whole)
    overshoots = scalar.less(scalar.multiply(side, _remainder(remainders, count)), 0)
    return scalar.where(overshoots, scalar.subtract(whole, side), whole)


def _declare(name: str, types: Set[DType] = NUMBERS) -> Callable[[_Over], _Over]:
    """Every Reduce operator names its axes alike: by an attribute, or from opset 13 or 18 by an input."""

    def declare(over: _Over) -> _Over:
        @operator(name, types=types)
        def lower(
            ctx: Context,
            x: Tensor,
            axes_input: Tensor | None = None,
            *,
            axes: Sequence[int] = (),
            keepdims: int = 1,
            noop_with_empty_axes: int = 0,
        ) -> Tensor:
            named = axes if axes_input is None else ctx.values(axes_input)
            if named and x.rank == 0:  # as in PyTorch, a scalar has an axis to name
                named_flags(ctx, named, 1)
                named = ()
            chosen = named if named or noop_with_empty_axes else range(x.rank)
            return retyped(over(ctx, x, chosen, keepdims=bool(keepdims)), x.dtype)

        return over

    return declare


def _plain(reducer: Reducer, term: Callable[[Expression], Expression] = lambda value: value) -> _Over:
    return lambda ctx, x, axes, keepdims: reduce_over(ctx, reducer, x, axes, keepdims=keepdims, term=term)


def square(value: Expression) -> Expression:
    return scalar.multiply(value, value)


def _real(value: Expression) -> Expression:
    return value if value.dtype in FLOATS else scalar.cast(value, FLOAT64)


def _finished(ctx: Context, function: Function, sums: Tensor, like: Tensor) -> Tensor:
    wide = compute_type(like.dtype)
    return ctx.elementwise(lambda total: scalar.cast(scalar.call(function, total), wide), sums, dtype=wide)


_declare("ReduceMean")(mean_over)
_declare("ReduceSum")(_plain(Reducer.SUM))
_declare("ReduceProd")(_plain(Reducer.PRODUCT))
_declare("ReduceMax", ELEMENTS)(_plain(Reducer.MAXIMUM))
_declare("ReduceMin", ELEMENTS)(_plain(Reducer.MINIMUM))
_declare("ReduceL1")(_plain(Reducer.SUM, absolute))
_declare("ReduceSumSquare")(_plain(Reducer.SUM, square))


@_declare("ReduceL2")
def _length(ctx: Context, x: Tensor, axes: Sequence[Dim], *, keepdims: bool) -> Tensor:
    sums = reduce_over(ctx, Reducer.SUM, x, axes, keepdims=keepdims, term=lambda value: square(_real(value)))
    return _finished(ctx, functions.SQRT, sums, x)


@_declare("ReduceLogSum")
def _log_sum(ctx: Context, x: Tensor, axes: Sequence[Dim], *, keepdims: bool) -> Tensor:
    return _finished(ctx, functions.LOG, reduce_over(ctx, Reducer.SUM, x, axes, keepdims=keepdims, term=_real), x)


@_declare("ReduceLogSumExp")
def _log_sum_exp(ctx: Context, x: Tensor, axes: Sequence[Dim], *, keepdims: bool) -> Tensor:
    peaks = reduce_over(ctx, Reducer.MAXIMUM, x, axes, keepdims=True, term=_real)
    shifts = ctx.elementwise(lambda peak: scalar.where(scalar.less(absolute(peak), math.inf), peak, 0), peaks)
    shifted = ctx.elementwise(lambda value, shift: scalar.subtract(_real(value), shift), x, shifts, dtype=shifts.dtype)
    sums = reduce_over(ctx, Reducer.SUM, shifted, axes, keepdims=keepdims, term=lambda v: scalar.call(functions.EXP, v))
    wide = compute_type(x.dtype)
    return ctx.elementwise(
        lambda total, shift: scalar.cast(scalar.add(scalar.call(functions.LOG, total), shift), wide),
        sums,
        reshaped(shifts, sums.shape),
        dtype=wide,
    )


@operator("ArgMax", types=NUMBERS)
def arg_max(ctx: Context, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return _position(ctx, Reducer.LAST_LARGEST if select_last_index else Reducer.FIRST_LARGEST, x, axis, keepdims)


@operator("ArgMin", types=NUMBERS)
def arg_min(ctx: Context, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return _position(ctx, Reducer.LAST_SMALLEST if select_last_index else Reducer.FIRST_SMALLEST, x, axis, keepdims)


def _position(ctx: Context, reducer: Reducer, x: Tensor, axis: int, keepdims: int) -> Tensor:
    if x.rank == 0:
        return _position(ctx, reducer, reshaped(x, (1,)), axis, keepdims=0)
    axis = ctx.axis(axis, x.rank)
    y = reduce_over(ctx, reducer, x, [axis], keepdims=bool(keepdims))
    ctx.require(dims.any_of([dims.less(0, x.shape[axis]), dims.equal(y.size, 0)]), "the axis is empty")
    return y
