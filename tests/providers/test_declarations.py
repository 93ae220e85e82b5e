"""The provider declares the driver's API itself. This holds those declarations to the vendors' real headers."""

import shutil
from pathlib import Path

import pytest

from rocm_ep._toolchain.hipify.tree import hipify_tree
from tests.support.native import CHECKOUT, build, require_header

pytestmark = pytest.mark.ci

PROVIDERS = CHECKOUT / "providers"


def check(vendor, folder, mistake=None):
    """Compiles declarations.cpp. `mistake` is a pair of texts: what to replace in driver.h, and with what."""
    portable = shutil.copytree(PROVIDERS / "cuda/portable", folder / "portable")
    if mistake:
        text = (portable / "driver.h").read_text()
        assert mistake[0] in text
        (portable / "driver.h").write_text(text.replace(*mistake))
    if vendor == "cuda":
        header, flags = "cuda.h", ["-DNODE=CUDA_KERNEL_NODE_PARAMS_v2"]
    else:
        header = "hip/hip_runtime_api.h"
        flags = ["-DNODE=hipKernelNodeParams", "-D__HIP_PLATFORM_AMD__", "-D__HIP_DISABLE_CPP_FUNCTIONS__"]
        hipify_tree(portable, portable := folder / "hipified", strict=True)
    flags += [f"-DVENDOR_HEADER=<{header}>", *require_header(header), f"-I{portable}", f"-I{PROVIDERS / vendor}"]
    build(folder / "declarations.o", Path(__file__).with_name("declarations.cpp"), "-c", *flags)


@pytest.mark.parametrize("vendor", ["cuda", "rocm"])
def test_declarations_match_the_vendors_header(vendor, tmp_path):
    check(vendor, tmp_path)


@pytest.mark.parametrize(
    ("vendor", "right", "wrong"),
    [
        ("cuda", "X(cuMemFree_v2,", "X(cuMemFree,"),
        ("cuda", "CUdeviceptr*, size_t)", "CUdeviceptr*, unsigned)"),
        ("rocm", "X(cuEventRecord, CUevent, CUstream)", "X(cuEventRecord, CUevent)"),
        ("rocm", "X(CU_EVENT_DISABLE_TIMING, 2)", "X(CU_EVENT_DISABLE_TIMING, 1)"),
    ],
)
def test_a_wrong_declaration_is_caught(vendor, right, wrong, tmp_path):
    with pytest.raises(AssertionError, match=r"static.assert|no matching"):
        check(vendor, tmp_path, (right, wrong))
