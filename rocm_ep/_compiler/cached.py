"""The compiler's two answers, through the disk cache."""

import functools
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from rocm_ep._base import cache, paths
from rocm_ep._base.targets import Target
from rocm_ep._compiler.collector import collector_paused
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.tuning_file import Record, read_records
from rocm_ep._graph.model import Graph
from rocm_ep._toolchain.build import toolchain_identity
from rocm_ep._toolchain.source import Progress

_STAGES = ("_compiler", "_plan")


@dataclass(frozen=True)
class CompiledPartition:
    blob: bytes | memoryview
    kernels_compiled: int


@functools.cache
def compiler_version() -> str:
    """A digest of the source that decides what a plan holds."""
    package = Path(__file__).parent.parent
    files = [
        package / "_base" / "targets.py",
        *(path for stage in _STAGES for path in sorted((package / stage).rglob("*.py"))),
    ]
    digest = hashlib.sha256()
    for path in (*files, *sorted(paths.kernels_dir().rglob("*.cuh"))):
        digest.update(path.name.encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


def get_capability(
    graph: Graph, target: Target, options: CompileOptions, *, is_borrowed: bool = False
) -> tuple[str | None, ...]:
    """For each node, the reason why it cannot run on the GPU, or None. So far every target runs the same nodes."""
    key = repr((compiler_version(), graph.digest))
    if graph.digest and (entry := cache.read_entry("capabilities", key)) is not None:
        return tuple(json.loads(bytes(entry)))
    from rocm_ep._compiler.handover import answer_capability

    with collector_paused():
        reasons = answer_capability(graph, is_borrowed=is_borrowed)
    if graph.digest:
        cache.write_entry("capabilities", key, json.dumps(reasons).encode())
    return reasons


def tuned_for(target: Target, options: CompileOptions) -> tuple[Record, ...]:
    return read_records(target.name) if options.tunable_op_enable else ()


def compile_partition(
    graph: Graph, target: Target, options: CompileOptions, *, complete: bool = False, progress: Progress | None = None
) -> CompiledPartition:
    """A complete plan from the cache serves either request."""
    records = tuned_for(target, options)
    choices = [(record.product, record.rows, record.tiling, record.splits) for record in records]
    identity = (compiler_version(), toolchain_identity(target), options, choices, graph.digest)
    keys = {is_complete: repr((*identity, is_complete)) for is_complete in (True, complete)}
    for key in keys.values() if graph.digest else ():
        if (entry := cache.read_entry("plans", key)) is not None:
            return CompiledPartition(entry, 0)
    from rocm_ep._compiler.pipeline import draft_plan
    from rocm_ep._plan.encoding import encode_plan

    plan, compiled = draft_plan(graph, target, options, complete=complete, records=records).build(progress)
    blob = encode_plan(plan)
    if graph.digest:
        cache.write_entry("plans", keys[complete], blob)
    return CompiledPartition(blob, compiled)
