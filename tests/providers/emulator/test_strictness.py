"""What a card may let pass, and the emulated device does not."""

import ctypes
import functools
import os

import numpy as np
import pytest

from rocm_ep._base.errors import CompileError
from tests.support.emulated_hip import DEVICE_TO_HOST, HOST_TO_DEVICE, Counts, EmulatedHip, HipError, pack

NON_COHERENT = RELEASE_TO_SYSTEM = 0x80000000
STATEMENTS = {
    "write_at": "a[n] = 7;",
    "read_at": "a[0] = a[n];",
    "add_one": "a[0] += 1;",
    "double_it": "a[0] *= 2;",
    "divide": "a[0] = 100 / n;",
    "trap": "if (threadIdx.x == 3) __trap();",
    "read_vector": "*reinterpret_cast<Four*>(a) = *reinterpret_cast<const Four*>(a + n);",
    "read_lds": "a[blockIdx.x] = lds[n]; __syncthreads(); lds[n] = 5;",
    "read_static_lds": "__shared__ int own[4]; a[blockIdx.x] = own[n]; __syncthreads(); own[n] = 5;",
    "pass_on": "lds[threadIdx.x] = 1; if (n) __syncthreads(); a[threadIdx.x] = lds[(threadIdx.x + 1) % 128];",
    "take_turn": "a[1 + atomicAdd(a, 1)] = threadIdx.x;",
    "two_barriers": "if (threadIdx.x < n) {\n__syncthreads();\n} else {\n__syncthreads();\n}",
    "end_early": "if (threadIdx.x >= n) return; __syncthreads(); a[0] = 1;",
    "shuffle_or_not": "if (threadIdx.x < n) a[0] = __shfl_xor_sync(~0u, 1, 1);\n__syncthreads();",
    "shuffle_with_ended": "if (threadIdx.x == 0) a[0] = __shfl_xor_sync(~0u, 1, 1);",
    "part_of_mfma": """
        typedef float Sums __attribute__((vector_size(16)));
        if (threadIdx.x < n) a[0] = __builtin_amdgcn_mfma_f32_16x16x4f32(1, 1, Sums{}, 0, 0, 0)[0];""",
}
DECLARATIONS = "extern __shared__ int lds[]; struct alignas(16) Four { int words[4]; };"


def kernel(name, statements):
    signature = f'extern "C" __global__ void __launch_bounds__(256) {name}(int* a, long long n)'
    return f"{signature} {{ {DECLARATIONS} {statements} }}"


@pytest.fixture(scope="module")
def hip(open_hip):
    return open_hip("gfx942")


@pytest.fixture(scope="module")
def images(hip):
    return hip.build({name: kernel(name, statements) for name, statements in STATEMENTS.items()})


@pytest.fixture(scope="module")
def load(hip, images):
    return functools.cache(lambda name: hip.load(images[name], name))


@pytest.fixture(scope="module")
def run(hip, images):
    """Runs a kernel on `size` zeros, and returns them."""

    def run(name, n=0, *, size=64, blocks=1, threads=1, lds_bytes=0, hip=hip):
        address = hip.upload(np.zeros(size, np.int32))
        hip.launch(hip.load(images[name], name), blocks, threads, address, n, lds_bytes=lds_bytes)
        return hip.download(address, size, np.int32)

    return run


def pinned(hip, count):
    address = hip.create("hipHostMalloc", 4 * count, 0)
    return address, np.ctypeslib.as_array((ctypes.c_int32 * count).from_address(address))


@pytest.mark.parametrize(
    ("blocks", "threads", "lds_bytes", "message"),
    [
        (1, 1025, 0, "at most 1024 threads"),
        (1, (32, 32, 2), 0, "at most 1024 threads"),
        (1, 257, 0, "over its launch bound of 256"),
        (0, 64, 0, "is empty"),
        (2**24, 256, 0, r"under 2\^32 threads"),
        (1, 64, 65537, "over the limit of 65536"),
    ],
)
def test_a_launch_keeps_to_amds_limits(run, blocks, threads, lds_bytes, message):
    with pytest.raises(HipError, match=f"kernel write_at: .*{message}"):
        run("write_at", blocks=blocks, threads=threads, lds_bytes=lds_bytes)


def test_a_launch_at_the_limits_runs(run):
    assert run("write_at", 63, threads=256, lds_bytes=65536)[63] == 7


def test_fresh_memory_is_poisoned(hip):
    for dtype in (np.float16, np.float32, np.float64):
        assert np.isnan(hip.download(hip.allocate(64), 8, dtype)).all()
    assert (pinned(hip, 4)[1] == -1).all()


@pytest.mark.parametrize("name", ["read_lds", "read_static_lds"])
def test_every_block_finds_its_lds_poisoned(run, name):
    assert (run(name, 3, blocks=64, lds_bytes=16) == -1).all()


@pytest.mark.parametrize(
    ("name", "size", "index", "message"),
    [
        ("write_at", 64, 64, "touched offset 256 of an allocation of 256 bytes"),
        ("read_at", 64, 64, "touched offset 256 of an allocation of 256 bytes"),
        ("read_at", 1024, -1, "touched offset -4 of an allocation of 4096 bytes"),
        ("write_at", 10, 10, "wrote to offset 40 of an allocation of 40 bytes"),
        ("write_at", 10, -1, "wrote to offset -4 of an allocation of 40 bytes"),
    ],
)
def test_an_access_out_of_bounds_fails_the_launch_and_no_later_one(run, name, size, index, message):
    with pytest.raises(HipError, match=f"hipErrorIllegalAddress: kernel {name}: .*{message}"):
        run(name, index, size=size)
    assert run("write_at", 0)[0] == 7


def test_an_access_past_the_lds_of_the_launch_fails(run):
    with pytest.raises(HipError, match="touched offset 1024 of 1024 bytes of dynamic LDS"):
        run("read_lds", 256, lds_bytes=1024)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86 traps on these")
def test_a_misaligned_vector_and_a_division_by_zero_fail(run):
    run("read_vector", 4)
    with pytest.raises(HipError, match="misaligned"):
        run("read_vector", 1)
    with pytest.raises(HipError, match="divided an integer by zero"):
        run("divide", 0)


def test_a_trap_names_its_thread(run):
    with pytest.raises(HipError, match=r"block \(0, 0, 0\): thread \(3, 0, 0\) trapped"):
        run("trap", threads=64)


def test_host_memory_is_refused_where_the_devices_is_due(hip, load):
    array, device = np.zeros(4, np.int32), hip.allocate(16)
    host = array.ctypes.data
    with pytest.raises(HipError, match="argument 0 is not device or pinned memory"):
        hip.launch(load("add_one"), 1, 1, host, 0)
    with pytest.raises(HipError, match="the destination is not device memory"):
        hip.hipMemcpyHtoDAsync(host, host, 16, 0)
    with pytest.raises(HipError, match="the source is device memory"):
        hip.hipMemcpyHtoDAsync(device, device, 16, 0)
    with pytest.raises(HipError, match="the source runs out of bounds"):
        hip.hipMemcpy(host, device + 4, 16, DEVICE_TO_HOST)


def test_what_was_freed_or_destroyed_is_refused(hip, load):
    function, address, stream = load("add_one"), hip.allocate(16), hip.create("hipStreamCreate")
    hip.hipFree(address)
    hip.hipStreamDestroy(stream)
    with pytest.raises(HipError, match="not device or pinned memory"):
        hip.launch(function, 1, 1, address, 0)
    with pytest.raises(HipError, match="freed already"):
        hip.hipFree(address)
    with pytest.raises(HipError, match="the stream was destroyed"):
        hip.hipStreamSynchronize(stream)


def test_the_two_devices_do_not_mix(hip, load):
    function, here = load("add_one"), hip.allocate(16)
    hip.hipSetDevice(1)
    there, stream = hip.allocate(16), hip.create("hipStreamCreate")
    hip.hipSetDevice(0)
    with pytest.raises(HipError, match="argument 0 is on device 1, not device 0"):
        hip.launch(function, 1, 1, there, 0)
    with pytest.raises(HipError, match="loaded on device 0, and the stream is on device 1"):
        hip.launch(function, 1, 1, here, 0, stream=stream)
    with pytest.raises(HipError, match="the source is on device 1"):
        hip.download(there, 4, np.int32)
    with pytest.raises(HipError, match="there is no device 2"):
        hip.hipSetDevice(2)


def test_work_is_not_done_until_it_is_waited_for(hip, load):
    stream, (host, values), device = hip.create("hipStreamCreateWithFlags", 1), pinned(hip, 1), hip.allocate(4)
    values[0] = 10
    hip.hipMemcpyAsync(device, host, 4, HOST_TO_DEVICE, stream)
    hip.launch(load("add_one"), 1, 1, device, 0, stream=stream)
    hip.hipMemcpyAsync(host, device, 4, DEVICE_TO_HOST, stream)
    assert values[0] == 10
    values[0] = 20  # too soon: the first copy has not read it yet
    with pytest.raises(HipError, match="hipErrorNotReady"):
        hip.hipStreamQuery(stream)
    hip.hipStreamSynchronize(stream)
    assert values[0] == 21


@pytest.mark.parametrize(("linked", "expected"), [(True, 4), (False, 2)])
def test_a_stream_waits_for_another_only_through_an_event(hip, load, linked, expected):
    first, second = (hip.create("hipStreamCreateWithFlags", 1) for _ in range(2))
    event, (address, values) = hip.create("hipEventCreate"), pinned(hip, 1)
    values[0] = 1
    hip.launch(load("add_one"), 1, 1, address, 0, stream=first)
    hip.hipEventRecord(event, first)
    if linked:
        hip.hipStreamWaitEvent(second, event, 0)
    hip.launch(load("double_it"), 1, 1, address, 0, stream=second)
    hip.hipStreamSynchronize(second)
    assert values[0] == expected


class KernelNode(ctypes.Structure):
    _fields_ = (
        ("block", ctypes.c_uint * 3),
        ("extra", ctypes.c_void_p),
        ("function", ctypes.c_void_p),
        ("grid", ctypes.c_uint * 3),
        ("arguments", ctypes.c_void_p),
        ("lds_bytes", ctypes.c_uint),
    )


@pytest.mark.parametrize(("linked", "expected"), [(True, 4), (False, 3)])
def test_a_graph_keeps_only_the_order_that_it_was_given(hip, load, linked, expected):
    address, graph, before = hip.upload(np.int32([1])), hip.create("hipGraphCreate", 0), ctypes.c_int64()
    arguments = pack((address, 0))
    for name in ("add_one", "double_it"):
        node = KernelNode((1, 1, 1), None, load(name), (1, 1, 1), ctypes.addressof(arguments), 0)
        count = int(linked and before.value != 0)
        before.value = hip.create("hipGraphAddKernelNode", graph, ctypes.byref(before), count, ctypes.byref(node))
    executable = hip.create("hipGraphInstantiateWithFlags", graph, 0)
    hip.hipGraphLaunch(executable, 0)
    assert hip.download(address, 1, np.int32) == expected

    hip.hipFree(address)
    hip.hipGraphLaunch(executable, 0)
    with pytest.raises(HipError, match="not device or pinned memory"):
        hip.hipStreamSynchronize(0)


def test_a_missing_barrier_gives_a_wrong_result(run):
    assert (run("pass_on", 1, size=128, threads=128, lds_bytes=512) == 1).all()
    assert (run("pass_on", 0, size=128, threads=128, lds_bytes=512) == -1).any()


def test_the_seed_decides_the_order_of_threads(run, open_hip):
    def order(seed):
        return run("take_turn", size=129, threads=128, hip=open_hip("gfx942", seed=seed))[1:].tolist()

    assert order(1) == order(1) != order(2)
    assert sorted(order(1)) == sorted(order(2)) == list(range(128))


@pytest.mark.parametrize(
    ("name", "n", "message"),
    [
        ("two_barriers", 64, r"divergent barrier: .*two_barriers\.cu:[24], but .*two_barriers\.cu:[24]"),
        ("end_early", 70, r"divergent barrier: .* but thread \(70, 0, 0\) has ended"),
        ("shuffle_or_not", 5, "divergent shuffle"),
        ("part_of_mfma", 32, "only 32 of the wave's 64 lanes"),
    ],
)
def test_threads_that_diverge_fail_the_launch(run, name, n, message):
    with pytest.raises(HipError, match=message):
        run(name, n, threads=128)
    run(name, 128, threads=128)


def test_a_barrier_does_not_wait_for_a_wave_that_has_ended(run):
    assert run("end_early", 64, threads=128)[0] == 1


def test_a_shuffle_from_a_lane_that_has_ended_is_poisoned(run):
    assert run("shuffle_with_ended", threads=64)[0] == -1


def test_an_image_must_be_whole_and_for_this_device(hip, open_hip, images):
    image = images["add_one"]
    for runtime, content, message in (
        (open_hip("gfx1100"), image, "built for gfx942, and the device is gfx1100"),
        (hip, image[:-1] + b"\x55", "corrupt"),
        (hip, b"\x7fELF" + bytes(60), "compile for emulated-gfx942"),
    ):
        with pytest.raises(HipError, match=message):
            runtime.load(content, "add_one")
    with pytest.raises(HipError, match="no kernel called absent"):
        hip.load(image, "absent")


@pytest.mark.parametrize(
    ("arch", "statements", "message"),
    [
        ("gfx1100", STATEMENTS["part_of_mfma"], "mfma_f32_16x16x4f32"),
        ("gfx1201", "(void)__builtin_amdgcn_wmma_f32_16x16x16_f16_w32({}, {}, {});", "wmma_f32_16x16x16_f16_w32"),
        ("gfx942", "atomicAdd(reinterpret_cast<long long*>(a), 1);", "no such atomic"),
        ("gfx942", "\n#include <cstdint>\n", "cstdint"),
        ("gfx942", "volatile int big[40000]; big[n] = 1; a[0] = big[0];", "frame size"),
    ],
)
def test_what_hiprtc_would_refuse_does_not_build(open_hip, arch, statements, message):
    with pytest.raises(CompileError, match=f"(?s)for emulated-{arch}.*{message}"):
        open_hip(arch).build({"refused": kernel("refused", statements)})


def test_non_coherent_memory_agrees_with_the_host_only_at_a_system_fence(hip, load):
    address = hip.create("hipHostMalloc", 4, NON_COHERENT)
    word, on_device = ctypes.c_int32.from_address(address), hip.create("hipHostGetDevicePointer", address, 0)

    def add_one_and_wait(event_flags):
        event = hip.create("hipEventCreateWithFlags", event_flags)
        hip.launch(load("add_one"), 1, 1, on_device, 0)
        hip.hipEventRecord(event, 0)
        hip.hipEventSynchronize(event)
        return word.value

    word.value = 10
    assert add_one_and_wait(0) == 10
    word.value = 20  # which the device, having cached the word, does not see
    assert add_one_and_wait(RELEASE_TO_SYSTEM) == 12
    word.value = 30
    assert add_one_and_wait(0) == 30
    hip.hipStreamSynchronize(0)
    assert word.value == 31


def test_the_question_that_crashes_old_runtimes_is_refused(hip):
    memory_type, device_ordinal, array, answer = 2, 9, np.zeros(1), ctypes.c_int()

    def ask(attribute):
        answers = ctypes.c_void_p(ctypes.addressof(answer))
        hip.hipDrvPointerGetAttributes(1, *map(ctypes.byref, (ctypes.c_int(attribute), answers)), array.ctypes.data)
        return answer.value

    assert ask(device_ordinal) == -2
    with pytest.raises(HipError, match=r"HIP 6\.0 and 6\.1 crash"):
        ask(memory_type)


def test_copies_events_and_pinned_memory_are_counted(hip):
    hip.take_counts()
    host, on_device = pinned(hip, 3)[0], hip.upload(np.zeros(3, np.int32))
    for _ in range(2):
        hip.hipMemcpy(host, on_device, 12, DEVICE_TO_HOST)
    hip.hipEventRecord(hip.create("hipEventCreate"), 0)
    assert hip.take_counts() == Counts(
        uploads=1, downloads=2, pageable_bytes=12, events=1, pinned_bytes=12, wave_steps=0
    )


def test_a_device_runs_out_of_memory(open_hip):
    hip = open_hip("gfx942", memory=1000)
    address = hip.allocate(600)
    with pytest.raises(HipError, match=r"hipErrorOutOfMemory.*400 are free"):
        hip.allocate(600)
    hip.hipFree(address)
    hip.allocate(1000)


@pytest.mark.parametrize(
    ("arch", "settings", "message"),
    [
        ("sm_90", {}, "ROCM_EP_EMULATE is 'sm_90'; set it to an AMD architecture"),
        ("gfx942", {"seed": "x"}, "ROCM_EP_EMULATE_SEED is 'x'; set it to a whole number"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, arch, settings, message):
    with pytest.raises(HipError, match=message):
        EmulatedHip(tmp_path, arch, **settings)
