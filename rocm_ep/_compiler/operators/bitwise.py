"""Operators on the bits of integers."""

import numpy as np

from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.unary import declare_unary
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dtypes import INTEGERS
from rocm_ep._compiler.primitives.expression import Function
from rocm_ep._compiler.primitives.tensor import Tensor

_AND = Function("bitwise_and", "{0} & {1}", np.bitwise_and)
_OR = Function("bitwise_or", "{0} | {1}", np.bitwise_or)
_XOR = Function("bitwise_xor", "{0} ^ {1}", np.bitwise_xor)
_NOT = Function("bitwise_not", "~{0}", np.invert)
_SHIFTS = {
    "LEFT": Function("shift_left", "shift_left<{T}>({0}, {1})", np.left_shift, 3),
    "RIGHT": Function("shift_right", "shift_right<{T}>({0}, {1})", np.right_shift, 3),
}

declare_unary("BitwiseNot", 18, lambda x: scalar.call(_NOT, x), INTEGERS)


def _apply(ctx: Context, function: Function, a: Tensor, b: Tensor) -> Tensor:
    return ctx.elementwise(lambda x, y: scalar.call(function, x, y), a, b)


@operator("BitwiseAnd", since=18, types=INTEGERS)
def bitwise_and(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return _apply(ctx, _AND, a, b)


@operator("BitwiseOr", since=18, types=INTEGERS)
def bitwise_or(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return _apply(ctx, _OR, a, b)


@operator("BitwiseXor", since=18, types=INTEGERS)
def bitwise_xor(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return _apply(ctx, _XOR, a, b)


@operator("BitShift", since=11, types=INTEGERS, declines=only("direction", *_SHIFTS))
def bit_shift(ctx: Context, x: Tensor, distance: Tensor, *, direction: str) -> Tensor:
    return _apply(ctx, _SHIFTS[direction], x, distance)
