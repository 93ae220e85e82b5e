"""Rotary position embedding as it was before ONNX took it over, and with a position for time, height and width."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.heads import merged_heads, split_heads
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.rotary import rotated, rows_at
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOATS, compute_type
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim


@operator("RotaryEmbedding", domain=MICROSOFT, types=FLOATS)
def rotary_embedding(
    ctx: Context,
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,  # only lifts a limit on the sequence's length, which we do not have
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,  # ONNX Runtime's kernels ignore it
) -> Tensor:
    heads = _heads_of(ctx, x, cos, num_heads, rotary_embedding_dim)
    tokens = (heads.shape[0], heads.shape[2])

    def position(batch: Dim, token: Dim) -> Expression:
        if positions.rank < 2:
            return scalar.add(read(ctx.scalar(positions, "the first position"), ()), scalar.integer(token))
        ctx.require_broadcast(positions.shape, tokens)
        return ctx.read_broadcast(positions, tokens, (batch, token))

    width = rotary_embedding_dim or heads.shape[3]
    y = rotated(ctx, heads, cos, sin, rows_at(ctx, cos, position), width, interleaved=interleaved)
    return y if x.rank == 4 else merged_heads(y)


@operator("MRotaryEmbedding", domain=MICROSOFT, types=FLOATS)
def multimodal_rotary_embedding(
    ctx: Context,
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    mrope_section: Sequence[int],
    mrope_layout: int = 0,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    heads = _heads_of(ctx, x, cos, num_heads, rotary_embedding_dim)
    tokens, width, pairs = (heads.shape[0], heads.shape[2]), rotary_embedding_dim or heads.shape[3], sum(mrope_section)
    ctx.require(len(mrope_section) == 3 and min(mrope_section) >= 0, "mrope_section must be three sizes")
    ctx.require(mrope_layout in (0, 1), "mrope_layout is {}", mrope_layout)
    ctx.require_equal(2 * pairs, width, "mrope_section covers {} features of {}")
    ctx.require(dims.at_least(cos.shape[1], pairs), "cos_cache has {} angles, for {} pairs", cos.shape[1], pairs)
    ctx.require_shape(positions, (3, *tokens), "position_ids")
    ctx.require_shape(sin, cos.shape, "sin_cache")

    def stream(pair: Dim) -> Dim:
        """Which of the three positions turns it."""
        if mrope_layout == 0:
            return dims.at_least(pair, mrope_section[0]) + dims.at_least(pair, sum(mrope_section[:2]))
        turn, lap = dims.mod(pair, 3), dims.floor_div(pair, 3)
        return turn * dims.less(lap, dims.select(dims.equal(turn, 1), mrope_section[1], mrope_section[2]))

    def for_each_token(table: Tensor) -> Tensor:
        def element(i: Index) -> Expression:
            position = read(positions, (stream(i[2]), *i[:2]))
            row, valid = ctx.checked_position(position, table.shape[0], "a position is outside cos_cache")
            return scalar.multiply(read(table, (row, i[2]), valid), scale)

        return compute((*tokens, pairs), compute_type(table.dtype), element)

    cos, sin = map(for_each_token, (cos, sin))
    y = rotated(ctx, heads, cos, sin, lambda *token: (token, scalar.TRUE), width, interleaved=interleaved)
    return y if x.rank == 4 else merged_heads(y)


def _heads_of(ctx: Context, x: Tensor, cos: Tensor, num_heads: int, turned: int) -> Tensor:
    ctx.require(x.rank in (3, 4) and cos.rank == 2, "the input has rank {}, and cos_cache {}", x.rank, cos.rank)
    ctx.require(num_heads > 0 or turned == 0, "rotary_embedding_dim needs num_heads")
    count = num_heads if turned else dims.floor_div(x.shape[-1], 2 * cos.shape[1])
    return x if x.rank == 4 else split_heads(ctx, x, count, "the input")
