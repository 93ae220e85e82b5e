"""The released names, signatures, flags, options, entries and variables. They may gain company, and never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import rocm_ep
from tests.release import surface
from tests.release.released import CPU, RELEASE, ROCM, assert_runs, command, python, session_options

RELEASED = json.loads((RELEASE / "surface.json").read_text())
LAYER = RELEASE / "layer.onnx"
X, Y = ["x", "POSITIONAL_OR_KEYWORD"], ["y", "POSITIONAL_OR_KEYWORD", "1"]
Z, KEYWORDS = ["z", "KEYWORD_ONLY", "None"], ["kwargs", "VAR_KEYWORD"]


@pytest.mark.parametrize("part", ["python", "commands", "provider_options"])
def test_nothing_has_gone_or_changed(part):
    assert RELEASED[part]
    assert surface.find_breaks(RELEASED[part], getattr(surface, f"describe_{part}")()) == []


@pytest.mark.parametrize(
    ("parameters", "is_break"),
    [
        ([X, Y, KEYWORDS], False),
        ([X, Y, Z, KEYWORDS], False),
        ([X, Y], True),
        ([X, KEYWORDS], True),
        ([X, Z, Y, KEYWORDS], True),
        ([X, Y, Z[:2], KEYWORDS], True),
        ([X, [*Y[:2], "2"], KEYWORDS], True),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(parameters, is_break):
    breaks = surface.find_breaks({"f": {"parameters": [X, Y, KEYWORDS]}}, {"f": {"parameters": parameters}})
    assert bool(breaks) == is_break


def test_a_command_may_only_gain_optional_flags():
    released = {"run": {}, "run --old": {"required": False}}
    assert surface.find_breaks(released, released | {"run --new": {"required": False}}) == []
    assert surface.find_breaks(released, {"run": {}, "run --new": {"required": True}}) == [
        "run --old is gone",
        "run --new is new, and required",
    ]


def test_the_docs_still_name_the_session_entries_and_the_variables():
    docs = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").rglob("*.md"))
    assert [name for name in RELEASED["session_entries"] + RELEASED["variables"] if name not in docs] == []


def test_a_bad_feed_is_a_value_error():
    with pytest.raises(rocm_ep.Error) as raised:
        rocm_ep.InferenceSession(LAYER, providers=[CPU]).run(None, {"x": np.zeros(3)})
    assert isinstance(raised.value, ValueError)


def test_a_providers_failure_is_a_runtime_error():
    with pytest.raises(rocm_ep.Error) as raised:
        rocm_ep.InferenceSession(LAYER, session_options(), [(ROCM, {"gpu_mem_limit": 1})])
    assert isinstance(raised.value, RuntimeError)


def test_an_entry_forbids_cpu_fallback():
    with pytest.raises(rocm_ep.Error, match="disable_cpu_ep_fallback"):
        rocm_ep.InferenceSession(RELEASE / "split.onnx", session_options(), [ROCM])


def test_an_entry_names_the_folder_of_external_data(tmp_path):
    onnx.save(onnx.load(LAYER), tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    options = session_options()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    assert_runs(rocm_ep.InferenceSession((tmp_path / "model.onnx").read_bytes(), options, [ROCM]), "layer.onnx")


@pytest.mark.parametrize(("embed_mode", "files"), [("0", 2), ("1", 1)])
def test_entries_make_the_plugin_write_a_compiled_model(plugin_session, tmp_path, embed_mode, files):
    options, path = session_options(), tmp_path / "chosen.onnx"
    for key, value in {"enable": "1", "embed_mode": embed_mode, "file_path": str(path)}.items():
        options.add_session_config_entry(f"ep.context_{key}", value)
    plugin_session(shutil.copy(LAYER, tmp_path), options)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["EPContext"]
    assert len(list(tmp_path.glob("chosen.*"))) == files


def test_a_variable_moves_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path))
    assert str(tmp_path) in command("cache", "--json")


@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_a_variable_hides_the_devices(variable):
    assert ROCM in rocm_ep.get_available_providers()
    assert ROCM not in python("import rocm_ep; print(rocm_ep.get_available_providers())", **{variable: "-1"})


def test_a_variable_chooses_the_emulated_devices_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "absent-compiler")
    with pytest.raises(rocm_ep.Error, match="absent-compiler"):
        rocm_ep.InferenceSession(LAYER, session_options(), [ROCM])
