"""Activations, most of them fused with the bias before them."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.activations import exact_gelu, swish, tanh_gelu
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.random import dropout
from rocm_ep._compiler.operators.slicing import narrowed
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, retyped
from rocm_ep._compiler.primitives.dtypes import FLOATS, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import normalize
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Normalizer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, flatten, unflatten
from rocm_ep._compiler.symbolic.polynomial import product


def biased(ctx: Context, x: Tensor, bias: Tensor | None) -> Tensor:
    """With a bias along its last axis."""
    if bias is None:
        return x
    ctx.require(x.rank > 0, "the input is a scalar")
    ctx.require_shape(bias, x.shape[-1:], "the bias")
    return ctx.elementwise(scalar.add, x, bias)


@operator("Gelu", domain=MICROSOFT, types=FLOATS)
def gelu(ctx: Context, x: Tensor) -> Tensor:
    return ctx.elementwise(exact_gelu, x)


@operator("BiasGelu", domain=MICROSOFT, types=FLOATS)
def bias_gelu(ctx: Context, x: Tensor, bias: Tensor) -> Tensor:
    return gelu(ctx, biased(ctx, x, bias))


@operator("FastGelu", domain=MICROSOFT, types=FLOATS)
def fast_gelu(ctx: Context, x: Tensor, bias: Tensor | None = None) -> Tensor:
    """For the types that it has no kernel for, the CPU provider broadcasts any bias."""
    return ctx.elementwise(tanh_gelu, x if bias is None else ctx.elementwise(scalar.add, x, bias))


@operator("QuickGelu", domain=MICROSOFT, types=FLOATS)
def quick_gelu(ctx: Context, x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return ctx.elementwise(lambda value: swish(value, alpha=alpha), x)


@operator("BiasSplitGelu", domain=MICROSOFT, types=FLOATS)
def bias_split_gelu(ctx: Context, x: Tensor, bias: Tensor) -> Tensor:
    ctx.require(x.rank > 0, "the input is a scalar")
    ctx.require_shape(bias, x.shape[-1:], "the bias")
    half = dims.floor_div(x.shape[-1], 2)
    ctx.require(dims.equal(2 * half, x.shape[-1]), "{} features cannot be halved", x.shape[-1])
    left, right = (
        biased(ctx, narrowed(x, x.rank - 1, start, half), narrowed(bias, 0, start, half)) for start in (0, half)
    )
    return ctx.elementwise(lambda value, gate: scalar.multiply(value, exact_gelu(gate)), left, right)


@operator("BiasAdd", domain=MICROSOFT, types=FLOATS)
def bias_add(ctx: Context, x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    ctx.require_shape(skip, x.shape, "skip")
    return ctx.elementwise(scalar.add, biased(ctx, x, bias), skip)


@operator("BiasDropout", domain=MICROSOFT, types=FLOATS)
def bias_dropout(
    ctx: Context,
    x: Tensor,
    bias: Tensor,
    residual: Tensor | None = None,
    ratio: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    seed: int | None = None,
) -> Sequence[Tensor]:
    ctx.require_shape(bias, x.shape[-1:] if bias.rank == 1 else x.shape, "the bias")
    ctx.require_shape(residual, x.shape, "the residual")
    y, kept = dropout(ctx, ctx.elementwise(scalar.add, x, bias), ratio, training_mode, seed=seed)
    return y if residual is None else ctx.elementwise(scalar.add, y, residual), kept


@operator("BiasSoftmax", domain=MICROSOFT, types=FLOATS)
def bias_softmax(ctx: Context, x: Tensor, bias: Tensor, *, is_inner_broadcast: int, axis: int = 1) -> Tensor:
    """Only the bias's size matters: each of its rows serves a run of the input's rows, or they take turns."""
    axis = ctx.axis(axis, x.rank)
    length = product(x.shape[axis:])
    bias_rows = dims.floor_div(bias.size, length)
    repeats = dims.floor_div(x.size, bias.size)
    fits = dims.all_of([dims.equal(bias_rows * length, bias.size), dims.equal(repeats * bias.size, x.size)])
    ctx.require(fits, "a bias of {} elements does not fit rows of {} in an input of {}", bias.size, length, x.size)

    def element(index: Index) -> Expression:
        row, column = flatten(index[:axis], x.shape[:axis]), flatten(index[axis:], x.shape[axis:])
        bias_row = dims.floor_div(row, repeats) if is_inner_broadcast else dims.mod(row, bias_rows)
        return scalar.add(read(x, index), read(bias, unflatten(bias_row * length + column, bias.shape)))

    scores = compute(x.shape, compute_type(x.dtype), element)
    return retyped(normalize(scores, range(axis, x.rank), Normalizer.SOFTMAX), x.dtype)
