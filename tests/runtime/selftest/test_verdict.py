import os
import sys
import threading

import numpy as np
import pytest

import rocm_ep
from rocm_ep import _compiler
from rocm_ep._base.isolation import Worker
from rocm_ep._base.targets import find_target, scalar_target
from rocm_ep._runtime.compiled_model.compile import compile_model
from rocm_ep._runtime.registry import open_provider
from rocm_ep._runtime.selftest import Verdict, examine, trial, trusted_target, verdict
from tests.support import faults
from tests.support.operators import Builder, assert_close, cpu_provider, noise
from tests.support.small_models import CPU, WHOLE, assert_runs_as_reference, encoded, feeds, no_fallback


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    """Forgets what only this process knows."""
    monkeypatch.setattr(verdict, "_known", {})


@pytest.fixture
def kernels(device, tmp_path, monkeypatch):
    return faults.FaultyKernels(device, tmp_path, monkeypatch)


@pytest.fixture
def own_verdicts(monkeypatch, tmp_path):
    """Keeps a test's verdicts from the others, which still share its kernels."""
    key = verdict._key
    monkeypatch.setattr(verdict, "_key", lambda target: f"{key(target)} {tmp_path} {os.getpid()}")


def check_product(device):
    model = Builder()
    weights = noise(64, 48, dtype=np.float16)
    model.check(device, model.MatMul(model.input(noise(40, 64, dtype=np.float16)), weights))


def target_of(device):
    return find_target(open_provider(device.provider).target)


def test_a_sound_device_keeps_its_atoms(device, caplog):
    target = target_of(device)
    assert examine(target, 0) == Verdict()
    assert trusted_target(target, 0) == target != scalar_target(target)
    assert not caplog.records


def test_a_wrong_atom_is_caught_and_the_model_still_gives_right_answers(device, kernels, caplog, monkeypatch):
    kernels.change_half_atom(faults.SWAPPED_ROWS)
    check_product(device)
    check_product(device)
    (warning,) = caplog.messages
    assert f"Wrong results came from the atom {kernels.target.half_atom.name}. It will use scalar FMA" in warning

    # The next process reads the verdict, and warns again.
    verdict._known.clear()
    monkeypatch.delattr(trial, "try_target")
    check_product(device)
    assert caplog.messages == [warning] * 2

    # The fault is real: unchecked, the same model goes wrong.
    monkeypatch.setattr("rocm_ep._runtime.selftest.verdict.trusted_target", lambda target, _: target)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        check_product(device)


@pytest.mark.ci
def test_an_integer_atom_must_be_exact(device, kernels, caplog):
    kernels.change_byte_atom(faults.OFF_BY_ONE)
    model = Builder()
    model.check(device, model.MatMulInteger(model.input(noise(40, 64, dtype=np.int8)), noise(64, 48, dtype=np.int8)))
    (warning,) = caplog.messages
    assert f"Wrong results came from the atom {kernels.target.byte_atom.name}." in warning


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
    with pytest.warns(UserWarning, match="even with scalar kernels. Wrong results came from the wave shuffle"):
        session = rocm_ep.InferenceSession(encoded(WHOLE), providers=device.providers())
    assert session.get_providers() == [CPU]
    assert_runs_as_reference(session, WHOLE, feeds())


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
    assert trusted_target(target, 0) == scalar_target(target)
    assert (verdict._recall(verdict._key(target)) is not None) == remembered


@pytest.mark.host_code
def test_a_test_that_cannot_run_says_so_and_decides_nothing(device, own_verdicts, monkeypatch, caplog):
    target = target_of(device)
    assert "device_id is 99" in examine(target, 99).obstacle
    monkeypatch.setattr(sys, "executable", "/bin/false")
    assert trusted_target(target, 0) == target
    assert "used unchecked" in caplog.text
    assert verdict._recall(verdict._key(target)) is None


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
    events, lowered = [], threading.Event()
    answer = _compiler.get_capability

    def slow_trial(*_):
        events.append("trial")
        lowered.wait(60)
        events.append("verdict")
        return trial.Trial()

    def noting(*arguments, **keywords):
        events.append("lowering")
        lowered.set()
        return answer(*arguments, **keywords)

    monkeypatch.setattr(trial, "try_target", slow_trial)
    monkeypatch.setattr(_compiler, "get_capability", noting)
    monkeypatch.setattr(verdict, "_HEAD_START_SECONDS", 2)
    model = Builder()
    value = model.input(noise(5))
    for _ in range(100):
        value = model.Neg(value)
    model.check(device, value)
    assert events == ["trial", "lowering", "verdict"]
