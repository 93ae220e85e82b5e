import os
import subprocess
import sys
import textwrap

import pytest

from tests.support.plugin import registered


@pytest.fixture
def plugin(device):
    with registered(device) as opened:
        yield opened


@pytest.fixture
def python(tmp_path):
    """Runs a script in a new process, in the test's folder. `before` is a command to run Python under."""

    def run(script, *arguments, before=(), status=0, **variables):
        (tmp_path / "app.py").write_text(textwrap.dedent(script))
        command = [*before, sys.executable, "app.py", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def rocm_ep_exec():
    return (sys.executable, "-m", "rocm_ep._tools.cli", "exec")
