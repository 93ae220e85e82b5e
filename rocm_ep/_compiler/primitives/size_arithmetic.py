"""Integer arithmetic that the plan does on the host, so that shapes need no kernel.

A Dim is a true integer, and the plan fails where one overflows 64 bits. A model's integers wrap instead. So an int32 is
wrapped in so many words, and an int64 stays a Dim only while it can be taken for a count of elements. All else, such as
a hash of a size, is left to a kernel.
"""

import math
from collections.abc import Sequence

from rocm_ep._compiler.primitives import functions
from rocm_ep._compiler.primitives.dtypes import BOOL, INT32, INT64, DType
from rocm_ep._compiler.primitives.expression import Function
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import (
    Dim,
    Factor,
    Monomial,
    bounds,
    constant_term,
    factors,
    remembered,
    sole_factor,
    term_bounds,
    terms,
    variables,
)

SYMBOLIC_TYPES = (INT64, INT32, BOOL)

_LARGEST_POLYNOMIAL = 200  # in terms and factors; each product can square that, so a kernel takes over from here
_INT32_END, _INT64_END = 1 << 31, 1 << 63
# What a product of different sizes is taken to stay below, and what a size adds each time that it is repeated.
_LARGEST_COUNT, _LARGEST_SIDE = 1 << 36, 1 << 14
_MOST_GUESSED_WEIGHT = 1 << 20


def call(function: Function, operands: Sequence[Dim], dtype: DType) -> Dim | None:
    """What a kernel would give, or None if the host cannot be sure to give the same."""
    assert function.symbolic is not None
    if any(sum(1 + len(monomial) for monomial, _ in terms(dim)) > _LARGEST_POLYNOMIAL for dim in operands):
        return None
    if any(map(variables, operands)):
        # A kernel's index arithmetic may be only 32 bits wide, so only a comparison that is already decided folds.
        decided = function.symbolic(*operands) if dtype == BOOL else None
        return decided if isinstance(decided, int) else None
    if function.wraps:
        result = function.symbolic(*(map(_unwrapped, operands) if dtype == INT32 else operands))
        if result is None or not _is_count(result):
            return None
        return result if dtype == INT64 else cast(result, dtype)
    if any(map(may_have_wrapped, operands)):
        return None
    if function in functions.COMPARISONS:
        return function.symbolic(*_comparable(*operands))
    divides = function in (functions.TRUNCATED_DIV, functions.FLOOR_MOD)
    if divides and not all(_is_data(dim) or _is_count(4 * dim) for dim in operands):
        return None  # simplifying a division negates and shifts its operands
    if function is functions.TRUNCATED_DIV:
        return _quotient(operands[0], operands[1], dtype)
    result = function.symbolic(*operands)
    if result is not None and any(map(_is_data, operands)) and not _is_data(result):
        return result if bounds(result)[1] <= _LARGEST_COUNT else None  # it would pass for a size from here on
    return result


def cast(dim: Dim, dtype: DType) -> Dim | None:
    """To one of `SYMBOLIC_TYPES`, or None as for `call`."""
    if dtype == INT64:
        return dim
    if may_have_wrapped(dim):
        return None
    if dtype == BOOL:
        return 1 - dims.equal(dim, 0)
    return None if _is_data(dim) and not lies_within(dim, _INT64_END - _INT32_END) else _wrapped(dim)


def assuming_no_wrap(dim: Dim, checks: Checks) -> Dim:
    """An int32 as the plain size that it nearly always is, under a guard. Shapes then simplify as in int64."""
    plain = _unwrapped(dim)
    is_likely = plain != dim and _weight(plain) <= _MOST_GUESSED_WEIGHT
    return plain if is_likely and checks.assume(_fits_int32(plain)) else dim


def _fits_int32(dim: Dim) -> Dim:
    return dims.all_of([dims.at_least(dim, -_INT32_END), dims.less(dim, _INT32_END)])


def _wrapped(dim: Dim) -> Dim:
    """The choice changes no value, and lets `_unwrapped` find `dim` again."""
    if lies_within(dim, _INT32_END):
        return dim
    return dims.select(_fits_int32(dim), dim, dims.mod(dim + _INT32_END, 2 * _INT32_END) - _INT32_END)


def _unwrapped(dim: Dim) -> Dim:
    """A value that has the same last 32 bits."""
    factor = sole_factor(dim)
    if isinstance(factor, Operation) and factor.kind is Kind.SELECT and _wrapped(factor.operands[1]) == dim:
        return factor.operands[1]
    return dim


def _quotient(a: Dim, b: Dim, dtype: DType) -> Dim | None:
    if bounds(b)[0] >= 0 or not (_is_data(a) or dtype == INT32):
        return functions.symbolic_truncated_div(a, b)
    # The lowest value over -1 wraps.
    if dtype == INT32:
        return _wrapped(functions.symbolic_truncated_div(a, b))
    return functions.symbolic_truncated_div(a, b) if bounds(a)[0] > -_INT64_END else None


def _comparable(a: Dim, b: Dim) -> tuple[Dim, Dim]:
    """Two values in the same order. A comparison subtracts them, which must not overflow."""
    if lies_within(a - b, _INT64_END // 2) if _is_data(a - b) else _is_count(a - b):
        return a, b
    halves = dims.clamp(dims.floor_div(a, 2) - dims.floor_div(b, 2), -1, 1)
    return 2 * halves + dims.mod(a, 2), dims.mod(b, 2)


def lies_within(dim: Dim, end: int) -> bool:
    low, high = bounds(dim)
    return -end <= low and high < end


def _is_data(dim: Dim) -> bool:
    """Whether it is made of a tensor's elements that may be anything, and not only of sizes."""
    return any(factor.from_data and factor.low < 0 for factor in factors(dim))


def may_have_wrapped(dim: Dim) -> bool:
    """Such a value may still serve as a size, which fails if it overflows. Nothing may be concluded from it."""
    return _is_data(dim) and not all(lies_within(part, _INT64_END) for part in (dim, dim - constant_term(dim)))


def _is_count(dim: Dim) -> bool:
    """Whether it fits in an int64 for tensors that a device could hold."""
    if any(abs(scale) >= _INT64_END // (2 if monomial else 1) for monomial, scale in terms(dim)):
        return False
    return lies_within(dim, _INT64_END) or sum(_reach(*term) for term in terms(dim)) < _INT64_END


def _reach(monomial: Monomial, scale: int) -> int:
    repeats = len(monomial) - len(set(monomial))
    weights = (factor.high if _is_clamped_data(factor) else _factor_weight(factor) for factor in monomial)
    likely = abs(scale) * math.prod(weights) * _LARGEST_SIDE**repeats * _LARGEST_COUNT
    return min(likely, max(map(abs, term_bounds(monomial, scale))))


def _is_clamped_data(factor: Factor) -> bool:
    """What `call` lets pass for a size. It need be no tensor's, so it can be as large as its bound."""
    return isinstance(factor, Operation) and factor.from_data and factor.low >= 0 and factor.high <= _LARGEST_COUNT


@remembered
def _weight(dim: Dim) -> int:
    """How many times as large as a count of elements it can be. A constant is always as large as it can be."""
    reach = sum(_reach(*term) for term in terms(dim))
    return max(-(-reach // _LARGEST_COUNT), abs(constant_term(dim)) // _LARGEST_SIDE, 1)


def _factor_weight(factor: Factor) -> int:
    if not isinstance(factor, Operation) or factor.is_deep or (factor.low, factor.high) == (0, 1):
        return 1
    if (plain := _unwrapped(factor.dim)) != factor.dim:
        return _weight(plain)
    first, last = factor.operands[0], factor.operands[-1]
    if factor.kind is Kind.MOD:  # a remainder is as likely to be large as small
        return max(abs(last) // _LARGEST_SIDE, 1) if isinstance(last, int) else _weight(last)
    if factor.kind is Kind.FLOOR_DIV:
        return max(_weight(first) // (abs(last) if isinstance(last, int) else _weight(last)), 1)
    return (min if factor.kind is Kind.MINIMUM and factor.low >= 0 else max)(map(_weight, factor.operands))
