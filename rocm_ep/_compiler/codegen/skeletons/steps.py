"""A recurrent layer in one launch."""

from rocm_ep._compiler.codegen.launch import Counters, Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.codegen.vectors import widest
from rocm_ep._compiler.primitives.dtypes import FLOAT32
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import SimpleLoop
from rocm_ep._compiler.selection.steps import Steps
from rocm_ep._compiler.symbolic.choosing import power_of_two_at_least
from rocm_ep._compiler.symbolic.polynomial import bounds

_THREADS = 256
_MOST_LANES = 32
_VECTOR_LENGTH = 4
_VECTORS_FOR_A_LANE = 4  # of each gate's weights
_TICKET_BYTES = 4


@generates(Steps)
def steps(environment: Environment, group: Group, primitive: Steps) -> list[Launch]:
    units, gates = bounds(primitive.unit.extent)[1], bounds(primitive.gate.extent)[1]
    chains, vectors = Flat(primitive.chains), Flat([primitive.depth], widest(units, _VECTOR_LENGTH))
    (bindings,) = chains.lanes()
    first, following = (
        [rewrite(value, bindings) for value in values] for values in zip(*primitive.states, strict=True)
    )

    problem = ProblemWriter(environment, "steps.cuh")
    problem.size("steps", primitive.step.extent)
    problem.size("chains", chains.elements)
    for name, value in (("UNITS", units), ("GATES", gates), ("STATES", len(first)), ("WIDTH", vectors.width)):
        problem.constant(name, value)
    problem.parameters.add("float*", group.root, "states", exclusive=False)
    problem.parameters.must_fit(group.root.size)
    problem.parameters.add("u32*", Counters(), "counters", exclusive=False)
    line, place = (
        {chains.variable: "chain", primitive.unit: "unit"},
        {primitive.gate: "gate", vectors.variable: "vector"},
    )
    problem.fetch("weights", {primitive.step: "step", **line}, place, vectors.values(primitive.weight, chains), FLOAT32)
    problem.transform("first", line, first)
    problem.transform("next", {primitive.step: "step", **line}, following, results=gates + len(first))

    lanes = min(power_of_two_at_least(-(-units // (_VECTOR_LENGTH * _VECTORS_FOR_A_LANE))), _MOST_LANES)
    blocks = (primitive.step.extent + 1) * chains.elements * -(-units * lanes // _THREADS)
    skeleton = f"Steps<Problem, {_THREADS}, {lanes}>"
    return [problem.launch(skeleton, SimpleLoop.STEPS, threads=_THREADS, blocks=blocks, lds_bytes=_TICKET_BYTES)]
