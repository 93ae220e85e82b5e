"""Elementwise arithmetic."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.shapes import as_plain_sizes
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOAT64, FLOATS, INT64, NUMBERS, UINT64, compute_type
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.rounding import as_stored
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._graph.model import Array

_TRUNCATED_MOD = Function("truncated_mod", "truncated_mod<{T}>({0}, {1})", np.fmod, 20)
_LARGEST_MULTIPLIED_POWER = 4


def _fold_integer_power(base: Array, exponent: Array) -> Any:
    square, bits = np.asarray(base).astype(UINT64), np.abs(exponent).astype(UINT64)
    result = np.ones(np.broadcast_shapes(square.shape, bits.shape), UINT64)
    while bits.any():
        result = np.where(bits & np.uint64(1), result * square, result)
        square, bits = square * square, bits >> np.uint64(1)
    return np.where((exponent < 0) & (np.abs(base) != 1), np.uint64(0), result).astype(base.dtype)


_INTEGER_POWER = Function("integer_power", "integer_power<{T}>({0}, {1})", _fold_integer_power, 40)
_COPY_SIGN = Function("copysign", "copysign{f}({0}, {1})", np.copysign)
_IS_ODD = Function("is_odd", "({0} & 1) != 0", lambda value: value % value.dtype.type(2) != 0)


def _arithmetic(ctx: Context, function: Callable[..., Expression], *operands: Tensor) -> Tensor:
    return as_plain_sizes(ctx, ctx.elementwise(function, *(as_plain_sizes(ctx, x) for x in operands)))


@operator("Add", since=7, types=NUMBERS)
def add(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return _arithmetic(ctx, scalar.add, a, b)


@operator("Sub", since=7, types=NUMBERS)
def sub(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return _arithmetic(ctx, scalar.subtract, a, b)


@operator("Mul", since=7, types=NUMBERS)
def mul(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return _arithmetic(ctx, scalar.multiply, a, b)


@operator("Div", since=7, types=NUMBERS)
def div(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return _arithmetic(ctx, scalar.divide, a, b)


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
    is_real = a.dtype in FLOATS
    choices = (functions.REAL_FLOOR_MOD, functions.REAL_MOD) if is_real else (functions.FLOOR_MOD, _TRUNCATED_MOD)
    return ctx.elementwise(lambda x, y: scalar.call(choices[fmod], x, y), a, b)


@operator("Pow", since=7, types=NUMBERS)
def power(ctx: Context, base: Tensor, exponent: Tensor) -> Tensor:
    return _arithmetic(ctx, raised, base, exponent)


def raised(base: Expression, exponent: Expression) -> Expression:
    known = scalar.constant_value(exponent)
    if known is not None and known in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        return functools.reduce(scalar.multiply, [base] * int(known))
    exponent = as_stored(exponent)  # whether it is whole decides whether a negative base has a power
    if base.dtype in FLOATS:
        return _real_power(base, exponent)
    if exponent.dtype not in FLOATS:
        return scalar.call(_INTEGER_POWER, base, exponent)
    whole, real = scalar.cast(exponent, INT64), scalar.cast(exponent, FLOAT64)
    inexact = scalar.cast(scalar.call(functions.POWER, scalar.cast(base, FLOAT64), real), base.dtype)
    is_whole = scalar.equal(scalar.cast(whole, FLOAT64), real)
    return scalar.where(is_whole, scalar.call(_INTEGER_POWER, base, whole), inexact)


def _real_power(base: Expression, exponent: Expression) -> Expression:
    real = scalar.cast(exponent, base.dtype)
    known, converted = scalar.constant_value(exponent), scalar.constant_value(real)
    is_exact = known is not None and converted is not None and known.item() == converted.item()
    if is_exact or exponent.dtype == base.dtype or exponent.dtype.itemsize < base.dtype.itemsize:
        return scalar.call(functions.POWER, base, real)
    if exponent.dtype == FLOAT64:
        return scalar.cast(scalar.call(functions.POWER, scalar.cast(base, FLOAT64), exponent), base.dtype)
    # As a float, a large integer is always even.
    size = scalar.call(functions.POWER, scalar.call(functions.ABSOLUTE, base), real)
    return scalar.where(scalar.call(_IS_ODD, exponent, dtype=BOOL), scalar.call(_COPY_SIGN, size, base), size)
