"""Resize's arithmetic.

A coordinate is a fraction of integers where the scale is one. Any other is float64, and divided last, so that a tie is
seen as one. Those are worked out once for each position of an axis, since a Radeon is slow at float64.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from rocm_ep._compiler.operators.interpolation import (
    Tap,
    cubic_weight,
    interpolated,
    linear_weight,
    real_type,
    rounded_to,
    split,
)
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, from_array, is_constant, stored
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOAT64, INT64, DType
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.fold import fold
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Reducer, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, replaced
from rocm_ep._compiler.symbolic.polynomial import Dim

_CENTRED = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
TRANSFORMATIONS = (*_CENTRED, "asymmetric", "align_corners", "tf_crop_and_resize", "tf_half_pixel_for_nn")
NEAREST_MODES = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_AXES_IN_ONE_PASS = 2
_LARGEST_TERM = 1 << 12


def repeats_elements(transformation: str, rounding: str) -> bool:
    """Whether the nearest element, at a whole scale, is the output's index over the scale."""
    if transformation == "asymmetric":
        return rounding in ("floor", "simple")
    return transformation in _CENTRED and rounding in ("round_prefer_floor", "round_prefer_ceil")


def _real(dim: Dim) -> Expression:
    return scalar.number(dim, FLOAT64)


@dataclass(frozen=True)
class Axis:
    size: Dim
    outputs: Dim
    numerator: Expression  # of the scale
    denominator: Expression
    ratio: tuple[Dim, Dim] | None = None  # the same, where the plan knows them
    crop: tuple[Expression, Expression] | None = None
    precision: DType = FLOAT64  # of the scale
    # For each output, where its coordinate is no fraction of integers:
    sources: Tensor | None = None  # the nearest element, or the one at or below it
    offsets: Tensor | None = None  # how far past that one it is

    @staticmethod
    def by_ratio(size: Dim, outputs: Dim, numerator: Dim, denominator: Dim) -> "Axis":
        return Axis(size, outputs, _real(numerator), _real(denominator), (numerator, denominator))

    @staticmethod
    def by_scale(size: Dim, outputs: Dim, scale: Expression, ratio: tuple[Dim, Dim] | None = None) -> "Axis":
        return Axis(size, outputs, scalar.cast(scale, FLOAT64), _real(1), ratio, precision=scale.dtype)

    @property
    def simple_ratio(self) -> tuple[Dim, Dim] | None:
        """In its lowest terms, unless those are too large for an index to be multiplied by them."""
        if self.ratio is None:
            return None
        top, bottom = self.ratio
        if isinstance(top, int) and isinstance(bottom, int) and bottom > 0:
            top, bottom = Fraction(top, bottom).as_integer_ratio()
            return (top, bottom) if max(top, bottom) <= _LARGEST_TERM else None
        return (self.repeats, 1) if self.repeats else self.ratio

    @property
    def is_exact(self) -> bool:
        """Whether the ratio is the scale itself, and not just the fraction that rounds to it."""
        scale = scalar.constant_value(self.numerator)
        return self.precision == FLOAT64 or (scale is not None and float(scale).as_integer_ratio() == self.ratio)

    @property
    def repeats(self) -> int | None:
        """The scale, if it is known to be whole."""
        quotient = self.ratio and dims.exact_quotient(*self.ratio)
        return quotient if isinstance(quotient, int) and self.crop is None else None


@dataclass(frozen=True)
class Method:
    mode: str
    transformation: str
    rounding: str
    cubic_a: float
    antialias: bool
    exclude_outside: bool
    extrapolation: float

    @property
    def radius(self) -> int:
        return 2 if self.mode == "cubic" else 1

    def weight(self, distance: Expression) -> Expression:
        return cubic_weight(distance, self.cubic_a) if self.mode == "cubic" else linear_weight(distance)

    def unscaled(self, axis: Axis, value: Expression) -> Expression:
        """3 / 0.6 is 5 only to the scale's own precision, and that decides which element is nearest."""
        quotient = scalar.divide(scalar.multiply(value, axis.denominator), axis.numerator)
        return scalar.cast(scalar.cast(quotient, axis.precision), FLOAT64) if self.mode == "nearest" else quotient

    def coordinate(self, axis: Axis, output: Dim) -> Expression:
        is_alone = scalar.condition(dims.equal(axis.outputs, 1))
        if self.transformation in ("align_corners", "tf_crop_and_resize"):
            spread = scalar.divide(_real(output), _real(dims.maximum(axis.outputs - 1, 1)))
            last = _real(axis.size - 1)
            if self.transformation == "align_corners":
                return scalar.divide(scalar.multiply(_real(output), last), _real(dims.maximum(axis.outputs - 1, 1)))
            start, end = axis.crop or (_real(0), _real(1))
            part = scalar.multiply(scalar.where(is_alone, 0.5, spread), scalar.subtract(end, start))
            return scalar.multiply(scalar.add(start, part), last)
        if self.transformation == "asymmetric":
            return self.unscaled(axis, _real(output))
        if self.transformation == "half_pixel_symmetric":
            from_centre = self.unscaled(axis, scalar.multiply(_real(2 * output + 1 - axis.outputs), 0.5))
            return scalar.add(from_centre, scalar.multiply(_real(axis.size - 1), 0.5))
        centre = self.unscaled(axis, scalar.add(_real(output), 0.5))
        if self.transformation == "tf_half_pixel_for_nn":
            return centre
        shifted = scalar.subtract(centre, 0.5)
        return scalar.where(is_alone, 0, shifted) if self.transformation == "pytorch_half_pixel" else shifted

    def fraction(self, axis: Axis, output: Dim) -> tuple[Dim, Dim] | None:
        """The coordinate's numerator and denominator, where the plan can work them out."""
        if self.transformation == "align_corners" and self.rounding != "simple":
            return output * (axis.size - 1), dims.maximum(axis.outputs - 1, 1)
        if (scale := axis.simple_ratio) is None or (self.mode == "nearest" and not axis.is_exact):
            return None
        top, bottom = scale
        centre = (2 * output + 1) * bottom
        doubled: dict[str, Dim] = {
            "asymmetric": 2 * output * bottom,
            "tf_half_pixel_for_nn": centre,
            "half_pixel": centre - top,
            "pytorch_half_pixel": centre - dims.select(dims.equal(axis.outputs, 1), bottom, top),
            "half_pixel_symmetric": centre - axis.outputs * bottom + (axis.size - 1) * top,
        }
        return (doubled[self.transformation], 2 * top) if self.transformation in doubled else None

    def located(self, axis: Axis, real: DType) -> Axis:
        """With the tables that it needs."""
        repeats = self.mode == "nearest" and repeats_elements(self.transformation, self.rounding) and axis.repeats
        if repeats or self.fraction(axis, 0) is not None:
            return axis
        if self.mode == "nearest":
            return replace(axis, sources=_table(axis, INT64, lambda at: scalar.integer(self.nearest(axis, at))))
        sources = _table(axis, INT64, lambda at: split(self.coordinate(axis, at))[0])
        offsets = _table(axis, real, lambda at: scalar.cast(split(self.coordinate(axis, at))[1], real))
        return replace(axis, sources=sources, offsets=offsets)

    def is_outside(self, axis: Axis, output: Dim) -> Expression:
        coordinate = self.coordinate(axis, output)
        return scalar.any_of([scalar.less(coordinate, 0), scalar.less(_real(axis.size - 1), coordinate)])

    def nearest(self, axis: Axis, output: Dim) -> Dim:
        if repeats_elements(self.transformation, self.rounding) and axis.repeats:
            return dims.floor_div(output, axis.repeats)
        if (fraction := self.fraction(axis, output)) is not None:
            top, bottom = fraction
            shrinks = dims.less(*axis.ratio) if axis.ratio else 0
            lifts: dict[str, Dim] = {"floor": 0, "ceil": 2 * bottom - 1, "round_prefer_ceil": bottom}
            lifts |= {"round_prefer_floor": bottom - 1, "simple": dims.select(shrinks, lifts["ceil"], 0)}
            return dims.clamp(_floor(2 * top + lifts[self.rounding], 2 * bottom), 0, axis.size - 1)
        if axis.sources:
            return scalar.lookup(read(axis.sources, (output,)), axis.size)
        coordinate = self.coordinate(axis, output)
        down = scalar.call(functions.FLOOR, scalar.add(coordinate, 0.5 * self.rounding.startswith("round")))
        up = scalar.call(functions.CEIL, scalar.subtract(coordinate, 0.5 * self.rounding.startswith("round")))
        if self.rounding == "simple":  # before opset 11
            return scalar.clamped_lookup(
                scalar.where(scalar.less(axis.numerator, axis.denominator), up, down), axis.size
            )
        return scalar.clamped_lookup(down if self.rounding in ("floor", "round_prefer_ceil") else up, axis.size)

    def tap(self, axis: Axis, output: Dim, step: Dim, real: DType) -> Tap:
        """The element `step` after the one at or below the output's coordinate."""
        if (exact := self.fraction(axis, output)) is None:
            assert axis.sources
            assert axis.offsets
            below, fraction = read(axis.sources, (output,)), read(axis.offsets, (output,))
        else:
            whole = _floor(*exact)
            rest, bottom = (scalar.number(part, real) for part in (exact[0] - whole * exact[1], exact[1]))
            below, fraction = scalar.integer(whole), scalar.divide(rest, bottom)
        distance = scalar.subtract(scalar.number(step, real), scalar.cast(fraction, real))
        if self.antialias:
            scale = scalar.divide(scalar.cast(axis.numerator, real), scalar.cast(axis.denominator, real))
            distance = scalar.multiply(distance, scalar.minimum(scale, 1))
        position, weight = scalar.add(below, scalar.integer(step)), self.weight(distance)
        if self.exclude_outside:
            inside = scalar.all_of([scalar.at_least(position, 0), scalar.less(position, scalar.integer(axis.size))])
            weight = scalar.where(inside, weight, 0)
        # An element that has no weight must not spread its infinity or NaN.
        return Tap(scalar.clamped_lookup(position, axis.size), weight, scalar.logical_not(scalar.equal(weight, 0)))

    def taps(self, axis: Axis, output: Dim, real: DType) -> list[Tap]:
        taps = [self.tap(axis, output, step, real) for step in range(1 - self.radius, 1 + self.radius)]
        if not self.exclude_outside:
            return taps
        weights = [tap.weight for tap in taps if tap.weight is not None]
        total = functools.reduce(scalar.add, weights)
        return [Tap(tap.position, _share(weight, total), tap.exists) for tap, weight in zip(taps, weights, strict=True)]


def _floor(top: Dim, bottom: Dim) -> Dim:
    """A coordinate is seldom below -1, and a dividend that is visibly not negative divides faster."""
    return dims.floor_div(top + bottom, bottom) - 1


def _table(axis: Axis, dtype: DType, entry: Callable[[Dim], Expression]) -> Tensor:
    """Its readers must not evaluate it afresh."""
    table = compute((axis.outputs,), dtype, lambda index: entry(index[0]))
    return from_array(np.array(fold(table))) if is_constant(table) else stored(table)


def _share(part: Expression, total: Expression) -> Expression:
    return scalar.divide(part, scalar.where(scalar.equal(total, 0), 1, total))


def resample(x: Tensor, axes: Mapping[int, Axis], method: Method) -> Tensor:
    moves_nothing = method.transformation != "tf_half_pixel_for_nn" or method.rounding.endswith("floor")
    axes = {number: axis for number, axis in axes.items() if axis.repeats != 1 or not moves_nothing}
    axes = {number: method.located(axis, real_type(x.dtype)) for number, axis in axes.items()}
    shape = [axes[number].outputs if number in axes else size for number, size in enumerate(x.shape)]
    if method.mode == "nearest" or not axes:
        y = compute(
            shape,
            x.dtype,
            lambda i: read(x, [method.nearest(axes[n], at) if n in axes else at for n, at in enumerate(i)]),
        )
    else:
        y, pending, count = x, list(axes), 1 if method.antialias or method.mode == "cubic" else _AXES_IN_ONE_PASS
        for start in range(0, len(pending), count):
            chosen = {number: axes[number] for number in pending[start : start + count]}
            y = _filtered(y, *chosen.popitem(), method) if method.antialias else _interpolated(y, chosen, method)
    truncates = method.mode == "linear" and not method.antialias  # as in ONNX Runtime
    cropped = {
        n: _table(axis, BOOL, functools.partial(method.is_outside, axis)) for n, axis in axes.items() if axis.crop
    }

    def element(index: Index) -> Expression:
        value = read(y, index) if y.dtype == x.dtype else rounded_to(read(y, index), x.dtype, towards_zero=truncates)
        for number, outside in cropped.items():
            value = scalar.where(read(outside, (index[number],)), method.extrapolation, value)
        return value

    return compute(shape, x.dtype, element)


def _interpolated(x: Tensor, axes: Mapping[int, Axis], method: Method) -> Tensor:
    real = real_type(x.dtype)

    def element(index: Index) -> Expression:
        return interpolated(
            x, [method.taps(axes[n], at, real) if n in axes else [Tap(at)] for n, at in enumerate(index)]
        )

    return compute(
        [axes[number].outputs if number in axes else size for number, size in enumerate(x.shape)], real, element
    )


def _filtered(x: Tensor, number: int, axis: Axis, method: Method) -> Tensor:
    """With antialiasing, the kernel widens as the axis shrinks."""
    # Rounding the output's size down only makes this wider than it need be.
    top, bottom = axis.ratio or (dims.maximum(axis.outputs, 1), axis.size)
    reach, real = (
        dims.maximum(dims.ceil_div(method.radius * bottom, dims.maximum(top, 1)), method.radius),
        real_type(x.dtype),
    )

    def tap(output: Dim, position: Index) -> Tap:
        return method.tap(axis, output, position[0] + 1 - reach, real)

    def term(index: Index, position: Index) -> Expression:
        return interpolated(x, [[tap(at, position) if n == number else Tap(at)] for n, at in enumerate(index)])

    totals = reduce(
        Reducer.SUM, (axis.outputs,), [2 * reach], lambda i, at: tap(i[0], at).weight or scalar.constant(1, real)
    )
    sums = reduce(Reducer.SUM, replaced(x.shape, number, axis.outputs), [2 * reach], term)
    return compute(sums.shape, real, lambda index: _share(read(sums, index), read(totals, (index[number],))))
