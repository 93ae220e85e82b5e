"""Weights in a model's external files, which the plugin reads for itself and does not copy."""

import gc
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from rocm_ep._plugin.conversation import Conversation
from tests.support.plugin import session_options
from tests.support.small_models import parse

pytestmark = pytest.mark.host_code

SIZE = 20_000
WEIGHTS = np.arange(SIZE, dtype=np.float32)
ADD = "g (float[] x) => (float[] y) { y = Add(x, w) }"  # it has no rank, so its first run compiles
FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"


def save(folder, text=ADD, weights=None, **layout):
    model = parse(text)
    for name, array in (weights or {"w": WEIGHTS}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, **(layout or {"location": "m.data"}))
    return folder / "m.onnx"


def assert_adds(session, expected=WEIGHTS):
    np.testing.assert_array_equal(session.run(None, {"x": np.ones(1, np.float32)})[0], expected + 1)


@pytest.fixture
def files(monkeypatch):
    """Those that the sources refer to."""
    named, answer = [], Conversation.answer

    def record(self, question):
        reply = answer(self, question)
        named.extend(
            Path(os.fsdecode(path)) for kind, path in zip(reply[::2], reply[1::2], strict=True) if kind == b"file"
        )
        return reply

    monkeypatch.setattr(Conversation, "answer", record)
    return named


@pytest.mark.parametrize("change", ["deleted", "replaced", "touched", "chdir"])
def test_a_run_compiles_with_the_file_that_was_loaded(plugin, tmp_path, monkeypatch, files, change):
    save(tmp_path / "model")
    other = save(tmp_path / "other", weights={"w": -WEIGHTS}).parent
    monkeypatch.chdir(tmp_path / "model")
    session = plugin.open(Path("m.onnx"))
    data = tmp_path / "model/m.data"
    assert files == [data]
    {
        "deleted": data.unlink,
        "replaced": lambda: (other / "m.data").replace(data),
        "touched": data.touch,
        "chdir": lambda: monkeypatch.chdir(other),
    }[change]()
    assert_adds(session)


@pytest.mark.parametrize("content", [(-WEIGHTS).tobytes(), WEIGHTS[:9].tobytes(), b""], ids=["other", "short", "empty"])
def test_an_overwritten_file_is_an_error_until_it_is_restored(plugin, tmp_path, content):
    session, data = plugin.open(save(tmp_path)), tmp_path / "m.data"
    before = data.stat()
    data.write_bytes(content)
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(Fail, match=r"m\.data was overwritten after the model was loaded"):
        assert_adds(session)
    data.write_bytes(WEIGHTS.tobytes())
    assert_adds(session)


@pytest.mark.parametrize("way", ["tensor", "file"])
def test_the_application_may_replace_external_data(plugin, tmp_path, files, way):
    options, other = session_options(), -WEIGHTS
    value = onnxruntime.OrtValue.ortvalue_from_numpy(other)
    if way == "tensor":
        options.add_external_initializers(["w"], [value])
    else:
        options.add_external_initializers_from_files_in_memory(["m.data"], [other.view(np.uint8)], [other.nbytes])
    assert_adds(plugin.open(save(tmp_path), options), other)
    assert not files


def test_an_optimiser_may_replace_a_weight(plugin, tmp_path, files):
    path = save(tmp_path, "g (float[] x) => (float[] y) { v = Neg(w) y = Add(x, v) }")
    assert_adds(plugin.open(path), -WEIGHTS)
    assert not files


@pytest.mark.parametrize("as_bytes", [True, False])
def test_a_folder_entry_means_what_it_does_to_onnxruntime(plugin, tmp_path, as_bytes):
    path, other = save(tmp_path / "model"), save(tmp_path / "other", weights={"w": -WEIGHTS}).parent
    model = path.read_bytes() if as_bytes else path
    options = session_options({FOLDER_ENTRY: other}, cpu_fallback=True)
    on_cpu = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    expected = on_cpu.run(None, {"x": np.zeros(1, np.float32)})[0]
    assert_adds(plugin.open(model, session_options({FOLDER_ENTRY: other})), expected)


def test_a_model_cache_may_link_both_files_into_a_store(plugin, tmp_path, files):
    store = save(tmp_path / "store").parent
    for name in ("m.onnx", "m.data"):
        (tmp_path / name).symlink_to(store / name)
    assert_adds(plugin.open(tmp_path / "m.onnx"))
    assert files == [store / "m.data"]


def test_a_packed_weight_is_read_again(plugin, tmp_path, files):
    values = np.arange(SIZE) % 16 - 8
    weights = {"w": values.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4))}
    text = "g (float[] x) => (float[] y) <float s = {2}> { v = DequantizeLinear(w, s) y = Add(x, v) }"
    assert_adds(plugin.open(save(tmp_path, text, weights)), values * 2)
    assert files


def test_descriptors_are_few_and_are_closed_with_the_session(plugin, tmp_path):
    def count_open():
        gc.collect()
        return sum(link.resolve().is_relative_to(tmp_path) for link in Path("/proc/self/fd").iterdir())

    weights = {f"w{n}": WEIGHTS[n : n + 1024] for n in range(70)}
    text = f"g (float[] x) => (float[] y) {{ y = Sum(x, {', '.join(weights)}) }}"
    session = plugin.open(save(tmp_path / "model", text, weights, all_tensors_to_one_file=False))
    assert count_open() == 64
    shutil.rmtree(tmp_path / "model")
    assert_adds(session, sum(weights.values()))
    del session
    assert count_open() == 0
