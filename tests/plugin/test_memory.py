"""Device memory, IOBinding and streams, through stock onnxruntime."""

import ctypes

import numpy as np
import onnxruntime
import pytest
from onnxruntime import OrtValue

from rocm_ep._runtime.registry import Memory, find_library
from tests.conftest import DEVICES, ROCM
from tests.support.foreign_tensors import KINDS
from tests.support.plugin import registered, session_options
from tests.support.small_models import SCALE, SPLIT, WHOLE, assert_same, encoded, feeds, on_device, reference

pytestmark = pytest.mark.host_code

X, B = feeds(50).values()
(Y,) = reference(WHOLE).run(None, feeds(50))


@pytest.fixture
def emulated_plugin(framework):
    with registered(DEVICES["gfx942"]) as plugin:
        yield plugin


def free_bytes(framework):
    return framework.hip.create("hipMemGetInfo", ctypes.byref(ctypes.c_size_t()))


def bind(session, x, y=None, label=("cuda", 0)):
    binding = session.io_binding()
    binding.bind_input("x", *label, np.float32, X.shape, x.address)
    binding.bind_cpu_input("b", B)
    binding.bind_output("y", *((*label, np.float32, Y.shape, y.address) if y else ()))
    return binding


@pytest.mark.parametrize("name", ["cuda", "gpu"])
def test_the_name_cuda_means_our_memory(plugin, device, name):
    value = OrtValue.ortvalue_from_numpy(X, name, 0)
    assert find_library(device.provider).locate(value.data_ptr(), X.nbytes) == (Memory.DEVICE, 0)
    assert value.device_name() == "cuda"
    value.update_inplace(-X)
    assert_same(value.numpy(), -X)


@pytest.mark.parametrize(
    "text",
    [WHOLE, SPLIT, f"g (float[n, 3] x, float[3] b) => (y) {{ a = Add(x, b) y = {SCALE}(a) }}"],
    ids=["whole", "split", "cpu last"],
)
def test_outputs_stay_on_the_device(plugin, device, text):
    session = plugin.open(text, session_options(cpu_fallback=text is not WHOLE))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(X, "cuda"))
    binding.bind_cpu_input("b", B)
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    for _ in range(2):
        session.run_with_iobinding(binding)
        assert_same(binding.copy_outputs_to_cpu(), reference(text).run(None, feeds(50)))
    for output in binding.get_outputs():
        assert find_library(device.provider).locate(output.data_ptr(), Y.nbytes) == (Memory.DEVICE, 0)


def test_an_output_outlives_its_session_and_our_own_session_takes_it(plugin, device):
    session = plugin.open(WHOLE)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("b", B)
    binding.bind_output("y", "cuda")
    session.run_with_iobinding(binding)
    (y,) = binding.get_outputs()
    del session, binding
    assert_same(on_device(WHOLE, device).run(None, {"x": y, "b": B}), reference(WHOLE).run(None, {"x": Y, "b": B}))


@pytest.mark.parametrize("label", [("cpu", 0), ("cuda", 0), ("cuda", 1)], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_an_address_is_found_whatever_it_is_labelled(emulated_plugin, framework, kind, label):
    session = emulated_plugin.open(WHOLE, device_id=1)
    x, y = framework.tensor(X, kind), framework.tensor(np.zeros_like(Y), kind)
    session.run_with_iobinding(bind(session, x, y, label))
    assert_same(y.read(), Y)
    assert framework.current_device() == 0


def test_each_gpu_is_a_device_of_its_own(emulated_plugin):
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == ROCM]
    assert [device.device.device_id for device in devices] == [0, 1]
    options = session_options()
    options.add_provider_for_devices(devices[1:], {})
    session = onnxruntime.InferenceSession(encoded(WHOLE), options)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(X, "cuda", 0))
    binding.bind_cpu_input("b", B)
    binding.bind_output("y", "cuda", 1)
    session.run_with_iobinding(binding)
    assert find_library(ROCM).locate(binding.get_outputs()[0].data_ptr(), Y.nbytes) == (Memory.DEVICE, 1)
    assert_same(binding.copy_outputs_to_cpu(), [Y])


@pytest.mark.parametrize("how", ["user stream", "default stream", "synchronize_inputs"])
def test_a_run_comes_after_the_callers_work(emulated_plugin, framework, how):
    stream = 0 if how == "default stream" else framework.stream()
    session = emulated_plugin.open(WHOLE, **({} if how == "synchronize_inputs" else {"user_compute_stream": stream}))
    session.run(None, feeds(50))  # so that no allocation waits for the device by chance
    x = framework.tensor(X, "gpu0", stream)
    binding = bind(session, x)
    if how == "synchronize_inputs":
        assert np.isnan(x.read()).all()
        binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [Y])


def test_a_copy_comes_after_the_work_on_onnxruntimes_stream(emulated_plugin, framework):
    stream = next(device for device in onnxruntime.get_ep_devices() if device.ep_name == ROCM).create_sync_stream()
    source, result = OrtValue.ortvalue_from_numpy(X, "cuda"), OrtValue.ortvalue_from_numpy(np.zeros_like(X))
    framework.hip.hipMemcpyHtoDAsync(source.data_ptr(), Y.ctypes.data, Y.nbytes, stream.get_handle())
    onnxruntime.copy_tensors([source], [result], stream)
    assert_same(result.numpy(), Y)


def test_shrinking_the_arena_gives_the_memory_back(emulated_plugin, framework):
    session, shrink, given = emulated_plugin.open(WHOLE), onnxruntime.RunOptions(), feeds(100_000)
    shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "gpu:0")
    session.run(None, given)
    before = free_bytes(framework)
    assert_same(session.run(None, feeds(50), shrink), [Y])
    assert free_bytes(framework) >= before + 2 * given["x"].nbytes
    assert_same(session.run(None, feeds(50)), [Y])


def test_a_small_run_from_the_host_makes_no_device_tensor(emulated_plugin, framework):
    """Each would cost a copy and a wait that our own session does not have."""
    given, shrink = feeds(1000), onnxruntime.RunOptions()
    shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "gpu:0")
    session, own = emulated_plugin.open(WHOLE), on_device(WHOLE, DEVICES["gfx942"])
    session.run(None, given, shrink)
    before = free_bytes(framework)
    outputs = session.run(None, given)
    taken = before - free_bytes(framework)
    assert_same(outputs, own.run(None, given))
    assert taken == own.get_stats()["arena_bytes"]


def test_a_bad_address_and_a_full_device_are_errors(emulated_plugin, framework):
    session, x = emulated_plugin.open(WHOLE), framework.tensor(X, "gpu0")
    x.address = 4096
    with pytest.raises(RuntimeError, match="not in the memory of the host or of a GPU"):
        session.run_with_iobinding(bind(session, x))
    with pytest.raises(RuntimeError, match="out of memory"):
        OrtValue.ortvalue_from_shape_and_type([2**42], np.float32, "cuda")
