"""Holds the DNN layer's declarations to the vendors' real headers, where those are installed."""

from pathlib import Path

import pytest

from rocm_ep._toolchain.hipify.tree import hipify_tree
from tests.support.native import CHECKOUT, build, require_header

PROVIDERS = CHECKOUT / "providers"


def check(folder, portable, vendor, header, *flags):
    flags = (*flags, f"-DVENDOR_HEADER=<{header}>", *require_header(header), f"-I{portable}", f"-I{PROVIDERS / vendor}")
    source = Path(__file__).with_name("declarations.cpp")
    assert build(folder / "declarations.o", source, "-c", "-Wno-deprecated-declarations", *flags).exists()


@pytest.mark.full
def test_cudnn(tmp_path):
    flags = ("-DRESULT=cudnnConvolutionFwdAlgoPerf_t", "-DLAST_FIELD=mathType", *require_header("cuda_runtime_api.h"))
    check(tmp_path, PROVIDERS / "cuda/portable", "cuda", "cudnn.h", *flags)


@pytest.mark.ci
def test_miopen(tmp_path):
    hipify_tree(PROVIDERS / "cuda/portable", tmp_path / "hipified", strict=True)
    flags = ("-DRESULT=miopenConvAlgoPerf_t", "-DLAST_FIELD=time", "-D__HIP_PLATFORM_AMD__")
    check(tmp_path, tmp_path / "hipified", "rocm", "miopen/miopen.h", *flags, *require_header("hip/hip_runtime_api.h"))
