"""Greedy suppression."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.primitives.dtypes import INT32
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Suppression
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import SimpleLoop

_THREADS = 256


@generates(Suppression)
def suppression(environment: Environment, group: Group, primitive: Suppression) -> list[Launch]:
    rows, earlier, candidates = Flat(primitive.rows), Flat([primitive.earlier]), Flat([primitive.candidate])
    problem = ProblemWriter(environment, "suppress.cuh")
    for name, size in (("rows", rows.steps), ("candidates", candidates.steps), ("limit", group.root.shape[-1])):
        problem.size(name, size)
    problem.parameters.pointer(group.root, written=True, name="kept")
    (bindings,) = candidates.lanes(rows, earlier)
    row, candidate = {rows.variable: "row"}, {candidates.variable: "candidate"}
    problem.function("eligible", row | candidate, rewrite(primitive.eligible, bindings))
    names = row | {earlier.variable: "earlier"} | candidate
    problem.function("suppresses", names, rewrite(primitive.suppresses, bindings))
    lds_bytes = _THREADS // environment.target.wave_size * INT32.itemsize
    blocks = striding_blocks(rows.steps, 1)
    return [
        problem.launch(
            f"Suppress<Problem, {_THREADS}>",
            SimpleLoop.SUPPRESSION,
            threads=_THREADS,
            blocks=blocks,
            lds_bytes=lds_bytes,
        )
    ]
