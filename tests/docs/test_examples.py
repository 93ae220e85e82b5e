"""Runs the manual's examples as they are written, on the emulated device."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import typer

from rocm_ep._tools.cli import app
from tests.support.compilers import require_target
from tests.support.native import CHECKOUT
from tests.support.operators import Builder, noise

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]

# What cannot run here, and why. The arguments of a rocm-ep command are checked all the same.
NOT_RUN = {
    r"\b(venv|pip install|micromamba|export ROCM_PATH)\b": "it installs, which the CI scripts do with the same lines",
    r"rocm-ep (bench|tune)\b|\btorch\b": "it needs a real GPU",
    r"rocm-ep (zoo --all|conformance)\b|\bpytest\b": "it is a whole suite, which has tests of its own",
    r"\buvicorn\b": "it starts a server",
}
SLOW = r"rocm-ep (zoo \w|doctor)"

# The names that the Python examples take for granted.
PRELUDE = "import numpy, rocm_ep\nimage = numpy.load('image.npy')\nfeeds = {'x': image}\n"
APPLICATION = """import numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx", providers=["CUDAExecutionProvider"])
session.run(None, {"x": numpy.load("image.npy")})
"""


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.strip() and not line.startswith("#")]


def can_run(text):
    return not any(re.search(pattern, text) for pattern in NOT_RUN)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds every file that an example names."""
    model, image = Builder(), noise(1, 3, 8, 8)
    proto = model.proto(model.Softmax(model.Relu(model.Conv(model.input(image, free=[0, 2, 3]), noise(4, 3, 1, 1)))))
    proto.graph.input[0].name = proto.graph.node[0].input[0] = "x"
    proto.graph.output[0].name = proto.graph.node[-1].output[0] = "y"
    proto.graph.node[0].name = "conv"
    onnx.save(proto, tmp_path / "model.onnx")
    model = Builder()
    ids = model.input(np.ones((1, 4), np.int64), free=True)
    onnx.save(model.proto(model.Gather(noise(9, 8), ids)), tmp_path / "encoder.onnx")
    np.save(tmp_path / "image.npy", image)
    (tmp_path / "inputs.json").write_text(f'{{"x": {image.tolist()}}}')
    (tmp_path / "app.py").write_text(APPLICATION)
    (tmp_path / "my-project").mkdir()
    for path in ("kernel.cu", "my-project/fill.cu"):
        (tmp_path / path).write_text("#include <cuda_runtime.h>\n__global__ void fill(int* to) { *to = 1; }\n")
    for name in ("providers", "examples"):
        (tmp_path / name).symlink_to(CHECKOUT / name)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("ROCM_EP_EMULATE", "gfx942")
    return tmp_path


def run(command, folder, **variables):
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    assert "takes over" not in done.stderr


def run_line(line, folder):
    if line.startswith("rocm-ep compile"):
        require_target(re.search(r"--target (\S+)", line)[1])
    own_cache = {"ROCM_EP_CACHE_DIR": str(folder / "cache")} if line.startswith("rocm-ep cache") else {}
    run(["bash", "-c", line], folder, **own_cache)


def quick_examples(page):
    lines = [line for line in commands(page) if can_run(line) and not re.search(SLOW, line)]
    return lines, [block for block in blocks(page, "python") if can_run(block)]


@pytest.mark.ci
@pytest.mark.parametrize("page", [page for page in PAGES if any(quick_examples(page))], ids=lambda page: page.name)
def test_a_pages_examples_run(page, folder):
    lines, scripts = quick_examples(page)
    for line in lines:
        run_line(line, folder)
    if any("compiled.onnx" in script for script in scripts):  # a card's code does not load on the emulated device
        run_line("rocm-ep compile model.onnx --target emulated-gfx942 -o compiled.onnx", folder)
    if scripts:
        run([sys.executable, "-c", "\n".join([PRELUDE, *scripts])], folder)


@pytest.mark.full
@pytest.mark.parametrize(
    "line", sorted({line for page in PAGES for line in commands(page) if can_run(line) and re.search(SLOW, line)})
)
def test_a_slow_example_runs(line, folder, zoo_folder):
    if model := re.search(r"rocm-ep zoo ([\w-]+)", line):
        line = line.replace(model[0], f"{model[0]} --models {shlex.quote(str(zoo_folder(model[1]).parent.absolute()))}")
    run_line(line, folder)


def test_every_command_line_parses(folder, monkeypatch):
    monkeypatch.chdir(folder)
    group = typer.main.get_command(app)
    found = [re.search(r"(?:^|[ /])rocm-ep ([^|&>]*)", line) for page in PAGES for line in commands(page)]
    assert sum(map(bool, found)) > 20
    for name, *arguments in (shlex.split(match[1], comments=True) for match in found if match):
        group.commands[name].make_context(name, arguments)
