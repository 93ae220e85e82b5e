"""Models and arrays as people have them, run on the device."""

import os
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import rocm_ep
from tests.support.operators import assert_close, cpu_provider, noise
from tests.support.small_models import encoded, no_fallback, parse

pytestmark = pytest.mark.host_code

X, W = noise(3, 40), noise(40, 40)
EXPECTED = np.maximum(X.astype(np.float64) @ W, 0).astype(np.float32)


def product(opset=21, ir_version=10):
    model = parse("g (float[n, 40] x) => (float[n, 40] y) { p = MatMul(x, w) y = Relu(p) }", opset, ir_version)
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    return model


def saved(model, folder, name="m.onnx", **keywords):
    onnx.save(model, folder / name, "protobuf", **keywords)
    return folder / name


def with_external_data(folder):
    (folder / "mes modèles" / "poids é").mkdir(parents=True)
    return saved(
        product(), folder / "mes modèles", "名 前.ONNX", save_as_external_data=True, location="poids é/w 1.bin"
    )


def with_undecodable_path(folder):
    path = folder / os.fsdecode(b"caf\xe9.onnx")
    path.write_bytes(encoded(product()))
    return str(path)


def with_constant_node(folder):
    model = product()
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop()))
    return saved(model, folder, save_as_external_data=True, convert_attribute=True)


def with_old_ir(_):
    model = product(opset=7, ir_version=3)
    model.graph.input.append(helper.make_tensor_value_info("w", 1, W.shape))
    return model


def with_wrong_shapes(_):
    model = product()
    model.graph.value_info.append(helper.make_tensor_value_info("p", 1, [7, 7, 7]))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, [-1, "?"]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, [1, 1000]))
    return model


FORMS = {
    "path": lambda folder: saved(product(), folder),
    "bytes": lambda _: encoded(product()),
    "bytearray": lambda _: bytearray(encoded(product())),
    "proto": lambda _: product(),
    "external data": with_external_data,
    "undecodable path": with_undecodable_path,
    "constant node": with_constant_node,
    "old ir": with_old_ir,
    "wrong shapes": with_wrong_shapes,
}


def open_on(device, source):
    return rocm_ep.InferenceSession(source, no_fallback(), device.providers())


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_model(device, form, tmp_path):
    source = FORMS[form](tmp_path)
    for _ in ("cold", "from the cache"):
        assert_close(open_on(device, source).run(None, {"x": X})[0], EXPECTED)


def test_every_layout_of_an_array(device):
    session = open_on(device, product())
    read_only, unaligned = X.copy(), np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    read_only.flags.writeable = False
    strided = (np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X[::-1].copy()[::-1])
    for array in (X, *strided, read_only, unaligned, X.astype(">f4"), X.astype(">f4", order="F")):
        assert_close(session.run(None, {"x": array})[0], EXPECTED)
    assert_close(session.run(None, {"x": np.broadcast_to(X[0], (3, 40))})[0], EXPECTED[[0, 0, 0]])


def test_operators_in_their_old_forms(device):
    text = """g (float[2, 3, 4, 4] x) => (y) {
        a = Pad<pads = [0, 0, 1, 1, 0, 0, 1, 1], value = 0.5>(x)
        b = Clip<min = -1.0, max = 1.0>(a)
        c = Slice<starts = [1], ends = [5], axes = [2]>(b)
        d = Upsample<scales = [1.0, 1.0, 2.0, 2.0]>(c)
        e = ReduceSum<axes = [1]>(d)
        f = Squeeze<axes = [1]>(e)
        y = Softmax(f)
    }"""
    model, feeds = parse(text, opset=7, ir_version=3), {"x": noise(2, 3, 4, 4)}
    assert_close(open_on(device, model).run(None, feeds)[0], cpu_provider(model)(feeds)[0])


def test_a_weight_too_large_for_onnxruntime_is_fed_to_it(monkeypatch):
    monkeypatch.setattr("rocm_ep._runtime.cpu.partition._LARGEST_WEIGHT_BYTES", W.nbytes - 1)
    session = rocm_ep.InferenceSession(product(), providers=["CPUExecutionProvider"])
    assert [item.name for item in session.get_inputs()] == ["x"]
    assert_close(session.run(None, {"x": X})[0], EXPECTED)


@pytest.mark.full
def test_a_model_of_over_2_gb(device, tmp_path, monkeypatch):
    """One table of 2.5 GB, read beyond its first 2**31 bytes. The file is sparse."""
    monkeypatch.setenv("ROCM_EP_CACHE_DIR", str(tmp_path / "cache"))
    rows, width, ids = 600_000, 1024, np.array([0, 524_288, 599_999])
    table = np.memmap(tmp_path / "table.bin", np.float32, "w+", shape=(rows, width))
    table[ids] = noise(3, width)
    table.flush()
    model = parse(f"g (int64[n] ids) => (float[n, {width}] y) {{ y = Gather(table, ids) }}")
    tensor = model.graph.initializer.add(name="table", data_type=1, dims=table.shape, data_location="EXTERNAL")
    tensor.external_data.add(key="location", value="table.bin")
    path = tmp_path / "m.onnx"
    path.write_bytes(encoded(model))
    for _ in ("cold", "from the cache"):
        np.testing.assert_array_equal(open_on(device, path).run(None, {"ids": ids})[0], noise(3, width))
    (on_cpu,) = rocm_ep.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"ids": ids})
    np.testing.assert_array_equal(on_cpu, noise(3, width))
    shutil.rmtree(tmp_path)  # pytest keeps the folders of several runs
