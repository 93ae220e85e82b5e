"""Comparisons and conditions."""

import math

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOAT8S, FLOATS, NUMBERS
from rocm_ep._compiler.primitives.tensor import Tensor


@operator("Equal", since=7)
def equal(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.equal, a, b, dtype=BOOL)


@operator("GreaterOrEqual", since=12, types=NUMBERS)
def greater_or_equal(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.at_least, a, b, dtype=BOOL)


@operator("LessOrEqual", since=12, types=NUMBERS)
def less_or_equal(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return greater_or_equal(ctx, b, a)


@operator("Less", since=7, types=NUMBERS)
def less(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.less, a, b, dtype=BOOL)


@operator("Greater", since=7, types=NUMBERS)
def greater(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return less(ctx, b, a)


@operator("Not", types={BOOL})
def logical_not(ctx: Context, x: Tensor) -> Tensor:
    return ctx.elementwise(scalar.logical_not, x)


@operator("Or", since=7, types={BOOL})
def logical_or(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(lambda *values: scalar.any_of(values), a, b)


@operator("Xor", since=7, types={BOOL})
def logical_xor(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(lambda x, y: scalar.logical_not(scalar.equal(x, y)), a, b)


@operator("IsInf", since=10, types=FLOATS | FLOAT8S)
def is_inf(ctx: Context, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    wanted = [-math.inf] * bool(detect_negative) + [math.inf] * bool(detect_positive)
    return ctx.elementwise(lambda value: scalar.any_of(scalar.equal(value, end) for end in wanted), x, dtype=BOOL)


@operator("And", since=7, types={BOOL})
def logical_and(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(lambda *values: scalar.all_of(values), a, b)


@operator("IsNaN", since=9, types=FLOATS | FLOAT8S)
def is_nan(ctx: Context, x: Tensor) -> Tensor:
    return ctx.elementwise(lambda value: scalar.call(functions.IS_NAN, value, dtype=BOOL), x, dtype=BOOL)


@operator("Where", since=9, types={BOOL})
def where(ctx: Context, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.where, condition, a, b, dtype=a.dtype)
