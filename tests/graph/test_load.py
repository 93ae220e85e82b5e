import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from rocm_ep._graph.load import load_model
from rocm_ep._graph.write import imported_opsets, write_model
from tests.support.small_models import WHOLE, assert_runs_as_reference, on_cpu, parse


def with_weight(array):
    model = parse("g (float[1] x) => (float[1] y) { y = Relu(x) }")
    model.graph.initializer.append(numpy_helper.from_array(array, "w"))
    return model


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.bool_, ml_dtypes.bfloat16, ml_dtypes.int4])
@pytest.mark.parametrize("size", [0, 3, 9001])
@pytest.mark.parametrize("external", [False, True])
def test_weights_are_read_and_written(dtype, size, external, tmp_path):
    array = (np.arange(size) % 7).astype(dtype)
    onnx.save(with_weight(array), tmp_path / "m.onnx", save_as_external_data=external, size_threshold=0)
    graph = load_model(tmp_path / "m.onnx").graph
    again = load_model(write_model(graph, imported_opsets(graph))).graph
    for read in (graph.constants["w"], again.constants["w"]):
        assert (read.dtype, read.tobytes(), read.flags.writeable) == (array.dtype, array.tobytes(), False)


def test_a_sparse_initializer_becomes_dense():
    model = parse(WHOLE)
    parts = numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(np.int64([[0, 1], [1, 0]]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
    assert load_model(model).graph.constants["w"].tolist() == [[0, 5], [7, 0]]


def test_nodes_are_sorted_and_constants_leave_them():
    graph = load_model(
        parse("g (float[1] x) => (float[1] y) { y = Add(a, k) a = Relu(x) k = Constant<value_float = 2.0>() }")
    ).graph
    assert [(node.op_type, node.index) for node in graph.nodes] == [("Relu", 1), ("Add", 0)]
    assert graph.constants["k"] == 2


def test_functions_are_inlined_with_their_attributes():
    text = """g (float[3] x) => (float[3] y) { a = local.Twice<slope = 0.5>(x) y = local.Twice<slope = 0.25>(a) }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Twice <slope> (p) => (q) { r = local.Once<slope: float = @slope>(p) q = local.Once<slope: float = @slope>(r) }
    <domain: "local", opset_import: ["": 21]>
    Once <slope> (p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }"""
    assert [node.attributes["alpha"] for node in load_model(parse(text)).graph.nodes] == [0.5, 0.5, 0.25, 0.25]
    assert_runs_as_reference(on_cpu(text), text, {"x": np.float32([-64, 0, 1])})


def test_stale_declarations_are_ignored():
    text = 'g (float["?", 3] x) => (float[9, 9] y) <int64[7] a> { a = Relu(x) y = Neg(a) }'
    types = load_model(parse(text)).graph.types
    assert {(known.description, known.shape) for known in types.values()} == {("tensor(float)", (None, 3))}


def test_types_pass_through_onnxruntime_operators_and_are_never_guessed():
    text = """g (float[2, 3] x, uint8[2, 2] q) => (a, b, c) {
        g = com.microsoft.Gelu(x) a = Relu(g)
        m = com.microsoft.MatMulIntegerToFloat(q, q, x, x) b = Relu(m)
        u = local.Unknown(x) c = Relu(u) }"""
    types = load_model(parse(text)).graph.types
    assert [(types[name].dtype, types[name].shape) for name in "abc"] == [
        ("f4", (2, 3)),
        ("f4", (None, None)),
        (None, None),
    ]


def test_the_digest_covers_every_weight_attribute_and_shape():
    weight = np.zeros(3 << 20, np.float32)
    changed = weight.copy()
    changed[-1] = 1
    template = "g (float[{}] x) => (y) {{ y = LeakyRelu<alpha = {}>(x) }}"
    models = [with_weight(array) for array in (weight, changed, weight.reshape(2, -1), weight.view(np.int32))]
    models += [parse(template.format(*values)) for values in ((1, 0.5), (2, 0.5), (1, 0.25))]
    digests = [load_model(model).graph.digest for model in models]
    assert len(set(digests)) == len(models)
    assert digests == [load_model(model.SerializeToString()).graph.digest for model in models]
