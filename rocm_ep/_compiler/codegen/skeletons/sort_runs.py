"""Runs of keys that a block sorts."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import Flat, striding_blocks
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.primitives.dtypes import INT64
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import SimpleLoop
from rocm_ep._compiler.selection.sorted_runs import RUN, SortedRuns
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import padded_to_a_power_of_two

_KEYS_FOR_A_THREAD = 8
_THREADS = RUN // _KEYS_FOR_A_THREAD
_LDS_BYTES = (RUN + _THREADS) * INT64.itemsize


@generates(SortedRuns)
def sort_runs(environment: Environment, group: Group, primitive: SortedRuns) -> list[Launch]:
    rows, places, length = Flat(primitive.loop[:-1]), Flat(primitive.loop[-1:]), primitive.position.extent
    runs, padded = dims.ceil_div(length, RUN), padded_to_a_power_of_two(dims.minimum(length, RUN))
    problem = ProblemWriter(environment, "sort_runs.cuh")
    sizes = {"rows": rows.steps, "length": length, "runs": runs, "padded": padded, "kept": primitive.kept}
    for name, size in sizes.items():
        problem.size(name, size)
    problem.parameters.must_fit(rows.steps * runs)
    key = rewrite(primitive.key, rows.lanes()[0])
    problem.function("key", {rows.variable: "row", primitive.position: "position"}, key)
    problem.store({rows.variable: "row", places.variable: "place"}, group.stores, places.lanes(rows), INT64)
    blocks = striding_blocks(rows.steps * runs * padded, RUN)
    skeleton = f"SortRuns<Problem, {_THREADS}>"
    return [problem.launch(skeleton, SimpleLoop.SORT, threads=_THREADS, blocks=blocks, lds_bytes=_LDS_BYTES)]
