"""What AMD's compilers make of the benchmark's kernels. Nothing here runs them."""

import functools

import pytest

from rocm_ep._compiler import generate_kernels
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._toolchain import build
from rocm_ep._tools.bench.workloads import find_workload, workload_names
from rocm_ep._tools.kernel_report.code_objects import read_resources
from rocm_ep._tools.kernel_report.occupancy import waves_by_registers
from rocm_ep._tools.kernel_report.report import skeleton_of
from rocm_ep._tools.zoo.catalogue import MODEL_FILE
from tests.support.benchmark_networks import NETWORKS
from tests.support.clang import Clang
from tests.support.compilers import require_target

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def graphs(zoo_folder):
    return [
        load_model(
            zoo_folder(workload.architecture) / MODEL_FILE
            if workload.library == "zoo"
            else NETWORKS[workload.architecture](workload.dtype, **workload.config)
        ).graph
        for workload in map(find_workload, workload_names())
    ]


def check_for_spills(graphs, target):
    """Gives each kernel's resources."""
    sources = list(dict.fromkeys(s for graph in graphs for s in generate_kernels(graph, target, CompileOptions())))
    built, resources_in = (
        zip(sources, build.build_kernels(sources, target).images, strict=True),
        functools.cache(read_resources),
    )
    used = {source: resources_in(image)[source.symbol] for source, image in built}
    assert {source.symbol.partition("_")[0] for source in used} >= {"gemm", "gemv", "attention", "depthwise"}
    assert [
        (source.symbol, skeleton_of(source), own.vector_spills, own.scratch_bytes)
        for source, own in used.items()
        if own.vector_spills or own.scratch_bytes
    ] == []
    return {source.symbol: own for source, own in used.items()}


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1151", "gfx1201"])
def test_none_spills_with_hiprtc(graphs, arch):
    check_for_spills(graphs, require_target(arch))


@pytest.mark.parametrize("arch", ["gfx950", "gfx1153"])
def test_none_spills_with_clang(graphs, arch, monkeypatch):
    clang = Clang(arch)
    monkeypatch.setattr(build, "find_compiler", lambda target: clang)
    used = check_for_spills(graphs, clang.target)
    # Only for the kernels that were not in the cache does LLVM give its own figure.
    assert {symbol: waves_by_registers(arch, used[symbol]) for symbol in clang.waves} == clang.waves
