"""Small models in ONNX's text format, and sessions on them. SCALE is a node that no GPU provider takes."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import rocm_ep
from tests.support.trees import staircase_text

CPU = "CPUExecutionProvider"
SCALE = staircase_text(3)  # for a matrix of three columns

WHOLE = """whole (float[n, 3] x, float[3] b) => (float[n, 3] y) {
    [add] total = Add(x, b)
    [relu] y = Relu(total)
}"""

# `total` passes from the first GPU partition to the second, and `early` is an output of the first.
SPLIT = f"""split (float[n, 3] x, float[3] b) => (float[n, 3] y, float[n, 3] early) {{
    [add] total = Add(x, b)
    [relu] early = Relu(total)
    [scale] scaled = {SCALE}(early)
    [multiply] y = Mul(scaled, total)
}}"""


def parse(graph, opset=21, ir_version=10):
    imports = f'"": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1, "local": 1'
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]>\n{graph}")


def encoded(model):
    return (parse(model) if isinstance(model, str) else model).SerializeToString()


def feeds(rows=2, seed=0):
    """For WHOLE and SPLIT."""
    random = np.random.default_rng(seed)
    return {"x": random.standard_normal((rows, 3), np.float32), "b": random.standard_normal(3, np.float32)}


def no_fallback():
    options = rocm_ep.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return options


def on_cpu(model, options=None):
    return rocm_ep.InferenceSession(encoded(model), options, providers=[CPU])


def on_device(model, device, options=None, **provider_options):
    """A failure to compile is an error here, not a warning."""
    providers = device.providers(**provider_options)
    return rocm_ep.InferenceSession(encoded(model), options, providers=providers, enable_fallback=0)


def reference(model):
    return onnxruntime.InferenceSession(encoded(model), providers=[CPU])


def assert_same(actual, expected):
    """For any value of onnxruntime's."""
    assert type(actual) is type(expected)
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6, strict=True)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert actual == expected


def assert_runs_as_reference(session, model, inputs, names=None):
    assert_same(session.run(names, inputs), reference(model).run(names, inputs))
