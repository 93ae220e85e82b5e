"""Operators that work on a convolution's patches."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.convolution import add_bias, channels_last, require_filters
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.operators.interpolation import fixed, interpolated, split, zero_padded
from rocm_ep._compiler.operators.shapes import shape_from
from rocm_ep._compiler.operators.windows import positions, slide
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, reshaped, retyped, stored, transposed
from rocm_ep._compiler.primitives.contract import contract
from rocm_ep._compiler.primitives.dtypes import FLOATS, NUMBERS
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, flatten, index_of, new_variables
from rocm_ep._compiler.symbolic.polynomial import product


@operator("Col2Im", since=18, types=NUMBERS)
def col2im(
    ctx: Context,
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    image, block = shape_from(ctx, image_shape), shape_from(ctx, block_shape)
    windows = slide(ctx, image, block, strides=strides, dilations=dilations, pads=pads)
    blocks = [dims.maximum(window.outputs, 0) for window in windows]
    ctx.require_equal(x.rank, 3, "the input has rank {} instead of {}")
    ctx.require(dims.equal(dims.mod(x.shape[1], product(block)), 0), "{} rows do not divide into blocks", x.shape[1])
    ctx.require_equal(x.shape[2], product(blocks), "the input has {} blocks, and the image {}")

    def term(index: Index, taps: Index) -> Expression:
        starts = [at + w.before - tap * w.dilation for at, tap, w in zip(index[2:], taps, windows, strict=True)]
        place = [dims.floor_div(start, w.stride) for start, w in zip(starts, windows, strict=True)]
        aligned = (scalar.condition(dims.equal(dims.mod(s, w.stride), 0)) for s, w in zip(starts, windows, strict=True))
        covers = scalar.all_of([*aligned, *map(scalar.inside, place, blocks)])
        return read(x, (index[0], index[1] * product(block) + flatten(taps, block), flatten(place, blocks)), covers)

    return retyped(
        reduce(Reducer.SUM, (x.shape[0], dims.floor_div(x.shape[1], product(block)), *image), block, term), x.dtype
    )


@operator("DeformConv", since=19, types=FLOATS)
def deform_conv(
    ctx: Context,
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    offset_group: int = 1,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    require_filters(ctx, x, w, kernel_shape, group)
    ctx.require_equal(x.shape[1], w.shape[1] * group, "the input has {} channels, where the weights take {}")
    ctx.require(
        offset_group > 0 and dims.equal(dims.mod(x.shape[1], offset_group), 0), "offset_group is {}", offset_group
    )
    kernel, rank = w.shape[2:], x.rank - 2
    windows = slide(ctx, x.shape[2:], kernel, strides=strides, dilations=dilations, pads=pads)
    pixels = [window.outputs for window in windows]
    for name, given, each in (("offset", offsets, rank), ("mask", mask, 1)):
        ctx.require_shape(given, (x.shape[0], offset_group * product(kernel) * each, *pixels), name)
    x = channels_last(ctx, x)

    def sample(index: Index) -> Expression:
        image, pixel, taps, channel = index[0], index[1 : 1 + rank], index[1 + rank : -1], index[-1]
        point = dims.floor_div(channel, dims.floor_div(x.shape[1], offset_group)) * product(kernel) + flatten(
            taps, kernel
        )
        along = []
        for axis, position in enumerate(positions(windows, pixel, taps)[0]):
            below, fraction = split(read(offsets, (image, point * rank + axis, *pixel)))
            weights = enumerate((scalar.subtract(1, fraction), fraction))
            along.append(
                [zero_padded(scalar.add(below, scalar.integer(position + i)), x.shape[2 + axis], v) for i, v in weights]
            )
        value = interpolated(x, [*fixed((image, channel)), *along])
        return value if mask is None else scalar.multiply(value, read(mask, (image, point, *pixel)))

    patches = stored(compute((x.shape[0], *pixels, *kernel, x.shape[1]), x.dtype, sample))
    filters = dims.floor_div(w.shape[0], group)
    loop, depth = new_variables((x.shape[0], *pixels, group, filters)), new_variables((*kernel, w.shape[1]))
    (*place, own_group, column), (*tap, channel) = index_of(loop), index_of(depth)
    patch = read(patches, (*place, *tap, own_group * w.shape[1] + channel))
    y = contract(loop, depth, patch, read(w, (own_group * filters + column, channel, *tap)), x.dtype)
    merged = reshaped(y, (x.shape[0], *pixels, w.shape[0]))
    return add_bias(ctx, transposed(merged, (0, rank + 1, *range(1, rank + 1))), bias)
