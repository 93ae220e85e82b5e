import gc
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rocm_ep
from rocm_ep._runtime.profile import recorder
from tests.support.small_models import CPU, SPLIT, WHOLE, assert_runs_as_reference, feeds, on_cpu, on_device

pytestmark = pytest.mark.host_code


@pytest.fixture
def options(tmp_path):
    options = rocm_ep.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "né w")
    return options


def events_of(path, category):
    return [event for event in json.loads(Path(path).read_text()) if event["cat"] == category]


def test_kernels_are_traced_to_nodes_and_lie_inside_their_partitions(device, options):
    before = time.time_ns()
    session = on_device(SPLIT, device, options)
    assert before <= session.get_profiling_start_time_ns() <= time.time_ns()
    assert_runs_as_reference(session, SPLIT, feeds())
    path = session.end_profiling()

    (run,), partitions, kernels = (events_of(path, category) for category in ("Session", "Node", "Kernel"))
    assert [part["args"]["provider"] for part in partitions] == [device.provider, CPU, device.provider]
    assert partitions[1]["args"]["nodes"] == ["scale"]
    assert [kernel["args"]["nodes"] for kernel in kernels] == [["add", "relu"], ["multiply"]]
    for inner, outer in [*zip(kernels, partitions[::2], strict=True), *((part, run) for part in partitions)]:
        assert inner["dur"] > 0
        assert outer["ts"] <= inner["ts"]
        assert inner["ts"] + inner["dur"] <= outer["ts"] + outer["dur"] + 0.01


def test_every_run_of_every_thread_is_recorded_even_with_graph_replay(device, options):
    chain = "chain (float[n, 3] x, float[3] b) => (float[n, 3] y) { s = Softmax<axis = 0>(x)\n"
    chain += "t = Softmax(s)\n u = Softmax<axis = 0>(t)\n y = Add(u, b) }"
    session = (
        on_device(chain, device, options, enable_hip_graph=1) if device.emulate else on_device(chain, device, options)
    )
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: assert_runs_as_reference(session, chain, feeds()), range(9)))
    launches = session.get_stats()["launches"]
    path = session.end_profiling()
    assert launches >= 3
    assert (len(events_of(path, "Session")), len(events_of(path, "Kernel"))) == (9, 9 * launches)

    assert_runs_as_reference(session, chain, feeds())
    assert session.end_profiling() == ""
    assert len(events_of(path, "Session")) == 9


def test_dropped_sessions_write_a_file_each(options, tmp_path):
    for session in [on_cpu(WHOLE, options) for _ in range(3)]:
        session.run(None, feeds())
    del session
    gc.collect()
    assert [len(events_of(path, "Session")) for path in tmp_path.glob("né w_*.json")] == [1, 1, 1]


def test_a_profile_is_bounded(options, monkeypatch, caplog):
    monkeypatch.setattr(recorder, "_MOST_EVENTS", 6)
    session = on_cpu(WHOLE, options)
    for _ in range(10):
        session.run(None, feeds())
    assert len(events_of(session.end_profiling(), "Session")) == 3
    assert caplog.text.count("not recorded") == 1


def test_a_bad_prefix_is_refused_before_any_run(options, tmp_path):
    options.profile_file_prefix = str(tmp_path / "missing" / "profile")
    with pytest.raises(rocm_ep.Error, match=r"No such file.*profile_file_prefix"):
        on_cpu(WHOLE, options)


def test_profiling_is_off_by_default():
    session = on_cpu(WHOLE)
    assert (session.end_profiling(), session.get_profiling_start_time_ns()) == ("", 0)
