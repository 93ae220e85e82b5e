"""Weights in the cache: stored once, evicted first, and never trusted when they are not whole."""

import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import rocm_ep
from rocm_ep._base import cache, cache_upkeep
from rocm_ep._base.errors import ProviderError
from rocm_ep._base.targets import find_target
from rocm_ep._compiler import build_plan, compile_partition
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._plan import packs
from rocm_ep._plan.encoding import encode_plan
from rocm_ep._plan.stored import self_contained
from rocm_ep._runtime.compiled_model.compile import compile_model
from rocm_ep._runtime.registry import open_provider
from tests.support.operators import Builder, noise
from tests.support.small_models import no_fallback

pytestmark = pytest.mark.host_code

ROWS, COLUMNS = 1001, 251  # so that no table ends where a piece of the upload does
TABLE_BYTES = ROWS * COLUMNS * 4
INDICES = np.arange(ROWS)


class Tables:
    """A model that reads every element of each of its tables, and a small bias."""

    def __init__(self, device, path, seeds=range(6)):
        self.device, self.path = device, path
        self.tables = [noise(ROWS, COLUMNS, seed=seed) for seed in seeds]
        self.bias = noise(COLUMNS)
        model = Builder()
        rows = model.input(INDICES, free=True)
        onnx.save(model.proto(*(model.Add(model.Gather(table, rows), self.bias) for table in self.tables)), path)

    def check(self, outputs):
        for output, table in zip(outputs, self.tables, strict=True):
            np.testing.assert_array_equal(output, table + self.bias)

    def run(self, path=None, **options):
        session = rocm_ep.InferenceSession(path or self.path, no_fallback(), self.device.providers(**options))
        self.check(session.run(None, {"x0": INDICES}))

    @property
    def provider(self):
        return open_provider(self.device.provider, self.device.options)

    def compile(self, target=None, **keywords):
        target = find_target(target or self.provider.target)
        return compile_partition(load_model(self.path).graph, target, CompileOptions(), **keywords).blob

    def load_and_run(self, blob):
        self.check(self.provider.load(blob, len(self.tables)).run([INDICES]))


@pytest.fixture
def model(device, tmp_path):
    return Tables(device, tmp_path / "m.onnx")


@pytest.fixture
def folder(model, tmp_path, tmp_path_factory, monkeypatch):
    """A cache that holds only the model's kernels, which are compiled once for all of these tests."""
    model.run()  # so that the self-test is behind us
    first = tmp_path_factory.getbasetemp() / "cache-of-tables"
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(first))
    model.run()
    shutil.copytree(first, tmp_path / "cache", ignore=shutil.ignore_patterns("graphs", "plans", "weights"))
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files_of(folder, *kinds):
    return sorted((file for file in cache_upkeep.list_files(folder) if file.kind in kinds), key=lambda file: file.path)


def size_of(folder, *kinds):
    return sum(file.size for file in files_of(folder, *kinds))


def test_other_options_and_the_complete_plan_share_them(model, folder):
    model.run()
    (first,) = files_of(folder, "weights")
    model.run(tunable_op_enable=0)
    model.load_and_run(model.compile(complete=True))
    assert [file.path for file in files_of(folder, "weights")] == [first.path]
    assert 6 * TABLE_BYTES < first.size < 6.1 * TABLE_BYTES
    assert [file.size < TABLE_BYTES for file in files_of(folder, "plans")] == [True] * 3


def test_a_model_with_some_new_weights_stores_only_those(model, folder, tmp_path):
    model.run()
    other = Tables(model.device, tmp_path / "other.onnx", seeds=(5, 9, 0, 3, 3, 1))
    other.run()
    other.run()
    assert 7 * TABLE_BYTES < size_of(folder, "weights") < 7.1 * TABLE_BYTES


def test_many_weights_fill_several_packs(model, folder, monkeypatch):
    monkeypatch.setattr(packs, "_MOST_BYTES", 2 * TABLE_BYTES)
    model.run()
    model.run()
    assert len(files_of(folder, "weights")) == 3


def test_a_model_with_few_weights_keeps_them_in_its_plan(model, folder, tmp_path):
    small = Tables(model.device, tmp_path / "small.onnx", seeds=[0])
    small.run()
    small.run()
    assert (size_of(folder, "weights"), size_of(folder, "plans") > TABLE_BYTES) == (0, True)


def flip_a_bit(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "evicted": lambda path: path.unlink(),
    "emptied": lambda path: os.truncate(path, 0),
    "truncated": lambda path: os.truncate(path, 3 * TABLE_BYTES),
    "a weight": lambda path: flip_a_bit(path, 5000),
    "the count": lambda path: flip_a_bit(path, 7),
    "a size": lambda path: flip_a_bit(path, 40),
    "writable by others": lambda path: path.chmod(0o666),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_plan_without_sound_weights_is_a_miss(model, folder, damage):
    model.run()
    (pack,) = files_of(folder, "weights")
    before = pack.path.read_bytes()[: 6 * TABLE_BYTES]
    DAMAGE[damage](pack.path)
    model.run()
    assert (pack.path.read_bytes()[: len(before)] == before, pack.path.stat().st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize("warm", [False, True])
def test_the_cache_may_be_cleared_between_the_look_up_and_the_load(model, folder, warm):
    if warm:
        model.compile()
    blob = model.compile()
    subprocess.run([sys.executable, "-m", "rocm_ep._tools.cli", "cache", "--clear"], check=True, capture_output=True)
    assert not files_of(folder, "weights")
    model.load_and_run(blob)


def test_a_copy_of_a_blob_loads_in_another_process_while_the_original_lives(model, folder, tmp_path):
    blob = model.compile()
    cache_upkeep.clear(folder)
    code = f"""if True:
        import sys, numpy
        from rocm_ep._runtime.registry import open_provider
        executable = open_provider({model.device.provider!r}).load(sys.stdin.buffer.read(), 6)
        numpy.save(sys.argv[1], executable.run([numpy.arange({ROWS})]))"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "y.npy"], input=blob, check=True)
    model.check(np.load(tmp_path / "y.npy"))


def test_a_copy_of_a_blob_outlives_the_original_while_its_weights_are_cached(model, folder):
    copy = bytearray(model.compile())
    model.load_and_run(copy)
    with pytest.raises(ValueError, match="cannot be made self-contained"):
        self_contained(copy)
    cache_upkeep.clear(folder)
    with pytest.raises(ProviderError, match="Create the session again"):
        model.load_and_run(copy)


@pytest.mark.parametrize("damage", ["emptied", "truncated", "a weight"])
def test_weights_that_are_written_to_after_the_look_up_are_refused(model, folder, damage):
    blob = model.compile()
    DAMAGE[damage](files_of(folder, "weights")[0].path)
    with pytest.raises(ProviderError, match="changed while the model was being loaded"):
        model.load_and_run(blob)
    with pytest.raises(rocm_ep.Error, match="has changed"):
        self_contained(blob)


def test_no_file_stays_open(model, folder):
    model.run()
    model.run()
    links = [os.path.realpath(f"/proc/self/fd/{number}") for number in range(1024)]
    assert not [link for link in links if link.startswith(str(folder / "weights"))]


@pytest.mark.parametrize("room", [None, 1, 3, 6], ids=["disabled", "a sixth", "half", "nearly enough"])
def test_a_cache_that_is_too_small_stores_no_weights_and_keeps_its_kernels(model, folder, caplog, room):
    kernels = size_of(folder, "images", "kernels", "self-tests")
    cache_upkeep.write_limit(folder, 0 if room is None else (kernels + room * TABLE_BYTES))
    model.run()
    model.run()
    assert (size_of(folder, "weights", "plans"), size_of(folder, "images", "kernels", "self-tests")) == (0, kernels)
    assert ["--limit" in message for message in caplog.messages] == ([] if room is None else [True])


def test_a_cache_that_cannot_take_weights_costs_one_line(model, folder, caplog):
    (folder / "weights").write_text("a file, which stops root too")
    model.run()
    model.run()
    assert (len(caplog.messages), size_of(folder, "plans")) == (1, 0)


def test_a_process_that_stores_no_plans_stores_no_weights(model, folder, monkeypatch):
    monkeypatch.setattr(cache, "_unstored_kinds", {"plans"})
    model.run()
    assert size_of(folder, "weights") == 0


def test_a_compiled_model_needs_no_cache(model, folder, tmp_path):
    target = find_target(model.provider.target)
    plan = build_plan(load_model(model.path).graph, target, CompileOptions())
    assert self_contained(model.compile()) == self_contained(model.compile()) == encode_plan(plan)
    compile_model(model.path, tmp_path / "compiled.onnx", [target], model.device.options)
    shutil.rmtree(folder / "weights")
    model.run(tmp_path / "compiled.onnx")
    assert size_of(folder, "weights") == 0
