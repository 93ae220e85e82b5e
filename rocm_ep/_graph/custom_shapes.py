"""The little language of a custom operator's shape rule: `T[*batch, width // 2]`."""

import ast
import re
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from rocm_ep._base.errors import InputError

ELEMENT_TYPES = {
    name: np.dtype(name)
    for name in "float32 float16 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()  # noqa: SIM905
}
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)
_FUNCTIONS = ("ceil_div", "min", "max")


@dataclass(frozen=True)
class TensorRule:
    element: str  # a key of ELEMENT_TYPES, or else a type variable
    axes: tuple[str, ...]  # formulas; one may be `*name`, which stands for any number of axes

    @property
    def star(self) -> str | None:
        return next((axis for axis in self.axes if axis.startswith("*")), None)

    def __str__(self) -> str:
        return f"{self.element}[{', '.join(self.axes)}]"


def parse_tensor(text: object) -> TensorRule:
    found = re.fullmatch(r"\s*(\w+)\s*\[(.*)\]\s*", text) if isinstance(text, str) else None
    axes = _parse(f"[{found[2]}]") if found else None
    if not found or not isinstance(axes, ast.List):
        raise InputError(f"{text!r} is not a tensor. Write its type and axes, as in 'float32[rows, 4]' or 'T[*all]'.")
    if found[1] not in ELEMENT_TYPES and not re.fullmatch(r"[A-Z][0-9]?", found[1]):
        raise InputError(f"{text!r} has an unknown type. Use a capital letter, or one of {', '.join(ELEMENT_TYPES)}.")
    stars = [axis.value for axis in axes.elts if isinstance(axis, ast.Starred)]
    if len(stars) > 1 or not all(isinstance(star, ast.Name) for star in stars):
        raise InputError(f"{text!r} may have one `*`, and a name must follow it.")
    return TensorRule(found[1], tuple(map(ast.unparse, axes.elts)))


def parse_formula(text: str) -> ast.expr:
    if (formula := _parse(text)) is None:
        raise InputError(f"{text!r} is not a formula.")
    return formula


def check_formula(text: str, names: Container[str]) -> None:
    """It must be integer arithmetic on these names."""
    pending = [parse_formula(text)]
    while pending:
        match pending.pop():
            case ast.Name(id=name):
                if name not in names:
                    raise InputError(f"{text!r} uses {name}, which is no axis of an input and no integer attribute.")
            case ast.Constant(value=int() as value) if abs(value) < 1 << 62:
                pass
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                pending.append(operand)
            case ast.BinOp(left=left, op=operator, right=right) if isinstance(operator, _OPERATORS):
                pending += (left, right)
            case ast.Call(func=ast.Name(id=name), args=[left, right], keywords=[]) if name in _FUNCTIONS:
                pending += (left, right)
            case other:
                raise InputError(
                    f"{ast.unparse(other)!r} cannot be part of a size. "
                    "Use integers, names, + - * // %, ceil_div(a, b), min(a, b) and max(a, b)."
                )


def _parse(text: str) -> ast.expr | None:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        return None
