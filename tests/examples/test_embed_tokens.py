"""The C example: a compiled MiniLM through ONNX Runtime's C API."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rocm_ep
from rocm_ep._base.targets import find_target
from rocm_ep._runtime.compiled_model.compile import compile_model
from rocm_ep._runtime.registry import open_provider
from rocm_ep._tools.zoo.accuracy import relative_error
from tests.support.native import CHECKOUT, build, require_header

pytestmark = [pytest.mark.ci, pytest.mark.host_code]


def test_it_embeds_with_no_python_and_no_compiler(device, zoo_folder, tmp_path):
    headers, model = require_header("onnxruntime_c_api.h"), zoo_folder("minilm") / "model.onnx"
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.1.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    source = CHECKOUT / "examples/embed_tokens.c"
    program = build(tmp_path / "embed_tokens", source, *headers, library, f"-Wl,-rpath,{tmp_path}")
    target = open_provider(device.provider).target
    compile_model(model, tmp_path / "minilm.onnx", [find_target(target)], device.options)

    def run(tokens, **variables):
        kept = ("ROCM_EP_EMULATE", "ORT_DISABLE_TELEMETRY", "LD_LIBRARY_PATH", *["ROCM_PATH"] * (not device.emulate))
        environment = {name: os.environ[name] for name in kept if name in os.environ} | variables
        command = [program, rocm_ep.get_library_path(), "minilm.onnx", *map(str, tokens)]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    reference = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for tokens in ([101, 7592, 2088, 102], [101, 1037, 4937, 2003, 6680, 2006, 1996, 10682, 1012, 102]):
        done, ids = run(tokens, LD_DEBUG="files"), np.int64([tokens])
        assert done.returncode == 0, done.stderr[-2000:]
        (hidden,) = reference.run(None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})
        assert relative_error([np.float32(done.stdout.split())], [hidden[0].mean(axis=0)]) < 1e-4
        loaded = {Path(line.split()[-1]).name for line in done.stderr.splitlines() if "calling init:" in line}
        assert "librocm_ep_onnxruntime.so" in loaded
        assert not [name for name in loaded if "python" in name or "rtc" in name]

    if device.emulate:
        done = run([101, 102], ROCM_EP_EMULATE="gfx1151")
        assert done.returncode == 1
        assert f"compiled for {target}, and this device is emulated-gfx1151" in done.stderr
