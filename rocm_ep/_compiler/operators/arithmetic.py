"""Elementwise arithmetic."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import FLOAT64, FLOATS, INT64, NUMBERS, compute_type
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.tensor import Tensor

_REAL_MOD = Function("fmod", "fmod{f}({0}, {1})", np.fmod, 40)
_REAL_FLOOR_MOD = Function("real_floor_mod", "real_floor_mod({0}, {1})", np.mod, 40)
_TRUNCATED_MOD = Function("truncated_mod", "truncated_mod<{T}>({0}, {1})", np.fmod, 20)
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


@operator("Sum", since=6, types=FLOATS)
def add_all(ctx: Context, *inputs: Tensor) -> Tensor:
    return _wide_sum(ctx, inputs, lambda total: total)


@operator("Mean", since=6, types=FLOATS)
def mean(ctx: Context, *inputs: Tensor) -> Tensor:
    return _wide_sum(ctx, inputs, lambda total: scalar.divide(total, len(inputs)))


def _wide_sum(ctx: Context, inputs: Sequence[Tensor], finish: Callable[[Expression], Expression]) -> Tensor:
    """Partial sums that reach memory are never short floats."""
    wide = compute_type(inputs[0].dtype)
    total = functools.reduce(lambda a, b: ctx.elementwise(scalar.add, a, b, dtype=wide), inputs)
    return ctx.elementwise(finish, total, dtype=inputs[0].dtype)


@operator("Mod", since=10, types=NUMBERS, declines=only("fmod", 0, 1))
def modulo(ctx: Context, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    choices = (_REAL_FLOOR_MOD, _REAL_MOD) if a.dtype in FLOATS else (functions.FLOOR_MOD, _TRUNCATED_MOD)
    return ctx.elementwise(lambda x, y: scalar.call(choices[fmod], x, y), a, b)


@operator("Pow", since=7, types=NUMBERS)
def power(ctx: Context, base: Tensor, exponent: Tensor) -> Tensor:
    return ctx.elementwise(raised, base, exponent)


def raised(base: Expression, exponent: Expression) -> Expression:
    known = scalar.constant_value(exponent)
    if known is not None and known in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        return functools.reduce(scalar.multiply, [base] * int(known))
    if base.dtype in FLOATS:
        return scalar.call(functions.POWER, base, scalar.cast(exponent, base.dtype))
    function, wide = (functions.POWER, FLOAT64) if exponent.dtype in FLOATS else (_INTEGER_POWER, INT64)
    return scalar.cast(scalar.call(function, scalar.cast(base, wide), scalar.cast(exponent, wide)), base.dtype)
