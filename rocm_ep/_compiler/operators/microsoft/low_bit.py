"""Weights of a few bits each, quantised in blocks. They stay packed in memory."""

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.matmul import matmul
from rocm_ep._compiler.operators.microsoft import MICROSOFT
from rocm_ep._compiler.operators.microsoft.activations import biased
from rocm_ep._compiler.operators.packed import bit_field, decoded_on_read, dequantized
from rocm_ep._compiler.operators.quantization import from_code
from rocm_ep._compiler.operators.slicing import narrowed
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, from_array, reshaped
from rocm_ep._compiler.primitives.dtypes import FLOATS, INT32, INT64, STORABLE, UINT8
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, Shape, flatten, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.model import Node

_known_bits = only("bits", 4, 2, 8)
_INT8_ACCURACY = 4  # the levels below it allow less precision than we use
# What the codes of bitsandbytes stand for, by quant_type: 4-bit floats, and the quantiles of a normal distribution.
_FP4_MAGNITUDES = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
_NF4_BELOW_ZERO = (-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036)
_NF4_ABOVE_ZERO = (0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1)
_BNB4_LEVELS = ((*_FP4_MAGNITUDES, *-_FP4_MAGNITUDES), (*_NF4_BELOW_ZERO, 0, *_NF4_ABOVE_ZERO))


def _known_layout(node: Node) -> str | None:
    return _known_bits(node) or only("weight_prepacked", 0)(node)


def packed_code(packed: Tensor, index: Index, bits: int, mask: Expression = scalar.TRUE) -> Expression:
    """From bytes that hold several along the last axis, the first in the lowest bits."""
    byte, place = dims.floor_div(index[-1], 8 // bits), dims.mod(index[-1], 8 // bits)
    return bit_field(read(packed, (*index[:-1], byte), mask), place * bits, bits)


def _table(ctx: Context, x: Tensor, shape: Shape, what: str, is_used: Dim) -> Tensor:
    """Quantisers have written these with several ranks. One that is not used may have any size."""
    size, problem = shape[0] * shape[1], what + " has {} elements instead of {}"
    if is_used == 1:
        ctx.require_equal(x.size, size, problem)
        return reshaped(x, shape)
    ctx.require(dims.any_of([1 - is_used, dims.equal(x.size, size)]), problem, x.size, size)
    flat = reshaped(x, (x.size,))
    return compute(shape, x.dtype, lambda index: read(flat, (flatten(index, shape),), scalar.condition(is_used)))


@operator("MatMulNBits", domain=MICROSOFT, types=FLOATS, declines=_known_layout)
def matmul_n_bits(
    ctx: Context,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    blocks_of_rows: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Tensor:
    ctx.require(min(K, N) >= 0 and block_size > 0 and block_size % 8 == 0, "K, N or block_size is out of range")
    ctx.require(a.rank > 0, "the input is a scalar")
    # Empty weights stand for a projection that is left out, such as an adapter's until one is given.
    is_used = dims.less(0, b.size)
    if is_used == 0:
        return biased(ctx, compute((*a.shape[:-1], N), a.dtype, lambda index: scalar.constant(0, a.dtype)), bias)
    blocks = -(-K // block_size)
    b = _table(ctx, b, (N, blocks * (block_size * bits // 8)), "B", is_used)
    scales, depth = _table(ctx, scales, (N, blocks), "scales", is_used), K * is_used
    if zero_points is not None:
        length = dims.ceil_div(blocks * bits, 8) if zero_points.dtype == UINT8 else blocks
        zero_points = _table(ctx, zero_points, (N, length), "zero_points", is_used)
    if blocks_of_rows is not None:
        ctx.require(blocks_of_rows.rank == 1, "g_idx is not a vector")
        named = blocks_of_rows.size
        ctx.require(dims.at_least(named, depth), "g_idx has {} elements, and K is {}", named, K)

    def weight(index: Index) -> Expression:
        row, column = index
        block, valid = dims.floor_div(row, block_size), scalar.TRUE
        if blocks_of_rows is not None:
            block, valid = ctx.checked_position(read(blocks_of_rows, [row]), blocks, "g_idx names no block")
        if zero_points is None:
            zero = scalar.constant(1 << (bits - 1), INT32)
        elif zero_points.dtype == UINT8:
            zero = packed_code(zero_points, (column, block), bits, valid)
        else:
            zero = read(zero_points, (column, block), valid)
        value = dequantized(packed_code(b, (column, row), bits), read(scales, (column, block), valid), zero, bits)
        return scalar.call(functions.BY_BYTES, value) if accuracy_level == _INT8_ACCURACY else value

    if is_used != 1:
        ctx.require_equal(a.shape[-1], K, "the input has {} features, and K is {}")
        a = narrowed(a, a.rank - 1, 0, depth)
    return biased(ctx, matmul(ctx, a, decoded_on_read((depth, N), a.dtype, weight)), bias)


@operator("MatMulBnb4", domain=MICROSOFT, types=FLOATS, declines=only("quant_type", 0, 1))
def matmul_bnb4(
    ctx: Context,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    training_mode: int = 0,  # only affects gradients
    transB: int = 1,
) -> Tensor:
    """The blocks run through the whole (N, K) matrix, across its rows. A byte's first code is in its high bits."""
    ctx.require(min(K, N) >= 0 and block_size > 0, "K, N or block_size is out of range")
    for x, needed, what in ((b, -(-K * N // 2), "B"), (scales, -(-K * N // block_size), "absmax")):
        ctx.require(dims.at_least(x.size, needed), what + " has {} elements instead of {}", x.size, needed)
    b, scales = reshaped(b, (b.size,)), reshaped(scales, (scales.size,))
    levels = from_array(np.array(_BNB4_LEVELS[quant_type], np.float32))

    def weight(index: Index) -> Expression:
        place = flatten(index[::-1] if transB else index, (N, K))
        code = bit_field(read(b, (dims.floor_div(place, 2),)), 4 - 4 * dims.mod(place, 2), 4)
        level = read(levels, (scalar.lookup(scalar.cast(code, INT64), levels.size),))
        return scalar.multiply(level, read(scales, (dims.floor_div(place, block_size),)))

    return matmul(ctx, a, decoded_on_read((K, N) if transB else (N, K), a.dtype, weight))


@operator("GatherBlockQuantized", domain=MICROSOFT, types=STORABLE, declines=_known_bits)
def gather_block_quantized(
    ctx: Context,
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """An index out of range gives zeros."""
    axis, blocked = ctx.axis(gather_axis, data.rank), ctx.axis(quantize_axis, data.rank)
    ctx.require(block_size >= 0, "block_size is {}", block_size)
    per_byte = 8 // bits if data.dtype == UINT8 else 1
    shape = (*data.shape[:-1], data.shape[-1] * per_byte)
    block = block_size or shape[blocked]
    blocks = replaced(shape, blocked, dims.ceil_div(shape[blocked], block))
    ctx.require_broadcast(scales.shape, blocks)
    if zero_points is not None:
        ctx.require_shape(zero_points, (*blocks[:-1], dims.ceil_div(blocks[-1], per_byte)), "zero_points")

    def element(index: Index) -> Expression:
        wanted, size = scalar.cast(read(indices, index[axis : axis + indices.rank]), INT64), scalar.integer(shape[axis])
        wanted = scalar.where(scalar.less(wanted, 0), scalar.add(wanted, size), wanted)
        valid = scalar.all_of([scalar.at_least(wanted, 0), scalar.less(wanted, size)])
        place = (*index[:axis], scalar.clamped_lookup(wanted, shape[axis]), *index[axis + indices.rank :])
        group = replaced(place, blocked, dims.floor_div(place[blocked], block))

        def code(x: Tensor, at: Index) -> Expression:
            return packed_code(x, at, bits, valid) if data.dtype == UINT8 else read(x, at, valid)

        middle = scalar.constant(1 << (bits - 1) if data.dtype == UINT8 else 0, INT32)
        scale = read(scales, ctx.broadcast_index(scales.shape, blocks, group), valid)
        value = from_code(code(data, place), scale, middle if zero_points is None else code(zero_points, group))
        return scalar.where(valid, value, 0)

    return compute((*shape[:axis], *indices.shape, *shape[axis + 1 :]), scales.dtype, element)
