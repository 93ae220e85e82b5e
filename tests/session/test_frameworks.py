"""PyTorch's and CuPy's tensors on a real GPU: in and out with no copy, and ordered on the caller's stream."""

import numpy as np
import pytest

from tests.support.plugin import registered
from tests.support.small_models import WHOLE, assert_same, feeds, no_fallback, on_device, reference

pytestmark = [pytest.mark.full, pytest.mark.host_code]

X, B = feeds(100_000).values()
(Y,) = reference(WHOLE).run(None, {"x": X, "b": B})
BUSY_CYCLES = 400_000_000  # about a fifth of a second


class Torch:
    def __init__(self):
        self.module = pytest.importorskip("torch")
        self.stream = self.module.cuda.Stream()
        self.handle, self.from_dlpack = self.stream.cuda_stream, self.module.from_dlpack

    def on_stream(self):
        return self.module.cuda.stream(self.stream)

    def late(self, array):
        """Its elements arrive after the current stream has been busy for a while."""
        source = self.module.from_numpy(array).cuda()
        tensor = self.module.full_like(source, float("nan"))
        self.module.cuda.synchronize()
        self.module.cuda._sleep(BUSY_CYCLES)
        return tensor.copy_(source)

    def address(self, tensor):
        return tensor.data_ptr()

    def to_host(self, tensor):
        return tensor.cpu().numpy()


class Cupy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.stream = self.module.cuda.Stream(non_blocking=True)
        self.handle, self.from_dlpack, self.to_host = self.stream.ptr, self.module.from_dlpack, self.module.asnumpy
        body = "{ for (long long start = clock64(); clock64() - start < cycles;) {} }"
        self._spin = self.module.RawKernel(f'extern "C" __global__ void spin(long long cycles) {body}', "spin")

    def on_stream(self):
        return self.stream

    def late(self, array):
        self._source = self.module.asarray(array)
        tensor = self.module.full_like(self._source, np.nan)
        self.module.cuda.runtime.deviceSynchronize()
        self._spin((1,), (1,), (np.int64(BUSY_CYCLES),))
        tensor.data.copy_from_device_async(self._source.data, tensor.nbytes, self.module.cuda.get_current_stream())
        return tensor

    def address(self, tensor):
        return tensor.data.ptr


@pytest.fixture(params=[Torch, Cupy])
def library(request, device):
    if device.emulate:
        pytest.skip("needs a real GPU")
    return request.param()


def warmed(session):
    """So that no allocation waits for the device by chance."""
    session.run(None, {"x": X, "b": B})
    return session


@pytest.mark.parametrize("names_stream", [False, True])
def test_tensors_go_in_and_out_through_dlpack(device, library, names_stream):
    options = {"user_compute_stream": library.handle} if names_stream else {}
    session = on_device(WHOLE, device, no_fallback(), **options)
    binding = session.io_binding()
    binding.bind_cpu_input("b", B)
    binding.bind_output("y", "cuda")
    with library.on_stream():
        for _ in range(3):
            binding.bind_ortvalue_input("x", library.late(X))
            session.run_with_iobinding(binding)
            (value,) = binding.get_outputs()
            y = library.from_dlpack(value)
            assert library.address(y) == value.data_ptr()
            assert_same(library.to_host(y), Y)
    assert session.get_stats()["arena_bytes"] < X.nbytes  # so neither x nor y has a copy there


def test_a_tensor_on_the_default_stream_is_a_feed(device, library):
    session = warmed(on_device(WHOLE, device, no_fallback()))
    assert_same(session.run(None, {"x": library.late(X), "b": B}), [Y])


def test_the_array_interface_works_in_both_directions(device, library):
    session = warmed(on_device(WHOLE, device, no_fallback(), user_compute_stream=library.handle))
    binding = session.io_binding()
    binding.bind_cpu_input("b", B)
    binding.bind_output("y", "cuda")
    with library.on_stream():
        x = library.late(X)
        binding.bind_ortvalue_input("x", type("Array", (), {"__cuda_array_interface__": x.__cuda_array_interface__})())
        session.run_with_iobinding(binding)
        (value,) = binding.get_outputs()
        y = library.module.asarray(type("Array", (), {"__cuda_array_interface__": value.__cuda_array_interface__})())
        assert library.address(y) == value.data_ptr()
        assert_same(library.to_host(y), Y)


@pytest.mark.parametrize("through", ["session", "plugin"])
def test_addresses_are_bound_on_the_callers_stream(device, library, through):
    def check(session):
        binding = warmed(session).io_binding()
        binding.bind_cpu_input("b", B)
        with library.on_stream():
            y, x = library.late(np.zeros_like(Y)), library.late(X)
            binding.bind_input("x", "cuda", 0, np.float32, X.shape, library.address(x))
            binding.bind_output("y", "cuda", 0, np.float32, Y.shape, library.address(y))
            session.run_with_iobinding(binding)
            assert_same(library.to_host(y), Y)

    if through == "session":
        check(on_device(WHOLE, device, no_fallback(), user_compute_stream=library.handle))
    else:
        with registered(device) as plugin:
            check(plugin.open(WHOLE, user_compute_stream=library.handle))
