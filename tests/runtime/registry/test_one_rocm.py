"""Which runtime the provider loads, and what follows it. The runtimes are shells around the emulator."""

import os
import shutil
import subprocess
import sys

import pytest

from rocm_ep._base import paths
from rocm_ep._toolchain.installs import LIBRARY_VARIABLE
from tests.support.compilers import require_target
from tests.support.installs import touch
from tests.support.native import build, build_library, build_library_from_text

SHELL = """#define _DEFAULT_SOURCE
#include <stdlib.h>
int hipInit(unsigned);
__attribute__((constructor)) static void start(void) {
  setenv("ROCM_EP_EMULATE", "gfx1151", 1), hipInit(0), unsetenv("ROCM_EP_EMULATE");
}
"""
WITH_NO_PYTHON = """#include <dlfcn.h>
#include <rocm_ep_provider.h>
int main(int count, char** arguments) {
  const RocmEpProviderApi* (*get_api)(uint32_t);
  int32_t devices;
  *(void**)&get_api = dlsym(dlopen(arguments[1], RTLD_NOW), "rocm_ep_get_provider_api");
  return get_api(ROCM_EP_ABI_VERSION)->count_devices(&devices) || !dlopen(arguments[count - 1], RTLD_NOW | RTLD_NOLOAD);
}
"""
AS_IN_WSL = """#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
int access(const char* path, int mode) {
  return !strcmp(path, "/dev/dxg") ? 0 : !strcmp(path, "/dev/kfd") ? -1 : faccessat(AT_FDCWD, path, mode, 0);
}
"""
OPEN = """import ctypes
from rocm_ep._runtime.registry import open_provider
from rocm_ep._toolchain import installs, libraries
start = lambda: open_provider("ROCMExecutionProvider")
"""


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    source, emulator = tmp_path_factory.mktemp("shell") / "shell.c", paths.library_dir() / "librocm_ep_emulator.so"
    source.write_text(SHELL)
    return build_library(source.with_suffix(".so"), source, emulator, f"-Wl,-rpath,{emulator.parent}")


@pytest.fixture
def install(shell, tmp_path):
    return lambda folder, *others: shutil.copy(shell, touch(tmp_path / folder, *others) / "libamdhip64.so")


def run(statements, **variables):
    """The last line that it prints, or its error."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([sys.executable, "-c", OPEN + statements], env=environment, capture_output=True, text=True)
    return (done.stderr if done.returncode else done.stdout).splitlines()[-1]


def test_a_program_with_no_python_finds_the_wheel_beside_ours(install, tmp_path):
    runtime = install("site/torch/lib", "../__init__.py")
    provider = shutil.copy(paths.library_dir() / "librocm_ep_rocm.so", touch(tmp_path / "site/rocm_ep/_lib"))
    (tmp_path / "main.c").write_text(WITH_NO_PYTHON)
    program = build(tmp_path / "main", tmp_path / "main.c", "-ldl")
    assert subprocess.run([program, provider, runtime], env={}).returncode == 0


def test_a_wheel_that_does_not_load_gives_way_and_the_compiler_follows(install, tmp_path):
    touch(tmp_path / "site/torch/lib", "libamdhip64.so", "libhiprtc.so", "../__init__.py")
    hiprtc = install("site/_rocm_sdk_core/lib", "libhiprtc.so", "../__init__.py").with_name("libhiprtc.so")
    assert run("start(); print(libraries.find_hiprtc())", PYTHONPATH=tmp_path / "site") == str(hiprtc)


def test_a_named_runtime_beats_a_wheel_and_has_no_fallback(install, tmp_path):
    install("site/torch/lib", "../__init__.py")
    statements, variables = "start(); print(libraries.find_loaded_runtime())", {"PYTHONPATH": tmp_path / "site"}
    assert run(statements, **variables, **{LIBRARY_VARIABLE: install("named")}) == f"{tmp_path}/named/libamdhip64.so"
    error = run(statements, **variables, **{LIBRARY_VARIABLE: tmp_path / "absent"})
    assert f"{LIBRARY_VARIABLE} names {tmp_path}/absent, which could not be loaded" in error


def test_a_child_gets_the_rocm_that_only_the_application_knows(install, tmp_path):
    runtime = install("private", "libhiprtc.so")
    statements = f"""if True:
        from rocm_ep._base.isolation import Worker
        ctypes.CDLL({str(runtime)!r})
        with Worker(variables=installs.variables_for_child()) as worker:
            print(worker.call(libraries.find_hiprtc))"""
    assert run(statements) == f"{tmp_path}/private/libhiprtc.so"


@pytest.mark.parametrize(
    ("folder", "miopen"),
    [("torch", "torch/lib/libMIOpen.so"), ("_rocm_sdk_core", "_rocm_sdk_libraries_gfx1151/lib/libMIOpen.so.1")],
)
def test_miopen_comes_from_the_runtimes_install(install, tmp_path, folder, miopen):
    install(f"site/{folder}/lib", "../__init__.py")
    build_library_from_text(touch(tmp_path / "other") / "libMIOpen.so.1", "int other;\n")
    statements = "from rocm_ep._runtime.registry.dnn import why_no_dnn_library as why; print(why(start()))"
    variables = {"PYTHONPATH": tmp_path / "site", "LD_LIBRARY_PATH": tmp_path / "other", "ROCM_EP_DNN_LIBRARY": ""}
    assert f"could not be loaded: {tmp_path}/site/{folder}/lib/libMIOpen.so.1" in run(statements, **variables)
    touch(tmp_path / "site", miopen)
    assert f"{tmp_path}/site/{miopen}: file too short" in run(statements, **variables)


def test_in_wsl_the_runtime_is_told_to_use_librocdxg_if_there_is_one(install, tmp_path, monkeypatch):
    monkeypatch.delenv("HSA_ENABLE_DXG_DETECTION", raising=False)
    wsl = build_library_from_text(tmp_path / "wsl.so", AS_IN_WSL)
    variables = {LIBRARY_VARIABLE: install("rocm"), "LD_PRELOAD": wsl}
    statements = """if True:
        start()
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_char_p
        print(getenv(b"HSA_ENABLE_DXG_DETECTION"))"""
    assert run(statements, **variables) == "None"
    touch(tmp_path / "rocm", "librocdxg.so")
    assert run(statements, **variables) == "b'1'"
    assert run(statements, **variables, HSA_ENABLE_DXG_DETECTION="0") == "b'0'"


@pytest.mark.full
def test_the_self_test_tries_the_runtime_that_only_the_application_knows(install, tmp_path):
    """The emulator refuses AMD's machine code, which is a fault. With no runtime, the test could not be run at all."""
    require_target("gfx1151")
    statements = f"""if True:
        from rocm_ep._base.targets import find_target
        from rocm_ep._runtime.selftest import probes, trial
        ctypes.CDLL({str(install("private"))!r})
        target = find_target("gfx1151")
        probe = probes.probe_for(probes.SimpleLoop.POINTWISE, target)
        (verdict,) = trial.try_probes([probe], target, 0).values()
        print(verdict.obstacle, bool(verdict.fault))"""
    assert run(statements, ROCM_EP_CACHE_DIR=tmp_path / "cache") == "None True"
