"""What a polynomial cannot express: division, extremes and conditions. A condition is a Dim that is 1 or 0.

Division rounds down, and by zero gives 0. Inside a kernel a divisor is always an extent, so it is taken to be
positive there: with an empty extent, no thread uses the result.
"""

import enum
import math
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from rocm_ep._compiler.symbolic.polynomial import (
    Dim,
    Factor,
    Leaf,
    Monomial,
    Polynomial,
    age,
    bounds,
    cached_property,
    ceiling,
    coefficients,
    common_divisor,
    constant_term,
    deep_parts,
    from_terms,
    never_negative,
    remembered,
    sole_factor,
    terms,
    total,
    variables,
)

# No register holds a value this far out. Without a limit, each product could double the length of its bounds.
_FARTHEST_BOUND = 1 << 256
_MOST_OPEN_FACTORS = 32
_MOST_SHOWN_DEPTH = 4


class Kind(enum.Enum):
    FLOOR_DIV = "floor_div"
    MOD = "mod"
    MINIMUM = "minimum"
    MAXIMUM = "maximum"
    NOT_NEGATIVE = "not_negative"
    IS_ZERO = "is_zero"
    SELECT = "select"
    BRACKET = "bracket"  # its operand, which arithmetic does not multiply out

    __hash__ = object.__hash__  # Enum's is written in Python


class Operation(Factor):
    def __init__(self, kind: Kind, operands: tuple[Dim, ...], low: int, high: int) -> None:
        super().__init__(
            min(max(low, -_FARTHEST_BOUND), _FARTHEST_BOUND - 1), min(max(high, 1 - _FARTHEST_BOUND), _FARTHEST_BOUND)
        )
        self.kind, self.operands = kind, operands
        self.youngest = _youngest(operands)
        for operand in operands:
            if not isinstance(operand, int):
                self.parts += operand.factors
                self.variables |= operand.variables
        for part in self.parts:
            self.has_symbols |= part.has_symbols
            self.from_data |= part.from_data
            self.depth = max(self.depth, 1 + part.depth)
        if self.variables:
            self.varying_depth = 1 + max(map(attrgetter("varying_depth"), self.parts))
            self.bulk = sum(operand.bulk for operand in operands if isinstance(operand, Polynomial))

    @cached_property
    def ceiling(self) -> Dim:
        if not self.variables:
            return self.dim
        for part in deep_parts(self, lambda part: not part.variables or "ceiling" in vars(part)):
            ceiling(part.dim)
        first, last = self.operands[0], self.operands[-1]
        if self.kind is Kind.FLOOR_DIV and not variables(last):
            count, rest = _divide(ceiling(first) + 1, last)
            return count - 1 if rest == 0 else floor_div(ceiling(first), last)
        if self.kind is Kind.MOD:
            return ceiling(last) - 1
        if self.kind is Kind.MINIMUM:
            return ceiling(last)
        if self.kind in (Kind.MAXIMUM, Kind.SELECT):
            return maximum(ceiling(self.operands[-2]), ceiling(last))
        return self.high

    def rebuilt(self, replace: Callable[[Dim], Dim]) -> Dim:
        operands = tuple(map(replace, self.operands))
        return self.dim if operands == self.operands else _BUILDERS[self.kind](*operands)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.operands)) if self.depth <= _MOST_SHOWN_DEPTH else "..."
        return f"{self.kind.value}({shown})"


def _youngest(operands: Iterable[Dim]) -> Leaf:
    operand = max(operands, key=age)
    assert isinstance(operand, Polynomial)
    return operand.youngest


def _operation(kind: Kind, operands: tuple[Dim, ...], low: int, high: int) -> Dim:
    youngest = _youngest(operands)
    if (found := youngest.operations.get((kind, operands))) is None:
        found = youngest.operations[kind, operands] = Operation(kind, operands, low, high)
    return found.dim


def shortened(dim: Dim) -> Dim:
    """The same value, with a bracket around each of its `coefficients` that is long.

    A size, an offset or a stride that each node of a chain builds on would otherwise grow with the chain.
    """
    if not _is_long(dim):
        return dim
    return total(from_terms([(varying, 1)]) * _bracket(fixed) for varying, fixed in coefficients(dim).items())


def _is_long(dim: Dim) -> bool:
    if isinstance(dim, int) or len(dim.terms) * len(dim.terms[0][0]) <= _MOST_OPEN_FACTORS:  # the first is the longest
        return False
    return sum(len(monomial) for monomial, _ in dim.terms) > _MOST_OPEN_FACTORS


def _bracket(dim: Dim) -> Dim:
    if not _is_long(dim):
        return dim
    shift = constant_term(dim)
    unit = common_divisor(dim - shift)  # these two stay in sight, since vectors rely on them
    inner = _divide(dim - shift, unit)[0]
    return unit * _operation(Kind.BRACKET, (inner,), *bounds(inner)) + shift


def _without(monomial: Monomial, part: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in part:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


@remembered
def _divide(dividend: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """Long division: a quotient and a rest such that dividend == quotient * divisor + rest."""
    if isinstance(divisor, int):
        quotient = from_terms((m, s // divisor) for m, s in terms(dividend) if not m or s % divisor == 0)
        return quotient, dividend - quotient * divisor
    lead, lead_scale = divisor.terms[0]
    quotient = 0
    while True:
        step = from_terms(
            (rest, scale // lead_scale)
            for monomial, scale in terms(dividend)
            if scale % lead_scale == 0 and (rest := _without(monomial, lead)) is not None
        )
        if step == 0:
            return quotient, dividend
        quotient, dividend = quotient + step, dividend - step * divisor


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The quotient, if the divisor visibly divides the dividend."""
    if divisor == 0:
        return None
    quotient, rest = _divide(dividend, divisor)
    return quotient if rest == 0 else None


def _is_below(dim: Dim, limit: Dim) -> bool:
    return never_negative(dim) and never_negative(limit - 1 - dim)


def _split_unit(dividend: Dim, divisor: Dim) -> tuple[int, Dim, Dim] | None:
    """Writes the dividend as unit * coarse + fine, where the unit divides the divisor and 0 <= fine < unit."""
    unit = common_divisor(divisor)
    for scale in sorted((abs(scale) for monomial, scale in terms(dividend) if monomial), reverse=True):
        unit = math.gcd(unit, scale)
        if unit == 1:
            break
        coarse, fine = _divide(dividend, unit)
        if _is_below(fine, unit):
            return unit, coarse, fine
    return None


def _is_positive(dividend: Dim, divisor: Dim) -> bool:
    return bounds(divisor)[0] > 0 or (not isinstance(divisor, int) and bool(variables(dividend)))


@remembered
def floor_div(dividend: Dim, divisor: Dim) -> Dim:
    if divisor == 0 or dividend == 0:
        return 0
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    if bounds(divisor)[1] < 0:
        return floor_div(-dividend, -divisor)
    if not _is_positive(dividend, divisor):
        reach = max(map(abs, bounds(dividend)))
        signed = bounds(dividend)[0] < 0 or bounds(divisor)[0] < 0
        return _operation(Kind.FLOOR_DIV, (dividend, divisor), -reach if signed else 0, reach)
    quotient, rest = _divide(dividend, divisor)
    if rest == 0 or _is_below(rest, divisor):
        return quotient
    if never_negative(dividend) and not never_negative(rest):
        quotient, rest = 0, dividend  # unsigned division is cheaper than a smaller dividend
    if split := _split_unit(rest, divisor):
        return quotient + floor_div(split[1], _divide(divisor, split[0])[0])
    inner = sole_factor(rest - constant_term(rest))
    if isinstance(divisor, int) and isinstance(inner, Operation) and inner.kind is Kind.FLOOR_DIV:
        inner_dividend, inner_divisor = inner.operands
        if isinstance(inner_divisor, int):
            return quotient + floor_div(inner_dividend + constant_term(rest) * inner_divisor, inner_divisor * divisor)
    low, high = bounds(rest)
    corners = [end // max(size, 1) for end in (0 if never_negative(rest) else low, high) for size in bounds(divisor)]
    return quotient + _operation(Kind.FLOOR_DIV, (rest, divisor), min(corners), max(corners))


def ceil_div(dividend: Dim, divisor: Dim) -> Dim:
    """For a positive divisor."""
    return floor_div(dividend + divisor - 1, divisor)


@remembered
def mod(dividend: Dim, divisor: Dim) -> Dim:
    if divisor == 0 or dividend == 0:
        return 0
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend % divisor
    rest = _divide(dividend, divisor)[1]
    if rest == 0:
        return 0
    low, high = bounds(divisor)
    if not _is_positive(dividend, divisor):
        return _operation(Kind.MOD, (dividend, divisor), min(low + 1, 0), max(high - 1, 0))
    if _is_below(rest, divisor):
        return rest
    if never_negative(dividend) and not never_negative(rest):
        rest = dividend
    if split := _split_unit(rest, divisor):
        unit, coarse, fine = split
        return unit * mod(coarse, _divide(divisor, unit)[0]) + fine
    return _operation(Kind.MOD, (rest, divisor), 0, max(high - 1, 0))


def minimum(a: Dim, b: Dim) -> Dim:
    if never_negative(b - a):
        return a
    if never_negative(a - b):
        return b
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return _operation(Kind.MINIMUM, (a, b), min(a_low, b_low), min(a_high, b_high))


def maximum(a: Dim, b: Dim) -> Dim:
    if never_negative(a - b):
        return a
    if never_negative(b - a):
        return b
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return _operation(Kind.MAXIMUM, (a, b), max(a_low, b_low), max(a_high, b_high))


def clamp(dim: Dim, low: Dim, high: Dim) -> Dim:
    return minimum(maximum(dim, low), high)


@remembered
def _not_negative(dim: Dim) -> Dim:
    if never_negative(dim):
        return 1
    if never_negative(-1 - dim):
        return 0
    # Dividing out what the terms share lets the lanes of a vector share one test.
    unit = common_divisor(dim - constant_term(dim))
    return _operation(Kind.NOT_NEGATIVE, (_divide(dim, unit)[0],), 0, 1)


def _is_zero(dim: Dim) -> Dim:
    if isinstance(dim, int):
        return int(dim == 0)
    if never_negative(dim - 1) or never_negative(-1 - dim):
        return 0
    return _operation(Kind.IS_ZERO, (dim if dim.terms[0][1] > 0 else -dim,), 0, 1)


def at_least(a: Dim, b: Dim) -> Dim:
    return _not_negative(a - b)


def less(a: Dim, b: Dim) -> Dim:
    return _not_negative(b - a - 1)


def equal(a: Dim, b: Dim) -> Dim:
    return _is_zero(a - b)


def select(condition: Dim, a: Dim, b: Dim) -> Dim:
    if isinstance(condition, int) or a == b:
        return a if condition != 0 else b
    if (a, b) == (1, 0) and bounds(condition) == (0, 1):
        return condition
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return _operation(Kind.SELECT, (condition, a, b), min(a_low, b_low), max(a_high, b_high))


def all_of(conditions: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for condition in dict.fromkeys(conditions):
        result = select(condition, result, 0)
    return result


def any_of(conditions: Iterable[Dim]) -> Dim:
    result: Dim = 0
    for condition in dict.fromkeys(conditions):
        result = select(condition, 1, result)
    return result


def pick(position: Dim, choices: Sequence[Dim]) -> Dim:
    """`choices[position]`, or 0 if there is none."""
    result: Dim = 0
    for candidate, choice in enumerate(choices):
        result = select(equal(position, candidate), choice, result)
    return result


def without_flagged(items: Sequence[Dim], flags: Sequence[Dim], flagged: int) -> list[Dim]:
    """The items whose flag is 0, where `flagged` of the flags are 1."""
    result: list[Dim] = [0] * (len(items) - flagged)
    for position, (item, flag) in enumerate(zip(items, flags, strict=True)):
        place = position - total(flags[:position])
        result = [select(select(flag, 0, equal(place, slot)), item, old) for slot, old in enumerate(result)]
    return result


def absolute(dim: Dim) -> Dim:
    return maximum(maximum(dim, -dim), 0)


_BUILDERS: dict[Kind, Callable[..., Dim]] = {
    Kind.FLOOR_DIV: floor_div,
    Kind.MOD: mod,
    Kind.MINIMUM: minimum,
    Kind.MAXIMUM: maximum,
    Kind.NOT_NEGATIVE: _not_negative,
    Kind.IS_ZERO: _is_zero,
    Kind.SELECT: select,
    Kind.BRACKET: shortened,
}
