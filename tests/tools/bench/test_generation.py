"""The generation rows, at small sizes."""

from dataclasses import replace
from pathlib import Path

import onnxruntime
import pytest

import rocm_ep
from rocm_ep._tools.bench.benchmark import Benchmark, BenchSettings
from rocm_ep._tools.bench.contenders import CPU, Contender, find_contenders
from rocm_ep._tools.bench.networks import export
from rocm_ep._tools.bench.reference import compute_reference
from rocm_ep._tools.bench.sessions import SessionRuntime
from rocm_ep._tools.bench.workloads import find_workload
from rocm_ep._tools.zoo.accuracy import relative_error

SIZES = {"layers": 2, "hidden": 64, "heads": 4, "inner": 96, "vocabulary": 50, "positions": 640}
LLAMA = replace(
    find_workload("llama-1b-int4"), config={**SIZES, "key_heads": 2}, batches=["decode@520", "prompt@9"], capacity=640
)
WHISPER = replace(find_workload("whisper-small-decoder-fp16"), config={**SIZES, "frames": 130})


def exported_cases(workload, folder):
    export(workload, model := workload.model_path(folder))
    return list(workload.cases(model))


def check(library, contender, case):
    expected, call = compute_reference(case), SessionRuntime(library, contender, case).prepare(case, "gpu", [])
    first, *_, last = (call.to_host(call.run(feeds)) for feeds in case.feeds * (1 + case.repeats))
    assert relative_error(first, expected.first) < 5e-3
    assert relative_error(last, expected.last) < 5e-3
    return expected.work


@pytest.mark.parametrize("fixed_shapes", [False, True])
def test_a_shared_cache_gives_the_logits_of_a_growing_one(tmp_path, fixed_shapes):
    contender = Contender("", "onnxruntime", CPU, fixed_shapes=fixed_shapes)
    token, prompt = (check(onnxruntime, contender, case) for case in exported_cases(LLAMA, tmp_path))
    weights = 2 * 64 * (128 + 64 + 3 * 96) + 64 * 50
    assert (token.operations, prompt.operations) == (2 * weights, 9 * 2 * weights)
    # Beyond a prompt's bytes: the middle token's cache and mask, less eight tokens with their logits and mask.
    assert token.bytes - prompt.bytes == 575 * 4 * 32 * 2 + (576 - 9) * 8 - 8 * (8 + 50 * 2)


def test_whispers_steps_give_the_logits_of_few_passes(tmp_path):
    check(onnxruntime, Contender("", "onnxruntime", CPU), *exported_cases(WHISPER, tmp_path))


@pytest.mark.full
@pytest.mark.parametrize("workload", [LLAMA, WHISPER], ids=lambda workload: workload.name)
def test_the_gpu_gives_them_too(device, tmp_path, workload):
    for case in exported_cases(workload, tmp_path):
        check(rocm_ep, Contender("", "rocm_ep", device.provider, device.options), case)


@pytest.mark.full
def test_the_benchmark_times_each_row(tmp_path):
    contenders = [*find_contenders(CPU, {}, [CPU])[:2], Contender("tuned", "onnxruntime", CPU, fixed_shapes=True)]
    report = Benchmark(CPU, contenders, BenchSettings(timeout=120), print).run(exported_cases(LLAMA, tmp_path), {})
    assert [(result.batch, result.runtime, result.failure) for result in report.results] == [
        *(("decode@520", name, None) for name in ("rocm-ep", "ort-cpu", "tuned")),
        *(("prompt@9", name, None) for name in ("rocm-ep", "ort-cpu")),
    ]


def test_decode_stands_for_every_length():
    cases = find_workload("llama-1b-int4").cases(Path(), ["decode"])
    assert [(case.batch, case.feeds[0]["input_ids"].size) for case in cases] == [
        ("decode@512", 512),
        ("decode@3584", 3584),
    ]
