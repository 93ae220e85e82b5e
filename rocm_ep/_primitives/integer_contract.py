"""Makes matrix products and convolutions of 8-bit integers. Every one of them comes through here."""

from dataclasses import dataclass

from rocm_ep._primitives import scalar
from rocm_ep._primitives.contract import contract
from rocm_ep._primitives.dtypes import INT8, INT32, UINT8
from rocm_ep._primitives.expression import Expression
from rocm_ep._primitives.tensor import Loop, Tensor

BYTES = frozenset({INT8, UINT8})


@dataclass(frozen=True)
class IntegerOperand:
    code: Expression  # int8 or uint8. Padding has the zero point's value.
    zero_point: Expression  # of the same type, and the same all along the depth


def integer_contract(loop: Loop, depth: Loop, left: IntegerOperand, right: IntegerOperand) -> Tensor:
    """Like `contract`, for the operands less their zero points. The sums are int32, exact, and wrap on overflow."""
    return contract(loop, depth, _centred(left, depth), _centred(right, depth), INT32)


def _centred(operand: IntegerOperand, depth: Loop) -> Expression:
    assert operand.code.dtype == operand.zero_point.dtype in BYTES
    assert operand.zero_point.leaves.isdisjoint(depth)
    return scalar.subtract(scalar.cast(operand.code, INT32), scalar.cast(operand.zero_point, INT32))
