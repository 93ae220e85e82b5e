"""Normalisations, fused with the sums before them."""

import functools
from collections.abc import Sequence

from rocm_ep._compiler.operators.activations import swish
from rocm_ep._compiler.operators.cast import converted
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.activations import biased
from rocm_ep._compiler.operators.normalization import (
    group_normalization,
    layer_normalization,
    rms_normalization,
    scaled_and_shifted,
)
from rocm_ep._compiler.operators.packed import decoded_on_read
from rocm_ep._compiler.operators.quantization import from_code
from rocm_ep._compiler.operators.reductions import mean_over, square
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, retyped, transposed
from rocm_ep._compiler.primitives.dtypes import FLOAT32, FLOATS, INT32, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import normalize, reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Normalizer, Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._graph.value_types import DTYPES

_known_activation = only("activation", 0, 1)


def _sum(ctx: Context, x: Tensor, skip: Tensor, bias: Tensor | None, *, is_output: bool) -> Tensor:
    """Unless it has to be stored, it is never a short float, which could overflow."""
    ctx.require_broadcast(skip.shape, x.shape)
    return biased(
        ctx, ctx.elementwise(scalar.add, x, skip, dtype=x.dtype if is_output else compute_type(x.dtype)), bias
    )


def _inverse_root_mean_square(ctx: Context, x: Tensor, axis: int, epsilon: float) -> Tensor:
    squares = ctx.elementwise(square, x, dtype=compute_type(x.dtype))
    mean = mean_over(ctx, squares, range(ctx.axis(axis, x.rank), x.rank), keepdims=True)
    return ctx.elementwise(
        lambda value: scalar.divide(1, scalar.call(functions.SQRT, scalar.add(value, epsilon))), mean
    )


@operator("SimplifiedLayerNormalization", types=FLOATS)
def simplified_layer_normalization(
    ctx: Context, x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Sequence[Tensor]:
    y = rms_normalization(ctx, x, scale, axis=axis, epsilon=epsilon)
    if not ctx.wants(1):
        return [y]
    return y, converted(ctx, _inverse_root_mean_square(ctx, x, axis, epsilon), DTYPES.get(stash_type, FLOAT32))


@operator("SkipLayerNormalization", domain=MICROSOFT, types=FLOATS)
def skip_layer_normalization(
    ctx: Context,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> Sequence[Tensor | None]:
    total = _sum(ctx, x, skip, bias, is_output=ctx.wants(3))
    y, *statistics = layer_normalization(ctx, total, gamma, beta, epsilon=epsilon)
    return retyped(y, x.dtype), *(statistics or (None, None)), total


@operator("SkipSimplifiedLayerNormalization", domain=MICROSOFT, types=FLOATS)
def skip_simplified_layer_normalization(
    ctx: Context, x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> Sequence[Tensor | None]:
    total = _sum(ctx, x, skip, bias, is_output=ctx.wants(3))
    y = rms_normalization(ctx, total, gamma, epsilon=epsilon)
    if not (ctx.wants(1) or ctx.wants(2)):
        return y, None, None, total
    gain = converted(ctx, _inverse_root_mean_square(ctx, total, -1, epsilon), FLOAT32)
    return y, compute(gain.shape, FLOAT32, lambda index: scalar.constant(0, FLOAT32)), gain, total


@operator("EmbedLayerNormalization", domain=MICROSOFT, types={INT32})
def embed_layer_normalization(
    ctx: Context,
    words: Tensor,
    segments: Tensor | None = None,
    word_table: Tensor | None = None,
    position_table: Tensor | None = None,
    segment_table: Tensor | None = None,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> Sequence[Tensor]:
    word_table, position_table = (
        ctx.given(word_table, "word_embedding"),
        ctx.given(position_table, "position_embedding"),
    )
    ctx.require(segments is None or segment_table is not None, "segment_ids needs segment_embedding")
    ctx.require_shape(words, (None, None), "input_ids")
    ctx.require_shape(word_table, (None, None), "word_embedding")
    tokens, width = words.shape, word_table.shape[1]

    def embedded(table: Tensor, ids: Tensor | None, what: str, index: Index) -> Expression:
        ctx.require_shape(table, (None, width), f"{what}_embedding")
        if ids is None:
            rows = table.shape[0]
            ctx.require(dims.at_least(rows, tokens[1]), "{} tokens are more than its {} positions", tokens[1], rows)
            return read(table, index[1:])
        ctx.require_broadcast(ids.shape, tokens)
        wanted = ctx.read_broadcast(ids, tokens, index[:2])
        row, valid = ctx.checked_position(wanted, table.shape[0], f"an id is outside {what}_embedding")
        return read(table, (row, index[2]), valid)

    parts = [(word_table, words, "word"), (position_table, positions, "position")]
    if segment_table is not None:
        first = compute((), INT32, lambda index: scalar.constant(0, INT32))
        parts.append((segment_table, segments or first, "segment"))
    total = compute(
        (*tokens, width), word_table.dtype, lambda i: functools.reduce(scalar.add, (embedded(*p, i) for p in parts))
    )
    y = scaled_and_shifted(ctx, normalize(total, [2], Normalizer.STANDARDIZE, epsilon), ctx.given(gamma, "gamma"), beta)
    if mask is None:
        return y, compute(tokens[:1], INT32, lambda index: scalar.constant(0, INT32)), total
    ctx.require_shape(mask, tokens, "the mask")
    lengths = reduce(
        Reducer.SUM,
        tokens[:1],
        tokens[1:],
        lambda row, token: scalar.cast(scalar.equal(read(mask, row + token), 1), INT32),
    )
    return y, lengths, total


@operator("QEmbedLayerNormalization", domain=MICROSOFT, types={INT32})
def quantized_embed_layer_normalization(
    ctx: Context,
    words: Tensor,
    segments: Tensor | None = None,
    word_table: Tensor | None = None,
    position_table: Tensor | None = None,
    segment_table: Tensor | None = None,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    mask: Tensor | None = None,
    word_scale: Tensor | None = None,
    position_scale: Tensor | None = None,
    segment_scale: Tensor | None = None,
    gamma_scale: Tensor | None = None,
    beta_scale: Tensor | None = None,
    word_zero_point: Tensor | None = None,
    position_zero_point: Tensor | None = None,
    segment_zero_point: Tensor | None = None,
    gamma_zero_point: Tensor | None = None,
    beta_zero_point: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> Sequence[Tensor]:
    def real(codes: Tensor | None, *parameters: Tensor | None) -> Tensor | None:
        if codes is None:
            return None
        what = "a scale or a zero point"
        scale, zero_point = (read(ctx.scalar(ctx.given(x, what), what), ()) for x in parameters)
        return decoded_on_read(codes.shape, FLOAT32, lambda index: from_code(read(codes, index), scale, zero_point))

    return embed_layer_normalization(
        ctx,
        words,
        segments,
        real(word_table, word_scale, word_zero_point),
        real(position_table, position_scale, position_zero_point),
        real(segment_table, segment_scale, segment_zero_point),
        real(gamma, gamma_scale, gamma_zero_point),
        real(beta, beta_scale, beta_zero_point),
        mask,
        epsilon=epsilon,
    )


@operator("GroupNorm", domain=MICROSOFT, types=FLOATS, declines=_known_activation)
def group_norm(
    ctx: Context,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    activation: int,
    groups: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Tensor:
    ctx.require_equal(x.rank, 4, "the input has rank {} instead of {}")
    planes = transposed(x, (0, 3, 1, 2)) if channels_last else x
    y = group_normalization(ctx, planes, gamma, beta, num_groups=groups, epsilon=epsilon)
    y = ctx.elementwise(swish, y) if activation else y
    return transposed(y, (0, 2, 3, 1)) if channels_last else y


@operator("SkipGroupNorm", domain=MICROSOFT, types=FLOATS, declines=_known_activation)
def skip_group_norm(
    ctx: Context,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor,
    bias: Tensor | None = None,
    *,
    activation: int,
    groups: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Sequence[Tensor]:
    ctx.require(x.rank == 4 and skip.rank in (2, 4), "the input has rank {}, and skip {}", x.rank, skip.rank)
    pixels = x if channels_last else transposed(x, (0, 2, 3, 1))
    if skip.rank == 2:
        skip = reshaped(skip, (skip.shape[0], 1, 1, skip.shape[1]))
    elif not channels_last:
        skip = transposed(skip, (0, 2, 3, 1))
    total = _sum(ctx, pixels, skip, bias, is_output=ctx.wants(1))
    y = retyped(group_norm(ctx, total, gamma, beta, activation=activation, groups=groups, epsilon=epsilon), x.dtype)
    return [result if channels_last else transposed(result, (0, 3, 1, 2)) for result in (y, total)]
