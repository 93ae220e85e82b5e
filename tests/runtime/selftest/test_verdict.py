import contextlib
import os
import re
import sys
import threading

import numpy as np
import pytest

import rocm_ep
from rocm_ep import _compiler
from rocm_ep._base.isolation import Worker
from rocm_ep._base.targets import find_target, scalar_target
from rocm_ep._compiler import pipeline
from rocm_ep._runtime.compiled_model.compile import compile_model
from rocm_ep._runtime.registry import open_provider
from rocm_ep._runtime.selftest import build_trusted, trial, trust, verdict
from tests.support import faults
from tests.support.operators import Builder, assert_close, cpu_provider, noise
from tests.support.small_models import CPU, WHOLE, encoded, no_fallback


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    """Forgets what only this process knows."""
    monkeypatch.setattr(verdict, "_known", {})
    monkeypatch.setattr(trust, "_warned", set())


@pytest.fixture
def kernels(device, tmp_path, monkeypatch):
    return faults.FaultyKernels(device, tmp_path, monkeypatch)


@pytest.fixture
def own_verdicts(monkeypatch, tmp_path):
    """Keeps a test's verdicts from the others, which still share its kernels."""
    key = verdict._key
    monkeypatch.setattr(verdict, "_key", lambda target: f"{key(target)} {tmp_path} {os.getpid()}")


def check_product(device):
    """With staged tiles, so that NVIDIA's GPUs use the atom in which the tests plant faults, and not wgmma."""
    model = Builder()
    weights = noise(64, 48, dtype=np.float16)
    model.check(device, model.MatMul(model.input(noise(40, 64, dtype=np.float16)), weights), stage_tiles=1)


def target_of(device):
    return find_target(open_provider(device.provider).target)


def trusted_for(target, *main_loops, device_id=0):
    return build_trusted(target, device_id, lambda chosen, announce: (announce(main_loops), chosen)[1])


@pytest.fixture
def trials(monkeypatch):
    """Fills with the names of each trial's probes."""
    tried, try_probes = [], trial.try_probes

    def noting(probes, *arguments):
        tried.append([probe.name for probe in probes])
        return try_probes(probes, *arguments)

    monkeypatch.setattr(trial, "try_probes", noting)
    return tried


@pytest.mark.host_code
def test_a_model_waits_only_for_its_own_main_loops_and_only_once(device, own_verdicts, trials, caplog):
    check_product(device)
    ((product,),) = trials
    assert target_of(device).half_atom.name in product
    verdict._known.clear()
    check_product(device)
    assert trusted_for(target_of(device), product, "elementwise") == target_of(device)
    assert trials == [[product], ["elementwise"]]
    assert not caplog.records


@pytest.mark.host_code
def test_a_cached_plan_is_checked_too(device, own_verdicts, trials, monkeypatch):
    model = encoded(WHOLE)
    rocm_ep.InferenceSession(model, providers=device.providers())
    key = verdict._key
    monkeypatch.setattr(verdict, "_key", lambda target: key(target) + "of another override")
    monkeypatch.setattr(pipeline, "draft_plan", lambda *_, **__: pytest.fail("It compiled."))
    rocm_ep.InferenceSession(model, providers=device.providers())
    first, second = trials
    assert first == second


@pytest.mark.ci
@pytest.mark.host_code
def test_a_wrong_split_keeps_off_the_device_only_the_models_that_can_split(device, kernels):
    kernels.replace("gemm.cuh", "end = block + p.splits;", "end = block + p.splits - 1;")
    model = Builder()
    proto = model.proto(model.MatMul(model.input(noise(40, 4096)), noise(4096, 48)))
    with pytest.warns(UserWarning, match="even with scalar kernels. Wrong results came from .*split-K"):
        session = rocm_ep.InferenceSession(encoded(proto), providers=device.providers())
    assert session.get_providers() == [CPU]
    check_product(device)


@pytest.mark.ci
@pytest.mark.host_code
def test_a_fault_that_only_a_second_run_shows_is_caught(device, kernels):
    kernels.replace("gemm.cuh", "static_cast<u32>(p.splits - 1));", "~0u);")  # the counter never returns to zero
    model = Builder()
    proto = model.proto(model.MatMul(model.input(noise(40, 4096)), noise(4096, 48)))
    with pytest.warns(UserWarning, match="Wrong results came from .*split-K"):
        rocm_ep.InferenceSession(encoded(proto), providers=device.providers())


@pytest.mark.full
@pytest.mark.host_code
def test_a_fault_in_a_large_tile_alone_gives_way_to_scalar_kernels(device, kernels, caplog):
    kernels.change_half_atom("static constexpr bool IS_PLANTED = true;")
    planted = """template <class Atom, class = void> constexpr bool IS_PLANTED = false;
    template <class Atom> constexpr bool IS_PLANTED<Atom, decltype(void(Atom::IS_PLANTED))> = true;
    // A block computes"""
    kernels.replace("gemm.cuh", "// A block computes", planted)
    kernels.replace("gemm.cuh", "share, all_steps);", "share, all_steps) - (IS_PLANTED<Atom> && ROWS >= 128);")
    options = {**device.options, "stage_tiles": "1"} if kernels.target.async_copy else device.options
    model = Builder()
    proto = model.proto(
        model.MatMul(model.input(noise(2000, 128, dtype=np.float16)), noise(128, 1024, dtype=np.float16))
    )
    check_product(device)
    assert not caplog.messages
    session = rocm_ep.InferenceSession(encoded(proto), no_fallback(), [(device.provider, options)])
    assert_close(session.run(None, model.feeds)[0], cpu_provider(proto)(model.feeds)[0])
    assert "Wrong results came from tile-128x" in caplog.text


def test_a_wrong_atom_is_caught_and_the_model_still_gives_right_answers(device, kernels, caplog, monkeypatch):
    kernels.change_half_atom(faults.SWAPPED_ROWS)
    check_product(device)
    check_product(device)
    (warning,) = caplog.messages
    assert re.search(r"Wrong results came from .* along K \(.*\)\. It will use scalar FMA", warning)

    # The next process reads the verdict, and warns again.
    verdict._known.clear()
    trust._warned.clear()
    monkeypatch.delattr(trial, "try_probes")
    check_product(device)
    assert caplog.messages == [warning] * 2

    # The fault is real: unchecked, the same model goes wrong.
    monkeypatch.setattr(trust, "_first_fault", lambda *_: None)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        check_product(device)


@pytest.mark.ci
def test_an_integer_atom_must_be_exact(device, kernels, caplog):
    kernels.change_byte_atom(faults.OFF_BY_ONE)
    model = Builder()
    model.check(device, model.MatMulInteger(model.input(noise(40, 64, dtype=np.int8)), noise(64, 48, dtype=np.int8)))
    (warning,) = caplog.messages
    assert re.search(rf"Wrong results came from .*\({kernels.target.byte_atom.name},", warning)


@pytest.mark.full
@pytest.mark.parametrize(
    ("members", "cause"), [(faults.TRAPS, "failed"), (faults.DOES_NOT_COMPILE, "not compile")], ids=["trap", "error"]
)
@pytest.mark.host_code
def test_an_atom_that_faults_or_does_not_compile_gives_way(device, kernels, caplog, members, cause):
    kernels.change_half_atom(members)
    check_product(device)
    (warning,) = caplog.messages
    assert cause in warning.partition("self-test.")[2]
    assert "scalar FMA" in warning


@pytest.mark.ci
@pytest.mark.host_code
def test_a_compiled_model_with_a_wrong_atom_runs_from_its_source(device, kernels, tmp_path, caplog):
    kernels.change_half_atom(faults.SWAPPED_ROWS)
    model = Builder()
    proto = model.proto(model.MatMul(model.input(noise(40, 64, dtype=np.float16)), noise(64, 48, dtype=np.float16)))
    (tmp_path / "m.onnx").write_bytes(encoded(proto))
    compile_model(tmp_path / "m.onnx", tmp_path / "compiled.onnx", [kernels.target], device.options)
    session = rocm_ep.InferenceSession(tmp_path / "compiled.onnx", no_fallback(), device.providers())
    assert_close(session.run(None, model.feeds)[0], cpu_provider(proto)(model.feeds)[0])
    assert "scalar FMA" in caplog.text


@pytest.mark.full
@pytest.mark.host_code
def test_wrong_wave_shuffles_keep_the_model_off_the_device(device, kernels):
    kernels.replace("wave.cuh", "word, distance)", "word, distance / 2)")
    model = Builder()
    proto = model.proto(model.Softmax(model.input(noise(4, 300))))
    with pytest.warns(UserWarning, match="even with scalar kernels. Wrong results came from softmax"):
        session = rocm_ep.InferenceSession(encoded(proto), providers=device.providers())
    assert session.get_providers() == [CPU]
    assert_close(session.run(None, model.feeds)[0], cpu_provider(proto)(model.feeds)[0])


@pytest.mark.parametrize(("ending", "remembered"), [("abort", True), ("kill", False), ("hang", False)])
@pytest.mark.host_code
def test_a_trial_that_ends_its_process(device, own_verdicts, monkeypatch, ending, remembered):
    endings = {"abort": (os.abort,), "kill": (exec, "import os; os.kill(os.getpid(), 9)"), "hang": (exec, "while 1: 0")}
    target, first = target_of(device), iter([endings[ending]])

    class EndsOnce(Worker):
        def call(self, function, *arguments, timeout):
            planted = next(first, None) if function is trial.run_plan else None
            if planted:
                return super().call(*planted, timeout=0.1 if ending == "hang" else timeout)
            return super().call(function, *arguments, timeout=timeout)

    monkeypatch.setattr(trial, "Worker", EndsOnce)
    assert trusted_for(target, "elementwise") == scalar_target(target)
    assert bool(verdict._stored(verdict._key(target))) == remembered


@pytest.mark.host_code
def test_a_test_that_cannot_run_says_so_and_decides_nothing(device, own_verdicts, monkeypatch, caplog):
    target = target_of(device)
    assert trusted_for(target, "scan by a block", device_id=99) == target
    assert "device_id is 99" in caplog.messages.pop()
    caplog.clear()
    monkeypatch.setattr(sys, "executable", "/bin/false")
    assert trusted_for(target, "elementwise") == target
    assert "used unchecked" in caplog.text
    assert not verdict._stored(verdict._key(target))


def test_an_override_of_the_architecture_is_tested_apart(monkeypatch):
    target = find_target("emulated-gfx1030")
    plain = verdict._key(target)
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    assert verdict._key(target) != plain


@pytest.mark.parametrize(
    ("arch", "wave_size", "atom"),
    [
        ("gfx803", 64, "FmaAtom<f16>"),
        ("gfx90c", 64, "FmaAtom<f16>"),
        ("gfx953", 64, "MfmaHalf"),
        ("gfx1036", 32, "DotHalf"),
        ("gfx1153", 32, "WmmaHalf"),
        ("gfx1310", 32, "FmaAtom<f16>"),
        ("gfx2000", 32, "FmaAtom<f16>"),
        ("sm_200", 32, "MmaHalf"),
    ],
)
def test_an_unlisted_architecture_is_not_refused(arch, wave_size, atom):
    target = find_target(arch)
    assert (target.arch, target.wave_size, target.half_atom.name) == (arch, wave_size, atom)
    assert scalar_target(target).wave_size == wave_size


@pytest.mark.host_code
def test_a_large_model_starts_the_test_before_it_is_lowered_and_waits_for_it(device, own_verdicts, monkeypatch):
    events, started, lowered = [], threading.Event(), threading.Event()
    answer = _compiler.get_capability

    def slow_trial(probes, *_):
        events.append("trial")
        started.set()
        lowered.wait(60)
        events.append("verdict")
        return {probe.name: verdict.Verdict() for probe in probes}

    def noting(*arguments, **keywords):
        started.wait(60)
        events.append("lowering")
        lowered.set()
        return answer(*arguments, **keywords)

    monkeypatch.setattr(trial, "try_probes", slow_trial)
    monkeypatch.setattr(_compiler, "get_capability", noting)
    model = Builder()
    value = model.input(noise(1, 8))
    for layer in range(100):
        value = model.Neg(value) if layer % 25 else model.MatMul(value, np.eye(8, dtype=np.float32))
    model.check(device, value)
    assert events == ["trial", "lowering", "verdict"]


def test_a_trial_starts_beside_an_earlier_one_and_repeats_none_of_it(own_verdicts, monkeypatch):
    target, tried, both = find_target("emulated-gfx1030"), [], threading.Barrier(2, timeout=60)
    started = threading.Event()

    def slow_trial(probes, *_):
        tried.append([probe.name for probe in probes])
        started.set()
        both.wait()
        return {probe.name: verdict.Verdict() for probe in probes}

    monkeypatch.setattr(trial, "try_probes", slow_trial)
    monkeypatch.setattr(trust, "turn_to_try", lambda names: contextlib.nullcontext())
    trust._try_in_background(["elementwise"], target, 0)
    started.wait(60)
    assert trusted_for(target, "elementwise", "scan by a block") == target
    assert tried == [["elementwise"], ["scan by a block"]]
