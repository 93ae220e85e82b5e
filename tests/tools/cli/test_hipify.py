import json
from pathlib import Path

import pytest

MAIN = b"""\
#include "cuda_runtime.h"\r
#include "cuda_utils.h" // caf\xe9\r
__global__ void scale(float* x) { x[threadIdx.x % 32] *= 2; }\r
int main() { cudaErrorCheck(cudaMalloc(&x, 4)); cudaDeviceInit(); scale<<<1, 32>>>(x); }\r
"""
UTILS = b"#define cudaErrorCheck(call) call\nvoid cudaDeviceInit();\n"


@pytest.fixture
def project(command):
    Path("src/.git").mkdir(parents=True)
    for name, content in {"main.cu": MAIN, "cuda_utils.h": UTILS, "build.sh": b"cudaFree", ".git/HEAD": b""}.items():
        Path("src", name).write_bytes(content)
    Path("src/build.sh").chmod(0o755)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_translates_a_tree_and_keeps_its_own_names(command, project):
    outcome = command("hipify", "src", "-o", "out")
    assert outcome.status == 0
    assert outcome.out.startswith("src/main.cu:3: warning: this counts 32 lanes")
    assert outcome.out.endswith("Translated 1 of 3 files, and wrote 3 to out: 0 errors, 1 warning.\n")
    main = MAIN.replace(b'"cuda_runtime.h"', b"<hip/hip_runtime.h>").replace(b"cudaMalloc", b"hipMalloc")
    assert contents("out") == {"main.cu": main, "cuda_utils.h": UTILS, "build.sh": b"cudaFree"}
    assert Path("out/build.sh").stat().st_mode & 0o111


def test_a_second_pass_changes_nothing(command, project):
    Path("src/bare.cu").write_bytes(b"\xef\xbb\xbf__global__ void k() {}\r\n")
    command("hipify", "src", "-o", "out")
    assert contents("out")["bare.cu"].startswith(b"\xef\xbb\xbf#include <hip/hip_runtime.h>\r\n#line 1\r\n__global__")
    assert command("hipify", "src", "-o", "out", "--json").report()["written"] == 0
    assert command("hipify", "out", "-o", "again", "--json").report()["translated"] == 0
    assert contents("again") == contents("out")


def test_writes_what_it_can_and_lists_the_rest(command):
    Path("a.cuh").write_text("#define make(x) cuGreenCtxCreate(x)\nint f() { return cudaFree(cudaGraphFoo(0)); }")
    outcome = command("hipify", "a.cuh", "-o", "b.cuh", "--json")
    assert outcome.status == 1
    problems = [(item["line"], item["message"].split()[0]) for item in json.loads(outcome.out)["problems"]]
    assert problems == [(1, "cuGreenCtxCreate"), (2, "cudaGraphFoo")]
    assert "hipFree(cudaGraphFoo(0))" in Path("b.cuh").read_text()


@pytest.mark.parametrize(
    ("source", "output"),
    [("src", "src"), ("src", "."), ("src", "src/sub"), ("src", "linked"), ("src/main.cu", "src")],
)
def test_never_overwrites_its_input(command, project, source, output):
    Path("src/sub").mkdir()
    Path("src/sub/main.cu").write_text("cudaFree")
    Path("linked").mkdir()
    Path("linked/sub").symlink_to("../src/sub")
    before = contents("src")
    assert "never overwritten" in command("hipify", source, "-o", output).error()
    assert contents("src") == before
