"""Measures a GPU's bandwidth and GEMM rates, and how near each family of kernels comes to them. It runs in a child."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from rocm_ep._base.targets import is_emulated
from rocm_ep._runtime.registry import Provider, open_provider
from rocm_ep._tools.bench.problems import LoadedProblem, Problem
from rocm_ep._tools.bench.roofline import Peaks, Work
from rocm_ep._tools.doctor.findings import FamilySpeed, Speeds

_ELEMENTS = {"float32": "float", "float16": "float16", "int8": "int8"}
# A problem grows until its kernels take this long, or it has too many bytes for any card's cache.
_ENOUGH_MICROSECONDS = 5000
_MOST_BYTES = 512 << 20
_MOST_GROWTH = 16
_TIMED_SECONDS = 0.2  # for each family, which lets the clock rise. A problem whose one run takes longer does not grow.

_MEASURED = "Measured with rocm-ep's own kernels, so the bandwidth and the GEMM rates are not the card's rated peaks."
_EMULATED = "These are no GPU's figures: the device is emulated on the CPU."


def _copy(n: int) -> Problem:
    return Problem(f"(float[{n}, 65536] x) => (float[{n}, 65536] y) {{ y = Neg(x) }}")


def _gemm(n: int, dtype: str) -> Problem:
    """It grows every way until it is 2,048 deep and wide."""
    side = min(128 << (n.bit_length() - 1) // 3, 2048)
    rows, element = n * 128**3 // side**2, _ELEMENTS[dtype]
    op_type, result = ("MatMulInteger", "int32") if dtype == "int8" else ("MatMul", element)
    inputs = f"{element}[{rows}, {side}] x, {element}[{side}, {side}] w"
    return Problem(f"({inputs}) => ({result}[{rows}, {side}] y) {{ y = {op_type}(x, w) }}", dtype)


def _convolution(n: int, dtype: str, *, channels: int = 128, groups: int = 1) -> Problem:
    """Channels come last, as between two convolutions."""
    image, each = f"{_ELEMENTS[dtype]}[1, {2 * n}, 64, {channels}]", channels // groups
    text = f"""({image} x, {_ELEMENTS[dtype]}[{channels}, {each}, 3, 3] w) => ({image} y) {{
        a = Transpose<perm = [0, 3, 1, 2]>(x)  b = Conv<pads = [1, 1, 1, 1], group = {groups}>(a, w)
        y = Transpose<perm = [0, 2, 3, 1]>(b) }}"""
    return Problem(text, dtype)


def _gemv(n: int) -> Problem:
    """The matrix is an input that lies as a packed weight does, which saves packing it."""
    inputs = f"float16[1, 2048] x, float16[{64 * n}, 2048] m"
    return Problem(f"({inputs}) => (float16[1, {64 * n}] y) {{ y = Gemm<transB = 1>(x, m) }}", "float16")


def _four_bit_gemv(n: int) -> Problem:
    text = f"""(float16[1, 2048] x, uint8[{64 * n}, 64, 16] w, float16[{64 * n}, 64] ws) => (float16[1, {64 * n}] y) {{
        y = com.microsoft.MatMulNBits<K = 2048, N = {64 * n}, block_size = 32>(x, w, ws) }}"""
    return Problem(text, "float16")


def _attention(n: int, dtype: str) -> Problem:
    length = min(128 << (n.bit_length() - 1) // 2, 1024)
    heads = f"{_ELEMENTS[dtype]}[{n * 128**2 // length**2}, {length}, 64]"
    text = f"""({heads} q, {heads} k, {heads} v) => ({heads} y) {{
        t = Transpose<perm = [0, 2, 1]>(k)  s = MatMul(q, t)  p = Softmax(s)  y = MatMul(p, v) }}"""
    return Problem(text, dtype)


def _along_rows(n: int, node: str, result_length: int = 1024) -> Problem:
    constants = "axis = Constant<value_int = 1>()  axes = Constant<value_ints = [1]>()"
    return Problem(f"(float[{64 * n}, 1024] x) => (float[{64 * n}, {result_length}] y) {{ {constants}  y = {node} }}")


_BANDWIDTH = "elementwise"
_GEMMS = {"float32": "matrix product", "float16": "matrix product, float16", "int8": "integer product"}
# Each takes a power of two, to which its work is proportional.
_FAMILIES: Mapping[str, Callable[[int], Problem]] = {
    _BANDWIDTH: _copy,
    **{family: partial(_gemm, dtype=dtype) for dtype, family in _GEMMS.items()},
    "convolution": partial(_convolution, dtype="float32"),
    "convolution, float16": partial(_convolution, dtype="float16"),
    "GEMV, float16": _gemv,
    "GEMV, 4-bit": _four_bit_gemv,
    "attention": partial(_attention, dtype="float32"),
    "attention, float16": partial(_attention, dtype="float16"),
    "depthwise": partial(_convolution, dtype="float32", groups=128),
    "normalisation": partial(_along_rows, node="Softmax(x)"),
    "reduction": partial(_along_rows, node="ReduceSum(x, axes)", result_length=1),
    "scan": partial(_along_rows, node="CumSum(x, axis)"),
}


@dataclass(frozen=True)
class _Timing:
    shapes: str
    work: Work
    microseconds: float

    @property
    def operations_per_second(self) -> float:
        return 1e6 * self.work.operations / self.microseconds

    @property
    def bytes_per_second(self) -> float:
        return 1e6 * self.work.bytes / self.microseconds


def measure_speeds(provider_name: str, options: Mapping[str, str]) -> Speeds:
    provider = open_provider(provider_name, {**options, "fp16_enable": "0"})
    timings = {family: _time_at_full_size(provider, pose) for family, pose in _FAMILIES.items()}
    rates = {dtype: timings[family].operations_per_second for dtype, family in _GEMMS.items()}
    peaks = Peaks(rates, timings[_BANDWIDTH].bytes_per_second)
    return Speeds(
        provider.target,
        provider.device_id,
        _EMULATED if is_emulated(provider.target) else _MEASURED,
        _rounded(peaks.bytes_per_second / 1e9),
        {dtype: _rounded(rate / 1e9) for dtype, rate in rates.items()},
        tuple(_compare(family, timing, peaks) for family, timing in timings.items()),
    )


def _compare(family: str, timing: _Timing, peaks: Peaks) -> FamilySpeed:
    work = timing.work
    is_arithmetic = work.operations / peaks.operations_per_second[work.dtype] >= work.bytes / peaks.bytes_per_second
    return FamilySpeed(
        family,
        timing.shapes,
        _rounded(timing.microseconds),
        _rounded(timing.operations_per_second / 1e9),
        _rounded(timing.bytes_per_second / 1e9),
        "arithmetic" if is_arithmetic else "memory",
        _rounded(1e3 * work.floor_ms(peaks) / timing.microseconds),
    )


def _time_at_full_size(provider: Provider, pose: Callable[[int], Problem]) -> _Timing:
    size = 1
    while True:
        loaded = LoadedProblem(provider, pose(size))
        loaded.run()  # which loads the kernels and takes memory
        start, microseconds = time.perf_counter(), loaded.run()
        room = min(2 * _ENOUGH_MICROSECONDS / microseconds, _MOST_BYTES / loaded.work.bytes, _MOST_GROWTH)
        if room < 2 or time.perf_counter() - start > _TIMED_SECONDS:
            break
        size <<= int(math.log2(room))
    runs = [microseconds]
    while time.perf_counter() - start < _TIMED_SECONDS:
        runs.append(loaded.run())
    return _Timing(loaded.shapes, loaded.work, statistics.median(runs))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
