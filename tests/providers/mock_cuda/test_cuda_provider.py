"""The CUDA provider library, on a mock driver. A driver is loaded for good, so each test has its own process."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rocm_ep._base import paths
from rocm_ep._base.targets import find_target
from rocm_ep._toolchain.emulated import compile_emulated
from tests.support.compilers import require_target
from tests.support.native import CHECKOUT, build_library, require_header
from tests.support.plans import kernel_sources

pytestmark = pytest.mark.ci
HERE = Path(__file__).parent


def build_one_image(sources, target):
    text = "\n".join(['#include "types.cuh"', *(source.body for source in sources)])
    headers = {"types.cuh": (paths.kernels_dir() / "types.cuh").read_text()}
    return compile_emulated(text, headers, [source.symbol for source in sources], target)


@pytest.fixture(scope="module")
def python_on_mock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mock-cuda")
    emulator_headers = f"-I{CHECKOUT / 'providers/emulator/runtime'}"
    build_library(folder / "libcuda.so.1", HERE / "driver.cpp", *require_header("cuda.h"), emulator_headers, "-ldl")
    (folder / "image").write_bytes(build_one_image(kernel_sources(), find_target("emulated-gfx1201")))
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(folder),
        "MOCK_CUDA_EMULATOR": str(paths.library_dir() / "librocm_ep_emulator.so"),
        "MOCK_CUDA_IMAGE": str(folder / "image"),
    }

    def run(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=CHECKOUT, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_executors_tests_pass(python_on_mock):
    require_target("sm_90")
    report = python_on_mock("-m", "pytest", "-q", "-pno:cacheprovider", "--device=cuda", "tests/providers/executor")
    assert int(re.search(r"(\d+) passed", report)[1]) > 100


@pytest.mark.parametrize(
    ("options", "launches"),
    [((), "hipGraphLaunch"), (("enable_cuda_graph=0",), " ".join(["hipModuleLaunchKernel"] * 3))],
)
def test_a_repeated_run_is_one_upload_its_launches_one_download_and_one_wait(python_on_mock, options, launches):
    runs = python_on_mock("-m", "tests.providers.mock_cuda.trace_runs", *options).splitlines()
    assert runs[3:] == [f"hipMemcpyHtoDAsync {launches} hipMemcpyDtoHAsync hipStreamSynchronize 0"] * 2


def test_a_growing_sequence_replays_one_graph_and_sets_the_node_that_changes(python_on_mock):
    runs = python_on_mock("-m", "tests.providers.mock_cuda.trace_growth").splitlines()
    launches = [[call for call in run.split() if "Graph" in call or "Launch" in call] for run in runs[4:]]
    assert launches == [["hipGraphExecKernelNodeSetParams", "hipGraphLaunch"]] * 3


def test_the_plugin_serves_nvidias_memory_under_a_name_of_its_own(python_on_mock):
    script = """if True:
        import numpy, onnxruntime, rocm_ep
        name = rocm_ep.register()
        value = onnxruntime.OrtValue.ortvalue_from_numpy(numpy.float32([1, 2]), "cuda")
        shared = rocm_ep.OrtValue.from_dlpack(value)
        print(name, value.numpy(), shared.numpy(), shared.data_ptr() == value.data_ptr())
    """
    assert python_on_mock("-c", script) == "RocmEpCudaExecutionProvider [1. 2.] [1. 2.] True\n"
