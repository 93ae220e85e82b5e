import json
from dataclasses import dataclass

import onnx
import onnx.parser
import pytest

from rocm_ep._tools.cli import main


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    def report(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def error(self):
        """The one message of a failed command."""
        assert self.status == 1, self.err
        assert "Traceback" not in self.err
        (message,) = (line for line in self.err.splitlines() if line.startswith("error: "))
        return message


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """Runs `rocm-ep` in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROCM_EP_EMULATE", "")  # so that it is put back, should the command set it
    monkeypatch.delenv("ROCM_EP_EMULATE")

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def no_gpu(monkeypatch):
    for variable in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(variable, "-1")


@pytest.fixture
def model(tmp_path):
    """y = relu(a + b)"""
    text = """
        <ir_version: 8, opset_import: ["": 17]>
        add_relu (float[n, 3] a, float[3] b) => (float[n, 3] y) {
            total = Add(a, b)
            y = Relu(total)
        }
    """
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"
