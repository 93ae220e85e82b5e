import os
import signal
import time

import pytest

from rocm_ep._base.isolation import Worker, WorkerError, run_isolated


def test_a_worker_lasts_until_a_call_goes_wrong():
    core = min(os.sched_getaffinity(0))
    worker = Worker([core])
    first = worker.call(os.getpid)
    assert worker.call(os.getpid) == first != os.getpid()
    with pytest.raises(WorkerError, match="ValueError"):
        worker.call(int, "x")
    assert worker.call(os.getpid) != first
    assert worker.call(os.sched_getaffinity, 0) == {core}
    worker.stop()


def test_a_function_may_die_or_hang():
    with pytest.raises(WorkerError, match="Its process died: Killed"):
        run_isolated(signal.raise_signal, signal.SIGKILL)
    with pytest.raises(WorkerError, match=r"Stopped after 0\.1 s"):
        run_isolated(time.sleep, 60, timeout=0.1)


def test_a_warm_up_is_not_waited_for_and_its_outcome_is_dropped(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    with Worker() as worker:
        worker.warm_up(gate.read_text)
        worker.warm_up(int, "not a number")
        worker.warm_up(os.chdir, tmp_path)
        gate.write_text("open")
        assert worker.call(os.getcwd, timeout=60) == str(tmp_path)
        worker.warm_up(os.abort)
        with pytest.raises(WorkerError, match="Its process died: Aborted"):
            worker.call(os.getcwd, timeout=60)
