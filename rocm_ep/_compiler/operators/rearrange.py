"""Repeating, regrouping and reversing elements."""

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, transposed
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, Shape, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim

_known_mode = only("mode", "DCR", "CRD")


@operator("Tile", since=6)
def tile(ctx: Context, x: Tensor, repeats: Tensor) -> Tensor:
    counts = [ctx.extent(count, "repeat count {} is negative") for count in ctx.values(repeats)]
    ctx.require_equal(len(counts), x.rank, "it has {} repeat counts, for rank {}")
    shape = [size * count for size, count in zip(x.shape, counts, strict=True)]
    return compute(shape, x.dtype, lambda index: read(x, list(map(dims.mod, index, x.shape))))


@operator("DepthToSpace", declines=_known_mode)
def depth_to_space(ctx: Context, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, depth, height, width = _image_shape(ctx, x, blocksize)
    channels = _divided(ctx, depth, blocksize**2)
    if mode == "DCR":
        blocks = transposed(reshaped(x, (batch, blocksize, blocksize, channels, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = transposed(reshaped(x, (batch, channels, blocksize, blocksize, height, width)), (0, 1, 4, 2, 5, 3))
    return reshaped(blocks, (batch, channels, height * blocksize, width * blocksize))


@operator("SpaceToDepth", declines=_known_mode)
def space_to_depth(ctx: Context, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, *space = _image_shape(ctx, x, blocksize)
    height, width = (_divided(ctx, size, blocksize) for size in space)
    blocks = reshaped(x, (batch, channels, height, blocksize, width, blocksize))
    moved = transposed(blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return reshaped(moved, (batch, channels * blocksize**2, height, width))


def _image_shape(ctx: Context, x: Tensor, blocksize: int) -> Shape:
    ctx.require_equal(x.rank, 4, "the input has rank {} instead of {}")
    ctx.require(blocksize > 0, "blocksize {} is not positive", blocksize)
    return x.shape


def _divided(ctx: Context, size: Dim, divisor: int) -> Dim:
    ctx.require(dims.equal(dims.mod(size, divisor), 0), "size {} is not a multiple of {}", size, divisor)
    return dims.floor_div(size, divisor)


@operator("ReverseSequence", since=10)
def reverse_sequence(ctx: Context, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    ctx.require({batch_axis, time_axis} == {0, 1}, "one of batch_axis and time_axis must be 0, and the other 1")
    ctx.require(x.rank >= 2 and lengths.rank == 1, "the input needs two axes or more, and sequence_lens one")
    ctx.require_equal(lengths.size, x.shape[batch_axis], "it has {} lengths for a batch of {}")
    steps = x.shape[time_axis]

    def element(index: Index) -> Expression:
        length, step = read(lengths, [index[batch_axis]]), scalar.integer(index[time_axis])
        fits = scalar.all_of([scalar.at_least(length, 0), scalar.at_least(scalar.integer(steps), length)])
        reverses = scalar.all_of([ctx.checked(fits, "a sequence length is out of range"), scalar.less(step, length)])
        source = scalar.where(reverses, scalar.subtract(length, scalar.integer(index[time_axis] + 1)), step)
        return read(x, replaced(index, time_axis, scalar.lookup(source, steps)))

    return compute(x.shape, x.dtype, element)
