"""Rotary position embedding, as it was before ONNX took it over."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.heads import merged_heads, split_heads
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.rotary import rotated, rows_at
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dtypes import FLOATS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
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
    ctx.require(x.rank in (3, 4) and cos.rank == 2, "the input has rank {}, and cos_cache {}", x.rank, cos.rank)
    ctx.require(num_heads > 0 or rotary_embedding_dim == 0, "rotary_embedding_dim needs num_heads")
    count = num_heads if rotary_embedding_dim else dims.floor_div(x.shape[-1], 2 * cos.shape[1])
    heads = x if x.rank == 4 else split_heads(ctx, x, count, "the input")
    tokens = (heads.shape[0], heads.shape[2])

    def position(batch: Dim, token: Dim) -> Expression:
        if positions.rank < 2:
            return scalar.add(read(ctx.scalar(positions, "the first position"), ()), scalar.integer(token))
        ctx.require_broadcast(positions.shape, tokens)
        return ctx.read_broadcast(positions, tokens, (batch, token))

    width = rotary_embedding_dim or heads.shape[3]
    y = rotated(ctx, heads, cos, sin, rows_at(ctx, cos, position), width, interleaved=interleaved)
    return y if x.rank == 4 else merged_heads(y)
