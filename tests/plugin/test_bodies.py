"""Where If, Loop or Scan must stay on the CPU, the plugin takes what it can of the bodies."""

import numpy as np
import onnx
import pytest

from tests.support.plugin import assert_runs_on_gpu, session_options
from tests.support.small_models import encoded, feeds, parse

pytestmark = pytest.mark.host_code

# Strings never run on the GPU.
THROUGH_TEXT = "whole = Cast<to = 7>({0}) text = Cast<to = 8>(whole) {1} = Cast<to = 1>(text)"
BRANCHES = f"""If(positive) <
    then_branch = t () => (float[n, 3] a) {{ p = Add(x, w) {THROUGH_TEXT.format("p", "q")} a = Mul(q, p) }},
    else_branch = e () => (float[n, 3] b) <float[3] v = {{4, 5, 6}}> {{ r = Mul(x, w) [last] b = Sub(r, v) }}>"""
HEAD = "g (float[n, 3] x, bool positive, int64 turns) => (y) <float[3] w = {1, 2, 3}>"
MODELS = {
    "if": f"{HEAD} {{ y = {BRANCHES} }}",
    "between partitions": f"{HEAD} {{ m = Abs(x) z = {BRANCHES} y = Add(z, m) }}",
    "loop": f"""{HEAD} {{ y = Loop(turns, , x) <
        body = l (int64 i, bool go, float[n, 3] a) => (bool on, float[n, 3] b) {{
        on = Identity(go) f = Cast<to = 1>(i) p = Sum(a, w, x, f)
        {THROUGH_TEXT.format("p", "q")} b = Sub(p, q) }}> }}""",
    "scan": f"""{HEAD} {{ s, y = Scan(w, x) <num_scan_inputs = 1,
        body = l (float[3] a, float[3] row) => (float[3] b, float[3] c) {{
            b = Add(a, row) {THROUGH_TEXT.format("b", "q")} c = Mul(q, w) }}> }}""",
    "nested": f"""{HEAD} {{ y = Loop(turns, , x) <
        body = l (int64 i, bool go, float[n, 3] c) => (bool on, float[n, 3] d) {{
        on = Identity(go) z = {BRANCHES} d = Add(z, c) }}> }}""",
}
PLAIN = f"""{HEAD} {{ y = If(positive) <then_branch = t () => (float[n, 3] a) {{ a = Add(x, w) }},
    else_branch = e () => (float[n, 3] b) {{ r = Mul(x, w) [last] b = Sub(r, x) }}> }}"""


def assert_both_branches_use_the_gpu(session, model):
    for positive, rows in ((True, 2), (False, 2), (True, 5)):
        given = {"x": feeds(rows)["x"] * 9, "positive": np.array(positive), "turns": np.array(3)}
        assert_runs_on_gpu(session, model, given)


@pytest.mark.parametrize("name", MODELS)
def test_bodies_run_on_the_gpu_around_a_declined_node(plugin, capfd, name):
    assert_both_branches_use_the_gpu(plugin.open(MODELS[name], session_options(cpu_fallback=True)), MODELS[name])
    log = capfd.readouterr().err
    assert (log.count("Part of the model runs on the CPU"), "In a body of" in log, "tensor(string)" in log) == (
        1,
        True,
        True,
    )


def test_an_option_may_keep_one_node_of_a_body_on_the_cpu(plugin, caplog):
    assert_both_branches_use_the_gpu(plugin.open(PLAIN, session_options(cpu_fallback=True), cpu_nodes="last"), PLAIN)
    assert not caplog.messages


def test_a_node_that_can_run_on_the_gpu_keeps_its_bodies(plugin):
    assert_both_branches_use_the_gpu(plugin.open(PLAIN), PLAIN)


def test_a_body_reads_external_weights_of_the_outer_graph(plugin, tmp_path):
    model = parse(
        MODELS["if"]
        .replace("<float[3] w = {1, 2, 3}>", "")
        .replace("n, 3] a", "k, n, 3] a")
        .replace("n, 3] b", "k, n, 3] b")
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(3e3, dtype="f").reshape(-1, 1, 3), "w"))
    whole = onnx.ModelProto.FromString(encoded(model))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True)
    assert_both_branches_use_the_gpu(plugin.open(tmp_path / "m.onnx", session_options(cpu_fallback=True)), whole)
