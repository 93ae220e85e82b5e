"""Exports, against the PyTorch networks that they come from."""

import functools
from dataclasses import replace

import pytest

from rocm_ep._tools.bench.benchmark import Benchmark, BenchSettings
from rocm_ep._tools.bench.contenders import CPU, choose_contenders, find_contenders
from rocm_ep._tools.bench.networks import export
from rocm_ep._tools.bench.workloads import find_workload

pytestmark = pytest.mark.full


def time_on_the_cpu(workload, runtimes, batches, folder):
    pytest.importorskip("transformers", reason="exporting needs the bench extra")
    model = workload.model_path(folder)
    contenders = choose_contenders(find_contenders(CPU, {}, [CPU]), runtimes)
    benchmark = Benchmark(CPU, contenders, BenchSettings(timeout=600), print)
    return benchmark.run(list(workload.cases(model, batches)), {model: functools.partial(export, workload, model)})


def test_an_export_has_free_sizes_and_the_weights_of_the_pytorch_peer(tmp_path):
    report = time_on_the_cpu(find_workload("minilm-fp32"), ["ort-cpu", "torch-eager"], ["3", "changing"], tmp_path)
    assert [(result.batch, result.runtime) for result in report.results if result.error < 1e-5] == [
        ("3", "ort-cpu"),
        ("3", "ort-cpu"),
        ("3", "torch-eager"),
        ("changing", "ort-cpu"),
    ]


def test_decoding_with_the_cache_gives_the_logits_of_one_pass(tmp_path):
    workload = find_workload("smollm2-fp16")
    small = replace(workload, dtype="float32", config={**workload.config, "num_hidden_layers": 2})
    (result,) = time_on_the_cpu(small, ["rocm-ep"], [], tmp_path).results
    assert result.error < 1e-5
    assert result.tokens_per_second > 0


@pytest.mark.parametrize("name", ["yolov8s-fp32", "arcface-fp32", "bilstm-fp32"])
def test_a_traced_network_matches_its_pytorch_peer(tmp_path, name):
    report = time_on_the_cpu(find_workload(name), ["torch-eager"], [], tmp_path)
    assert [(result.suite, result.error < 1e-4) for result in report.results] == [("large", True)]
