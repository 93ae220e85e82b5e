"""Rotary position embedding."""

from collections.abc import Callable

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.heads import merged_heads, precedes, split_heads
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOATS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim

# Given a batch and a position in it, the row of the tables that holds its angles, and the mask for loads of that row.
Rows = Callable[[Dim, Dim], tuple[Index, Expression]]


def rotated(ctx: Context, x: Tensor, cos: Tensor, sin: Tensor, rows: Rows, width: Dim, *, interleaved: int) -> Tensor:
    """Turns the first `width` features of each head, in pairs."""
    half = dims.floor_div(width, 2)
    fits = dims.all_of([dims.equal(2 * half, width), dims.at_least(width, 0), dims.at_least(x.shape[3], width)])
    ctx.require(fits, "{} of a head's {} features cannot be turned in pairs", width, x.shape[3])
    ctx.require_shape(sin, cos.shape, "sin_cache")
    ctx.require(dims.at_least(cos.shape[-1], half), "cos_cache has {} angles, for {} pairs", cos.shape[-1], half)

    def element(i: Index) -> Expression:
        turned = scalar.TRUE if ctx.checks.same(width, x.shape[3]) else precedes(i[3], width)
        if interleaved:
            pair, side = dims.floor_div(i[3], 2), dims.mod(i[3], 2)
            partner = 2 * pair + 1 - side
        else:
            pair, side = dims.mod(i[3], half), dims.floor_div(i[3], half)
            partner = pair + (1 - side) * half
        row, valid = rows(i[0], i[2])
        cosine, sine = (read(table, (*row, pair), scalar.all_of([valid, turned])) for table in (cos, sin))
        own, other = read(x, i), scalar.multiply(read(x, (*i[:3], partner), turned), sine)
        straight = scalar.multiply(own, cosine)
        is_first = scalar.condition(dims.equal(side, 0))
        value = scalar.where(is_first, scalar.subtract(straight, other), scalar.add(straight, other))
        return scalar.where(turned, value, own)

    return compute(x.shape, x.dtype, element)


def rows_at(ctx: Context, cos: Tensor, position: Callable[[Dim, Dim], Expression]) -> Rows:
    """For tables with a row for each position."""
    ctx.require_equal(cos.rank, 2, "cos_cache has rank {} instead of {}")

    def rows(batch: Dim, token: Dim) -> tuple[Index, Expression]:
        row, valid = ctx.checked_position(position(batch, token), cos.shape[0], "a position is outside cos_cache")
        return (row,), valid

    return rows


@operator("RotaryEmbedding", since=23, types=FLOATS)
def rotary_embedding(
    ctx: Context,
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = x if x.rank == 4 else split_heads(ctx, x, num_heads, "the input")
    tokens, width = (heads.shape[0], heads.shape[2]), rotary_embedding_dim or heads.shape[3]

    def own_row(*token: Dim) -> tuple[Index, Expression]:
        return ctx.broadcast_index(cos.shape[:2], tokens, token), scalar.TRUE

    rows: Rows = own_row
    if positions is None:
        ctx.require_equal(cos.rank, 3, "with no position_ids, cos_cache has rank {} instead of {}")
        ctx.require_broadcast(cos.shape[:2], tokens)
    else:
        ctx.require_broadcast(positions.shape, tokens)
        rows = rows_at(ctx, cos, lambda *token: ctx.read_broadcast(positions, tokens, token))
    ctx.require(dims.equal(2 * cos.shape[-1], width), "cos_cache has {} angles, for {} features", cos.shape[-1], width)
    y = rotated(ctx, heads, cos, sin, rows, width, interleaved=interleaved)
    return y if x.rank == 4 else merged_heads(y)
