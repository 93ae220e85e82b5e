import os

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import rocm_ep
from rocm_ep._base.errors import ModelError
from rocm_ep._graph.load import load_model
from tests.support.small_models import CPU, SPLIT, encoded, on_cpu, parse

WEIGHT = np.arange(2048, dtype=np.float32)


def weighted():
    model = parse("g (float[2048] x) => (float[2048] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    return model


def save_external(folder, **entries):
    folder.mkdir(exist_ok=True)
    model = weighted()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ({"location": "w.bin"} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "w.bin").write_bytes(WEIGHT.tobytes())
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>Not found</html>", "not ONNX"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x10\0\0\0ORTM" + bytes(20), r"\.ort format"),
        (encoded(weighted())[:5000], "truncated"),
    ],
    ids=["empty", "web page", "pointer", "ort", "truncated"],
)
def test_a_file_that_is_no_model(content, message, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        rocm_ep.InferenceSession(tmp_path / "m.onnx")


@pytest.mark.parametrize("name", ["missing.onnx", ".", "nul\0"])
def test_a_path_that_cannot_be_read(name, tmp_path):
    with pytest.raises(ModelError, match="Cannot read the model"):
        rocm_ep.InferenceSession(str(tmp_path / name))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float[1] x) => (float[1] y) { a = Add(x, y) y = Relu(a) }", "cycle"),
        ("g (float[1] x) => (float[1] y) { y = Relu(x) y = Neg(x) }", "defines 'y' twice"),
        ("g (float[1] x) => (float[1] y) { y = Add(x, ghost) }", "uses 'ghost'"),
        ("g (float[1] x) => (float[1] y) { z = Relu(x) }", "uses 'y' in its list of outputs"),
        ("g (float[1] x, float[1] x) => (float[1] y) { y = Relu(x) }", "repeat a name"),
        ("g (x) => (float[1] y) { y = Relu(x) }", "has no type"),
        ("g (float[1] x) => () { y = Relu(x) }", "no outputs"),
        ("g (float[1] x) => (int64[1] y) { y = Relu(x) }", "declares its output 'y' as tensor.int64"),
        ("g (float[1] x) => (float[1] y) { y = other.Thing(x) }", "does not import"),
        ("g (float[1] x) => (float[1] y) { y = NoSuchOperator(x) }", "NoSuchOperator"),
        ("g (float[1] x) => (float[1] y) { y = Add(x) }", "Add"),
        ("g (float[1] x) => (float[1] y) { y = Constant() }", "one value attribute"),
        (
            """g (float[1] x) => (float[1] y) { y = local.F(x) }
            <domain: "local", opset_import: ["local": 1]> F (p) => (q) { q = local.F(p) }""",
            "calls itself",
        ),
    ],
)
def test_an_invalid_graph(text, message):
    with pytest.raises(ModelError, match=message):
        on_cpu(text)


def nested_functions(depth, body):
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = [f"{header} F{n} (p) => (q) {{ {body.format(f'local.F{n + 1}')} }}" for n in range(depth)]
    last = f"{header} F{depth} (p) => (q) {{ q = Relu(p) }}"
    return parse("\n".join(["g (float[1] x) => (float[1] y) { y = local.F0(x) }", *functions, last]))


def test_functions_that_nest_too_deeply():
    with pytest.raises(ModelError, match="nest"):
        load_model(nested_functions(2000, "q = {}(p)"))


def test_functions_that_double_at_each_level():
    with pytest.raises(ModelError, match="expand to"):
        load_model(nested_functions(40, "r = {0}(p) q = {0}(r)"))


@pytest.mark.parametrize("dims", [[2047], [-2048], [2**40, 2**40], [2048] + [1] * 100])
def test_a_tensor_whose_shape_lies(dims):
    model = weighted()
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(ModelError, match="'w' is damaged"):
        load_model(model)


@pytest.mark.parametrize("name", [b"total", b"relu", b"Mul", b"scale", b"ai.onnx.ml"])
def test_a_name_that_is_not_utf8(name):
    with pytest.raises(ModelError, match="UTF-8"):
        load_model(encoded(SPLIT).replace(name, b"\xff" * len(name)))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "Put that file beside"),
        ({"location": "."}, "not a regular file"),
        ({"location": "pipe"}, "not a regular file"),
        ({"offset": 4}, "truncated"),
        ({"offset": -4}, "negative"),
        ({"offset": "many"}, "damaged"),
        ({"length": 16}, "damaged"),
    ],
)
def test_bad_external_data(entries, message, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ModelError, match=message):
        load_model(save_external(tmp_path, **entries))


@pytest.mark.parametrize("location", ["../outside.bin", "{root}/outside.bin", "link.bin"])
def test_external_data_stays_in_the_models_folder(location, tmp_path):
    (tmp_path / "outside.bin").write_bytes(WEIGHT.tobytes())
    path = save_external(tmp_path / "model", location=location.format(root=tmp_path))
    (tmp_path / "model" / "link.bin").symlink_to(tmp_path / "outside.bin")
    with pytest.raises(ModelError, match="outside its folder"):
        load_model(path)


def test_a_model_cache_may_link_both_files_into_one_store(tmp_path):
    save_external(tmp_path / "store")
    for name in ("m.onnx", "w.bin"):
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "store" / name)
    np.testing.assert_array_equal(load_model(tmp_path / "snapshot" / "m.onnx").graph.constants["w"], WEIGHT)


def test_bytes_need_a_folder_for_their_external_data(tmp_path):
    content = save_external(tmp_path).read_bytes()
    with pytest.raises(ModelError, match="its folder is unknown"):
        rocm_ep.InferenceSession(content)
    options = rocm_ep.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    np.testing.assert_array_equal(
        rocm_ep.InferenceSession(content, options, [CPU]).run(None, {"x": WEIGHT})[0], WEIGHT * 2
    )


def test_external_data_that_shrinks_later_is_not_read(tmp_path):
    session = rocm_ep.InferenceSession(save_external(tmp_path), providers=[CPU])
    (tmp_path / "w.bin").write_bytes(b"")
    np.testing.assert_array_equal(session.run(None, {"x": WEIGHT})[0], WEIGHT * 2)
    with pytest.raises(ModelError, match="overwritten"):
        session.set_providers([CPU])


def test_any_damaged_byte_gives_a_model_or_our_error():
    text = """g (float[n, 3] x, bool c) => (float[n, 3] y) <float[3] w = {1, 2, 3}> {
        a = local.F<slope = 0.5>(x)
        b = com.microsoft.Gelu(a)
        y = If(c) <then_branch = t () => (float[n, 3] r) { r = Add(b, w) }, else_branch = e () => (s) { s = Neg(x) }> }
    <domain: "local", opset_import: ["": 21]> F <slope> (p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }"""
    content = encoded(text)
    options = rocm_ep.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    refused = 0
    for position in range(len(content)):
        for mask in (0x01, 0x08, 0x80):
            damaged = bytearray(content)
            damaged[position] ^= mask
            try:
                rocm_ep.InferenceSession(bytes(damaged), options, providers=[CPU])
            except ModelError:
                refused += 1
    assert len(content) < refused < 3 * len(content)
