"""The mean and the variance of a row, from those of its parts."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.codegen.skeletons.reduce import reduction
from rocm_ep._compiler.primitives.dtypes import C_NAMES
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import SimpleLoop
from rocm_ep._compiler.selection.moments import Moments, PartSums

_THREADS = 256
_SUMMARY_LENGTH = 3  # as in kernels/moments.cuh

generates(PartSums)(reduction)


@generates(Moments)
def moments(environment: Environment, group: Group, primitive: Moments) -> list[Launch]:
    real, rows, parts = group.root.dtype, Flat(primitive.loop[:-1]), Flat(primitive.parts)
    problem, row = ProblemWriter(environment, "moments.cuh"), {rows.variable: "row"}
    problem.size("rows", rows.steps)
    problem.size("parts", parts.steps)
    given = (primitive.size, primitive.pivot, primitive.distances, primitive.squares)
    problem.fetch(
        "part", row, {parts.variable: "part"}, [rewrite(value, parts.lanes(rows)[0]) for value in given], real
    )
    problem.store(row, group.stores, [{**rows.lanes()[0], primitive.loop[-1]: which} for which in (0, 1)], real)
    launch = problem.launch(
        f"Moments<Problem, {C_NAMES[real]}, {_THREADS}>",
        SimpleLoop.MOMENTS,
        threads=_THREADS,
        blocks=striding_blocks(rows.steps, 1),
        lds_bytes=_THREADS // environment.target.wave_size * _SUMMARY_LENGTH * real.itemsize,
    )
    return [launch]
