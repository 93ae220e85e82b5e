"""Reading between a tensor's elements."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rocm_ep._compiler.operators.unary import absolute
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, DType, compute_type, highest, lowest
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic.polynomial import Dim

_FARTHEST = 2.0**40  # beyond any tensor, and safe in integer arithmetic
_ERRORS_IN_A_SUM = 4  # of weighted elements, in units of their type's precision


@dataclass(frozen=True)
class Tap:
    """One of the elements along an axis that make up a value."""

    position: Dim
    weight: Expression | None = None  # None for 1
    exists: Expression = scalar.TRUE


def real_type(dtype: DType) -> DType:
    """The type in which elements are weighted."""
    return compute_type(dtype) if dtype in FLOATS else FLOAT32 if dtype.itemsize <= 2 else FLOAT64


def rounded_to(value: Expression, dtype: DType, *, towards_zero: bool) -> Expression:
    if dtype in FLOATS:
        return value
    if towards_zero:  # weights may sum to a little less than 1, which must not lower a flat region by a whole step
        nudge = scalar.multiply(value, _ERRORS_IN_A_SUM * float(np.finfo(value.dtype).eps))
        value = scalar.add(value, scalar.clamp(nudge, -0.25, 0.25))
    else:
        value = scalar.call(functions.ROUND, value)
    top = highest(dtype) if dtype.itemsize < 8 else float(highest(dtype)) * (1 - 2.0**-53)
    return scalar.cast(scalar.clamp(value, lowest(dtype), top), dtype)


def split(coordinate: Expression) -> tuple[Expression, Expression]:
    """The integer at or below it, and the fraction that is left."""
    coordinate = scalar.clamp(coordinate, -_FARTHEST, _FARTHEST)
    below = scalar.call(functions.FLOOR, coordinate)
    return scalar.cast(below, INT64), scalar.subtract(coordinate, below)


def linear_weight(distance: Expression) -> Expression:
    return scalar.maximum(scalar.subtract(1, absolute(distance)), 0)


def cubic_weight(distance: Expression, a: float = -0.75) -> Expression:
    """Keys's kernel."""
    d = absolute(distance)

    def polynomial(*coefficients: float) -> Expression:
        first = scalar.constant(coefficients[0], d.dtype)
        return functools.reduce(lambda total, c: scalar.add(scalar.multiply(total, d), c), coefficients[1:], first)

    far = scalar.where(scalar.less(d, 2), polynomial(a, -5 * a, 8 * a, -4 * a), 0)
    return scalar.where(scalar.less(1, d), far, polynomial(a + 2, -a - 3, 0, 1))


def zero_padded(position: Expression, size: Dim, weight: Expression | None) -> Tap:
    inside = scalar.all_of([scalar.at_least(position, 0), scalar.less(position, scalar.integer(size))])
    return Tap(scalar.clamped_lookup(position, size), weight, inside)


def weighted_terms(x: Tensor, taps: Sequence[Sequence[Tap]]) -> list[Expression]:
    """`taps` has a list for each axis, and there is a term for each combination."""
    terms = []
    for chosen in itertools.product(*taps):
        value = read(x, [tap.position for tap in chosen], scalar.all_of(tap.exists for tap in chosen))
        weights = [tap.weight for tap in chosen if tap.weight is not None]
        if weights:
            weight = functools.reduce(scalar.multiply, weights)
            value = scalar.multiply(scalar.cast(value, weight.dtype), weight)
        terms.append(value)
    return terms


def interpolated(x: Tensor, taps: Sequence[Sequence[Tap]]) -> Expression:
    return functools.reduce(scalar.add, weighted_terms(x, taps))


def fixed(index: Sequence[Dim]) -> list[list[Tap]]:
    return [[Tap(position)] for position in index]
