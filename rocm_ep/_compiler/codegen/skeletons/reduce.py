"""Reductions and pooling."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.codegen.vectors import unit_strides, widest
from rocm_ep._compiler.primitives.build import is_constant, natural_order
from rocm_ep._compiler.primitives.dtypes import C_NAMES, DType
from rocm_ep._compiler.primitives.reduce import COMBINERS, identity
from rocm_ep._compiler.primitives.tensor import Reducer, Reduction
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import ReductionLoop, Sharing
from rocm_ep._compiler.selection.matrix_unit import CHUNK_BYTES
from rocm_ep._compiler.symbolic.choosing import power_of_two_at_least
from rocm_ep._compiler.symbolic.indexing import count
from rocm_ep._compiler.symbolic.polynomial import bounds

_THREADS = 256
_MOST_LANES_IN_A_VECTOR = 4
_MOST_TERMS_FOR_ONE_THREAD = 16
_MOST_SLICES = 32
_TERMS_FOR_A_THREAD = 4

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
    sharing = power_of_two_at_least(-(-bounds(positions.steps)[1] // _TERMS_FOR_A_THREAD))
    wave = environment.target.wave_size
    if along_rows:
        sharing = _THREADS if sharing > 2 * wave else min(sharing, wave)
        skeleton = f"ReduceRows<Problem, {reducer}, {_THREADS}, {sharing}>"
        lds_bytes = _THREADS // wave * state_bytes if sharing > wave else 0
        way = Sharing.BLOCK if sharing > wave else Sharing.WAVE
    else:
        sharing = min(sharing, _MOST_SLICES) if most_terms > _MOST_TERMS_FOR_ONE_THREAD else 1
        unroll = _TERMS_FOR_A_THREAD if sharing > 1 else max(most_terms, 1)
        skeleton = f"ReduceColumns<Problem, {reducer}, {_THREADS}, {sharing}, {unroll}>"
        lds_bytes = _THREADS * outputs.width * state_bytes if sharing > 1 else 0
        way = Sharing.SLICES if sharing > 1 else Sharing.THREAD
    blocks = striding_blocks(outputs.steps, _THREADS // sharing)
    main_loop = ReductionLoop(way, finds_position=primitive.reducer not in COMBINERS)
    return [problem.launch(skeleton, main_loop, threads=_THREADS, blocks=blocks, lds_bytes=lds_bytes)]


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
