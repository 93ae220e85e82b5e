import ml_dtypes
import numpy as np
import onnxruntime
import pytest

from rocm_ep import OrtValue
from rocm_ep._base.errors import InputError, ProviderError
from tests.support.small_models import SCALE, SPLIT, WHOLE, assert_same, feeds, on_cpu, on_device, reference

X, B = feeds().values()


def test_a_host_value_is_described_as_in_onnxruntime():
    ours, theirs = OrtValue.ortvalue_from_numpy(X), onnxruntime.OrtValue.ortvalue_from_numpy(X)
    for method in (
        *("data_ptr", "device_name", "shape", "data_type", "element_type", "tensor_size_in_bytes"),
        *("has_value", "is_tensor", "is_sparse_tensor", "is_tensor_sequence", "numpy"),
    ):
        assert_same(getattr(ours, method)(), getattr(theirs, method)())


def test_bits_can_be_read_as_another_type():
    value = OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3F80]), 16)
    assert (value.numpy().dtype, value.numpy().tolist()) == (ml_dtypes.bfloat16, [1])


def test_a_device_value(device):
    value = OrtValue.ortvalue_from_numpy(X, "cuda", 0)
    address = value.data_ptr()
    assert (value.device_name(), value.shape(), value.data_type()) == ("cuda", [2, 3], "tensor(float)")
    assert_same(np.asarray(value), X)
    value.update_inplace(-X)
    assert value.data_ptr() == address
    for session in (on_device(WHOLE, device), on_cpu(WHOLE)):
        (result,) = session.run_with_ort_values(None, {"x": value, "b": OrtValue.ortvalue_from_numpy(B)})
        assert_same(result.numpy(), np.maximum(B - X, 0))
    with pytest.raises(InputError, match="cannot hold"):
        value.update_inplace(B)
    with pytest.raises(ProviderError, match="no GPU 99"):
        OrtValue.ortvalue_from_numpy(X, "cuda", 99)


@pytest.mark.parametrize(
    "text",
    [WHOLE, SPLIT, f"g (float[n, 3] x, float[3] b) => (y, b) {{ y = {SCALE}(x) }}"],
    ids=["whole", "split", "cpu"],
)
@pytest.mark.parametrize("memory", ["cpu", "cuda"])
def test_every_way_to_bind(device, text, memory):
    session, expected = on_device(text, device), reference(text).run(None, feeds())
    names = [output.name for output in session.get_outputs()]
    binding, x = session.io_binding(), OrtValue.ortvalue_from_numpy(X, memory)
    binding.bind_input("x", memory, 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_cpu_input("b", B)
    for name in names:
        binding.bind_output(name, memory)
    session.run_with_iobinding(binding)
    assert {output.device_name() for output in binding.get_outputs()} == {memory}
    assert_same(binding.copy_outputs_to_cpu(), expected)

    for by_address in (False, True):
        buffers = [OrtValue.ortvalue_from_numpy(np.full_like(array, np.nan), memory) for array in expected]
        binding.clear_binding_outputs()
        for name, buffer in zip(names, buffers, strict=True):
            if by_address:
                binding.bind_output(name, memory, 0, np.float32, buffer.shape(), buffer.data_ptr())
            else:
                binding.bind_ortvalue_output(name, buffer)
        session.run_with_iobinding(binding)
        assert_same([buffer.numpy() for buffer in buffers], expected)


def test_an_output_may_overwrite_an_input_that_a_later_partition_reads(device):
    text = SPLIT.replace("Mul(scaled, total)", "Mul(scaled, x)")
    session, state = on_device(text, device), OrtValue.ortvalue_from_numpy(X, "cuda")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_cpu_input("b", B)
    binding.bind_output("y")
    binding.bind_ortvalue_output("early", state)
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), reference(text).run(None, feeds()))


def test_bad_bindings(device):
    session = on_device(WHOLE, device)
    binding = session.io_binding()
    for call, message in [
        (lambda: binding.bind_cpu_input("z", X), "no input 'z'"),
        (lambda: binding.bind_cpu_input("x", B), "wrong rank"),
        (lambda: binding.bind_output("z"), "no output 'z'"),
        (lambda: binding.bind_output("y", "npu"), "not a device type"),
        (lambda: binding.bind_output("y", buffer_ptr=X.ctypes.data), "element_type and shape"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [2, 3], 0), "not the address"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [-2, 3], X.ctypes.data), "not a shape"),
        (lambda: binding.bind_input("x", "cpu", 0, object, [2, 3], X.ctypes.data), "not a numeric"),
        (lambda: session.run_with_iobinding(binding), "No output is bound"),
        (lambda: on_cpu(WHOLE).run_with_iobinding(binding), "not this session's"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    binding.bind_output("y")
    with pytest.raises(InputError, match="no value yet"):
        binding.get_outputs()
    binding.bind_cpu_input("x", X)
    with pytest.raises(InputError, match="missing"):
        session.run_with_iobinding(binding)
    binding.bind_cpu_input("b", B)
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_shape_and_type([1, 3], np.float32, "cuda"))
    with pytest.raises(InputError, match=r"float32\[1, 3\]"):
        session.run_with_iobinding(binding)


@pytest.mark.host_code
def test_each_run_of_a_binding_sees_what_has_changed_since_the_last(device):
    session = on_device(WHOLE, device)
    binding, host, bias = session.io_binding(), np.zeros((2, 6), np.float32)[:, ::2], B.copy()
    values = [OrtValue.ortvalue_from_numpy(x, "cuda", 0) for x in (X, -X, X, X, np.tile(X, (2, 1)))]

    def check(x):
        for _ in range(2):
            session.run_with_iobinding(binding)
            assert_same(binding.copy_outputs_to_cpu()[0], np.maximum(x + bias, 0))

    binding.bind_cpu_input("b", bias)
    binding.bind_ortvalue_input("x", values[0])
    binding.bind_ortvalue_output("y", values[2])
    check(X)
    bias += 1
    binding.bind_ortvalue_input("x", values[1])
    check(-X)
    binding.bind_ortvalue_output("y", values[3])
    check(-X)
    binding.bind_cpu_input("x", host)
    check(host)
    host += 5
    check(host)
    binding.bind_ortvalue_input("x", values[4])
    for _ in range(2):
        with pytest.raises(InputError, match="the array bound to it is float32"):
            session.run_with_iobinding(binding)
    binding.bind_output("y", "cuda")
    check(np.tile(X, (2, 1)))
    session.set_providers(["CPUExecutionProvider"])
    check(np.tile(X, (2, 1)))


@pytest.mark.host_code
def test_outputs_that_share_an_allocation_stay_apart_and_outlive_each_other(device):
    names = [f"y{i}" for i in range(5)]
    sums = " ".join(f"{name} = Add({before}, x)" for before, name in zip(["x", *names], names, strict=False))
    session = on_device(f"g (float[n, 3] x) => ({', '.join(names)}) {{ {sums} }}", device)
    binding, kept = session.io_binding(), []
    for name in names:
        binding.bind_output(name, "cuda")
    for step in range(5):
        binding.bind_cpu_input("x", np.full((2, 3), step + 1, np.float32))
        session.run_with_iobinding(binding)
        kept.append(binding.get_outputs()[step])
    assert [value.numpy().tolist() for value in kept] == [[[(i + 1) * (i + 2)] * 3] * 2 for i in range(5)]
