"""Finds out whether a map reads no element of a tensor twice, and if so, which of its elements reads which."""

from typing import NamedTuple

from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import row_major
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.tensor import Loop, Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.checks import Checks
from rocm_ep._compiler.symbolic.indexing import Index, count, extents, flatten, reshaped_index
from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import (
    Dim,
    Factor,
    Substitution,
    Variable,
    coefficients,
    factors,
    never_negative,
    sole_factor,
    variables,
)


class Reader(NamedTuple):
    point: Index  # of the map's loop
    exists: Expression  # false for an element that no point reads; `point` may then be out of range


def reader_of(element: Index, load: Expression, loop: Loop, checks: Checks) -> Reader | None:
    """Where in `loop` the load reads `element`; None unless it is sure to read none twice."""
    if load.operands[0] is not scalar.TRUE:
        return None
    varying = [variable for variable in loop if variable.extent != 1]
    found = _through_transpose(element, load, varying, checks) or _through_reshape(element, load, varying, checks)
    is_whole = found is not None
    if (found := _through_digits(element, load, varying) if found is None else found) is None:
        return None
    point = tuple(found.get(variable, 0) for variable in loop)
    if is_whole or checks.same(count(loop), load.detail.size):
        return Reader(point, scalar.TRUE)
    there = Substitution(dict(zip(loop, point, strict=True)))
    inside = (scalar.inside(found[variable], variable.extent) for variable in varying)
    meets = (scalar.condition(dims.equal(there(dim), value)) for dim, value in zip(load.dims, element, strict=True))
    return Reader(point, scalar.all_of([*inside, *meets]))


def _through_transpose(
    element: Index, load: Expression, loop: list[Variable], checks: Checks
) -> dict[Factor, Dim] | None:
    found: dict[Factor, Dim] = {}
    for position, size, value in zip(load.dims, load.detail.shape, element, strict=True):
        if size != 1:
            variable = sole_factor(position)
            if not isinstance(variable, Variable) or variable in found or not checks.same(variable.extent, size):
                return None
            found[variable] = value
    return found if found.keys() == set(loop) else None


def _through_reshape(
    element: Index, load: Expression, loop: list[Variable], checks: Checks
) -> dict[Factor, Dim] | None:
    source: Tensor = load.detail
    for order in dict.fromkeys((source.order, row_major(source.rank))):
        shape = [source.shape[axis] for axis in order]
        nested = _nesting(flatten([load.dims[axis] for axis in order], shape), loop)
        if nested is not None and checks.same(count(nested), source.size):
            index = reshaped_index([element[axis] for axis in order], shape, extents(nested))
            return dict(zip(nested, index, strict=True))
    return None


def _nesting(offset: Dim, loop: list[Variable]) -> Loop | None:
    """The variables, outermost first, if `offset` is their row-major position."""
    nested: Loop = ()
    for _ in loop:
        stride = count(nested)
        inner = (v for v in loop if v in variables(offset) and v not in variables(offset - v.dim * stride))
        if (variable := next(inner, None)) is None:
            return None
        nested, offset = (variable, *nested), offset - variable.dim * stride
    return nested if offset == 0 else None


def _through_digits(element: Index, load: Expression, loop: list[Variable]) -> dict[Factor, Dim] | None:
    """For crops, rolls and shuffles, which cut each variable into digits by division and then deal those out.

    Each step is a deduction that holds wherever the load reads `element`, so no two points can read the same one.
    """
    known: dict[Factor, Dim] = {}
    equations = list(zip(load.dims, element, strict=True))
    remainders: list[Operation] = []
    while equations:
        digits = _digits(*equations.pop())
        if digits is None:
            return None
        remainders += (d for d in digits if isinstance(d, Operation) and d.kind is Kind.MOD and d not in known)
        known = digits | known
        for remainder in list(remainders):
            if (equation := _dividend(remainder, known)) is not None:
                remainders.remove(remainder)
                equations.append(equation)
    return {variable: known[variable] for variable in loop} if known.keys() >= set(loop) else None


def _digits(position: Dim, value: Dim) -> dict[Factor, Dim] | None:
    """The value of each varying factor of `position`, if all below one add up to less than its scale."""
    parts = coefficients(position)
    start = parts.pop((), 0)
    if any(len(part) > 1 or part[0].low < 0 or not never_negative(scale) for part, scale in parts.items()):
        return None
    scales = {part[0]: scale for part, scale in parts.items()}
    position, value = position - start, value - start
    digits: dict[Factor, Dim] = {}
    while scales:
        leading = (d for d, scale in scales.items() if never_negative(scale - 1 - (position - d.dim * scale)))
        if (digit := next(leading, None)) is None:
            return None
        scale = scales.pop(digit)
        digits[digit] = dims.floor_div(value, scale)
        position, value = position - digit.dim * scale, dims.mod(value, scale)
    return digits


def _dividend(remainder: Operation, known: dict[Factor, Dim]) -> tuple[Dim, Dim] | None:
    """What the remainder is of, and its value: given the quotient, or if it spans no more than the divisor."""
    dividend, divisor = remainder.operands
    if variables(divisor):
        return None
    start = coefficients(dividend).get((), 0)
    if never_negative(dividend - start) and never_negative(divisor - 1 - (dividend - start)):
        return dividend - start, dims.mod(known[remainder] + dims.mod(-start, divisor), divisor)
    quotient = dims.floor_div(dividend, divisor)
    if any(factor.variables and factor not in known for factor in factors(quotient)):
        return None
    return dividend, Substitution(known)(quotient) * divisor + known[remainder]
