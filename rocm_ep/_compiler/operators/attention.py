"""ONNX's Attention."""

import math
from collections.abc import Sequence

from onnx import TensorProto

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.heads import PerScore, appended, attend, merged_heads, precedes, split_heads
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, row_major
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOATS, INT32
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.regions import LARGEST_SIZE
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Reduction, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, Shape, extents, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import Variable


@operator("Attention", since=23, types=FLOATS, declines=only("qk_matmul_output_mode", 0, 1, 2, 3))
def attention(
    ctx: Context,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
) -> Sequence[Tensor]:
    ctx.require(q.rank == k.rank == v.rank and q.rank in (3, 4), "Q, K and V must all have rank 3, or all rank 4")
    ctx.require((past_key is None) == (past_value is None), "past_key and past_value must come together")
    ctx.require(lengths is None or past_key is None, "nonpad_kv_seqlen cannot come with past_key")
    ctx.require(min(left_window_size, right_window_size) >= -1, "a window's size is below -1")
    is_merged = q.rank == 3
    if is_merged:
        q = split_heads(ctx, q, q_num_heads, "Q")
        k, v = split_heads(ctx, k, kv_num_heads, "K"), split_heads(ctx, v, kv_num_heads, "V")
    k, v = appended(ctx, past_key, k, "past_key"), appended(ctx, past_value, v, "past_value")
    shape = (*q.shape[:3], k.shape[2])
    if lengths is not None:
        ctx.require_shape(lengths, shape[:1], "nonpad_kv_seqlen")
    bias, unmasked = (None, None) if mask is None else _mask(ctx, mask, shape)
    ahead = 0 if is_causal else right_window_size

    def keys_before(i: Index) -> Expression:
        """The first query's position among the keys."""
        if lengths is None:
            return scalar.integer(0 if past_key is None else past_key.shape[2])
        return scalar.subtract(read(lengths, i[:1]), scalar.integer(shape[2]))

    def visible(i: Index) -> Expression:
        conditions, offset = [] if unmasked is None else [unmasked(i)], keys_before(i)
        if lengths is not None:
            conditions.append(precedes(i[3], read(lengths, i[:1])))
        if 0 <= ahead < LARGEST_SIZE:
            conditions.append(precedes(i[3] - i[2] - ahead - 1, offset))
        if 0 <= left_window_size < LARGEST_SIZE:
            conditions.append(precedes(offset, i[3] - i[2] + left_window_size + 1))
        return scalar.all_of(conditions)

    def sees_a_key(i: Index) -> Expression:
        """With no mask the visible keys are a range, so it is enough to try the first that the window allows."""
        first = scalar.integer(0)
        if 0 <= left_window_size < LARGEST_SIZE:
            first = scalar.add(keys_before(i), scalar.integer(i[2] - left_window_size))
        return scalar.all_of([precedes(0, shape[3]), visible((*i[:3], scalar.clamped_lookup(first, shape[3])))])

    def counts(i: Index) -> Expression:
        if bias is None or bias(i).dtype not in FLOATS:
            return visible(i)
        return scalar.all_of([visible(i), scalar.logical_not(scalar.equal(bias(i), -math.inf))])

    # Found first, so that attention's own kernel can write the zeros.
    sees = None
    if mask is not None:
        sees = _any_key(shape, counts)
    elif lengths is not None or left_window_size >= 0:
        sees = compute((shape[0], 1, shape[2], 1), BOOL, sees_a_key)
    double = softmax_precision == TensorProto.DOUBLE  # the softmax is never done in less than float32
    result = attend(ctx, q, k, v, scale=scale, softcap=softcap, bias=bias, visible=visible, double_softmax=double)
    y, weights = result.output, result.weights
    if sees is not None:
        y, weights = (ctx.elementwise(lambda value, kept: scalar.where(kept, value, 0), x, sees) for x in (y, weights))
    stage = (result.scaled, result.capped, result.masked, weights)[qk_matmul_output_mode]
    return merged_heads(y) if is_merged else y, k, v, stage


def _mask(ctx: Context, mask: Tensor, shape: Shape) -> tuple[PerScore | None, PerScore]:
    """The bias, if it is one, and the keys that it leaves visible. Its last axis is padded rather than broadcast."""
    ctx.require(mask.rank > 0, "attn_mask is a scalar")
    ctx.require_broadcast(mask.shape[:-1], shape[:-1])
    length = mask.shape[-1]
    ctx.require(dims.at_least(shape[3], length), "attn_mask covers {} keys, and there are {}", length, shape[3])

    def covered(i: Index) -> Expression:
        return scalar.TRUE if ctx.checks.same(length, shape[3]) else precedes(i[3], length)

    def element(i: Index) -> Expression:
        return read(mask, (*ctx.broadcast_index(mask.shape[:-1], shape[:-1], i[:-1]), i[3]), covered(i))

    return (None, element) if mask.dtype == BOOL else (element, covered)


def _any_key(shape: Shape, counts: PerScore) -> Tensor:
    """Whether each query attends to any key. The mask decides this, so that NaN among the scores still shows."""
    loop = new_variables(shape)
    term = scalar.cast(counts(index_of(loop)), INT32)
    rows = tuple(variable if variable in term.variables else Variable(1) for variable in loop[:3])
    # Rows are short enough for one stage, which `reduce` cannot tell where their length is free.
    found = Tensor(extents(rows), INT32, Reduction(rows, Reducer.MAXIMUM, loop[3:], term), row_major(3))
    return compute((*found.shape, 1), BOOL, lambda i: scalar.less(0, read(found, i[:3])))
