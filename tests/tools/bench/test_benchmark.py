"""The machinery, with real processes. On the emulated device the times mean nothing, and only their presence counts."""

import functools

import numpy as np
import onnx
import onnx.parser
import pytest

from rocm_ep._base.errors import InputError
from rocm_ep._tools.bench.benchmark import Benchmark, BenchSettings
from rocm_ep._tools.bench.case import BenchCase
from rocm_ep._tools.bench.contenders import CPU, CUDA, ROCM, Contender, choose_contenders, find_contenders

PEER = Contender("ort-cpu", "onnxruntime", CPU)


@pytest.fixture
def case(tmp_path):
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[n, 3] x) => (float[n, 3] y) {y = Relu(x)}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    return BenchCase("net", "2", tmp_path / "model.onnx", [{"x": np.float32([[1, -2, 3], [-4, 5, 6]])}])


def outcomes(report):
    return [(result.runtime, result.data, result.failure or result.runs) for result in report.results]


@pytest.mark.ci
def test_every_kind_of_runtime_is_timed_and_a_failing_one_costs_only_its_cells(case, device):
    ((provider, options),) = device.providers()
    contenders = [
        Contender("rocm-ep", "rocm_ep", provider, options),
        Contender("as-amd", "rocm_ep", provider, {**options, "stage_tiles": "1"}, starts_ahead=True),
        Contender("broken", "rocm_ep", provider, {"fp16_enable": "maybe"}, fixed_shapes=True),
        Contender("fixed", "onnxruntime", CPU, fixed_shapes=True),
    ]
    report = Benchmark(provider, contenders, BenchSettings(timeout=120), print).run([case], {})
    assert outcomes(report) == [
        *((runtime, data, 100) for runtime in ("rocm-ep", "as-amd") for data in ("host", "gpu")),
        ("broken", "gpu", "The option fp16_enable is 'maybe'. Set it to 0 or 1."),
        ("fixed", "gpu", 100),
    ]
    assert [(start.empty_cache, start.seconds > 0) for start in report.starts] == [(False, True), (True, True)]
    assert report.results[0].details["kernels_compiled"] == 0


@pytest.mark.ci
def test_a_failed_export_costs_only_its_workload(case, tmp_path):
    missing = BenchCase("missing", "2", tmp_path / "missing.onnx", case.feeds)
    exporters = {missing.model: functools.partial(int, "x")}
    report = Benchmark(CPU, [PEER], BenchSettings(timeout=120), print).run([missing, case], exporters)
    assert ["could not be exported" in result.failure for result in report.results[:2]] == [True, True]
    assert outcomes(report)[2:] == [("ort-cpu", "host", 100), ("ort-cpu", "gpu", 100)]


def test_nothing_runs_past_the_time_limit(case):
    report = Benchmark(CPU, [PEER], BenchSettings(timeout=120, time_limit=0), print).run([case], {})
    assert ["time limit" in result.failure for result in report.results] == [True, True]


@pytest.mark.parametrize(
    ("provider", "installed", "names"),
    [
        (ROCM, "MIGraphXExecutionProvider", ["rocm-ep", "ort-migraphx"]),
        (CUDA, CUDA, ["rocm-ep", "as-amd", "ort-cuda", "ort-cuda-tuned"]),
    ],
)
def test_the_peers_are_those_of_the_same_card(provider, installed, names):
    found = find_contenders(provider, {"device_id": "1"}, [installed, CPU])
    assert [item.name for item in found if item.library != "torch"] == names
    assert all(item.device_id == 1 and (item.library == "torch" or item.options["device_id"] == "1") for item in found)
    with pytest.raises(InputError, match="Choose from rocm-ep"):
        choose_contenders(found, ["ort-cpu"])
