"""Attention as decoders have it: grouped heads, rotary embedding, and a cache with a length for each sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rocm_ep._graph.model import Node
from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import only, operator
from rocm_ep._operators.heads import PerScore, attend, merged_heads, precedes, split_heads
from rocm_ep._operators.microsoft import MICROSOFT
from rocm_ep._operators.normalization import rms_normalization
from rocm_ep._operators.rotary import rotated, rows_at
from rocm_ep._operators.slicing import narrowed
from rocm_ep._operators.values import LARGEST_SIZE
from rocm_ep._primitives import scalar
from rocm_ep._primitives.build import compute, reshaped
from rocm_ep._primitives.dtypes import FLOATS, INT64
from rocm_ep._primitives.expression import Expression
from rocm_ep._primitives.rewrite import read
from rocm_ep._primitives.tensor import Tensor
from rocm_ep._symbolic import operations as dims
from rocm_ep._symbolic.indexing import Index, Shape
from rocm_ep._symbolic.polynomial import Dim

_LIMITS = (
    only("k_quant_type", "NONE"),
    only("v_quant_type", "NONE"),
    only("sliding_window_cache", 0),
    only("qk_output", 0, 1, 2),
)


def _declines(node: Node) -> str | None:
    return next(filter(None, (limit(node) for limit in _LIMITS)), None)


@dataclass(frozen=True)
class _Step:
    """Where each sequence's new tokens lie among all of its tokens."""

    last_positions: Tensor
    counts: Tensor | None  # of new tokens, where the queries are padded
    queries: Dim
    is_prompt: Expression  # a batch of prompts starts at 0, and is padded at the end

    def end(self, batch: Dim) -> Expression:
        return scalar.add(scalar.cast(read(self.last_positions, [batch]), INT64), 1)

    def added(self, batch: Dim) -> Expression:
        return scalar.integer(self.queries) if self.counts is None else scalar.cast(read(self.counts, [batch]), INT64)

    def start(self, batch: Dim) -> Expression:
        return scalar.where(self.is_prompt, 0, scalar.subtract(self.end(batch), self.added(batch)))


@operator("GroupQueryAttention", domain=MICROSOFT, types=FLOATS, declines=_declines)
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
    last_positions, total_length = (
        ctx.given(last_positions, "seqlens_k"),
        ctx.given(total_length, "total_sequence_length"),
    )
    q, k, v = _heads(ctx, query, key, value, num_heads, kv_num_heads)
    batch, _, queries, _ = q.shape
    (length,) = ctx.values(ctx.scalar(total_length, "total_sequence_length"))
    ctx.require(dims.at_least(length, queries), "total_sequence_length is {}, with {} new tokens", length, queries)
    ctx.require(dims.at_least(LARGEST_SIZE, length), "total_sequence_length is {}", length)
    length = dims.clamp(length, 0, LARGEST_SIZE)
    ctx.require_equal(last_positions.size, batch, "seqlens_k has {} elements, for a batch of {}")
    if counts is not None:
        ctx.require_shape(counts, [batch], "query_seqlens")
    is_prompt = scalar.condition(dims.equal(length, queries) if counts is None else 0)
    step = _Step(reshaped(last_positions, [batch]), counts, queries, is_prompt)

    if q_gain is not None:
        q = rms_normalization(ctx, q, q_gain, epsilon=q_norm_epsilon or qk_norm_epsilon)
    if k_gain is not None:
        k = rms_normalization(ctx, k, k_gain, epsilon=k_norm_epsilon or qk_norm_epsilon)
    if do_rotary:
        cos, sin = ctx.given(cos, "cos_cache"), ctx.given(sin, "sin_cache")
        rows = rows_at(ctx, cos, _positions(ctx, step, positions, (batch, queries)))
        q, k = (rotated(ctx, x, cos, sin, rows, 2 * cos.shape[1], interleaved=rotary_interleaved) for x in (q, k))
    k, v = _cached(ctx, past_key, k, step, length, "past_key"), _cached(ctx, past_value, v, step, length, "past_value")

    def visible(i: Index) -> Expression:
        if not causal:
            return precedes(i[3], step.end(i[0]))
        start = step.start(i[0])
        is_recent = scalar.TRUE if local_window_size <= 0 else precedes(start, i[3] - i[2] + local_window_size)
        return scalar.all_of([precedes(i[3] - i[2] - 1, start), is_recent])

    if sinks is not None:
        ctx.require_shape(sinks, [num_heads], "head_sink")

    def sink(head: Dim) -> Expression:
        return scalar.constant(0, q.dtype) if sinks is None else read(sinks, [head])

    # A cache may be far longer than its contents.
    result = attend(
        ctx,
        q,
        *(narrowed(x, 2, 0, length) for x in (k, v)),
        scale=scale or None,
        softcap=softcap,
        bias=None if bias is None else _bias(ctx, bias, (batch, num_heads, queries), length),
        visible=visible,
        sink=sink if sinks is not None or smooth_softmax == 1 else None,
    )
    scores = compute(result.masked.shape, q.dtype, lambda i: scalar.where(visible(i), read(result.masked, i), 0))
    return merged_heads(result.output), k, v, (None, scores, result.weights)[qk_output]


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


def _positions(ctx: Context, step: _Step, given: Tensor | None, tokens: Shape) -> Callable[[Dim, Dim], Expression]:
    if given is None:
        return lambda batch, token: scalar.add(step.start(batch), scalar.integer(token))
    ctx.require_broadcast(given.shape, tokens)

    def position(batch: Dim, token: Dim) -> Expression:
        counted = scalar.add(read(given, [0] * given.rank), scalar.integer(token))
        return scalar.where(step.is_prompt, counted, ctx.read_broadcast(given, tokens, (batch, token)))

    return position


def _cached(ctx: Context, past: Tensor | None, new: Tensor, step: _Step, length: Dim, what: str) -> Tensor:
    """Each sequence's old entries, then its new ones, then zeros. It is at least as long as `past`."""
    batch, heads, fresh, size = new.shape
    if past is not None:
        ctx.require_shape(past, (batch, heads, None, size), what)
    capacity = 0 if past is None else past.shape[2]

    def element(i: Index) -> Expression:
        is_shared = scalar.condition(dims.equal(fresh, 0))
        kept = scalar.where(is_shared, step.end(i[0]), step.start(i[0]))
        added = scalar.where(is_shared, 0, step.added(i[0]))
        limits = ((kept, capacity), (added, fresh), (step.end(i[0]), length))
        fits = scalar.all_of(scalar.all_of([precedes(-1, n), precedes(n, most + 1)]) for n, most in limits)
        valid = ctx.checked(fits, "seqlens_k does not fit the cache, the new tokens and total_sequence_length")
        offset = scalar.subtract(scalar.integer(i[2]), kept)
        is_old = precedes(i[2], kept)
        is_new = scalar.all_of([valid, scalar.logical_not(is_old), precedes(offset, added)])
        value = read(new, (*i[:2], scalar.clamped_lookup(offset, fresh), i[3]), is_new)
        return value if past is None else scalar.where(is_old, read(past, i, scalar.all_of([valid, is_old])), value)

    return compute((batch, heads, dims.maximum(length, capacity), size), new.dtype, element)


def _bias(ctx: Context, bias: Tensor, rows: Shape, length: Dim) -> PerScore:
    ctx.require_equal(bias.rank, 4, "attention_bias has rank {} instead of {}")
    ctx.require_broadcast(bias.shape[:3], rows)
    ctx.require(dims.at_least(bias.shape[3], length), "attention_bias covers {} keys of {}", bias.shape[3], length)
    return lambda i: read(bias, (*ctx.broadcast_index(bias.shape[:3], rows, i[:3]), i[3]))
