import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from rocm_ep._base.errors import InputError, ModelError, ProviderError
from rocm_ep._graph.load import load_model
from rocm_ep._runtime.cpu.opsets import lowest_opsets
from tests.support.small_models import assert_runs_as_reference, on_cpu, parse

X = np.float32([1, -2, 3])
TEXT = np.array(["a", "é", ""], object)


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }", {"x": TEXT}),
        ("g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }", {"x": ["a", "b"]}),
        ('g (string[1] x) => (string[1] y) <string[1] k = {"!"}> { y = StringConcat(x, k) }', {"x": np.array(["a"])}),
        ("g (seq(float[3]) s, float[3] x) => (seq(float[3]) y) { y = SequenceInsert(s, x) }", {"s": [X, -X], "x": X}),
        ("g (seq(float[3]) s) => (int64 y) { y = SequenceLength(s) }", {"s": []}),
        ("g (optional(float[3]) x) => (bool y) { y = OptionalHasElement(x) }", {}),
        ("g (optional(float[3]) x) => (optional(float[3]) y) { y = Identity(x) }", {"x": None}),
        ("g (optional(float[3]) x) => (float[3] y) { y = OptionalGetElement(x) }", {"x": X}),
        (
            'g (map(string, float) x) => (y) { y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x) }',
            {"x": {"b": 2.0}},
        ),
        ("g (float[1, 3] x) => (y) { y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 5, 6]>(x) }", {"x": X[None]}),
        (
            """g (int64 n, float[3] x) => (float[k] y, float[n, 3] z) {
                y, z = Loop(n, , x) <body = b (int64 i, bool c, float[k] v) => (bool d, float[j] w, float[3] e) {
                    d = Identity(c) w = Concat<axis = 0>(v, x) e = Neg(x) }> }""",
            {"n": np.array(3), "x": X},
        ),
        ("g (float[3] x) => (float[3] y) { y = com.microsoft.Gelu(x) }", {"x": X}),
    ],
)
def test_every_kind_of_value(text, inputs):
    assert_runs_as_reference(on_cpu(text), text, inputs)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4])
def test_types_that_numpy_lacks(dtype):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    name = onnx.TensorProto.DataType.Name(code).lower()
    (narrow,) = on_cpu(f"g (float[3] x) => ({name}[3] y) {{ y = Cast<to = {code}>(x) }}").run(None, {"x": X})
    (wide,) = on_cpu(f"g ({name}[3] x) => (float[3] y) {{ y = Cast<to = 1>(x) }}").run(None, {"x": narrow})
    assert narrow.dtype == dtype
    assert narrow.astype(np.float32).tolist() == wide.tolist() == X.tolist()


def test_bfloat16_beside_a_sequence_is_refused():
    with pytest.raises(ModelError, match="Cast those tensors"):
        on_cpu("g (float[3] x) => (y, s) { y = Cast<to = 16>(x) s = SequenceConstruct(x) }")


def test_large_weights():
    model = parse("g (float[1, 64] x) => (float[1, 64] y) { a = MatMul(x, v) y = MatMul(a, w) }")
    weights = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
    model.graph.initializer.extend(map(numpy_helper.from_array, weights, "vw"))
    assert_runs_as_reference(on_cpu(model), model, {"x": weights[0, :1]})


def test_the_newest_opset_runs_where_its_operators_are_older():
    model = parse("g (float[3] x) => (float[3] y) { y = Neg(x) }", onnx.defs.onnx_opset_version(), onnx.IR_VERSION)
    assert on_cpu(model).run(None, {"x": X})[0].tolist() == (-X).tolist()


@pytest.mark.parametrize(
    ("operator", "declared", "stamped"),
    [("Softmax(x)", 11, 11), ("Softmax(x)", 23, 21), ("RMSNormalization(x, x)", 24, 23)],
)
def test_the_stamp_keeps_each_operators_meaning(operator, declared, stamped):
    graph = load_model(parse(f"g (float[3] x) => (y) {{ y = {operator} }}", declared)).graph
    assert lowest_opsets(graph) == {"": stamped}


def test_failures_are_our_errors():
    gather = on_cpu("g (float[3] x, int64[1] i) => (y) { y = Gather(x, i) }")
    with pytest.raises(InputError, match="out of data bounds"):
        gather.run(None, {"x": X, "i": np.int64([3])})
    with pytest.raises((InputError, ProviderError), match="broadcast"):
        on_cpu("g (float[n] x, float[m] z) => (y) { y = Add(x, z) }").run(None, {"x": X, "z": X[:2]})
