"""The real worker processes, around stand-in bindings whose source text says what to do."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rocm_ep._base.errors import CompileError
from rocm_ep._base.targets import find_target
from rocm_ep._toolchain import compilers, installs, libraries, pool
from rocm_ep._toolchain.build import build_kernels, has_compiler
from rocm_ep._toolchain.source import KernelSource

TARGET = find_target("gfx1100")
BINDINGS = """
import json, os, sys, time

class Program:
    def createRef(self): return self

class hiprtc:
    def hiprtcVersion(): pass
    def hiprtcCreateProgram(source, *_):
        program = Program()
        program.script = source.decode().partition("\\n")[2]
        return 0, program
    def hiprtcCompileProgram(program, *_):
        exec(program.script)
        program.code = json.dumps({"pid": os.getpid(), "modules": list(sys.modules)}).encode()
        return (0,)
    def hiprtcGetCodeSize(program): return 0, len(program.code)
    def hiprtcGetCode(program, code): code[:] = program.code
    def hiprtcDestroyProgram(program): pass
"""


@pytest.fixture(scope="module")
def empty_library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "empty.so"
    subprocess.run([os.environ.get("CXX", "c++"), "-shared", "-x", "c++", os.devnull, "-o", path], check=True)
    return path


@pytest.fixture(autouse=True)
def installation(kernels, empty_library, tmp_path, monkeypatch):
    (tmp_path / "hip.py").write_text(BINDINGS)
    library = shutil.copy(empty_library, tmp_path / "libhiprtc.so.6")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.syspath_prepend(tmp_path)
    install = installs.Install(installs.Origin.ROCM_PATH, "6", tmp_path, None, library, None)
    monkeypatch.setattr(installs, "find_compiling_install", lambda: install)
    yield tmp_path
    pool.stop_idle_workers()


def run(script):
    return json.loads(build_kernels([KernelSource("k", (), script)], TARGET).images[0])


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def hang_and_report(path):
    """A script that writes its process ID and scratch folder to `path`, and hangs."""
    return f"open({str(path)!r}, 'w').write(f\"{{os.getpid()}} {{os.environ['TMPDIR']}}\"); time.sleep(60)"


def read_report(path):
    pid, scratch = wait_until(lambda: path.exists() and path.read_text()).split(maxsplit=1)
    return int(pid), Path(scratch)


def test_a_worker_is_light_and_is_reused():
    first, second = run("print('noise')"), run("2")
    assert first["pid"] == second["pid"] != os.getpid()
    assert not {"numpy", "onnx", "rocm_ep", "pytest"} & set(first["modules"])


def test_a_cached_build_starts_no_worker(monkeypatch):
    first = run("1")
    pool.stop_idle_workers()
    monkeypatch.delattr(subprocess, "Popen")
    assert run("1") == first


def test_an_idle_worker_leaves(monkeypatch):
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0.05)
    pid = run("1")["pid"]
    wait_until(lambda: not Path(f"/proc/{pid}").exists())
    assert run("2")["pid"] != pid


def test_a_worker_that_died_while_idle_is_replaced():
    pid = run("1")["pid"]
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert run("2")["pid"] != pid


def test_a_crash_is_an_error_and_the_next_build_works():
    with pytest.raises(CompileError, match=r"(?s)crashed.*gfx1100 \(Aborted: last words\).*ROCM_PATH"):
        run("print('last words', flush=True); os.abort()")
    assert is_running(run("1")["pid"])


def test_a_hang_is_an_error_and_leaves_nothing(monkeypatch, tmp_path):
    run("1")
    monkeypatch.setattr(compilers, "_SECONDS_PER_UNIT", 1.0)
    monkeypatch.setattr(compilers, "_SECONDS_PER_KERNEL", 0.0)
    with pytest.raises(CompileError, match="did not finish compiling for gfx1100 in 1 s"):
        run(hang_and_report(tmp_path / "report"))
    pid, scratch = read_report(tmp_path / "report")
    assert not is_running(pid)
    assert not scratch.exists()


def write_application(folder, script, start="compile()"):
    """It has no __main__ guard, so a worker that imported it would never get to compile."""
    (folder / "application.py").write_text(f"""
import pickle, signal, threading
from rocm_ep._base.targets import find_target
from rocm_ep._toolchain import build, installs, source
signal.signal(signal.SIGINT, signal.default_int_handler)
installs.find_compiling_install = lambda: pickle.loads({pickle.dumps(installs.find_compiling_install())!r})
def compile():
    print(build.build_kernels([source.KernelSource("k", (), {script!r})], find_target("gfx1100")).compiled)
{start}
""")
    return folder / "application.py"


def test_a_thread_can_build_after_the_main_one_has_ended(installation):
    start = "threading.Thread(target=lambda: (threading.main_thread().join(), compile())).start()"
    command = [sys.executable, write_application(installation, "1", start)]
    assert subprocess.check_output(command, stderr=subprocess.STDOUT, timeout=30) == b"1\n"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_busy_worker_leaves_with_its_parent(installation, ending):
    script = write_application(installation, hang_and_report(installation / "report"))
    with subprocess.Popen([sys.executable, script], stderr=subprocess.DEVNULL) as parent:
        pid, scratch = read_report(installation / "report")
        parent.send_signal(ending)
        assert parent.wait(20) == -ending
    wait_until(lambda: not is_running(pid))
    assert not scratch.exists()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_workers_of_its_own():
    pid = run("1")["pid"]
    if (child := os.fork()) == 0:
        status = 1
        try:
            status = int(run("2")["pid"] == pid)
            pool.stop_idle_workers()
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert run("3")["pid"] == pid


def test_a_library_that_does_not_load_is_named():
    libraries.find_hiprtc().write_text("not a library")
    with pytest.raises(CompileError, match=r"libhiprtc.so.6\) could not be loaded.*ROCM_PATH"):
        run("1")


def test_a_python_that_does_not_start_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    with pytest.raises(CompileError, match=r"could not be started.*sys.executable"):
        run("1")


@pytest.mark.parametrize(
    ("name", "module", "finder", "message"),
    [
        ("gfx942", installs, "find_compiling_install", "needs hipRTC.*ROCM_PATH"),
        ("sm_90", libraries, "find_nvrtc", r"needs NVRTC.*rocm-ep\[cuda\]"),
    ],
    ids=["hipRTC", "NVRTC"],
)
def test_a_missing_compiler_is_named_with_its_remedy(monkeypatch, name, module, finder, message):
    assert has_compiler(TARGET)
    monkeypatch.setattr(module, finder, lambda: None)
    assert not has_compiler(find_target(name))
    with pytest.raises(CompileError, match=message):
        build_kernels([KernelSource("k", (), "")], find_target(name))


def test_missing_bindings_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "hip", None)
    with pytest.raises(CompileError, match=r"Python bindings were not found.*pip install hip-python"):
        run("1")
