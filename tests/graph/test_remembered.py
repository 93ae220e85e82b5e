import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from rocm_ep._base.errors import ModelError
from rocm_ep._graph import load
from rocm_ep._graph.remembered import open_model
from tests.support.small_models import parse

TEXT = """g (float[n, 2000] x, bool c) => (y, half, words) <string[1] words = {"a"}, float[1] small = {3}> {
    a = Add(x, w)
    y = If(c) <then_branch = t () => (r) { r = Mul(a, small) }, else_branch = e () => (s) { s = Neg(x) }> }"""


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "cache"))


def save(path, last=1, external=False, half=ml_dtypes.bfloat16):
    model, weight = parse(TEXT), np.float32([*range(1999), last])
    model.graph.initializer.extend(map(numpy_helper.from_array, (weight, np.ones(3000, half)), ("w", "half")))
    path.with_name("data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="data")
    return path


def opened(path, **sizes):
    return open_model(path, None, sizes, {})


@pytest.mark.parametrize("external", [False, True])
def test_the_second_opening_is_the_same_and_parses_nothing(external, tmp_path, monkeypatch):
    path = save(tmp_path / "m.onnx", external=external)
    expected = load.load_model(path).graph
    opened(path)
    monkeypatch.setattr(load, "parse_model", lambda *_: pytest.fail("It parsed the file."))
    graph = opened(path).graph
    assert (graph.digest, graph.types) == (expected.digest, expected.types)
    assert graph.types["half"].dtype is np.dtype(ml_dtypes.bfloat16)
    for name, array in expected.constants.items():
        np.testing.assert_array_equal(graph.constants[name], array, strict=True)
    assert not graph.constants["w"].flags.writeable
    (entry,) = (tmp_path / "cache" / "graphs").iterdir()
    assert entry.stat().st_size < expected.constants["w"].nbytes


@pytest.mark.parametrize("external", [False, True])
def test_one_changed_weight_is_seen(external, tmp_path):
    before = opened(save(tmp_path / "m.onnx", 1, external)).graph.digest
    after = opened(save(tmp_path / "m.onnx", 2, external)).graph
    assert (after.constants["w"][-1], after.digest != before) == (2, True)


def test_overrides_and_missing_data_are_seen(tmp_path):
    path = save(tmp_path / "m.onnx", external=True)
    assert [opened(path, **sizes).typed.types["a"].shape[0] for sizes in ({}, {"n": 4}, {})] == ["n", 4, "n"]
    (tmp_path / "data").unlink()
    with pytest.raises(ModelError, match="Put that file beside"):
        opened(path)


def test_a_remembered_model_needs_no_onnx(tmp_path):
    path = save(tmp_path / "m.onnx", half=np.float16)
    digest = opened(path).graph.digest
    code = """if True:
        import sys, rocm_ep._session.session as session
        print(session.open_model(sys.argv[1], None, {}, {}).graph.digest, *{"onnx", "ml_dtypes"} & set(sys.modules))"""
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True)
    assert done.stdout.split() == [digest]


def test_a_weight_that_had_to_be_decoded_is_not_copied_again(tmp_path):
    model, weight = parse("g (float[n] x) => (y) { y = Identity(x) }"), np.arange(5 << 20).astype(ml_dtypes.int4)
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    onnx.save(model, tmp_path / "m.onnx")
    digest = opened(tmp_path / "m.onnx").graph.digest
    tracemalloc.start()
    graph = opened(tmp_path / "m.onnx").graph
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (graph.digest, graph.constants["w"].dtype) == (digest, weight.dtype)
    assert graph.constants["w"].tobytes() == load.load_model(tmp_path / "m.onnx").graph.constants["w"].tobytes()
    assert peak < weight.nbytes  # the file, which is half of that, is read
