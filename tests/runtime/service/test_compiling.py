import gc

import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._runtime.compiled_model.compile import compile_model
from tests.support.lowerings import SHUFFLED, count_lowerings, shuffled_feeds, uncached
from tests.support.small_models import assert_runs_as_reference, encoded, no_fallback, on_device

pytestmark = pytest.mark.host_code


def test_a_session_lowers_once_when_cold_and_keeps_nothing(device, monkeypatch):
    text, lowerings = uncached(SHUFFLED), count_lowerings(monkeypatch)
    cold, warm = (on_device(text, device, no_fallback()) for _ in range(2))
    gc.collect()
    assert [lowered() for lowered in lowerings] == [None]
    for session in (cold, warm):
        assert_runs_as_reference(session, text, shuffled_feeds())


def test_compiling_ahead_lowers_once_for_all_targets_and_keeps_nothing(monkeypatch, tmp_path):
    text, lowerings = uncached(SHUFFLED), count_lowerings(monkeypatch)
    (tmp_path / "m.onnx").write_bytes(encoded(text))
    targets = [find_target("emulated-gfx942"), find_target("emulated-gfx1100")]
    outcome = compile_model(tmp_path / "m.onnx", tmp_path / "compiled.onnx", targets, {})
    gc.collect()
    assert (outcome.partitions, [lowered() for lowered in lowerings]) == (1, [None])
