import subprocess
import sys

import numpy as np
import onnx.parser
import pytest

import rocm_ep
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.pipeline import draft_plan
from rocm_ep._graph.load import load_model
from tests.support.compilers import require_target
from tests.support.native import CHECKOUT
from tests.support.operators import Builder, assert_close, gpu_session, noise
from tests.support.plugin import registered, session_options

REPEAT = """\
#include <cstdint>
#define STEP 1
extern "C" __global__ void __launch_bounds__(64) repeat(const int64_t* x, int64_t* y, int count, int times) {
  extern __shared__ int64_t staged[];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) staged[63 - threadIdx.x] = x[i / times] + make_int2(STEP, 0).x;
  __syncthreads();
  if (i < count) y[i] = staged[63 - threadIdx.x];
}
"""


def register_repeat(name="Repeat", **changes):
    definition = {
        "source": REPEAT,
        "kernel": "repeat",
        "inputs": ["int64[n]"],
        "outputs": ["int64[n * times]"],
        "attributes": {"times": int},
        "arguments": ["n * times", "times"],
        "blocks": "ceil_div(n * times, 64)",
        "threads": 64,
        "shared_bytes": 512,
    }
    rocm_ep.register_operator("com.example", name, **definition | changes)


def repeat_model(x=None, **attributes):
    model = Builder()
    x = model.input(np.arange(5) if x is None else x, free=True)
    return model.proto(model.node("Repeat", x, domain="com.example", **attributes or {"times": 3}))


def row_scale(x, limit):
    peaks = abs(x.astype(np.float32)).max(-1, keepdims=True)
    return (x * (limit / peaks)).astype(x.dtype), peaks[..., 0]


def between_products():
    """The operator reads a transposed product, and feeds another. Gives the model and its reference."""
    model, first, second = Builder(), noise(16, 24), noise(200, 8)
    product = model.Transpose(model.MatMul(model.input(noise(2, 200, 16), free=[0]), first), perm=[0, 2, 1])
    scaled, peaks = model.node("RowScale", product, outputs=2, domain="com.example", limit=3.0)
    halves, _ = model.node("RowScale", model.Cast(scaled, to=onnx.TensorProto.FLOAT16), outputs=2, domain="com.example")

    def expect(x):
        scaled, peaks = row_scale((x @ first).transpose(0, 2, 1), 3)
        return scaled @ second, -peaks, row_scale(scaled.astype(np.float16), 1)[0]

    return model.proto(model.MatMul(scaled, second), model.Neg(peaks), halves), expect


def assert_runs(session, expect, precision=None):
    for batch in (2, 1, 0):
        x = noise(batch, 200, 16)
        for actual, expected in zip(session.run(None, {"x0": x}), expect(x), strict=True):
            assert_close(actual, expected, precision=precision)


def test_runs_inside_the_plan_at_any_size(device, caplog):
    proto, expect = between_products()
    assert_runs(gpu_session(proto, device), expect)
    assert "warning:" not in caplog.text


@pytest.mark.host_code
def test_keeps_its_own_types_under_fp16_enable(device):
    proto, expect = between_products()
    assert_runs(gpu_session(proto, device, fp16_enable=1), expect, "float16")


@pytest.mark.host_code
def test_runs_through_the_plugin(device):
    proto, expect = between_products()
    register_repeat()
    with registered(device) as plugin:
        options = session_options()
        options.register_custom_ops_library(rocm_ep.get_library_path())
        assert_runs(plugin.open(proto.SerializeToString(), options), expect)
        # With no declared rank, another process compiles it during the run.
        shapeless = repeat_model()
        shapeless.graph.input[0].type.tensor_type.ClearField("shape")
        (y,) = plugin.open(shapeless.SerializeToString(), options).run(None, {"x0": np.arange(30)})
        assert_close(y, np.arange(30).repeat(3) + 1)


@pytest.mark.host_code
def test_is_cached_until_its_source_changes(device, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(repeat_model(), path)
    compiled = []
    for step in (1, 1, 7):
        register_repeat(source=REPEAT.replace("STEP 1", f"STEP {step} // {tmp_path}"))
        session = rocm_ep.InferenceSession(path, providers=device.providers())
        assert_close(session.run(None, {"x0": np.arange(50)})[0], np.arange(50).repeat(3) + step)
        compiled.append(session.get_stats()["kernels_compiled"])
    assert compiled[1:] == [0, 1]


@pytest.mark.host_code
def test_runs_in_a_loop(device):
    register_repeat()
    proto = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
        main (int64 turns, int64[n] x) => (int64[m] y) {
            y = Loop(turns, "", x) <body = turn (int64 i, bool go, int64[k] before) => (bool on, int64[l] after) {
                on = Identity(go)
                after = com.example.Repeat<times = 2>(before)
            }>
        }""")
    (y,) = gpu_session(proto, device).run(None, {"turns": np.array(3), "x": np.arange(20)})
    assert_close(y, np.arange(20).repeat(8) + 3)


@pytest.mark.host_code
def test_a_shape_that_breaks_the_rule_is_refused(device):
    register_repeat(inputs=["int64[n, 2 * times]"], arguments=["n * times", "times"])
    session = gpu_session(repeat_model(np.zeros((1, 6), np.int64)), device)
    with pytest.raises(rocm_ep.Error, match=r"axis 1 of input 0, int64\[n, 2 \* times\], has size 5 instead of 6"):
        session.run(None, {"x0": np.zeros((1, 5), np.int64)})


@pytest.mark.host_code
@pytest.mark.parametrize(
    ("proto", "reason"),
    [
        (repeat_model(noise(3)), r"does not fit the registered int64\[n\]"),
        (repeat_model(times=2.0), "attribute times must be given as int"),
        (repeat_model(times=2, other=1), "attribute other was not registered"),
    ],
    ids=["type", "attribute type", "attribute"],
)
def test_a_node_that_does_not_fit_says_why(device, proto, reason):
    register_repeat()
    with pytest.raises(rocm_ep.Error, match=reason):
        rocm_ep.InferenceSession(proto.SerializeToString(), providers=device.providers())


def build_for(target, proto):
    graph = load_model(proto).typed
    return draft_plan(graph, require_target(target), CompileOptions(), complete=False).build()[0]


@pytest.mark.parametrize("target", ["emulated-gfx942", pytest.param("gfx1100", marks=pytest.mark.ci), "sm_90"])
@pytest.mark.parametrize(
    ("right", "wrong", "line"),
    [("__syncthreads();", "undefined();", 7), ("<cstdint>", "<vector>", 1)],
)
def test_an_error_names_the_users_line(target, right, wrong, line, tmp_path):
    path = tmp_path / "my kernel.cu"
    path.write_text(REPEAT.replace(right, wrong))
    register_repeat(source=path)
    with pytest.raises(rocm_ep.Error, match=rf"my kernel\.cu[:(]{line}\b"):
        build_for(target, repeat_model())


def test_what_amd_lacks_or_does_differently_is_reported(caplog):
    register_repeat(source=REPEAT.replace("__syncthreads();", "__nanosleep(1);"))
    with pytest.raises(rocm_ep.Error, match=r"com\.example\.Repeat\.cu:7: error: __nanosleep"):
        build_for("emulated-gfx942", repeat_model())
    register_repeat(source=REPEAT.replace("63 - threadIdx.x", "threadIdx.x % 32"))
    build_for("emulated-gfx942", repeat_model())
    assert "Repeat.cu:6: warning: this counts 32 lanes" in caplog.text


@pytest.mark.ci
@pytest.mark.parametrize("target", ["gfx942", "gfx1201", "sm_90"])
def test_real_compilers_build_it_and_it_never_starts_early(target):
    model = Builder()
    register_repeat()
    scaled, _ = model.node("RowScale", model.input(noise(2, 9, dtype=np.float16)), outputs=2, domain="com.example")
    repeated = model.node("Repeat", model.input(np.arange(5)), domain="com.example", times=2)
    kernels = build_for(target, model.proto(scaled, repeated)).kernels
    assert [kernel.starts_early for kernel in kernels if kernel.symbol.startswith("custom_")] == [False, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": "repeat.cu"}, "pass a pathlib.Path"),
        ({"source": CHECKOUT / "missing.cu"}, "cannot be read"),
        ({"kernel": "other"}, "no kernel called 'other'"),
        ({"inputs": "int64[n]"}, "inputs must be a list"),
        ({"inputs": ["long[n]"]}, "unknown type"),
        ({"inputs": ["int64[*a, *n]"]}, "may have one"),
        ({"outputs": ["T[n]"]}, "no input has the type"),
        ({"outputs": ["int64[m]"]}, "uses m, which is no axis"),
        ({"blocks": "n / 64"}, "cannot be part of a size"),
        ({"threads": 2048}, "from 1 to 1024"),
        ({"attributes": {"times": "3"}}, "attribute times must"),
    ],
)
def test_a_bad_definition_is_refused_at_once(change, message):
    with pytest.raises(rocm_ep.Error, match=message):
        register_repeat(**change)


@pytest.mark.ci
@pytest.mark.host_code
def test_the_example_runs(device):
    printed = subprocess.check_output([sys.executable, CHECKOUT / "examples/custom_operator/row_scale.py"], text=True)
    assert printed == f"{device.provider} [[32.0, -127.0, 95.0], [127.0, 25.0, 0.0]] [4.0, 0.5]\n"
