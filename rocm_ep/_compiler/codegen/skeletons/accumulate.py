"""Scatters that accumulate."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.codegen.skeletons.reduce import REDUCERS
from rocm_ep._compiler.primitives.dtypes import C_NAMES
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.accumulation import (
    CHUNK,
    DIGITS,
    OWNER_THREADS,
    Distribution,
    OwnedAccumulation,
    Tally,
)
from rocm_ep._compiler.selection.main_loops import SimpleLoop
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.polynomial import bounds

_WORD_BYTES = 4
_BITS_IN_A_WORD = 32
_RECORDS_FOR_A_THREAD = 16


@generates(Tally)
def tally(environment: Environment, group: Group, primitive: Tally) -> list[Launch]:
    problem = _over_chunks(environment, primitive)
    problem.parameters.pointer(group.root, written=True, name="tallies")
    return [_launch_chunks(problem, "Tally", primitive, DIGITS * _WORD_BYTES)]


@generates(Distribution)
def distribution(environment: Environment, group: Group, primitive: Distribution) -> list[Launch]:
    problem, number = _over_chunks(environment, primitive), group.root.dtype
    problem.type_alias("Number", number)
    problem.parameters.pointer(group.root, written=True, name="grouped")
    problem.function("slot", {primitive.position: "position"}, primitive.slot)
    problem.function("writer", {primitive.position: "position"}, primitive.writer)
    problem.function("earlier", {primitive.bin: "digit", primitive.chunk: "chunk"}, primitive.earlier)
    lds_bytes = DIGITS // _BITS_IN_A_WORD * DIGITS * (_WORD_BYTES + number.itemsize)
    return [_launch_chunks(problem, "Distribute", primitive, lds_bytes)]


@generates(OwnedAccumulation)
def accumulation(environment: Environment, group: Group, primitive: OwnedAccumulation) -> list[Launch]:
    slots, lanes = Flat(primitive.loop[: primitive.slot_rank]), Flat(primitive.loop[primitive.slot_rank :])
    dtype, number, places = primitive.term.dtype, primitive.slot.dtype, bounds(primitive.place.extent)[1]
    width, owners = OWNER_THREADS // places, primitive.owner.extent
    tasks = dims.select(dims.less(0, slots.steps), owners * dims.ceil_div(lanes.steps, width), 0)

    problem = ProblemWriter(environment, "accumulate.cuh")
    for name, size in (("owners", owners), ("slots", slots.steps), ("lanes", lanes.steps)):
        problem.size(name, size)
    problem.parameters.must_fit(primitive.position.extent)
    problem.type_alias("Number", number)
    owner, position = {primitive.owner: "owner"}, {primitive.position: "position"}
    element = {slots.variable: "slot", lanes.variable: "lane"}
    problem.index("owned", {**owner, primitive.place: "place"}, primitive.owned)
    problem.function("start", owner, primitive.start)
    problem.function("end", owner, primitive.end)
    problem.function("slot", position, primitive.slot)
    problem.function("term", {**position, lanes.variable: "lane"}, rewrite(primitive.term, lanes.lanes()[0]))
    problem.function("initial", element, rewrite(primitive.initial, lanes.lanes(slots)[0]))
    problem.store(element, group.stores, lanes.lanes(slots), dtype)

    reducer = REDUCERS[primitive.reducer].format(C_NAMES[dtype])
    skeleton = f"Accumulate<Problem, {reducer}, {places}, {width}, {_RECORDS_FOR_A_THREAD}>"
    lds_bytes = _RECORDS_FOR_A_THREAD * (OWNER_THREADS * dtype.itemsize + places * number.itemsize)
    blocks = striding_blocks(tasks, 1)
    return [
        problem.launch(skeleton, SimpleLoop.ACCUMULATION, threads=OWNER_THREADS, blocks=blocks, lds_bytes=lds_bytes)
    ]


def _over_chunks(environment: Environment, primitive: Tally | Distribution) -> ProblemWriter:
    problem = ProblemWriter(environment, "accumulate.cuh")
    problem.size("records", primitive.position.extent)
    problem.size("chunks", dims.ceil_div(primitive.position.extent, CHUNK))
    problem.function("digit", {primitive.position: "position"}, primitive.digit)
    return problem


def _launch_chunks(problem: ProblemWriter, name: str, primitive: Tally | Distribution, lds_bytes: int) -> Launch:
    skeleton, blocks = f"{name}<Problem, {DIGITS}, {CHUNK // DIGITS}>", dims.ceil_div(primitive.position.extent, CHUNK)
    return problem.launch(skeleton, SimpleLoop.ACCUMULATION, threads=DIGITS, blocks=blocks, lds_bytes=lds_bytes)
