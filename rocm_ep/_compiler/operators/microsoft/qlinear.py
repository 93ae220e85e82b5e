"""Operators that mean: dequantise, apply the float operator, quantise. The floats stay inside one kernel."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.activations import leaky_relu, sigmoid
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.products import channels_at_end, channels_first
from rocm_ep._compiler.operators.pooling import global_average_pool, max_pool, overhang_as_padding, window_means
from rocm_ep._compiler.operators.quantization import dequantize_linear, quantize_linear
from rocm_ep._compiler.operators.quantized_products import qlinear_conv
from rocm_ep._compiler.operators.slicing import concat
from rocm_ep._compiler.operators.windows import known_auto_pad, slide
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOAT32
from rocm_ep._compiler.primitives.integer_contract import BYTES
from rocm_ep._compiler.primitives.reduce import normalize
from rocm_ep._compiler.primitives.tensor import Normalizer, Tensor
from rocm_ep._graph.value_types import ELEMENT_TYPES


def _real(ctx: Context, x: Tensor | None, scale: Tensor | None, zero_point: Tensor | None) -> Tensor:
    return dequantize_linear(ctx, ctx.given(x, "an operand"), ctx.given(scale, "a scale"), zero_point, axis=None)


def _codes(ctx: Context, y: Tensor, scale: Tensor | None, zero_point: Tensor | None, like: Tensor) -> Tensor:
    scale = ctx.given(scale, "the output's scale")
    return quantize_linear(ctx, y, scale, zero_point, axis=None, output_dtype=ELEMENT_TYPES[like.dtype])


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
    function = scalar.add if ctx.node.op_type == "QLinearAdd" else scalar.multiply
    y = ctx.elementwise(function, _real(ctx, a, a_scale, a_zero_point), _real(ctx, b, b_scale, b_zero_point))
    return _codes(ctx, y, y_scale, y_zero_point, a)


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
    axis = ctx.axis(axis, x.rank)
    y = normalize(
        _real(ctx, x, x_scale, x_zero_point), range(axis, x.rank if opset < 13 else axis + 1), Normalizer.SOFTMAX
    )
    return _codes(ctx, y, y_scale, y_zero_point, x)


@operator("QLinearGlobalAveragePool", domain=MICROSOFT, types=BYTES)
def qlinear_global_average_pool(
    ctx: Context,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    *,
    channels_last: int = 0,
) -> Tensor:
    y = global_average_pool(ctx, _real(ctx, channels_first(ctx, x) if channels_last else x, x_scale, x_zero_point))
    return _codes(ctx, channels_at_end(y) if channels_last else y, y_scale, y_zero_point, x)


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
    # Unlike AveragePool, ONNX Runtime's own operator divides by the whole kernel whenever it counts padding.
    y = window_means(real, overhang_as_padding(windows), include_padding=bool(count_include_pad))
    return _codes(ctx, channels_at_end(y) if channels_last else y, y_scale, y_zero_point, x)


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
