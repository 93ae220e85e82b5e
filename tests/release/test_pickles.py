"""Pickles that the release wrote. The modules and classes that they name must stay importable."""

import pickle

import onnxruntime
import pytest

import rocm_ep
from tests.release.released import RELEASE, ROCM, assert_matches_cpu, assert_runs, feeds


def load(name):
    return pickle.loads((RELEASE / "pickles" / f"{name}.pickle").read_bytes())


def test_a_session_keeps_its_model_options_providers_and_attributes():
    session = load("session")
    assert (type(session), session.label) == (rocm_ep.InferenceSession, "mine")
    assert session.get_provider_options()[ROCM]["gpu_mem_limit"] == str(2**30)
    assert session.get_inputs()[0].shape == [5, 32]
    options = session.get_session_options()
    assert options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"
    assert options.intra_op_num_threads == 1
    assert options.graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    for loaded in (session, pickle.loads(pickle.dumps(session))):
        assert_matches_cpu(loaded.run(None, feeds(5)), "layer.onnx", feeds(5))
        assert loaded.get_stats()["launches"] > 0


def test_a_session_with_a_path_and_no_options_reads_that_file(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # the path is /proc/self/cwd/layer.onnx
    with pytest.raises(rocm_ep.Error, match=r"layer\.onnx"):
        load("session_by_path")
    monkeypatch.chdir(RELEASE)
    session = load("session_by_path")
    assert_runs(session, "layer.onnx")
    assert {item.provider for item in session.get_placement()} == {ROCM}


def test_a_value_on_the_host_keeps_its_elements():
    value = load("value")
    assert type(value) is rocm_ep.OrtValue
    assert (value.device_name(), value.data_type(), value.numpy().tolist()) == ("cpu", "tensor(float)", [0, 1, 2])
