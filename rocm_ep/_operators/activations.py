"""Activation functions."""

import math

import numpy as np

from rocm_ep._operators.context import Context
from rocm_ep._operators.declaration import only, operator
from rocm_ep._primitives import functions, scalar
from rocm_ep._primitives.dtypes import FLOATS, NUMBERS
from rocm_ep._primitives.expression import Expression
from rocm_ep._primitives.tensor import Tensor

_LARGEST_FLOAT = float(np.finfo(np.float32).max)


@operator("Relu", since=6, types=NUMBERS)
def relu(ctx: Context, x: Tensor) -> Tensor:
    return ctx.elementwise(lambda value: scalar.maximum(value, 0), x)


@operator("Sigmoid", since=6, types=FLOATS)
def sigmoid(ctx: Context, x: Tensor) -> Tensor:
    return ctx.elementwise(lambda value: scalar.call(functions.SIGMOID, value), x)


@operator("Tanh", since=6, types=FLOATS)
def tanh(ctx: Context, x: Tensor) -> Tensor:
    return ctx.elementwise(lambda value: scalar.call(functions.TANH, value), x)


@operator("HardSigmoid", since=6, types=FLOATS)
def hard_sigmoid(ctx: Context, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return ctx.elementwise(lambda value: scalar.clamp(scalar.add(scalar.multiply(value, alpha), beta), 0, 1), x)


@operator("Clip", since=6, types=FLOATS)
def clip_by_attributes(ctx: Context, x: Tensor, *, min: float = -_LARGEST_FLOAT, max: float = _LARGEST_FLOAT) -> Tensor:
    return ctx.elementwise(lambda value: scalar.clamp(value, min, max), x)


@operator("Clip", since=11, types=NUMBERS)
def clip(ctx: Context, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    for limit, function in ((low, scalar.maximum), (high, scalar.minimum)):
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
