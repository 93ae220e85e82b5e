"""Builds kernels with clang, for the architectures that the installed hipRTC is too old to know."""

import ctypes
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from rocm_ep._toolchain.compilers import find_compiler
from rocm_ep._toolchain.libraries import find_beside, find_hiprtc
from tests.support.compilers import require_target

PREFIX_VARIABLE = "ROCM_EP_TEST_CLANG"  # a conda environment with clang-22, lld and rocm-device-libs


class Clang:
    """With hipRTC's own header and our options for it."""

    kernels_per_unit = 32

    def __init__(self, arch):
        if not os.environ.get(PREFIX_VARIABLE):
            pytest.skip(f"{PREFIX_VARIABLE} does not name an installation of clang 22")
        self.target, self.prefix = require_target(arch), Path(os.environ[PREFIX_VARIABLE])
        self.command = [self.prefix / "bin" / "clang-22", *find_compiler(self.target).options]
        self.description = subprocess.check_output([self.command[0], "--version"], text=True).splitlines()[0]
        self.identity = f"{self.description} {find_compiler(self.target).identity}"
        self.waves = {}  # for each kernel that it has built, the occupancy that LLVM works out

    def compile(self, unit, cancelled):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for file, text in {**unit.headers, "unit.hip": unit.text, "hiprtc.h": _hiprtc_header()}.items():
                (folder / file).parent.mkdir(exist_ok=True)
                (folder / file).write_text(text)
            flags = (
                *("--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-D__HIPCC_RTC__", "-w"),
                *("-include", "hiprtc.h", "-I.", f"--rocm-device-lib-path={self.prefix}/lib/amdgcn/bitcode"),
                f"-D__AMDGCN_WAVEFRONT_SIZE={self.target.wave_size}",  # the header needs it, and clang has dropped it
                "-Rpass-analysis=kernel-resource-usage",
            )
            command = [*self.command, *flags, "unit.hip", "-o", "unit.co"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr[:4000]
            remarks = re.findall(r"Function Name: (\w+).*?Occupancy \[waves/SIMD\]: (\d+)", done.stderr, re.DOTALL)
            self.waves.update((symbol, int(waves)) for symbol, waves in remarks)
            return (folder / "unit.co").read_bytes()


def _hiprtc_header():
    library = ctypes.CDLL(find_beside(find_hiprtc(), "libhiprtc-builtins.so"))
    size = ctypes.c_uint.in_dll(library, "__hipRTC_header_size").value
    return (ctypes.c_char * size).in_dll(library, "__hipRTC_header").value.decode()
