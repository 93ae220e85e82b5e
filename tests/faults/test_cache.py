"""A whole session on a cache that is damaged, full, read-only or shared."""

import errno
import os
import random
import shutil
import tempfile

import numpy as np
import onnx
import pytest

import rocm_ep
from rocm_ep._base import cache
from rocm_ep._base.cache_upkeep import list_files
from tests.support.operators import Builder, assert_close, noise
from tests.support.small_models import WHOLE, assert_runs_as_reference, encoded, feeds, no_fallback, on_device

pytestmark = pytest.mark.host_code


@pytest.fixture
def folder(device, tmp_path, monkeypatch):
    on_device(WHOLE, device)  # so that the self-test is behind us
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def run(device, folder, tmp_path):
    """Gives the number of kernels compiled."""
    (tmp_path / "whole.onnx").write_bytes(encoded(WHOLE))

    def run_once():
        session = rocm_ep.InferenceSession(tmp_path / "whole.onnx", no_fallback(), device.providers())
        assert_runs_as_reference(session, WHOLE, feeds())
        return session.get_stats()["kernels_compiled"]

    return run_once


def test_damage_to_every_entry_is_mended(run, folder):
    assert run() > 0
    chance = random.Random(0)
    assert {file.kind for file in list_files(folder)} >= {"graphs", "images", "kernels", "plans", "self-tests"}
    for damage in (lambda data: data[: len(data) // 2], lambda data: bytes([data[0] ^ 1]) + data[1:], chance.randbytes):
        for file in list_files(folder):
            data = file.path.read_bytes()
            file.path.write_bytes(damage(len(data) if damage == chance.randbytes else data))
        assert run() > 0
    assert run() == 0


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
def test_a_cache_that_cannot_be_written_still_serves_what_it_has(run, folder, monkeypatch, caplog, code):
    run()
    shutil.rmtree(folder / "plans")
    create = tempfile.mkstemp

    def refuse(**keywords):
        if code == errno.EROFS:
            raise OSError(code, os.strerror(code))
        descriptor, path = create(**keywords)
        with open("/dev/full", "wb") as full:  # noqa: PTH123
            os.dup2(full.fileno(), descriptor)
        return descriptor, path

    monkeypatch.setattr(cache.tempfile, "mkstemp", refuse)
    assert run() == run() == 0
    assert [os.strerror(code) in message for message in caplog.messages] == [True]
    assert not list((folder / "plans").iterdir())


def test_the_cache_may_vanish_under_a_session(device, folder):
    session = on_device(WHOLE, device)
    shutil.rmtree(folder)
    assert_runs_as_reference(session, WHOLE, feeds())


def test_a_file_that_changes_only_in_a_weight_or_an_option_gets_a_plan_of_its_own(device, tmp_path):
    x, results = noise(16, 64), {}
    for seed, fp16 in ((0, 0), (1, 0), (1, 1)):
        model = Builder()
        onnx.save(model.proto(model.MatMul(model.input(x), noise(64, 64, seed=seed))), tmp_path / "m.onnx")
        os.utime(tmp_path / "m.onnx", (0, 0))
        session = rocm_ep.InferenceSession(tmp_path / "m.onnx", no_fallback(), device.providers(fp16_enable=fp16))
        (results[fp16],) = session.run(None, model.feeds)
        assert_close(results[fp16], x @ noise(64, 64, seed=seed), precision="float16" if fp16 else None)
    assert not np.array_equal(results[0], results[1])


@pytest.mark.full
def test_many_processes_start_cold_at_once(application, folder, run):
    processes = [application("check(open_session())") for _ in range(4)]
    assert [(process.communicate(timeout=240), process.returncode) for process in processes] == [(("", ""), 0)] * 4
    assert run() == 0
    assert not [file for file in list_files(folder) if file.is_partial]
