"""The GEMV that a GEMM of a few rows takes."""

from dataclasses import replace

from rocm_ep._compiler.codegen.gemm_operands import fetch_columns, fetch_rows, new_problem
from rocm_ep._compiler.codegen.launch import Environment, Launch
from rocm_ep._compiler.codegen.loops import Flat
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.build import is_constant
from rocm_ep._compiler.primitives.dtypes import C_NAMES, FLOAT32
from rocm_ep._compiler.primitives.expression import loads
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Normalizer
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.gemm import Gemm
from rocm_ep._compiler.selection.gemv import THREADS, lay_out
from rocm_ep._compiler.selection.main_loops import GemmLoop, Operands
from rocm_ep._compiler.selection.tiles import Gemv
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.indexing import count

_MOST_CHUNKS = 8  # of the row, for one load of weights


def gemv_launch(environment: Environment, group: Group, primitive: Gemm, loop: GemmLoop, gemv: Gemv) -> Launch:
    primitive = _as_twins(primitive) if primitive.is_paired else primitive
    target, shape, unit = environment.target, primitive.shape, primitive.shape.unit
    rights = {"b": primitive.right, **({"twin": primitive.twin} if primitive.twin else {})}
    is_constant_right = all(is_constant(load.detail) for load in loads(rights.values()))
    problem = new_problem(environment, "gemv.cuh", shape, 1, constant=is_constant_right)
    problem.constant("SIDES", len(rights))
    problem.constant("NORMALIZES", primitive.normalizer is not None)
    problem.constant("CENTRES", primitive.normalizer is Normalizer.STANDARDIZE)
    problem.constant("QUANTIZES", loop.operands is Operands.BY_BYTES)
    if primitive.normalizer is None:
        fetch_rows(problem, primitive)
    else:
        _fetch_normalized_rows(problem, primitive)
    piece = max(fetch_columns(problem, primitive, name, right, _MOST_CHUNKS) for name, right in rights.items())
    _add_store(problem, group, primitive, len(rights))

    layout = lay_out(target, shape, gemv, piece, len(rights))
    dot = f"UnsignedLeftDot<{loop.dot}>" if unit.unsigned_left else loop.dot
    sizes = (THREADS, layout.lanes, layout.columns, layout.ahead, layout.segment, int(layout.segmented))
    arguments = (C_NAMES[unit.dtype], *map(str, sizes), dot)
    return problem.launch(
        f"Gemv<Problem, {', '.join(arguments)}>",
        loop,
        threads=THREADS,
        blocks=shape.batch * shape.rows * dims.ceil_div(shape.columns, layout.block_columns),
        lds_bytes=layout.lds_bytes(shape, len(rights)),
        awaits_itself=True,
    )


def _as_twins(gemm: Gemm) -> Gemm:
    *columns, side = gemm.columns
    right, twin = (rewrite(gemm.right, {side: which}) for which in (0, 1))
    shape = replace(gemm.shape, columns=count(columns))
    return replace(gemm, columns=tuple(columns), right=right, twin=twin, shape=shape, is_paired=False)


def _fetch_normalized_rows(problem: ProblemWriter, primitive: Gemm) -> None:
    assert primitive.source is not None
    assert primitive.rescaled is not None
    batch, rows, chunks = Flat(primitive.batch), Flat(primitive.rows), Flat(primitive.depth, primitive.shape.unit.chunk)
    line, chunk = {batch.variable: "batch", rows.variable: "row"}, {chunks.variable: "chunk"}
    problem.function("epsilon", {}, scalar.constant(primitive.epsilon, FLOAT32))
    problem.fetch("a", line, chunk, chunks.values(primitive.source, batch, rows), FLOAT32)
    values = [
        rewrite(primitive.rescaled, bindings, result=scalar.result(FLOAT32, lane))
        for lane, bindings in enumerate(chunks.lanes(batch, rows))
    ]
    problem.transform("rescaled", line | chunk, values, chunks.width)


def _add_store(problem: ProblemWriter, group: Group, primitive: Gemm, sides: int) -> None:
    batch, rows, columns = Flat(primitive.batch), Flat(primitive.rows), Flat(primitive.columns)
    stores, sum_type = group.stores, primitive.shape.unit.sum_type
    if primitive.twin_value is not None:
        theirs = rewrite(primitive.twin_value, result=scalar.result(sum_type, 1))
        stores = tuple(
            replace(
                store,
                value=rewrite(store.value, on_load=lambda load, *_: theirs if load is primitive.twin_load else None),
            )
            for store in stores
        )
    names = {batch.variable: "batch", rows.variable: "row", columns.variable: "column"}
    problem.store(names, stores, columns.lanes(batch, rows), sum_type, sides=sides)
