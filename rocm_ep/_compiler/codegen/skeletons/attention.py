"""Fused attention."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat
from rocm_ep._compiler.codegen.problem import ProblemWriter, store_width
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives.dtypes import FLOAT32
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.attention import Attention
from rocm_ep._compiler.selection.main_loops import AttentionLoop
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import bounds


@generates(Attention)
def attention(environment: Environment, group: Group, primitive: Attention) -> list[Launch]:
    unit, target = primitive.unit, environment.target
    head, value_head = bounds(primitive.depth.extent)[1], bounds(primitive.column.extent)[1]
    batch, queries, keys = Flat(primitive.batch), Flat(primitive.queries), Flat([primitive.key_index])
    columns = Flat([primitive.column], widest(value_head, store_width(environment, group.stores)))

    problem = ProblemWriter(environment, "attention.cuh")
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

    launches = []
    for tile, chosen in primitive.tiles:
        blocks = batch.elements * dims.ceil_div(queries.elements, tile.queries)
        down, across = tile.waves(target.wave_size)
        shape = f"{tile.queries}, {tile.keys}, {down}, {across}"
        launches.append(
            problem.launch(
                f"Attention<Problem, {unit.atom.name}, {unit.transport.value}, {shape}>",
                AttentionLoop(unit, tile, head),
                threads=target.wave_size * down * across,
                blocks=dims.select(chosen, blocks, 0),
                lds_bytes=tile.lds_bytes(unit, head, value_head),
            )
        )
    return launches
