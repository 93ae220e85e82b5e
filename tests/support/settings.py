"""Models and adapters for the tests of SessionOptions and RunOptions, in either host."""

import numpy as np
import onnx
import onnxruntime

from tests.support.operators import noise
from tests.support.small_models import parse

LOOP = """g (float[3] x, int64 turns) => (float[3] y) { y = Loop(turns, , x) <
    body = turn (int64 i, bool go, float[3] a) => (bool more, float[3] b) { more = Identity(go) b = Neg(a) }> }"""
SHIFT = "g (float[n, 3] x) => (float[n, 3] y) <float[3] w = {1, 2, 3}> { y = Add(x, w) }"


def turns(count):
    return {"x": np.ones(3, np.float32), "turns": np.array(count)}


def adaptable(last="y = Identity(z)"):
    """As Olive writes it: the adapter's weights are inputs, whose defaults are empty."""
    model = parse(f"""g (float[n, 4] x, float[4, r] a, float[r, 4] b) => (float[n, 4] y) {{
        m = MatMul(x, w) p = MatMul(x, a) q = MatMul(p, b) z = Add(m, q) {last} }}""")
    for name, shape in {"w": (4, 4), "a": (4, 0), "b": (0, 4)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape), name))
    return model


def load_adapter(path, **weights):
    file, adapter = onnxruntime.AdapterFormat(), onnxruntime.LoraAdapter()
    file.set_parameters({name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in weights.items()})
    file.export_adapter(str(path))
    adapter.Load(str(path))
    return adapter
