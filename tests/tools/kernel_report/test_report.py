import re
import threading
from dataclasses import replace

import pytest

from rocm_ep._base.errors import CompileError
from rocm_ep._toolchain.compilers import Unit, find_compiler
from rocm_ep._tools.kernel_report.code_objects import Resources, read_resources
from rocm_ep._tools.kernel_report.instructions import global_loads, lds_loads, matrix_instructions
from rocm_ep._tools.kernel_report.occupancy import Occupancy, occupancy, waves_by_registers
from tests.support.compilers import hiprtc_architectures, require_target

LISTING = """\
global_load_dwordx4 v[0:3], v4, s[0:1]
global_load_b128 v[0:3], v4, s[0:1]
global_load_dword v0, v4, s[0:1]
global_load_ushort v0, v4, s[0:1]
global_load_d16_hi_b16 v0, v4, s[0:1]
global_load_sbyte v0, v4, s[0:1]
global_store_dwordx4 v4, v[0:3], s[0:1]
s_load_dwordx2 s[0:1], s[2:3], 0x0
ds_read_b128 v[0:3], v4
ds_read2st64_b64 v[0:3], v4 offset1:1
ds_load_2addr_b32 v[0:1], v4 offset1:1
ds_load_u16_d16_hi v0, v4
v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]
v_dot2c_f32_f16_e32 v0, v1, v2
v_dual_dot2acc_f32_f16 v0, v1, v2 :: v_dual_dot2acc_f32_f16 v3, v4, v5
v_fmac_f32_e32 v0, v1, v2
""".splitlines()


def using(registers, wave_size):
    return Resources(wave_size, 256, registers, 40, 0, 0, 0, 0)


def test_instructions_are_counted_in_both_spellings():
    assert global_loads(LISTING) == {16: 2, 4: 1, 2: 2, 1: 1}
    assert lds_loads(LISTING) == {16: 1, 8: 2, 4: 2, 2: 1}
    assert matrix_instructions(LISTING) == {"v_mfma_f32_16x16x16_f16": 1, "v_dot2c_f32_f16": 1, "v_dot2acc_f32_f16": 2}


def test_occupancy_names_its_limit():
    assert occupancy("gfx942", using(116, 64), 256, 34816) == Occupancy(1, 8, 1, "LDS")
    assert occupancy("gfx950", using(224, 64), 256, 34816) == Occupancy(2, 8, 2, "registers")
    assert occupancy("gfx1100", using(20, 32), 256, 0) == Occupancy(16, 16, 8, "waves")


@pytest.mark.full
@pytest.mark.parametrize("arch", hiprtc_architectures())
def test_the_limit_of_registers_is_llvms(arch):
    compiler, counts = find_compiler(require_target(arch)), range(10, 256, 15)
    kernel = 'extern "C" __global__ __launch_bounds__(256) void {}() {{ asm volatile({}); }}\n'
    text = "".join(kernel.format(f"k{n}", f'"" ::: "v{n}"') for n in counts)
    used = read_resources(compiler.compile(Unit(text, {}, ()), threading.Event()))
    assert len(used) == len(counts)

    # LLVM's own figures are in the log, which only a failure brings.
    remarking = replace(compiler, options=(*compiler.options, "-Rpass-analysis=kernel-resource-usage"))
    with pytest.raises(CompileError) as failure:
        remarking.compile(Unit(text + kernel.format("last", '"no_such_instruction"'), {}, ()), threading.Event())
    remarks = re.findall(r"Function Name: (k\d+).*?Occupancy \[waves/SIMD\]: (\d+)", str(failure.value), re.DOTALL)
    assert {symbol: str(waves_by_registers(arch, own)) for symbol, own in used.items()} == dict(remarks)
