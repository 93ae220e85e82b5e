"""Pooling over boxes that come from data."""

import functools

from rocm_ep._compiler.operators.cast import ROUND_AWAY
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.gather import checked_if_used
from rocm_ep._compiler.operators.interpolation import Tap, fixed, split, weighted_terms
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import FLOATS, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.ordered import reduce_segments
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim

_MOST_SAMPLES_ALONG_A_BIN = 1 << 12  # one thread takes all of a bin's, so a wild box must not hang it
_known_mode = only("mode", "avg", "max", "AVG", "MAX", "Avg", "Max")
_known_coordinates = only("coordinate_transformation_mode", "half_pixel", "output_half_pixel")


def _require_boxes(ctx: Context, x: Tensor, boxes: Tensor, columns: int) -> None:
    ctx.require((x.rank, boxes.rank) == (4, 2), "the input has rank {}, and the boxes {}", x.rank, boxes.rank)
    ctx.require_equal(boxes.shape[1], columns, "a box has {} values instead of {}")
    ctx.require(dims.any_of([dims.less(0, x.size), dims.equal(boxes.size * x.shape[1], 0)]), "the input is empty")


def _row_and_column(sample: Dim, columns: Expression) -> tuple[Expression, Expression]:
    return scalar.divide(scalar.integer(sample), columns), scalar.floor_mod(scalar.integer(sample), columns)


@operator("RoiAlign", since=10, types=FLOATS, declines=lambda node: _known_mode(node) or _known_coordinates(node))
def roi_align(
    ctx: Context,
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    _require_boxes(ctx, x, boxes, 4)
    ctx.require_equal(images.rank, 1, "batch_indices has rank {} instead of {}")
    ctx.require_equal(images.size, boxes.shape[0], "there are {} batch indices for {} boxes")
    ctx.require(min(output_height, output_width) > 0, "the output is empty")
    shape = (boxes.shape[0], x.shape[1], output_height, output_width)
    mode = mode.lower()
    centred = ctx.node.opset >= 16 and coordinate_transformation_mode == "half_pixel"

    def bin_along(index: Index, axis: int) -> tuple[Expression, Expression, Expression]:
        """Where the bin starts, its length, and its number of samples."""
        ends = (scalar.multiply(read(boxes, (index[0], 3 - axis + side)), spatial_scale) for side in (0, 2))
        start, end = (scalar.subtract(value, 0.5 * centred) for value in ends)
        length = scalar.subtract(end, start)
        length = scalar.divide(length if centred else scalar.maximum(length, 1), scalar.number(shape[axis], end.dtype))
        wanted = scalar.integer(sampling_ratio) if sampling_ratio > 0 else split(scalar.call(functions.CEIL, length))[0]
        bearable = ctx.checked(scalar.at_least(_MOST_SAMPLES_ALONG_A_BIN, wanted), "a box needs too many samples")
        first = scalar.add(start, scalar.multiply(scalar.number(index[axis], end.dtype), length))
        return first, length, scalar.where(bearable, scalar.maximum(wanted, 0), 0)

    def samples(index: Index) -> Expression:
        return scalar.multiply(bin_along(index, 2)[2], bin_along(index, 3)[2])

    def taps(index: Index, axis: int, sample: Expression) -> list[Tap]:
        (first, length, count), size = bin_along(index, axis), x.shape[axis]
        offset = scalar.multiply(scalar.add(scalar.cast(sample, first.dtype), 0.5), length)
        coordinate = scalar.add(first, scalar.divide(offset, scalar.cast(count, first.dtype)))
        near = scalar.all_of(
            [scalar.at_least(coordinate, -1), scalar.at_least(scalar.number(size, first.dtype), coordinate)]
        )
        below, fraction = split(scalar.clamp(coordinate, 0, scalar.number(size - 1, first.dtype)))
        weights = (scalar.subtract(1, fraction), fraction)
        return [Tap(scalar.clamped_lookup(scalar.add(below, i), size), w, near) for i, w in enumerate(weights)]

    def term(index: Index, sample: Dim) -> Expression:
        image, valid = checked_if_used(ctx, read(images, index[:1]), x.shape[0], images.size)
        row, column = _row_and_column(sample, bin_along(index, 3)[2])
        corners = weighted_terms(
            x, [[Tap(image, None, valid)], *fixed(index[1:2]), taps(index, 2, row), taps(index, 3, column)]
        )
        return functools.reduce(scalar.add if mode == "avg" else scalar.maximum, corners)

    reducer, extent = Reducer.SUM if mode == "avg" else Reducer.MAXIMUM, _MOST_SAMPLES_ALONG_A_BIN**2
    totals = reduce_segments(reducer, shape, extent, lambda index: (scalar.integer(0), samples(index)), term)

    def element(index: Index) -> Expression:
        total, count = read(totals, index), samples(index)
        value = scalar.divide(total, scalar.cast(count, total.dtype)) if mode == "avg" else total
        return scalar.where(scalar.less(0, count), value, 0)

    return compute(shape, x.dtype, element)


@operator("MaxRoiPool", types=FLOATS)
def max_roi_pool(
    ctx: Context, x: Tensor, boxes: Tensor, *, pooled_shape: tuple[int, ...], spatial_scale: float = 1.0
) -> Tensor:
    _require_boxes(ctx, x, boxes, 5)
    ctx.require(len(pooled_shape) == 2 and min(pooled_shape) > 0, "pooled_shape must be two positive sizes")
    shape = (boxes.shape[0], x.shape[1], *pooled_shape)

    def bin_along(index: Index, axis: int) -> tuple[Expression, Expression]:
        """Its start and its length."""
        ends = (scalar.multiply(read(boxes, (index[0], 4 - axis + side)), spatial_scale) for side in (0, 2))
        start, end = (scalar.call(ROUND_AWAY, value) for value in ends)
        length = scalar.maximum(scalar.add(scalar.subtract(end, start), 1), 1)
        step = scalar.divide(length, scalar.number(shape[axis], end.dtype))
        edges = (
            scalar.add(
                scalar.call(rounding, scalar.multiply(scalar.number(index[axis] + side, end.dtype), step)), start
            )
            for side, rounding in enumerate((functions.FLOOR, functions.CEIL))
        )
        first, last = (scalar.clamp(split(edge)[0], 0, scalar.integer(x.shape[axis])) for edge in edges)
        return first, scalar.maximum(scalar.subtract(last, first), 0)

    def samples(index: Index) -> Expression:
        return scalar.multiply(bin_along(index, 2)[1], bin_along(index, 3)[1])

    def term(index: Index, sample: Dim) -> Expression:
        image, valid = checked_if_used(ctx, scalar.cast(read(boxes, (index[0], 0)), INT64), x.shape[0], boxes.size)
        steps = _row_and_column(sample, bin_along(index, 3)[1])
        place = (
            scalar.clamped_lookup(scalar.add(bin_along(index, 2 + i)[0], s), x.shape[2 + i])
            for i, s in enumerate(steps)
        )
        return read(x, (image, index[1], *place), valid)

    peaks = reduce_segments(
        Reducer.MAXIMUM, shape, x.shape[2] * x.shape[3], lambda i: (scalar.integer(0), samples(i)), term
    )
    return compute(shape, x.dtype, lambda index: scalar.where(scalar.less(0, samples(index)), read(peaks, index), 0))
