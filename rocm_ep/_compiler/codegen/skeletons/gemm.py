"""GEMMs and convolutions."""

from dataclasses import replace

from rocm_ep._compiler.codegen.launch import Counters, Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat
from rocm_ep._compiler.codegen.packing import packed
from rocm_ep._compiler.codegen.problem import ProblemWriter, store_width
from rocm_ep._compiler.codegen.skeletons.library_convolution import with_library
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives import functions
from rocm_ep._compiler.primitives.build import is_foldable
from rocm_ep._compiler.primitives.dtypes import C_NAMES, INT8, UINT8, DType
from rocm_ep._compiler.primitives.expression import Expression, walk
from rocm_ep._compiler.primitives.tensor import Loop, Provided, Tensor
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.gemm import Gemm, Tilings, can_pack
from rocm_ep._compiler.selection.main_loops import GemmLoop, Operands
from rocm_ep._compiler.selection.matrix_unit import CHUNK_BYTES
from rocm_ep._compiler.selection.tiles import GemmShape, Gemv, Tile
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import power_of_two_at_least
from rocm_ep._compiler.symbolic.indexing import count
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds

_GEMV_THREADS = 128
_FEWEST_GEMV_LANES = 8
_MOST_GEMV_LANES = 256


@generates(Gemm)
def gemm(environment: Environment, group: Group, primitive: Gemm) -> list[Launch]:
    shape = primitive.shape
    unit, depth, transposed = shape.unit, shape.depth, shape.transposed
    left = primitive.left.operands[0] if unit.unsigned_left else primitive.left
    batch, rows = Flat(primitive.batch), Flat(primitive.rows)
    columns = Flat(primitive.columns, widest(count(primitive.columns), store_width(environment, group.stores)))

    problem = ProblemWriter(environment, "gemm.cuh")
    for name, size in (("rows", rows.elements), ("columns", columns.elements), ("depth", depth)):
        problem.size(name, size)
    problem.constant("BATCHED", batch.elements != 1)
    problem.constant("B_TRANSPOSED", transposed)
    problem.constant("B_IS_CONSTANT", is_foldable(primitive.right))
    problem.type_alias("Sum", unit.sum_type)
    problem.constant("WIDTH", columns.width)
    _fetch_along_depth(problem, "a", left, batch, rows, primitive.depth, UINT8 if unit.unsigned_left else unit.dtype)
    if transposed:
        chunks, steps = Flat(primitive.columns, unit.chunk), Flat(primitive.depth)
        values = chunks.values(primitive.right, batch, steps)
        line = {batch.variable: "batch", chunks.variable: "chunk"}
        problem.fetch("b", line, {steps.variable: "step"}, values, unit.dtype, may_copy=True)
    else:
        _fetch_along_depth(problem, "b", primitive.right, batch, Flat(primitive.columns), primitive.depth, unit.dtype)
    names = {batch.variable: "batch", rows.variable: "row", columns.variable: "vector"}
    problem.store(names, group.stores, columns.lanes(batch, rows), unit.sum_type)

    _add_splitting(problem, shape, primitive.tilings)
    launches = []
    for choice, chosen in primitive.tilings:
        loop = GemmLoop(unit, choice.listed, _operands(primitive), splits=choice.splits != 1)
        if isinstance(choice.tiling, Tile):
            launch = _tiled(problem, loop, shape, choice.tiling, choice.splits)
        else:
            launch = _gemv(problem, loop, shape, choice.tiling, columns.width)
        launches.append(replace(launch, blocks=dims.select(chosen, launch.blocks, 0), label=choice.label))
    return with_library(environment, group, primitive, launches)


def _operands(primitive: Gemm) -> Operands:
    shape = primitive.shape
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
            room = dims.select(is_split, tile.count(shape) * choice.splits * tile.rows * tile.columns, room)
    partial = Tensor((room,), shape.unit.sum_type, Provided(), (0,))
    problem.parameters.add("u32", splits, "splits")
    problem.parameters.add(f"{C_NAMES[partial.dtype]}*", 0 if room == 0 else partial, "partial", exclusive=False)
    problem.parameters.add("u32*", 0 if room == 0 else Counters(), "arrivals", exclusive=False)


def _tiled(problem: ProblemWriter, loop: GemmLoop, shape: GemmShape, tile: Tile, splits: Dim) -> Launch:
    target, unit = problem.environment.target, shape.unit
    atom = target.group_atom if tile.grouped and target.group_atom else unit.atom
    multiplier = f"UnsignedLeftAtom<{atom.name}>" if unit.unsigned_left else atom.name
    down, across = tile.waves(target.wave_size)
    sizes = (
        tile.rows,
        tile.columns,
        tile.chunks * unit.chunk,
        down,
        across,
        tile.layers,
        tile.stages,
        int(splits != 1),
    )
    return problem.launch(
        f"Gemm<Problem, {multiplier}, {unit.transport.value}, {', '.join(map(str, sizes))}>",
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


def _fetch_along_depth(
    problem: ProblemWriter, name: str, value: Expression, batch: Flat, lines: Flat, depth: Loop, dtype: DType
) -> None:
    outer, chunk = (*batch.loop, *lines.loop), CHUNK_BYTES // dtype.itemsize
    if can_pack(value, outer, depth):
        value, depth = packed(value, outer, depth, dtype, chunk)
    chunks = Flat(depth, chunk)
    line = {batch.variable: "batch", lines.variable: "line"}
    problem.fetch(name, line, {chunks.variable: "chunk"}, chunks.values(value, batch, lines), dtype, may_copy=True)
