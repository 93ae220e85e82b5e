"""What a run asks of HIP, as the emulated device counts it: few large copies, and none where mapping is cheaper."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rocm_ep._base.errors import InputError
from rocm_ep._plan.program import Op
from rocm_ep._runtime.registry import Memory, Stream
from tests.support.emulated_hip import EmulatedHip
from tests.support.plans import Assembler, doublings, gathering, positives

pytestmark = pytest.mark.usefixtures("emulated")

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def integrated(monkeypatch):
    monkeypatch.setenv("ROCM_EP_EMULATE_INTEGRATED", "1")


@pytest.fixture(params=["0", "1"], ids=["card", "integrated"])
def either_kind(request, monkeypatch):
    monkeypatch.setenv("ROCM_EP_EMULATE_INTEGRATED", request.param)


def words(size, seed=0):
    """`size` is in bytes."""
    return np.random.default_rng(seed).integers(-(2**20), 2**20, size // 4, np.int32)


def count(rig, work):
    hip = EmulatedHip.under(rig.provider)
    hip.take_counts()
    work()
    return hip.take_counts()


def count_run(rig, program, inputs, reference):
    """Of the last of five runs, whose values all differ. By then memory has settled, and a graph may be replayed."""
    executable = rig.load(program, inputs=["i4"] * len(inputs), outputs=["i4"] * len(reference(*inputs)))

    def run(step):
        stepped = [x + step for x in inputs]
        for output, expected in zip(executable.run(stepped), reference(*stepped), strict=True):
            assert_array_equal(output, expected, strict=True)

    for step in range(4):
        run(step)
    counts = count(rig, lambda: run(4))
    assert (counts.pageable_bytes, counts.pinned_bytes) == (0, 0)
    return counts


def count_doublings(rig, size):
    return count_run(rig, doublings(3), [words(size)], lambda x: [x * 8])


def test_mapping_can_be_turned_off(rig, monkeypatch):
    monkeypatch.setenv("ROCM_EP_MAP_TENSORS", "0")
    counts = count_doublings(rig, KIB)
    assert (counts.uploads, counts.downloads) == (1, 1)


def repeating(times):
    """Each output is the one input. The arena has a gap after each."""
    a = Assembler()
    x, n = a.input(), a.dim()
    for i in range(times):
        a.launch("copy_words", x, a.output(i, n), n)
        a.allocate_words(1)
    return a


@pytest.mark.parametrize(
    ("size", "uploads", "downloads", "events"),
    [
        (4, 0, 0, 2),  # an event shows the inputs to the GPU, and another ends the run
        (16 * KIB, 0, 0, 2),
        (16 * KIB + 4, 1, 0, 1),
        (128 * KIB, 1, 0, 1),
        (128 * KIB + 4, 1, 1, 1),
        (1400 * KIB, 1, 1, 1),
        (12 * MIB, 6, 6, 8),
    ],
)
def test_a_card_maps_small_tensors_and_copies_the_rest_in_large_pieces(replaying_rig, size, uploads, downloads, events):
    counts = count_doublings(replaying_rig, size)
    assert (counts.uploads, counts.downloads, counts.events) == (uploads, downloads, events)


@pytest.mark.parametrize("size", [4, 300 * KIB, 5 * MIB])
def test_an_integrated_gpu_copies_nothing(integrated, replaying_rig, size):
    counts = count_doublings(replaying_rig, size)
    assert (counts.uploads, counts.downloads) == (0, 0)


def test_an_integrated_gpu_does_not_pin_a_huge_tensor(integrated, rig):
    a = Assembler()
    a.launch("copy_words", a.input(), a.output(0, a.dim()), 16)
    executable, x = rig.load(a), np.full(65 * MIB // 4, 7, np.int32)
    counts = count(rig, lambda: assert_array_equal(executable.run([x])[0][:16], 7))
    assert min(counts.uploads, counts.downloads) > 0
    assert counts.pinned_bytes < 32 * MIB


@pytest.mark.parametrize(("readers", "uploads"), [(8, 0), (9, 1)])
def test_a_card_gets_a_copy_of_an_input_that_many_launches_read(rig, readers, uploads):
    assert count_run(rig, repeating(readers), [words(64)], lambda x: [x] * readers).uploads == uploads


def test_a_card_gets_a_copy_of_an_input_that_a_loop_reads(rig):
    a = Assembler()
    x, y, turn = a.input(), a.output(0, a.dim()), a.register()
    start = len(a.instructions)
    a.launch("copy_words", x, y, a.dim())
    a.emit(Op.JUMP_IF_ZERO, a.compute(Op.GREATER_EQUAL, a.compute(Op.ADD, turn, 1, into=turn), 20), start)
    assert count_run(rig, a, [words(64)], lambda x: [x]).uploads == 1


def test_a_plan_that_may_call_the_dnn_library_maps_nothing(either_kind, rig):
    a = doublings(1)
    a.emit(Op.CONVOLVE, *[a.register(0)] * 20)
    counts = count_run(rig, a, [words(64)], lambda x: [x * 2])
    assert (counts.uploads, counts.downloads) == (1, 1)


def test_a_mapped_output_does_not_split_the_copy_of_its_neighbours(rig):
    a = Assembler()
    for i in range(3):
        a.launch("copy_words", a.input(i), a.output(i, a.dim(i)), a.dim(i))
    inputs = [words(size, size) for size in (200 * KIB, KIB, 201 * KIB)]
    counts = count_run(rig, a, inputs, lambda *inputs: inputs)
    assert (counts.uploads, counts.downloads) == (1, 1)


def test_outputs_that_lie_apart_share_their_events(rig):
    counts = count_run(rig, repeating(36), [words(300 * KIB)], lambda x: [x] * 36)
    assert (counts.downloads, counts.events) == (36, 6)


def test_a_program_that_reads_back_maps_its_tensors_too(integrated, rig):
    counts = count_run(rig, positives(), [words(MIB)], lambda x: [x[x > 0]])
    assert (counts.uploads, counts.downloads) == (0, 1)  # the size


def test_kernels_and_the_program_may_read_a_mapped_output(either_kind, rig):
    a = Assembler()
    x, signs = a.input(), a.output(1, 2)
    a.launch("count_signs", x, a.dim(), signs)
    (positive,) = a.read(Op.READ, signs, 1)
    y = a.output(0, positive)
    a.launch("keep_positive", x, a.dim(), y)
    a.launch("add", y, y, y, positive)
    executable = rig.load(a, outputs=["i4", "i8"])

    def run():
        for seed in range(3):
            x = words(400, seed)
            y, signs = executable.run([x])
            assert_array_equal(y, 2 * x[x > 0])
            assert signs.tolist() == [(x > 0).sum(), (x < 0).sum()]

    assert count(rig, run).downloads == 0


@pytest.mark.parametrize("program", [doublings(3), positives()], ids=["cached", "live"])
def test_sizes_may_cross_each_limit_and_come_back(either_kind, replaying_rig, program):
    executable = replaying_rig.load(program)
    for seed, size in enumerate([64] * 4 + [20 * KIB, 64, 130 * KIB, 0, 300 * KIB] + [64] * 4 + [2 * MIB, 20 * KIB]):
        x = words(size, seed)
        reference = x[x > 0] if any(step.op == Op.READ for step in program.instructions) else x * 8
        assert_array_equal(executable.run([x])[0], reference)


def test_a_misaligned_device_input_and_a_mapped_one_of_its_shape_do_not_share_launches(either_kind, rig):
    executable, x = rig.load(doublings(1)), words(256)
    whole = rig.provider.to_device(np.concatenate([x[:1], -x]))
    misaligned = type(whole)(rig.provider, x.shape, np.int32, whole.address + 4)
    for source, expected in [(x, 2 * x), (misaligned, -2 * x)] * 2:
        assert_array_equal(executable.run_bound([source], [Memory.HOST])[0], expected)


def test_a_failed_run_leaves_no_stale_input(either_kind, rig):
    executable = rig.load(gathering(), inputs=["i4", "i4"])
    with pytest.raises(InputError, match="out of range"):
        executable.run([np.int32([1, 2]), np.int32([5])])
    with pytest.raises(InputError, match="the array bound to it"):
        executable.run_bound([np.int32([3, 4]), np.int32([0])], [np.empty(2, np.int32)])
    assert executable.run([np.int32([5, 6]), np.int32([1])])[0].tolist() == [6]


def test_concurrent_runs_have_their_own_mapped_tensors(either_kind, replaying_rig):
    executable = replaying_rig.load(doublings(3))

    def run(seed):
        x = words((1, 1, 200)[seed % 3] * KIB, seed)
        assert_array_equal(executable.run([x])[0], x * 8)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(60)))


def test_weights_go_through_8_mib_of_our_own_pinned_memory(rig):
    a, weights = Assembler(), words(21 * MIB)
    a.launch("copy_words", a.constant(0), a.output(0, 1), 1)
    counts = count(rig, lambda: rig.load(a, inputs=[], constants=[weights]))
    assert (counts.uploads, counts.pageable_bytes, counts.pinned_bytes) == (11, 0, 8 * MIB)


def test_a_copy_on_the_callers_stream_hands_hip_no_pageable_memory(rig):
    provider, x, back = rig.provider, words(3 * MIB), np.empty(3 * MIB // 4, np.int32)
    stream, first, second = Stream(provider), provider.empty(x.shape, np.int32), provider.empty(x.shape, np.int32)
    places = [(x.ctypes.data, Memory.HOST), (first.address, Memory.DEVICE), (second.address, Memory.DEVICE)]

    def copy_in_turn():
        for source, destination in zip(places, [*places[1:], (back.ctypes.data, Memory.HOST)], strict=True):
            status = provider.library.api.copy(provider.handle, *destination, *source, x.nbytes, stream.handle)
            provider.library.check(status)

    assert count(rig, copy_in_turn).pageable_bytes == 0
    assert_array_equal(back, x)
