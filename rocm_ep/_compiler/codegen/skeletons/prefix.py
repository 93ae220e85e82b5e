"""Running sums and products."""

from rocm_ep._compiler.codegen.launch import Environment, Launch, generates
from rocm_ep._compiler.codegen.loops import STEPS_FOR_A_THREAD, Flat, striding_blocks, threads_for_a_row
from rocm_ep._compiler.codegen.problem import ProblemWriter
from rocm_ep._compiler.codegen.skeletons.reduce import REDUCERS
from rocm_ep._compiler.primitives.dtypes import C_NAMES
from rocm_ep._compiler.primitives.reduce import identity
from rocm_ep._compiler.primitives.rewrite import rewrite
from rocm_ep._compiler.primitives.tensor import Prefix
from rocm_ep._compiler.schedule.steps import Group
from rocm_ep._compiler.selection.main_loops import SimpleLoop
from rocm_ep._compiler.symbolic import operations as dims
from rocm_ep._compiler.symbolic.choosing import first_that_applies

_THREADS = 256
_LONGEST_ROW_FOR_A_THREAD = 32
_ROWS_THAT_FILL_A_GPU = 1 << 13


@generates(Prefix)
def prefix(environment: Environment, group: Group, primitive: Prefix) -> list[Launch]:
    dtype, loop = primitive.value.dtype, [primitive.loop[axis] for axis in group.root.order]
    rows, positions = Flat([v for v in loop if v is not primitive.position]), Flat([primitive.position])
    problem = ProblemWriter(environment, "prefix.cuh")
    problem.size("rows", rows.steps)
    problem.size("length", positions.steps)
    problem.function("identity", {}, identity(primitive.reducer, dtype))
    names = {rows.variable: "row", positions.variable: "position"}
    problem.function("value", names, rewrite(primitive.value, positions.lanes(rows)[0]))
    problem.store(names, group.stores, positions.lanes(rows), dtype)

    reducer = REDUCERS[primitive.reducer].format(C_NAMES[dtype])
    sharing = threads_for_a_row(environment.target, rows.steps, positions.steps, _THREADS)
    problem.setting("sharing", sharing)
    by_thread = (f"PrefixByThread<Problem, {reducer}, {_THREADS}>", SimpleLoop.PREFIX_BY_THREAD, rows.steps, 0)
    wave_bytes = _THREADS // environment.target.wave_size * dtype.itemsize
    shared = f"PrefixByBlock<Problem, {reducer}, {_THREADS}, {STEPS_FOR_A_THREAD}>"
    by_block = (shared, SimpleLoop.PREFIX_BY_BLOCK, rows.steps * sharing, wave_bytes)
    are_many = dims.at_least(rows.steps, _ROWS_THAT_FILL_A_GPU)
    is_strided = group.root.innermost_axis != primitive.loop.index(primitive.position)
    suits_a_thread = (
        dims.any_of([are_many, dims.at_least(_LONGEST_ROW_FOR_A_THREAD, positions.steps)]) if is_strided else 0
    )
    return [
        problem.launch(
            skeleton,
            main_loop,
            threads=_THREADS,
            blocks=dims.select(chosen, striding_blocks(threads, _THREADS), 0),
            lds_bytes=lds,
        )
        for (skeleton, main_loop, threads, lds), chosen in first_that_applies(
            [(by_thread, suits_a_thread), (by_block, 1)]
        )
    ]
