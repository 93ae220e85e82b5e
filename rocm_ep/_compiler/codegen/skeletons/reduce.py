"""Reductions and pooling."""

from rocm_ep._base.targets import Target
from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import (
    STEPS_FOR_A_THREAD,
    Flat,
    striding_blocks,
    threads_for_a_row,
    threads_that_fill,
)
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.codegen.vectors import unit_strides, widest
from rocm_ep._compiler.primitives.build import is_constant, natural_order
from rocm_ep._compiler.primitives.dtypes import C_NAMES, DType
from rocm_ep._compiler.primitives.reduce import COMBINERS, identity
from rocm_ep._compiler.primitives.tensor import Reducer, Reduction
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import ReductionLoop, Sharing
from rocm_ep._compiler.selection.matrix_unit import CHUNK_BYTES
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import padded_to_a_power_of_two, power_of_two_at_least
from rocm_ep._compiler.symbolic.indexing import count
from rocm_ep._compiler.symbolic.polynomial import Dim, bounds

_THREADS = 256
_MOST_LANES_IN_A_VECTOR = 4
_MOST_TERMS_FOR_ONE_THREAD = 16
_MOST_SLICES = 32
_MOST_UNROLLED_TERMS = 32

REDUCERS = {
    Reducer.SUM: "ValueReducer<{}, Add>",
    Reducer.PRODUCT: "ValueReducer<{}, Multiply>",
    Reducer.MAXIMUM: "ValueReducer<{}, Maximum>",
    Reducer.MINIMUM: "ValueReducer<{}, Minimum>",
    Reducer.FIRST_LARGEST: "PositionReducer<{}, true, false>",
    Reducer.LAST_LARGEST: "PositionReducer<{}, true, true>",
    Reducer.FIRST_SMALLEST: "PositionReducer<{}, false, false>",
    Reducer.LAST_SMALLEST: "PositionReducer<{}, false, true>",
}


@generates(Reduction)
def reduction(environment: Environment, group: Group, primitive: Reduction) -> list[Launch]:
    dtype = primitive.term.dtype
    loop = [primitive.loop[axis] for axis in group.root.order]
    most_terms = bounds(count(primitive.terms))[1]
    along_rows = most_terms > _MOST_TERMS_FOR_ONE_THREAD and _terms_are_neighbours(primitive)
    limit = min(_MOST_LANES_IN_A_VECTOR, CHUNK_BYTES // dtype.itemsize)
    if (
        not along_rows
        and loop
        and loop[-1].extent == 2
        and not any(loop[-1] in load.variables for load in primitive.loads)
    ):
        limit *= 2  # each load serves two outputs
    outputs = Flat(loop, 1 if along_rows else widest(count(loop), limit))
    positions = Flat(primitive.terms, widest(count(primitive.terms), limit) if along_rows else 1)
    vector, other = (positions, outputs) if along_rows else (outputs, positions)

    problem = ProblemWriter(environment, "reduce.cuh")
    problem.size("outputs", outputs.steps)
    problem.size("terms", positions.steps)
    problem.constant("WIDTH", vector.width)
    problem.function("identity", {}, identity(primitive.reducer, dtype))
    output = {outputs.variable: "output"}
    problem.fetch("term", output, {positions.variable: "position"}, vector.values(primitive.term, other), dtype)
    problem.store(output, group.stores, outputs.lanes(), group.root.dtype)

    reducer = REDUCERS[primitive.reducer].format(C_NAMES[dtype])
    state_bytes = _state_bytes(primitive.reducer, dtype)
    target, wave = environment.target, environment.target.wave_size
    if along_rows:
        sharing = threads_for_a_row(target, outputs.steps, positions.steps, _THREADS)
        most = _THREADS if bounds(sharing)[1] > wave else power_of_two_at_least(bounds(sharing)[1])
        skeleton = f"ReduceRows<Problem, {reducer}, {_THREADS}, {most}>"
        lds_bytes = _THREADS // wave * state_bytes if most > wave else 0
        way = Sharing.BLOCK if most > wave else Sharing.WAVE
    else:
        sharing = _slices(target, outputs.steps, positions.steps) if most_terms > _MOST_TERMS_FOR_ONE_THREAD else 1
        most = min(power_of_two_at_least(bounds(sharing)[1]), _MOST_SLICES)
        unroll = max(most_terms, 1) if most == 1 and most_terms <= _MOST_UNROLLED_TERMS else STEPS_FOR_A_THREAD
        skeleton = f"ReduceColumns<Problem, {reducer}, {_THREADS}, {most}, {unroll}>"
        lds_bytes = _THREADS * outputs.width * state_bytes if most > 1 else 0
        way = Sharing.SLICES if most > 1 else Sharing.THREAD
    problem.setting("sharing", sharing)
    blocks = striding_blocks(outputs.steps * sharing, _THREADS)
    main_loop = ReductionLoop(way, finds_position=primitive.reducer not in COMBINERS)
    return [problem.launch(skeleton, main_loop, threads=_THREADS, blocks=blocks, lds_bytes=lds_bytes)]


def _slices(target: Target, outputs: Dim, length: Dim) -> Dim:
    """No more than fill the card, since each narrows what a wave loads at once."""
    wanted = dims.ceil_div(threads_that_fill(target), dims.maximum(outputs, 1))
    useful = dims.minimum(dims.ceil_div(length, STEPS_FOR_A_THREAD), _MOST_SLICES)
    return padded_to_a_power_of_two(dims.minimum(wanted, useful))


def _terms_are_neighbours(primitive: Reduction) -> bool:
    """An output's axis that no load depends on has no say."""
    offsets = (load.detail.offset(load.dims) for load in primitive.loads if not is_constant(load.detail))
    stepping = {variable for offset in offsets for variable in unit_strides(offset)}
    if stepping.isdisjoint(primitive.loop) and not stepping.isdisjoint(primitive.terms):  # as in the parts of a row
        return True
    walked = {variable for load in primitive.loads for variable in load.variables}
    outputs = (variable for variable in primitive.loop if variable in walked or not walked)
    loop = tuple(variable for variable in (*primitive.terms, *outputs) if variable.extent != 1)
    return loop[natural_order(loop, [primitive.term])[-1]] in primitive.terms


def _state_bytes(reducer: Reducer, dtype: DType) -> int:
    return dtype.itemsize if reducer in COMBINERS else max(dtype.itemsize, 4) + 8
