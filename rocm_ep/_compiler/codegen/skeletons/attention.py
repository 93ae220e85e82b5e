"""Fused attention."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat
from rocm_ep._compiler.codegen.problem import ProblemWriter, store_width
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives.dtypes import C_NAMES, FLOAT32
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.attention import Attention
from rocm_ep._compiler.selection.decoding import THREADS, Decoding
from rocm_ep._compiler.selection.main_loops import AttentionLoop, DecodingLoop
from rocm_ep._compiler.selection.score_base import in_base_two
from rocm_ep._compiler.selection.visible_keys import visible_keys
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import count

_LARGEST_HEAD_TO_HOLD_LOADS = 64  # before they are converted. Larger ones leave no registers for that.


@generates(Attention)
def attention(environment: Environment, group: Group, primitive: Attention) -> list[Launch]:
    decoding = [] if primitive.decoding is None else [_decoding(environment, group, primitive, primitive.decoding)]
    return decoding + _tiled(environment, group, primitive)


def _problem(environment: Environment, group: Group, primitive: Attention, header: str) -> ProblemWriter:
    unit, heads = primitive.unit, primitive.heads
    batch, queries, keys = Flat(primitive.batch), Flat(primitive.queries), Flat([primitive.key_index])
    columns = Flat([primitive.column], widest(heads.value_size, store_width(environment, group.stores)))

    problem = ProblemWriter(environment, header)
    problem.size("queries", queries.elements)
    problem.size("keys", keys.elements)
    problem.constant("HEAD", heads.size)
    problem.constant("VALUE_HEAD", heads.value_size)
    problem.constant("KEYS_TRANSPOSED", heads.keys_transposed)
    problem.constant("WIDTH", columns.width)
    problem.constant("ZERO_UNDEFINED_ROWS", primitive.zero_undefined_rows)
    is_small = max(primitive.depth.high, primitive.column.high) < _LARGEST_HEAD_TO_HOLD_LOADS
    key_axes = (Flat([primitive.depth]), primitive.key_index) if heads.keys_transposed else (keys, primitive.depth)
    for name, value, rows, inner in (
        ("query", primitive.query, queries, primitive.depth),
        ("key", primitive.key, *key_axes),
        ("value", primitive.value, keys, primitive.column),
    ):
        chunks = Flat([inner], unit.chunk)
        names = {rows.variable: "row", chunks.variable: "chunk"}
        values = chunks.values(value, batch, rows)
        problem.fetch(name, {batch.variable: "batch"}, names, values, unit.dtype, may_copy=True, may_hold=is_small)
    outer = {batch.variable: "batch", queries.variable: "row"}
    bindings = keys.lanes(batch, queries)[0]
    binary = in_base_two(primitive.score, unit.dtype)
    problem.constant("IN_BASE_TWO", binary is not None)
    problem.transform("score", outer | {keys.variable: "column"}, [rewrite(binary or primitive.score, bindings)])
    visible = visible_keys(primitive.score, primitive.key_index)
    problem.constant("HIDES_KEYS", visible is not None)
    for name, limit in zip(("first_key", "end_key"), visible or (), strict=False):
        problem.function(name, outer, rewrite(limit, bindings))
    problem.constant("HAS_SINK", primitive.sink is not None)
    if primitive.sink is not None:
        problem.function("sink", outer, rewrite(primitive.sink, bindings))
    problem.store(outer | {columns.variable: "vector"}, group.stores, columns.lanes(batch, queries), FLOAT32)
    return problem


def _tiled(environment: Environment, group: Group, primitive: Attention) -> list[Launch]:
    unit, heads, target = primitive.unit, primitive.heads, environment.target
    problem = _problem(environment, group, primitive, "attention.cuh")
    launches = []
    for tile, chosen in primitive.tiles:
        blocks = count(primitive.batch) * dims.ceil_div(count(primitive.queries), tile.queries)
        down, across = tile.waves
        shape = f"{tile.queries}, {tile.keys}, {down}, {across}"
        launches.append(
            problem.launch(
                f"Attention<Problem, {unit.atom.name}, {unit.transport.value}, {shape}>",
                AttentionLoop(unit, tile, heads.size, heads.keys_transposed),
                threads=target.wave_size * down * across,
                blocks=dims.select(chosen, blocks, 0),
                lds_bytes=tile.lds_bytes(unit, heads),
                # With room for only one, MFMA's sums get registers of their own, which the softmax must copy.
                simd_waves=2 if unit.atom.chains and target.wave_size == 64 else 1,
            )
        )
    return launches


def _decoding(environment: Environment, group: Group, primitive: Attention, decoding: Decoding) -> Launch:
    problem, block, dtype = (
        _problem(environment, group, primitive, "decoding.cuh"),
        decoding.block,
        primitive.unit.dtype,
    )
    blocks = dims.select(decoding.condition, decoding.sets * decoding.splits, 0)
    room = dims.select(dims.less(1, decoding.splits), blocks * block.sums, 0)
    problem.splitting(decoding.splits, room, FLOAT32)
    return problem.launch(
        f"Decoding<Problem, {C_NAMES[dtype]}, {THREADS}, {block.rows}, {block.lanes}, {block.depth}>",
        DecodingLoop(dtype),
        threads=THREADS,
        blocks=blocks,
        lds_bytes=block.lds_bytes(environment.target.wave_size),
    )
