"""What a long-running service does. The counts are large only on a real GPU."""

import ctypes
import gc
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import rocm_ep
from rocm_ep._runtime.registry import open_provider
from rocm_ep._toolchain.libraries import find_loaded_runtime
from tests.support.emulated_hip import EmulatedHip
from tests.support.operators import Builder, cpu_provider, noise
from tests.support.small_models import no_fallback

pytestmark = [pytest.mark.full, pytest.mark.host_code]

MIB = 1 << 20
THREADS = 16
WIDTH = 32


@pytest.fixture
def model(tmp_path):
    """An encoder layer over a table of 4 MiB, and 192 shapes of input with the CPU's outputs."""
    model = Builder()
    x = model.Gather(noise(32768, WIDTH), model.input(np.zeros((1, 1), np.int64), free=True))
    q, k, v = (model.MatMul(x, noise(WIDTH, WIDTH, seed=seed) / 8) for seed in range(3))
    attended = model.MatMul(model.Softmax(model.MatMul(q, model.Transpose(k, perm=[0, 2, 1]))), v)
    proto = model.proto(model.LayerNormalization(model.Add(x, attended), noise(WIDTH)))
    onnx.save(proto, tmp_path / "m.onnx")
    expect, chance = cpu_provider(proto), np.random.default_rng(0)
    feeds = [{"x0": chance.integers(0, 32768, (batch, length))} for batch in (1, 2, 3) for length in range(1, 65)]
    return tmp_path / "m.onnx", [(feed, expect(feed)[0]) for feed in feeds]


def check(session, case):
    feed, expected = case
    (actual,) = session.run(None, feed)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() < 1e-4


@pytest.fixture
def memory_in_use(device):
    """Gives the bytes that the host and the GPU hold. The driver counts the GPU's, so nothing else may be using it."""
    provider = open_provider(device.provider)
    if device.name == "cuda":
        library, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert library.cuCtxPushCurrent_v2(context) == 0
        ask = library.cuMemGetInfo_v2
    else:
        library = EmulatedHip.under(provider).library if device.emulate else ctypes.CDLL(find_loaded_runtime())
        ask = library.hipMemGetInfo

    def measure():
        gc.collect()
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        assert ask(ctypes.byref(free), ctypes.byref(total)) == 0
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf(
            "SC_PAGESIZE"
        ), total.value - free.value

    yield measure
    if device.name == "cuda":
        library.cuCtxPopCurrent_v2(ctypes.byref(context))


def assert_flat(samples, what):
    """From the end of the first quarter, by which time the caches have filled."""
    for name, used in zip(("host", "GPU"), zip(*samples, strict=True), strict=True):
        print(f"{what}: {name} MiB after each quarter: {[round(size / MIB, 1) for size in used]}")
    for used in zip(*samples, strict=True):
        assert used[-1] - used[0] <= 16 * MIB


def test_sixteen_threads_share_one_session(device, model, memory_in_use):
    (path, cases), runs = model, 1600 if device.emulate else 100_032
    session = rocm_ep.InferenceSession(path, no_fallback(), device.providers())
    together = threading.Barrier(THREADS)

    def work(seed):
        together.wait()
        for case in random.Random(seed).choices(cases, k=runs // THREADS // 4):
            check(session, case)

    samples = []
    with ThreadPoolExecutor(THREADS) as threads:
        for quarter in range(4):
            list(threads.map(work, range(quarter * THREADS, (quarter + 1) * THREADS)))
            samples.append(memory_in_use())
    assert_flat(samples, f"{runs} runs")


def test_sessions_are_made_and_dropped(device, model, memory_in_use):
    (path, cases), sessions = model, 100 if device.emulate else 1000
    samples, chance = [], random.Random(0)
    for _ in range(4):
        for case in chance.choices(cases, k=sessions // 4):
            check(rocm_ep.InferenceSession(path, no_fallback(), device.providers()), case)
        samples.append(memory_in_use())
    assert_flat(samples, f"{sessions} sessions")
