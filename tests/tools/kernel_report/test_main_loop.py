"""The reading of a main loop, on listings whose figures are worked out here, and then on hipRTC's code."""

import numpy as np
import pytest

from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import draft_plan
from rocm_ep._graph.load import load_model
from rocm_ep._tools.kernel_report.loops import one_iteration, outer_loops
from rocm_ep._tools.kernel_report.main_loop import MainLoop, find_main_loop
from rocm_ep._tools.kernel_report.report import report_on_kernels
from tests.support.compilers import require_target
from tests.support.operators import Builder, noise

LOAD = "global_load_b128 v[0:3], v4, s[0:1]"
READ = "ds_load_b128 v[0:3], v4"
WRITE = "ds_store_b128 v4, v[0:3]"
WMMA = "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]"
MFMA = "v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3]"
FMA = "v_fmac_f32_e32 v0, v1, v2"
DUAL_FMA = "v_dual_fmac_f32 v0, v1, v2 :: v_dual_fmac_f32 v3, v4, v5"
ADD = "v_add_nc_u32_e32 v0, v1, v2"
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"


def looped(*body):
    return ["s_mov_b32 s0, 0", "s_barrier", *body, "s_cbranch_scc1 @1", "s_endpgm"]


def test_the_bound_is_useful_cycles_over_the_longer_of_issue_and_lds():
    listing = looped(LOAD, *[READ] * 4, *[WMMA] * 2, *[ADD] * 16, WAIT, WRITE)
    # An access moves 512 bytes in 4 cycles, and two SIMDs share the LDS: 40 cycles for the five.
    assert find_main_loop("gfx1100", 32, listing) == MainLoop(2, 0, 16, {16: 1}, {16: 4}, {16: 1}, 1, 64 / 80, 64 / 120)
    assert find_main_loop("gfx1201", 32, listing).bound == 32 / 48
    assert find_main_loop("gfx1201", 32, looped(*[READ] * 8, WMMA)).bound == 16 / 64


def test_a_wave_of_64_takes_four_cycles_for_each_valu_instruction():
    listing = looped(*[MFMA] * 4, *[ADD] * 4)
    assert [find_main_loop(arch, 64, listing).bound for arch in ("gfx942", "gfx90a")] == [64 / 80, 128 / 144]


def test_single_fmas_reach_half_of_the_peak_where_two_can_issue():
    assert find_main_loop("gfx1030", 32, looped(FMA, FMA)).bound == 1
    assert find_main_loop("gfx1100", 32, looped(FMA, FMA)).bound == 0.5
    assert find_main_loop("gfx1100", 32, looped(FMA, DUAL_FMA)).bound == 0.75


@pytest.mark.parametrize(
    ("body", "overlap"),
    [
        ((LOAD, WMMA, WAIT), 1),
        ((LOAD, WAIT, WMMA), 0),
        ((WMMA, WAIT, WMMA, LOAD), 0.5),
        ((LOAD, LOAD, "s_waitcnt vmcnt(1)", WMMA, "s_waitcnt lgkmcnt(0)", WMMA, WAIT), 1),
        ((LOAD, LOAD, "s_wait_loadcnt 0x1", WMMA, "s_wait_loadcnt 0x0", WMMA), 0.5),
        ((LOAD, LOAD, "s_wait_loadcnt_dscnt 0x100", WMMA, "s_wait_loadcnt_dscnt 0x1", WMMA), 0.5),
    ],
)
def test_overlap_follows_the_counter_of_loads(body, overlap):
    assert find_main_loop("gfx1201", 32, looped(*body)).overlap == overlap


@pytest.mark.parametrize(
    ("start", "counting", "branch", "trips"),
    [
        ("s_mov_b32 s2, -4", ("s_add_i32 s2, s2, 4", "s_cmp_lt_u32 s2, 28"), "s_cbranch_scc1", 8),
        ("s_mov_b32 s2, 0", ("s_cmp_gt_u32 s2, 27", "s_add_co_i32 s2, s2, 4"), "s_cbranch_scc0", 8),
        ("s_movk_i32 s2, 0xff00", ("s_addk_i32 s2, 0x80", "s_cmp_lg_u32 s2, 0"), "s_cbranch_scc1", 2),
        ("s_mov_b32 s2, 0", ("s_add_i32 s2, s2, 4", "s_cmp_lt_u32 s2, s9"), "s_cbranch_scc1", 0),
    ],
)
def test_an_inner_loop_counts_as_often_as_it_runs(start, counting, branch, trips):
    listing = looped(start, FMA, *counting, f"{branch} @3")
    (loop,) = outer_loops(listing)
    assert (one_iteration(listing, loop) or []).count(FMA) == trips


def test_other_loops_are_no_main_loop():
    assert find_main_loop("gfx1100", 32, [LOAD, FMA, "s_cbranch_scc1 @0"]) is None
    assert find_main_loop("gfx1100", 32, looped(FMA, "global_store_b32 v0, v1, s[0:1]")) is None


@pytest.mark.ci
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1201"])
def test_hiprtcs_gemms_multiply_while_their_loads_are_in_flight(arch, dtype):
    model = Builder()
    product, convolution = (model.MatMulInteger, model.ConvInteger) if dtype == np.int8 else (model.MatMul, model.Conv)
    rows = product(model.input(noise(4, 512, dtype=dtype), free=[0]), noise(512, 256, dtype=dtype))
    images = model.input(noise(1, 128, 28, 28, dtype=dtype), free=[0])
    features = convolution(images, noise(128, 128, 3, 3, dtype=dtype))
    of_inputs = product(model.input(noise(64, 512, dtype=dtype), free=[0]), model.input(noise(512, 256, dtype=dtype)))
    graph, target = load_model(model.proto(rows, features, of_inputs).SerializeToString()).graph, require_target(arch)
    kernels = draft_plan(graph, target, CompileOptions(), complete=False).tables.kernels
    loops = [row.main_loop for row in report_on_kernels(list(kernels), target) if row.skeleton.startswith("Gemm")]
    assert len(loops) >= 4
    assert [loop for loop in loops if loop.overlap < 0.75 or min(loop.lds_loads) < 4] == []


def loop_of(model, y, arch, **options):
    """Of the largest tile."""
    graph, target = load_model(model.proto(y).SerializeToString()).graph, require_target(arch)
    kernels = draft_plan(graph, target, CompileOptions(**options), complete=False).tables.kernels
    kernel = next(kernel for kernel in kernels if not kernel[0].symbol.startswith("gemv"))
    return report_on_kernels([kernel], target)[0].main_loop


@pytest.mark.ci
@pytest.mark.parametrize(("dtype", "least"), [(np.float16, 0.8), (np.float32, 0.75)])
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1201"])
def test_the_bound_of_a_large_product_and_convolution(arch, dtype, least):
    model = Builder()
    images = model.Transpose(model.input(noise(1, 28, 28, 128, dtype=dtype), free=[0]), perm=[0, 3, 1, 2])
    outputs = (
        model.MatMul(model.input(noise(4, 512, dtype=dtype), free=[0]), noise(512, 256, dtype=dtype)),
        model.Conv(images, noise(128, 128, 3, 3, dtype=dtype), pads=[1] * 4),
    )
    assert [loop for y in outputs if (loop := loop_of(model, y, arch)).bound < least] == []


@pytest.mark.ci
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1201"])
def test_attention_multiplies_while_its_loads_are_in_flight(arch):
    model = Builder()
    q, k, v = (model.input(noise(2, 512, 64, dtype=np.float16), free=[0]) for _ in range(3))
    loop = loop_of(model, model.MatMul(model.Softmax(model.MatMul(q, model.Transpose(k, perm=[0, 2, 1]))), v), arch)
    assert (loop.overlap >= 0.75, min(loop.lds_loads)) == (True, 8 if arch == "gfx942" else 16)
    assert loop.bound >= (0.42 if arch == "gfx942" else 0.65)


@pytest.mark.ci
@pytest.mark.parametrize("arch", ["gfx1100", *(pytest.param(a, marks=pytest.mark.full) for a in ("gfx942", "gfx1201"))])
def test_operands_that_are_converted_are_in_flight_too(arch):
    """Float32 activations are narrowed, and 4-bit weights decoded, only as they are written to LDS."""
    model = Builder()
    x, codes, scales = model.input(noise(4, 512), free=[0]), noise(256, 16, 16, dtype=np.uint8), noise(256, 16)
    y = model.MatMulNBits(x, codes, scales, K=512, N=256, block_size=32, domain="com.microsoft")
    loop = loop_of(model, y, arch, fp16_enable=True)
    assert loop.overlap >= 0.75
    assert loop.global_loads.keys() == {4, 16}  # the scales, and all else
