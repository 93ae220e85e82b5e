"""Changes of element type."""

import functools
import math
from typing import Any

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.shapes import as_plain_sizes
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import (
    BOOL,
    C_NAMES,
    FLOAT8_E8M0,
    FLOAT8S,
    FLOAT32,
    FLOAT64,
    FLOATS,
    HALVES,
    SMALL_INTEGERS,
    STORABLE,
    UINT8,
    UINT32,
    DType,
    bit_width,
    compute_type,
    limits,
)
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._graph.model import Array
from rocm_ep._graph.value_types import DTYPES

_LARGEST_POWER = 2.0**127  # of float8e8m0, whose smallest is the reciprocal
# Added to a float32's bits before its fraction is cleared.
_ROUNDING_OFFSETS = {"up": 0x7FFFFF, "nearest": 0x400000, "down": 0}
_known_round_mode = only("round_mode", *_ROUNDING_OFFSETS)


def _fold_to_odd_float(value: Array) -> Any:
    nearest = value.astype(FLOAT32)
    odd = (nearest.view(UINT32) - (abs(nearest) > abs(value))) | 1
    return np.where((nearest == value) | np.isnan(value), nearest, odd.view(FLOAT32))


def _fold_round_away(value: Array) -> Any:
    fraction, whole = np.modf(value)
    return whole + np.trunc(fraction + fraction)


ROUND_AWAY = functions.real_function("round", _fold_round_away, 4)  # of a tie, from zero
_TO_ODD_FLOAT = Function("to_odd_float", "to_odd_float({0})", _fold_to_odd_float, 6)
_CLEAR_FRACTION = Function("clear_fraction", "{0} >> 23 << 23", lambda bits: bits >> 23 << 23)


def converted(ctx: Context, x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else ctx.elementwise(lambda value: scalar.cast(value, dtype), x, dtype=dtype)


def rounded(value: Expression, dtype: DType, *, saturate: int = 1, round_mode: str = "up") -> Expression:
    """The value as Cast gives it."""
    if dtype != FLOAT32 and compute_type(dtype) == FLOAT32:
        is_double = value.dtype == FLOAT64
        value = scalar.call(_TO_ODD_FLOAT, value, dtype=FLOAT32) if is_double else scalar.cast(value, FLOAT32)
    if dtype in SMALL_INTEGERS and value.dtype in FLOATS:  # ONNX Runtime truncates only for the wider integers
        value = scalar.call(ROUND_AWAY, value)
    if dtype == FLOAT8_E8M0:
        return _power_of_two(scalar.call(functions.ABSOLUTE, value), saturate, round_mode)
    if dtype in FLOAT8S and saturate:
        largest = float(limits(dtype).max)
        value = scalar.clamp(value, -largest, largest)
    return scalar.cast(value, dtype)


def _power_of_two(size: Expression, saturate: int, round_mode: str) -> Expression:
    smallest = 1 / _LARGEST_POWER
    within = scalar.clamp(size, smallest, _LARGEST_POWER)
    # The smallest power is subnormal in float32, so its neighbourhood is rounded at twice the size.
    is_subnormal = scalar.less(within, 2 * smallest)
    bits = reinterpreted(scalar.where(is_subnormal, scalar.multiply(within, 2), within), FLOAT32, UINT32)
    power = reinterpreted(
        scalar.call(_CLEAR_FRACTION, scalar.add(bits, _ROUNDING_OFFSETS[round_mode])), UINT32, FLOAT32
    )
    power = scalar.where(is_subnormal, scalar.multiply(power, 0.5), power)
    return scalar.where(scalar.equal(size, size if saturate else within), power, math.nan)


def reinterpreted(value: Expression, source: DType, dtype: DType) -> Expression:
    """The bits that `source` would hold for the value, read as a `dtype` of the same size."""
    return scalar.call(_bit_cast(source, dtype), value, dtype=compute_type(dtype))


@functools.cache
def _bit_cast(source: DType, dtype: DType) -> Function:
    text = f"widen(bit_cast<{C_NAMES[dtype]}>(narrow<{C_NAMES[source]}>({{0}})))"
    return Function("bit_cast", text, lambda value: np.asarray(value).astype(source).view(dtype))


def _cast(ctx: Context, x: Tensor, dtype: DType, saturate: int, round_mode: str) -> Tensor:
    if x.dtype == dtype:
        return x

    def element(value: Expression) -> Expression:
        held = scalar.cast(value, x.dtype) if x.dtype in HALVES else value
        return rounded(held, dtype, saturate=saturate, round_mode=round_mode)

    return as_plain_sizes(ctx, ctx.elementwise(element, as_plain_sizes(ctx, x), dtype=dtype))


@operator("Cast", since=6, types=STORABLE, declines=_known_round_mode)
def cast(ctx: Context, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _cast(ctx, x, DTYPES[to], saturate, round_mode)


@operator("CastLike", since=15, types=STORABLE, declines=_known_round_mode)
def cast_like(ctx: Context, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _cast(ctx, x, like.dtype, saturate, round_mode)


@operator("BitCast", since=26, types=STORABLE)
def bit_cast(ctx: Context, x: Tensor, *, to: int) -> Tensor:
    dtype = DTYPES[to]
    ctx.require_equal(bit_width(x.dtype), bit_width(dtype), "elements of {} bits cannot become elements of {}")
    if x.dtype == dtype:
        return x
    # C++ allows a bool no other bits than those of 0 and 1.
    bits = UINT8 if dtype == BOOL else dtype
    y = ctx.elementwise(lambda value: reinterpreted(value, x.dtype, bits), x, dtype=bits)
    return converted(ctx, y, dtype)
