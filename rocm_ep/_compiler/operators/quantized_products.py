"""Matrix products and convolutions of quantised tensors."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.convolution import add_bias, channels_last, grouped, require_filters
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.matmul import matmul, matmul_indices
from rocm_ep._compiler.operators.quantization import Parameter, from_code, parameter, to_code
from rocm_ep._compiler.operators.slicing import narrowed
from rocm_ep._compiler.operators.windows import known_auto_pad, slide
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOAT8S, FLOAT32, FLOATS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.integer_contract import BYTES, IntegerOperand, integer_contract
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Loop, Tensor
from rocm_ep._compiler.symbolic.indexing import Index

_ROWS, _COLUMNS = -2, -1


def _per_line(ctx: Context, values: Tensor, x: Tensor, lines: int, what: str) -> Tensor:
    """A parameter for all of an operand, or for each of its rows or columns, in a shape that broadcasts to it."""
    if values.rank == 0 or values.size == 1 or x.rank < 2:
        return ctx.scalar(values, what)
    if values.rank == 1:
        values = reshaped(values, (values.size, 1) if lines == _ROWS else (1, values.size))
    depth = _ROWS + _COLUMNS - lines
    ctx.require_equal(values.shape[depth], 1, what + " has size {} along the axis that is summed over, instead of {}")
    ctx.require_broadcast(values.shape, x.shape)
    return narrowed(values, values.rank + depth, 0, 1)


def _operand(ctx: Context, x: Tensor, zero_point: Tensor | None, lines: int, index: Index) -> IntegerOperand:
    ctx.require(x.dtype in BYTES, "an operand is neither int8 nor uint8")
    if zero_point is None:
        return IntegerOperand(read(x, index), scalar.constant(0, x.dtype))
    ctx.require(zero_point.dtype == x.dtype, "a zero point's type is not its operand's")
    zero_point = _per_line(ctx, zero_point, x, lines, "a zero point")
    return IntegerOperand(read(x, index), ctx.read_broadcast(zero_point, x.shape, index))


@operator("MatMulInteger", since=10, types=BYTES)
def matmul_integer(
    ctx: Context, a: Tensor, b: Tensor, a_zero_point: Tensor | None = None, b_zero_point: Tensor | None = None
) -> Tensor:
    loop, depth, left, right = matmul_indices(ctx, a, b)
    return integer_contract(
        loop, depth, _operand(ctx, a, a_zero_point, _ROWS, left), _operand(ctx, b, b_zero_point, _COLUMNS, right)
    )


def product_scale(ctx: Context, a: Tensor, a_scale: Tensor, b: Tensor, b_scale: Tensor) -> Tensor:
    """What one step of a matrix product is worth, as float32, in a shape that broadcasts to the product."""
    rows, columns = _per_line(ctx, a_scale, a, _ROWS, "a scale"), _per_line(ctx, b_scale, b, _COLUMNS, "a scale")
    if b.rank == 1 and rows.rank:
        rows = reshaped(rows, rows.shape[:-1])
    if a.rank == 1 and columns.rank:
        columns = reshaped(columns, (*columns.shape[:-2], columns.shape[-1]))
    return ctx.elementwise(scalar.multiply, rows, columns, dtype=FLOAT32)


def requantized(ctx: Context, sums: Tensor, step: Parameter, y_scale: Tensor, y_zero_point: Tensor) -> Tensor:
    """Sums, one unit of which is worth `step`, on the output's scale."""
    scale, zero_point = (read(ctx.scalar(t, "the output's scale or zero point"), ()) for t in (y_scale, y_zero_point))

    def element(index: Index) -> Expression:
        steps = scalar.multiply(scalar.cast(read(sums, index), FLOAT32), scalar.divide(step(index), scale))
        return to_code(steps, zero_point, y_zero_point.dtype)

    return compute(sums.shape, y_zero_point.dtype, element)


@operator("QLinearMatMul", since=10, types=BYTES | FLOAT8S, other_types=FLOATS)
def qlinear_matmul(
    ctx: Context,
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    if a.dtype in BYTES and b.dtype in BYTES:
        sums = matmul_integer(ctx, a, b, a_zero_point, b_zero_point)
    else:
        sums = matmul(ctx, _centred(ctx, a, a_zero_point, _ROWS), _centred(ctx, b, b_zero_point, _COLUMNS))
    step = product_scale(ctx, a, a_scale, b, b_scale)
    return requantized(ctx, sums, lambda index: ctx.read_broadcast(step, sums.shape, index), y_scale, y_zero_point)


def _centred(ctx: Context, x: Tensor, zero_point: Tensor, lines: int) -> Tensor:
    one, zero_point = scalar.constant(1, FLOAT32), _per_line(ctx, zero_point, x, lines, "a zero point")
    return ctx.elementwise(lambda code, zero: from_code(code, one, zero), x, zero_point, dtype=FLOAT32)


@operator("ConvInteger", since=10, types=BYTES, declines=known_auto_pad)
def conv_integer(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    x_zero_point: Tensor | None = None,
    w_zero_point: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    require_filters(ctx, x, w, kernel_shape, group)
    ctx.require_equal(x.shape[1], w.shape[1] * group, "the input has {} channels, where the weights take {}")
    windows = slide(ctx, x.shape[2:], w.shape[2:], auto_pad=auto_pad, strides=strides, dilations=dilations, pads=pads)
    x = channels_last(ctx, x)
    x_zero = parameter(ctx, x_zero_point, x, "the input's zero point", None)(())
    w_zero = parameter(ctx, w_zero_point, w, "the weights' zero point", 0)

    def product(loop: Loop, depth: Loop, place: Index, inside: Expression, tap: Index) -> Tensor:
        patch = read(x, place, inside)
        if scalar.constant_value(x_zero) != 0:
            patch = scalar.where(inside, patch, x_zero)
        return integer_contract(loop, depth, IntegerOperand(patch, x_zero), IntegerOperand(read(w, tap), w_zero(tap)))

    return grouped(x, w, windows, group, product)


@operator("QLinearConv", since=10, types=BYTES, declines=known_auto_pad)
def qlinear_conv(
    ctx: Context,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    sums = add_bias(
        ctx,
        conv_integer(
            ctx,
            x,
            w,
            x_zero_point,
            w_zero_point,
            auto_pad=auto_pad,
            dilations=dilations,
            group=group,
            kernel_shape=kernel_shape,
            pads=pads,
            strides=strides,
        ),
        bias,
    )
    x_step = read(ctx.scalar(x_scale, "the input's scale"), ())
    w_step = parameter(ctx, w_scale, sums, "the weights' scale", 1)
    return requantized(ctx, sums, lambda index: scalar.multiply(x_step, w_step(index)), y_scale, y_zero_point)
