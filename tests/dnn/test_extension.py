import shutil
import subprocess
from pathlib import Path

import pytest

import rocm_ep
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
    assert (done.returncode, done.stdout) == (0, "convolution: 5421 6532 8754 9865\nmade a dropout and an LSTM\n"), done


def test_every_descriptor_is_destroyed_and_has_miopens_values(extension, emulated):
    assert extension("rocm").returncode == 0
    assert emulated.still_alive() == {"Handle": 1}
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
