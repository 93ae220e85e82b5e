"""The hooks through which a GEMM or a GEMV loads its operands."""

from collections.abc import Sequence

import numpy as np

from rocm_ep._base.targets import Target
from rocm_ep._compiler.codegen.indices import BlockWide
from rocm_ep._compiler.codegen.launch import Environment
from rocm_ep._compiler.codegen.loops import Flat
from rocm_ep._compiler.codegen.packing import packed
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import natural_order
from rocm_ep._compiler.primitives.dtypes import FLOAT16, FLOAT32, INT32, UINT8, DType
from rocm_ep._compiler.primitives.expression import Expression, Form, Function
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Loop
from rocm_ep._compiler.selection.codes import Codes, find_codes
from rocm_ep._compiler.selection.gemm import Gemm, can_pack
from rocm_ep._compiler.selection.main_loops import Operands, can_serve
from rocm_ep._compiler.selection.matrix_unit import CHUNK_BYTES
from rocm_ep._compiler.selection.tiles import GemmShape, Tile, Tiling, is_sliding, is_winograd
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import Dim, Variable
from rocm_ep._graph.model import Array

BAND = 8  # as in kernels/gemm.cuh


def _to_tf32(weights: Array) -> Array:
    """Rounds to ten bits of fraction, with ties away from zero."""
    bits = np.asarray(weights, np.float32).view(np.uint32)
    return np.where(np.isfinite(weights), ((bits + 0x1000) & 0xFFFFE000).view(np.float32), weights)


_TO_TF32 = Function("to_tf32", "", _to_tf32)  # only ever folded
_NEAREST_CODE = Function("nearest_code", "to_integer_within(rintf({0}), 0, {1})", None, 4)


def new_problem(
    environment: Environment, header: str, shape: GemmShape, width: int, *, constant: bool
) -> ProblemWriter:
    problem = ProblemWriter(environment, header)
    for name, size in (("rows", shape.rows), ("columns", shape.columns), ("depth", shape.depth)):
        problem.size(name, size)
    problem.constant("BATCHED", shape.batch != 1)
    problem.constant("B_TRANSPOSED", shape.transposed)
    problem.constant("B_IS_CONSTANT", constant)
    problem.type_alias("Sum", shape.unit.sum_type)
    problem.constant("WIDTH", width)
    return problem


def operands_of(primitive: Gemm, tiling: Tiling, target: Target) -> Operands:
    shape = primitive.shape
    if is_winograd(tiling):
        return Operands.TRANSFORMED
    if is_sliding(tiling):
        return Operands.SLIDING
    if shape.transposed:
        return Operands.TRANSPOSED
    if codes := find_codes(primitive.right, primitive.depth, shape.unit.dtype):
        if codes.suit_bytes and can_serve(tiling, shape.unit, Operands.BY_BYTES, target):
            return Operands.BY_BYTES
        return Operands.FOUR_BITS if codes.bits == 4 else Operands.EIGHT_BITS
    return Operands.PATCHES if shape.gathers else Operands.PLAIN


def fetch_rows(problem: ProblemWriter, primitive: Gemm) -> None:
    unit, batch, rows = primitive.shape.unit, Flat(primitive.batch), Flat(primitive.rows)
    left, dtype = (primitive.left.operands[0], UINT8) if unit.unsigned_left else (primitive.left, unit.dtype)
    fetch_left(problem, *packed_if_weights(left, batch.loop, rows.loop, primitive.depth, dtype), batch, rows, dtype)


def fetch_columns(problem: ProblemWriter, primitive: Gemm, name: str, right: Expression, most_chunks: int) -> int:
    """A right operand along K. Gives the weights that one call of the hook loads."""
    unit, batch = primitive.shape.unit, Flat(primitive.batch)
    if codes := find_codes(right, primitive.depth, unit.dtype):
        length = min(codes.length, CHUNK_BYTES * 8 // codes.bits, most_chunks * unit.chunk)
        _fetch_codes(problem, primitive, name, codes, length)
        return length
    tiles = (choice.tiling for choice, _ in primitive.tilings if isinstance(choice.tiling, Tile))
    if unit.dtype == FLOAT32 and any(tile.grouped for tile in tiles):
        right = scalar.call(_TO_TF32, right)
    right, depth = packed_if_weights(right, batch.loop, primitive.columns, primitive.depth, unit.dtype)
    fetch_along_depth(problem, right, batch, primitive.columns, depth, unit.dtype, name)
    return unit.chunk


def _fetch_codes(problem: ProblemWriter, primitive: Gemm, name: str, codes: Codes, length: int) -> None:
    """The hook gives a Piece of kernels/codes.cuh."""
    batch, lines, chunk_length = Flat(primitive.batch), Flat(primitive.columns), primitive.shape.unit.chunk
    chunk, outer = Flat(primitive.depth, chunk_length).variable, (*batch.loop, *lines.loop)
    piece, size = dims.floor_div(chunk.dim, length // chunk_length), length * codes.bits // 8

    def at(
        value: Expression, along: Variable, dtype: DType, positions: Sequence[Dim]
    ) -> tuple[list[Expression], DType]:
        """What the model has not laid out along K, the compiler does."""
        loop = (*(variable for variable in outer if variable in value.variables), along)
        is_ready = value.form is Form.LOAD and natural_order(loop, [value])[-1] == len(loop) - 1
        if along in value.variables and not is_ready and can_pack(value, outer, (along,)):
            stored = UINT8 if dtype == INT32 else dtype
            value, (along,) = packed(value, outer, (along,), stored)
            value = scalar.cast(value, INT32) if dtype == INT32 else value
        return [rewrite(value, {**lines.lanes(batch)[0], along: position}) for position in positions], dtype

    run, zero_point = [dims.floor_div(piece, codes.length // length)], codes.zero_point
    is_half = codes.scale.form is Form.LOAD and codes.scale.detail.dtype == FLOAT16
    parts = {
        "codes": at(codes.packed, codes.byte, UINT8, [piece * size + i for i in range(size)]),
        "scale": at(codes.scale, codes.run, FLOAT16 if is_half else FLOAT32, run),
    }
    if zero_point.dtype != INT32:
        (real,), _ = at(zero_point, codes.run, FLOAT32, run)
        whole = scalar.call(_NEAREST_CODE, real, (1 << codes.bits) - 1, dtype=INT32)
        parts |= {"zero": ([whole], INT32), "shift": ([scalar.subtract(scalar.cast(whole, FLOAT32), real)], FLOAT32)}
    else:
        parts["zero"] = at(zero_point, codes.run, INT32, run)
    traits = {"LENGTH": length, "CODE_BITS": codes.bits, "SHIFTED": "shift" in parts}
    problem.fetch_raw(name, {batch.variable: "batch", lines.variable: "line"}, {chunk: "chunk"}, parts, traits)


def packed_if_weights(
    value: Expression, batch: Sequence[Variable], lines: Sequence[Variable], depth: Loop, dtype: DType
) -> tuple[Expression, Loop]:
    outer = (*batch, *lines)
    return (
        packed(value, outer, depth, dtype, CHUNK_BYTES // dtype.itemsize)
        if can_pack(value, outer, depth)
        else (value, depth)
    )


def fetch_left(
    problem: ProblemWriter,
    value: Expression,
    depth: Loop,
    batch: Flat,
    rows: Flat,
    dtype: DType,
    *point: Variable,
) -> None:
    chunks = Flat(depth, CHUNK_BYTES // dtype.itemsize)
    band, chunk = BlockWide(dims.ceil_div(chunks.steps, BAND)), Variable(BAND)
    position = band.dim * BAND + chunk.dim
    values = [rewrite(lane, {chunks.variable: position}) for lane in chunks.values(value, batch, rows)]
    place = {band: "band", chunk: "chunk", **dict.fromkeys(point, "input")}
    problem.fetch("a", {batch.variable: "batch", rows.variable: "line"}, place, values, dtype, may_copy=True)


def fetch_along_depth(
    problem: ProblemWriter, value: Expression, batch: Flat, columns: Loop, depth: Loop, dtype: DType, name: str = "b"
) -> None:
    lines, chunks = Flat(columns), Flat(depth, CHUNK_BYTES // dtype.itemsize)
    line = {batch.variable: "batch", lines.variable: "line"}
    problem.fetch(name, line, {chunks.variable: "chunk"}, chunks.values(value, batch, lines), dtype, may_copy=True)


def fetch_across_depth(
    problem: ProblemWriter, value: Expression, batch: Flat, columns: Loop, depth: Loop, dtype: DType
) -> None:
    chunks, steps = Flat(columns, CHUNK_BYTES // dtype.itemsize), Flat(depth)
    line = {batch.variable: "batch", chunks.variable: "chunk"}
    problem.fetch("b", line, {steps.variable: "step"}, chunks.values(value, batch, steps), dtype, may_copy=True)
