"""Runs a model with an operator of our own. With no GPU: ROCM_EP_EMULATE=gfx942 python row_scale.py"""

from pathlib import Path

import numpy as np
import onnx.parser

import rocm_ep

MODEL = """
<ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
example (float[batch, width] x) => (float[batch, width] y, float[batch] peaks) {
    scaled, peaks = com.example.RowScale<limit = 127.0>(x)
    y = Round(scaled)
}
"""


def register() -> None:
    rocm_ep.register_operator(
        "com.example",
        "RowScale",
        source=Path(__file__).with_suffix(".cu"),
        kernel="row_scale",
        inputs=["T[*rows, width]"],
        outputs=["T[*rows, width]", "float32[*rows]"],
        attributes={"limit": 1.0},
        arguments=["width", "limit"],
        blocks="rows",
        threads=128,
    )


if __name__ == "__main__":
    register()
    session = rocm_ep.InferenceSession(onnx.parser.parse_model(MODEL).SerializeToString())
    y, peaks = session.run(None, {"x": np.array([[1, -4, 3], [0.5, 0.1, 0]], np.float32)})
    print(session.get_placement()[0].provider, y.tolist(), peaks.tolist())
