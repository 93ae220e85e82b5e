"""An application starts the real HIP runtime and compiles a model, on a copy of each kind of install."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from tests.support import installs
from tests.support.small_models import parse

APPLICATION = """
import json, pathlib, sys
import rocm_ep
from rocm_ep._base.targets import find_target
from rocm_ep._runtime.compiled_model.compile import compile_model
from rocm_ep._toolchain import installs, pool

installs._ROOT = pathlib.Path.cwd()
exec(sys.argv[1])
compiled = compile_model(pathlib.Path("model.onnx"), pathlib.Path("compiled.onnx"), [find_target("gfx1100")], {})
children = [worker.process._process.pid for worker in pool._pool._workers]
maps = {str(pid): pathlib.Path(f"/proc/{pid}/maps").read_text() for pid in ("self", *children)}
print(json.dumps({"kernels": compiled.kernels_compiled, "maps": maps, "imports_torch": "torch" in sys.modules}))
"""
SESSION = "rocm_ep.InferenceSession('model.onnx', providers=['ROCMExecutionProvider'])"
PLUGIN = "rocm_ep.register()"
RUNTIME = {"libamdhip64", "libhsa-runtime64", "libamd_comgr"}
COMPILER = {"libhiprtc", "libamd_comgr"}


@pytest.fixture(scope="module")
def torch(tmp_path_factory):
    return installs.copy_as_torch(tmp_path_factory.mktemp("site"))


@pytest.fixture
def run(tmp_path):
    """Runs the statements, then compiles. Each process must hold the given parts of ROCm, from `folder` alone."""
    onnx.save(parse("g (float[4] x) => (float[4] y) { y = Sin(x) }"), tmp_path / "model.onnx")
    source = installs.require_real_rocm()
    environment = {name: value for name, value in os.environ.items() if name not in ("ROCM_PATH", "LD_LIBRARY_PATH")}
    environment["ROCM_EP_CACHE_DIR"] = str(tmp_path / "cache")
    if (source.parent / "conda-meta").exists():  # its build needs a newer one than the system may have
        environment["LD_PRELOAD"] = str(source / "libstdc++.so.6")

    def run_application(statements, folder, parts=RUNTIME, **variables):
        variables = environment | {name: str(value) for name, value in variables.items()}
        command = [sys.executable, "-c", APPLICATION, statements]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        assert report["kernels"] > 0
        own, *workers = map(list_rocm, report["maps"].values())
        assert own == sorted((name, folder) for name in parts)
        assert workers
        assert all(worker == sorted((name, folder) for name in COMPILER) for worker in workers)
        return report

    return run_application


def list_rocm(maps):
    files = {Path(line.split(maxsplit=5)[-1]) for line in maps.splitlines()}
    return sorted((name, file.parent) for file in files if (name := file.name.partition(".")[0]) in RUNTIME | COMPILER)


@pytest.mark.parametrize(
    "statements",
    [
        pytest.param(f"import torch; {SESSION}", marks=pytest.mark.ci, id="torch, session"),
        pytest.param(f"{SESSION}; import torch", marks=pytest.mark.ci, id="session, torch"),
        pytest.param(f"import torch; {PLUGIN}", marks=pytest.mark.full, id="torch, plugin"),
        pytest.param(f"{PLUGIN}; import torch", marks=pytest.mark.full, id="plugin, torch"),
    ],
)
def test_pytorchs_wheel_is_the_only_rocm_whatever_the_order(run, torch, statements):
    other = installs.require_real_rocm()
    run(statements, torch, PYTHONPATH=torch.parents[1], ROCM_PATH=other.parent)


@pytest.mark.full
def test_pytorchs_wheel_serves_without_being_imported(run, torch, tmp_path):
    other = installs.copy_as_full_install(tmp_path / "other/lib")
    assert not run(SESSION, torch, PYTHONPATH=torch.parents[1], LD_LIBRARY_PATH=other)["imports_torch"]


@pytest.mark.full
def test_the_rocm_sdk_wheels(run, tmp_path):
    folder = installs.copy_as_rocm_sdk(tmp_path / "site")
    (runtime,) = folder.glob("libamdhip64.so*")
    as_torch_does = f"import ctypes; ctypes.CDLL({str(runtime)!r}, ctypes.RTLD_GLOBAL)"
    other = installs.require_real_rocm()
    run(f"{SESSION}; {as_torch_does}", folder, PYTHONPATH=tmp_path / "site", ROCM_PATH=other.parent)


@pytest.mark.full
def test_a_conda_environment(run, tmp_path):
    folder = installs.copy_as_full_install(tmp_path / "conda/lib")
    site = installs.touch(folder / "python3.11/site-packages", "../../../conda-meta/history")
    run(SESSION, folder, PYTHONPATH=site)


@pytest.mark.full
def test_rocm_path(run, tmp_path):
    run(SESSION, installs.copy_as_full_install(tmp_path / "rocm/lib"), ROCM_PATH=tmp_path / "rocm")


@pytest.mark.full
@pytest.mark.parametrize(
    ("place", "copy"),
    [
        pytest.param("opt/rocm/lib", installs.copy_as_full_install, id="AMD, Arch"),
        pytest.param("opt/rocm/core-7.14/lib", installs.copy_as_runtime_packages, id="AMD, with no links"),
        pytest.param(f"usr/lib/{platform.machine()}-linux-gnu", installs.copy_as_runtime_packages, id="Debian"),
        pytest.param("usr/lib64", installs.copy_as_runtime_packages, id="Fedora"),
    ],
)
def test_the_systems_packages(run, tmp_path, place, copy):
    """Only Python's search can be given another root, so the runtime that it finds is then named to the provider."""
    folder = copy(tmp_path / place)
    if place.startswith("usr"):
        (installs.touch(tmp_path / "etc") / "ld.so.cache").write_text(f"\0/{place}/libamdhip64.so.6\0")
    name_it = "import os; os.environ[installs.LIBRARY_VARIABLE] = str(installs.list_installs()[0].runtime)"
    run(f"{name_it}; {SESSION}", folder)
