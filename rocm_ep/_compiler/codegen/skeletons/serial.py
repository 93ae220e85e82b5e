"""Searches and segments."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.codegen.skeletons.reduce import REDUCERS
from rocm_ep._compiler.primitives.dtypes import C_NAMES
from rocm_ep._compiler.primitives.expression import Expression
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Search, Segment
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import SimpleLoop

_THREADS = 128


@generates(Search)
def search(environment: Environment, group: Group, primitive: Search) -> list[Launch]:
    return _launches(environment, group, primitive, "Search<Problem", {}, {"reached": primitive.reached})


@generates(Segment)
def segment(environment: Environment, group: Group, primitive: Segment) -> list[Launch]:
    skeleton = f"Segment<Problem, {REDUCERS[primitive.reducer].format(C_NAMES[primitive.term.dtype])}"
    return _launches(environment, group, primitive, skeleton, {"initial": primitive.initial}, {"term": primitive.term})


def _launches(
    environment: Environment,
    group: Group,
    primitive: Search | Segment,
    skeleton: str,
    of_output: dict[str, Expression],
    of_position: dict[str, Expression],
) -> list[Launch]:
    outputs, positions = Flat([primitive.loop[axis] for axis in group.root.order]), Flat([primitive.position])
    problem = ProblemWriter(environment, "serial.cuh")
    problem.size("outputs", outputs.steps)
    problem.parameters.must_fit(positions.steps)
    output, (bindings,) = {outputs.variable: "output"}, positions.lanes(outputs)
    for name, value in {"start": primitive.start, "end": primitive.end, **of_output}.items():
        problem.function(name, output, rewrite(value, bindings))
    for name, value in of_position.items():
        problem.function(name, output | {positions.variable: "position"}, rewrite(value, bindings))
    problem.store(output, group.stores, outputs.lanes(), group.root.dtype)
    blocks = striding_blocks(outputs.steps, _THREADS)
    main_loop = SimpleLoop.SEARCH if isinstance(primitive, Search) else SimpleLoop.SEGMENT
    return [problem.launch(f"{skeleton}, {_THREADS}>", main_loop, threads=_THREADS, blocks=blocks)]
