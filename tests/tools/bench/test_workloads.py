from pathlib import Path

import numpy as np
import onnx
import pytest

import rocm_ep
from rocm_ep._base.errors import InputError
from rocm_ep._tools.bench.case import SUITES
from rocm_ep._tools.bench.contenders import CPU, CUDA, ROCM, Contender, slice_contenders
from rocm_ep._tools.bench.networks import export
from rocm_ep._tools.bench.sessions import SessionRuntime
from rocm_ep._tools.bench.workloads import find_workload, find_workloads, read_batches, workload_names


@pytest.mark.parametrize("name", [name for name in workload_names() if 1 in find_workload(name).batches])
def test_a_workload_has_seeded_feeds_at_the_chosen_batch(name):
    (first,), (second,) = (find_workload(name).cases(Path(), ["3", "decode"]) for _ in range(2))
    for key, array in first.feeds[0].items():
        assert len(array) == 3
        np.testing.assert_array_equal(array, second.feeds[0][key])


@pytest.mark.parametrize("name", ["minilm-fp32", "ocr-recogniser-fp32"])
def test_changing_shapes_never_repeat(name):
    (case,) = find_workload(name).cases(Path(), ["changing"])
    assert len({next(iter(feeds.values())).shape for feeds in case.feeds}) == len(case.feeds) == 211


@pytest.mark.parametrize("batch", ["0", "-1", "x", "", "²"])
def test_a_bad_batch_is_refused(batch):
    with pytest.raises(InputError, match="is not a batch"):
        read_batches([batch])


def test_a_suite_stands_for_its_workloads_and_none_is_left_out():
    suites = [[workload.name for workload in find_workloads([suite])] for suite in SUITES]
    assert list(map(len, suites)) == [12, 9, 9, 2]
    assert [workload.name for workload in find_workloads([])] == [name for suite in suites for name in suite]
    assert [workload.name for workload in find_workloads(["vit-fp16", "small"])].count("vit-fp16") == 1


def test_an_operators_weights_are_in_its_model_and_its_indices_in_range(tmp_path):
    for name, inputs in (("matmul-fp16", ["x"]), ("scatter-add-fp32", ["x", "at", "u"])):
        export(workload := find_workload(name), path := tmp_path / name / "model.onnx")
        (case,) = workload.cases(path)
        assert list(case.feeds[0]) == [item.name for item in onnx.load(path).graph.input] == inputs
        assert list(workload.cases(path, ["3"])) == []
    assert 0 <= case.feeds[0]["at"].min() < case.feeds[0]["at"].max() < 20_000


def test_the_slice_has_a_radeons_settings_and_needs_nvidia():
    ours, *peers = slice_contenders(CUDA, {}, [CUDA])
    assert ours.options == {"enable_cuda_graph": "0", "stage_tiles": "1", "use_tf32": "0"}
    assert [(peer.options["use_tf32"], peer.options["prefer_nhwc"]) for peer in peers] == [("0", "0"), ("0", "1")]
    with pytest.raises(InputError, match="Leave it out"):
        slice_contenders(ROCM, {}, [])


def test_a_contender_with_its_data_on_the_gpu_can_be_prepared(tmp_path):
    """The preparation has no reference outputs to bind."""
    export(workload := find_workload("softmax-fp32"), path := tmp_path / "model.onnx")
    (case,) = workload.cases(path)
    call = SessionRuntime(rocm_ep, Contender("", "rocm_ep", CPU), case).prepare(case, "gpu", [])
    assert call.to_host(call.run(case.feeds[0]))[0].sum() == pytest.approx(1, abs=1e-4)
