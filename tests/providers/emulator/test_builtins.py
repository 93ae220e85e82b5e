"""The built-ins that the emulated device gives a kernel."""

import math

import numpy as np
import pytest

from rocm_ep._toolchain.build import build_kernels
from rocm_ep._toolchain.source import KernelSource
from tests.support.compilers import require_target
from tests.support.emulated_hip import HipError

# Which element of A (row, k) and of D (row, column) is element `e` of lane `l`, as AMD's Matrix Instruction
# Calculator prints them. B's (column, k) are as A's.
LAYOUTS = {
    "mfma_f32_16x16x16f16": ("gfx942", np.float16, 4, lambda g, e: 4 * g + e, lambda g, e: 4 * g + e),
    "mfma_f32_16x16x4f32": ("gfx942", np.float32, 1, lambda g, e: g + e, lambda g, e: 4 * g + e),
    "wmma_f32_16x16x16_f16_w32": ("gfx1100", np.float16, 16, lambda g, e: 0 * g + e, lambda g, e: 2 * e + g),
    "wmma_f32_16x16x16_f16_w32_gfx12": (
        "gfx1201",
        np.float16,
        8,
        lambda g, e: e // 4 * 8 + 4 * g + e % 4,
        lambda g, e: 8 * g + e,
    ),
}


def multiply(hip, instruction, a, b, c):
    """Each array has a row for each lane."""
    operand = "float In" if a.dtype == np.float32 else f"_Float16 In __attribute__((vector_size({a[0].nbytes})))"
    body = f"""extern "C" __global__ void multiply(const char* a, const char* b, char* c) {{
      typedef {operand};
      typedef float Sums __attribute__((vector_size({c[0].nbytes})));
      const In left = ((const In*)a)[threadIdx.x], right = ((const In*)b)[threadIdx.x];
      Sums& sums = ((Sums*)c)[threadIdx.x];
      sums = __builtin_amdgcn_{instruction}(left, right, sums{", 0, 0, 0" * instruction.startswith("mfma")});
    }}"""
    result = hip.upload(c)
    function = hip.load(hip.build({"multiply": body})["multiply"], "multiply")
    hip.launch(function, 1, len(c), hip.upload(a), hip.upload(b), result)
    return hip.download(result, c.shape, c.dtype)


@pytest.mark.parametrize("instruction", LAYOUTS)
def test_a_matrix_instruction_has_amds_layout(open_hip, instruction):
    arch, dtype, length, k_of, row_of = LAYOUTS[instruction]
    lanes = np.arange(64 if arch == "gfx942" else 32)[:, None]
    k, rows = k_of(lanes // 16, np.arange(length)), row_of(lanes // 16, np.arange(256 // len(lanes)))
    random = np.random.default_rng(0)
    a, b = random.integers(-20, 20, (2, 16, k.max() + 1)).astype(dtype)
    c = random.integers(-20, 20, (16, 16)).astype(np.float32)
    result = multiply(open_hip(arch), instruction, a[lanes % 16, k], b[lanes % 16, k], c[rows, lanes % 16])
    np.testing.assert_array_equal(result, (a.astype(float) @ b.astype(float).T + c)[rows, lanes % 16])


def test_gfx11_needs_the_same_operands_in_both_half_waves(open_hip):
    a, b = np.ones((2, 32, 16), np.float16)
    b[31, 15] = 2
    with pytest.raises(HipError, match="same A and B in both half-waves"):
        multiply(open_hip("gfx1100"), "wmma_f32_16x16x16_f16_w32", a, b, np.zeros((32, 8), np.float32))


@pytest.mark.parametrize(("arch", "expected"), [("gfx90a", 0), ("gfx942", 2.0**-16)])
def test_only_gfx90a_flushes_float16_subnormals(open_hip, arch, expected):
    a, b = np.full((64, 4), 2.0**-20, np.float16), np.ones((64, 4), np.float16)
    assert (multiply(open_hip(arch), "mfma_f32_16x16x16f16", a, b, np.zeros((64, 4), np.float32)) == expected).all()


def evaluate(hip, name, expressions, inputs, c_type):
    """A row for each expression of `x`, with a thread for each input."""
    result = hip.allocate(len(expressions) * inputs.nbytes)
    image = hip.build({name: evaluator(name, expressions, c_type)})[name]
    hip.launch(hip.load(image, name), 1, len(inputs), hip.upload(inputs), result)
    return dict(zip(expressions, hip.download(result, (len(expressions), len(inputs)), inputs.dtype), strict=True))


def evaluator(name, expressions, c_type):
    stores = "".join(f"out[{row} * blockDim.x + threadIdx.x] = {text};\n" for row, text in enumerate(expressions))
    return f"""extern "C" __global__ void {name}(const {c_type}* in, {c_type}* out) {{
      const {c_type} x = in[threadIdx.x];\n{stores}}}"""


@pytest.mark.parametrize(("arch", "wave"), [("gfx942", 64), ("gfx1100", 32)])
def test_lanes_exchange_values_within_their_wave(open_hip, arch, wave):
    thread = np.arange(128)
    x, lane = (thread * 7 % 23).astype(np.int64), thread % wave
    by_wave = (x > 20).reshape(-1, wave)
    expected = {
        "warpSize": np.full(128, wave),
        "__shfl_sync(~0u, x, 3)": x[thread - lane + 3],
        "__shfl_sync(~0u, x, 3, 8)": x[thread // 8 * 8 + 3],
        "__shfl_xor_sync(~0u, x, 17)": x[thread ^ 17],
        "__shfl_up_sync(~0u, x, 2)": x[np.where(lane < 2, thread, thread - 2)],
        "__shfl_down_sync(~0u, x, 2, 16)": x[np.where(thread % 16 < 14, thread + 2, thread)],
        "__ballot_sync(~0u, x > 20)": (by_wave << np.arange(wave)).sum(1).repeat(wave),
        "__any_sync(~0u, threadIdx.x == 127)": thread >= 128 - wave,
        "__all_sync(~0u, threadIdx.x != 127)": thread < 128 - wave,
        "__builtin_amdgcn_readfirstlane(x)": x[thread - lane],
        "__syncthreads_count(x > 20)": np.full(128, by_wave.sum()),
    }
    np.testing.assert_equal(evaluate(open_hip(arch), "exchange", expected, x, "long long"), expected)


def name_all(module, names):
    return {f"{name}{{f}}(x)": getattr(module, name) for name in names.split()}


MATH = {
    **name_all(math, "acos asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 fabs lgamma"),
    **name_all(math, "log log10 log1p log2 sin sinh sqrt tan tanh"),
    **{f"{name}{{f}}(9 * x)": lambda x, name=name: getattr(np, name)(9 * x) for name in ("ceil", "floor", "rint")},
    **{f"{name}{{f}}(4 * x)": lambda x: math.floor(4 * x + 0.5) for name in ("round", "lround", "llround")},
    **{f"{name}{{f}}(4 * x)": lambda x: round(4 * x) for name in ("nearbyint", "lrint", "llrint")},
    **{f"{name}{{f}}(x)": lambda x: math.frexp(x)[1] - 1 for name in ("logb", "ilogb")},
    **{f"{name}{{f}}(x, 3)": lambda x: 8 * x for name in ("ldexp", "scalbn", "scalbln")},
    **{
        f"{name}{{f}}(x, -0.25f)": lambda x, name=name: getattr(math, name)(x, -0.25)
        for name in ("atan2", "copysign", "fmod", "hypot", "pow", "remainder")
    },
    "acosh{f}(1 + x)": lambda x: math.acosh(1 + x),
    "trunc{f}(-9 * x)": lambda x: math.trunc(-9 * x),
    "tgamma{f}(x)": math.gamma,
    "exp10{f}(x)": lambda x: 10**x,
    "rsqrt{f}(x)": lambda x: x**-0.5,
    "rcbrt{f}(x)": lambda x: x ** (-1 / 3),
    "normcdf{f}(x)": lambda x: (1 + math.erf(x / math.sqrt(2))) / 2,
    "sinpi{f}(7 * x)": lambda x: math.sin(7 * x * math.pi),
    "cospi{f}(-7 * x)": lambda x: math.cos(7 * x * math.pi),
    "fma{f}(x, x, x)": lambda x: x * x + x,
    "fdim{f}(x, 0.5f)": lambda x: max(x - 0.5, 0),
    'fmax{f}(x, nan{f}(""))': lambda x: x,
    "fmin{f}(x, 0.5f)": lambda x: min(x, 0.5),
    "isnan(x) + 2 * isinf(1 / (x - x)) + 4 * isfinite(x) + 8 * !!signbit(-x)": lambda x: 14,
}


@pytest.mark.parametrize(("c_type", "suffix", "dtype"), [("float", "f", np.float32), ("double", "", np.float64)])
def test_the_mathematical_functions(open_hip, c_type, suffix, dtype):
    inputs = np.array([0.125, 0.375, 0.625, 0.8125], dtype)
    references = {text.format(f=suffix): reference for text, reference in MATH.items()}
    for text, values in evaluate(open_hip("gfx942"), "functions", references, inputs, c_type).items():
        expected = [references[text](x) for x in inputs.tolist()]
        np.testing.assert_allclose(values, expected, rtol=32 * np.finfo(dtype).eps, err_msg=text)


ATOMICS = """extern "C" __global__ void atomics(int* a, float* b, unsigned long long* c) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(a, i), atomicSub(a + 1, 1), atomicMax(a + 2, i), atomicMin(a + 3, -i);
  atomicOr(a + 4, i), atomicXor(a + 5, i % 1001), atomicAnd(a + 6, ~i), atomicExch(a + 7, 9);
  atomicAdd(a + 9, atomicCAS(a + 8, -1, 5) == -1);
  atomicInc(reinterpret_cast<unsigned*>(a + 10), 99);
  atomicAdd(b, 0.5f);
  atomicAdd(c, 1ull << 32);
}"""


def test_atomics_hold_across_blocks(open_hip):
    hip, i = open_hip("gfx942"), np.arange(256 * 256)
    start = np.int32([0, 0, 0, 0, 0, 0, -1, 0, -1, 0, 0])
    a, b, c = map(hip.upload, (start, np.float32([0]), np.uint64([0])))
    hip.launch(hip.load(hip.build({"atomics": ATOMICS})["atomics"], "atomics"), 256, 256, a, b, c)
    expected = [i.sum(), -i.size, i[-1], -i[-1], i[-1], np.bitwise_xor.reduce(i % 1001), ~i[-1], 9, 5, 1, i.size % 100]
    assert hip.download(a, len(start), np.int32).tolist() == expected
    assert (hip.download(b, 1, np.float32), hip.download(c, 1, np.uint64)) == (i.size / 2, i.size << 32)


@pytest.mark.ci
def test_hiprtc_has_these_functions_too():
    bodies = {"atomics": ATOMICS}
    for c_type, suffix in (("float", "f"), ("double", "")):
        bodies[f"in_{c_type}"] = evaluator(f"in_{c_type}", [text.format(f=suffix) for text in MATH], c_type)
    sources = [KernelSource(symbol, (), body) for symbol, body in bodies.items()]
    for symbol, image in zip(bodies, build_kernels(sources, require_target("gfx942")).images, strict=True):
        assert f"{symbol}.kd".encode() in image
