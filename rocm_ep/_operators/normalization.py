"""Softmax and the normalisations."""

from collections.abc import Sequence

from rocm_ep._graph.model import Node
from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import INTERNAL, operator
from rocm_ep._primitives import functions, scalar
from rocm_ep._primitives.build import compute, reshaped
from rocm_ep._primitives.dtypes import FLOATS, compute_type
from rocm_ep._primitives.expression import Expression
from rocm_ep._primitives.reduce import normalize
from rocm_ep._primitives.rewrite import read
from rocm_ep._primitives.tensor import Normalizer, Tensor
from rocm_ep._symbolic.indexing import Index


def _only_first_output(node: Node) -> str | None:
    return "outputs after the first are not supported" if any(node.outputs[1:]) else None


@operator("Softmax", types=FLOATS)
def softmax_of_trailing_axes(ctx: Context, x: Tensor, *, axis: int = 1) -> Tensor:
    return normalize(x, range(ctx.axis(axis, x.rank), x.rank), Normalizer.SOFTMAX)


@operator("Softmax", since=13, types=FLOATS)
def softmax(ctx: Context, x: Tensor, *, axis: int = -1) -> Tensor:
    return normalize(x, [ctx.axis(axis, x.rank)], Normalizer.SOFTMAX)


@operator("Standardize", domain=INTERNAL, types=FLOATS)
def standardize(ctx: Context, x: Tensor, *, axes: Sequence[int], epsilon: float) -> Tensor:
    return normalize(x, ctx.axes(axes, x.rank), Normalizer.STANDARDIZE, epsilon)


def scaled_and_shifted(ctx: Context, x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    for operand in (scale,) if bias is None else (scale, bias):
        ctx.require_broadcast(operand.shape, x.shape)

    def element(index: Index) -> Expression:
        value = read(x, index)
        scaled = scalar.multiply(value, scalar.cast(ctx.read_broadcast(scale, x.shape, index), value.dtype))
        return (
            scaled
            if bias is None
            else scalar.add(scaled, scalar.cast(ctx.read_broadcast(bias, x.shape, index), value.dtype))
        )

    return compute(x.shape, x.dtype, element)


@operator("LayerNormalization", since=17, types=FLOATS, declines=_only_first_output)
def layer_normalization(
    ctx: Context,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    standardized = normalize(x, range(ctx.axis(axis, x.rank), x.rank), Normalizer.STANDARDIZE, epsilon)
    return scaled_and_shifted(ctx, standardized, scale, bias)


def _only_inference(node: Node) -> str | None:
    return (
        "attribute training_mode=1 is not supported"
        if node.attributes.get("training_mode")
        else _only_first_output(node)
    )


@operator("BatchNormalization", since=9, types=FLOATS, declines=_only_inference)
def batch_normalization(
    ctx: Context,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    channels = x.shape[1] if x.rank > 1 else 1
    for operand in (scale, bias, mean, variance):
        ctx.require_equal(operand.rank, 1, "a parameter has rank {} instead of {}")
        ctx.require_equal(operand.shape[0], channels, "a parameter has {} channels, and the input {}")
    real = compute_type(x.dtype)
    scale, bias, mean, variance = (reshaped(p, [channels] + [1] * (x.rank - 2)) for p in (scale, bias, mean, variance))

    def gain(scale: Expression, variance: Expression) -> Expression:
        deviation = scalar.call(functions.SQRT, scalar.add(scalar.cast(variance, real), epsilon))
        return scalar.divide(scalar.cast(scale, real), deviation)

    centred = ctx.elementwise(lambda value, centre: scalar.subtract(value, scalar.cast(centre, real)), x, mean)
    return scaled_and_shifted(ctx, centred, ctx.elementwise(gain, scale, variance, dtype=real), bias)
