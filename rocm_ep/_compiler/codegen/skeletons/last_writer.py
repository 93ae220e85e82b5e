"""The first half of a scatter."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.codegen.skeletons.pointwise import pointwise
from rocm_ep._compiler.primitives import scalar
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Evaluation, LastWriter, Map
from rocm_ep._compiler.schedule.steps import Group, Store
from rocm_ep._compiler.selection.main_loops import SimpleLoop
from rocm_ep._compiler.symbolic.indexing import index_of, new_variables

_THREADS = 256


@generates(LastWriter)
def last_writer(environment: Environment, group: Group, primitive: LastWriter) -> list[Launch]:
    slots, writers = group.root, Flat(primitive.writers)
    zeros = Map(new_variables(slots.shape), scalar.constant(0, slots.dtype), Evaluation.STORED)
    clearing = pointwise(environment, Group(slots, zeros, (Store(slots, index_of(zeros.loop), zeros.value),)), zeros)
    problem = ProblemWriter(environment, "last_writer.cuh")
    problem.size("writers", writers.steps)
    problem.parameters.pointer(slots, written=True, name="slots")
    problem.function("slot", {writers.variable: "writer"}, rewrite(primitive.slot, writers.lanes()[0]))
    blocks = striding_blocks(writers.steps, _THREADS)
    return [
        *clearing,
        problem.launch(f"LastWriter<Problem, {_THREADS}>", SimpleLoop.LAST_WRITER, threads=_THREADS, blocks=blocks),
    ]
