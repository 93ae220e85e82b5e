"""A network repeats its layers. A group that differs from an earlier one only in its tensors reuses its launches."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from rocm_ep._compiler.codegen.launch import GENERATORS, Argument, Environment, Fault, Launch
from rocm_ep._compiler.primitives.build import is_constant
from rocm_ep._compiler.primitives.expression import Expression, Form, Lookup, walk
from rocm_ep._compiler.primitives.rewrite import read, rewrite
from rocm_ep._compiler.primitives.tensor import Constant, MultiOutput, Packed, Tensor, next_serial
from rocm_ep._compiler.schedule.steps import Group, Store
from rocm_ep._compiler.symbolic.operations import Kind, Operation
from rocm_ep._compiler.symbolic.polynomial import (
    Dim,
    Factor,
    Polynomial,
    Substitution,
    Symbol,
    Variable,
    deep_parts,
    sole_factor,
    terms,
)

_MOST_LANES = 16


class _Outline:
    """A group with numbers in place of its tensors, symbols, variables and error messages.

    A large size stands for itself, since it may be made of all the sizes before it. So then do the symbols, which it
    may hold.
    """

    def __init__(self, environment: Environment, group: Group) -> None:
        self.tensors: dict[Tensor, int] = {}
        self.symbols: list[Symbol] = []
        self.messages: dict[str, int] = {}
        self._environment = environment
        self._expressions: dict[Expression, int] = {}
        self._polynomials: dict[Polynomial, object] = {}
        self._factors: dict[Factor, int] = {}
        self._parts: list[object] = []
        self._has_large_size = False
        whole = self._of(group)
        self.key = (whole, tuple(self._parts), tuple(self.symbols) if self._has_large_size else ())

    def _of(self, item: object) -> object:
        match item:
            case int():
                return item
            case tuple():
                return tuple(map(self._of, item))
            case Expression():
                for part in walk([item], self._expressions):
                    parts = (part.form, part.dtype, self._detail(part), self._of((part.operands, part.dims)))
                    self._expressions[part] = self._add(parts)
                return "expression", self._expressions[item]
            case Polynomial():
                if item not in self._polynomials:
                    self._polynomials[item] = tuple((tuple(map(self._factor, m)), scale) for m, scale in item.terms)
                return self._polynomials[item]
            case Variable():
                return "variable", self._factor(item)
            case Tensor():
                return "tensor", self._tensor(item)
            case Store():
                return self._of((item.tensor, item.index, item.value, item.mask))
            case Group(primitive=primitive):
                attributes = tuple(getattr(primitive, part.name) for part in fields(primitive) if part.compare)
                return type(primitive), self._of((item.root, attributes, item.stores, item.tally))
        return item

    def _add(self, description: object) -> int:
        self._parts.append(description)
        return len(self._parts)

    def _detail(self, part: Expression) -> object:
        if part.form is Form.CHECK:
            return self.messages.setdefault(part.detail, len(self.messages))
        if part.form is not Form.LOAD:
            return self._of(part.detail)
        # Where a vector's lanes fix the index, a constant's elements become arguments, so it must be the same one.
        is_spread = any(map(_is_spread, part.dims))
        pinned = part.detail if isinstance(part.detail.primitive, Constant) and not is_spread else None
        return self._tensor(part.detail), pinned

    def _tensor(self, tensor: Tensor) -> int:
        if tensor not in self.tensors:
            self.tensors[tensor] = len(self.tensors)
            layout = (tensor.dtype, self._environment.storage(tensor), tensor.order, is_constant(tensor))
            self._parts.append((layout, self._of(tensor.shape)))
        return self.tensors[tensor]

    def _factor(self, factor: Factor) -> int:
        if factor not in self._factors:
            if isinstance(factor, Symbol):
                self.symbols.append(factor)
            parts: tuple[object, ...] = ()
            if _is_large_size(factor):
                self._has_large_size, parts = True, (factor,)
            elif isinstance(factor, Operation):
                for part in deep_parts(factor, lambda part: not part.variables or part in self._factors):
                    self._factor(part)
                parts = (factor.kind, factor.operands)
            elif isinstance(factor, Lookup | Variable):
                parts = (factor.extent, factor.expression if isinstance(factor, Lookup) else None)
            self._factors[factor] = self._add((type(factor), factor.low, factor.high, self._of(parts)))
        return self._factors[factor]


def _is_spread(index: Dim) -> bool:
    """Whether it has a term that takes more values than a vector has lanes."""
    for factor in (monomial[0] for monomial, _ in terms(index) if len(monomial) == 1):
        if isinstance(factor, Operation) and factor.kind is Kind.FLOOR_DIV and isinstance(factor.operands[1], int):
            is_varying = isinstance(sole_factor(factor.operands[0]), Variable)
        else:
            is_varying = isinstance(factor, Variable)
        if is_varying and factor.high >= _MOST_LANES:
            return True
    return False


def _is_large_size(factor: Factor) -> bool:
    is_bracket = isinstance(factor, Operation) and factor.kind is Kind.BRACKET
    return not factor.variables and (factor.is_deep or is_bracket)


def outline_of(environment: Environment, group: Group) -> object:
    """Equal for groups that share their kernels."""
    return _Outline(environment, group).key


@dataclass(frozen=True)
class _Generated:
    outline: _Outline
    launches: Sequence[Launch]


class LaunchCache:
    """For the groups of one region."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._seen: dict[object, _Generated] = {}

    def launches(self, group: Group) -> Sequence[Launch]:
        generator = GENERATORS[type(group.primitive)]
        if isinstance(group.primitive, MultiOutput):  # an outline has only one root
            return generator(self._environment, group, group.primitive)
        outline = _Outline(self._environment, group)
        earlier = self._seen.get(outline.key)
        if earlier is not None:
            launches = _adapted(earlier, outline)
            if all(self._environment.checks.assume(*launch.assumes, of_data=True) for launch in launches):
                return launches
        generated = generator(self._environment, group, group.primitive)
        self._seen[outline.key] = _Generated(outline, generated)
        return generated


def _adapted(earlier: _Generated, outline: _Outline) -> list[Launch]:
    tensors = dict(zip(earlier.outline.tensors, outline.tensors, strict=True))
    messages = dict(zip(earlier.outline.messages, outline.messages, strict=True))
    pairs = zip(earlier.outline.symbols, outline.symbols, strict=True)
    substitute = Substitution({old: new.dim for old, new in pairs if old is not new})

    def counterpart(argument: Argument) -> Argument:
        if isinstance(argument, Fault) and argument.message in messages:
            return Fault(messages[argument.message])
        if not isinstance(argument, Tensor):
            return substitute(argument) if isinstance(argument, Polynomial) else argument
        if argument not in tensors:  # the generator made it: packed weights, or scratch
            primitive = argument.primitive
            if isinstance(primitive, Packed):
                value = rewrite(primitive.value, on_load=lambda load, *at: read(tensors[load.detail], *at))
                primitive = replace(primitive, value=value)
            shape: list[Dim] = [substitute(size) for size in argument.shape]
            tensors[argument] = replace(argument, shape=tuple(shape), primitive=primitive, serial=next_serial())
        return tensors[argument]

    return [
        replace(
            launch,
            blocks=substitute(launch.blocks),
            label=launch.label._replace(value=launch.label.value and substitute(launch.label.value)),
            arguments=tuple(map(counterpart, launch.arguments)),
            convolution=tuple(map(counterpart, launch.convolution)),
            assumes=tuple(map(substitute, launch.assumes)),
        )
        for launch in earlier.launches
    ]
