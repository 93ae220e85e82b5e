"""Linear quantisation: real = (code - zero point) * scale."""

from collections.abc import Callable, Sequence

import numpy as np

from rocm_ep._compiler.operators.cast import rounded
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.packed import decoded_on_read, dequantized
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, is_constant
from rocm_ep._compiler.primitives.dtypes import (
    FLOAT8_E8M0,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT32,
    SMALL_FLOATS,
    STORABLE,
    UINT8,
    DType,
    compute_type,
    highest,
    lowest,
)
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.rounding import as_stored
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._graph.value_types import DTYPES

_TO_INTEGER_WITHIN = Function(
    "to_integer_within",
    "to_integer_within({0}, {1}, {2})",
    lambda whole, low, high: np.fmin(np.fmax(whole, low), high).astype(INT32),
    3,
)

# A scale or a zero point, at an index of the tensor that it belongs to.
Parameter = Callable[[Index], Expression]


def to_code(steps: Expression, zero_point: Expression, dtype: DType, *, saturate: int = 1) -> Expression:
    """The code nearest to a real value that has already been divided by its scale."""
    if dtype in SMALL_FLOATS:
        is_zero = scalar.constant_value(zero_point) == 0
        shifted = steps if is_zero else scalar.add(steps, scalar.cast(zero_point, steps.dtype))
        return rounded(shifted, dtype, saturate=saturate)
    whole = scalar.add(scalar.cast(scalar.call(functions.ROUND, steps), FLOAT32), scalar.cast(zero_point, FLOAT32))
    return scalar.cast(scalar.call(_TO_INTEGER_WITHIN, whole, lowest(dtype), highest(dtype), dtype=INT32), dtype)


def from_code(code: Expression, scale: Expression, zero_point: Expression) -> Expression:
    """As float32."""
    exact = FLOAT32 if code.dtype in FLOATS else INT32
    steps = scalar.cast(code, exact)
    if scalar.constant_value(zero_point) != 0:
        steps = scalar.subtract(steps, scalar.cast(zero_point, exact))
    return scalar.multiply(scalar.cast(steps, FLOAT32), scalar.cast(scale, FLOAT32))


def parameter(ctx: Context, values: Tensor | None, x: Tensor, what: str, axis: int | None, block: int = 0) -> Parameter:
    """One value for all of `x`, one for each position along `axis`, or one for each block along it. Absent, it is 0."""
    if values is None:
        return lambda index: scalar.constant(0, x.dtype)
    if values.size == 1 or axis is None or (values.rank == 1 and not -x.rank <= axis < x.rank):
        single = ctx.scalar(values, what)
        return lambda index: read(single, ())
    along = ctx.axis(axis, x.rank)
    ctx.require(block >= 0, "block_size is {}", block)
    if block:
        ctx.require_shape(values, replaced(x.shape, along, dims.ceil_div(x.shape[along], block)), what)
        return lambda index: read(values, replaced(index, along, dims.floor_div(index[along], block)))
    ctx.require_equal(values.rank, 1, what + " has rank {} instead of {}")
    size, wanted = values.shape[0], x.shape[along]
    fits = dims.any_of([dims.equal(size, wanted), dims.equal(size, 1)])
    ctx.require(fits, what + " has {} elements, for an axis of {}", size, wanted)
    return lambda index: ctx.read_broadcast(values, [wanted], [index[along]])


def _parameters(
    ctx: Context, x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int | None, block: int
) -> tuple[Parameter, Parameter]:
    return parameter(ctx, scale, x, "the scale", axis, block), parameter(
        ctx, zero_point, x, "the zero point", axis, block
    )


@operator("QuantizeLinear", since=10, types=FLOATS | {INT32}, other_types=STORABLE)
def quantize_linear(
    ctx: Context,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int | None = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = DTYPES.get(output_dtype, UINT8 if zero_point is None else zero_point.dtype)
    ctx.require(zero_point is None or zero_point.dtype == dtype, "output_dtype is not the zero point's type")
    # Before opset 23 the precision is left open, and ONNX Runtime divides halves as float32.
    real = DTYPES.get(precision, scale.dtype if ctx.node.opset >= 23 else compute_type(scale.dtype))
    if real not in FLOATS:  # a double holds every int32, and rounds their quotients the right way
        real = FLOAT32 if real == FLOAT8_E8M0 else FLOAT64
    scale_at, zero_point_at = _parameters(ctx, x, scale, zero_point, axis, block_size)

    def element(index: Index) -> Expression:
        value = scalar.cast(as_stored(read(x, index)), real)
        steps = scalar.cast(scalar.divide(value, scalar.cast(scale_at(index), real)), real)
        return to_code(steps, zero_point_at(index), dtype, saturate=saturate)

    return compute(x.shape, dtype, element)


@operator("DequantizeLinear", since=10, types=STORABLE)
def dequantize_linear(
    ctx: Context,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int | None = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = DTYPES.get(output_dtype, scale.dtype)
    ctx.require(dtype in FLOATS, "it needs an output_dtype that is a float")
    scale_at, zero_point_at = _parameters(ctx, x, scale, zero_point, axis, block_size)

    def element(index: Index) -> Expression:
        return scalar.cast(from_code(read(x, index), scale_at(index), zero_point_at(index)), compute_type(dtype))

    def from_unsigned(index: Index) -> Expression:
        code, zero = (scalar.cast(value, INT32) for value in (read(x, index), zero_point_at(index)))
        if least := int(lowest(x.dtype)):
            code, zero = scalar.subtract(code, least), scalar.subtract(zero, least)
        return scalar.cast(dequantized(code, scale_at(index), zero, bits), compute_type(dtype))

    # Weights are quantised in blocks to save memory. Others are folded, which lets their kernel lay them out.
    if not (block_size and is_constant(x)):
        return compute(x.shape, dtype, element)
    bits = 0 if x.dtype in SMALL_FLOATS else (int(highest(x.dtype)) - int(lowest(x.dtype))).bit_length()
    has_codes = bits in functions.DEQUANTIZED and (zero_point is None or zero_point.dtype == x.dtype)
    return decoded_on_read(x.shape, dtype, from_unsigned if has_codes else element)


def quantized_by_range(x: Tensor, separate: int = 0) -> Sequence[Tensor]:
    """uint8 codes, with a scale and a zero point for each position along the first `separate` axes."""

    def signed(side: Index, within: Index) -> Expression:
        value = read(x, (*side[1:], *within))
        return scalar.where(scalar.condition(dims.equal(side[0], 0)), scalar.call(functions.NEGATE, value), value)

    shape = x.shape[:separate]
    reach = reduce(Reducer.MAXIMUM, (2, *shape), x.shape[separate:], signed)  # one pass finds both ends

    def step(index: Index) -> Expression:
        span = scalar.add(*(scalar.maximum(read(reach, (side, *index)), 0) for side in (0, 1)))
        return scalar.where(scalar.equal(span, 0), 1, scalar.divide(span, highest(UINT8)))

    scales = compute(shape, FLOAT32, step)

    def zero_point(index: Index) -> Expression:
        below = scalar.maximum(read(reach, (0, *index)), 0)
        return to_code(scalar.divide(below, read(scales, index)), scalar.constant(0, UINT8), UINT8)

    zero_points = compute(shape, UINT8, zero_point)

    def code(index: Index) -> Expression:
        own = index[:separate]
        return to_code(scalar.divide(read(x, index), read(scales, own)), read(zero_points, own), UINT8)

    return compute(x.shape, UINT8, code), scales, zero_points


@operator("DynamicQuantizeLinear", since=11, types={FLOAT32})
def dynamic_quantize_linear(ctx: Context, x: Tensor) -> Sequence[Tensor]:
    return quantized_by_range(x)
