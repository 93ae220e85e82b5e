"""Attention as decoders have it: grouped heads, rotary embedding, and a cache with a length for each sequence."""

from collections.abc import Callable, Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.heads import PerScore, attend, merged_heads, precedes, split_heads
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.key_value_cache import Codec, NewTokens, after_eviction, extended
from rocm_ep._compiler.operators.normalization import rms_normalization
from rocm_ep._compiler.operators.rotary import rotated, rows_at
from rocm_ep._compiler.operators.slicing import narrowed
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOATS, STORABLE
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.regions import LARGEST_SIZE
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, Shape
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.model import Node

_GRANULARITIES = ("NONE", "PER_TENSOR", "PER_CHANNEL")
_LIMITS = (only("k_quant_type", *_GRANULARITIES), only("v_quant_type", *_GRANULARITIES), only("qk_output", 0, 1, 2))


def _declines(node: Node) -> str | None:
    if node.attributes.get("sliding_window_cache") and node.attributes.get("qk_output"):
        return "qk_output is not supported with sliding_window_cache"
    return next(filter(None, (limit(node) for limit in _LIMITS)), None)


@operator("GroupQueryAttention", domain=MICROSOFT, types=FLOATS, other_types=STORABLE, declines=_declines)
def group_query_attention(
    ctx: Context,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    last_positions: Tensor | None = None,
    total_length: Tensor | None = None,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_gain: Tensor | None = None,
    k_gain: Tensor | None = None,
    counts: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float = 0.0,
    k_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float = 0.0,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> Sequence[Tensor | None]:
    ctx.require((past_key is None) == (past_value is None), "past_key and past_value must come together")
    ctx.require_shape(past_key, [None] * 4, "past_key")
    q, k, v = _heads(ctx, query, key, value, num_heads, kv_num_heads)
    batch, _, queries, _ = q.shape
    window = local_window_size if sliding_window_cache else None
    step = _step(ctx, q, last_positions, total_length, counts, window, 0 if past_key is None else past_key.shape[2])
    if q_gain is not None:
        q = rms_normalization(ctx, q, q_gain, epsilon=q_norm_epsilon or qk_norm_epsilon)
    if k_gain is not None:
        k = rms_normalization(ctx, k, k_gain, epsilon=k_norm_epsilon or qk_norm_epsilon)
    if do_rotary:
        cos, sin = ctx.given(cos, "cos_cache"), ctx.given(sin, "sin_cache")
        rows = rows_at(ctx, cos, _positions(ctx, step, positions, (batch, queries)))
        q, k = (rotated(ctx, x, cos, sin, rows, 2 * cos.shape[1], interleaved=rotary_interleaved) for x in (q, k))

    def cached(past: Tensor | None, new: Tensor, granularity: str, unit: Tensor | None, name: str) -> Sequence[Tensor]:
        """What the queries attend to, and the cache for the next step."""
        if granularity == "NONE":
            ctx.require(past is None or past.dtype == new.dtype, f"the type of {name} is not the query's")
            cache = real = extended(ctx, past, new, step, name)
        else:
            codec = Codec(
                ctx, new, ctx.given(unit, f"the scale of {name}"), ctx.given(past, name).dtype, kv_cache_bit_width
            )
            cache = extended(ctx, past, codec.encode(new), step, name)
            real = codec.decode(cache)
        # The kernels stop at each sequence's end. With no length among their sizes, every token has the same launches.
        rows = step.room if bias is None and not qk_output else step.rows
        return narrowed(real, 2, 0, rows), after_eviction(cache, step)

    new_keys = k.shape[2]
    k, present_key = cached(past_key, k, k_quant_type, k_scale, "past_key")
    v, present_value = cached(past_value, v, v_quant_type, v_scale, "past_value")

    def is_filled(sequence: Dim, row: Dim) -> Expression:
        return precedes(row, scalar.add(*step.kept_and_added(sequence, new_keys)))

    def visible(i: Index) -> Expression:
        if not causal:
            return precedes(i[3], step.row(step.end(i[0]), i[0]))
        start = step.row(step.start(i[0]), i[0])
        is_recent = scalar.TRUE if local_window_size <= 0 else precedes(start, i[3] - i[2] + local_window_size)
        exists = scalar.TRUE if counts is None else is_filled(i[0], i[3])
        return scalar.all_of([precedes(i[3] - i[2] - 1, start), is_recent, exists])

    ctx.require_shape(sinks, [num_heads], "head_sink")

    def sink(head: Dim) -> Expression:
        return scalar.constant(0, q.dtype) if sinks is None else read(sinks, [head])

    result = attend(
        ctx,
        q,
        k,
        v,
        scale=scale or None,
        softcap=softcap,
        bias=None if bias is None else _bias(ctx, bias, (batch, num_heads, queries), step),
        visible=visible,
        is_filled=is_filled,
        sink=sink if sinks is not None or smooth_softmax == 1 else None,
    )
    scores = compute(result.masked.shape, q.dtype, lambda i: scalar.where(visible(i), read(result.masked, i), 0))
    return merged_heads(result.output), present_key, present_value, (None, scores, result.weights)[qk_output]


def _step(
    ctx: Context,
    q: Tensor,
    last_positions: Tensor | None,
    total_length: Tensor | None,
    counts: Tensor | None,
    window: int | None,
    capacity: Dim,
) -> NewTokens:
    batch, _, queries, _ = q.shape
    last_positions = ctx.given(last_positions, "seqlens_k")
    ctx.require_equal(last_positions.size, batch, "seqlens_k has {} elements, for a batch of {}")
    ctx.require_shape(counts, [batch], "query_seqlens")
    (length,) = ctx.values(ctx.scalar(ctx.given(total_length, "total_sequence_length"), "total_sequence_length"))
    least = queries if window is None or counts is None else 0
    ctx.require(dims.at_least(length, least), "total_sequence_length is {}, with {} new tokens", length, queries)
    if window is not None:
        fits = dims.at_least(capacity, window) if window > 0 else 0
        ctx.require(fits, "a cache of {} rows cannot slide a window of {}", capacity, window)
    return NewTokens(
        reshaped(last_positions, [batch]), counts, queries, dims.clamp(length, 0, LARGEST_SIZE), window, capacity
    )


def _heads(
    ctx: Context, query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, shared: int
) -> list[Tensor]:
    ctx.require(min(heads, shared) > 0, "num_heads is {}, and kv_num_heads {}", heads, shared)
    ctx.require((key is None) == (value is None), "key and value must come together")
    if key is None or value is None:
        packed = split_heads(ctx, query, heads + 2 * shared, "the packed query")
        return [narrowed(packed, 1, *span) for span in ((0, heads), (heads, shared), (heads + shared, shared))]
    q = split_heads(ctx, query, heads, "the query")
    k, v = split_heads(ctx, key, shared, "the key"), split_heads(ctx, value, shared, "the value")
    ctx.require_shape(k, (q.shape[0], shared, None, q.shape[3]), "the key's heads")
    ctx.require_shape(v, k.shape, "the value's heads")
    # A layer that shares another's cache brings no keys of its own.
    fits = dims.any_of([dims.equal(k.shape[2], q.shape[2]), dims.equal(k.shape[2], 0)])
    ctx.require(fits, "it has {} new keys for {} queries", k.shape[2], q.shape[2])
    return [q, k, v]


def _positions(ctx: Context, step: NewTokens, given: Tensor | None, tokens: Shape) -> Callable[[Dim, Dim], Expression]:
    if given is None:
        return lambda batch, token: scalar.add(step.start(batch), scalar.integer(token))
    if given.rank == 2 and not ctx.checks.same(given.shape[1], tokens[1]):  # it may have columns to spare
        given = narrowed(given, 1, 0, dims.minimum(given.shape[1], tokens[1]))
    ctx.require_broadcast(given.shape, tokens)

    def position(batch: Dim, token: Dim) -> Expression:
        counted = scalar.add(read(given, [0] * given.rank), scalar.integer(token))
        return scalar.where(step.is_prompt, counted, ctx.read_broadcast(given, tokens, (batch, token)))

    return position


def _bias(ctx: Context, bias: Tensor, rows: Shape, step: NewTokens) -> PerScore:
    """Its last axis counts positions, whichever rows of the cache hold them."""
    ctx.require_equal(bias.rank, 4, "attention_bias has rank {} instead of {}")
    ctx.require_broadcast(bias.shape[:3], rows)
    covered = bias.shape[3]
    ctx.require(dims.at_least(covered, step.length), "attention_bias covers {} keys of {}", covered, step.length)

    def element(i: Index) -> Expression:
        position = i[3]
        if step.window is not None:
            position = scalar.clamped_lookup(scalar.add(step.evicted(step.start(i[0])), scalar.integer(i[3])), covered)
        return read(bias, (*ctx.broadcast_index(bias.shape[:3], rows, i[:3]), position))

    return element
