import numpy as np
import onnx
import pytest

import rocm_ep
from tests.support.compilers import require_target
from tests.support.operators import Builder, noise
from tests.support.small_models import CPU, SPLIT, encoded

TARGET = ("--target", "emulated-gfx942")


def test_run_loads_what_compile_wrote(command, model, monkeypatch, tmp_path):
    report = command("compile", model, *TARGET, "-o", "out.onnx", "--json").report()
    assert (report["files"], report["partitions"]) == (["out.onnx"], 1)
    assert (report["placement"], report["bytes"]) == (
        {"ROCMExecutionProvider": 2},
        (tmp_path / "out.onnx").stat().st_size,
    )

    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx942")
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "empty"))
    a, b = np.float32([[1, -5, 3]]), np.float32([1, 1, 1])
    np.savez("in.npz", a=a, b=b)
    report = command("run", "out.onnx", "--input", "in.npz", "-o", "out.npz", "--json").report()
    assert (report["stats"]["kernels_compiled"], report["placement"]) == (0, {"ROCMExecutionProvider": 1})
    np.testing.assert_array_equal(np.load("out.npz")["y"], np.maximum(a + b, 0))


def test_a_real_architecture_needs_no_card(command, model, tmp_path):
    require_target("gfx1100")
    assert "for gfx1100" in command("compile", model, "--target", "gfx1100", "-o", "out.onnx").out
    assert b"amdgcn-amd-amdhsa--gfx1100" in (tmp_path / "out.onnx").read_bytes()
    assert [item.name for item in rocm_ep.InferenceSession("out.onnx", providers=[CPU]).get_inputs()] == ["a", "b"]


def test_the_report_says_what_stays_on_the_cpu(command, tmp_path):
    (tmp_path / "split.onnx").write_bytes(encoded(SPLIT))
    outcome = command("compile", "split.onnx", *TARGET, "-o", "out.onnx")
    assert f"1 nodes on {CPU}" in outcome.out
    assert "1 x TreeEnsembleRegressor: ROCMExecutionProvider: " in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("model.onnx", "--target", "radeon", "-o", "out.onnx"), "not a GPU architecture"),
        (("absent.onnx", *TARGET, "-o", "out.onnx"), "Cannot read the model"),
        (("model.onnx", *TARGET, "-o", "model.onnx"), "the model being compiled"),
        (("model.onnx", *TARGET, "-o", "absent/out.onnx"), "does not exist"),
        (("model.onnx", *TARGET, "-o", "."), "not a regular file"),
        (("model.onnx", *TARGET, "-o", "out.onnx", "--option", "fp16=1"), "fp16_enable"),
    ],
)
def test_a_failure_changes_no_file(command, model, arguments, message):
    before = model.read_bytes()
    assert message in command("compile", *arguments).error()
    assert (list(model.parent.iterdir()), model.read_bytes()) == ([model], before)


def test_named_nodes_stay_out_of_a_compiled_model(command, model):
    arguments = ("--target", "emulated-gfx942", "-o", "compiled.onnx", "--option", "cpu_op_types=Relu", "--json")
    assert [item["op_type"] for item in command("compile", model, *arguments).report()["fallbacks"]] == ["Relu"]


def report_on_a_product(command, tmp_path, depth):
    """Its kernels as JSON, and as text."""
    require_target("gfx1100")
    model = Builder()
    y = model.MatMul(model.input(noise(40, depth, dtype=np.float16)), noise(depth, 48, dtype=np.float16))
    onnx.save(model.proto(y), tmp_path / "product.onnx")
    arguments = ("compile", "product.onnx", "--target", "gfx1100", "-o", "out.onnx", "--report")
    return command(*arguments, "--json").report()["kernels"], command(*arguments).out


def test_the_report_describes_each_kernel(command, tmp_path):
    kernels, table = report_on_a_product(command, tmp_path, 64)
    assert {kernel["symbol"][:4] for kernel in kernels} == {"gemm", "gemv"}
    for kernel in kernels:
        is_tiled = kernel["symbol"].startswith("gemm")
        assert list(kernel["matrix_instructions"]) == ["v_wmma_f32_16x16x16_f16"] * is_tiled
        assert kernel["lds_bytes"] > 0 < kernel["lds_loads"]["16"]
        assert next(iter(kernel["global_loads"])) == "16"
        assert kernel["scratch_bytes"] == 0 < kernel["vector_registers"]
        assert 0 < kernel["occupancy"]["waves"] <= kernel["occupancy"]["most_waves"]
        assert kernel["skeleton"] in table


def test_the_report_is_only_for_amds_machine_code(command, model):
    assert "sm_90 has none" in command("compile", model, "--target", "sm_90", "-o", "out.onnx", "--report").error()


def test_the_report_describes_each_main_loop(command, tmp_path):
    kernels, table = report_on_a_product(command, tmp_path, 512)
    assert {kernel["symbol"][:4] for kernel in kernels if kernel["main_loop"]} == {"gemm"}
    for kernel in filter(lambda kernel: kernel["main_loop"], kernels):
        loop = kernel["main_loop"]
        assert loop["multiplies"] == kernel["matrix_instructions"]["v_wmma_f32_16x16x16_f16"]
        assert 0 < loop["serial_bound"] < loop["bound"] < 1
        assert f"{int(100 * loop['bound'])}%" in table.partition("main loops")[2]
