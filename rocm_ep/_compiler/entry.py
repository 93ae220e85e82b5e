"""Compiling, with no cache of plans."""

from rocm_ep._base.targets import Target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.model import Graph
from rocm_ep._plan.program import Plan
from rocm_ep._toolchain.source import KernelSource


def generate_kernels(
    graph: Graph, target: Target, options: CompileOptions, *, complete: bool = False
) -> tuple[KernelSource, ...]:
    from rocm_ep._compiler.pipeline import draft_plan

    return draft_plan(graph, target, options, complete=complete).sources


def build_plan(graph: Graph, target: Target, options: CompileOptions, *, complete: bool = False) -> Plan:
    from rocm_ep._compiler.pipeline import draft_plan

    return draft_plan(graph, target, options, complete=complete).build()[0]
