"""Makes matrix products and convolutions of 8-bit integers. Every one of them comes through here.

Matrix units multiply signed bytes, so the zero points p and q are taken out of the sum over K terms:

    sum (a - p)(b - q) = sum ab - p sum (b - q) - q sum a

That holds modulo 2 ** 32 too. Padding is a term like any other, whose code is the zero point.
"""

from dataclasses import dataclass

import numpy as np

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import compute, from_array, is_foldable, static_shape
from rocm_ep._compiler.primitives.contract import contract
from rocm_ep._compiler.primitives.dtypes import INT8, INT32, UINT8, highest, lowest
from rocm_ep._compiler.primitives.expression import Expression, loads
from rocm_ep._compiler.primitives.fold import evaluate
from rocm_ep._compiler.primitives.reduce import reduce
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.tensor import Loop, Reducer, Tensor
from rocm_ep._compiler.symbolic.indexing import count, extents, index_of
from rocm_ep._compiler.symbolic.polynomial import bounds
from rocm_ep._graph.model import Array

BYTES = frozenset({INT8, UINT8})

_FEWEST_COLUMNS = 4  # with fewer, as in a depthwise convolution, a tile would be nearly all padding
_MOST_FOLDED_GROWTH = 4


@dataclass(frozen=True)
class IntegerOperand:
    code: Expression  # int8 or uint8. Padding has the zero point's value.
    zero_point: Expression  # of the same type, and the same all along the depth


def integer_contract(loop: Loop, depth: Loop, left: IntegerOperand, right: IntegerOperand) -> Tensor:
    """Like `contract`, for the operands less their zero points. The sums are int32, exact, and wrap on overflow."""
    for operand in (left, right):
        assert operand.code.dtype == operand.zero_point.dtype in BYTES
        assert operand.zero_point.variables.isdisjoint(depth)
    columns = [variable for variable in loop if variable in right.code.variables - left.code.variables]
    if bounds(count(columns))[1] < _FEWEST_COLUMNS:
        return contract(loop, depth, _centred(left), _centred(right), INT32)

    a, b = (_signed(operand, loop, depth) for operand in (left, right))
    p, q = (scalar.cast(operand.zero_point, INT32) for operand in (a, b))
    # These come before the product, so that the corrections can join its kernel.
    corrections = []
    if scalar.constant_value(p) != 0:
        offset = scalar.multiply(q, scalar.number(count(depth), INT32))
        corrections.append(scalar.multiply(p, scalar.subtract(_sum(b.code, loop, depth), offset)))
    if scalar.constant_value(q) != 0:
        corrections.append(scalar.multiply(q, _sum(a.code, loop, depth)))
    products = contract(loop, depth, a.code, b.code, INT32)
    total = read(products, index_of(loop))
    for correction in corrections:
        total = scalar.subtract(total, correction)
    if not corrections:
        return products
    return compute(extents(loop), INT32, lambda index: rewrite(total, dict(zip(loop, index, strict=True))))


def _centred(operand: IntegerOperand) -> Expression:
    return scalar.subtract(scalar.cast(operand.code, INT32), scalar.cast(operand.zero_point, INT32))


def _signed(operand: IntegerOperand, loop: Loop, depth: Loop) -> IntegerOperand:
    """The same values as int8. Weights that fit lose their zero point, which saves summing the other operand."""
    lines, axes = _lines(operand.code, loop), _lines(operand.zero_point, loop)
    codes = _known(operand.code, lines, depth) if set(axes) <= set(lines) else None
    if codes is not None and codes.size and is_foldable(operand.zero_point):
        zero_points, along_depth = evaluate(operand.zero_point, lines, INT32), _last_axes(codes, depth)
        least, most = np.min(codes.min(along_depth) - zero_points), np.max(codes.max(along_depth) - zero_points)
        if lowest(INT8) <= least and most <= highest(INT8):
            code = scalar.subtract(operand.code, operand.zero_point) if zero_points.any() else operand.code
            return IntegerOperand(scalar.cast(code, INT8), scalar.constant(0, INT8))
    if operand.code.dtype == INT8:
        return operand
    return IntegerOperand(*(scalar.call(functions.LESS_128, x, dtype=INT8) for x in (operand.code, operand.zero_point)))


def _sum(code: Expression, loop: Loop, depth: Loop) -> Expression:
    """Over the depth, as a function of the loop's variables."""
    lines, wide = _lines(code, loop), scalar.cast(code, INT32)
    if (codes := _known(code, lines, depth)) is not None:
        sums = from_array(np.asarray(codes.sum(_last_axes(codes, depth), INT32)))
    else:
        sums = reduce(
            Reducer.SUM,
            extents(lines),
            extents(depth),
            lambda index, position: rewrite(wide, dict(zip((*lines, *depth), (*index, *position), strict=True))),
        )
    return read(sums, index_of(lines))


def _lines(value: Expression, loop: Loop) -> Loop:
    return tuple(variable for variable in loop if variable in value.variables)


def _last_axes(array: Array, depth: Loop) -> tuple[int, ...]:
    return tuple(range(array.ndim - len(depth), array.ndim))


def _known(code: Expression, lines: Loop, depth: Loop) -> Array | None:
    """The codes of a weight. A constant image's patches are left to a kernel, since they repeat its pixels."""
    whole = (*lines, *depth)
    if not is_foldable(code) or static_shape(extents(whole)) is None:
        return None
    stored = sum(bounds(load.detail.size)[1] for load in loads([code]))
    return evaluate(code, whole, code.dtype) if bounds(count(whole))[1] <= _MOST_FOLDED_GROWTH * stored else None
