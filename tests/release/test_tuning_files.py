"""Tuning files of format 1. A kernel's symbol depends on its tiling, so the symbols show which winners apply."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import rocm_ep
from tests.release.released import RELEASE, ROCM, assert_matches_cpu, command, session_options

EMULATED = "emulated-gfx942"
TARGETS = [EMULATED, "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201", "sm_90"]
# The nodes of tuned.onnx, each named for the kind of record that it has.
NODES = {"plain", "free_rows", "transposed", "free_depth", "integer", "conv", "library"}


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    """A cache of its own with the release's files, since winners would change the kernels of other tests."""
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path))
    return shutil.copytree(RELEASE / "tuning", tmp_path / "tuning")


def records_in(path):
    return json.loads(path.read_text())["records"]


def rewrite(path, records):
    """With the checksum that docs/tuning.md describes."""
    checksum = hashlib.sha256(json.dumps(records, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sha256": checksum, "records": records}))


def symbols_by_node(target, *options):
    flags = [word for option in options for word in ("--option", option)]
    report = json.loads(command("explain", RELEASE / "tuned.onnx", "--target", target, "--json", *flags))
    return {
        node["name"]: {symbol for kernel in node["kernels"] for symbol in report["kernels"][kernel]["symbols"]}
        for node in report["nodes"]
    }


def changed(first, second):
    return {name for name in NODES if first[name] != second[name]}


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("target", TARGETS)
def test_every_winner_still_finds_its_kernel(target, half):
    tuned, untuned = (symbols_by_node(target, f"fp16_enable={half}", f"tunable_op_enable={on}") for on in (1, 0))
    # The library is no candidate where its float16 result would have to be stored as float32.
    assert changed(tuned, untuned) >= (NODES - {"library"} if half else NODES)


def test_the_splits_of_a_winner_apply(folder):
    tuned, path = symbols_by_node(EMULATED), folder / f"{EMULATED}.json"
    rewrite(path, [record | {"splits": 1} for record in records_in(path)])
    assert changed(tuned, symbols_by_node(EMULATED)) == {"plain"}


def test_the_winners_of_a_damaged_copy_do_not_apply(folder, caplog):
    path = folder / f"{EMULATED}.json"
    path.write_text(path.read_text().replace("4.5", "4.6"))
    assert symbols_by_node(EMULATED) == symbols_by_node(EMULATED, "tunable_op_enable=0")
    assert "checksum" in caplog.text


def test_a_session_launches_the_winners(folder):
    tuned, untuned = symbols_by_node(EMULATED), symbols_by_node(EMULATED, "tunable_op_enable=0")
    options = session_options()
    options.enable_profiling, options.profile_file_prefix = True, str(folder.with_name("profile"))
    session = rocm_ep.InferenceSession(RELEASE / "tuned.onnx", options, [ROCM])
    random, sizes, inputs = np.random.default_rng(0), {"n": 100, "k": 40, "m": 24}, {}
    for item in session.get_inputs():
        values = random.integers(-3, 4, [sizes.get(size, size) for size in item.shape])
        inputs[item.name] = values.astype(np.int8 if item.name == "bytes" else np.float32)
    assert_matches_cpu(session.run(None, inputs), "tuned.onnx", inputs)
    launched = {event["name"] for event in json.loads(Path(session.end_profiling()).read_text())}
    # Without a DNN library, our own kernel stands in for that winner.
    assert {name for name in NODES if launched & (tuned[name] - untuned[name])} >= NODES - {"library"}


def test_tuning_another_model_keeps_every_record(folder):
    path, model = folder / f"{EMULATED}.json", folder.with_name("other.onnx")
    released, tuned = records_in(path), symbols_by_node(EMULATED)
    text = "other (float[2, 4] a, float[4, 4] b) => (float[2, 4] y) { y = MatMul(a, b) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 19]> {text}'), model)
    command("tune", model, "--option", "tunable_op_max_tuning_duration_ms=1")
    records = records_in(path)
    assert len(records) == len(released) + 1
    assert [old for old in released if not any(old.items() <= new.items() for new in records)] == []
    assert symbols_by_node(EMULATED) == tuned
