"""Each stage as text, from the command and from any application."""

import re

import numpy as np
import pytest

from rocm_ep._compiler.dump.files import write_dump
from tests.support.hostile_names import with_hostile_names
from tests.support.operators import Builder, gpu_session, noise
from tests.support.small_models import WHOLE, parse
from tests.support.stages import draft, texts

STAGES = ["1-graph.txt", "2-primitives.txt", "3-selection.txt", "4-schedule.txt", "5-kernels", "6-plan.txt"]


def layer():
    model = Builder()
    y = model.Softmax(model.MatMul(model.input(noise(3, 64), free=[0]), noise(64, 10)))
    for node in model.nodes:
        node.name = f"my_{node.op_type}"
    return model, model.proto(y)


def test_every_stage_names_the_models_nodes():
    files = texts(layer()[1])
    for name, text in files.items():
        wanted = ["my_MatMul", "my_Softmax"]
        if name.startswith("5-kernels"):
            wanted = [wanted["normalize" in name]]
            assert f" {name.removeprefix('5-kernels/').removesuffix('.cu')}(" in text
        assert re.findall(r"my_\w+", text)[0] == wanted[0]
        assert set(re.findall(r"my_\w+", text)) == set(wanted), name
    assert "= Contraction" in files["2-primitives.txt"]
    assert "use gemv-1 if (4 >= x0.0)" in files["3-selection.txt"]


def test_the_same_model_gives_the_same_text():
    model = Builder()
    x = model.input(noise(4, 50), free=True)
    kept = model.Compress(x, model.input(np.arange(4) > 1), axis=0)
    proto = model.proto(model.TopK(kept, model.input(np.array([3])), outputs=2)[0])
    first = texts(proto, complete=True)
    assert first == texts(proto, complete=True)
    assert "variant 1, general" in first["4-schedule.txt"]


def test_a_models_names_start_no_line_and_no_file(tmp_path):
    model, _ = with_hostile_names()
    del model.graph.node[2]  # the one that only the CPU runs
    model.graph.node[2].input[0] = model.graph.node[1].output[0]
    write_dump(draft(model, complete=True), tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all(re.fullmatch(r"[\w-]+\.(txt|cu)", path.name, re.ASCII) for path in files)
    lines = [line for path in files for line in path.read_text(encoding="utf-8").splitlines()]
    assert any("#error newline" in line for line in lines)
    assert not [line for line in lines if line.startswith("#error") or "\x1b" in line]


def test_shared_expressions_are_written_once():
    model = Builder()
    x = model.input(noise(5), free=True)
    for _ in range(12):
        x = model.Slice(model.Pad(x, [1, 2], mode="edge"), [2], [2**62], [0], [2])
    files = texts(model.proto(x))
    assert max(len(line) for name in STAGES[1:4] for line in files[name].splitlines()) < 1000


def test_a_dump_replaces_the_last_one_and_no_other_file(tmp_path):
    write_dump(draft(layer()[1]), tmp_path)
    (tmp_path / "5-kernels" / "mine.cu").write_text("mine")
    write_dump(draft(parse(WHOLE)), tmp_path)
    assert sorted(path.name.split("_")[0] for path in (tmp_path / "5-kernels").iterdir()) == ["mine.cu", "pointwise"]


@pytest.mark.host_code
def test_the_variable_dumps_a_session_even_when_its_plan_is_cached(device, tmp_path, monkeypatch, caplog):
    model, proto = layer()
    gpu_session(proto, device)
    monkeypatch.setenv("ROCM_EP_DUMP", str(tmp_path))
    model.check(device, proto.graph.output[0].name)
    (folder,) = tmp_path.iterdir()
    assert sorted(path.name for path in folder.iterdir()) == STAGES
    assert str(folder) in caplog.text


@pytest.mark.host_code
def test_a_folder_that_cannot_be_written_does_not_stop_the_application(device, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ROCM_EP_DUMP", str(tmp_path / "file"))
    model, proto = layer()
    model.check(device, proto.graph.output[0].name)
    assert "ROCM_EP_DUMP has no effect. Cannot write the dump" in caplog.text
