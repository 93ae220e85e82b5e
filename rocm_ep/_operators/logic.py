"""Comparisons and conditions."""

from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import operator
from rocm_ep._primitives import functions, scalar
from rocm_ep._primitives.dtypes import BOOL, FLOATS, NUMBERS
from rocm_ep._primitives.tensor import Tensor


@operator("Equal", since=7)
def equal(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.equal, a, b, dtype=BOOL)


@operator("GreaterOrEqual", since=12, types=NUMBERS)
def greater_or_equal(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.at_least, a, b, dtype=BOOL)


@operator("And", since=7, types={BOOL})
def logical_and(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(lambda *values: scalar.all_of(values), a, b)


@operator("IsNaN", since=9, types=FLOATS)
def is_nan(ctx: Context, x: Tensor) -> Tensor:
    return ctx.elementwise(lambda value: scalar.call(functions.IS_NAN, value, dtype=BOOL), x, dtype=BOOL)


@operator("Where", since=9, types={BOOL})
def where(ctx: Context, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.where, condition, a, b, dtype=a.dtype)
