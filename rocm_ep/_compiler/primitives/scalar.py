"""Builds scalar expressions, folding whatever is already known."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from rocm_ep._compiler.primitives import functions, size_arithmetic
from rocm_ep._compiler.primitives.dtypes import (
    BOOL,
    FLOAT64,
    FLOATS,
    INT64,
    INTEGERS,
    SMALL_INTEGERS,
    DType,
    compute_type,
    highest,
    lowest,
)
from rocm_ep._compiler.primitives.expression import Expression, Form, Function, Lookup, make
from rocm_ep._compiler.primitives.rounding import as_stored, is_rounded
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, variables
from rocm_ep._graph.model import Array

# A plain number takes the type of the expression beside it.
Operand = Expression | int | float

_ONLY_CONSTANTS = frozenset({Form.CONSTANT})
_KNOWN_FORMS = _ONLY_CONSTANTS | {Form.INTEGER}


def constant(value: Any, dtype: DType) -> Expression:
    if isinstance(value, int):
        return _whole_constant(value, dtype)
    dtype = compute_type(dtype)
    return make(Form.CONSTANT, dtype, convert(np.asarray(value), dtype).tobytes())


@functools.lru_cache(maxsize=1024)
def _whole_constant(value: int, dtype: DType) -> Expression:
    is_integer = compute_type(dtype) in INTEGERS
    return constant(np.asarray(value % (1 << 64) if is_integer else value), dtype)  # NumPy has no wider integer


TRUE = make(Form.CONSTANT, BOOL, b"\x01")
FALSE = make(Form.CONSTANT, BOOL, b"\x00")


def constant_value(expression: Expression) -> Array | None:
    if expression.form is not Form.CONSTANT:
        return None
    return np.frombuffer(expression.detail, expression.dtype).reshape(())


def integer(dim: Dim, dtype: DType = INT64) -> Expression:
    return constant(dim, dtype) if isinstance(dim, int) else make(Form.INTEGER, dtype, dims=(dim,))


def result(dtype: DType, lane: int = 0) -> Expression:
    """What the kernel's skeleton has computed."""
    return make(Form.RESULT, compute_type(dtype), lane)


def condition(dim: Dim) -> Expression:
    return integer(dim, BOOL)


def as_dim(expression: Expression) -> Dim | None:
    """The expression as a Dim, if it is an integer or a bool that needs nothing from memory."""
    if expression.form is Form.INTEGER:
        return expression.dims[0]
    if expression.form is not Form.CONSTANT or expression.dtype in FLOATS:
        return None
    return int(np.frombuffer(expression.detail, expression.dtype)[0])


def inside(position: Dim, extent: Dim) -> Expression:
    return all_of([condition(dims.at_least(position, 0)), condition(dims.less(position, extent))])


def call(function: Function, *operands: Operand, dtype: DType | None = None) -> Expression:
    """Applies a function. The result has its first expression's type, unless `dtype` says otherwise."""
    expressions = [operand for operand in operands if isinstance(operand, Expression)]
    like, values = expressions[0].dtype, tuple(expressions)
    if len(values) < len(operands):
        values = tuple([o if isinstance(o, Expression) else constant(o, like) for o in operands])
    dtype = like if dtype is None else dtype
    if (simpler := _shortcut(function, values)) is not None:
        return simpler
    forms = {value.form for value in values}
    if function.fold is not None and forms == _ONLY_CONSTANTS:
        with np.errstate(all="ignore"):
            return constant(function.fold(*map(constant_value, values)), dtype)
    if function.symbolic and forms <= _KNOWN_FORMS and all(v.dtype in size_arithmetic.SYMBOLIC_TYPES for v in values):
        known = [dim for value in values if (dim := as_dim(value)) is not None]
        if len(known) == len(values) and (dim := size_arithmetic.call(function, known, dtype)) is not None:
            return integer(dim, dtype)
    if function in functions.STEP_FUNCTIONS:
        values = tuple(map(as_stored, values))
    return make(Form.CALL, dtype, function, values)


def _shortcut(function: Function, operands: tuple[Expression, ...]) -> Expression | None:
    first, last = operands[0], operands[-1]
    if function is functions.WHERE:
        if first is TRUE or operands[1] is last:
            return operands[1]
        return last if first is FALSE else None
    if function in (functions.AND, functions.OR):
        neutral = TRUE if function is functions.AND else FALSE
        for one, other in ((first, last), (last, first)):
            if one.form is Form.CONSTANT or one is other:
                return other if one is neutral else one
    if function in (functions.MULTIPLY, functions.DIVIDE) and constant_value(last) == 1:
        return first
    return None


def convert(array: Array, dtype: DType) -> Array:
    """What the kernels' conversion gives, for an array."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        if array.dtype in FLOATS and dtype in SMALL_INTEGERS:
            whole = np.trunc(array.astype(np.float64))
            array = np.where((whole >= lowest(dtype)) & (whole <= highest(dtype)), whole, 0).astype(np.int8)
        if array.dtype in FLOATS and dtype in INTEGERS:
            wide = np.trunc(array.astype(np.float64))
            wide = np.where((wide >= -(2.0**63)) & (wide < 2.0**64), wide, 0)
            array = np.where(wide < 2.0**63, wide, wide - 2.0**64).astype(np.int64)
        return array.astype(dtype, copy=False)


def cast(value: Expression, dtype: DType) -> Expression:
    """The value as `dtype` would hold it. As float32 or float64, a half keeps any digits that fusion leaves it."""
    if value.dtype == dtype or is_rounded(value, dtype):
        return value
    if (known := constant_value(value)) is not None:
        return constant(convert(known, dtype), dtype)
    is_symbolic = (
        value.form is Form.INTEGER and dtype in size_arithmetic.SYMBOLIC_TYPES and not variables(value.dims[0])
    )
    if is_symbolic and (dim := size_arithmetic.cast(value.dims[0], dtype)) is not None:
        return integer(dim, dtype)
    if dtype != FLOAT64 and not is_rounded(stored := as_stored(value), dtype):
        value = stored
    return make(Form.CAST, compute_type(dtype), dtype, (value,))


def add(a: Operand, b: Operand) -> Expression:
    return call(functions.ADD, a, b)


def subtract(a: Operand, b: Operand) -> Expression:
    return call(functions.SUBTRACT, a, b)


def multiply(a: Operand, b: Operand) -> Expression:
    return call(functions.MULTIPLY, a, b)


def divide(a: Operand, b: Operand) -> Expression:
    """Integers round towards zero."""
    like = a if isinstance(a, Expression) else b
    assert isinstance(like, Expression)
    return call(functions.DIVIDE if like.dtype in FLOATS else functions.TRUNCATED_DIV, a, b)


def floor_mod(a: Operand, b: Operand) -> Expression:
    """Of integers."""
    return call(functions.FLOOR_MOD, a, b)


def maximum(a: Operand, b: Operand) -> Expression:
    return call(functions.MAXIMUM, a, b)


def minimum(a: Operand, b: Operand) -> Expression:
    return call(functions.MINIMUM, a, b)


def clamp(value: Expression, low: Operand, high: Operand) -> Expression:
    return minimum(maximum(value, low), high)


def less(a: Operand, b: Operand) -> Expression:
    return call(functions.LESS, a, b, dtype=BOOL)


def at_least(a: Operand, b: Operand) -> Expression:
    return call(functions.AT_LEAST, a, b, dtype=BOOL)


def equal(a: Operand, b: Operand) -> Expression:
    return call(functions.EQUAL, a, b, dtype=BOOL)


def is_below(a: Expression, b: Expression) -> Expression:
    """A total order, in which NaN is above every number."""
    if a.dtype not in FLOATS:
        return less(a, b)
    only_b_undefined = all_of([equal(a, a), call(functions.IS_NAN, b, dtype=BOOL)])
    return any_of([less(a, b), only_b_undefined])


def logical_not(value: Expression) -> Expression:
    return call(functions.NOT, value)


def all_of(conditions: Iterable[Expression]) -> Expression:
    result = TRUE
    for item in conditions:
        result = call(functions.AND, result, item)
    return result


def any_of(conditions: Iterable[Expression]) -> Expression:
    result = FALSE
    for item in conditions:
        result = call(functions.OR, result, item)
    return result


def number(dim: Dim, dtype: DType) -> Expression:
    """A size or an index, as a value of any type."""
    return cast(integer(dim), dtype)


def where(test: Expression, a: Operand, b: Operand) -> Expression:
    """Both sides are evaluated, so a load that could be out of range needs a mask of its own."""
    like = a if isinstance(a, Expression) else b
    assert isinstance(like, Expression)
    sides = [side if isinstance(side, Expression) else constant(side, like.dtype) for side in (a, b)]
    return call(functions.WHERE, test, *sides, dtype=like.dtype)


def lookup(position: Expression, extent: Dim) -> Dim:
    """An integer expression as an index. The caller has clamped it to lie from 0 up to `extent`."""
    if (known := as_dim(position)) is not None:
        return known
    if extent not in position.lookups:
        position.lookups[extent] = Lookup(position, extent)
    return position.lookups[extent].dim


def clamped_lookup(position: Expression, extent: Dim) -> Dim:
    """The index nearest to any number. A real one is truncated first, and NaN gives 0."""
    if position.dtype in FLOATS:
        position = clamp(position, 0, 2.0**62)
    return lookup(maximum(minimum(cast(position, INT64), integer(extent - 1)), 0), extent)


def check(position: Expression, extent: Dim, message: str, mask: Expression = TRUE) -> Expression:
    """Whether -extent <= position < extent. Where it is not, and `mask` holds, the run fails with `message`."""
    known = as_dim(position)
    if mask is FALSE or (
        known is not None and dims.all_of([dims.at_least(known, -extent), dims.less(known, extent)]) == 1
    ):
        return mask
    return make(Form.CHECK, BOOL, message, (position, mask), (extent,))


def checked(test: Expression, message: str) -> Expression:
    """The test's value. Where it is false, the run fails with `message`."""
    return check(cast(logical_not(test), INT64), 1, message)


def checked_lookup(position: Expression, extent: Dim, message: str) -> tuple[Dim, Expression]:
    """An index from data, which counts from the end where negative, and the mask that loads through it need."""
    position = cast(position, INT64)
    valid = check(position, extent, message)
    wrapped = where(less(position, 0), add(position, integer(extent)), position)
    return lookup(where(valid, wrapped, 0), extent), valid
