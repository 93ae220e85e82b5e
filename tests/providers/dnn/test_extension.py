import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

import rocm_ep
from rocm_ep._runtime.registry import open_provider
from tests.support.native import CHECKOUT, build

pytestmark = pytest.mark.host_code


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    """Built away from the checkout, with nothing but the headers of get_include()."""
    folder = tmp_path_factory.mktemp("extension")
    source = shutil.copy(CHECKOUT / "examples/dnn_extension/extension.cpp", folder)
    program = build(folder / "extension", Path(source), f"-I{rocm_ep.get_include()}", "-ldl")

    def run(vendor):
        library = Path(rocm_ep.get_library_path()).with_name(f"librocm_ep_{vendor}.so")
        return subprocess.run([program, library], cwd=folder, capture_output=True, text=True)

    return run


def test_the_example_convolves_through_our_descriptors(extension, dnn_device):
    done = extension("cuda" if dnn_device.name == "cuda" else "rocm")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [
        "through the descriptors: 5421 6532 8754 9865",
        "through convolve: 5421 6532 8754 9865",
        "made a dropout and an LSTM",
    ]


def test_descriptors_are_destroyed_and_have_miopens_values(extension, emulated):
    assert extension("rocm").returncode == 0
    assert emulated.still_alive() == {"Handle": 1, "Tensor": 3, "Convolution": 1}  # what convolve has cached
    assert emulated.of("rnn") == ["hidden=32 layers=2 direction=1 cell=2 bias=1"]


@pytest.mark.parametrize(
    ("library", "message"),
    [("", "MIOpen could not be loaded"), ("libm.so.6", "libm.so.6 has no miopenGetErrorString")],
)
def test_a_missing_library_is_an_error_that_names_the_way_out(extension, emulated, monkeypatch, library, message):
    monkeypatch.setenv("ROCM_EP_DNN_LIBRARY", library)
    done = extension("rocm")
    assert done.returncode == 1
    assert message in done.stderr
    assert "Install" in done.stderr


def test_a_failed_dropout_names_the_headers_that_miopen_needs(table, monkeypatch):
    monkeypatch.setenv("MIOPEN_STAND_IN_FAULT", "dropout")
    with pytest.raises(rocm_ep.Error, match=r"miopenSetDropoutDescriptor failed: .* rocRAND's headers"):
        table("create_dropout", ctypes.c_float(0.5), ctypes.c_uint64(0))


def test_types_map_to_miopens(table):
    assert [table("map_type", onnx_type) for onnx_type in (10, 1, 6, 3, 16, 11)] == [0, 1, 2, 3, 5, 6]


def test_the_handle_is_bound_to_the_providers_stream(table):
    get_stream = ctypes.CFUNCTYPE(ctypes.c_int)(table("find_function", b"miopenGetStream"))
    stream = ctypes.c_void_p()
    get_stream(ctypes.c_void_p(table("get_handle", None)), ctypes.byref(stream))
    assert stream.value == open_provider("ROCMExecutionProvider").own_stream


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("map_type", [8], "no equal of element type 8"),
        ("create_tensor", [[1, 0, 9]], "rank 4 or 5, not 9"),
        ("create_filter", [[1, 0, 4, 65536, 65536, 1, 1]], "axis 1 has size 65536"),
        ("create_convolution", [[1, 2]], "groups of at least 1"),
        ("create_dropout", [ctypes.c_float(1), ctypes.c_uint64(0)], "ratio must be in"),
        ("create_rnn", [[1, 2, 4, 4, 1]], "needs a descriptor from create_dropout"),
    ],
)
def test_a_bad_description_is_refused(table, name, arguments, message):
    with pytest.raises(rocm_ep.Error, match=message):
        table(name, *arguments)


def test_a_float64_convolution_is_refused(table):
    convolution, square, address = [11, 2, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1], [11, 0, 4, 1, 1, 2, 2], ctypes.c_void_p(256)
    with pytest.raises(rocm_ep.Error, match="no convolution in float64"):
        table("convolve", None, convolution, square, address, square, address)
