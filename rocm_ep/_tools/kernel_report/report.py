"""A row for each kernel of a plan."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rocm_ep._base.targets import Target
from rocm_ep._compiler.cached import tuned_for
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import draft_plan
from rocm_ep._graph.model import Graph
from rocm_ep._toolchain.build import build_kernels
from rocm_ep._toolchain.source import KernelSource
from rocm_ep._tools.kernel_report import instructions
from rocm_ep._tools.kernel_report.code_objects import read_resources
from rocm_ep._tools.kernel_report.disassembly import disassemble
from rocm_ep._tools.kernel_report.main_loop import MainLoop, find_main_loop
from rocm_ep._tools.kernel_report.occupancy import Occupancy, occupancy

_SKELETON = re.compile(r"^using Kernel = (.*);$", re.MULTILINE)


@dataclass(frozen=True)
class KernelUsage:
    target: str
    symbol: str
    skeleton: str  # its template in kernels/, with the tiling
    threads: int
    vector_registers: int
    scalar_registers: int
    vector_spills: int
    scalar_spills: int
    scratch_bytes: int
    lds_bytes: int
    occupancy: Occupancy
    global_loads: dict[int, int]
    lds_loads: dict[int, int]
    matrix_instructions: dict[str, int]
    main_loop: MainLoop | None  # of a tiled GEMM or attention

    @property
    def spills(self) -> bool:
        """Whether any register goes to memory."""
        return self.scratch_bytes > 0


def skeleton_of(source: KernelSource) -> str:
    found = _SKELETON.search(source.body)
    return re.sub(r"\bProblem(, )?", "", found[1]) if found else ""


def _has_main_loop(source: KernelSource) -> bool:
    return skeleton_of(source).startswith(("Gemm<", "Attention<"))


def report_on(graphs: Sequence[Graph], target: Target, options: CompileOptions) -> list[KernelUsage]:
    """The kernels of their complete plans, for an AMD card."""
    records = tuned_for(target, options)
    drafts = (draft_plan(graph, target, options, complete=True, records=records) for graph in graphs)
    return report_on_kernels(list(dict.fromkeys(key for draft in drafts for key in draft.tables.kernels)), target)


def report_on_kernels(kernels: Sequence[tuple[KernelSource, int, int]], target: Target) -> list[KernelUsage]:
    """Each comes with its threads and its dynamic LDS."""
    images = build_kernels([source for source, _, _ in kernels], target).images
    resources_in, listings_in = functools.cache(read_resources), functools.cache(disassemble)
    reports = []
    for (source, threads, dynamic_lds), image in zip(kernels, images, strict=True):
        used, listing = resources_in(image)[source.symbol], listings_in(image)[source.symbol]
        lds_bytes = dynamic_lds + used.static_lds_bytes
        reports.append(
            KernelUsage(
                target.name,
                source.symbol,
                skeleton_of(source),
                threads,
                used.vector_registers,
                used.scalar_registers,
                used.vector_spills,
                used.scalar_spills,
                used.scratch_bytes,
                lds_bytes,
                occupancy(target.arch, used, threads, lds_bytes),
                instructions.global_loads(listing),
                instructions.lds_loads(listing),
                instructions.matrix_instructions(listing),
                find_main_loop(target.arch, used.wave_size, listing) if _has_main_loop(source) else None,
            )
        )
    return reports
