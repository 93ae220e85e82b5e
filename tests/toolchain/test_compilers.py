"""What the vendors' real compilers make of our options. Nothing here runs on a GPU."""

import struct
from dataclasses import replace

import pytest

from rocm_ep._base.errors import CompileError
from rocm_ep._toolchain import pool
from rocm_ep._toolchain.build import build_kernels
from rocm_ep._toolchain.hipify import device_names
from rocm_ep._toolchain.source import KernelSource
from rocm_ep._tools.kernel_report.code_objects import read_resources, read_sections
from rocm_ep._tools.kernel_report.disassembly import disassemble
from tests.support.compilers import require_target

KEEP_ALL_DENORMALS = 0xF0
ELF_ABI_VERSION, CODE_OBJECT_V5 = 8, 3
HEADER = """#pragma once
template <class T> __device__ T twice(T x) {
  if constexpr (sizeof(T) == 4) return x + x; else return x;
}
"""
EVERY_WAVE_FUNCTION = """
  int v = twice(static_cast<int>(a[threadIdx.x]));
  v = __shfl_sync(~0u, v, 0) + __shfl_up_sync(~0u, v, 1) + __shfl_down_sync(~0u, v, 2) + __shfl_xor_sync(~0u, v, 4);
  __syncwarp();
  if (__any_sync(~0u, v == 7)) __trap();
  a[threadIdx.x] = __fsqrt_rn(v + __all_sync(~0u, v > 3) + __ballot_sync(__activemask(), v > 1));
"""


def kernel(symbol, statements, threads=64):
    body = f'extern "C" __global__ void __launch_bounds__({threads}) {symbol}(float* a) {{ {statements} }}'
    return KernelSource(symbol, ("arch/any.cuh", "common.cuh"), body)


@pytest.fixture(autouse=True)
def headers(kernels):
    (kernels / "arch/any.cuh").write_text('#pragma once\n#include "common.cuh"\n')
    (kernels / "common.cuh").write_text(HEADER)


def test_the_sample_uses_every_wave_function():
    assert all(f"{name}(" in EVERY_WAVE_FUNCTION for name in device_names.WITHOUT_MASK | device_names.WHOLE_CALLS)


@pytest.mark.parametrize(("arch", "wave_size"), [("gfx942", 64), ("gfx1100", 32)])
def test_hiprtc_keeps_float_arithmetic_as_written(arch, wave_size):
    product = "a[threadIdx.x] * a[threadIdx.x + 64]"
    sources = [
        kernel("apart", f"a[threadIdx.x] = {product} + a[threadIdx.x + 128];"),
        kernel("rounded", "a[threadIdx.x] = __fadd_rn(__fmul_rn(a[threadIdx.x], a[threadIdx.x + 64]), a[128]);"),
        kernel("fused", "a[threadIdx.x] = fmaf(a[threadIdx.x], a[threadIdx.x + 64], a[threadIdx.x + 128]);"),
        kernel("divide", "a[threadIdx.x] /= a[threadIdx.x + 64];"),
        kernel("wave", EVERY_WAVE_FUNCTION),
    ]
    images = set(build_kernels(sources, require_target(arch)).images)
    code = {symbol: "\n".join(lines) for image in images for symbol, lines in disassemble(image).items()}
    assert {symbol for symbol in ("apart", "rounded", "fused") if "v_fma" in code[symbol]} == {"fused"}
    assert "v_div_fixup_f32" in code["divide"]
    assert "ds_bpermute_b32" in code["wave"]
    for image in images:
        assert {kernel.wave_size for kernel in read_resources(image).values()} == {wave_size}
        assert float_modes(image) == {KEEP_ALL_DENORMALS}


def test_hiprtc_builds_what_every_runtime_loads_whatever_another_rocm_has_set(monkeypatch, tmp_path):
    monkeypatch.setenv("HIP_DEVICE_LIB_PATH", str(tmp_path))
    pool.stop_idle_workers()
    (image,) = build_kernels([kernel("sine", "a[0] = sinf(a[1]);")], require_target("gfx1100")).images
    assert image[ELF_ABI_VERSION] == CODE_OBJECT_V5


def float_modes(image):
    """From the 64-byte kernel descriptors, which are all the read-only data of these kernels."""
    size = 64 * len(read_resources(image))
    descriptors = next(s.content for s in read_sections(image) if s.type == 1 and len(s.content) == size)
    return {settings >> 12 & 0xFF for (settings,) in struct.iter_unpack("<48xI12x", descriptors)}


def test_resources_show_lds_scratch_and_spills():
    hungry = """
      float v[200];
      _Pragma("unroll") for (int i = 0; i < 200; ++i) v[i] = a[i * 1024 + threadIdx.x];
      __syncthreads();
      _Pragma("unroll") for (int i = 0; i < 200; ++i) a[i * 1024 + threadIdx.x + 1] = v[i];
    """
    shared = "__shared__ float s[64]; s[threadIdx.x] = a[threadIdx.x]; __syncthreads(); a[threadIdx.x] = s[63];"
    built = build_kernels([kernel("hungry", hungry, 1024), kernel("shared", shared)], require_target("gfx942"))
    hungry, shared = read_resources(built.images[0])["hungry"], read_resources(built.images[1])["shared"]
    assert hungry.max_threads == 1024
    assert hungry.vector_registers <= 128
    assert hungry.scratch_bytes >= hungry.vector_spills > 0
    assert (shared.static_lds_bytes, shared.scratch_bytes, shared.vector_spills) == (256, 0, 0)


@pytest.mark.parametrize(("arch", "sm"), [("sm_75", 75), ("sm_90", "90a")])
def test_nvrtc_builds_a_cubin_for_the_exact_architecture(arch, sm):
    (image,) = build_kernels([kernel("wave", EVERY_WAVE_FUNCTION)], require_target(arch)).images
    assert image[:4] == b"\x7fELF"
    assert b".text.wave\0" in image
    assert f"-arch sm_{sm} ".encode() in image


@pytest.mark.parametrize("arch", ["gfx1201", "sm_90"])
def test_an_error_carries_the_log_with_the_kernels_own_line(arch):
    with pytest.raises(CompileError, match=rf"(?s)for {arch}:.*broken\.cu\W3\W.*no_such_name"):
        build_kernels([kernel("broken", "\n\nno_such_name();")], require_target(arch))


def test_an_architecture_that_hiprtc_does_not_know_is_an_error():
    with pytest.raises(CompileError, match=r"hipRTC.*gfx11ff"):
        build_kernels([kernel("k", "")], replace(require_target("gfx1100"), arch="gfx11ff"))


def test_the_emulated_device_accepts_what_hipify_writes():
    target = require_target("emulated-gfx942")
    sources = [kernel("wave", EVERY_WAVE_FUNCTION), kernel("plain", "a[0] = twice(a[1]);")]
    built = build_kernels(sources, target)
    assert all(source.symbol.encode() in image for source, image in zip(sources, built.images, strict=True))
    assert build_kernels(sources, target) == replace(built, compiled=0)
