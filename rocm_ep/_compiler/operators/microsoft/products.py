"""Convolutions and matrix products, fused with what comes before or after them."""

import inspect
from collections.abc import Sequence

from rocm_ep._compiler.operators.activations import ACTIVATIONS
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.convolution import conv
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.matmul import gemm, matmul
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.activations import fast_gelu
from rocm_ep._compiler.operators.transposed_convolution import conv_transpose
from rocm_ep._compiler.operators.windows import known_auto_pad
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import transposed
from rocm_ep._compiler.primitives.dtypes import FLOATS
from rocm_ep._compiler.primitives.regions import LARGEST_SIZE
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._graph.model import Node

_known_activation = only("activation", "", "Clip", *ACTIVATIONS)


def _known_conv_attributes(node: Node) -> str | None:
    return known_auto_pad(node) or _known_activation(node)


def _activated(ctx: Context, x: Tensor, name: str, parameters: Sequence[float]) -> Tensor:
    """`parameters` are the activation's attributes, in order."""
    if not name:
        return x
    if name == "Clip":
        ctx.require_equal(len(parameters), 2, "Clip has {} parameters instead of {}")
        return ctx.elementwise(lambda value: scalar.clamp(value, *parameters), x)
    attributes = dict(zip(_attributes_of(name), parameters, strict=False))
    return ctx.elementwise(lambda value: ACTIVATIONS[name](value, **attributes), x)


def _attributes_of(activation: str) -> list[str]:
    return list(inspect.signature(ACTIVATIONS[activation]).parameters)[1:]


@operator("FusedConv", domain=MICROSOFT, types=FLOATS, declines=_known_conv_attributes)
def fused_conv(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    addend: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    y = conv(
        ctx,
        x,
        w,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    if addend is not None:
        ctx.require_broadcast(addend.shape, y.shape)
        y = ctx.elementwise(scalar.add, y, addend)
    return _activated(ctx, y, activation, activation_params)


def channels_first(ctx: Context, x: Tensor) -> Tensor:
    ctx.require(x.rank >= 3, "rank {} leaves no spatial axis", x.rank)
    return transposed(x, (0, x.rank - 1, *range(1, x.rank - 1)))


def channels_at_end(x: Tensor) -> Tensor:
    return transposed(x, (0, *range(2, x.rank), 1))


@operator("NhwcConv", domain=MICROSOFT, types=FLOATS, declines=known_auto_pad)
def nhwc_conv(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    """The weights have their channels last too, whatever the schema says."""
    x, w = channels_first(ctx, x), channels_first(ctx, w)
    y = conv(
        ctx,
        x,
        w,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return channels_at_end(y)


@operator("NhwcFusedConv", domain=MICROSOFT, types=FLOATS, declines=_known_conv_attributes)
def nhwc_fused_conv(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    addend: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    """Unlike NhwcConv's, its weights are laid out as Conv's."""
    x, addend = channels_first(ctx, x), addend and channels_first(ctx, addend)
    y = fused_conv(
        ctx,
        x,
        w,
        bias,
        addend,
        activation=activation,
        activation_params=activation_params,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return channels_at_end(y)


@operator("ConvTransposeWithDynamicPads", domain=MICROSOFT, types=FLOATS, declines=known_auto_pad)
def conv_transpose_with_dynamic_pads(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    pads: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    # A pad beyond the largest size leaves no output either way, and its bounds must not overflow.
    given = None if pads is None else [dims.clamp(pad, -1, LARGEST_SIZE) for pad in ctx.values(pads)]
    return conv_transpose(
        ctx,
        x,
        w,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        output_padding=output_padding,
        pads=given,
        strides=strides,
    )


@operator("FusedMatMul", domain=MICROSOFT, types=FLOATS)
@operator("TransposeMatMul", domain=MICROSOFT, types=FLOATS)
def fused_matmul(
    ctx: Context,
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    y = matmul(ctx, _arranged(a, transBatchA, transA), _arranged(b, transBatchB, transB))
    return y if alpha == 1 else ctx.elementwise(lambda value: scalar.multiply(value, alpha), y)


def _arranged(x: Tensor, rows_first: int, swapped: int) -> Tensor:
    if x.rank < 2:
        return x
    *batch, rows, columns = (*range(1, x.rank - 1), 0, x.rank - 1) if rows_first else range(x.rank)
    return transposed(x, (*batch, columns, rows) if swapped else (*batch, rows, columns))


@operator("FusedGemm", domain=MICROSOFT, types=FLOATS, declines=only("activation", "", *ACTIVATIONS))
def fused_gemm(
    ctx: Context,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    y = gemm(ctx, a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    if not activation:
        return y
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    attributes = {name: given[name] for name in _attributes_of(activation) if given.get(name) is not None}
    return ctx.elementwise(lambda value: ACTIVATIONS[activation](value, **attributes), y)


@operator("GemmFastGelu", domain=MICROSOFT, types=FLOATS)
def gemm_fast_gelu(ctx: Context, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return fast_gelu(ctx, matmul(ctx, x, w), bias)
