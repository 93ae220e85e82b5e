import json

import onnx
import pytest

from tests.support.small_models import CPU, SCALE, parse

UNEVEN = f"""uneven (float[n, 512] x, float[512, 512] w, float[1, 3] b) => (float[n, 512] y, float[1, 3] z) {{
    [product] p = MatMul(x, w)
    [relu] y = Relu(p)
    [negate] c = Neg(b)
    [scale] z = {SCALE}(c)
}}"""


@pytest.mark.host_code
def test_the_slow_kernel_leads_and_the_trace_agrees(command, device, tmp_path):
    onnx.save(parse(UNEVEN), "m.onnx")
    rows = 128 if device.emulate else 8192
    arguments = ("m.onnx", "--shape", f"x={rows}x512", "--provider", device.provider, "--runs", 3)
    report = command("profile", *arguments, "--trace", "trace.json", "--json").report()
    by_nodes = {tuple(row["nodes"]): row for row in report["rows"]}
    assert by_nodes.keys() == {("product", "relu"), ("negate",), ("scale",)}
    product = by_nodes["product", "relu"]
    assert (product["operators"], by_nodes["scale",]["kernel"], report["runs"]) == ("MatMul+Relu", CPU, 3)
    assert 3 * by_nodes["negate",]["microseconds"] < product["microseconds"] < report["run_microseconds"]

    times = [e["dur"] for e in json.loads((tmp_path / "trace.json").read_text()) if e["name"] == product["kernel"]]
    assert sorted(times[1:])[1] == product["microseconds"]  # the first run only warms up

    text = command("profile", *arguments, "--top", 2).out
    assert "product, relu" in text
    assert "and 1 more" in text
    assert ("nothing about a GPU's speed" in text) == bool(device.emulate)
    assert {path.name for path in tmp_path.iterdir()} == {"m.onnx", "trace.json"}
