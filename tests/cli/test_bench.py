import json

import onnx.parser
import pytest

ON_CPU = ("--provider", "CPUExecutionProvider")


def test_a_model_is_timed_beside_its_peer(command, model):
    ours, peer = command("bench", model, "--shape=a=4x3", "--json", *ON_CPU).report()["results"]
    assert [(row["runtime"], row["runs"], row["error"]) for row in (ours, peer)] == [
        ("rocm-ep", 100, 0),
        ("ORT CPU", 100, 0),
    ]
    assert peer["ratio"] == pytest.approx(peer["median_ms"] / ours["median_ms"])


@pytest.mark.ci
def test_a_broken_workload_is_reported_and_the_next_is_timed(command, tmp_path):
    text = (
        '<ir_version: 8, opset_import: ["": 17]> g (float[n, 3, 224, 224] x) => (float[n, 3, 224, 224] y) {y = Relu(x)}'
    )
    contents = {"bert-fp16": b"not a model", "resnet50-fp32": onnx.parser.parse_model(text).SerializeToString()}
    for name, content in contents.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.onnx").write_bytes(content)
    outcome = command("bench", *contents, "--batch=1", "--models", tmp_path, "--json", *ON_CPU)
    assert "bert-fp16" in outcome.error()
    rows = json.loads(outcome.out)["results"]
    assert [(row["workload"], row["median_ms"] is not None) for row in rows] == [
        ("bert-fp16", False),
        ("resnet50-fp32", True),
        ("resnet50-fp32", True),
    ]


def test_the_emulated_device_is_not_timed(command, monkeypatch):
    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx942")
    assert "says nothing about a GPU's speed" in command("bench").error()


def test_with_no_gpu_there_is_nothing_to_time(command, no_gpu):
    assert "nothing to time" in command("bench").error()


def test_an_unknown_workload_lists_them(command):
    assert "bert-fp16" in command("bench", "bert", *ON_CPU).error()
