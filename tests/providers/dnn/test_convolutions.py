"""The DNN library inside plans, and as a candidate of the tuner."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from rocm_ep._base.errors import InputError
from rocm_ep._base.targets import find_target
from rocm_ep._compiler.selection.tuning import Convolver
from rocm_ep._compiler.tuning_file import DEFAULT, LIBRARY, Record, add_records, read_records, store
from rocm_ep._graph.load import load_model
from rocm_ep._runtime.registry import Memory, open_provider
from rocm_ep._runtime.registry.host import read_compile_options
from rocm_ep._runtime.tuner import library, whole_runs
from rocm_ep._runtime.tuner.agreement import Judge
from rocm_ep._runtime.tuner.subject import subjects
from rocm_ep._runtime.tuner.timed_plan import TimedPlan
from rocm_ep._tools.zoo.accuracy import relative_error
from rocm_ep._tools.zoo.catalogue import MODEL_FILE, find_model, model_names
from tests.conftest import DEVICES
from tests.support.operators import Builder, assert_close, cpu_provider, gpu_session, noise

EMULATED = DEVICES["gfx1201"]
CONVOLUTIONAL = ("detr", "light-", "ocr-", "resnet50")


@pytest.fixture(autouse=True)
def own_tuning_file(monkeypatch, tmp_path):
    """Winners would change the kernels of other tests, which share this cache."""
    monkeypatch.setattr(store, "folder", lambda: tmp_path / "tuning")


def network(dtype=np.float32, layers=({"pads": [1, 1, 1, 1]},), size=(8, 6, 5)):
    model, channels = Builder(), size[0]
    value = model.input(noise(1, *size, dtype=dtype), free=[0, 2, 3])
    for seed, layer in enumerate(layers):
        attributes = {"kernel_shape": [3, 3], "group": 1} | layer
        weights = noise(channels, channels // attributes["group"], *attributes["kernel_shape"], seed=seed)
        weights /= np.sqrt(weights[0].size)
        value = model.Relu(model.Conv(value, weights.astype(dtype), noise(channels, dtype=dtype), **attributes))
    return model.proto(value), model.feeds


def subject_of(proto, device, **options):
    provider = open_provider(device.provider, device.options | options)
    graph, target = load_model(proto).typed, find_target(provider.target)
    return provider, next(subjects(graph, target, read_compile_options(provider.options)))


def choose_the_library(proto, feeds, device, **options):
    """Writes what a tuner would, had the library won everywhere."""
    provider, subject = subject_of(proto, device, **options)
    sites = TimedPlan(provider, subject.observe(convolver=Convolver.OURS), None).time(list(feeds.values()))
    add_records(provider.target, [Record(*site, LIBRARY, 1, 1, 2) for site in sites])


def library_calls(session, proto, feeds, precision=None):
    """Also checks the result."""
    ((runner,),) = (pipeline.runners for pipeline in session._engine._pipelines.values())
    launches = []
    (actual,) = runner.executable.run_bound([feeds["x0"]], [Memory.HOST], timed=launches)
    assert launches
    assert_close(actual, cpu_provider(proto)(feeds)[0], precision=precision)
    return sum(launch.kernel == "library_convolution" for launch in launches)


@pytest.mark.ci
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_it_matches_the_cpu_on_each_kind_of_convolution(dnn_device, dtype):
    layers = (
        {"pads": [1, 1, 1, 1]},
        {"pads": [1, 1, 1, 1]},
        {"pads": [2, 0, 2, 0], "dilations": [2, 1], "strides": [1, 2], "group": 2},
        {"kernel_shape": [1, 1]},
        {"pads": [0, 0, 1, 1]},  # uneven, which no library can do
    )
    proto, feeds = network(dtype, layers, (24, 9, 12))
    choose_the_library(proto, feeds, dnn_device)
    session = gpu_session(proto, dnn_device)
    assert library_calls(session, proto, feeds) == 4
    for _ in range(5):  # by now a plan of our own kernels alone would be a graph
        assert_close(session.run(None, feeds)[0], cpu_provider(proto)(feeds)[0])


@pytest.mark.ci
@pytest.mark.host_code
def test_fp16_enable_gives_it_only_what_is_kept_as_float16_anyway(dnn_device):
    proto, feeds = network(layers=({"pads": [1, 1, 1, 1]}, {}))
    choose_the_library(proto, feeds, dnn_device, fp16_enable="1")
    assert library_calls(gpu_session(proto, dnn_device, fp16_enable=1), proto, feeds, "float16") == 1


@pytest.mark.full
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", [name for name in model_names() if name.startswith(CONVOLUTIONAL)])
def test_it_matches_our_kernels_on_the_zoos_convolutions(dnn_device, zoo_folder, name, precision):
    if dnn_device.emulate and name != "ocr-classifier":
        pytest.skip("the stand-in is too slow for it")
    model, folder = find_model(name), zoo_folder(name)
    options = {"use_tf32": "0", "fp16_enable": str(int(precision == "float16"))}
    provider, subject = subject_of(folder / MODEL_FILE, dnn_device, **options)
    feeds = model.sample(folder).feeds
    inputs = [feeds[name] for name in subject.graph.inputs]
    own, theirs = (TimedPlan(provider, subject.observe(convolver=convolver), None) for convolver in Convolver)
    launches = []
    theirs._executable.run_bound(inputs, [Memory.DEVICE] * theirs._output_count, timed=launches)
    calls = sum(launch.kernel == "library_convolution" for launch in launches)
    assert calls == sum(timing.launches for timing in own.time(inputs).values()) > 0
    pairs = zip(theirs.checked_outputs(inputs).values(), own.checked_outputs(inputs).values(), strict=True)
    worst = max(relative_error([actual], [expected]) for actual, expected in pairs)
    print(f"{name}, {precision}: {calls} convolutions, off by at most {worst:.1e}")
    assert worst < model.tolerance[precision]


@pytest.mark.ci
@pytest.mark.parametrize("channels", [2, 8], ids=["input channels first", "input channels last"])
@pytest.mark.parametrize(("arch", "layout"), [("gfx942", "NHWC"), ("gfx1201", "NCHW")])
def test_it_gets_the_layout_of_the_cards_fast_solvers(emulated, monkeypatch, arch, layout, channels):
    monkeypatch.setenv("ROCM_EP_EMULATE", arch)
    model = Builder()
    proto = model.proto(model.Conv(model.input(noise(2, channels, 6, 5)), noise(8, channels, 3, 2)))
    choose_the_library(proto, model.feeds, DEVICES[arch])
    assert library_calls(gpu_session(proto, DEVICES[arch]), proto, model.feeds) == 1
    assert emulated.of("layout") == [layout]


@pytest.fixture
def chosen(emulated):
    """A model whose one convolution is the library's at one shape."""
    proto, feeds = network()
    choose_the_library(proto, feeds, EMULATED)
    return proto, feeds


def test_a_shape_is_searched_for_once_and_a_new_one_never(chosen, emulated):
    proto, feeds = chosen
    session = gpu_session(proto, EMULATED)
    assert [library_calls(session, proto, feeds) for _ in range(3)] == [1, 1, 1]
    for shape in ((1, 8, 5, 6), (2, 8, 3, 5), (1, 8, 6, 6)):
        assert library_calls(session, proto, {"x0": noise(*shape)}) == 0
    assert len(emulated.of("search")) == 1


def test_each_thread_has_a_handle_that_a_later_one_inherits(chosen, emulated):
    proto, feeds = chosen
    session, together, counts = gpu_session(proto, EMULATED), threading.Barrier(2), []

    def work():
        counts.append(library_calls(session, proto, feeds))
        together.wait()

    for _ in range(3):
        threads = [threading.Thread(target=work) for _ in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert counts == [1] * 6
    assert 2 <= emulated.still_alive()["Handle"] < 6  # join() may return just before a handle is given back


@pytest.mark.ci
def test_the_options_steer_the_search(emulated):
    proto, feeds = network(layers=({"kernel_shape": [33, 33], "pads": [16] * 4},), size=(8, 32, 32))
    choose_the_library(proto, feeds, EMULATED)
    im2col = 32 * 32 * 8 * 33 * 33 * 4
    for options in ({}, {"miopen_conv_exhaustive_search": 1, "miopen_conv_use_max_workspace": 0}):
        assert library_calls(gpu_session(proto, EMULATED, **options), proto, feeds) == 1
    assert emulated.of("search") == [f"exhaustive=0 workspace={im2col}", f"exhaustive=1 workspace={32 << 20}"]
    assert emulated.of("forward") == [f"algorithm=0 workspace={im2col}", "algorithm=1 workspace=0"]


@pytest.mark.ci
def test_a_dilated_convolution_gets_the_workspace_that_miopen_forgets(emulated):
    proto, feeds = network(np.float16, ({"pads": [2, 0, 2, 0], "dilations": [2, 1], "group": 2},), (16, 9, 7))
    choose_the_library(proto, feeds, EMULATED)
    assert library_calls(gpu_session(proto, EMULATED), proto, feeds) == 1
    assert emulated.of("forward") == ["algorithm=0 workspace=12960"]  # what MIOpen 3.5's GEMM solver asks for


def test_the_workspace_can_be_freed_and_comes_back(chosen, emulated):
    proto, feeds = chosen
    session, provider = gpu_session(proto, EMULATED), open_provider(EMULATED.provider)
    for _ in range(2):
        assert library_calls(session, proto, feeds) == 1
        workspace = int(emulated.of("address")[-1], 16)
        assert provider.library.locate(workspace, 1, provider.handle)[0] == Memory.DEVICE
        assert provider.library.api.trim(provider.handle) == 0
        with pytest.raises(InputError, match="not in the memory"):
            provider.library.locate(workspace, 1, provider.handle)
    assert len(emulated.of("search")) == 1


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("ROCM_EP_DNN_LIBRARY", "/missing/libMIOpen.so", "MIOpen could not be loaded: /missing/libMIOpen.so"),
        ("MIOPEN_STAND_IN_FAULT", "search", "miopenFindConvolutionForwardAlgorithm failed: miopenStatusUnknownError"),
        ("MIOPEN_STAND_IN_FAULT", "forward", "miopenConvolutionForward failed: miopenStatusUnknownError (status 7)"),
    ],
)
def test_a_library_that_is_missing_or_fails_costs_one_line(chosen, monkeypatch, capfd, variable, value, message):
    proto, feeds = chosen
    monkeypatch.setenv(variable, value)
    session = gpu_session(proto, EMULATED)
    assert [library_calls(session, proto, feeds) for _ in range(3)] == [0, 0, 0]
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line


def race(proto, feeds):
    provider, subject = subject_of(proto, EMULATED)
    findings = library.LibraryTrial(Judge(provider, subject.target), whole_runs.WholeRuns(provider), 0.2).findings(
        subject, (), list(feeds.values()), None
    )
    return [finding.record.tiling for finding in findings]


def test_the_tuner_refuses_a_wrong_library(emulated, monkeypatch, caplog):
    monkeypatch.setenv("MIOPEN_STAND_IN_FAULT", "wrong")
    assert race(*network()) == []
    assert "disagree with ours" in caplog.text


def test_the_tuner_refuses_a_slow_library(emulated, monkeypatch):
    monkeypatch.setenv("MIOPEN_STAND_IN_FAULT", "slow")
    assert race(*network()) == [DEFAULT]


@pytest.fixture
def slow_own_kernels(monkeypatch):
    """The emulated device's times mean nothing, so ours are made to lose."""
    real = TimedPlan.time

    def time(probe, inputs):
        timings = real(probe, inputs)
        return {site: replace(t, microseconds=1e9) if t.tiling == DEFAULT else t for site, t in timings.items()}

    monkeypatch.setattr(TimedPlan, "time", time)


def test_the_tuner_refuses_a_library_whose_search_fails(emulated, slow_own_kernels, monkeypatch):
    """As Debian's does, wherever a kernel that it leaves out would serve."""
    monkeypatch.setattr(whole_runs, "_MARGIN", float("inf"))
    monkeypatch.setenv("MIOPEN_STAND_IN_FAULT", "search")
    assert race(*network()) == [DEFAULT]


@pytest.mark.ci
def test_a_faster_call_must_also_make_whole_runs_faster(emulated, slow_own_kernels, monkeypatch):
    monkeypatch.setenv("MIOPEN_STAND_IN_FAULT", "slow")
    assert race(*network()) == [DEFAULT]


@pytest.mark.full
def test_a_tuning_session_takes_a_faster_library(emulated, slow_own_kernels, monkeypatch):
    monkeypatch.setattr(whole_runs, "_MARGIN", float("inf"))
    proto, feeds = network()
    gpu_session(proto, EMULATED, tunable_op_tuning_enable=1, tunable_op_max_tuning_duration_ms=1).run(None, feeds)
    assert LIBRARY in {record.tiling for record in read_records("emulated-gfx1201")}
    assert library_calls(gpu_session(proto, EMULATED), proto, feeds) == 1
