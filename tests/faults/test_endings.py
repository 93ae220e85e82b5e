"""Ctrl-C, and exit while sessions are alive."""

import signal
import time

import pytest

from tests.support.small_models import WHOLE, encoded, on_device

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
