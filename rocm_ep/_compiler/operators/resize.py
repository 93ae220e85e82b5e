"""Resize and Upsample."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.resampling import NEAREST_MODES, TRANSFORMATIONS, Axis, Method, resample
from rocm_ep._compiler.operators.shapes import shape_from
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import compute, from_array, reshaped
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.regions import LARGEST_SIZE
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.model import Node

_FINEST_SCALE = 1 << 24
_KNOWN = (
    only("mode", "nearest", "linear", "bilinear", "cubic"),
    only("coordinate_transformation_mode", *TRANSFORMATIONS),
    only("nearest_mode", *NEAREST_MODES, ""),
    only("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"),
)


def _unknown_attribute(node: Node) -> str | None:
    return next(filter(None, (check(node) for check in _KNOWN)), None)


@operator("Upsample", since=7, declines=_unknown_attribute)
def upsample_by_attribute(ctx: Context, x: Tensor, *, scales: Sequence[float], mode: str = "nearest") -> Tensor:
    return upsample(ctx, x, from_array(np.array(scales, np.float32)), mode=mode)


@operator("Upsample", since=9, declines=_unknown_attribute)
@operator("Resize", since=10, declines=_unknown_attribute)
def upsample(ctx: Context, x: Tensor, scales: Tensor, *, mode: str = "nearest") -> Tensor:
    return resize(ctx, x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="")


@operator("Resize", since=11, declines=_unknown_attribute)
def resize(
    ctx: Context,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    named = ctx.axes(axes, x.rank) if axes else range(x.rank)
    lengths = [ctx.checks.simplest(x.shape[axis]) for axis in named]
    if sizes is not None and sizes.size != 0:
        ctx.require_equal(sizes.size, len(named), "it has {} sizes for {} axes")
        resized = _by_sizes(lengths, shape_from(ctx, sizes), keep_aspect_ratio_policy)
    else:
        ctx.require(scales is not None, "it has neither scales nor sizes")
        assert scales is not None
        ctx.require_equal(scales.size, len(named), "it has {} scales for {} axes")
        resized = _by_scales(ctx, lengths, scales if scales.rank == 1 else reshaped(scales, (len(named),)))
    if coordinate_transformation_mode == "tf_crop_and_resize" and roi is not None and roi.size != 0:
        resized = [
            replace(axis, crop=crop) for axis, crop in zip(resized, _crops(ctx, roi, named, x.rank), strict=True)
        ]
    for axis in resized:
        ctx.require(dims.any_of([dims.less(0, axis.size), dims.equal(axis.outputs, 0)]), "an empty axis cannot grow")
    ctx.require(mode == "nearest" or x.dtype != BOOL, "booleans cannot be interpolated")
    method = Method(
        mode.removeprefix("bi"),
        coordinate_transformation_mode,
        nearest_mode or "simple",
        cubic_coeff_a,
        bool(antialias),
        bool(exclude_outside),
        extrapolation_value,
    )
    return resample(x, dict(zip(named, resized, strict=True)), method)


def _crops(ctx: Context, roi: Tensor, named: Sequence[int], rank: int) -> list[tuple[Expression, Expression]]:
    """Each named axis's start and end. ONNX Runtime also takes a `roi` that covers the other axes."""
    is_for_named = dims.equal(roi.size, 2 * len(named))
    fits = dims.any_of([is_for_named, dims.equal(roi.size, 2 * rank)])
    ctx.require(fits, "roi has {} elements, for {} axes", roi.size, len(named))
    edges = reshaped(roi, (roi.size,))

    def edge(place: int, side: int) -> Expression:
        position = dims.select(is_for_named, side * len(named) + place, side * rank + named[place])
        return scalar.cast(read(edges, (position,)), FLOAT64)

    return [(edge(place, 0), edge(place, 1)) for place in range(len(named))]


def _by_sizes(lengths: Sequence[Dim], wanted: Sequence[Dim], policy: str) -> list[Axis]:
    if policy == "stretch":
        return [Axis.by_ratio(length, size, size, length) for length, size in zip(lengths, wanted, strict=True)]
    top, bottom = wanted[0], lengths[0]
    for size, length in zip(wanted[1:], lengths[1:], strict=True):
        crossed = (size * bottom, top * length)
        decides = dims.less(*crossed) if policy == "not_larger" else dims.less(*crossed[::-1])
        top, bottom = dims.select(decides, size, top), dims.select(decides, length, bottom)
    return [Axis.by_ratio(n, dims.floor_div(2 * n * top + bottom, 2 * bottom), top, bottom) for n in lengths]


def _by_scales(ctx: Context, lengths: Sequence[Dim], scales: Tensor) -> list[Axis]:
    if (known := ctx.constant(scales)) is not None:
        ctx.require(bool(np.all((known > 0) & (known < _FINEST_SCALE))), "a scale is not positive, or is too large")
        ratios = [_intended(scale).as_integer_ratio() for scale in known]
        return [
            Axis.by_scale(n, dims.floor_div(n * r[0], r[1]), scalar.constant(scale, FLOAT32), r)
            for n, scale, r in zip(lengths, known, ratios, strict=True)
        ]

    def output_size(index: Index) -> Expression:
        scale = read(scales, index)
        size = scalar.multiply(scalar.number(dims.pick(index[0], lengths), FLOAT32), scale)
        valid = scalar.all_of([scalar.less(0, scale), scalar.less(size, LARGEST_SIZE)])
        return scalar.where(valid, scalar.cast(size, INT64), -1)

    outputs = ctx.run_time.read_back(compute((len(lengths),), INT64, output_size), len(lengths), (-1, LARGEST_SIZE))
    ctx.require(dims.all_of(dims.at_least(size, 0) for size in outputs), "a scale is not positive, or is too large")
    return [
        Axis.by_scale(length, dims.maximum(size, 0), read(scales, (i,)))
        for i, (length, size) in enumerate(zip(lengths, outputs, strict=True))
    ]


def _intended(scale: np.float32) -> Fraction:
    """The simplest fraction that rounds to the scale, so that 10 * 0.7 is 7 as it is in float32."""
    exact = Fraction(float(scale))
    nearby = (exact.limit_denominator(1 << bits) for bits in range(_FINEST_SCALE.bit_length()))
    return next((fraction for fraction in nearby if np.float32(float(fraction)) == scale), exact)
