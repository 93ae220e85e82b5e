import json

import onnx.parser
import pytest

ON_CPU = ("--provider", "CPUExecutionProvider")


def test_a_model_is_timed_beside_its_peer(command, model, tmp_path):
    outcome = command("bench", model, "--shape=a=4x3", "--output=figures", *ON_CPU)
    assert outcome.status == 0, outcome.err
    rows = json.loads((tmp_path / "figures" / "bench.json").read_text())["results"]
    assert [(row["runtime"], row["data"], row["runs"], row["error"]) for row in rows] == [
        (runtime, data, 100, 0) for runtime in ("rocm-ep", "ort-cpu") for data in ("host", "gpu")
    ]
    assert rows[2]["ratio"] == pytest.approx(rows[2]["median_ms"] / rows[0]["median_ms"])
    assert f"{rows[2]['ratio']:.2f}x" in outcome.out
    assert "ort-cpu" in (tmp_path / "figures" / "bench.svg").read_text()


@pytest.mark.ci
def test_a_broken_workload_is_reported_and_the_next_is_timed(command, tmp_path):
    text = (
        '<ir_version: 8, opset_import: ["": 17]> g (float[n, 3, 224, 224] x) => (float[n, 3, 224, 224] y) {y = Relu(x)}'
    )
    contents = {"bert-fp16": b"not a model", "resnet50-fp32": onnx.parser.parse_model(text).SerializeToString()}
    for name, content in contents.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.onnx").write_bytes(content)
    outcome = command("bench", *contents, "--batch=1", "--models", tmp_path, "--runtime=rocm-ep", "--json", *ON_CPU)
    assert "bert-fp16" in outcome.error()
    rows = json.loads(outcome.out)["results"]
    assert [(row["workload"], row["median_ms"] is not None) for row in rows] == [
        ("bert-fp16", False),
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
