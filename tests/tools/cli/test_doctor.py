import json
import re
import subprocess

import pytest

from rocm_ep._base import paths
from rocm_ep._runtime.selftest import survey
from tests.support import faults
from tests.support.native import build_library_from_text

pytestmark = pytest.mark.host_code


def findings_of(outcome):
    report = json.loads(outcome.out)
    assert outcome.status == bool(report["problems"])
    assert all(found["fix"] for found in report["findings"] if found["status"] != "ok")
    return {found["topic"]: found for found in report["findings"]}


@pytest.fixture
def runtime_folder(tmp_path, monkeypatch):
    (tmp_path / "rocm" / "lib").mkdir(parents=True)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    return tmp_path / "rocm" / "lib"


@pytest.mark.ci
def test_every_family_agrees_with_numpy_and_is_timed(command, device):
    outcome = command("doctor", "--provider", device.provider, "--json")
    found = findings_of(outcome)
    topics = list(found)[list(found).index("Self-test") :]
    assert {"matrix product, float16", "GEMV", "attention, float16", "depthwise", "sorting"} < set(topics)
    assert {found[topic]["status"] for topic in topics} == {"ok"}

    (speeds,) = json.loads(outcome.out)["speeds"]
    assert ("no GPU's" in speeds["note"]) == speeds["target"].startswith("emulated")
    families = {family["family"]: family for family in speeds["families"]}
    assert families["elementwise"]["gb_per_second"] == speeds["bandwidth_gb_per_second"]
    rows, depth, _, columns = map(int, re.findall(r"\d+", (gemm := families["matrix product"])["problem"]))
    rate = 2 * rows * depth * columns / gemm["microseconds"] / 1e3
    assert speeds["gemm_gflop_per_second"]["float32"] == pytest.approx(rate, rel=0.02)
    assert families["convolution"]["share"] == pytest.approx(
        families["convolution"]["gflop_per_second"] / rate, rel=0.03
    )
    scan = families["scan"]
    assert scan["bound_by"] == "memory"
    assert scan["share"] == pytest.approx(scan["gb_per_second"] / speeds["bandwidth_gb_per_second"], rel=0.03)


@pytest.mark.full
def test_a_wrong_atom_and_a_wrong_kernel_are_reported(command, device, tmp_path, monkeypatch):
    kernels = faults.FaultyKernels(device, tmp_path, monkeypatch)
    kernels.change_half_atom(faults.SWAPPED_ROWS)
    kernels.append("math.cuh", "#define tanhf sinf\n")
    topics, every_probe = ("elementwise", "attention, float16", "depthwise"), survey.every_probe
    monkeypatch.setattr(survey, "every_probe", lambda *given: [p for p in every_probe(*given) if p.family in topics])
    outcome = command("doctor", "--provider", device.provider, "--json")
    found = findings_of(outcome)
    assert [found[topic]["status"] for topic in ("Self-test", *topics)] == ["problem", "problem", "warning", "ok"]
    assert "Tanh" in found["elementwise"]["text"]
    assert json.loads(outcome.out)["speeds"] == []


def test_a_broken_installation_gets_a_fix_for_each_fault(command, no_gpu, runtime_folder, tmp_path, monkeypatch):
    crash = "void abort(void); __attribute__((constructor)) static void start(void) { abort(); }\n"
    build_library_from_text(runtime_folder / "libamdhip64.so", crash)
    package = tmp_path / "site" / "onnxruntime_rocm-1.22.2.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: onnxruntime-rocm\nVersion: 1.22.2\n")
    (package / "RECORD").write_text("onnxruntime/__init__.py,,\n")
    monkeypatch.syspath_prepend(package.parent)
    (tmp_path / "file").touch()
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))

    outcome = command("doctor")
    assert outcome.status == 1
    assert re.search(r"pip uninstall -y onnxruntime\S* onnxruntime-rocm`", outcome.out)
    assert "~/file/cache cannot be written (Not a directory)" in outcome.out
    assert "It failed to start. Its process died: Aborted" in outcome.out
    assert str(tmp_path) not in outcome.out


@pytest.mark.ci
def test_a_hip_runtime_is_asked_for_its_version_and_cards(command, runtime_folder):
    """The runtime is a shell around the emulator, which reads its variable before the provider can see it."""
    source, runtime = runtime_folder / "shell.cpp", runtime_folder / "libamdhip64.so"
    source.write_text("""#include <cstdlib>
        extern "C" int hipInit(unsigned);
        static int started = setenv("ROCM_EP_EMULATE", "gfx1151", 1) + hipInit(0) + unsetenv("ROCM_EP_EMULATE");""")
    emulator = paths.library_dir() / "librocm_ep_emulator.so"
    subprocess.run(
        ["c++", "-shared", "-fPIC", source, emulator, f"-Wl,-rpath,{emulator.parent}", "-o", runtime], check=True
    )
    found = findings_of(command("doctor", "--no-kernels", "--json"))
    assert found["Runtime"]["text"].startswith("HIP ")
    assert found["Runtime"]["text"].endswith(str(runtime))
    assert found["GPU 1"]["text"].startswith("gfx1151, ")
    assert found["GPU 1"]["text"].endswith(" GiB")
