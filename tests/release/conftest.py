"""What earlier releases wrote or promised must keep working. These tests use the public interface alone."""

import lzma

import onnxruntime
import pytest

import rocm_ep
from tests.release.released import RELEASE, ROCM


@pytest.fixture(autouse=True)
def _emulated(monkeypatch):
    """The files are for this device, whatever GPUs the machine has."""
    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx942")


@pytest.fixture
def compiled(tmp_path):
    """A folder with a copy of the compiled models."""
    for packed in (RELEASE / "compiled").glob("*.xz"):
        (tmp_path / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    return tmp_path


@pytest.fixture
def plugin_session():
    """Opens a model in stock onnxruntime, on the plugin."""
    onnxruntime.register_execution_provider_library("release", rocm_ep.get_library_path())

    def open_session(path, options):
        return onnxruntime.InferenceSession(path, options, [ROCM], enable_fallback=0)

    yield open_session
    onnxruntime.unregister_execution_provider_library("release")
