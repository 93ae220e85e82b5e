"""How tensors reach the kernels and come back: staging, device arrays and streams."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rocm_ep._base.errors import InputError
from rocm_ep._plan.program import Op
from rocm_ep._runtime.registry import DeviceArray, Memory, Stream
from tests.support.plans import Assembler, doublings, positives

KIB_WORDS = 256


def copying(count, kernel="copy_words"):
    """Each output is its input."""
    a = Assembler()
    for i in range(count):
        a.launch(kernel, a.input(i), a.output(i, a.dim(i)), a.dim(i))
    return a


def reversing():
    a = Assembler()
    a.launch("reverse", a.input(), a.output(0, a.dim()), a.dim())
    return a


def random_words(size, seed=0):
    return np.random.default_rng(seed).integers(-(2**20), 2**20, size, np.int32)


def test_tensors_of_any_mix_of_sizes_arrive_whole(rig):
    executable = rig.load(copying(4), inputs=["i4"] * 4, outputs=["i4"] * 4)
    for seed, sizes in enumerate(
        [
            (1, 0, 63, 65),
            (0, 0, 0, 0),
            (192 * KIB_WORDS, 1, 192 * KIB_WORDS + 1, 3),
            (5, 700 * KIB_WORDS + 3, 7, 256 * KIB_WORDS),
            (11_000 * KIB_WORDS + 1, 2, 0, 9),  # more pieces than the pinned memory has slots
            (64, 64, 64, 64),
        ]
    ):
        inputs = [random_words(size, (seed, i)) for i, size in enumerate(sizes)]
        for output, x in zip(executable.run(inputs), inputs, strict=True):
            assert_array_equal(output, x, strict=True)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "float16", "float64", "complex128", ml_dtypes.bfloat16, ml_dtypes.int4]
)
@pytest.mark.parametrize("shape", [(), (2, 1, 3)])
def test_element_types_and_scalars(rig, dtype, shape):
    x = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    a = Assembler()
    a.launch("copy_bytes", a.input(), a.output(0, *shape), x.nbytes)
    (y,) = rig.load(a, inputs=[(dtype, x.ndim)], outputs=[(dtype, x.ndim)]).run([x])
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


def test_any_numpy_layout_is_accepted(rig):
    a = Assembler()
    a.launch(
        "copy_words", a.input(), a.output(0, a.dim(0, 0), a.dim(0, 1)), a.compute(Op.MUL, a.dim(0, 0), a.dim(0, 1))
    )
    executable = rig.load(a, inputs=[("i4", 2)], outputs=[("i4", 2)])
    x = random_words((6, 8))
    misaligned = np.frombuffer(b"\0" + x.tobytes(), np.int32, offset=1).reshape(x.shape)
    for view in (x.T, x[::2], x[::-1], np.broadcast_to(x[0], x.shape), x.astype(">i4"), misaligned):
        assert_array_equal(executable.run([view])[0], view)


def test_a_later_run_leaves_earlier_outputs_alone(rig):
    executable = rig.load(doublings(1))
    outputs = [executable.run([np.full(4, value, np.int32)])[0] for value in range(3)]
    assert [output.tolist() for output in outputs] == [[0] * 4, [2] * 4, [4] * 4]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "has 0 inputs, and must have 1"),
        ([np.zeros(2, np.float32)], "'x0' is float32, and must be int32"),
        ([np.zeros((2, 2), np.int32)], "'x0' has rank 2, and must have rank 1"),
        ([np.array(["text"])], "cannot take elements of type <U4"),
        ([[1, 2]], "must be a NumPy array, not list"),
        ([np.zeros((1,) * 33, np.int32)], "has 33 dimensions"),
    ],
)
def test_a_bad_input_is_named_and_spoils_nothing(rig, inputs, message):
    executable = rig.load(doublings(1))
    with pytest.raises(InputError, match=message):
        executable.run(inputs)
    assert executable.run([np.ones(2, np.int32)])[0].tolist() == [2, 2]


@pytest.mark.parametrize("source", Memory)
@pytest.mark.parametrize("destination", Memory)
def test_inputs_and_outputs_in_either_memory(replaying_rig, source, destination):
    provider = replaying_rig.provider
    for program, reference in ((doublings(3), lambda x: x * 8), (positives(), lambda x: x[x > 0])):
        executable = replaying_rig.load(program)
        for seed, size in enumerate((100, 100, 100, 100, 100, 100, 0, 5000)):
            x = random_words(size, seed)
            (y,) = executable.run_bound([provider.to_device(x) if source else x], [destination])
            assert_array_equal(y.numpy() if destination else y, reference(x), strict=True)


def test_kernels_use_device_arrays_where_they_are(rig):
    a = Assembler()
    a.report(a.input(), a.output(1, 4))
    x, y = rig.provider.empty([4], np.int32), rig.provider.empty([4], np.int32)
    addresses, _ = rig.load(a, outputs=["i8", "i4"]).run_bound([x], [Memory.HOST, y])
    assert addresses.tolist() == [x.address, y.address]


def test_replay_follows_the_arrays_that_are_bound(replaying_rig):
    provider, executable = replaying_rig.provider, replaying_rig.load(doublings(3))
    arrays = [provider.empty([50], np.int32) for _ in range(3)]
    for step, (source, destination) in enumerate([(0, 1)] * 4 + [(0, 2), (2, 1), (0, 1)]):
        x = random_words(50, step)
        arrays[source].copy_from(x)
        executable.run_bound([arrays[source]], [arrays[destination]])
        assert_array_equal(arrays[destination].numpy(), x * 8)


@pytest.mark.parametrize(("source", "destination"), [(0, 0), (0, 64), (64, 0), (1, 512), (0, 513)])
def test_device_arrays_may_overlap_or_be_misaligned(rig, source, destination):
    expected = random_words(1024)
    whole = rig.provider.to_device(expected)
    x, y = (DeviceArray(rig.provider, [300], np.int32, whole.address + 4 * start) for start in (source, destination))
    executable = rig.load(reversing())
    for _ in range(2):
        executable.run_bound([x], [y])
        expected[destination : destination + 300] = expected[source : source + 300][::-1].copy()
        assert_array_equal(whole.numpy(), expected)


def test_an_array_on_the_host_may_be_both_input_and_output(rig):
    x = random_words(5000)
    expected = x[::-1].copy()
    rig.load(reversing()).run_bound([x], [x])
    assert_array_equal(x, expected)


def test_a_wrong_output_array_cancels_the_run(rig):
    executable, x = rig.load(doublings(1)), np.ones(4, np.int32)
    with pytest.raises(InputError, match=r"is int32\[4\], and the array bound to it is int32\[5\]"):
        executable.run_bound([x], [np.empty(5, np.int32)])
    with pytest.raises(InputError, match="writable and C-contiguous"):
        executable.run_bound([x], [np.empty(8, np.int32)[::2]])
    assert executable.run([x])[0].tolist() == [2] * 4


def test_a_device_array_that_is_not_on_the_device_never_reaches_a_kernel(rig):
    executable, good = rig.load(doublings(1)), rig.provider.empty([64], np.int32)
    host = np.zeros(256, np.int32)
    stray = DeviceArray(rig.provider, [64], np.int32, -(-host.ctypes.data // 256) * 256)
    host[:] = 21
    assert executable.run_bound([stray], [good])[0].numpy().tolist() == [42] * 64
    with pytest.raises(InputError, match=r"Input 'x0' is bound to 256 bytes at 0x100, which are not in the memory"):
        executable.run_bound([DeviceArray(rig.provider, [64], np.int32, 256)], [good])
    with pytest.raises(InputError, match="Output 'y0' is bound to 256 bytes"):
        executable.run_bound([good], [stray])
    with pytest.raises(InputError, match="Input 'x0' is bound to"):
        executable.run_bound([DeviceArray(rig.provider, [2**45], np.int32, good.address)], [Memory.HOST])
    with pytest.raises(InputError, match="Input 'x0' has a null address"):
        executable.run_bound([DeviceArray(rig.provider, [64], np.int32, 0)], [good])


def test_a_run_comes_after_the_work_on_the_callers_stream(replaying_rig):
    provider, executable = replaying_rig.provider, replaying_rig.load(doublings(3))
    stream, x = Stream(provider), provider.to_device(np.zeros(100, np.int32))
    for seed in range(4):
        values = random_words(100, seed)
        source = provider.to_device(values)
        queued = (x.address, Memory.DEVICE, source.address, Memory.DEVICE, x.nbytes, stream.handle)
        provider.library.check(provider.library.api.copy(provider.handle, *queued))
        assert_array_equal(executable.run_bound([x], [Memory.HOST], stream.handle)[0], values * 8)


@pytest.mark.parametrize("words", [1, 1024 * KIB_WORDS, 1024 * KIB_WORDS + 1, 9500 * KIB_WORDS + 3])
def test_weights_of_any_size_arrive_whole(rig, words):
    a, weights = Assembler(), np.arange(words, dtype=np.int32)
    a.launch("copy_words", a.constant(0), a.output(0, words), words)
    assert_array_equal(rig.load(a, inputs=[], outputs=["i4"], constants=[weights]).run([])[0], weights)
