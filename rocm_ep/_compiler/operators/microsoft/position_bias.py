"""Attention biases that depend on how far a key is from its query."""

import math

import numpy as np

from rocm_ep._compiler.operators.activations import sigmoid
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.heads import precedes, split_heads
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.activations import biased
from rocm_ep._compiler.operators.microsoft.packed_sequences import restore_padding
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, from_array, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOATS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._graph.model import Array

_LONGEST_DISTANCE = 1 << 24  # the buckets are tabulated up to it


@operator("RelativePositionBias", domain=MICROSOFT, types=FLOATS)
def relative_position_bias(
    ctx: Context, table: Tensor, queries: Tensor, keys: Tensor, *, max_distance: int, is_bidirectional: int = 0
) -> Tensor:
    """T5's. The table's shape is (bucket, head), but its elements are in the order (head, bucket)."""
    ctx.require_shape(table, (None, None), "bias_table")
    buckets, heads = ctx.static(table.shape[0], "the number of buckets"), table.shape[1]
    per_side = buckets // 2 if is_bidirectional else buckets
    fits = 0 < per_side // 2 < max_distance <= _LONGEST_DISTANCE
    ctx.require(fits, "max_distance {} does not suit {} buckets", max_distance, buckets)
    by_distance, by_head = from_array(_buckets(per_side, max_distance)), reshaped(table, (heads, buckets))
    lengths = (ctx.extent(ctx.value(length, "a length"), "a length is {}") for length in (queries, keys))

    def element(index: Index) -> Expression:
        _, head, query, key = index
        distance = dims.maximum(query - key, key - query if is_bidirectional else 0)
        bucket = read(by_distance, (dims.clamp(distance, 0, max_distance),))
        if is_bidirectional:
            bucket = scalar.where(precedes(query, key), scalar.add(bucket, per_side), bucket)
        return read(by_head, (head, scalar.lookup(bucket, buckets)))

    return compute((1, heads, *lengths), table.dtype, element)


def _buckets(count: int, max_distance: int) -> Array:
    """Half are for one distance each, and the rest widen geometrically.

    Their edges fall on whole distances, so they are rounded here, as in T5, and not by a card's logarithm.
    """
    exact = count // 2
    ratios = np.arange(exact, max_distance + 1, dtype=np.float32) / np.float32(exact)
    fractions = np.log(ratios, dtype=np.float64).astype(np.float32) / np.float32(math.log(max_distance / exact))
    wide = exact + (fractions * np.float32(count - exact)).astype(np.int64)
    return np.concatenate([np.arange(exact), np.minimum(wide, count - 1)])


@operator("GatedRelativePositionBias", domain=MICROSOFT, types=FLOATS)
def gated_relative_position_bias(
    ctx: Context,
    query: Tensor,
    query_bias: Tensor,
    position_bias: Tensor,
    weight: Tensor,
    bias: Tensor,
    gain: Tensor,
    offsets: Tensor | None = None,
    *,
    num_heads: int,
) -> Tensor:
    query = biased(ctx, query, query_bias)
    q = split_heads(ctx, query if offsets is None else restore_padding(ctx, query, offsets), num_heads, "the query")
    batch, _, length, size = q.shape
    half = dims.floor_div(bias.size, 2)
    ctx.require_shape(bias, (2 * half,), "the bias")
    ctx.require_shape(weight, (size, 2 * half), "the weight")
    ctx.require_shape(position_bias, (1, num_heads, length, length), "rel_pos")
    ctx.require_shape(gain, (1, num_heads, 1, 1), "eco_a")
    # A gate sums half of the linear layer's outputs, so its weights can be summed first.
    weights = reduce(Reducer.SUM, (2, size), (half,), lambda i, at: read(weight, (i[1], i[0] * half + at[0])))
    shifts = reduce(Reducer.SUM, (2,), (half,), lambda i, at: read(bias, (i[0] * half + at[0],)))
    sums = reduce(
        Reducer.SUM,
        (2, batch, num_heads, length),
        (size,),
        lambda i, at: scalar.multiply(read(q, (*i[1:], *at)), read(weights, (i[0], *at))),
    )

    def element(index: Index) -> Expression:
        update, reset = (sigmoid(scalar.add(read(sums, (gate, *index[:3])), read(shifts, (gate,)))) for gate in (0, 1))
        swing = scalar.subtract(scalar.multiply(reset, read(gain, (0, index[1], 0, 0))), 1)
        return scalar.multiply(scalar.add(scalar.multiply(update, swing), 2), read(position_bias, (0, *index[1:])))

    return compute((batch, num_heads, length, length), query.dtype, element)
