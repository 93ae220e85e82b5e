"""Mathematical functions of one element."""

import functools
import inspect
from collections.abc import Callable, Set

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import operator
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.dtypes import FLOATS, NUMBERS, UNSIGNED, DType
from rocm_ep._compiler.primitives.expression import Expression, Function
from rocm_ep._compiler.primitives.functions import real_function
from rocm_ep._compiler.primitives.rounding import as_stored
from rocm_ep._compiler.primitives.tensor import Tensor

_REAL_FUNCTIONS: tuple[tuple[str, int, Function], ...] = (
    ("Sqrt", 6, functions.SQRT),
    ("Exp", 6, functions.EXP),
    ("Log", 6, functions.LOG),
    ("Expm1", 29, functions.EXPM1),
    ("Log1p", 29, functions.LOG1P),
    ("Erf", 9, functions.ERF),
    ("Floor", 6, functions.FLOOR),
    ("Ceil", 6, functions.CEIL),
    ("Round", 11, functions.ROUND),
    ("Sin", 7, real_function("sin", np.sin)),
    ("Cos", 7, real_function("cos", np.cos)),
    ("Tan", 7, real_function("tan", np.tan)),
    ("Asin", 7, real_function("asin", np.arcsin)),
    ("Acos", 7, real_function("acos", np.arccos)),
    ("Atan", 7, real_function("atan", np.arctan)),
    ("Sinh", 9, real_function("sinh", np.sinh)),
    ("Cosh", 9, real_function("cosh", np.cosh)),
    ("Asinh", 9, real_function("asinh", np.arcsinh)),
    ("Acosh", 9, real_function("acosh", np.arccosh)),
    ("Atanh", 9, real_function("atanh", np.arctanh)),
)


def declare_unary(name: str, since: int, function: Callable[..., Expression], types: Set[DType] = FLOATS) -> None:
    """Declares the operator that applies `function` to each element. Its keywords are the attributes."""

    def lower(ctx: Context, x: Tensor, **attributes: float) -> Tensor:
        return ctx.elementwise(functools.partial(function, **attributes), x)

    positional = list(inspect.signature(lower).parameters.values())[:2]
    keywords = [p for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY]
    lower.__signature__ = inspect.Signature(positional + keywords)  # type: ignore[attr-defined]
    operator(name, since=since, types=types)(lower)


def _applying(function: Function) -> Callable[[Expression], Expression]:
    return lambda x: scalar.call(function, x)


def absolute(x: Expression) -> Expression:
    if x.dtype in FLOATS:
        return scalar.call(functions.ABSOLUTE, x)
    return x if x.dtype in UNSIGNED else scalar.maximum(x, scalar.call(functions.NEGATE, x))


def sign(x: Expression) -> Expression:
    """Zero and NaN are their own signs."""
    x = as_stored(x)
    return scalar.where(scalar.less(0, x), 1, x if x.dtype in UNSIGNED else scalar.where(scalar.less(x, 0), -1, x))


for _name, _since, _function in _REAL_FUNCTIONS:
    declare_unary(_name, _since, _applying(_function))
declare_unary("Abs", 6, absolute, NUMBERS)
declare_unary("Neg", 6, _applying(functions.NEGATE), NUMBERS)
declare_unary("Sign", 9, sign, NUMBERS)
declare_unary("Reciprocal", 6, lambda x: scalar.divide(1, x))
