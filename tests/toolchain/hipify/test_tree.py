import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rocm_ep._toolchain import hipify


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source é"
    (folder / "inner").mkdir(parents=True)
    (folder / "a.cc").write_bytes(b"// caf\xe9 \xff\r\ncuInit(0);\r\n")
    (folder / "inner/b.cuh").write_bytes(b"CUstream s;")
    (folder / "notes.txt").write_bytes(b"cuInit")
    return folder


def run(source, output, tool=hipify.__path__[0]):
    # -S leaves out site-packages, as in a build with nothing installed.
    return subprocess.run(
        [sys.executable, "-S", tool, source, "-o", output], capture_output=True, text=True, check=False
    )


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_runs_without_the_package_and_keeps_every_other_byte(source, tmp_path):
    tool = shutil.copytree(hipify.__path__[0], tmp_path / "rocm_ep/_toolchain/hipify")
    Path(tool.parent / "__init__.py").write_text("raise SystemExit('imported')")
    result = run(source, tmp_path / "out", tool)
    assert (result.returncode, result.stderr) == (0, "")
    assert contents(tmp_path / "out") == {
        "a.cc": b"// caf\xe9 \xff\r\nhipInit(0);\r\n",
        "inner/b.cuh": b"hipStream_t s;",
        "notes.txt": b"cuInit",
    }


def test_writes_only_what_changed(source):
    output = source / "out"
    run(source, output)
    for name in contents(output):
        os.utime(output / name, (1, 1))
    (source / "inner/b.cuh").write_text("CUevent e;")
    (source / "a.cc").touch()
    assert run(source, output).returncode == 0
    assert [name for name in contents(output) if (output / name).stat().st_mtime != 1] == ["inner/b.cuh"]


def test_fails_with_file_and_line(source, tmp_path):
    (source / "inner/b.cuh").write_text("\ncuGreenCtxCreate();")
    result = run(source, tmp_path / "out")
    assert result.returncode == 1
    assert result.stderr.startswith(f"{source}/inner/b.cuh:2: error: cuGreenCtxCreate ")
    assert not (tmp_path / "out/inner/b.cuh").exists()


def test_never_overwrites_its_input(source):
    before = contents(source)
    result = run(source, source / "inner/..")
    assert result.returncode == 2
    assert "never overwritten" in result.stderr
    assert contents(source) == before


def test_a_missing_folder_is_an_error(tmp_path):
    result = run(tmp_path / "missing", tmp_path / "out")
    assert result.returncode == 2
    assert "is not a folder" in result.stderr
