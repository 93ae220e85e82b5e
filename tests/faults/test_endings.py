"""Ctrl-C, and exit while sessions are alive."""

import signal
import time

import numpy as np
import onnx
import pytest

from tests.support.small_models import WHOLE, encoded, on_device, parse

pytestmark = [pytest.mark.ci, pytest.mark.host_code]

ENDLESS = """g (float[2] x) => (float[2] y) <int64 turns = {1000000000000}> {
    y = Loop(turns, , x) <body = turn (int64 i, bool go, float[2] a) => (bool again, float[2] b) {
        again = Identity(go)
        b = Neg(a)
    }>
}"""


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(3)", 3)])
def test_exit_with_sessions_alive_and_threads_in_mid_run(application, device, ending, status):
    on_device(WHOLE, device)
    process = application(f"""
        import atexit
        idle, busy, running = open_session(), open_session(), threading.Barrier(5)
        idle.cycle = idle
        tensor = rocm_ep.OrtValue.ortvalue_from_numpy(np.ones(9), "cuda", 0)
        def work(rows):
            check(busy, rows)
            running.wait()
            while True:
                check(busy, rows)
        for rows in (1, 2, 3000, 40000):
            threading.Thread(target=work, args=[rows], daemon=True).start()
        running.wait()
        atexit.register(lambda: (check(idle), print("still works")))
        {ending}
    """)
    assert (process.communicate(timeout=60), process.returncode) == (("still works\n", ""), status)


def test_ctrl_c_at_any_moment_of_a_run_leaves_the_session_sound(application, device):
    on_device(WHOLE, device)
    process = application("""
        session = open_session()
        check(session, 500)
        held = session.get_stats()["arena_bytes"]
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for turn in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-4 + turn * 7e-6)
                while True:
                    check(session, 500)
            except KeyboardInterrupt:
                check(session, 1 + turn)
        print(session.get_stats()["arena_bytes"] / held)
    """)
    output, errors = process.communicate(timeout=120)
    assert (errors, process.returncode) == ("", 0)
    assert float(output) <= 2


def test_ctrl_c_ends_the_command_inside_an_endless_loop(application, device, tmp_path):
    (tmp_path / "endless.onnx").write_bytes(encoded(ENDLESS))
    on_device(ENDLESS, device)
    process = application(f"""
        from rocm_ep._tools.cli import main
        main(["run", "endless.onnx", "--provider", {device.provider!r}])
    """)
    assert any(line.startswith("Generated x") for line in process.stderr)
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=20)[1]
    assert process.returncode == 130


# Python 3.12 and later start no thread in an exit handler.
NO_THREADS = """
        def refuse(thread):
            raise RuntimeError("can't create new thread at interpreter shutdown")
        threading.Thread.start = refuse"""
LATE_STARTS = {
    "after the main thread": "threading.Thread(target=lambda: (threading.main_thread().join(), serve())).start()",
    "in an exit handler": "atexit.register(serve); rocm_ep.get_library_path()" + NO_THREADS,
}


@pytest.mark.parametrize("start", LATE_STARTS)
def test_a_first_session_may_start_while_python_ends(application, device, tmp_path, monkeypatch, start):
    """With an empty cache, so that it imports, hashes, self-tests and compiles."""
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "cache"))
    model, weights = parse("g (float[1] x) => (float[m] y) { y = Add(x, w) }"), np.arange(3e6, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "m.onnx")
    process = application(f"""
        import atexit, queue
        def serve():
            feeds, results = dict(x=np.ones(1, "f")), queue.Queue()
            open_session().run_async(None, feeds, lambda outputs, *_: results.put(outputs[0]), None)
            import onnxruntime
            providers = [(rocm_ep.register(), {device.options!r})]
            session = onnxruntime.InferenceSession("m.onnx", providers=providers, enable_fallback=0)
            print(int(results.get()[-1]), int(session.run(None, feeds)[0][-1]),
                  rocm_ep._plugin.library.count_launches())
        {LATE_STARTS[start]}
    """)
    assert (process.communicate(timeout=180), process.returncode) == (("3000000 3000000 1\n", ""), 0)
