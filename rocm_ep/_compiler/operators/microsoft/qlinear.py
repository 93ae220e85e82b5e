"""Operators that mean: dequantise, apply the float operator, quantise. The floats stay inside one kernel."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.activations import leaky_relu, sigmoid
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.products import channels_at_end, channels_first
from rocm_ep._compiler.operators.pooling import max_pool, overhang_as_padding, window_means
from rocm_ep._compiler.operators.quantization import dequantize_linear, quantize_linear, to_code
from rocm_ep._compiler.operators.quantized_products import qlinear_conv
from rocm_ep._compiler.operators.reductions import reduce_over
from rocm_ep._compiler.operators.slicing import concat
from rocm_ep._compiler.operators.windows import known_auto_pad, slide
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOAT32, INT32, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.integer_contract import BYTES
from rocm_ep._compiler.primitives.reduce import normalize
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Normalizer, Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import product
from rocm_ep._graph.value_types import ELEMENT_TYPES


def _real(ctx: Context, x: Tensor | None, scale: Tensor | None, zero_point: Tensor | None) -> Tensor:
    return dequantize_linear(ctx, ctx.given(x, "an operand"), ctx.given(scale, "a scale"), zero_point, axis=None)


def _codes(ctx: Context, y: Tensor, scale: Tensor | None, zero_point: Tensor | None, like: Tensor) -> Tensor:
    scale = ctx.given(scale, "the output's scale")
    return quantize_linear(ctx, y, scale, zero_point, axis=None, output_dtype=ELEMENT_TYPES[like.dtype])


def _single(ctx: Context, parameter: Tensor | None) -> Expression:
    return read(ctx.scalar(ctx.given(parameter, "a scale"), "a scale or a zero point"), ())


def _zero(ctx: Context, zero_point: Tensor | None) -> Expression:
    return scalar.constant(0, INT32) if zero_point is None else scalar.cast(_single(ctx, zero_point), INT32)


def _centred(code: Expression, zero_point: Expression) -> Expression:
    return scalar.subtract(scalar.cast(code, INT32), zero_point)


def _even_code(steps: Expression, zero_point: Expression, dtype: DType) -> Expression:
    """Unlike QuantizeLinear, it rounds after adding the zero point, so a tie goes to the even code."""
    return to_code(scalar.add(steps, scalar.cast(zero_point, FLOAT32)), scalar.constant(0, INT32), dtype)


@operator("QLinearAdd", domain=MICROSOFT, types=BYTES)
@operator("QLinearMul", domain=MICROSOFT, types=BYTES)
def qlinear_binary(
    ctx: Context,
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor | None = None,
    b: Tensor | None = None,
    b_scale: Tensor | None = None,
    b_zero_point: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
) -> Tensor:
    """The scales are combined first, so that ties are exact where their ratios are."""
    a_unit, b_unit, y_unit = (_single(ctx, scale) for scale in (a_scale, b_scale, y_scale))

    def code(a_code: Expression, b_code: Expression) -> Expression:
        left = scalar.cast(_centred(a_code, _zero(ctx, a_zero_point)), FLOAT32)
        right = scalar.cast(_centred(b_code, _zero(ctx, b_zero_point)), FLOAT32)
        if ctx.node.op_type == "QLinearAdd":
            a_ratio, b_ratio = scalar.divide(a_unit, y_unit), scalar.divide(b_unit, y_unit)
            steps = scalar.add(scalar.multiply(left, a_ratio), scalar.multiply(right, b_ratio))
        else:
            ratio = scalar.divide(scalar.multiply(a_unit, b_unit), y_unit)
            steps = scalar.multiply(scalar.multiply(left, right), ratio)
        return _even_code(steps, _zero(ctx, y_zero_point), a.dtype)

    return ctx.elementwise(code, a, ctx.given(b, "an operand"))


@operator("QLinearSigmoid", domain=MICROSOFT, types=BYTES)
def qlinear_sigmoid(
    ctx: Context,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
) -> Tensor:
    return _codes(ctx, ctx.elementwise(sigmoid, _real(ctx, x, x_scale, x_zero_point)), y_scale, y_zero_point, x)


@operator("QLinearLeakyRelu", domain=MICROSOFT, types=BYTES)
def qlinear_leaky_relu(
    ctx: Context,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    *,
    alpha: float = 0.01,
) -> Tensor:
    y = ctx.elementwise(lambda value: leaky_relu(value, alpha=alpha), _real(ctx, x, x_scale, x_zero_point))
    return _codes(ctx, y, y_scale, y_zero_point, x)


@operator("QLinearSoftmax", domain=MICROSOFT, types=BYTES)
def qlinear_softmax(
    ctx: Context,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    *,
    opset: int,
    axis: int = -1,
) -> Tensor:
    """ONNX Runtime divides the range from 0 to 1 into a whole number of steps, so a scale of 1/255 may give 254."""
    axis = ctx.axis(axis, x.rank)
    steps = scalar.call(functions.FLOOR, scalar.divide(1, _single(ctx, y_scale)))
    y = normalize(
        _real(ctx, x, x_scale, x_zero_point), range(axis, x.rank if opset < 13 else axis + 1), Normalizer.SOFTMAX
    )
    zero = _zero(ctx, y_zero_point)
    return ctx.elementwise(lambda share: to_code(scalar.multiply(share, steps), zero, x.dtype), y, dtype=x.dtype)


@operator("QLinearGlobalAveragePool", domain=MICROSOFT, types=BYTES)
def qlinear_global_average_pool(
    ctx: Context,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    *,
    channels_last: int = 0,
) -> Tensor:
    """The sum is of integers, and so exact."""
    planes = channels_first(ctx, x) if channels_last else x
    centred = ctx.elementwise(lambda code: _centred(code, _zero(ctx, x_zero_point)), planes, dtype=INT32)
    sums = reduce_over(ctx, Reducer.SUM, centred, range(2, x.rank), keepdims=True)
    count = scalar.number(dims.maximum(product(planes.shape[2:]), 1), FLOAT32)
    ratio = scalar.divide(_single(ctx, x_scale), scalar.multiply(_single(ctx, y_scale), count))

    def code(total: Expression) -> Expression:
        return to_code(scalar.multiply(scalar.cast(total, FLOAT32), ratio), _zero(ctx, y_zero_point), x.dtype)

    y = ctx.elementwise(code, sums, dtype=x.dtype)
    return channels_at_end(y) if channels_last else y


@operator("QLinearAveragePool", domain=MICROSOFT, types=BYTES, declines=known_auto_pad)
def qlinear_average_pool(
    ctx: Context,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    real = _real(ctx, channels_first(ctx, x) if channels_last else x, x_scale, x_zero_point)
    windows = slide(
        ctx, real.shape[2:], kernel_shape, auto_pad=auto_pad, strides=strides, pads=pads, ceil_mode=ceil_mode
    )
    if all(window.size == window.taps and window.before == window.after == 0 for window in windows):
        parameters = x_scale, x_zero_point, y_scale, y_zero_point  # ONNX Runtime then rounds as that operator does
        return qlinear_global_average_pool(ctx, x, *parameters, channels_last=channels_last)
    # Unlike AveragePool, ONNX Runtime's own operator divides by the whole kernel whenever it counts padding.
    means = window_means(real, overhang_as_padding(windows), include_padding=bool(count_include_pad))
    unit, zero = _single(ctx, y_scale), _zero(ctx, y_zero_point)
    y = ctx.elementwise(lambda mean: _even_code(scalar.divide(mean, unit), zero, x.dtype), means, dtype=x.dtype)
    return channels_at_end(y) if channels_last else y


@operator("QLinearConv", domain=MICROSOFT, types=BYTES, declines=known_auto_pad)
def qlinear_conv_in_either_layout(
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
    channels_last: int = 0,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    x = channels_first(ctx, x) if channels_last else x
    y = qlinear_conv(
        ctx,
        x,
        x_scale,
        x_zero_point,
        w,
        w_scale,
        w_zero_point,
        y_scale,
        y_zero_point,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return channels_at_end(y) if channels_last else y


@operator("NhwcMaxPool", domain=MICROSOFT, types=BYTES, declines=known_auto_pad)
def nhwc_max_pool(
    ctx: Context,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    (y,) = max_pool(
        ctx,
        channels_first(ctx, x),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        dilations=dilations,
        pads=pads,
        strides=strides,
    )
    return channels_at_end(y)


@operator("QLinearConcat", domain=MICROSOFT, types={FLOAT32})
def qlinear_concat(ctx: Context, y_scale: Tensor, y_zero_point: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    ctx.require(len(inputs) > 0 and len(inputs) % 3 == 0, "each tensor needs a scale and a zero point")
    pieces = (_real(ctx, *inputs[first : first + 3]) for first in range(0, len(inputs), 3))
    return _codes(ctx, concat(ctx, *pieces, axis=axis), y_scale, y_zero_point, y_zero_point)


@operator("QLinearWhere", domain=MICROSOFT, types={BOOL})
def qlinear_where(
    ctx: Context,
    test: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    sides = _real(ctx, a, a_scale, a_zero_point), _real(ctx, b, b_scale, b_zero_point)
    return _codes(ctx, ctx.elementwise(scalar.where, test, *sides, dtype=FLOAT32), y_scale, y_zero_point, a)
