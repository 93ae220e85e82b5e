"""The release's files, and the ways to drive rocm-ep that its tests share."""

import contextlib
import io
import os
import subprocess
import sys
import textwrap
from importlib import metadata
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rocm_ep

RELEASE = Path(__file__).with_name("170c5a0")
ROCM, CPU = "ROCMExecutionProvider", "CPUExecutionProvider"


def command(*arguments):
    """What `rocm-ep` prints. It must succeed."""
    (script,) = metadata.distribution("rocm-ep").entry_points.select(group="console_scripts", name="rocm-ep")
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as printed:
        patch.setattr(sys, "argv", ["rocm-ep", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            sys.exit(script.load()())
    assert not stop.value.code, f"rocm-ep {arguments} failed"
    return printed.getvalue()


def python(script, *arguments, **variables):
    """What a script prints in a new process. It must succeed."""
    words = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def session_options(*, cpu_fallback=False):
    options = rocm_ep.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not cpu_fallback)))
    return options


def feeds(rows):
    """For layer.onnx and split.onnx."""
    return {"x": np.random.default_rng(rows).standard_normal((rows, 32), np.float32)}


def assert_matches_cpu(outputs, source, inputs, tolerance=1e-4):
    """`source` names the release's model that ONNX Runtime's CPU provider runs as the reference."""
    reference = onnxruntime.InferenceSession(RELEASE / source, providers=[CPU]).run(None, inputs)
    for actual, expected in zip(outputs, reference, strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected)


def assert_runs(session, source, tolerance=1e-4):
    for inputs in (feeds(1), feeds(37)):
        assert_matches_cpu(session.run(None, inputs), source, inputs, tolerance)
