"""Compiles a partition, through the disk cache."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rocm_ep._base.targets import Target
from rocm_ep._base.threads import short_turns
from rocm_ep._compiler.collector import collector_paused
from rocm_ep._compiler.dump.variable import dump_root, dump_under
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.tuning_file import Record, read_records
from rocm_ep._compiler.version import lowering_key
from rocm_ep._graph.model import Graph
from rocm_ep._graph.unchanged import files_of, reading
from rocm_ep._plan.encoding import encode_plan
from rocm_ep._plan.stored import find_plan, store_plan, store_weights_ahead
from rocm_ep._toolchain.build import KernelBuilder, toolchain_identity
from rocm_ep._toolchain.source import Progress

if TYPE_CHECKING:
    from rocm_ep._compiler.lowered import Lowered


@dataclass(frozen=True)
class CompiledPartition:
    blob: bytes | memoryview  # it may name files of the cache: keep it until it is loaded, or see `self_contained`
    kernels_compiled: int


def tuned_for(target: Target, options: CompileOptions) -> tuple[Record, ...]:
    return read_records(target.name) if options.tunable_op_enable else ()


def compile_partition(
    graph: Graph,
    target: Target,
    options: CompileOptions,
    *,
    complete: bool = False,
    progress: Progress | None = None,
    lowered: "Lowered | None" = None,
    announce: Callable[[Collection[str]], None] = lambda main_loops: None,
) -> CompiledPartition:
    """A complete plan from the cache serves either request. `lowered` is used only if it is this graph's.

    `announce` is given the names of the plan's main loops, before any kernel is waited for.
    """
    records = tuned_for(target, options)
    choices = [(record.product, record.rows, record.tiling, record.splits) for record in records]
    identity = (lowering_key(graph), toolchain_identity(target), options, choices)
    keys = {is_complete: repr((*identity, is_complete)) for is_complete in (True, complete)}
    dumps = dump_root()
    for key in keys.values() if graph.digest and dumps is None else ():
        if (found := find_plan(key)) is not None:
            blob, main_loops = found
            announce(main_loops)
            return CompiledPartition(blob, 0)
    from rocm_ep._compiler.pipeline import draft_plan

    # The files are watched, or other weights could be stored under this digest.
    with reading(files_of(graph)) as confirm, KernelBuilder(target) as builder, short_turns():
        with collector_paused():  # it has much to look through when it resumes, and the compilers need not wait
            draft = draft_plan(
                graph, target, options, complete=complete, records=records, lowered=lowered, on_source=builder.offer
            )
            if dumps is not None:  # before any kernel is waited for, which may be what fails
                dump_under(dumps, draft, keys[complete])
            announce(draft.main_loops)
            builder.start(draft.sources)
        constants, digests = draft.tables.weights.arrays, draft.tables.weights.digests
        if graph.digest:
            store_weights_ahead(constants, digests, confirm)
        built = builder.build(draft.sources, progress)
        plan = draft.plan(built.images, constants)
        blob = (
            store_plan(keys[complete], plan, draft.main_loops, digests, confirm) if graph.digest else encode_plan(plan)
        )
    return CompiledPartition(blob, built.compiled)
