"""Recognises a GEMM's weights as codes of 4 or 8 bits, which its kernel can load as they lie and decode in pairs."""

import functools
from dataclasses import dataclass

from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import is_foldable
from rocm_ep._compiler.primitives.dtypes import INT32, UINT8, DType
from rocm_ep._compiler.primitives.expression import Expression, Form
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Loop
from rocm_ep._compiler.symbolic.polynomial import Variable

_BITS = {functions.DEQUANTIZED[bits]: bits for bits in (4, 8)}
_MARKS = {functions.DECODED, functions.BY_BYTES}
_RUNS = (32, 16)


@dataclass(frozen=True)
class Codes:
    bits: int
    byte: Variable  # along K
    packed: Expression  # the uint8 there. Its first code is in the lowest bits.
    run: Variable  # along K: so many codes share a scale and a zero point
    length: int  # of a run
    scale: Expression
    zero_point: Expression
    allows_bytes: bool  # the other operand may be rounded to them

    @property
    def suit_bytes(self) -> bool:
        """Codes of 8 bits take so few instructions for their size that bytes would gain nothing."""
        return self.allows_bytes and (self.bits, self.length, self.zero_point.dtype) == (4, _RUNS[0], INT32)


def find_codes(right: Expression, depth: Loop, dtype: DType) -> Codes | None:
    """`dtype` is what the product multiplies."""
    allows_bytes = False
    while right.detail in _MARKS or (right.form is Form.CAST and right.detail == dtype):
        allows_bytes |= right.detail is functions.BY_BYTES
        right = right.operands[0]
    if right.form is not Form.CALL or right.detail not in _BITS or len(depth) != 1:
        return None
    (position,), bits, (code, *shared) = depth, _BITS[right.detail], right.operands
    if not isinstance(size := position.extent, int):
        return None
    for length in (length for length in _RUNS if size and size % length == 0):
        run, within, byte = Variable(size // length), Variable(length), Variable(size * bits // 8)
        scale, zero_point = (rewrite(value, {position: run.dim * length + within.dim}) for value in shared)
        if within not in scale.variables | zero_point.variables:
            packed = _byte_of([rewrite(code, {position: byte.dim * (8 // bits) + i}) for i in range(8 // bits)], bits)
            return None if packed is None else Codes(bits, byte, packed, run, length, scale, zero_point, allows_bytes)
    return None


def _byte_of(codes: list[Expression], bits: int) -> Expression | None:
    """A load, if the model has packed them so. Otherwise the compiler must be able to."""
    if all(code.detail is functions.BIT_FIELD for code in codes):
        words, shifts, _ = zip(*(code.operands for code in codes), strict=True)
        stored: Expression = words[0].operands[0] if words[0].form is Form.CAST else words[0]
        in_order = list(map(scalar.as_dim, shifts)) == list(range(0, 8, bits))
        if in_order and len(set(words)) == 1 and stored.form is Form.LOAD and stored.detail.dtype == UINT8:
            return stored
    if not all(map(is_foldable, codes)):
        return None
    shifted = (scalar.multiply(code, 1 << (bits * i)) for i, code in enumerate(codes))
    return scalar.cast(functools.reduce(scalar.add, shifted), UINT8)
