"""In hipRTC's machine code, a wave finishes its accesses to LDS before it enters a barrier.

Left to itself, the compiler drops that wait from the first barrier of a loop. The emulated device cannot see this.
"""

import re

import pytest

from rocm_ep._compiler import generate_kernels
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._toolchain.build import build_kernels
from rocm_ep._tools.kernel_report.disassembly import disassemble
from tests.support.compilers import require_target
from tests.support.seed_models import FAMILIES

BARRIER = re.compile(r"s_barrier(_signal|$)")
LDS_IS_IDLE = re.compile(r"s_waitcnt .*lgkmcnt\(0\)|s_wait_dscnt 0x0$")
# After a branch, the next instruction may be reached from anywhere.
LDS_MAY_BE_BUSY = re.compile(r"ds_(?!bpermute)|s_c?branch")  # a permutation of lanes touches no memory


def waits_before_barriers(listing):
    """For each barrier, whether a wait for LDS comes between it and the last access or branch."""
    idle, found = False, []
    for line in listing:
        if BARRIER.match(line):
            found.append(idle)
        idle = bool(LDS_IS_IDLE.match(line)) or (idle and not LDS_MAY_BE_BUSY.match(line))
    return found


@pytest.mark.ci
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1201"])
def test_every_barrier_waits_for_lds(arch):
    target = require_target(arch)
    graphs = [
        load_model(family.build()[0]).graph for family in FAMILIES if family.name in ("matrix product", "attention")
    ]
    sources = [source for graph in graphs for source in generate_kernels(graph, target, CompileOptions())]
    functions = {}
    for image in set(build_kernels(sources, target).images):
        functions |= disassemble(image)
    waits = {source.symbol: waits_before_barriers(functions[source.symbol]) for source in sources}
    assert {symbol.partition("_")[0] for symbol, found in waits.items() if found} >= {"gemm", "attention"}
    assert {symbol: found for symbol, found in waits.items() if not all(found)} == {}
