"""The cases' kernels. A compiler's fixed cost is most of a small kernel's, so many are built together."""

import contextlib
from collections.abc import Iterable, Mapping

from rocm_ep._base.errors import ModelError, NeedsInputShapesError
from rocm_ep._base.targets import Target, find_target
from rocm_ep._compiler import generate_kernels, get_capability
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._runtime.registry import open_provider
from rocm_ep._runtime.registry.host import read_compile_options
from rocm_ep._toolchain.build import build_kernels
from rocm_ep._toolchain.source import KernelSource
from rocm_ep._tools.conformance.cases import ConformanceCase


def kernels_of(case: ConformanceCase, target: Target, options: CompileOptions) -> tuple[KernelSource, ...]:
    """None unless the whole case compiles before it has seen its inputs."""
    try:
        graph = load_model(case.model).graph
        return () if any(get_capability(graph).reasons) else generate_kernels(graph, target, options)
    except (ModelError, NeedsInputShapesError):
        return ()


def build_ahead(cases: Iterable[ConformanceCase], provider: str, options: Mapping[str, str]) -> None:
    """Fills the cache. Whatever fails here fails again, and is reported, when its case runs."""
    opened = open_provider(provider, options)
    target = find_target(opened.target)
    compile_options = read_compile_options(opened.options)
    sources: list[KernelSource] = []
    for case in cases:
        with contextlib.suppress(Exception):
            sources += kernels_of(case, target, compile_options)
    build_kernels(sources, target)
