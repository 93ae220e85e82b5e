"""Tuning from end to end. An emulated device's times mean nothing, so where a test needs a winner it skews them."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rocm_ep
from rocm_ep._base import cache
from rocm_ep._base.cache import read_entry
from rocm_ep._compiler.codegen.skeletons import gemm
from rocm_ep._compiler.pipeline import Draft
from rocm_ep._compiler.selection import tile_choice
from rocm_ep._compiler.selection.tiles import Gemv, Tile
from rocm_ep._compiler.tuning_file import path_for, read_records
from rocm_ep._runtime.registry import open_provider
from rocm_ep._runtime.tuner import partition
from rocm_ep._runtime.tuner.timed_plan import TimedPlan
from rocm_ep._runtime.tuner.whole_runs import WholeRuns
from rocm_ep._tools.cli import main
from tests.support.operators import Builder, assert_close, cpu_provider, gpu_session, noise
from tests.support.plugin import registered

pytestmark = pytest.mark.host_code

GEMV = Gemv(3)
TUNING = {"tunable_op_tuning_enable": 1, "tunable_op_max_tuning_duration_ms": 1}


@pytest.fixture(autouse=True)
def two_candidates(monkeypatch):
    """Each costs a compile. The GEMV wins wherever it can serve."""
    for module in (tile_choice, partition):
        monkeypatch.setattr(module, "catalogue", lambda target: (Tile(32, 32, chunks=8, stages=2), GEMV))
    measure = TimedPlan.time

    def skewed(probe, inputs):
        timings = measure(probe, inputs).items()
        return {site: replace(timing, microseconds=1 if timing.tiling == GEMV.name else 9) for site, timing in timings}

    monkeypatch.setattr(TimedPlan, "time", skewed)
    monkeypatch.setattr(WholeRuns, "seconds", lambda *_: [9, 1])


def layer(free=(0,)):
    """Its output hides the product's values, and the default for its 12 rows is a tile."""
    model = Builder()
    product = model.MatMul(model.input(noise(12, 200), free=free), noise(200, 40))
    return model, model.proto(model.ArgMax(product, axis=1))


def kernels_run(session_for, feeds, folder):
    """The families of a session's kernels, and its outputs."""
    settings = rocm_ep.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings.enable_profiling, settings.profile_file_prefix = True, str(folder / "profile")
    session = session_for(settings)
    outputs = session.run(None, feeds)
    return set(re.findall(r"(gem[mv])_[0-9a-f]{16}", Path(session.end_profiling()).read_text())), outputs


def target_of(device):
    return open_provider(device.provider, device.options).target


def command(capfd, *arguments):
    capfd.readouterr()
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code, *capfd.readouterr()


def test_later_sessions_use_the_winners_unless_told_not_to(device, tmp_path):
    model, proto = layer()

    def families(rows, **options):
        feeds, providers = {"x0": noise(rows, 200)}, device.providers(**options)
        found, (actual,) = kernels_run(
            lambda settings: rocm_ep.InferenceSession(proto.SerializeToString(), settings, providers), feeds, tmp_path
        )
        assert_close(actual, cpu_provider(proto)(feeds)[0])
        return found

    assert families(12) == families(12, tunable_op_enable=0, **TUNING) == {"gemm"}
    assert read_records(target_of(device)) == ()
    (actual,) = gpu_session(proto, device, **TUNING).run(None, model.feeds)
    assert_close(actual, cpu_provider(proto)(model.feeds)[0])
    assert [(record.rows, record.tiling) for record in read_records(target_of(device))] == [(12, GEMV.name)]
    assert families(12) == families(15) == families(12, **TUNING) == {"gemv"}
    assert families(40) == families(12, tunable_op_enable=0) == {"gemm"}
    path_for(target_of(device)).write_text("{")
    assert families(12) == {"gemm"}


def test_winners_that_do_not_speed_up_whole_runs_are_not_kept(device, monkeypatch):
    monkeypatch.setattr(WholeRuns, "seconds", lambda *_: [9, 9])
    model, proto = layer()
    gpu_session(proto, device, **TUNING).run(None, model.feeds)
    assert [(record.rows, record.tiling) for record in read_records(target_of(device))] == [(12, "default")]


def test_a_session_tunes_each_new_size_once(device):
    _, proto = layer()
    session = gpu_session(proto, device, **TUNING)
    for rows in (12, 12, 13, 40, 0):
        feeds = {"x0": np.zeros((rows, 200), np.float32)}
        assert session.run(None, feeds)[0].tolist() == [[0]] * rows
    assert [record.rows for record in read_records(target_of(device))] == [12, 40]


@pytest.mark.parametrize("fault", ["wrong", "unwritten"])
def test_a_faster_candidate_that_disagrees_is_not_kept(device, monkeypatch, caplog, fault):
    sound = gemm.gemv_launch

    def faulty(*arguments):
        launch = sound(*arguments)
        if fault == "unwritten":
            return replace(launch, blocks=launch.blocks - 1)
        return replace(launch, arguments=tuple(192 if item == 200 else item for item in launch.arguments))

    monkeypatch.setattr(gemm, "gemv_launch", faulty)
    model, proto = layer()
    (actual,) = gpu_session(proto, device, **TUNING).run(None, model.feeds)
    assert_close(actual, cpu_provider(proto)(model.feeds)[0])
    assert [record.tiling for record in read_records(target_of(device))] == ["default"]
    assert f"are not used: {GEMV.name}." in caplog.text


@pytest.mark.ci
def test_rows_that_depend_on_the_data_or_on_chance(device):
    model = Builder()
    x = model.input(noise(30, 200), free=[0])
    kept = model.Compress(x, model.input(np.arange(30) % 3 == 0, free=[0]), axis=0)
    proto = model.proto(model.MatMul(model.Add(kept, model.RandomNormalLike(kept)), noise(200, 40)))
    gpu_session(proto, device, fp16_enable=1, **TUNING).run(None, model.feeds)
    assert [(record.rows, record.tiling) for record in read_records(target_of(device))] == [(10, GEMV.name)]


def test_a_session_outlives_a_file_that_it_cannot_write(device, tuning_folder, caplog):
    tuning_folder.write_text("in the way")
    model, proto = layer()
    (actual,) = gpu_session(proto, device, **TUNING).run(None, model.feeds)
    assert_close(actual, cpu_provider(proto)(model.feeds)[0])
    assert "Tuning has stopped" in caplog.text


def test_the_command_tunes_and_compile_keeps_the_winners(device, tmp_path, capfd):
    model, proto = layer()
    (source := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    options = [word for key, value in device.options.items() for word in ("--option", f"{key}={value}")]
    tune = ("tune", source, "--shape", "12x200", "--provider", device.provider, *options)
    status, out, err = command(capfd, *tune, "--json")
    assert status == 0, err
    assert [(item["rows"], item["tiling"]) for item in json.loads(out)["products"]] == [(12, GEMV.name)]
    assert "Tuned already: 1 GEMM" in command(capfd, *tune)[1]
    assert GEMV.name in command(capfd, *tune, "--again")[1]

    compiled = tmp_path / "compiled.onnx"
    assert command(capfd, "compile", source, "--target", target_of(device), "-o", compiled, *options)[0] == 0
    path_for(target_of(device)).unlink()
    families, _ = kernels_run(
        lambda settings: rocm_ep.InferenceSession(compiled, settings, device.providers()), model.feeds, tmp_path
    )
    assert families == {"gemv"}


def test_the_command_refuses_inputs_that_would_hide_an_error(device, tmp_path, capfd):
    model = Builder()
    proto = model.proto(model.MatMul(model.input(noise(12, 200), free=[0]), np.zeros((200, 40), np.float32)))
    (source := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    status, _, err = command(capfd, "tune", source, "--shape", "12x200", "--provider", device.provider)
    assert status == 1
    assert "Give real ones with --input" in err
    assert read_records(target_of(device)) == ()


@pytest.mark.ci
def test_the_plugin_tunes_fixed_shapes_and_uses_the_winners(device, monkeypatch, caplog):
    launched = []
    build = Draft.plan

    def noting(draft, *arguments):
        launched[:] = (source.symbol.partition("_")[0] for source in draft.sources)
        return build(draft, *arguments)

    monkeypatch.setattr(Draft, "plan", noting)
    (model, fixed), (_, free) = layer(free=()), layer()
    with registered(device) as plugin:
        plugin.open(free.SerializeToString(), **TUNING)
        assert "Run `rocm-ep tune`" in caplog.text
        plugin.open(fixed.SerializeToString(), **TUNING)
        assert [(record.rows, record.tiling) for record in read_records(target_of(device))] == [(12, GEMV.name)]
        monkeypatch.setattr(cache, "read_entry", lambda kind, key: None if kind == "plans" else read_entry(kind, key))
        launched.clear()
        (actual,) = plugin.open(free.SerializeToString()).run(None, model.feeds)
    assert "gemv" in launched
    assert_close(actual, cpu_provider(free)(model.feeds)[0])
