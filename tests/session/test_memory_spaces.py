"""Other libraries' buffers, on two emulated devices. No test says which memory a buffer is in."""

import ctypes
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rocm_ep
from rocm_ep import OrtValue
from rocm_ep._base.errors import InputError
from rocm_ep._runtime.registry import DeviceArray, Memory, find_library
from tests.support.foreign_tensors import KINDS
from tests.support.small_models import WHOLE, assert_same, encoded, feeds, no_fallback, reference

ROCM = "ROCMExecutionProvider"
X, B = feeds(8000).values()
(Y,) = reference(WHOLE).run(None, {"x": X, "b": B})


def on_gpu(model=WHOLE, **options):
    return rocm_ep.InferenceSession(encoded(model), no_fallback(), [(ROCM, options)], enable_fallback=0)


@pytest.fixture
def _no_download(monkeypatch):
    monkeypatch.setattr(DeviceArray, "numpy", lambda _: pytest.fail("Device data went through the host."))


def test_the_runtime_classes_each_kind_of_memory(framework):
    tensors = [framework.tensor(X, kind) for kind in KINDS]
    framework.hip.library.hipGetLastError()  # the stand-in's own tests make calls fail on this thread
    found = [find_library(ROCM).locate(tensor.address, X.nbytes) for tensor in tensors]
    assert found == [
        (Memory.HOST, -1),
        (Memory.PINNED, -1),
        (Memory.MANAGED, 0),
        (Memory.DEVICE, 0),
        (Memory.DEVICE, 1),
    ]
    assert framework.hip.library.hipPeekAtLastError() == 0  # PyTorch would take it for a failed launch of its own


@pytest.mark.usefixtures("_no_download")
@pytest.mark.parametrize("device_id", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("protocol", ["by_dlpack", "by_interface"])
def test_a_tensor_in_any_memory_is_read_after_its_pending_work(framework, protocol, kind, device_id):
    tensor = framework.tensor(X, kind, None if kind == "host" else framework.stream(int(kind == "gpu1")))
    assert_same(on_gpu(device_id=device_id).run(None, {"x": getattr(tensor, protocol)(), "b": B}), [Y])


@pytest.mark.usefixtures("_no_download")
@pytest.mark.parametrize("label", ["cpu", "cuda"])
@pytest.mark.parametrize("source", KINDS)
@pytest.mark.parametrize("destination", KINDS)
def test_an_address_is_found_whatever_it_is_labelled(framework, monkeypatch, label, source, destination):
    x, y = framework.tensor(X, source), framework.tensor(np.zeros_like(Y), destination)
    session = on_gpu(device_id=1)
    binding = session.io_binding()
    binding.bind_input("x", label, 0, np.float32, X.shape, x.address)
    binding.bind_cpu_input("b", B)
    binding.bind_output("y", label, 0, np.float32, Y.shape, y.address)
    session.run_with_iobinding(binding)
    assert_same(y.read(), Y)
    in_place = [source in ("managed", "gpu1"), destination in ("managed", "gpu1")]
    assert session.get_stats()["arena_bytes"] < X.nbytes or not all(in_place)


def test_a_numpy_array_over_managed_memory_is_used_in_place(framework):
    def arena_for(kind):
        tensor = framework.tensor(X, kind)
        array = np.ctypeslib.as_array(ctypes.cast(tensor.address, ctypes.POINTER(ctypes.c_float)), X.shape)
        session = on_gpu()
        assert_same(session.run(None, {"x": array, "b": B}), [Y])
        return session.get_stats()["arena_bytes"]

    assert arena_for("managed") < X.nbytes + Y.nbytes <= min(arena_for("host"), arena_for("pinned"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_shape_is_read_from_any_memory(framework, kind):
    session = on_gpu("g (float[n, 3] x, int64[2] shape) => (y) { y = Reshape(x, shape) }")
    shape = framework.tensor(np.int64([3, -1]), kind, None if kind == "host" else framework.stream(int(kind == "gpu1")))
    assert_same(session.run(None, {"x": X, "shape": shape.by_dlpack()}), [X.reshape(3, -1)])


@pytest.mark.parametrize("kind", ["pinned", "gpu0"])
@pytest.mark.parametrize("is_default", [False, True])
def test_an_address_is_read_after_the_work_on_the_callers_stream(framework, kind, is_default):
    stream = 0 if is_default else framework.stream()
    session = on_gpu(user_compute_stream=stream)
    x, b = framework.tensor(X, kind, stream), framework.tensor(B, kind, stream)
    binding = session.io_binding()
    for name, tensor in (("x", x), ("b", b)):
        binding.bind_input(name, "cuda", 0, np.float32, tensor.shape, tensor.address)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [Y])
    handed = x.by_dlpack()
    session.run(None, {"x": handed, "b": B})
    assert handed.consumer_streams == [stream]


@pytest.mark.parametrize("is_default", [False, True])
def test_an_address_waits_for_the_default_stream_or_for_synchronize_inputs(framework, is_default):
    session = on_gpu()
    session.run(None, {"x": X, "b": B})  # so that no allocation waits for the device by chance
    x = framework.tensor(X, "gpu0", 0 if is_default else framework.stream())
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, x.address)
    binding.bind_cpu_input("b", B)
    binding.bind_output("y")
    assert np.isnan(x.read()).all()
    if not is_default:
        binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [Y])


def test_a_bound_output_is_written_after_its_pending_work(framework):
    session, y = on_gpu(), framework.tensor(np.zeros_like(Y), "gpu0", stream := framework.stream())
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("b", B)
    binding.bind_ortvalue_output("y", y.by_dlpack())
    session.run_with_iobinding(binding)
    framework.hip.hipStreamSynchronize(stream)
    assert_same(y.read(), Y)


@pytest.mark.usefixtures("_no_download")
@pytest.mark.parametrize("device_id", [0, 1])
def test_an_output_stays_on_the_device_and_leaves_with_no_copy(framework, device_id):
    session = on_gpu(device_id=1)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("b", B)
    binding.bind_output("y", "cuda", device_id)
    session.run_with_iobinding(binding)
    (y,) = binding.get_outputs()
    assert y.__dlpack_device__() == (10, device_id)
    assert OrtValue.from_dlpack(y).data_ptr() == y.__cuda_array_interface__["data"][0] == y.data_ptr()
    assert find_library(ROCM).locate(y.data_ptr(), Y.nbytes) == (Memory.DEVICE, device_id)
    assert_same(np.frombuffer(ctypes.string_at(y.data_ptr(), Y.nbytes), np.float32).reshape(Y.shape), Y)


def test_shared_memory_is_not_reused_while_its_consumer_may_read_it(framework):
    value, copy = OrtValue.ortvalue_from_numpy(X, "cuda"), framework.tensor(np.zeros_like(X), "gpu0")
    capsule, address, stream = value.__dlpack__(stream=0), value.data_ptr(), framework.stream()
    del value
    assert OrtValue.ortvalue_from_numpy(-X, "cuda").data_ptr() != address
    framework.hip.hipMemcpyDtoDAsync(copy.address, address, X.nbytes, stream)
    del capsule
    assert OrtValue.ortvalue_from_numpy(-X, "cuda").data_ptr() == address
    framework.hip.hipStreamSynchronize(stream)
    assert_same(copy.read(), X)


def test_an_imported_tensor_lives_as_long_as_its_value(framework):
    tensor = framework.tensor(X, "gpu1", framework.stream(1))
    value, alive = OrtValue.from_dlpack(tensor.by_dlpack()), weakref.ref(tensor)
    assert (value.data_ptr(), value.__dlpack_device__()) == (tensor.address, (10, 1))
    del tensor
    gc.collect()
    assert_same(value.numpy(), X)
    assert alive() is not None
    del value
    assert alive() is None


def test_device_id_holds_on_every_thread_and_the_callers_device_is_put_back(framework):
    sessions = [on_gpu(device_id=device_id) for device_id in (0, 1)]

    def work(number):
        current, device_id = divmod(number % 4, 2)
        framework.hip.hipSetDevice(current)
        binding = sessions[device_id].io_binding()
        binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(X, "cuda", 1 - device_id))
        binding.bind_cpu_input("b", B)
        binding.bind_output("y", "cuda", device_id)
        sessions[device_id].run_with_iobinding(binding)
        (y,) = binding.get_outputs()
        assert_same(y.numpy(), Y)
        assert (find_library(ROCM).locate(y.data_ptr(), 1)[1], framework.current_device()) == (device_id, current)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(8)))


def test_what_cannot_be_taken(framework):
    session, tensor = on_gpu(), framework.tensor(X, "gpu0")
    for changes, message in [
        ({"shape": (3, 3), "strides": (4, 12)}, "must be contiguous"),
        ({"shape": (10**9, 3)}, "not in the memory of the host or of a GPU"),
        ({"data": (4096, False)}, "not in the memory of the host or of a GPU"),
        ({"typestr": "<i4"}, "must be float32"),
        ({"typestr": "|O"}, "plain numeric"),
        ({"mask": tensor}, "has a mask"),
        ({"data": None}, "malformed"),
    ]:
        with pytest.raises(InputError, match=message):
            session.run(None, {"x": tensor.by_interface(**changes), "b": B})
    with pytest.raises(InputError, match="read-only"):
        session.io_binding().bind_ortvalue_output("y", tensor.by_interface(data=(tensor.address, True)))
