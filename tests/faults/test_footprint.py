"""What a model with 512 MiB of external weights takes, on disk and in the host's memory."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from rocm_ep._base.cache_upkeep import list_files
from tests.support.operators import Builder, assert_close, noise

pytestmark = [pytest.mark.ci, pytest.mark.host_code]

SIDE, LAYERS = 2048, 32
WEIGHTS_BYTES = LAYERS * SIDE * SIDE * 4

# The emulated device's memory is the host's too, so it is taken off the last peak. It could hide as large a peak
# before it was allocated, so there is also one from when the model has been read.
APPLICATION = """
import pathlib, re, sys, numpy, rocm_ep
from rocm_ep._graph.remembered import open_model
def print_peak():
    print(int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) << 10)
open_model("m.onnx", None, {}, {}).graph
print_peak()
session = rocm_ep.InferenceSession("m.onnx", providers=eval(sys.argv[1]), enable_fallback=0)
numpy.save("y.npy", session.run(None, {"x0": numpy.load("x.npy")})[0])
print_peak()
"""

# A file in memory is resident though no mapping shows it. What the weights are read through is at its largest when
# the plan has been found, before the device's memory is allocated.
PLUGIN_APPLICATION = """
import contextlib, os, pathlib, re, sys, numpy, onnxruntime, rocm_ep
from rocm_ep._plugin.conversation import Conversation
def find_peak():
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) << 10
    for descriptor in pathlib.Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            peak += descriptor.stat().st_size if os.readlink(descriptor).startswith("/memfd:") else 0
    return peak
def answer(self, question, answer=Conversation.answer):
    global before_loading
    reply, before_loading = answer(self, question), find_peak()
    return reply
Conversation.answer = answer
providers = [(rocm_ep.register(), eval(sys.argv[1])[0][1])]
session = onnxruntime.InferenceSession("m.onnx", providers=providers, enable_fallback=0)
numpy.save("y.npy", session.run(None, {"x0": numpy.load("x.npy")})[0])
assert rocm_ep._plugin.library.count_launches()
print(before_loading, find_peak())
"""


def save_layers(folder):
    """Returns the right output."""
    model, expected = Builder(), noise(1, SIDE)
    np.save(folder / "x.npy", expected)
    value, first = model.input(expected), noise(SIDE, SIDE) / np.float32(SIDE**0.5)
    with (folder / "m.data").open("wb") as data:
        for layer in range(LAYERS):
            weights = np.roll(first, layer, axis=0)
            value, expected = model.MatMul(value, weights[:1, :1]), expected @ weights
            tensor = model.constants[-1]
            onnx.external_data_helper.set_external_data(tensor, "m.data", data.tell(), weights.nbytes)
            tensor.ClearField("raw_data")
            tensor.dims[:] = weights.shape
            data.write(weights)
    (folder / "m.onnx").write_bytes(model.proto(value).SerializeToString())
    return expected


@pytest.mark.parametrize("application", [APPLICATION, PLUGIN_APPLICATION], ids=["session", "plugin"])
def test_weights_are_stored_once_and_a_warm_start_holds_less_than_half(device, tmp_path, application):
    if not device.emulate:
        pytest.skip("a vendor's runtime takes hundreds of MiB for itself")
    expected, folder = save_layers(tmp_path), tmp_path / "cache"

    def start(**options):
        command = [sys.executable, "-c", application, repr(device.providers(**options))]
        environment = os.environ | {"ROCM_EP_CACHE_DIR": str(folder)}
        printed = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=True).stdout
        assert_close(np.load(tmp_path / "y.npy"), expected)
        reading, whole = map(int, printed.split())
        print(f"{reading >> 20} MiB before loading, {whole - WEIGHTS_BYTES >> 20} MiB in all")
        return max(reading, whole - WEIGHTS_BYTES)

    start()
    start(tunable_op_enable=0)
    files = list(list_files(folder))
    assert sum(file.kind == "plans" for file in files) == 2
    assert WEIGHTS_BYTES < sum(file.size for file in files) <= 1.2 * WEIGHTS_BYTES
    assert start() <= WEIGHTS_BYTES / 2
    for file in (tmp_path / "m.data", *(file.path for file in files)):  # pytest keeps its folders
        file.unlink()
