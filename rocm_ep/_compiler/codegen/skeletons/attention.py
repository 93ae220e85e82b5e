"""Fused attention."""

from dataclasses import dataclass

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, first_that_applies
from rocm_ep._compiler.codegen.matrix import ATOM_SIZE, SUM_BYTES, MatrixUnit, matrix_unit, sums_bytes
from rocm_ep._compiler.codegen.problem import Problem, store_width
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives.dtypes import FLOAT32
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Attention
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import bounds

_MOST_THREADS = 256
_FEWEST_COMPUTE_UNITS = 8


@dataclass(frozen=True)
class _Tile:
    queries: int
    keys: int

    def waves(self, wave_size: int) -> tuple[int, int]:
        down = self.queries // ATOM_SIZE
        return down, min(self.keys // ATOM_SIZE, _MOST_THREADS // wave_size // down)

    def lds_bytes(self, unit: MatrixUnit, head: int, value_head: int) -> int:
        head, value_head = (size + -size % ATOM_SIZE for size in (head, value_head))
        tiles = unit.tile_bytes(self.queries + self.keys, head) + unit.tile_bytes(self.keys, value_head, across_k=True)
        tiles += unit.padded_bytes(self.queries, self.keys) + sums_bytes(self.queries, self.keys)
        return max(tiles, sums_bytes(self.queries, value_head)) + self.queries * SUM_BYTES


@generates(Attention)
def attention(environment: Environment, group: Group, primitive: Attention) -> list[Launch]:
    unit, target = matrix_unit(environment, group.root), environment.target
    head, value_head = bounds(primitive.depth.extent)[1], bounds(primitive.column.extent)[1]
    batch, queries, keys = Flat(primitive.batch), Flat(primitive.queries), Flat([primitive.key_index])
    columns = Flat([primitive.column], widest(value_head, store_width(environment, group.stores)))

    problem = Problem(environment, "attention.cuh")
    problem.size("queries", queries.elements)
    problem.size("keys", keys.elements)
    problem.constant("HEAD", head)
    problem.constant("VALUE_HEAD", value_head)
    problem.constant("WIDTH", columns.width)
    problem.constant("ZERO_UNDEFINED_ROWS", primitive.zero_undefined_rows)
    for name, value, rows, inner in (
        ("query", primitive.query, queries, primitive.depth),
        ("key", primitive.key, keys, primitive.depth),
        ("value", primitive.value, keys, primitive.column),
    ):
        chunks = Flat([inner], unit.chunk)
        names = {rows.variable: "row", chunks.variable: "chunk"}
        problem.fetch(
            name, {batch.variable: "batch"}, names, chunks.values(value, batch, rows), unit.dtype, may_copy=True
        )
    outer = {batch.variable: "batch", queries.variable: "row"}
    problem.transform(
        "score", outer | {keys.variable: "column"}, rewrite(primitive.score, keys.lanes(batch, queries)[0])
    )
    problem.store(outer | {columns.variable: "vector"}, group.stores, columns.lanes(batch, queries), FLOAT32)

    units = dims.maximum(environment.compute_units.dim, _FEWEST_COMPUTE_UNITS)
    candidates = []
    for height in (64, 16):
        blocks = batch.elements * dims.ceil_div(queries.elements, height)
        fitting = (
            t for t in (_Tile(height, 64), _Tile(height, 32)) if t.lds_bytes(unit, head, value_head) <= target.lds_bytes
        )
        if (tile := next(fitting, None)) is not None:
            applies = dims.all_of([dims.less(height, 2 * queries.elements), dims.at_least(blocks, units)])
            candidates.append(((tile, blocks), applies))
    launches = []
    for (tile, blocks), chosen in first_that_applies(candidates):
        down, across = tile.waves(target.wave_size)
        shape = f"{tile.queries}, {tile.keys}, {down}, {across}"
        launches.append(
            problem.launch(
                f"Attention<Problem, {unit.atom.name}, {unit.transport}, {shape}>",
                threads=target.wave_size * down * across,
                blocks=dims.select(chosen, blocks, 0),
                lds_bytes=tile.lds_bytes(unit, head, value_head),
            )
        )
    return launches
