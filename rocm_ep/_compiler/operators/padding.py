"""Adding and removing borders."""

from collections.abc import Sequence

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute
from rocm_ep._compiler.primitives.dtypes import STORABLE
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim, total

_known_mode = only("mode", "constant", "reflect", "edge", "wrap")


@operator("Pad", since=2, types=STORABLE, declines=_known_mode)
def pad_by_attributes(
    ctx: Context, x: Tensor, *, pads: Sequence[int], mode: str = "constant", value: float = 0.0
) -> Tensor:
    return _pad(ctx, x, pads, range(x.rank), mode, scalar.constant(value, x.dtype))


@operator("Pad", since=11, types=STORABLE, declines=_known_mode)
def pad(
    ctx: Context,
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    if value is None or value.size == 0 or mode != "constant":
        fill = scalar.constant(0, x.dtype)
    else:
        fill = read(ctx.scalar(value, "constant_value"), ())
    return _pad(ctx, x, ctx.values(pads), range(x.rank) if axes is None else ctx.values(axes), mode, fill)


@operator("CenterCropPad", since=18)
def center_crop_pad(ctx: Context, x: Tensor, shape: Tensor, *, axes: Sequence[int] | None = None) -> Tensor:
    named, sizes = range(x.rank) if axes is None else ctx.axes(axes, x.rank), ctx.values(shape)
    ctx.require_equal(len(sizes), len(named), "it has {} sizes for {} axes")
    result = list(x.shape)
    for axis, size in zip(named, sizes, strict=True):
        result[axis] = ctx.extent(size, "size {} is negative")
    before = [
        dims.floor_div(dims.maximum(new - old, 0), 2) - dims.floor_div(dims.maximum(old - new, 0), 2)
        for new, old in zip(result, x.shape, strict=True)
    ]
    return _filled(x, result, before, scalar.constant(0, x.dtype))


def _pad(ctx: Context, x: Tensor, pads: Sequence[Dim], axes: Sequence[Dim], mode: str, fill: Expression) -> Tensor:
    ctx.require_equal(len(pads), 2 * len(axes), "it has {} pads instead of {}")
    before, after = list[Dim]([0] * x.rank), list[Dim]([0] * x.rank)
    for position, named in enumerate(axes):  # of an axis that is named twice, the last pads count
        for axis, chosen in enumerate(ctx.axis_flags([named], x.rank)):
            before[axis] = dims.select(chosen, pads[position], before[axis])
            after[axis] = dims.select(chosen, pads[len(axes) + position], after[axis])
    borders = list(zip(x.shape, before, after, strict=True))
    shape = [ctx.extent(total(parts), "the pads leave a size of {}") for parts in borders]
    if mode == "constant":
        return _filled(x, shape, before, fill)
    return compute(
        shape,
        x.dtype,
        lambda index: read(x, [_source(ctx, mode, i, *border) for i, border in zip(index, borders, strict=True)]),
    )


def _filled(x: Tensor, shape: Sequence[Dim], before: Sequence[Dim], fill: Expression) -> Tensor:
    def element(index: Index) -> Expression:
        source = [position - shift for position, shift in zip(index, before, strict=True)]
        inside = scalar.all_of(map(scalar.inside, source, x.shape))
        value = read(x, source, inside)
        # A masked load is a view, which needs no kernel.
        return value if fill is scalar.constant(0, x.dtype) else scalar.where(inside, value, fill)

    return compute(shape, x.dtype, element)


def _source(ctx: Context, mode: str, position: Dim, size: Dim, before: Dim, after: Dim) -> Dim:
    """The position that a padded one copies. Negative pads crop first."""
    start, is_empty = dims.maximum(-before, 0), dims.equal(size + before + after, 0)
    length = size - start - dims.maximum(-after, 0)
    before, after = dims.maximum(before, 0), dims.maximum(after, 0)
    if before + after == 0:
        return start + position
    ctx.require(dims.any_of([is_empty, dims.at_least(length, 1)]), f"mode {mode} has no elements to pad with")
    length = dims.maximum(length, 1)
    last = length - 1
    if mode == "edge":
        return start + dims.clamp(position - before, 0, last)
    if mode == "wrap":
        return start + dims.mod(position + dims.mod(-before, length), length)
    distance = dims.absolute(position - before)
    if not ctx.checks.assume(dims.at_least(last, before), dims.at_least(last, after)):
        distance = dims.mod(distance, dims.maximum(2 * last, 1))
    return start + dims.minimum(distance, 2 * last - distance)


@operator("Crop")
def crop(ctx: Context, x: Tensor, *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor:
    """ONNX has withdrawn it, and ONNX Runtime has kept it."""
    ctx.require(x.rank == len(border) == 4 and len(scale) in (0, 2), "it takes images, four borders and two sizes")
    left, top, right, bottom = border
    sizes = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    for start, size, whole in zip((top, left), sizes, x.shape[2:], strict=True):
        ctx.require(dims.all_of([int(start >= 0), dims.at_least(whole, start + size)]), "the crop leaves the image")
    shape = (*x.shape[:2], *(ctx.extent(size, "the crop has size {}") for size in sizes))
    return compute(shape, x.dtype, lambda index: read(x, (*index[:2], index[2] + top, index[3] + left)))
