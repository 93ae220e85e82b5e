"""Scalar expressions: the value of one element, in terms of its index. `scalar.py` builds and simplifies them."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocm_ep._compiler.primitives.dtypes import DType
from rocm_ep._compiler.symbolic.polynomial import NO_VARIABLES, Dim, Leaf, Polynomial, bounds, walk_factors

# An index costs nothing up to this bulk and this depth, which leave room for a few reshapes.
_FREE_BULK, _FREE_DEPTH = 256, 16
_BULK_PER_INSTRUCTION = 4
_MOST_SHOWN_DEPTH = 4


@dataclass(frozen=True, eq=False)
class Function:
    """A function of scalars, for the device and for the host."""

    name: str
    # C++, in which {0}, {1}... are the operands, {T} is the result's type, and {f} is "f" where the first
    # operand is a float and nothing otherwise.
    source: str
    fold: Callable[..., Any] | None  # the same over NumPy arrays, so that constants fold
    cost: int = 1  # roughly, in instructions
    overflows: bool = False  # ordinary operands can give a result too large for float16
    symbolic: Callable[..., Dim | None] | None = None  # the same over sizes, so that shape arithmetic needs no kernel
    header: str = "math.cuh"  # the file of kernels/ that `source` needs
    wraps: bool = False  # integer operands are made unsigned, since C++ leaves signed overflow undefined

    def __repr__(self) -> str:
        return self.name


class Form(enum.Enum):
    CONSTANT = enum.auto()  # detail: the value's bytes
    INTEGER = enum.auto()  # dims: the value. As a bool, it is a condition.
    CALL = enum.auto()  # detail: a Function of the operands
    CAST = enum.auto()  # detail: the stored type that the operand is converted to
    LOAD = enum.auto()  # detail: a Tensor; dims: the index; operand: a mask, without which the value is 0
    CHECK = enum.auto()  # detail: a message; dims: an extent; operands: an index from data, and a mask
    RESULT = enum.auto()  # detail: a lane of what the kernel's skeleton has computed

    __hash__ = object.__hash__  # Enum's is written in Python


class Expression:
    """Immutable. Equal expressions are one object, so they compare by identity and share their work."""

    __slots__ = (
        "__weakref__",
        "below",
        "children",
        "detail",
        "dims",
        "dtype",
        "form",
        "lookups",
        "operands",
        "variables",
    )

    def __init__(
        self, form: Form, dtype: DType, detail: Any, operands: tuple[Expression, ...], dims: tuple[Dim, ...]
    ) -> None:
        self.form, self.dtype, self.detail, self.operands, self.dims = form, dtype, detail, operands, dims
        variables = frozenset({SKELETON_RESULT}) if form is Form.RESULT else NO_VARIABLES
        for part in (*operands, *dims):
            if not isinstance(part, int) and part.variables:
                variables = variables | part.variables if variables else part.variables
        self.variables: frozenset[Leaf] = variables
        self.children: tuple[Expression, ...] = operands
        if dims and _DATA in variables:
            self.children = (*(lookup.expression for dim in dims for lookup in lookups_in(dim)), *operands)
        self.below: list[Expression] | None = None  # what comes before it in a walk from it alone, once that is known
        self.lookups: dict[Dim, Lookup] = {}

    def __repr__(self) -> str:
        return self._shown(_MOST_SHOWN_DEPTH)

    def _shown(self, depth: int) -> str:
        detail = np.frombuffer(self.detail, self.dtype)[0] if self.form is Form.CONSTANT else self.detail
        parts = [*map(repr, self.dims), *(operand._shown(depth - 1) if depth else "..." for operand in self.operands)]
        return f"{self.form.name.lower() if detail is None else detail}({', '.join(parts)})"


class _Varying(Leaf):
    varies = True


# Stands among an expression's variables where it depends on the skeleton's result, or on an index from data.
SKELETON_RESULT = _Varying(0, 1)
_DATA = _Varying(0, 1)


class Lookup(Leaf):
    """An index that comes from data. Whoever makes one guarantees that it lies from 0 up to `extent`."""

    varies = True

    def __init__(self, expression: Expression, extent: Dim) -> None:
        super().__init__(0, max(bounds(extent)[1] - 1, 0))
        self.variables = self.variables | expression.variables | {_DATA}
        self.expression, self.extent = expression, extent

    @property
    def ceiling(self) -> Dim:
        return self.extent - 1

    def __repr__(self) -> str:
        return f"lookup({self.serial})"


def lookups_in(dim: Dim) -> list[Lookup]:
    if not isinstance(dim, Polynomial) or _DATA not in dim.variables:
        return []
    found = walk_factors(dim.factors, lambda factor: _DATA not in factor.variables)
    return [factor for factor in reversed(found) if isinstance(factor, Lookup)]


_interned: weakref.WeakValueDictionary[object, Expression] = weakref.WeakValueDictionary()


def make(
    form: Form, dtype: DType, detail: Any = None, operands: tuple[Expression, ...] = (), dims: tuple[Dim, ...] = ()
) -> Expression:
    # The key holds no object of the graph, or this table would keep every model's weights alive.
    # The expression itself keeps the objects behind these ids from being reused.
    key = (
        form,
        dtype,
        id(detail) if form is Form.LOAD else detail,
        tuple(map(id, operands)),
        tuple([dim if isinstance(dim, int) else dim.fingerprint for dim in dims]),
    )
    expression = _interned.get(key)
    if expression is None:
        expression = _interned[key] = Expression(form, dtype, detail, operands, dims)
    return expression


def walk(roots: Iterable[Expression], skip: Container[Expression] = ()) -> list[Expression]:
    """Every expression under `roots`, once, each after its children. It does not go into those in `skip`."""
    if skip or not isinstance(roots, (list, tuple)) or len(roots) != 1:
        return _walk(roots, skip)
    root: Expression = roots[0]
    if root.below is None:
        root.below = _walk(root.children, ()) if root.children else []
    return [*root.below, root]


def _walk(roots: Iterable[Expression], skip: Container[Expression]) -> list[Expression]:
    order: dict[Expression, None] = {}
    path: list[Expression] = []
    pending = [iter(roots)]  # for the roots, and then for each of `path`, the children that are still to come
    while pending:
        for child in pending[-1]:
            if child not in order and child not in skip:
                if not child.children:
                    order[child] = None
                    continue
                path.append(child)
                pending.append(iter(child.children))
                break
        else:
            pending.pop()
            if path:
                order[path.pop()] = None
    return list(order)


def loads(roots: Iterable[Expression]) -> list[Expression]:
    return [expression for expression in walk(roots) if expression.form is Form.LOAD]


def cost(roots: Iterable[Expression]) -> int:
    """Roughly, the instructions that one evaluation takes.

    The costliest index counts too, so a limit on cost also limits how many changes of index pile up in one expression.
    """
    free, parts = (Form.CONSTANT, Form.RESULT), walk(roots)
    indices = [_index_cost(dim) for part in parts for dim in part.dims if isinstance(dim, Polynomial)]
    instructions = sum(part.detail.cost if part.form is Form.CALL else part.form not in free for part in parts)
    return instructions + max(indices, default=0)


def _index_cost(dim: Polynomial) -> int:
    if dim.bulk <= _FREE_DEPTH:  # each level adds to the bulk
        return 0
    depth = max(factor.varying_depth for factor in dim.factors)
    return max((dim.bulk - _FREE_BULK) // _BULK_PER_INSTRUCTION, depth - _FREE_DEPTH, 0)
