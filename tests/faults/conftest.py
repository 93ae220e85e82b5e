import subprocess
import sys
import textwrap
import time

import pytest

from tests.support.small_models import WHOLE, encoded

# What every application starts with. It may be started where Ctrl-C is ignored, as in a background job.
PRELUDE = """
import signal, sys, threading, numpy as np, rocm_ep
signal.signal(signal.SIGINT, signal.default_int_handler)
def open_session():
    return rocm_ep.InferenceSession("m.onnx", providers={providers!r}, enable_fallback=0)
def check(session, rows=2):
    x, b = np.arange(3 * rows, dtype="f").reshape(rows, 3) - 4, np.ones(3, "f")
    assert np.array_equal(session.run(None, dict(x=x, b=b))[0], np.maximum(x + b, 0))
    assert session.get_providers()[0] == {providers[0][0]!r}
"""


@pytest.fixture
def subject(device):
    """The device that applications use. A module may fix it."""
    return device


@pytest.fixture
def application(subject, tmp_path):
    """Starts a script in a new process, with a small model beside it."""
    (tmp_path / "m.onnx").write_bytes(encoded(WHOLE))
    started = []

    def start(script, **keywords):
        code = PRELUDE.format(providers=subject.providers()) + textwrap.dedent(script)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, text=True, **pipes, **keywords))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return value

    return wait
