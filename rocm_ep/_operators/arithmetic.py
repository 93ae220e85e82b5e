"""Elementwise arithmetic."""

import functools

import numpy as np

from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import operator
from rocm_ep._primitives import functions, scalar
from rocm_ep._primitives.dtypes import FLOAT64, FLOATS, INT64, NUMBERS
from rocm_ep._primitives.expression import Expression, Function
from rocm_ep._primitives.tensor import Tensor

_POWER = Function("power", "pow{f}({0}, {1})", np.power, 40, overflows=True)
_INTEGER_POWER = Function("integer_power", "integer_power<{T}>({0}, {1})", None, 40)
_LARGEST_MULTIPLIED_POWER = 4


@operator("Add", since=7, types=NUMBERS)
def add(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.add, a, b)


@operator("Sub", since=7, types=NUMBERS)
def sub(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.subtract, a, b)


@operator("Mul", since=7, types=NUMBERS)
def mul(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.multiply, a, b)


@operator("Div", since=7, types=NUMBERS)
def div(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(scalar.divide, a, b)


@operator("Max", since=6, types=NUMBERS)
def maximum(ctx: Context, *inputs: Tensor) -> Tensor:
    return functools.reduce(lambda a, b: ctx.elementwise(scalar.maximum, a, b), inputs)


@operator("Min", since=6, types=NUMBERS)
def minimum(ctx: Context, *inputs: Tensor) -> Tensor:
    return functools.reduce(lambda a, b: ctx.elementwise(scalar.minimum, a, b), inputs)


@operator("Sqrt", since=6, types=FLOATS)
def sqrt(ctx: Context, x: Tensor) -> Tensor:
    return ctx.elementwise(lambda value: scalar.call(functions.SQRT, value), x)


@operator("Erf", since=9, types=FLOATS)
def erf(ctx: Context, x: Tensor) -> Tensor:
    return ctx.elementwise(lambda value: scalar.call(functions.ERF, value), x)


@operator("Pow", since=7, types=NUMBERS)
def power(ctx: Context, base: Tensor, exponent: Tensor) -> Tensor:
    return ctx.elementwise(_power, base, exponent)


def _power(base: Expression, exponent: Expression) -> Expression:
    known = scalar.constant_value(exponent)
    if known is not None and known in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        return functools.reduce(scalar.multiply, [base] * int(known))
    if base.dtype in FLOATS:
        return scalar.call(_POWER, base, scalar.cast(exponent, base.dtype))
    function, wide = (_POWER, FLOAT64) if exponent.dtype in FLOATS else (_INTEGER_POWER, INT64)
    return scalar.cast(scalar.call(function, scalar.cast(base, wide), scalar.cast(exponent, wide)), base.dtype)
