"""For tests that build a little C or C++, some of it against the vendors' real headers."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from rocm_ep._base import paths

CHECKOUT = Path(__file__).parents[2]
EXAMPLE_PROVIDER = CHECKOUT / "providers/example/example_provider.c"
_WARNINGS = ("-Wall", "-Wextra", "-Werror")


def build(output, source, *flags):
    """Compiles and links one file, with the public header at hand. Warnings are errors."""
    if source.suffix == ".c":
        compiler = (*shlex.split(os.environ.get("CC", "cc")), "-std=c99", "-pedantic")
    else:
        compiler = (*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20")
    command = [*compiler, *_WARNINGS, f"-I{paths.include_dir()}", source, *flags, "-o", output]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return output


def build_library(output, source, *flags):
    return build(output, source, "-shared", "-fPIC", *flags)


def build_library_from_text(output, text):
    source = output.with_name("source.c")
    source.write_text(text)
    return build_library(output, source)


def require_header(name):
    """The flags that bring a vendor's header into reach. Skips the test where it is not installed."""
    prefixes = (os.environ.get("ROCM_PATH"), os.environ.get("CUDA_PATH"), "/opt/rocm", "/usr/local/cuda")
    folders = [*os.environ.get("GPU_HEADERS", "").split(":"), *(f"{prefix}/include" for prefix in prefixes if prefix)]
    for folder in folders:
        if folder and Path(folder, name).is_file():
            return ("-isystem", folder)
    pytest.skip(f"{name} is not installed. Name its include folder in GPU_HEADERS.")
