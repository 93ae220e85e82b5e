"""Matrix products and convolutions."""

from collections.abc import Sequence
from dataclasses import replace

from rocm_ep._compiler.codegen.launch import Counters, Environment, Launch, generates
from rocm_ep._compiler.codegen.library_convolution import with_library
from rocm_ep._compiler.codegen.loops import Flat, power_of_two_at_least
from rocm_ep._compiler.codegen.matrix import matrix_unit, packed
from rocm_ep._compiler.codegen.problem import Problem, store_width
from rocm_ep._compiler.codegen.tile_choice import Choice, choose
from rocm_ep._compiler.codegen.tiles import Gemv, Product, Tile
from rocm_ep._compiler.codegen.vectors import CHUNK_BYTES, widest
from rocm_ep._compiler.primitives import functions
from rocm_ep._compiler.primitives.build import is_foldable, natural_order, static_shape
from rocm_ep._compiler.primitives.dtypes import C_NAMES, UINT8, DType
from rocm_ep._compiler.primitives.expression import Expression, loads
from rocm_ep._compiler.primitives.tensor import Contraction, Loop, Provided, Tensor
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import count, extents
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds

_GEMV_THREADS = 128
_FEWEST_GEMV_LANES = 8
_MOST_GEMV_LANES = 256
_MOST_PACKING_GROWTH = 4


@generates(Contraction)
def gemm(environment: Environment, group: Group, primitive: Contraction) -> list[Launch]:
    unit, left = matrix_unit(environment, group.root), primitive.left
    if left.detail is functions.LESS_128 and not is_foldable(left):
        unit, left = replace(unit, unsigned_left=True), left.operands[0]
    batch, rows = Flat(primitive.batch), Flat(primitive.rows)
    columns = Flat(primitive.columns, widest(count(primitive.columns), store_width(environment, group.stores)))
    depth = count(primitive.depth)
    transposed = _runs_along_columns(primitive)

    problem = Problem(environment, "gemm.cuh")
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

    gathers = sum(variable.extent != 1 for variable in primitive.depth) > 1
    product = Product(unit, batch.elements, rows.elements, columns.elements, depth, transposed, gathers)
    choices = choose(environment, product)
    _add_splitting(problem, product, choices)
    launches = []
    for choice, chosen in choices:
        if isinstance(choice.tiling, Tile):
            launch = _tiled(problem, product, choice.tiling, choice.splits)
        else:
            launch = _gemv(problem, product, choice.tiling, columns.width)
        if environment.tuning.trial or environment.tuning.observed:
            launch = _labelled(launch, product, choice)
        launches.append(replace(launch, blocks=dims.select(chosen, launch.blocks, 0)))
    return with_library(environment, group, primitive, unit, launches)


def _labelled(launch: Launch, product: Product, choice: Choice) -> Launch:
    rows = product.batch * product.rows
    if isinstance(rows, int):
        return replace(launch, label=f"{product.key}|{rows}|{choice.name}")
    return replace(launch, label=f"{product.key}|{{}}|{choice.name}", label_value=rows)


def _add_splitting(problem: Problem, product: Product, choices: Sequence[tuple[Choice, Dim]]) -> None:
    """Every product has these parameters, so that those that never split share kernels with those that do."""
    splits: Dim = 1
    room: Dim = 0
    for choice, chosen in choices:
        if isinstance(tile := choice.tiling, Tile) and choice.splits != 1:
            splits = dims.select(chosen, choice.splits, splits)
            is_split = dims.all_of([chosen, dims.less(1, choice.splits)])
            room = dims.select(is_split, tile.count(product) * choice.splits * tile.rows * tile.columns, room)
    partial = Tensor((room,), product.unit.sum_type, Provided(), (0,))
    problem.parameters.add("u32", splits, "splits")
    problem.parameters.add(f"{C_NAMES[partial.dtype]}*", 0 if room == 0 else partial, "partial", exclusive=False)
    problem.parameters.add("u32*", 0 if room == 0 else Counters(), "arrivals", exclusive=False)


def _tiled(problem: Problem, product: Product, tile: Tile, splits: Dim) -> Launch:
    target, unit = problem.environment.target, product.unit
    atom = target.group_atom if tile.grouped and target.group_atom else unit.atom
    multiplier = f"UnsignedLeftAtom<{atom.name}>" if unit.unsigned_left else atom.name
    down, across = tile.waves(target.wave_size)
    shape = (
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
        f"Gemm<Problem, {multiplier}, {unit.transport}, {', '.join(map(str, shape))}>",
        threads=target.wave_size * down * across * tile.layers,
        blocks=tile.count(product) * splits,
        lds_bytes=tile.lds_bytes(product),
        resident=tile.resident,
        awaits_itself=True,
    )


def _gemv(problem: Problem, product: Product, gemv: Gemv, width: int) -> Launch:
    unit, wave = product.unit, problem.environment.target.wave_size
    lanes = power_of_two_at_least(-(-bounds(product.depth)[1] // (unit.chunk * gemv.chunks)))
    lanes = min(max(lanes, _FEWEST_GEMV_LANES), _MOST_GEMV_LANES)
    threads = lanes if lanes > wave else _GEMV_THREADS
    dot = f"UnsignedLeftDot<{unit.atom.dot}>" if unit.unsigned_left else unit.atom.dot
    return problem.launch(
        f"Gemv<Problem, {C_NAMES[unit.dtype]}, {threads}, {lanes}, {dot}>",
        threads=threads,
        blocks=product.batch * product.rows * dims.ceil_div(product.columns, width * threads // lanes),
        lds_bytes=threads // wave * width * unit.sum_type.itemsize if lanes > wave else 0,
        header="gemv.cuh",
        awaits_itself=True,
    )


def _can_pack(value: Expression, loop: Loop) -> bool:
    if not is_foldable(value) or static_shape(extents(loop)) is None:
        return False
    stored = sum(bounds(load.detail.size)[1] for load in loads([value]))
    return 0 < bounds(count(loop))[1] <= _MOST_PACKING_GROWTH * stored


def _used(value: Expression, outer: Loop, depth: Loop) -> Loop:
    return (*(variable for variable in outer if variable in value.leaves), *depth)


def _runs_along_columns(primitive: Contraction) -> bool:
    """Whether the right operand's memory runs across K rather than along it."""
    loop = _used(primitive.right, primitive.batch + primitive.columns, primitive.depth)
    if _can_pack(primitive.right, loop):
        return False
    varying = [loop[axis] for axis in natural_order(loop, [primitive.right]) if loop[axis].extent != 1]
    return bool(varying) and varying[-1] in primitive.columns


def _fetch_along_depth(
    problem: Problem, name: str, value: Expression, batch: Flat, lines: Flat, depth: Loop, dtype: DType
) -> None:
    outer, chunk = (*batch.loop, *lines.loop), CHUNK_BYTES // dtype.itemsize
    if _can_pack(value, _used(value, outer, depth)):
        value, depth = packed(value, outer, depth, dtype, chunk)
    chunks = Flat(depth, chunk)
    line = {batch.variable: "batch", lines.variable: "line"}
    problem.fetch(name, line, {chunks.variable: "chunk"}, chunks.values(value, batch, lines), dtype, may_copy=True)
