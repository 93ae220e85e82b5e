"""A `Dim` is an int, or a polynomial with integer coefficients over factors that are not known yet."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Generic, TypeAlias, TypeVar, cast

_serials = itertools.count()
_by_serial = attrgetter("serial")
_MOST_RECURSIVE_DEPTH = 8
NO_VARIABLES: frozenset[Leaf] = frozenset()
_Value = TypeVar("_Value")
_Function = TypeVar("_Function", bound=Callable[..., object])


class cached_property(Generic[_Value]):  # noqa: N801
    """As functools', which before Python 3.12 takes a lock that costs more than most of these values do."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: object, owner: object = None) -> _Value:
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


class Factor:
    """What polynomials are made of. Factors compare by identity.

    A size can be made of all the sizes before it, so a factor holds only a summary of what lies under it.
    """

    youngest: Leaf
    variables = NO_VARIABLES
    has_symbols = False
    from_data = False  # one of its symbols is a tensor's element, not an input's size
    parts: tuple[Factor, ...] = ()  # the factors of its operands, which are all older
    depth = 0
    varying_depth = 0  # through the parts that have variables
    bulk = 0  # as for a polynomial

    def __init__(self, low: int, high: int) -> None:
        # Orders terms by age, so that equal work gives equal kernel source.
        self.serial = next(_serials)
        self.low, self.high = low, high
        # By their terms, those in which this is the latest factor, so that equal ones are one object and die with it.
        self.polynomials: dict[Terms, Polynomial] = {}

    @property
    def is_deep(self) -> bool:
        """Whether its parts nest too deeply for a function to recurse through them."""
        return self.depth > _MOST_RECURSIVE_DEPTH

    @cached_property
    def dim(self) -> Dim:
        return self.low if self.low == self.high else self.polynomial((((self,), 1),))

    def polynomial(self, terms: Terms) -> Polynomial:
        """The terms are in order, and this is the latest of their factors."""
        return self.polynomials.get(terms) or self.polynomials.setdefault(terms, Polynomial(terms, self))

    @property
    def ceiling(self) -> Dim:
        """An upper bound that is the same throughout a kernel."""
        return self.high if self.variables else self.dim

    def rebuilt(self, replace: Callable[[Dim], Dim]) -> Dim:
        """This factor, with `replace` applied to what it is made of."""
        del replace
        return self.dim


class Leaf(Factor):
    """A factor that has no parts."""

    varies = False  # from one thread or loop turn to the next

    def __init__(self, low: int, high: int) -> None:
        super().__init__(low, high)
        self.youngest = self
        self.variables = frozenset((self,) if self.varies else ())
        # The operations whose youngest leaf this is, so that equal ones are one object and die with it.
        self.operations: dict[object, Factor] = {}
        self.answers: dict[object, object] = {}  # likewise, those of `remembered` functions


class Symbol(Leaf):
    """An integer that the plan learns at run time, before the kernels that use it start."""

    has_symbols = True

    def __init__(self, name: str, low: int, high: int, *, from_data: bool = False) -> None:
        super().__init__(low, high)
        self.name = name
        self.from_data = from_data

    def __repr__(self) -> str:
        return self.name


class Variable(Leaf):
    """An index that takes each value from 0 up to `extent`."""

    varies = True

    def __init__(self, extent: Dim) -> None:
        super().__init__(0, max(bounds(extent)[1] - 1, 0))
        self.extent = extent

    @property
    def ceiling(self) -> Dim:
        return self.extent - 1

    def __repr__(self) -> str:
        return f"i{self.serial}"


class Polynomial:
    """Immutable, and never constant: arithmetic gives a plain int where it can.

    Two that are written alike are one object, which is sufficient for equal values but not necessary. So a layer
    that repeats another's sizes finds all that is known about them.
    """

    def __init__(self, terms: Terms, latest: Factor) -> None:
        self.terms, self._latest = terms, latest
        self.fingerprint = object()  # a key that stands for it, and keeps no factor alive
        youngest, variables = latest.youngest, latest.variables
        for monomial, _ in terms:
            for factor in monomial:
                if factor is not latest:
                    if factor.youngest.serial > youngest.serial:
                        youngest = factor.youngest
                    if not factor.variables <= variables:
                        variables |= factor.variables
        self.youngest: Leaf = youngest
        self.variables: frozenset[Leaf] = variables

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int):
            return from_terms(self.terms + other.terms)
        if other == 0:
            return self
        terms, (monomial, constant) = self.terms, self.terms[-1]
        if not monomial:
            terms, other = terms[:-1], constant + other
        return self._latest.polynomial((*terms, ((), other)) if other else terms)

    __radd__ = __add__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            return self + -other
        return from_terms([*self.terms, *[(monomial, -scale) for monomial, scale in other.terms]])

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            return self._latest.polynomial(tuple([(monomial, scale * other) for monomial, scale in self.terms]))
        if len(self.terms) == len(other.terms) == 1:
            ((m, a),), ((n, b),) = self.terms, other.terms
            monomial = monomial_product(m, n)
            return monomial[-1].polynomial(((monomial, a * b),))
        return from_terms([(monomial_product(m, n), a * b) for m, a in self.terms for n, b in other.terms])

    __rmul__ = __mul__

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple({factor: None for monomial, _ in self.terms for factor in monomial})

    @cached_property
    def has_symbols(self) -> bool:
        return any(factor.has_symbols for factor in self.factors)

    @cached_property
    def bulk(self) -> int:
        """The factors in its varying terms, and in theirs in turn, if no operation were shared."""
        varying = (monomial for monomial, _ in self.terms if any(factor.variables for factor in monomial))
        return sum(map(len, varying)) + sum(factor.bulk for factor in self.factors)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        low = high = 0
        for monomial, scale in self.terms:
            least, most = term_bounds(monomial, scale)
            low, high = low + least, high + most
        return low, high

    @cached_property
    def ceiling(self) -> Dim:
        parts: list[Dim] = []
        for monomial, scale in self.terms:
            if not any(factor.variables for factor in monomial):
                parts.append(from_terms([(monomial, scale)]))
            elif any(factor.low < 0 for factor in monomial):
                parts.append(term_bounds(monomial, scale)[1])
            elif scale > 0:
                parts.append(scale * product(factor.ceiling for factor in monomial))
            else:
                parts.append(scale * product(factor.low if factor.variables else factor.dim for factor in monomial))
        return total(parts)

    def __repr__(self) -> str:
        products = [
            "*".join([str(scale)] * (scale != 1 or not monomial) + [repr(factor) for factor in monomial])
            for monomial, scale in self.terms
        ]
        return " + ".join(products).replace("+ -", "- ")


Dim: TypeAlias = int | Polynomial
Monomial: TypeAlias = tuple[Factor, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]


def remembered(function: _Function) -> _Function:
    """Caches a pure function of dims for as long as they live. The lanes of a vector ask the same things."""

    @functools.wraps(function)
    def lookup(*dims: Dim) -> object:
        owner = None
        for dim in dims:
            if not isinstance(dim, int) and (owner is None or dim.youngest.serial > owner.serial):
                owner = dim.youngest
        if owner is None:
            return function(*dims)
        key = (function, dims)
        if (answer := owner.answers.get(key)) is None:
            answer = owner.answers[key] = function(*dims)
        return answer

    return cast(_Function, lookup)


def terms(dim: Dim) -> Terms:
    """The terms, highest degree first and the constant last."""
    if isinstance(dim, int):
        return (((), dim),) if dim else ()
    return dim.terms


def from_terms(parts: Iterable[tuple[Monomial, int]]) -> Dim:
    scales: dict[Monomial, int] = {}
    for monomial, scale in parts:
        scales[monomial] = scales.get(monomial, 0) + scale
    kept = [term for term in scales.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=_term_order)
    if not kept or not kept[0][0]:
        return kept[0][1] if kept else 0
    latest = kept[0][0][-1]
    for monomial, _ in kept:
        if monomial and monomial[-1].serial > latest.serial:
            latest = monomial[-1]
    return latest.polynomial(tuple(kept))


def _term_order(term: tuple[Monomial, int]) -> tuple[int, ...]:
    return -len(term[0]), *map(_by_serial, term[0])


def monomial_product(left: Monomial, right: Monomial) -> Monomial:
    return tuple(sorted(left + right, key=_by_serial)) if left and right else left or right


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def total(dims: Iterable[Dim]) -> Dim:
    return from_terms([term for dim in dims for term in terms(dim)])


def coefficients(dim: Dim) -> dict[Monomial, Dim]:
    """What multiplies each product of varying factors. The empty product has the terms with no variables."""
    parts: dict[Monomial, list[tuple[Monomial, int]]] = {}
    for monomial, scale in terms(dim):
        fixed = tuple(factor for factor in monomial if not factor.variables)
        parts.setdefault(tuple(factor for factor in monomial if factor.variables), []).append((fixed, scale))
    return {varying: from_terms(fixed) for varying, fixed in parts.items()}


def constant_term(dim: Dim) -> int:
    if isinstance(dim, int):
        return dim
    monomial, scale = dim.terms[-1]
    return 0 if monomial else scale


def common_divisor(dim: Dim) -> int:
    """The largest int that visibly divides `dim`; 0 for zero."""
    return math.gcd(*(scale for _, scale in terms(dim)))


def sole_factor(dim: Dim) -> Factor | None:
    """The factor that `dim` is, if it is nothing more."""
    if isinstance(dim, int) or len(dim.terms) > 1:
        return None
    monomial, scale = dim.terms[0]
    return monomial[0] if scale == len(monomial) == 1 else None


def factors(dim: Dim) -> tuple[Factor, ...]:
    return () if isinstance(dim, int) else dim.factors


def walk_factors(roots: Iterable[Factor], skip: Callable[[Factor], bool] = lambda _: False) -> list[Factor]:
    """Every factor in `roots` and under them, once, each after its parts. It does not go into those that it skips."""
    found: set[Factor] = set()
    pending = list(roots)
    while pending:
        factor = pending.pop()
        if factor not in found and not skip(factor):
            found.add(factor)
            pending += factor.parts
    return sorted(found, key=_by_serial)


def deep_parts(factor: Factor, is_done: Callable[[Factor], bool]) -> Sequence[Factor]:
    """What a recursive function that keeps its results must take first, in order, so that its stack stays short."""
    return walk_factors(factor.parts, lambda part: not part.is_deep or is_done(part)) if factor.is_deep else ()


def leaves(dim: Dim) -> frozenset[Leaf]:
    """This walks all of `dim`, which may be as large as the model. `age` and `is_from_data` do not."""
    return frozenset(factor for factor in walk_factors(factors(dim)) if isinstance(factor, Leaf))


def age(dim: Dim) -> int:
    """The serial of its youngest leaf; -1 for an int."""
    return -1 if isinstance(dim, int) else dim.youngest.serial


def is_from_data(dim: Dim) -> bool:
    return any(factor.from_data for factor in factors(dim))


def variables(dim: Dim) -> frozenset[Leaf]:
    return NO_VARIABLES if isinstance(dim, int) else dim.variables


def bounds(dim: Dim) -> tuple[int, int]:
    return (dim, dim) if isinstance(dim, int) else dim.bounds


def term_bounds(monomial: Monomial, scale: int) -> tuple[int, int]:
    low = high = scale
    for factor in monomial:
        if low >= 0 and factor.low >= 0:
            low, high = low * factor.low, high * factor.high
        else:
            corners = (low * factor.low, low * factor.high, high * factor.low, high * factor.high)
            low, high = min(corners), max(corners)
    return low, high


def ceiling(dim: Dim) -> Dim:
    """An upper bound of `dim` that has no variables."""
    return dim if isinstance(dim, int) or not dim.variables else dim.ceiling


def never_negative(dim: Dim) -> bool:
    """Whether `dim >= 0` can be proved."""
    if isinstance(dim, int):
        return dim >= 0
    return dim.bounds[0] >= 0 or (bool(dim.variables) and bounds(ceiling(-dim))[1] <= 0)


class Substitution:
    """Replaces factors wherever they occur, and simplifies the result."""

    def __init__(self, replacements: Mapping[Factor, Dim]) -> None:
        self._known: dict[Factor, Dim] = {}
        self._variables: set[Leaf] = set()
        self._first_uniform = math.inf  # the least age of a replaced factor that has no variables
        for factor, value in replacements.items():
            self.add(factor, value)

    def add(self, factor: Factor, value: Dim) -> None:
        self._known[factor] = value
        if factor.variables:
            self._variables |= factor.variables
        else:
            self._first_uniform = min(self._first_uniform, factor.youngest.serial)

    def __call__(self, dim: Dim) -> Dim:
        if isinstance(dim, int) or self._is_untouched(dim):
            return dim
        if (factor := sole_factor(dim)) is not None:
            return self._factor(factor)
        parts: list[tuple[Monomial, int]] = []
        for monomial, scale in dim.terms:
            kept: list[Factor] = []
            changed: Dim = 1
            for factor in monomial:
                if (value := self._factor(factor)) is factor.dim and not isinstance(value, int):
                    kept.append(factor)
                else:
                    changed = changed * value
            parts += [(monomial_product(tuple(kept), other), scale * times) for other, times in terms(changed)]
        return from_terms(parts)

    def _is_untouched(self, item: Polynomial | Factor) -> bool:
        return item.variables.isdisjoint(self._variables) and item.youngest.serial < self._first_uniform

    def _factor(self, factor: Factor) -> Dim:
        if factor not in self._known:
            if self._is_untouched(factor):
                return factor.dim
            for part in (*deep_parts(factor, lambda part: part in self._known or self._is_untouched(part)), factor):
                self._known[part] = part.rebuilt(self)
        return self._known[factor]
