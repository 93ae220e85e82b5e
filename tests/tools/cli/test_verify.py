import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import onnx.reference
import pytest

from tests.support.faults import FaultyKernels
from tests.support.operators import Builder, noise
from tests.support.small_models import SPLIT, parse
from tests.support.trees import staircase_text

pytestmark = pytest.mark.host_code

CHAIN = f"""chain (float[n, 8] x) => (float[n, 2, 4] y, float[n, 8] sound) <float[8] b = {{1,2,3,4,5,6,7,8}}> {{
    [add] total = Add(x, b)
    [first] sound = Softmax(total)
    [scale] scaled = {staircase_text(8, 3.0, 0.0)}(sound)
    [culprit] bent = Tanh(scaled)
    [second] late = Softmax(bent)
    shape = Constant<value_ints = [0, 2, 4]>()
    y = Reshape(late, shape)
}}"""


@pytest.fixture
def kernels(device, tmp_path, monkeypatch):
    return FaultyKernels(device, tmp_path, monkeypatch)


@pytest.fixture
def verify(command, device):
    def run(model, *arguments):
        onnx.save(parse(model) if isinstance(model, str) else model, "m.onnx")
        options = (word for key, value in device.options.items() for word in ("--option", f"{key}={value}"))
        return command("verify", "m.onnx", "--provider", device.provider, *options, *arguments)

    return run


def divergence_of(outcome):
    assert outcome.status == 1, outcome.err
    return json.loads(outcome.out)["divergence"]


def test_a_sound_model_agrees(verify, tmp_path):
    outcome = verify(SPLIT, "--shape", "x=4x3")
    assert outcome.status == 0
    assert "The model agrees with the CPU. The device ran 3 nodes." in outcome.out
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


@pytest.mark.ci
def test_a_wrong_kernel_is_found_written_out_and_worked_round(verify, kernels, command, tmp_path):
    kernels.append("math.cuh", "#define tanhf sinf\n")
    outcome = verify(CHAIN, "--shape", "4x8", "--json")
    errors, found = json.loads(outcome.out)["errors"], divergence_of(outcome)
    assert errors["sound"] < 1e-5 < 1e-2 < errors["y"]
    assert found["nodes"] == [{"name": "culprit", "op_type": "Tanh"}]

    # The small model is valid ONNX, and an outside reference gives its outputs from its inputs.
    folder = tmp_path / "m-divergence"
    small = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(small, full_check=True)
    fed, wanted = (onnx.load_tensor(folder / "test_data_set_0" / f"{role}_0.pb") for role in ("input", "output"))
    (actual,) = onnx.reference.ReferenceEvaluator(small).run(None, {fed.name: onnx.numpy_helper.to_array(fed)})
    np.testing.assert_allclose(actual, onnx.numpy_helper.to_array(wanted), rtol=1e-5)

    again = command(*shlex.split(found["reproduce"])[1:])
    assert (again.status, "The first node that differs is Tanh 'culprit'" in again.out) == (1, True)
    assert verify(CHAIN, "--shape", "4x8", "--option", found["way_round"]).status == 0


@pytest.mark.full
def test_a_fault_of_a_fused_kernel_takes_its_nodes_together(verify, kernels):
    # Only in rows of this model's length. Otherwise the self-test would find the fault first, and refuse the model.
    spread = "(variance + row.p.epsilon())"
    kernels.replace("normalize.cuh", f"square_root{spread}", f"(count == 32 ? {spread} : square_root{spread})")
    model = Builder(opset=13)
    x = model.Exp(model.input(noise(4, 32)))
    centred = model.Sub(x, model.ReduceMean(x, axes=[-1]))
    variance = model.ReduceMean(model.Mul(centred, centred), axes=[-1])
    proto = model.proto(model.Relu(model.Div(centred, model.Sqrt(model.Add(variance, 1e-5)))))
    found = divergence_of(verify(proto, "--json"))
    assert not found["failure"]
    # From the square to the division is an RMS normalisation: the fewest nodes that still use the faulty kernel.
    assert [node["name"] for node in found["nodes"]] == [f"#{index}" for index in range(3, 8)]
    small = onnx.load(Path(found["folder"], "model.onnx"))
    (name,), x = (item.name for item in small.graph.input), noise(4, 32)
    (actual,) = onnx.reference.ReferenceEvaluator(small).run(None, {name: x})
    np.testing.assert_allclose(actual, x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5), rtol=1e-5)
    assert verify(small).status == 1
    assert verify(proto, "--each-node").status == 0


@pytest.mark.full
def test_a_kernel_that_faults_is_found(verify, kernels):
    kernels.append("math.cuh", "#define tanhf(x) (__trap(), x)\n")
    found = divergence_of(verify(CHAIN, "--shape", "4x8", "--json", "-o", "case"))
    assert (found["nodes"][0]["name"], found["folder"], bool(found["failure"])) == ("culprit", "case", True)


@pytest.mark.full
def test_each_node_finds_a_fault_that_the_outputs_hide(verify, kernels):
    kernels.append("math.cuh", "#define tanhf(x) (2 * tanhf(x))\n")
    hidden = "g (float[4, 8] x) => (float[4, 8] y) { a = Neg(x)\n [culprit] b = Tanh(a)\n y = Sign(b) }"
    assert verify(hidden).status == 0
    assert divergence_of(verify(hidden, "--each-node", "--json"))["nodes"][0]["name"] == "culprit"


@pytest.mark.full
def test_both_sides_get_the_same_random_numbers(verify):
    model = "g (float[4, 8] x) => (float[4, 8] y) { a = Neg(x)\n r = RandomNormalLike(a)\n y = Add(a, r) }"
    assert verify(model, "--json").report()["errors"].keys() == {"a", "y"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--shape", "x=4x5"], "wrong size"), (["-o", "."], "exists already"), (["--shape", "z=1"], "inputs are x, b")],
)
def test_a_bad_argument_is_named(verify, arguments, message):
    assert message in verify(SPLIT, *arguments).error()
