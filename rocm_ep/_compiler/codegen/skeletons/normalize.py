"""Softmax and the normalisations."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.problem import ProblemWriter, store_width
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.dtypes import C_NAMES
from rocm_ep._compiler.primitives.tensor import Normalization
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import NormalizationLoop, RowLength
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import first_that_applies, power_of_two_at_least
from rocm_ep._compiler.symbolic.indexing import count
from rocm_ep._compiler.symbolic.polynomial import bounds

_THREADS_FOR_SHORT_ROWS = 128
_THREADS_FOR_A_LONG_ROW = 256
_MOST_HELD_IN_A_WAVE = 4
_MOST_HELD_VALUES = 32
_LONGEST_FREE_ROW_FOR_A_WAVE = 512  # vectors
_FEWEST_STRIDED_ROWS_FOR_THREADS = 1 << 13


@generates(Normalization)
def normalization(environment: Environment, group: Group, primitive: Normalization) -> list[Launch]:
    real, wave = primitive.value.dtype, environment.target.wave_size
    rows = Flat(primitive.rows)
    vectors = Flat(primitive.columns, widest(count(primitive.columns), store_width(environment, group.stores)))

    problem = ProblemWriter(environment, "normalize.cuh")
    problem.size("rows", rows.steps)
    problem.size("vectors", vectors.steps)
    problem.constant("WIDTH", vectors.width)
    problem.function("epsilon", {}, scalar.constant(primitive.epsilon, real))
    row, vector = {rows.variable: "row"}, {vectors.variable: "vector"}
    problem.fetch("value", row, vector, vectors.values(primitive.value, rows), real)
    problem.store(row | vector, group.stores, vectors.lanes(rows), real)

    longest = bounds(vectors.steps)[1]
    limit = wave * _MOST_HELD_IN_A_WAVE if isinstance(vectors.steps, int) else _LONGEST_FREE_ROW_FOR_A_WAVE
    short_rows = (min(power_of_two_at_least(longest), wave), dims.at_least(limit, vectors.steps))
    side_by_side = (
        1,
        dims.at_least(rows.steps, _FEWEST_STRIDED_ROWS_FOR_THREADS) if primitive.is_strided(group.root) else 0,
    )
    launches = []
    for lanes, chosen in first_that_applies([side_by_side, short_rows, (_THREADS_FOR_A_LONG_ROW, 1)]):
        threads = max(lanes, _THREADS_FOR_SHORT_ROWS)
        held = -(-longest // lanes)
        length = RowLength.LONG if lanes > wave else RowLength.SHORT
        if held * vectors.width > _MOST_HELD_VALUES:
            held, length = 0, RowLength.ANY
        shape = f"{threads}, {lanes}, {held}"
        launches.append(
            problem.launch(
                f"Normalize<Problem, {C_NAMES[real]}, Normalizer::{primitive.normalizer.name.lower()}, {shape}>",
                NormalizationLoop(primitive.normalizer, length),
                threads=threads,
                blocks=dims.select(chosen, striding_blocks(rows.steps, threads // lanes), 0),
                lds_bytes=threads // wave * real.itemsize if lanes > wave else 0,
            )
        )
    return launches
