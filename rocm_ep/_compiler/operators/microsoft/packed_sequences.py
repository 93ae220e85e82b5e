"""A batch of sequences without its padding: one axis of tokens, in place of (batch, position).

`offsets`, of shape (batch, position), lists where each token lies in the padded batch, and then where the padding
does. `starts` has each sequence's first token, and then the number of tokens.
"""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.heads import attend, merged_heads, precedes
from rocm_ep._compiler.operators.matmul import matmul
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.activations import biased
from rocm_ep._compiler.operators.microsoft.attention import projected_heads, split_projection
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, stored
from rocm_ep._compiler.primitives.dtypes import FLOATS, INT32, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import last_writers, prefix
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, flatten, unflatten
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds


@operator("RemovePadding", domain=MICROSOFT, types=FLOATS)
def remove_padding(ctx: Context, x: Tensor, lengths: Tensor) -> Sequence[Tensor]:
    """Gives the tokens, their offsets, their starts, and the greatest length."""
    ctx.require_shape(x, (None, None, None), "the input")
    batch, positions, _ = x.shape
    ctx.require_shape(lengths, (batch,), "sequence_token_count")

    def length(sequence: Dim, exists: Expression = scalar.TRUE) -> Expression:
        return _checked_length(ctx, scalar.cast(read(lengths, (sequence,), exists), INT64), positions)

    starts = prefix(Reducer.SUM, (batch + 1,), 0, lambda i: length(i[0] - 1, precedes(0, i[0])))
    total = compute((), INT64, lambda index: read(starts, (batch,)))
    (count,) = ctx.run_time.read_back(total, 1, (0, bounds(batch * positions)[1]))

    def slot(index: Index) -> Expression:
        start, end = (read(starts, (index[0] + side,)) for side in (0, 1))
        token = scalar.add(start, scalar.integer(index[1]))
        padding = scalar.subtract(scalar.integer(count + flatten(index, x.shape[:2])), end)
        return scalar.where(scalar.less(token, end), token, padding)

    places = last_writers(batch * positions, x.shape[:2], slot)
    offsets = compute(x.shape[:2], INT32, lambda i: scalar.cast(read(places, (flatten(i, x.shape[:2]),)), INT32))
    longest = reduce(Reducer.MAXIMUM, (1,), (batch,), lambda index, at: length(at[0]))
    narrowed = (
        ctx.elementwise(lambda n: scalar.cast(scalar.maximum(n, 0), INT32), t, dtype=INT32) for t in (starts, longest)
    )
    return _tokens(ctx, x, offsets, count), offsets, *narrowed


@operator("RestorePadding", domain=MICROSOFT, types=FLOATS)
def restore_padding(ctx: Context, x: Tensor, offsets: Tensor) -> Tensor:
    """The padding is zeros."""
    ctx.require_shape(x, (None, None), "the input")
    _require_room(ctx, x, offsets)

    def slot(index: Index) -> Expression:
        place, valid = _place(ctx, offsets, index[0])
        return scalar.where(valid, scalar.integer(place), -1)

    tokens = last_writers(offsets.size, x.shape[:1], slot)

    def element(index: Index) -> Expression:
        token = read(tokens, (flatten(index[:2], offsets.shape),))
        return read(x, (scalar.clamped_lookup(token, x.shape[0]), index[2]), scalar.at_least(token, 0))

    return compute((*offsets.shape, x.shape[1]), x.dtype, element)


@operator("PackedAttention", domain=MICROSOFT, types=FLOATS)
def packed_attention(
    ctx: Context,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    offsets: Tensor,
    starts: Tensor,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
) -> Tensor:
    ctx.require(x.rank == weights.rank == 2, "the input has rank {}, and the weights {}", x.rank, weights.rank)
    projected = _padded(ctx, biased(ctx, matmul(ctx, x, weights), bias), offsets, starts)
    qkv = split_projection(ctx, projected, qkv_hidden_sizes, num_heads)
    return _tokens(ctx, _attended(ctx, qkv, starts, attention_bias, scale), offsets, x.shape[0])


@operator("PackedMultiHeadAttention", domain=MICROSOFT, types=FLOATS)
def packed_multi_head_attention(
    ctx: Context,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    offsets: Tensor | None = None,
    starts: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = 0.0,  # there is no padding for it to hide
    scale: float = 0.0,
) -> Tensor:
    offsets, starts = ctx.given(offsets, "token_offset"), ctx.given(starts, "cumulative_sequence_length")
    ctx.require((key is None) == (value is None), "the key and the value must come together")
    ctx.require_equal(query.rank, 2 if key else 4, "the query has rank {} instead of {}")
    for other in (key, value):
        ctx.require_shape(other, (query.shape[0], None), "the key or the value")
    padded_key, padded_value = (x and _padded(ctx, x, offsets, starts) for x in (key, value))
    qkv = projected_heads(ctx, _padded(ctx, query, offsets, starts), padded_key, padded_value, bias, num_heads)
    return _tokens(ctx, _attended(ctx, qkv, starts, attention_bias, scale), offsets, query.shape[0])


def _require_room(ctx: Context, x: Tensor, offsets: Tensor) -> None:
    ctx.require_shape(offsets, (None, None), "token_offset")
    ctx.require(dims.at_least(offsets.size, x.shape[0]), "{} tokens have only {} offsets", x.shape[0], offsets.size)


def _checked_length(ctx: Context, length: Expression, positions: Dim) -> Expression:
    fits = scalar.all_of([scalar.at_least(length, 0), scalar.at_least(scalar.integer(positions), length)])
    return scalar.where(ctx.checked(fits, "a sequence's length is out of range"), length, 0)


def _place(ctx: Context, offsets: Tensor, token: Dim) -> tuple[Dim, Expression]:
    return ctx.checked_position(
        read(offsets, unflatten(token, offsets.shape)), offsets.size, "an offset is out of range"
    )


def _tokens(ctx: Context, padded: Tensor, offsets: Tensor, count: Dim) -> Tensor:
    def element(index: Index) -> Expression:
        place, valid = _place(ctx, offsets, index[0])
        return read(padded, (*unflatten(place, offsets.shape), index[1]), valid)

    return compute((count, padded.shape[2]), padded.dtype, element)


def _span(starts: Tensor, sequence: Dim) -> tuple[Expression, Expression]:
    """A sequence's first token, and its length."""
    start, end = (scalar.cast(read(starts, (sequence + side,)), INT64) for side in (0, 1))
    return start, scalar.subtract(end, start)


def _padded(ctx: Context, x: Tensor, offsets: Tensor, starts: Tensor) -> Tensor:
    """As RestorePadding, with no scatter. It is stored, since attention reads each element many times."""
    _require_room(ctx, x, offsets)
    ctx.require_shape(starts, (offsets.shape[0] + 1,), "cumulative_sequence_length")

    def element(index: Index) -> Expression:
        start, length = _span(starts, index[0])
        is_token = precedes(index[1], _checked_length(ctx, length, offsets.shape[1]))
        token = scalar.add(start, scalar.integer(index[1]))
        exists = scalar.all_of([scalar.at_least(token, 0), precedes(token, x.shape[0])])
        valid = ctx.checked(scalar.any_of([exists, scalar.logical_not(is_token)]), "a sequence lies outside the tokens")
        return read(x, (scalar.clamped_lookup(token, x.shape[0]), *index[2:]), scalar.all_of([is_token, valid]))

    return stored(compute((*offsets.shape, *x.shape[1:]), x.dtype, element))


def _attended(ctx: Context, qkv: Sequence[Tensor], starts: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    q, k, v = qkv
    shape = (*q.shape[:3], k.shape[2])
    if bias is not None:
        ctx.require_broadcast(bias.shape, shape)
    result = attend(
        ctx,
        q,
        k,
        v,
        scale=scale or None,
        bias=None if bias is None else lambda i: ctx.read_broadcast(bias, shape, i),
        visible=lambda i: precedes(i[3], _span(starts, i[0])[1]),
    )
    return merged_heads(result.output)
