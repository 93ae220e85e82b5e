"""Finds the range of keys outside which a mask makes a score -infinity, so that attention can skip their tiles."""

import functools
import math
from collections.abc import Iterator

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import FLOATS, INT64
from rocm_ep._compiler.primitives.expression import SKELETON_RESULT, Expression, Form
from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable, sole_factor, variables

_FARTHEST = 1 << 61  # a limit from data is clamped to this, so that moving it cannot overflow

# Holds where the two add up to zero or more. Only the index can depend on the key.
_Inequality = tuple[Dim, Expression]


def visible_keys(score: Expression, key: Variable) -> tuple[Expression, Expression] | None:
    """The first, which is not negative, and the end, which is not past the last; None if nothing limits them."""
    while score.form is Form.CAST and score.detail in FLOATS:
        score = score.operands[0]
    if score.detail is not functions.WHERE or scalar.constant_value(score.operands[2]) != -math.inf:
        return None
    firsts, ends = [scalar.integer(0)], [scalar.integer(key.extent)]
    for index, rest in _inequalities(score.operands[0]):
        if key in rest.variables or SKELETON_RESULT in rest.variables:
            continue
        if key not in variables(index - key.dim):
            firsts.append(scalar.subtract(scalar.integer(key.dim - index), rest))
        elif key not in variables(index + key.dim):
            ends.append(scalar.add(scalar.integer(index + key.dim + 1), rest))
    if len(firsts) == len(ends) == 1:
        return None
    return functools.reduce(scalar.maximum, firsts), functools.reduce(scalar.minimum, ends)


def _inequalities(condition: Expression) -> Iterator[_Inequality]:
    """Some of those that it implies."""
    if condition.form is Form.INTEGER:
        yield from ((index, scalar.integer(0)) for index in _never_negative_under(condition.dims[0]))
    elif condition.detail is functions.AND:
        for operand in condition.operands:
            yield from _inequalities(operand)
    elif condition.detail is functions.LESS and condition.operands[0].dtype == INT64:
        lower, upper = condition.operands
        if (index := scalar.as_dim(lower)) is not None:
            yield -1 - index, scalar.clamp(upper, -_FARTHEST, _FARTHEST)
        elif (index := scalar.as_dim(upper)) is not None:
            yield index - 1, scalar.subtract(0, scalar.clamp(lower, -_FARTHEST, _FARTHEST))


def _never_negative_under(condition: Dim) -> Iterator[Dim]:
    operation = sole_factor(condition)
    if isinstance(operation, Operation) and operation.kind is Kind.NOT_NEGATIVE:
        yield operation.operands[0]
    elif isinstance(operation, Operation) and operation.kind is Kind.SELECT and operation.operands[2] == 0:
        for operand in operation.operands[:2]:
            yield from _never_negative_under(operand)
