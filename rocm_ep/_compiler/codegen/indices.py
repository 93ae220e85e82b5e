"""Writes a hook's integer arithmetic. Whatever is the same for every thread is left to the host."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from rocm_ep._compiler.codegen.parameters import Parameters
from rocm_ep._compiler.primitives.expression import SKELETON_RESULT, Lookup
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import (
    Dim,
    Factor,
    Leaf,
    Monomial,
    Variable,
    bounds,
    coefficients,
    deep_parts,
    from_terms,
    never_negative,
    terms,
    variables,
)

LARGEST_LITERAL = 8
_RECIPROCAL_SCALE = 1 << 62  # as quotient() in kernels/math.cuh expects
_SHORT_RECIPROCAL_SCALE = 1 << 32
# NVRTC's time grows exponentially with the minima and maxima nested in an address: 16 take minutes.
_MOST_NESTED_CLAMPS = 5
_VALUE_NAME = re.compile(r"(?<![.\w])v\d+")
_FORMATS = {
    Kind.FLOOR_DIV: "floor_div<Index>({0}, {1})",
    Kind.MOD: "floor_mod<Index>({0}, {1})",
    Kind.MINIMUM: "lesser<Index>({0}, {1})",
    Kind.MAXIMUM: "greater<Index>({0}, {1})",
    Kind.NOT_NEGATIVE: "{0} >= 0",
    Kind.IS_ZERO: "{0} == 0",
    Kind.SELECT: "{0} != 0 ? {1} : {2}",
}


class BlockWide(Variable):
    """It is mostly the same in all of a block's threads. Dividing it is then cheap, so even a small divisor is an
    argument, and more layers share a kernel."""


class IndexWriter:
    """The statements of one function. It takes what depends on variables that it lacks from an `early` one."""

    def __init__(self, parameters: Parameters, names: Mapping[Variable, str], early: IndexWriter | None = None) -> None:
        self.parameters, self.names, self.early = parameters, names, early
        self.statements: list[str] = []
        self.exports: dict[str, str] = {}  # the type of each value that the later function takes
        self._defined: dict[tuple[str, str], str] = {}
        self._written: dict[tuple[Dim | Factor, str], str] = {}
        self._nested_clamps: dict[str, int] = {}

    def define(self, type_name: str, text: str, *, is_clamp: bool = False) -> str:
        """`is_clamp` says that it is the minimum or maximum of two integers."""
        if (type_name, text) not in self._defined:
            name = self._defined[type_name, text] = f"v{len(self._defined)}"
            operands = _VALUE_NAME.findall(text) if self._nested_clamps else ()
            nested = is_clamp + max((self._nested_clamps.get(operand, 0) for operand in operands), default=0)
            is_hidden = nested > _MOST_NESTED_CLAMPS
            if nested and not is_hidden:
                self._nested_clamps[name] = nested
            self.statements.append(f"const {type_name} {name} = {f'opaque({text})' if is_hidden else text};")
        return self._defined[type_name, text]

    def export(self, type_name: str, text: str) -> str:
        name = self.define(type_name, text)
        self.exports[name] = type_name
        return f"early.{name}"

    def covers(self, needed: Iterable[Leaf]) -> bool:
        return all(leaf in self.names if isinstance(leaf, Variable) else leaf is not SKELETON_RESULT for leaf in needed)

    def index(self, dim: Dim, type_name: str = "Index") -> str:
        if isinstance(dim, int) and abs(dim) <= LARGEST_LITERAL:
            return str(dim) if dim >= 0 else f"({dim})"
        if (dim, type_name) not in self._written:
            text = self._polynomial(dim, type_name) if variables(dim) else self.parameters.add(type_name, dim)
            self._written[dim, type_name] = text
        return self._written[dim, type_name]

    def lookup(self, lookup: Lookup) -> str:
        raise NotImplementedError

    def _is_early(self, needed: Iterable[Leaf]) -> bool:
        return self.early is not None and not self.covers(needed) and self.early.covers(needed)

    def _is_settled(self, factor: Factor) -> bool:
        """Whether this function has no more to write for it."""
        return not factor.variables or (factor, "") in self._written or self._is_early(factor.variables)

    def _polynomial(self, dim: Dim, type_name: str) -> str:
        varying = [(monomial, scale) for monomial, scale in terms(dim) if any(f.variables for f in monomial)]
        hoisted = [(m, scale) for m, scale in varying if self._is_early({leaf for f in m for leaf in f.variables})]
        if hoisted:
            assert self.early is not None
            # A bound's two tests differ in sign, and should share one value.
            sign = 1 if hoisted[0][1] > 0 else -1
            early = self.early.export(type_name, self.early.index(from_terms(hoisted) * sign, type_name))
            rest = self.index(dim - from_terms(hoisted), type_name)
            return (
                early
                if (rest, sign) == ("0", 1)
                else self.define(type_name, f"{rest} {'+' if sign > 0 else '-'} {early}")
            )
        if (uniform := dim - from_terms(varying)) != 0:
            return self.define(type_name, f"{self.index(dim - uniform, type_name)} + {self.index(uniform, type_name)}")
        text = " + ".join(self._product(monomial, scale, type_name) for monomial, scale in coefficients(dim).items())
        return text if text.isidentifier() else self.define(type_name, text)

    def _product(self, monomial: Monomial, scale: Dim, type_name: str) -> str:
        factors = [self._factor(factor) for factor in monomial]
        if type_name != "Index":
            factors[0] = f"static_cast<{type_name}>({factors[0]})"
        return " * ".join(factors if scale == 1 else [*factors, self.index(scale, type_name)])

    def _factor(self, factor: Factor) -> str:
        if self._is_early(factor.variables):
            assert self.early is not None
            return self.early.export("Index", self.early._factor(factor))
        if isinstance(factor, Variable):
            return self.names[factor]
        if (factor, "") not in self._written:
            assert isinstance(factor, Lookup | Operation)
            for part in deep_parts(factor, self._is_settled):
                self._factor(part)
            text = self.lookup(factor) if isinstance(factor, Lookup) else self._operation(factor)
            is_clamp = isinstance(factor, Operation) and factor.kind in (Kind.MINIMUM, Kind.MAXIMUM)
            self._written[factor, ""] = self.define("Index", text, is_clamp=is_clamp)
        return self._written[factor, ""]

    def _operation(self, operation: Operation) -> str:
        for operand in operation.operands:
            self.parameters.must_fit(operand)
        dividend, divisor = operation.operands[0], operation.operands[-1]
        if operation.kind not in (Kind.FLOOR_DIV, Kind.MOD) or variables(divisor) or not never_negative(dividend):
            return _FORMATS[operation.kind].format(*map(self.index, operation.operands))
        is_block_wide = all(isinstance(leaf, BlockWide) for leaf in variables(dividend))
        if is_block_wide and isinstance(divisor, int) and bounds(dividend)[1] * divisor < _SHORT_RECIPROCAL_SCALE:
            operands = [self.index(dividend), self.parameters.add("Index", divisor)]
            quotient = (
                f"short_quotient({operands[0]}, {self.parameters.add('u32', _SHORT_RECIPROCAL_SCALE // divisor + 1)})"
            )
        else:
            operands = [self.index(dividend), self.index(divisor)]
            if isinstance(divisor, int) and divisor <= LARGEST_LITERAL:
                quotient = f"quotient<{divisor}>({operands[0]})"
            else:
                reciprocal = self.index(dims.floor_div(_RECIPROCAL_SCALE, divisor) + 1, "u64")
                quotient = f"quotient({operands[0]}, {operands[1]}, {reciprocal})"
        return (
            quotient
            if operation.kind is Kind.FLOOR_DIV
            else f"{operands[0]} - {self.define('Index', quotient)} * {operands[1]}"
        )
