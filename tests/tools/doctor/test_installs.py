"""What the doctor says of several installs, given the libraries that starting the runtime loaded."""

import sys

import pytest

from rocm_ep._toolchain import installs
from rocm_ep._tools.doctor import driver
from rocm_ep._tools.doctor import installs as checks
from rocm_ep._tools.doctor.runtime import GpuRuntime
from tests.support.installs import touch

TORCH, OPT = "site/torch/lib", "opt/rocm/lib"
IN_TORCH, IN_OPT = f"{TORCH}/libamdhip64.so", f"{OPT}/libamdhip64.so.7.2.1"


@pytest.fixture
def examine(tmp_path, monkeypatch):
    """On a machine with PyTorch's wheel and /opt/rocm."""
    touch(tmp_path, IN_TORCH, IN_OPT, f"{OPT}/libhiprtc.so.7", f"{OPT}/libhsa-runtime64.so.1")
    touch(tmp_path / TORCH, "libhiprtc.so", "libhsa-runtime64.so", "../__init__.py")
    (tmp_path / "site/torch/version.py").write_text("cuda = None\nhip = '6.4.1'\n")
    monkeypatch.setattr(installs, "_ROOT", tmp_path)
    monkeypatch.setattr(driver, "_ROOT", tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *sys.path])
    for name in ("ROCM_PATH", "LD_LIBRARY_PATH", "HSA_ENABLE_DXG_DETECTION", installs.LIBRARY_VARIABLE):
        monkeypatch.delenv(name, raising=False)
    ours = lambda: [each for each in installs.list_installs() if each.folder.is_relative_to(tmp_path)]  # noqa: E731
    monkeypatch.setattr(checks, "list_installs", ours)

    def report(*loaded):
        runtime = GpuRuntime("ROCMExecutionProvider", "", (), libraries=tuple(tmp_path / name for name in loaded))
        lines = {
            found.topic: f"{found.status}: {found.text} {found.fix or ''}" for found in checks.check_installs(runtime)
        }
        return {topic: line.replace(str(tmp_path), "").strip() for topic, line in lines.items()}

    return report


def test_it_lists_each_and_says_why_one_is_used(examine, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "opt/rocm"))
    assert examine(IN_TORCH, f"{TORCH}/libhsa-runtime64.so") == {
        "Install 1": "ok: HIP 6.4.1 in /site/torch/lib (PyTorch's wheel): "
        "used, because `import torch` loads it, and a process can hold only one",
        "Install 2": "ok: HIP 7.2.1 in /opt/rocm/lib (from ROCM_PATH): not used",
    }


def test_a_wheel_that_is_not_used_clashes(examine, monkeypatch, tmp_path):
    report = examine(IN_OPT)
    assert report["Install 1"].endswith("it could not be loaded")
    assert report["Clash"].startswith("warning: a program that also imports PyTorch's wheel gets two HIP runtimes")
    monkeypatch.setenv(installs.LIBRARY_VARIABLE, str(tmp_path / IN_OPT))
    assert f"Unset {installs.LIBRARY_VARIABLE}" in examine(IN_OPT)["Clash"]


@pytest.mark.parametrize("stranger", [IN_OPT, f"{OPT}/libhsa-runtime64.so.1"])
def test_a_part_of_another_install_clashes(examine, stranger):
    assert f"/{stranger} was loaded, though /{TORCH} has its own" in examine(IN_TORCH, stranger)["Clash"]


def test_a_wrong_rocm_path_and_a_borrowed_compiler(examine, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / OPT))
    (tmp_path / TORCH / "libhiprtc.so").unlink()
    report = examine(IN_TORCH)
    assert report["ROCM_PATH"].startswith("warning: /opt/rocm/lib holds no HIP runtime")
    assert report["hipRTC"].startswith("warning: /site/torch/lib has none, so the one in /opt/rocm/lib compiles")


def test_wsl_with_no_card_gets_the_next_step(examine, monkeypatch, tmp_path):
    touch(tmp_path, "dev/dxg")
    assert "HIP 6.4.1 needs AMD's WSL build" in examine(IN_TORCH)["WSL"]
    (tmp_path / "site/torch/version.py").write_text("cuda = None\nhip = '7.2.1'\n")
    assert "is not installed" in examine(IN_TORCH)["WSL"]
    touch(tmp_path / OPT, "librocdxg.so")
    assert f"ln -s /{OPT}/librocdxg.so /{TORCH}/librocdxg.so" in examine(IN_TORCH)["WSL"]
    assert "Windows driver" in examine(IN_TORCH, f"{OPT}/librocdxg.so")["WSL"]
    monkeypatch.setenv("HSA_ENABLE_DXG_DETECTION", "0")
    assert "HSA_ENABLE_DXG_DETECTION is '0'" in examine(IN_TORCH)["WSL"]
