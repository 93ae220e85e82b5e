"""Attention as encoders have it: with its projection, or with its projection's bias."""

import functools
from collections.abc import Sequence

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.heads import Attended, PerScore, appended, attend, merged_heads, precedes, split_heads
from rocm_ep._compiler.operators.matmul import matmul
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.activations import biased
from rocm_ep._compiler.operators.microsoft.fixed_cache import FixedCache
from rocm_ep._compiler.operators.microsoft.quantized_products import matmul_integer_to_float
from rocm_ep._compiler.operators.rotary import rotated
from rocm_ep._compiler.operators.slicing import joined, narrowed
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, transposed
from rocm_ep._compiler.primitives.dtypes import FLOAT32, FLOATS, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.integer_contract import BYTES
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, Shape
from rocm_ep._compiler.symbolic.polynomial import Dim, total

_FILTER_VALUE = -10000.0
_ROTARY_BASE = 10000.0
_SINUSOIDS = (functions.real_function("cos", np.cos), functions.real_function("sin", np.sin))


@operator("Attention", domain=MICROSOFT, types=FLOATS)
def attention(
    ctx: Context,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_length: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = _FILTER_VALUE,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Sequence[Tensor | None]:
    ctx.require_equal(weights.rank, 2, "the weights have rank {} instead of {}")
    qkv = split_projection(ctx, biased(ctx, matmul(ctx, x, weights), bias), qkv_hidden_sizes, num_heads)
    rotary = rotary_embedding_dim if do_rotary else None
    fixed = None
    if past_present_share_buffer and past is not None:
        ctx.require_shape(past, (2, None, None, None, None), "past")
        fixed = FixedCache(ctx, _picked(past, 0, 0), ctx.given(past_length, "past_sequence_length"), None)
    return _self_attention(
        ctx, qkv, past, mask, attention_bias, rotary, mask_filter_value, scale, unidirectional, fixed
    )


@operator("QAttention", domain=MICROSOFT, types=BYTES, declines=only("past_present_share_buffer", 0))
def quantized_attention(
    ctx: Context,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero_point: Tensor | None = None,
    weight_zero_point: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = _FILTER_VALUE,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Sequence[Tensor | None]:
    projected = matmul_integer_to_float(ctx, x, weights, x_scale, weight_scale, x_zero_point, weight_zero_point, bias)
    qkv, rotary = split_projection(ctx, projected, (), num_heads), 0 if do_rotary else None
    return _self_attention(ctx, qkv, past, mask, None, rotary, mask_filter_value, scale, unidirectional)


def split_projection(ctx: Context, x: Tensor, sizes: Sequence[Dim], heads: int) -> list[Tensor]:
    ctx.require_equal(x.rank, 3, "the input has rank {} instead of {}")
    sizes = sizes or [dims.floor_div(x.shape[2], 3)] * 3
    ctx.require_equal(len(sizes), 3, "qkv_hidden_sizes has {} values instead of {}")
    sizes = [ctx.extent(size, "hidden size {} is negative") for size in sizes]
    ctx.require(dims.equal(total(sizes), x.shape[2]), "{} columns of weights do not split into Q, K and V", x.shape[2])
    return [split_heads(ctx, narrowed(x, 2, total(sizes[:i]), sizes[i]), heads, "QKV"[i]) for i in range(3)]


def _self_attention(
    ctx: Context,
    qkv: Sequence[Tensor],
    past: Tensor | None,
    mask: Tensor | None,
    bias: Tensor | None,
    rotary_width: int | None,
    filter_value: float,
    scale: float,
    causal: int,
    fixed: FixedCache | None = None,
) -> Sequence[Tensor | None]:
    """The output and the cache, which holds keys and values along its first axis."""
    q, k, v = qkv
    if past is not None:
        ctx.require_shape(past, (2, None, None, None, None), "past")
    cached = fixed.length if fixed else 0 if past is None else past.shape[3]
    if rotary_width is not None:
        q, k = _turned(ctx, (q, k), cached, rotary_width or q.shape[3])
    present = None
    if fixed and past is not None:
        present = fixed.written(past, _paired(ctx, k, v), "past")
        k, v = (narrowed(_picked(present, 0, side), 2, 0, cached + k.shape[2]) for side in (0, 1))
    elif past is not None:
        k, v = (appended(ctx, _picked(past, 0, side), new, "past") for side, new in enumerate((k, v)))
    y = merged_heads(_masked_attention(ctx, q, k, v, mask, bias, filter_value, scale, causal, cached).output)
    return (y, present or _paired(ctx, k, v)) if ctx.wants(1) else [y]


def _paired(ctx: Context, k: Tensor, v: Tensor) -> Tensor:
    ctx.require_equal(k.shape[3], v.shape[3], "heads of sizes {} and {} cannot share a cache")
    return joined(ctx, [reshaped(part, (1, *part.shape)) for part in (k, v)], 0)


def _turned(ctx: Context, parts: Sequence[Tensor], start: Dim, width: Dim) -> list[Tensor]:
    """GPT-NeoX's rotary embedding."""

    def angle(index: Index) -> Expression:
        exponent = scalar.divide(scalar.number(-2 * index[1], FLOAT32), scalar.number(width, FLOAT32))
        frequency = scalar.call(functions.POWER, _ROTARY_BASE, exponent)
        return scalar.multiply(scalar.number(start + index[0], FLOAT32), frequency)

    angles = compute((parts[0].shape[2], dims.floor_div(dims.maximum(width, 0), 2)), FLOAT32, angle)
    cos, sin = (ctx.elementwise(functools.partial(scalar.call, function), angles) for function in _SINUSOIDS)
    return [rotated(ctx, x, cos, sin, lambda _, token: ((token,), scalar.TRUE), width, interleaved=0) for x in parts]


@operator("MultiHeadAttention", domain=MICROSOFT, types=FLOATS)
def multi_head_attention(
    ctx: Context,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = _FILTER_VALUE,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Sequence[Tensor]:
    ctx.require((past_key is None) == (past_value is None), "past_key and past_value must come together")
    parts = projected_heads(ctx, query, key, value, bias, num_heads)
    if past_key is not None and past_value is not None and past_length is not None:
        cache = FixedCache(ctx, past_key, past_length, cache_indirection)
        k, present_key = cache.extended(past_key, parts[1], "past_key")
        v, present_value = cache.extended(past_value, parts[2], "past_value")
        cached = cache.length
    else:
        k = present_key = appended(ctx, past_key, parts[1], "past_key")
        v = present_value = appended(ctx, past_value, parts[2], "past_value")
        cached = 0 if past_key is None else past_key.shape[2]
    result = _masked_attention(
        ctx, parts[0], k, v, mask, attention_bias, mask_filter_value, scale, unidirectional, cached
    )
    return merged_heads(result.output), present_key, present_value, result.masked


def projected_heads(
    ctx: Context, query: Tensor, key: Tensor | None, value: Tensor | None, bias: Tensor | None, heads: int
) -> list[Tensor]:
    """Q, K and V, with their projection's bias."""
    parts = _unpacked(ctx, query, key, value, heads)
    if bias is not None:
        widths = [heads * part.shape[3] for part in parts]
        ctx.require_shape(bias, [total(widths)], "the bias")
        # Keys and values that are already in heads come from a cache, and have had their bias.
        for i in range(1 if key is not None and key.rank == 4 else 3):
            own = reshaped(narrowed(bias, 0, total(widths[:i]), widths[i]), (heads, 1, parts[i].shape[3]))
            parts[i] = ctx.elementwise(scalar.add, parts[i], own)
    return parts


def _unpacked(ctx: Context, query: Tensor, key: Tensor | None, value: Tensor | None, heads: int) -> list[Tensor]:
    def unpack(x: Tensor, count: int, what: str) -> list[Tensor]:
        ctx.require_shape(x, (None, None, heads, count, None), what)
        return [transposed(_picked(x, 3, part), (0, 2, 1, 3)) for part in range(count)]

    if key is None:
        ctx.require(value is None, "it has a value but no key")
        return unpack(query, 3, "the packed query")
    q = split_heads(ctx, query, heads, "the query")
    if value is None:
        return [q, *unpack(key, 2, "the packed key")]
    if key.rank != 4:
        return [q, split_heads(ctx, key, heads, "the key"), split_heads(ctx, value, heads, "the value")]
    ctx.require_shape(key, (None, heads, None, None), "the key")
    ctx.require_shape(value, (None, heads, None, None), "the value")
    return [q, key, value]


def _picked(x: Tensor, axis: int, position: int) -> Tensor:
    shape = (*x.shape[:axis], *x.shape[axis + 1 :])
    return compute(shape, x.dtype, lambda index: read(x, (*index[:axis], position, *index[axis:])))


def _masked_attention(
    ctx: Context,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    filter_value: float,
    scale: float,
    causal: int,
    cached: Dim,
) -> Attended:
    """Padding is not hidden, but has `filter_value` added to its scores."""
    shape = (*q.shape[:3], k.shape[2])
    is_token = None if mask is None else _tokens(ctx, mask, shape)
    if bias is not None:
        ctx.require_broadcast(bias.shape, shape)

    def added(i: Index) -> Expression:
        value = scalar.constant(0, q.dtype) if bias is None else ctx.read_broadcast(bias, shape, i)
        return value if is_token is None else scalar.where(is_token(i), value, scalar.add(value, filter_value))

    def not_ahead(i: Index) -> Expression:
        # As on the CPU provider, the last query sees every key, even where there are more new keys than queries.
        return scalar.any_of([precedes(i[3], cached + i[2] + 1), precedes(shape[2] - 2, i[2])])

    is_plain = mask is None and bias is None
    return attend(
        ctx, q, k, v, scale=scale or None, bias=None if is_plain else added, visible=not_ahead if causal else None
    )


def _tokens(ctx: Context, mask: Tensor, shape: Shape) -> PerScore:
    """Whether a key is a token, rather than padding, in each of the forms that a mask takes."""
    batch, _, queries, keys = shape
    if mask.rank == 2:
        ctx.require_broadcast(mask.shape, (batch, keys))
        # A mask of one column is a placeholder. Added to every score alike, a large value would swamp them all.
        is_placeholder = scalar.FALSE if ctx.checks.same(mask.shape[1], keys) else precedes(mask.shape[1], 2)
        return lambda i: scalar.any_of(
            [is_placeholder, scalar.less(0, ctx.read_broadcast(mask, (batch, keys), (i[0], i[3])))]
        )
    if mask.rank == 3:
        ctx.require_shape(mask, (batch, queries, keys), "the mask")
        return lambda i: scalar.less(0, read(mask, (i[0], i[2], i[3])))
    if mask.rank == 4:  # square, and as large as the longest sequence
        ctx.require_shape(mask, (batch, 1, mask.shape[3], None), "the mask")
        fits = dims.all_of([dims.at_least(mask.shape[3], keys), dims.at_least(keys, queries)])
        ctx.require(fits, "the mask covers {} keys, and there are {}", mask.shape[3], keys)
        return lambda i: scalar.less(0, read(mask, (i[0], 0, keys - queries + i[2], i[3])))
    ctx.require_equal(mask.rank, 1, "the mask has rank {} instead of {} to 4")
    # Each sequence's end; then, if there are twice as many, its start. A third form adds sums that we do not need.
    length = ctx.checks.simplest(mask.size)
    fits = dims.any_of(dims.equal(length, wanted) for wanted in (batch, 2 * batch, 3 * batch + 2))
    ctx.require(fits, "the mask has {} elements, for a batch of {}", length, batch)
    has_starts = scalar.condition(dims.equal(length, 2 * batch))

    def is_token(i: Index) -> Expression:
        end, start = (scalar.cast(x, INT64) for x in (read(mask, [i[0]]), read(mask, [batch + i[0]], has_starts)))
        return scalar.all_of([precedes(i[3], end), precedes(start, i[3] + 1)])

    return is_token
