import os
import subprocess
import sys

import pytest

import rocm_ep
from rocm_ep import _compiler
from rocm_ep._base.errors import CompileError, InputError, ProviderError
from tests.support.small_models import (
    CPU,
    SPLIT,
    WHOLE,
    assert_runs_as_reference,
    encoded,
    feeds,
    no_fallback,
    on_cpu,
    on_device,
)

ROCM = "ROCMExecutionProvider"


def test_the_first_provider_takes_what_it_can(device, caplog):
    session = on_device(SPLIT, device)
    placement = session.get_placement()
    assert [(item.node, item.op_type, item.provider) for item in placement] == [
        ("add", "Add", device.provider),
        ("relu", "Relu", device.provider),
        ("scale", "TreeEnsembleRegressor", CPU),
        ("multiply", "Mul", device.provider),
    ]
    assert [bool(item.reason) for item in placement] == [False, False, True, False]
    assert placement[2].reason.startswith(device.provider)
    assert "1 x TreeEnsembleRegressor" in caplog.text
    assert session.get_providers() == [device.provider, CPU]
    assert_runs_as_reference(session, SPLIT, feeds())


def test_the_cpu_takes_everything_when_it_comes_first(device):
    session = rocm_ep.InferenceSession(encoded(WHOLE), providers=[CPU, device.provider])
    assert {(item.provider, item.reason) for item in session.get_placement()} == {(CPU, None)}


def test_the_default_is_the_best_available(device):
    assert rocm_ep.get_device() == "GPU"
    available = rocm_ep.get_available_providers()
    assert (device.provider in available, available[-1]) == (True, CPU)
    assert rocm_ep.InferenceSession(encoded(WHOLE)).get_placement()[0].provider == available[0]


def test_disabled_fallback_names_the_nodes(device):
    with pytest.raises(ProviderError, match=r"(?s)disable_cpu_ep_fallback.*1 x TreeEnsembleRegressor"):
        on_device(SPLIT, device, no_fallback())
    with pytest.raises(ProviderError, match="No other provider"):
        on_cpu(WHOLE, no_fallback())


def test_a_missing_provider_gives_one_warning_and_the_next_takes_over(device):
    with pytest.warns(UserWarning, match=f"MIGraphX.* so {device.provider} takes over.*Choose from") as caught:
        session = rocm_ep.InferenceSession(
            encoded(WHOLE), no_fallback(), ["MIGraphXExecutionProvider", *device.providers()]
        )
    assert [warning.filename for warning in caught] == [__file__]
    assert session.get_providers() == [device.provider, CPU]
    assert_runs_as_reference(session, WHOLE, feeds())


def test_a_missing_provider_is_the_reason_and_the_error():
    with pytest.warns(UserWarning, match="cannot be used"):
        session = rocm_ep.InferenceSession(encoded(WHOLE), providers=["Absent"])
    assert all("no provider called 'Absent'" in item.reason for item in session.get_placement())
    with pytest.raises(ProviderError, match="no provider called 'Absent'"):
        rocm_ep.InferenceSession(encoded(WHOLE), no_fallback(), providers=["Absent"])


def test_a_machine_with_no_gpu():
    code = f"""if True:
        import sys, rocm_ep
        model = sys.stdin.buffer.read()
        print(rocm_ep.get_device(), rocm_ep.InferenceSession(model).get_providers())
        print(rocm_ep.InferenceSession(model, providers=[{ROCM!r}, {CPU!r}]).get_providers())"""
    hidden = os.environ | {"HIP_VISIBLE_DEVICES": "-1", "CUDA_VISIBLE_DEVICES": "-1"}
    done = subprocess.run(
        [sys.executable, "-c", code], input=encoded(WHOLE), env=hidden, capture_output=True, check=True
    )
    assert done.stdout.decode() == f"CPU {[CPU]}\n{[CPU]}\n"
    assert done.stderr.count(b"Warning") == 1
    assert b"ROCM_EP_EMULATE" in done.stderr


def test_a_provider_that_cannot_compile_hands_over(device, monkeypatch, tmp_path):
    def fail(*arguments, **keywords):
        raise CompileError("There is no compiler.")

    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(_compiler, "compile_partition", fail)
    with pytest.warns(UserWarning, match="There is no compiler") as caught:
        session = rocm_ep.InferenceSession(encoded(WHOLE), providers=device.providers())
    assert (len(caught), session.get_providers()) == (1, [CPU])
    with pytest.raises(CompileError):
        rocm_ep.InferenceSession(encoded(WHOLE), no_fallback(), providers=device.providers())
    session.disable_fallback()
    with pytest.raises(CompileError):
        session.set_providers(device.providers())
    assert_runs_as_reference(session, WHOLE, feeds())


def test_options_are_read_back_as_text(device, caplog):
    removed = {"gpu_mem_limit": 2**31, "arena_extend_strategy": "kSameAsRequested", "tunable_op_enable": True}
    given = {"device_id": 0, "fp16_enable": False, **removed}
    session = rocm_ep.InferenceSession(encoded(WHOLE), None, [device.provider, CPU], [given, {}])
    options = session.get_provider_options()[device.provider]
    assert [options[key] for key in ("device_id", "fp16_enable", "gpu_mem_limit")] == ["0", "0", "2147483648"]
    assert not caplog.text


@pytest.mark.parametrize(
    ("unknown", "nearest"),
    [
        ("fp16_enabled", "fp16_enable"),
        ("enable_fp16", "fp16_enable"),
        ("migraphx_fp16_enable", "fp16_enable"),
        ("DeviceId", "device_id"),
        ("gpu_memory_limit", "gpu_mem_limit"),
        ("cudnn_conv_algo_search", "miopen_conv_exhaustive_search"),
    ],
)
def test_an_unknown_option_warns_and_suggests_the_nearest(device, caplog, unknown, nearest):
    on_device(WHOLE, device, **{unknown: 1})
    assert f"{unknown!r} is unknown, and is ignored. The nearest is {nearest!r}." in caplog.text


@pytest.mark.parametrize("option", [{"device_id": "first"}, {"fp16_enable": "maybe"}, {"user_compute_stream": -1}])
def test_a_bad_option_value_is_an_error(device, option):
    with pytest.raises(InputError, match=next(iter(option))):
        rocm_ep.InferenceSession(encoded(WHOLE), providers=device.providers(**option))


def test_set_providers(device):
    session = on_cpu(WHOLE)
    for providers, expected in ((device.providers(), device.provider), ([CPU], CPU)):
        session.set_providers(providers)
        assert session._providers[0] == session.get_placement()[0].provider == expected
        assert_runs_as_reference(session, WHOLE, feeds())
        assert bool(session.get_stats()["launches"]) == (expected != CPU)
