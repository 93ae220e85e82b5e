import onnx
import pytest

from tests.support.small_models import SPLIT, parse
from tests.tools.explain.models import DECIDED, DECLINED, NESTED

pytestmark = pytest.mark.host_code


def test_with_no_gpu_it_says_where_why_and_how_much(command, no_gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", "none")
    onnx.save(parse(SPLIT), "split.onnx")
    outcome = command("explain", "split.onnx", "--shape", "1024x3", "--html", "page.html")
    assert "this is for gfx1100" in outcome.err
    lines = [" ".join(line.split()) for line in outcome.out.splitlines()]
    assert lines[0] == "split.onnx on gfx1100: 3 nodes on the GPU, in 2 kernels, and 1 on the CPU"
    assert "1 TreeEnsembleRegressor operator ai.onnx.ml.TreeEnsembleRegressor is not implemented scale" in lines
    assert "1 pointwise 2 Add Relu" in lines
    assert "scaled to the GPU 2 12.0 KiB" in lines
    assert lines[-1] == "GPU memory: 0 B of weights, and about 60.2 KiB for each run in flight"
    assert "split.onnx" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (NESTED, ["pick/then_branch/repeat/body Loop 3 1", "1 pointwise 2 Mul Add"]),
        (DECIDED, ["pick/else_branch If 1 never taken"]),
        (
            DECLINED,
            [
                "1 TreeEnsembleRegressor operator ai.onnx.ml.TreeEnsembleRegressor is not implemented "
                "pick/then_branch/repeat/body/scale"
            ],
        ),
    ],
    ids=["nested", "decided", "declined"],
)
def test_it_looks_inside_subgraphs(command, text, expected):
    onnx.save(parse(text), "flow.onnx")
    lines = command("explain", "flow.onnx", "--target", "gfx942").out.splitlines()
    assert set(expected) <= {" ".join(line.split()) for line in lines}


def test_it_follows_the_device_and_the_options(command, model, device):
    report = command("explain", model, "--option", "cpu_op_types=Relu", "--json").report()
    assert report["target"] == device.name or not device.emulate
    assert [node["reason"] for node in report["nodes"]] == [None, "the option cpu_op_types names it"]


def test_a_compiled_model_shows_its_source(command, model):
    assert command("compile", model, "--target", "emulated-gfx942", "-o", "compiled.onnx").status == 0
    report = command("explain", "compiled.onnx", "--target", "gfx942", "--json").report()
    assert [(node["op_type"], node["kernels"]) for node in report["nodes"]] == [("Add", [0]), ("Relu", [0])]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shape", "a=2x4"], "must have the shape"),
        (["--html", "model.onnx"], "would be overwritten"),
        (["--html", "missing/page.html"], "folder does not exist"),
        (["--option", "fp16=1"], "fp16_enable"),
    ],
)
def test_a_bad_argument_is_named(command, model, arguments, message):
    assert message in command("explain", model, "--target", "gfx90a", *arguments).error()


def test_dump_writes_the_stages_of_each_gpu_partition(command, no_gpu, tmp_path):
    onnx.save(parse(SPLIT), "split.onnx")
    assert command("explain", "split.onnx", "--dump", "stages/new", "--json").report()["kernels"]
    assert sorted(path.name for path in (tmp_path / "stages/new").iterdir()) == ["partition-0", "partition-2"]
    assert "Relu relu" in (tmp_path / "stages/new/partition-0/4-schedule.txt").read_text()
    assert "Cannot write the dump" in command("explain", "split.onnx", "--dump", "split.onnx/within").error()
