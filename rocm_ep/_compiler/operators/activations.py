"""Activation functions."""

import math
from collections.abc import Callable, Set
from dataclasses import replace
from typing import TypeVar

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.unary import declare_unary
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import from_array
from rocm_ep._compiler.primitives.dtypes import BOOL, FLOATS, NUMBERS, DType, highest, limits, lowest
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rounding import as_stored
from rocm_ep._compiler.primitives.tensor import Tensor

_LARGEST_FLOAT = float(np.finfo(np.float32).max)
# Not a step function, so a half needs no rounding for it: the two sides that it chooses from meet at zero.
_LESS_AT_A_KINK = replace(functions.LESS)
_Function = TypeVar("_Function", bound=Callable[..., Expression])

# What each makes of one value. Recurrent operators name them too. The keywords are the operator's attributes.
ACTIVATIONS: dict[str, Callable[..., Expression]] = {}


def _activation(name: str, since: int, types: Set[DType] = FLOATS) -> Callable[[_Function], _Function]:
    def declare(function: _Function) -> _Function:
        ACTIVATIONS[name] = function
        declare_unary(name, since, function, types)
        return function

    return declare


@_activation("Relu", 6, NUMBERS)
def relu(x: Expression) -> Expression:
    return scalar.maximum(x, 0)


@_activation("Sigmoid", 6)
def sigmoid(x: Expression) -> Expression:
    return scalar.call(functions.SIGMOID, x)


@_activation("Tanh", 6)
def tanh(x: Expression) -> Expression:
    return scalar.call(functions.TANH, x)


@_activation("HardSigmoid", 6)
def hard_sigmoid(x: Expression, *, alpha: float = 0.2, beta: float = 0.5) -> Expression:
    return scalar.clamp(affine(x, alpha=alpha, beta=beta), 0, 1)


@_activation("HardSwish", 14)
def hard_swish(x: Expression) -> Expression:
    return scalar.multiply(x, hard_sigmoid(x, alpha=1 / 6))


@_activation("LeakyRelu", 6)
def leaky_relu(x: Expression, *, alpha: float = 0.01) -> Expression:
    return _leaking(x, alpha)


@_activation("ThresholdedRelu", 1)
def thresholded_relu(x: Expression, *, alpha: float = 1.0) -> Expression:
    return scalar.where(scalar.less(alpha, x), x, 0)


@_activation("Elu", 6)
def elu(x: Expression, *, alpha: float = 1.0) -> Expression:
    return _below_zero(x, scalar.multiply(scalar.call(functions.EXPM1, x), alpha))


@_activation("Selu", 6)
def selu(x: Expression, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Expression:
    return scalar.multiply(elu(x, alpha=alpha), gamma)


@_activation("Celu", 12)
def celu(x: Expression, *, alpha: float = 1.0) -> Expression:
    return _below_zero(x, scalar.multiply(scalar.call(functions.EXPM1, scalar.divide(x, alpha)), alpha))


@_activation("Softplus", 1)
def softplus(x: Expression) -> Expression:
    small = scalar.call(functions.EXP, scalar.call(functions.NEGATE, scalar.call(functions.ABSOLUTE, x)))
    return scalar.add(relu(x), scalar.call(functions.LOG1P, small))


@_activation("Softsign", 1)
def softsign(x: Expression) -> Expression:
    return scalar.divide(x, scalar.add(scalar.call(functions.ABSOLUTE, x), 1))


@_activation("Mish", 18)
def mish(x: Expression) -> Expression:
    return scalar.multiply(x, tanh(softplus(x)))


@_activation("Swish", 24)
def swish(x: Expression, *, alpha: float = 1.0) -> Expression:
    return scalar.multiply(x, sigmoid(scalar.multiply(x, alpha)))


@_activation("Shrink", 9, NUMBERS)
def shrink(x: Expression, *, bias: float = 0.0, lambd: float = 0.5) -> Expression:
    x = as_stored(x)
    above = scalar.where(_is_above(x, lambd), _shifted(x, -bias), 0)
    return scalar.where(_is_below(x, -lambd), _shifted(x, bias), above)


# These three keep an integer from passing through a float, which cannot hold all of its digits.
def _is_above(x: Expression, limit: float) -> Expression:
    if x.dtype in FLOATS:
        return scalar.less(limit, x)
    if lowest(x.dtype) <= limit < highest(x.dtype):
        return scalar.less(math.floor(limit), x)
    return scalar.constant(limit < lowest(x.dtype), BOOL)


def _is_below(x: Expression, limit: float) -> Expression:
    if x.dtype in FLOATS:
        return scalar.less(x, limit)
    if lowest(x.dtype) < limit <= highest(x.dtype):
        return scalar.less(x, math.ceil(limit))
    return scalar.constant(limit > highest(x.dtype), BOOL)


def _shifted(x: Expression, amount: float) -> Expression:
    """An integer's sum is truncated."""
    if x.dtype in FLOATS or amount.is_integer() or not math.isfinite(amount):
        return scalar.add(x, amount)
    return scalar.add(scalar.add(x, math.floor(amount)), scalar.cast(_is_below(x, -amount), x.dtype))


# ONNX has withdrawn the next three as operators, and ONNX Runtime has kept them.
@_activation("Affine", 1)
def affine(x: Expression, *, alpha: float = 1.0, beta: float = 0.0) -> Expression:
    return scalar.add(scalar.multiply(x, alpha), beta)


@_activation("ScaledTanh", 1)
def scaled_tanh(x: Expression, *, alpha: float = 1.0, beta: float = 1.0) -> Expression:
    return scalar.multiply(tanh(scalar.multiply(x, beta)), alpha)


@_activation("ParametricSoftplus", 1)
def parametric_softplus(x: Expression, *, alpha: float = 1.0, beta: float = 1.0) -> Expression:
    return scalar.multiply(softplus(scalar.multiply(x, beta)), alpha)


@operator("PRelu", since=7, types=NUMBERS)
def prelu(ctx: Context, x: Tensor, slope: Tensor) -> Tensor:
    return ctx.elementwise(_leaking, x, slope)


def _leaking(x: Expression, slope: scalar.Operand) -> Expression:
    return _below_zero(x, scalar.multiply(x, slope))


def _below_zero(x: Expression, value: Expression) -> Expression:
    """`value` where `x` is negative, and else `x`."""
    return scalar.where(scalar.call(_LESS_AT_A_KINK, x, 0, dtype=BOOL), value, x)


@operator("Clip", since=6, types=FLOATS)
def clip_by_attributes(ctx: Context, x: Tensor, *, min: float = -_LARGEST_FLOAT, max: float = _LARGEST_FLOAT) -> Tensor:
    return ctx.elementwise(lambda value: scalar.clamp(value, min, max), x)


@operator("Clip", since=11, types=NUMBERS)
def clip(ctx: Context, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    for limit, function, sign in ((low, scalar.maximum, -1), (high, scalar.minimum, 1)):
        if limit is None and x.dtype in FLOATS:  # the default is finite, so it clips an infinity
            limit = from_array(np.array(sign * limits(x.dtype).max, x.dtype))
        if limit is not None:
            x = ctx.elementwise(function, x, ctx.scalar(limit, "a limit"))
    return x


@operator("Gelu", since=20, types=FLOATS, declines=only("approximate", "none", "tanh"))
def gelu(ctx: Context, x: Tensor, *, approximate: str = "none") -> Tensor:
    return ctx.elementwise(tanh_gelu if approximate == "tanh" else exact_gelu, x)


def exact_gelu(x: Expression) -> Expression:
    step = scalar.call(functions.ERF, scalar.multiply(x, math.sqrt(0.5)))
    return scalar.multiply(scalar.multiply(x, 0.5), scalar.add(step, 1))


def tanh_gelu(x: Expression) -> Expression:
    cubic = scalar.multiply(x, scalar.add(scalar.multiply(scalar.multiply(x, x), 0.044715), 1))
    step = scalar.call(functions.TANH, scalar.multiply(cubic, math.sqrt(2 / math.pi)))
    return scalar.multiply(scalar.multiply(x, 0.5), scalar.add(step, 1))
