import gc
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rocm_ep
from rocm_ep import _compiler
from rocm_ep._base.errors import NeedsInputShapesError, ProviderError
from rocm_ep._runtime.registry import DeviceArray, Stream, open_provider
from rocm_ep._session.runners import ProviderRunner
from rocm_ep._session.supervision import Supervision
from tests.support.small_models import (
    SCALE,
    SPLIT,
    WHOLE,
    assert_runs_as_reference,
    assert_same,
    encoded,
    feeds,
    no_fallback,
    on_device,
    reference,
)

UNRANKED = "g (float[] x) => (float[] y) { y = Relu(x) }"


def test_values_of_every_kind_pass_around_the_gpu(device):
    text = f"""g (float[n, 3] x, float[3] b, bool c) => (y, words, tensors, maps) {{
        scaled = {SCALE}(x)
        text = Cast<to = 8>(scaled)
        sequence = SequenceConstruct(scaled)
        optional = Optional(scaled)
        [gpu] total = Add(scaled, b)
        more = Cast<to = 8>(total)
        words = StringConcat(text, more)
        tensors = SequenceInsert(sequence, total)
        maps = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 5, 6]>(total)
        y = If(c) <
            then_branch = t () => (float[n, 3] r) {{ r = OptionalGetElement(optional) }},
            else_branch = e () => (float[n, 3] s) {{ s = {SCALE}(total) }}>
    }}"""
    session = on_device(text, device)
    assert [item.provider for item in session.get_placement() if item.node == "gpu"] == [device.provider]
    for condition in (True, False):
        assert_runs_as_reference(session, text, feeds() | {"c": np.array(condition)})


def test_a_value_between_gpu_partitions_stays_on_the_gpu(device, monkeypatch):
    kinds, run = [], ProviderRunner.run
    monkeypatch.setattr(ProviderRunner, "run", lambda *call: kinds.append(set(map(type, call[1]))) or run(*call))
    assert_runs_as_reference(on_device(SPLIT, device), SPLIT, feeds())
    assert kinds == [{np.ndarray}, {np.ndarray, DeviceArray}]


def test_only_the_needed_partitions_run(device):
    session = on_device(SPLIT, device)
    assert_runs_as_reference(session, SPLIT, feeds())
    everything = session.get_stats()["launches"]
    assert_runs_as_reference(session, SPLIT, feeds(), ["early"])
    assert 0 < session.get_stats()["launches"] < everything


def test_stats_progress_and_the_cache(device, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path))
    reports = []
    watching = Supervision(lambda *report: reports.append(report))
    session = rocm_ep.InferenceSession(
        encoded(WHOLE), no_fallback(), device.providers(), enable_fallback=0, _supervision=watching
    )
    compiled = session.get_stats()["kernels_compiled"]
    assert (compiled > 0, reports[-1], session.get_stats()["launches"]) == (True, (compiled, compiled), 0)
    for rows in range(1, 6):
        assert_runs_as_reference(session, WHOLE, feeds(rows))
    stats = session.get_stats()
    assert (stats["kernels_compiled"], stats["launches"] > 0, stats["arena_bytes"] > 0) == (compiled, True, True)
    assert on_device(WHOLE, device).get_stats()["kernels_compiled"] == 0


def test_an_unknown_rank_compiles_once_per_rank_at_run_time(device, compiles):
    session = on_device(UNRANKED, device, no_fallback())
    assert not compiles
    for shape in ((3,), (5,), (2, 3), (4, 1), (7,)):
        assert_runs_as_reference(session, UNRANKED, {"x": np.random.default_rng(0).standard_normal(shape, np.float32)})
    assert [graph.types["x"].shape for graph in compiles] == [(None,), (None, None)]


def test_a_shape_of_unknown_length_compiles_once_per_length(device, compiles):
    text = "g (float[n] x, int64[k] shape) => (float[] y) { a = Reshape(x, shape) y = Relu(a) }"
    session = on_device(text, device, no_fallback())
    for shape in ([6], [2, 3], [4, 2], [8]):
        x = np.arange(np.prod(shape), dtype=np.float32) - 2
        assert_runs_as_reference(session, text, {"x": x, "shape": np.int64(shape)})
    assert list(dict.fromkeys(graph.types["shape"].shape for graph in compiles)) == [(1,), (2,)]


def test_a_wrongly_inferred_rank_is_corrected(device):
    text = """g (int64 n, float[] x) => (y) {
        last, rows = Loop(n, , x) <body = b (int64 i, bool c, float v) => (d, w, row) {
            d = Identity(c) text = Cast<to = 8>(v) w = Cast<to = 1>(text) row = Identity(w) }>
        y = Relu(rows) }"""
    session = on_device(text, device)
    assert session.get_placement()[-1].provider == device.provider
    assert_same(session.run(None, {"n": np.array(1), "x": np.float32([0, 2])}), [np.float32([[0, 2]])])


def test_a_partition_that_no_shape_settles_is_an_error(device, monkeypatch):
    def refuse(*arguments, **keywords):
        raise NeedsInputShapesError

    monkeypatch.setattr(_compiler, "compile_partition", refuse)
    with pytest.raises(rocm_ep.Error, match="cannot tell the rank"):
        on_device(UNRANKED, device).run(None, {"x": feeds()["x"]})


@pytest.mark.parametrize(
    "text", [WHOLE, SPLIT, WHOLE.replace("float[n, 3]", "float[]")], ids=["whole", "split", "late"]
)
def test_many_threads(device, text):
    session, expected = on_device(text, device), reference(text)

    def work(seed):
        inputs = feeds(1 + seed % 5, seed)
        assert_same(session.run(None, inputs), expected.run(None, inputs))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(160)))


def test_a_whole_model_makes_two_python_calls_before_its_provider(device):
    session, inputs, calls = on_device(WHOLE, device, no_fallback()), feeds(), []
    session.run(None, inputs)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_qualname))
    try:
        session.run(["y"], inputs)
    finally:
        sys.setprofile(None)
    assert calls[:3] == ["InferenceSession.run", "Engine.run", "Executable.run"]


def test_terminate_stops_a_gpu_run(device):
    session, options = on_device(WHOLE, device), rocm_ep.RunOptions()
    session.run(None, feeds(), options)
    options.terminate = True
    with pytest.raises(ProviderError, match="terminate"):
        session.run(None, feeds(), options)


@pytest.mark.timeout(120)
def test_terminate_stops_a_loop_on_the_gpu(device):
    text = """g (float[3] x, int64 turns) => (float[3] y) { y = Loop(turns, , x) <
        body = turn (int64 i, bool go, float[3] a) => (bool more, float[3] b) { more = Identity(go) b = Neg(a) }> }"""
    session, options = on_device(text, device, no_fallback()), rocm_ep.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(ProviderError, match="terminate"):
        session.run(None, {"x": feeds()["b"], "turns": np.array(2**40)}, options)
    assert_runs_as_reference(session, text, {"x": feeds()["b"], "turns": np.array(3)})


def test_a_callers_stream(device):
    stream = Stream(open_provider(device.provider))
    session = on_device(WHOLE, device, no_fallback(), has_user_compute_stream=1, user_compute_stream=stream.handle)
    for _ in range(2):
        assert_runs_as_reference(session, WHOLE, feeds())


def test_dropping_a_session_frees_the_device_at_once(device):
    session = on_device(SPLIT, device)
    session.run(None, feeds())
    provider = weakref.ref(session._engine.opened[device.provider].provider)
    gc.disable()
    try:
        del session
        assert provider() is None
    finally:
        gc.enable()


def test_a_warm_start_imports_neither_onnx_nor_onnxruntime(device, tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(encoded(WHOLE))
    rocm_ep.InferenceSession(path, providers=device.providers())
    code = f"""if True:
        import sys, rocm_ep
        session = rocm_ep.InferenceSession(sys.argv[1], providers={device.providers()!r})
        print(session.run(None, dict(x=[[1, -5, 3]], b=[1, 1, 1]))[0], *{{"onnx", "onnxruntime"}} & set(sys.modules))"""
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("[[2. 0. 4.]]\n", "")
