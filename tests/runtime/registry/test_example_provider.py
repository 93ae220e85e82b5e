"""A third party's provider: providers/example, built against the public header alone."""

import os
import subprocess
import sys

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rocm_ep
from rocm_ep._runtime.registry import open_provider

EXAMPLE, CPU = "ExampleExecutionProvider", "CPUExecutionProvider"
X = np.linspace(-3, 3, 12, dtype=np.float32).reshape(3, 4)


def model_of(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 19]> model {text}').SerializeToString()


def reference(model, feeds):
    return onnxruntime.InferenceSession(model, providers=[CPU]).run(None, feeds)


@pytest.fixture(autouse=True)
def _register(_forget_registrations, example_library):
    rocm_ep.register_provider_library(EXAMPLE, example_library)


def test_it_takes_its_nodes_in_a_session_with_the_gpu_and_the_cpu(device):
    model = model_of("""(float[n, 4] x) => (float[n, 4] y, string[n, 4] text) {
        sum = Add(x, x)
        leaky = LeakyRelu<alpha = 0.5>(sum)
        leakier = LeakyRelu(leaky)
        y = Mul(leakier, x)
        whole = Cast<to = 7>(sum)
        text = Cast<to = 8>(whole)
    }""")
    session = rocm_ep.InferenceSession(model, providers=[EXAMPLE, *device.providers(), CPU])
    gpu = device.provider
    assert [item.provider for item in session.get_placement()] == [gpu, EXAMPLE, EXAMPLE, gpu, gpu, CPU]
    for x in (X, X[:1]):
        (y, text), (expected_y, expected_text) = session.run(None, {"x": x}), reference(model, {"x": x})
        assert_allclose(y, expected_y, rtol=1e-6)
        assert_array_equal(text, expected_text)


def test_the_order_of_the_providers_decides(device):
    model = model_of("(float[n, 4] x) => (float[n, 4] y) { y = LeakyRelu(x) }")
    for providers, first in (
        ([EXAMPLE, *device.providers()], EXAMPLE),
        ([*device.providers(), EXAMPLE], device.provider),
    ):
        assert rocm_ep.InferenceSession(model, providers=providers).get_placement()[0].provider == first


def test_it_runs_a_branching_partition_and_gives_reasons_for_the_rest():
    model = model_of("""(float[n, 4] a, float[m] b, float16[m] c)
        => (float[n, 4] p, float[n, 4] q, float[m] r, float[m] s) {
        p = LeakyRelu<alpha = -2.0>(a)
        q = LeakyRelu<alpha = 0.25>(p)
        r = LeakyRelu(b)
        narrow = LeakyRelu(c)
        s = Cast<to = 1>(narrow)
    }""")
    session = rocm_ep.InferenceSession(model, providers=[EXAMPLE, CPU])
    placement = session.get_placement()
    assert [item.provider for item in placement] == [EXAMPLE] * 3 + [CPU] * 2
    assert "its input is not float32" in placement[3].reason
    assert "it is not LeakyRelu" in placement[4].reason
    for b in (X[0], X[0, :0]):
        p, q, r, _ = session.run(None, {"a": X, "b": b, "c": b.astype(np.float16)})
        assert_array_equal([p, q], [np.where(X < 0, -2 * X, X)] * 2)
        assert_array_equal(r, b * np.float32(0.01))


@pytest.mark.parametrize("words", [[], [1], [1, 1, 1], [1, 0, 1, 1, 0], [1, 2**32 - 1, 2, 0, 0]])
def test_it_refuses_a_damaged_blob(words):
    with pytest.raises(rocm_ep.Error, match="blob is damaged"):
        open_provider(EXAMPLE).load(np.array(words, np.uint32).tobytes(), 1)


def test_it_has_no_device_memory():
    with pytest.raises(rocm_ep.Error, match="has no device memory"):
        open_provider(EXAMPLE).empty([1], np.float32)


def test_an_installed_package_offers_it_through_an_entry_point(example_library, tmp_path):
    (tmp_path / "plugin.py").write_text(f"PATH = {str(example_library)!r}\ndef find(): return PATH\n")
    (metadata := tmp_path / "plugin-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[rocm_ep.providers]\nByValue = plugin:PATH\nByFunction = plugin:find\nBroken = plugin:absent\n"
    )
    (tmp_path / "model.onnx").write_bytes(model_of("(float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.5>(x) }"))
    script = """if True:
        import numpy, rocm_ep
        print([name for name in rocm_ep.get_available_providers() if name.startswith("B")])
        session = rocm_ep.InferenceSession("model.onnx", providers=["Broken", "ByFunction"])
        print(session.get_placement()[0].provider, session.run(None, {"x": numpy.float32([-2, 2])})[0].tolist())
    """
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["['ByValue', 'ByFunction']", "ByFunction [-1.0, 2.0]"], done.stderr
    assert "The entry point of Broken, plugin:absent, gave no library path" in done.stderr
