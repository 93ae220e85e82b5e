"""GEMMs and convolutions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rocm_ep._compiler.codegen.indices import BlockWide
from rocm_ep._compiler.codegen.launch import Counters, Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat
from rocm_ep._compiler.codegen.packing import packed
from rocm_ep._compiler.codegen.problem import ProblemWriter, store_width
from rocm_ep._compiler.codegen.skeletons.library_convolution import with_library
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives import functions, scalar
from rocm_ep._compiler.primitives.build import is_foldable
from rocm_ep._compiler.primitives.dtypes import C_NAMES, FLOAT32, INT8, UINT8, DType
from rocm_ep._compiler.primitives.expression import Expression, Function, walk
from rocm_ep._compiler.primitives.rewrite import masked, rewrite
from rocm_ep._compiler.primitives.tensor import Loop, Provided, Tensor
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.gemm import Gemm, Tilings, can_pack
from rocm_ep._compiler.selection.main_loops import GemmLoop, Operands
from rocm_ep._compiler.selection.matrix_unit import CHUNK_BYTES
from rocm_ep._compiler.selection.tiles import GemmShape, Gemv, Tile, Tiling, group_atom, is_winograd
from rocm_ep._compiler.selection.winograd import POINTS, transformed
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import power_of_two_at_least
from rocm_ep._compiler.symbolic.indexing import bind_flat, count
from rocm_ep._compiler.symbolic.polynomial import Dim, Substitution, Variable, bounds
from rocm_ep._graph.model import Array

_BAND = 8  # as in kernels/gemm.cuh
_GEMV_THREADS = 128
_FEWEST_GEMV_LANES = 8
_MOST_GEMV_LANES = 256
_WINOGRAD_WIDTH = 4  # a thread holds that many sums of every point


def _to_tf32(weights: Array) -> Array:
    """Rounds to ten bits of fraction, with ties away from zero."""
    bits = np.asarray(weights, np.float32).view(np.uint32)
    return np.where(np.isfinite(weights), ((bits + 0x1000) & 0xFFFFE000).view(np.float32), weights)


_TO_TF32 = Function("to_tf32", "", _to_tf32)  # only ever folded


@generates(Gemm)
def gemm(environment: Environment, group: Group, primitive: Gemm) -> list[Launch]:
    shape = primitive.shape
    width = widest(shape.columns, store_width(environment, group.stores))
    problems: dict[bool, ProblemWriter] = {}  # the tilings of one form share their hooks and their weights
    launches = []
    for choice, chosen in primitive.tilings:
        tiling, form = choice.tiling, is_winograd(choice.tiling)
        if form not in problems:
            sharing = [(other, when) for other, when in primitive.tilings if is_winograd(other.tiling) == form]
            if isinstance(tiling, Tile) and form:
                problems[form] = _winograd_problem(environment, group, primitive, tiling, min(width, _WINOGRAD_WIDTH))
            else:
                problems[form] = _direct_problem(environment, group, primitive, width)
            _add_splitting(problems[form], shape, sharing)
        loop = GemmLoop(shape.unit, choice.listed, _operands(primitive, tiling), splits=choice.splits != 1)
        if isinstance(tiling, Tile):
            launch = _tiled(problems[form], loop, shape, tiling, choice.splits)
        else:
            launch = _gemv(problems[form], loop, shape, tiling, width)
        launches.append(replace(launch, blocks=dims.select(chosen, launch.blocks, 0), label=choice.label))
    return with_library(environment, group, primitive, launches)


def _new_problem(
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


def _direct_problem(environment: Environment, group: Group, primitive: Gemm, width: int) -> ProblemWriter:
    shape, unit = primitive.shape, primitive.shape.unit
    problem = _new_problem(environment, "gemm.cuh", shape, width, constant=is_foldable(primitive.right))
    left = primitive.left.operands[0] if unit.unsigned_left else primitive.left
    batch, rows = Flat(primitive.batch), Flat(primitive.rows)
    dtype = UINT8 if unit.unsigned_left else unit.dtype
    _fetch_left(problem, *_packed_if_weights(left, batch.loop, rows.loop, primitive.depth, dtype), batch, rows, dtype)
    if shape.transposed:
        _fetch_across_depth(problem, primitive.right, batch, primitive.columns, primitive.depth, unit.dtype)
    else:
        right = primitive.right
        tiles = (choice.tiling for choice, _ in primitive.tilings if isinstance(choice.tiling, Tile))
        if unit.dtype == FLOAT32 and any(tile.grouped for tile in tiles):
            right = scalar.call(_TO_TF32, right)
        right, depth = _packed_if_weights(right, batch.loop, primitive.columns, primitive.depth, unit.dtype)
        _fetch_along_depth(problem, right, batch, primitive.columns, depth, unit.dtype)
    _add_store(problem, group, primitive, width)
    return problem


def _winograd_problem(environment: Environment, group: Group, primitive: Gemm, tile: Tile, width: int) -> ProblemWriter:
    assert primitive.shape.slide is not None
    operands, shape = transformed(primitive, primitive.shape.slide), tile.seen(primitive.shape)
    dtype, chunk = shape.unit.dtype, shape.unit.chunk
    problem = _new_problem(environment, "winograd.cuh", shape, width, constant=True)
    batch, rows = Flat(primitive.batch), Flat(operands.rows)
    problem.size("pixels", primitive.shape.rows)
    problem.index(
        "pixel", {rows.variable: "row", operands.output: "output"}, Substitution(rows.lanes()[0])(operands.pixel)
    )

    # A step holds some channels for each point in turn.
    step, channel = Variable(tile.steps(shape)), Variable(tile.chunks * chunk // POINTS)
    problem.size("channels", count(operands.depth))
    _fetch_left(problem, operands.inputs, operands.depth, batch, rows, dtype, operands.point)
    position, depth = step.dim * channel.extent + channel.dim, (step, operands.point, channel)
    exists = scalar.condition(dims.less(position, count(operands.depth)))
    weights = masked(operands.weights, bind_flat(operands.depth, position), exists)
    if shape.transposed:
        weights, columns = packed(weights, (*batch.loop, *depth), primitive.columns, dtype, chunk)
        _fetch_across_depth(problem, weights, batch, columns, depth, dtype)
    else:
        weights, along = packed(weights, primitive.batch + primitive.columns, depth, dtype)
        _fetch_along_depth(problem, weights, batch, primitive.columns, along, dtype)
    _add_store(problem, group, primitive, width)
    return problem


def _add_store(problem: ProblemWriter, group: Group, primitive: Gemm, width: int) -> None:
    batch, rows, columns = Flat(primitive.batch), Flat(primitive.rows), Flat(primitive.columns, width)
    names = {batch.variable: "batch", rows.variable: "row", columns.variable: "vector"}
    problem.store(names, group.stores, columns.lanes(batch, rows), primitive.shape.unit.sum_type)


def _operands(primitive: Gemm, tiling: Tiling) -> Operands:
    shape = primitive.shape
    if is_winograd(tiling):
        return Operands.TRANSFORMED
    if shape.transposed:
        return Operands.TRANSPOSED
    if shape.unit.dtype != INT8 and any(part.detail is functions.DECODED for part in walk(primitive.factors)):
        return Operands.DECODED
    return Operands.PATCHES if shape.gathers else Operands.PLAIN


def _add_splitting(problem: ProblemWriter, shape: GemmShape, choices: Tilings) -> None:
    """Every GEMM has these parameters, so that those that never split share kernels with those that do."""
    splits: Dim = 1
    room: Dim = 0
    for choice, chosen in choices:
        if isinstance(tile := choice.tiling, Tile) and choice.splits != 1:
            splits = dims.select(chosen, choice.splits, splits)
            is_split = dims.all_of([chosen, dims.less(1, choice.splits)])
            room = dims.select(is_split, tile.count(shape) * choice.splits * tile.outputs, room)
    partial = Tensor((room,), shape.unit.sum_type, Provided(), (0,))
    problem.parameters.add("u32", splits, "splits")
    problem.parameters.add(f"{C_NAMES[partial.dtype]}*", 0 if room == 0 else partial, "partial", exclusive=False)
    problem.parameters.add("u32*", 0 if room == 0 else Counters(), "arrivals", exclusive=False)


def _tiled(problem: ProblemWriter, loop: GemmLoop, shape: GemmShape, tile: Tile, splits: Dim) -> Launch:
    target, unit = problem.environment.target, tile.seen(shape).unit
    atom = (tile.grouped and group_atom(target, shape)) or unit.atom
    multiplier = f"UnsignedLeftAtom<{atom.name}>" if unit.unsigned_left else atom.name
    down, across = tile.waves(target.wave_size)
    always_splits = unit.atom.outer_products and tile.may_split and tile.layers > 1  # too slow to compile twice
    sizes = (
        tile.rows,
        tile.columns,
        tile.chunks * unit.chunk,
        down,
        across,
        tile.layers,
        tile.stages,
        int(splits != 1 or always_splits),
    )
    arguments = (multiplier, unit.transport.value, *map(str, sizes), *["Winograd"] * tile.winograd)
    return problem.launch(
        f"Gemm<Problem, {', '.join(arguments)}>",
        loop,
        threads=target.wave_size * down * across * tile.layers,
        blocks=tile.count(shape) * splits,
        lds_bytes=tile.lds_bytes(shape),
        resident=tile.resident,
        awaits_itself=True,
    )


def _gemv(problem: ProblemWriter, loop: GemmLoop, shape: GemmShape, gemv: Gemv, width: int) -> Launch:
    unit, wave = shape.unit, problem.environment.target.wave_size
    lanes = power_of_two_at_least(-(-bounds(shape.depth)[1] // (unit.chunk * gemv.chunks)))
    lanes = min(max(lanes, _FEWEST_GEMV_LANES), _MOST_GEMV_LANES)
    threads = lanes if lanes > wave else _GEMV_THREADS
    dot = f"UnsignedLeftDot<{unit.atom.dot}>" if unit.unsigned_left else unit.atom.dot
    return problem.launch(
        f"Gemv<Problem, {C_NAMES[unit.dtype]}, {threads}, {lanes}, {dot}>",
        loop,
        threads=threads,
        blocks=shape.batch * shape.rows * dims.ceil_div(shape.columns, width * threads // lanes),
        lds_bytes=threads // wave * width * unit.sum_type.itemsize if lanes > wave else 0,
        header="gemv.cuh",
        awaits_itself=True,
    )


def _packed_if_weights(
    value: Expression, batch: Sequence[Variable], lines: Sequence[Variable], depth: Loop, dtype: DType
) -> tuple[Expression, Loop]:
    outer = (*batch, *lines)
    return (
        packed(value, outer, depth, dtype, CHUNK_BYTES // dtype.itemsize)
        if can_pack(value, outer, depth)
        else (value, depth)
    )


def _fetch_left(
    problem: ProblemWriter,
    value: Expression,
    depth: Loop,
    batch: Flat,
    rows: Flat,
    dtype: DType,
    *point: Variable,
) -> None:
    chunks = Flat(depth, CHUNK_BYTES // dtype.itemsize)
    band, chunk = BlockWide(dims.ceil_div(chunks.steps, _BAND)), Variable(_BAND)
    position = band.dim * _BAND + chunk.dim
    values = [rewrite(lane, {chunks.variable: position}) for lane in chunks.values(value, batch, rows)]
    place = {band: "band", chunk: "chunk", **dict.fromkeys(point, "input")}
    problem.fetch("a", {batch.variable: "batch", rows.variable: "line"}, place, values, dtype, may_copy=True)


def _fetch_along_depth(
    problem: ProblemWriter, value: Expression, batch: Flat, columns: Loop, depth: Loop, dtype: DType
) -> None:
    lines, chunks = Flat(columns), Flat(depth, CHUNK_BYTES // dtype.itemsize)
    line = {batch.variable: "batch", lines.variable: "line"}
    problem.fetch("b", line, {chunks.variable: "chunk"}, chunks.values(value, batch, lines), dtype, may_copy=True)


def _fetch_across_depth(
    problem: ProblemWriter, value: Expression, batch: Flat, columns: Loop, depth: Loop, dtype: DType
) -> None:
    chunks, steps = Flat(columns, CHUNK_BYTES // dtype.itemsize), Flat(depth)
    line = {batch.variable: "batch", chunks.variable: "chunk"}
    problem.fetch("b", line, {steps.variable: "step"}, chunks.values(value, batch, steps), dtype, may_copy=True)
