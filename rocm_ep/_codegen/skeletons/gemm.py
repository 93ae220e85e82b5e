"""Matrix products and convolutions."""

from rocm_ep._codegen.launch import Environment, Launch, generates
from rocm_ep._codegen.loops import Flat, first_that_applies
from rocm_ep._codegen.matrix import MatrixUnit, matrix_unit, packed
from rocm_ep._codegen.problem import Problem, store_width
from rocm_ep._codegen.tiles import tilings
from rocm_ep._codegen.vectors import widest
from rocm_ep._primitives.build import is_foldable, natural_order, static_shape
from rocm_ep._primitives.dtypes import FLOAT32
from rocm_ep._primitives.expression import Expression, loads
from rocm_ep._primitives.tensor import Contraction, Loop
from rocm_ep._schedule.steps import Group
from rocm_ep._symbolic import operations as dims
from rocm_ep._symbolic.indexing import count, extents
from rocm_ep._symbolic.polynomial import Dim, bounds

_FEWEST_COMPUTE_UNITS = 8  # a smaller GPU is treated as this one, so that tiny products need only one tiling
_MOST_PACKING_GROWTH = 4


@generates(Contraction)
def gemm(environment: Environment, group: Group, primitive: Contraction) -> list[Launch]:
    unit = matrix_unit(environment, group.root)
    batch, rows = Flat(primitive.batch), Flat(primitive.rows)
    columns = Flat(primitive.columns, widest(count(primitive.columns), store_width(environment, group.stores)))
    depth = count(primitive.depth)
    transposed = _runs_along_columns(primitive)

    problem = Problem(environment, "gemm.cuh")
    for name, size in (("rows", rows.elements), ("columns", columns.elements), ("depth", depth)):
        problem.size(name, size)
    problem.constant("BATCHED", batch.elements != 1)
    problem.constant("B_TRANSPOSED", transposed)
    problem.constant("WIDTH", columns.width)
    _fetch_along_depth(problem, "a", primitive.left, batch, rows, primitive.depth, unit)
    if transposed:
        chunks, steps = Flat(primitive.columns, unit.chunk), Flat(primitive.depth)
        values = chunks.values(primitive.right, batch, steps)
        line = {batch.variable: "batch", chunks.variable: "chunk"}
        problem.fetch("b", line, {steps.variable: "step"}, values, unit.dtype, may_copy=True)
    else:
        _fetch_along_depth(problem, "b", primitive.right, batch, Flat(primitive.columns), primitive.depth, unit)
    names = {batch.variable: "batch", rows.variable: "row", columns.variable: "vector"}
    problem.store(names, group.stores, columns.lanes(batch, rows), FLOAT32)

    target = environment.target
    tiles = tilings(target, unit, columns.elements, depth, transposed=transposed)
    grids = {
        tile: batch.elements * dims.ceil_div(rows.elements, tile.rows) * dims.ceil_div(columns.elements, tile.columns)
        for tile in tiles
    }
    units = dims.maximum(environment.compute_units.dim, _FEWEST_COMPUTE_UNITS)

    def is_filled(tile_rows: int) -> Dim:
        return dims.at_least(2 * rows.elements, tile_rows + 1)

    candidates = [
        (tile, dims.all_of([is_filled(tile.rows), dims.at_least(4 * grids[tile], tile.blocks_wanted * units)]))
        for tile in tiles
    ]
    launches = []
    for tile, chosen in first_that_applies(candidates):
        down, across = tile.waves(target.wave_size)
        shape = (tile.rows, tile.columns, tile.chunks * unit.chunk, down, across, tile.layers, tile.stages)
        launches.append(
            problem.launch(
                f"Gemm<Problem, {unit.atom.name}, {unit.transport}, {', '.join(map(str, shape))}>",
                threads=target.wave_size * down * across * tile.layers,
                blocks=dims.select(chosen, grids[tile], 0),
                lds_bytes=tile.lds_bytes(unit, transposed=transposed),
            )
        )
    return launches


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
    problem: Problem, name: str, value: Expression, batch: Flat, lines: Flat, depth: Loop, unit: MatrixUnit
) -> None:
    outer = (*batch.loop, *lines.loop)
    if _can_pack(value, _used(value, outer, depth)):
        value, depth = packed(value, outer, depth, unit.dtype, unit.chunk)
    chunks = Flat(depth, unit.chunk)
    line = {batch.variable: "batch", lines.variable: "line"}
    problem.fetch(name, line, {chunks.variable: "chunk"}, chunks.values(value, batch, lines), unit.dtype, may_copy=True)
