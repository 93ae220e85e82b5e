"""DequantizePacked: the block formats of GGUF. Each is a function that decodes one element of a block."""

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rocm_ep._base.errors import DeclinedError
from rocm_ep._compiler.operators.cast import reinterpreted
from rocm_ep._compiler.operators.context import Context
from rocm_ep._compiler.operators.declaration import only, operator
from rocm_ep._compiler.operators.packed import bit_field, decoded_on_read
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import from_array
from rocm_ep._compiler.primitives.dtypes import (
    FLOAT4_E2M1,
    FLOAT8_E4M3FN,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT8,
    INT32,
    UINT8,
    UINT16,
    compute_type,
)
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import read
from rocm_ep._compiler.primitives.scalar import add, multiply, subtract
from rocm_ep._compiler.primitives.tensor import Tensor
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import Index, flatten
from rocm_ep._compiler.symbolic.operations import floor_div, mod
from rocm_ep._compiler.symbolic.polynomial import Dim
from rocm_ep._graph.value_types import DTYPES

_NON_LINEAR_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_GRID_SHIFT = 0.125  # of the 1-bit formats


@dataclass(frozen=True)
class _Block:
    """Offsets are in bytes. Integers come as int32."""

    payload: Tensor
    start: Dim

    def byte(self, offset: Dim) -> Expression:
        return scalar.cast(read(self.payload, [self.start + offset]), INT32)

    def word(self, offset: Dim, size: int) -> Expression:
        return _joined(*((self.byte(offset + i), 8) for i in range(size)))

    def half(self, offset: Dim) -> Expression:
        return _as_half(self.word(offset, 2))

    def signed_byte(self, offset: Dim) -> Expression:
        return scalar.cast(self.byte(offset), INT8)

    def field(self, offset: Dim, item: Dim, bits: int, run: int = 1) -> Expression:
        """Items fill the lowest bits of a run of bytes, then the next bits of that run, and so on."""
        per_byte = 8 // bits
        byte = floor_div(item, run * per_byte) * run + mod(item, run)
        return bit_field(self.byte(offset + byte), mod(floor_div(item, run), per_byte) * bits, bits)


@dataclass(frozen=True)
class _Format:
    elements: int
    size: int
    decode: Callable[[_Block, Dim], Expression]


def _joined(*parts: tuple[Expression, int]) -> Expression:
    """Fields with their widths, the least significant first."""
    (value, width), *rest = parts
    return add(value, multiply(_joined(*rest), 1 << width)) if rest else value


def _as_half(bits: Expression) -> Expression:
    return reinterpreted(scalar.cast(bits, UINT16), UINT16, FLOAT16)


def _times(scale: Expression, *factors: Expression) -> Expression:
    return functools.reduce(multiply, (scalar.cast(factor, FLOAT32) for factor in factors), scale)


def _negated_if(bit: Expression, value: Expression) -> Expression:
    return scalar.where(scalar.equal(bit, 0), value, multiply(value, -1))


def _entry(table: Tensor, row: Expression, *column: Dim) -> Expression:
    return read(table, (scalar.clamped_lookup(row, table.shape[0]), *column))


def _five_bits(b: _Block, offset: int, i: Dim) -> Expression:
    return _joined((b.field(offset + 4, i, 4, 16), 4), (b.field(offset, i, 1), 1))


def _q2_k(b: _Block, i: Dim) -> Expression:
    scale, low = (b.field(floor_div(i, 16), side, 4) for side in (0, 1))
    return subtract(_times(b.half(80), scale, b.field(16, i, 2, 32)), _times(b.half(82), low))


def _q3_k(b: _Block, i: Dim) -> Expression:
    group = floor_div(i, 16)
    scale = _joined((b.field(96, group, 4, 8), 4), (b.field(104, group, 2, 4), 2))
    code = _joined((b.field(32, i, 2, 32), 2), (b.field(0, i, 1, 32), 1))
    return _times(b.half(108), subtract(scale, 32), subtract(code, 4))


def _affine_k(b: _Block, i: Dim, code: Expression) -> Expression:
    """Each of eight groups has a 6-bit scale and minimum. The last four borrow the spare bits of the first four."""
    place, is_early = mod(floor_div(i, 32), 4), scalar.condition(dims.less(i, 128))

    def six_bits(side: int) -> Expression:
        own = b.byte(4 + 4 * side + place)
        late = _joined((b.field(12 + place, side, 4), 4), (bit_field(own, 6, 2), 2))
        return scalar.where(is_early, bit_field(own, 0, 6), late)

    return subtract(_times(b.half(0), six_bits(0), code), _times(b.half(2), six_bits(1)))


def _q5_k(b: _Block, i: Dim) -> Expression:
    return _affine_k(b, i, _joined((b.field(48, i, 4, 32), 4), (b.field(16, i, 1, 32), 1)))


def _q6_k(b: _Block, i: Dim) -> Expression:
    code = _joined((b.field(0, i, 4, 64), 4), (b.field(128, i, 2, 32), 2))
    return _times(b.half(208), b.signed_byte(192 + floor_div(i, 16)), subtract(code, 32))


def _level(code: Expression) -> Expression:
    return _entry(from_array(np.array(_NON_LINEAR_LEVELS, INT8)), code)


def _iq4_xs(b: _Block, i: Dim) -> Expression:
    group = floor_div(i, 32)
    scale = _joined((b.field(4, group, 4), 4), (b.field(2, group, 2), 2))
    return _times(b.half(0), subtract(scale, 32), _level(b.field(8, i, 4, 16)))


@functools.cache
def _codebook(name: str) -> Tensor:
    """These long tables are part of the operator's specification, so they come from the onnx package."""
    try:
        width, levels, bits, text = importlib.import_module("onnx.reference.ops._gguf_codebooks").CODEBOOKS[name]
    except (ImportError, AttributeError, KeyError, ValueError):
        raise DeclinedError(f"the installed onnx does not have the codebook {name} where it is expected") from None
    digits = np.unpackbits(np.frombuffer(bytes.fromhex(text), UINT8), bitorder="little").reshape(-1, width, bits)
    return from_array(np.array(levels, INT8)[digits @ (1 << np.arange(bits))])


def _point(name: str, row: Expression, i: Dim) -> Expression:
    table = _codebook(f"{name}_grid")
    return _entry(table, row, mod(i, table.shape[1]))


def _signed_by_parity(seven: Expression, i: Dim, value: Expression) -> Expression:
    """Seven bits hold eight signs, of which an even number are negative."""
    parity = bit_field(functools.reduce(add, (bit_field(seven, bit, 1) for bit in range(7))), 0, 1)
    return _negated_if(bit_field(_joined((seven, 7), (parity, 1)), mod(i, 8), 1), value)


def _odd_steps(scale: Expression, steps: Expression, unit: float = 1) -> Expression:
    return multiply(_times(scale, add(multiply(steps, 2), 1)), unit)


def _extra_small(b: _Block, i: Dim, extras: Dim, unit: float, point: Expression) -> Expression:
    """Four bytes hold the signs and the scale of 32 elements."""
    word = b.word(extras, 4)
    value = _times(_odd_steps(b.half(0), bit_field(word, 28, 4), unit), point)
    return _signed_by_parity(bit_field(word, 7 * mod(floor_div(i, 8), 4), 7), i, value)


def _iq2_xxs(b: _Block, i: Dim) -> Expression:
    group = 2 + 8 * floor_div(i, 32)
    return _extra_small(b, i, group + 4, 1 / 8, _point("iq2xxs", b.byte(group + mod(floor_div(i, 8), 4)), i))


def _iq3_xxs(b: _Block, i: Dim) -> Expression:
    return _extra_small(b, i, 66 + 4 * floor_div(i, 32), 1 / 4, _point("iq3xxs", b.byte(2 + floor_div(i, 4)), i))


def _iq2_xs(b: _Block, i: Dim) -> Expression:
    word, scale = b.word(2 + 2 * floor_div(i, 8), 2), _odd_steps(b.half(0), b.field(66, floor_div(i, 16), 4), 1 / 8)
    return _signed_by_parity(bit_field(word, 9, 7), i, _times(scale, _point("iq2xs", bit_field(word, 0, 9), i)))


def _iq2_s(b: _Block, i: Dim) -> Expression:
    row = _joined((b.byte(2 + floor_div(i, 8)), 8), (b.field(66, floor_div(i, 8), 2), 2))
    scale = _odd_steps(b.half(0), b.field(74, floor_div(i, 16), 4), 1 / 8)
    return _negated_if(b.field(34, i, 1), _times(scale, _point("iq2s", row, i)))


def _iq3_s(b: _Block, i: Dim) -> Expression:
    row = _joined((b.byte(2 + floor_div(i, 4)), 8), (b.field(66, floor_div(i, 4), 1), 1))
    scale = _odd_steps(b.half(0), b.field(106, floor_div(i, 32), 4))
    return _negated_if(b.field(74, i, 1), _times(scale, _point("iq3s", row, i)))


def _shifted_point(low: Expression, high: Expression, downwards: Expression, i: Dim) -> Expression:
    point = scalar.cast(_point("iq1s", _joined((low, 8), (high, 3)), i), FLOAT32)
    return add(point, _negated_if(downwards, scalar.constant(_GRID_SHIFT, FLOAT32)))


def _iq1_s(b: _Block, i: Dim) -> Expression:
    word, run = b.word(34 + 2 * floor_div(i, 32), 2), floor_div(i, 8)
    point = _shifted_point(b.byte(2 + run), bit_field(word, 3 * mod(run, 4), 3), bit_field(word, 15, 1), i)
    return _times(_odd_steps(b.half(0), bit_field(word, 12, 3)), point)


def _iq1_m(b: _Block, i: Dim) -> Expression:
    scale = _as_half(_joined(*((b.field(49 + 2 * part, 1, 4), 4) for part in range(4))))
    steps = bit_field(b.word(48 + 2 * floor_div(i, 64), 2), 3 * mod(floor_div(i, 16), 4), 3)
    high = b.field(32, floor_div(i, 8), 4)
    point = _shifted_point(b.byte(floor_div(i, 8)), bit_field(high, 0, 3), bit_field(high, 3, 1), i)
    return _times(_odd_steps(scale, steps), point)


def _tq1_0(b: _Block, i: Dim) -> Expression:
    """Each byte is a fraction, whose digits in base 3 are elements. They come in runs of 32, 16 and 4 bytes."""
    byte, digit = 48 + mod(i, 4), mod(floor_div(i, 4), 4)
    for first, end, offset, run in ((160, 240, 32, 16), (0, 160, 0, 32)):
        here = dims.less(i, end)
        byte, digit = dims.select(here, offset + mod(i, run), byte), dims.select(here, floor_div(i - first, run), digit)
    power = scalar.integer(dims.pick(digit, [3**place for place in range(5)]), INT32)
    fraction = bit_field(multiply(b.byte(byte), power), 0, 8)
    return _times(b.half(52), subtract(bit_field(multiply(fraction, 3), 8, 2), 1))


def _float4(code: Expression) -> Expression:
    """Adding zero makes a negative zero positive, as these formats have it."""
    return add(reinterpreted(scalar.cast(code, UINT8), UINT8, FLOAT4_E2M1), 0)


def _mxfp4(b: _Block, i: Dim) -> Expression:
    # Halving the power of two keeps the largest finite. The two smallest are then subnormal.
    exponent = b.byte(0)
    bits = scalar.where(
        scalar.less(exponent, 2), multiply(add(exponent, 1), 1 << 21), multiply(subtract(exponent, 1), 1 << 23)
    )
    return multiply(reinterpreted(bits, INT32, FLOAT32), multiply(_float4(b.field(1, i, 4, 16)), 2))


def _nvfp4(b: _Block, i: Dim) -> Expression:
    """The scale is a float8 with no sign, in which NaN means 0, or 480 if the unused bit is set."""
    byte = b.byte(floor_div(i, 16))
    scale = reinterpreted(scalar.cast(bit_field(byte, 0, 7), UINT8), UINT8, FLOAT8_E4M3FN)
    scale = scalar.where(scalar.equal(byte, 0x7F), 0, scalar.where(scalar.equal(byte, 0xFF), 480, scale))
    return multiply(scale, _float4(b.field(4, i, 4, 8)))


_FORMATS = {
    "gguf:q1_0": _Format(128, 18, lambda b, i: _negated_if(subtract(b.field(2, i, 1), 1), b.half(0))),
    "gguf:q2_0": _Format(64, 18, lambda b, i: _times(b.half(0), subtract(b.field(2, i, 2), 1))),
    "gguf:q4_0": _Format(32, 18, lambda b, i: _times(b.half(0), subtract(b.field(2, i, 4, 16), 8))),
    "gguf:q4_1": _Format(32, 20, lambda b, i: add(_times(b.half(0), b.field(4, i, 4, 16)), b.half(2))),
    "gguf:q5_0": _Format(32, 22, lambda b, i: _times(b.half(0), subtract(_five_bits(b, 2, i), 16))),
    "gguf:q5_1": _Format(32, 24, lambda b, i: add(_times(b.half(0), _five_bits(b, 4, i)), b.half(2))),
    "gguf:q8_0": _Format(32, 34, lambda b, i: _times(b.half(0), b.signed_byte(2 + i))),
    "gguf:q8_1": _Format(32, 36, lambda b, i: _times(b.half(0), b.signed_byte(4 + i))),
    "gguf:q2_k": _Format(256, 84, _q2_k),
    "gguf:q3_k": _Format(256, 110, _q3_k),
    "gguf:q4_k": _Format(256, 144, lambda b, i: _affine_k(b, i, b.field(16, i, 4, 32))),
    "gguf:q5_k": _Format(256, 176, _q5_k),
    "gguf:q6_k": _Format(256, 210, _q6_k),
    "gguf:q8_k": _Format(
        256, 292, lambda b, i: _times(reinterpreted(b.word(0, 4), INT32, FLOAT32), b.signed_byte(4 + i))
    ),
    "gguf:iq1_s": _Format(256, 50, _iq1_s),
    "gguf:iq1_m": _Format(256, 56, _iq1_m),
    "gguf:iq2_xxs": _Format(256, 66, _iq2_xxs),
    "gguf:iq2_xs": _Format(256, 74, _iq2_xs),
    "gguf:iq2_s": _Format(256, 82, _iq2_s),
    "gguf:iq3_xxs": _Format(256, 98, _iq3_xxs),
    "gguf:iq3_s": _Format(256, 110, _iq3_s),
    "gguf:iq4_nl": _Format(32, 18, lambda b, i: _times(b.half(0), _level(b.field(2, i, 4, 16)))),
    "gguf:iq4_xs": _Format(256, 136, _iq4_xs),
    "gguf:tq1_0": _Format(256, 54, _tq1_0),
    "gguf:tq2_0": _Format(256, 66, lambda b, i: _times(b.half(64), subtract(b.field(0, i, 2, 32), 1))),
    "gguf:mxfp4": _Format(32, 17, _mxfp4),
    "gguf:nvfp4": _Format(64, 36, _nvfp4),
}


@operator("DequantizePacked", since=29, types={UINT8}, other_types=FLOATS, declines=only("format", *_FORMATS))
def dequantize_packed(ctx: Context, x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = 1) -> Tensor:
    layout, dtype = _FORMATS[format], DTYPES[output_dtype]
    ctx.require(len(shape) > 0 and min(shape) >= 0, "shape is empty, or has a negative size")
    ctx.require(shape[-1] % layout.elements == 0, "rows of {} are not whole blocks of {}", shape[-1], layout.elements)
    ctx.require_shape(x, [math.prod(shape) // layout.elements * layout.size], "the payload")

    def element(index: Index) -> Expression:
        position = flatten(index, shape)
        block = _Block(x, floor_div(position, layout.elements) * layout.size)
        return scalar.cast(layout.decode(block, mod(position, layout.elements)), compute_type(dtype))

    return decoded_on_read(shape, dtype, element)
