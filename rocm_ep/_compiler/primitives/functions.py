"""The scalar functions that several operators share. One that only a single operator needs is declared beside it."""

import math
from typing import Any

import numpy as np

from rocm_ep._compiler.primitives.expression import Function
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds, is_from_data
from rocm_ep._graph.model import Array


def _fold_truncated_div(a: Array, b: Array) -> Any:
    safe = np.where(b == 0, np.ones_like(b), b)
    return np.where(b == 0, np.zeros_like(a), (a - np.fmod(a, safe)) // safe)


def symbolic_truncated_div(a: Dim, b: Dim) -> Dim:
    if any(is_from_data(dim) and bounds(dim)[0] <= -(1 << 63) for dim in (a, b)):  # which has no absolute value
        is_negative = 1 - dims.equal(dims.at_least(a, 0), dims.at_least(b, 0))
        return dims.floor_div(a, b) + dims.select(dims.equal(dims.mod(a, b), 0), 0, is_negative)
    size = dims.floor_div(dims.absolute(a), dims.absolute(b))
    return dims.select(dims.equal(dims.less(a, 0), dims.less(b, 0)), size, -size)


def real_function(name: str, fold: Any, cost: int = 20, *, overflows: bool = False) -> Function:
    """A function of one float or double that C's math library has under this name."""
    return Function(name, name + "{f}({0})", fold, cost, overflows)


ADD = Function("add", "{0} + {1}", np.add, symbolic=lambda a, b: a + b, wraps=True)
SUBTRACT = Function("subtract", "{0} - {1}", np.subtract, symbolic=lambda a, b: a - b, wraps=True)
MULTIPLY = Function("multiply", "{0} * {1}", np.multiply, symbolic=lambda a, b: a * b, wraps=True)
NEGATE = Function("negate", "-{0}", np.negative, symbolic=lambda a: -a, wraps=True)
DIVIDE = Function("divide", "{0} / {1}", np.divide, cost=8)
TRUNCATED_DIV = Function(
    "truncated_div", "truncated_div<{T}>({0}, {1})", _fold_truncated_div, 20, symbolic=symbolic_truncated_div
)
FLOOR_MOD = Function("floor_mod", "floor_mod<{T}>({0}, {1})", np.mod, 20, symbolic=dims.mod)
REAL_MOD = Function("fmod", "fmod{f}({0}, {1})", np.fmod, 40)
REAL_FLOOR_MOD = Function("real_floor_mod", "real_floor_mod({0}, {1})", np.mod, 40)
MAXIMUM = Function("maximum", "maximum<{T}>({0}, {1})", np.maximum, symbolic=dims.maximum)
MINIMUM = Function("minimum", "minimum<{T}>({0}, {1})", np.minimum, symbolic=dims.minimum)

LESS = Function("less", "{0} < {1}", np.less, symbolic=dims.less)
AT_LEAST = Function("at_least", "{0} >= {1}", np.greater_equal, symbolic=dims.at_least)
EQUAL = Function("equal", "{0} == {1}", np.equal, symbolic=dims.equal)
AND = Function("and", "{0} & {1}", np.logical_and, symbolic=lambda a, b: dims.all_of((a, b)))
OR = Function("or", "{0} | {1}", np.logical_or, symbolic=lambda a, b: dims.any_of((a, b)))
NOT = Function("not", "!{0}", np.logical_not, symbolic=lambda a: 1 - a)
WHERE = Function("where", "{0} ? {1} : {2}", np.where, symbolic=dims.select)

LESS_128 = Function("less_128", "{0} - 128", lambda code: (code ^ 128).astype(np.int8))  # from uint8 to int8
IS_NAN = Function("is_nan", "{0} != {0}", np.isnan)

EXP = real_function("exp", np.exp, 8, overflows=True)
LOG = real_function("log", np.log)
SQRT = real_function("sqrt", np.sqrt, 8)
TANH = real_function("tanh", np.tanh)
ERF = real_function("erf", np.vectorize(math.erf, otypes=[np.float64]))
ABSOLUTE = real_function("fabs", np.abs, 1)
FLOOR = real_function("floor", np.floor, 1)
CEIL = real_function("ceil", np.ceil, 1)
ROUND = real_function("rint", np.rint, 1)
POWER = Function("power", "real_power<{T}>({0}, {1})", np.power, 40, overflows=True)
EXPM1 = real_function("expm1", np.expm1, overflows=True)
LOG1P = real_function("log1p", np.log1p)
SIGMOID = Function("sigmoid", "sigmoid({0})", lambda x: 1 / (1 + np.exp(-x)), 16)

COMPARISONS = frozenset({LESS, AT_LEAST, EQUAL})
# The last bit of an operand can move their results by a whole step.
STEP_FUNCTIONS = COMPARISONS | {FLOOR, CEIL, ROUND, REAL_MOD, REAL_FLOOR_MOD}

# Marks a value that is decoded from compressed weights wherever it is read. The host cannot evaluate it, so neither
# constant folding nor a kernel's packing of its operands expands them.
DECODED = Function("decoded", "{0}", None, 0)
# A weight from its code, its scale and its zero point, by the code's bits. A code is never negative, and neither is a
# zero point that is an integer.
DEQUANTIZED = {bits: Function(f"dequantized_{bits}", "({0} - {2}) * {1}", None, 3) for bits in (2, 4, 8)}
# Marks a weight whose product may round the other operand to bytes.
BY_BYTES = Function("by_bytes", "{0}", None, 0)
BIT_FIELD = Function("bit_field", "{0} >> {1} & {2}", lambda word, shift, mask: word >> shift & mask)
