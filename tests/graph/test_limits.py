"""A small file that stands for an enormous model is answered in seconds."""

import time

import numpy as np
import pytest
from onnx import AttributeProto, helper

import rocm_ep
from rocm_ep import _compiler
from rocm_ep._base.errors import ModelError
from rocm_ep._graph import limits
from rocm_ep._graph.load import load_model
from tests.support.small_models import CPU, WHOLE, assert_runs_as_reference, encoded, on_device, parse

pytestmark = pytest.mark.host_code

SIGNATURE = "g (float[n] x) => (float[k] y)"
DOUBLING = "<float[1] a0 = {1}> {" + " ".join(f"a{i + 1} = Concat<axis = 0>(a{i}, a{i})" for i in range(40))
ONE = {"x": np.ones(1, np.float32)}


@pytest.fixture(autouse=True)
def within_seconds():
    start = time.process_time()
    yield
    assert time.process_time() - start < 10


def nested_ifs(depth):
    model = parse("g (float[1] x, bool c) => (float[1] r0) {}")
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"r{level}"])
        for name, result in (("else_branch", f"e{level}"), ("then_branch", f"r{level + 1}")):
            graph = node.attribute.add(name=name, type=AttributeProto.GRAPH).g
            graph.name = name
            graph.output.append(helper.make_tensor_value_info(result, 1, [1]))
            if name == "else_branch" or level == depth - 1:
                graph.node.add(op_type="Neg", input=["x"], output=[result])
    return model


@pytest.mark.ci
def test_nesting_up_to_the_limit_runs(device):
    model = nested_ifs(limits.MOST_SUBGRAPH_DEPTH)
    assert_runs_as_reference(on_device(model, device), model, ONE | {"c": np.array(True)})


@pytest.mark.parametrize("depth", [limits.MOST_SUBGRAPH_DEPTH + 1, 40, 300])
def test_deeper_nesting_is_refused(depth):
    with pytest.raises(ModelError, match="nests If, Loop or Scan more than 30 deep"):
        load_model(nested_ifs(depth))


@pytest.mark.ci
def test_too_many_nodes_are_refused():
    node = b"\x0a\x00"  # an empty GraphProto.node
    model = parse(WHOLE)
    model.graph.MergeFromString(node * limits.MOST_NODES)
    with pytest.raises(ModelError, match="over 1,000,000 nodes"):
        load_model(model)


def test_a_sparse_tensor_that_is_vast_when_dense_is_refused():
    model = parse(SIGNATURE + "{ y = Add(x, w) }")
    values, indices = helper.make_tensor("w", 1, [1], [1.0]), helper.make_tensor("i", 7, [1], [0])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**33]))
    with pytest.raises(ModelError, match=r"'w'.*limit of 2 GiB"):
        load_model(model)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(DOUBLING, marks=pytest.mark.ci),
        "<int64[1] size = {1099511627776}> { a40 = ConstantOfShape(size)",
        "<float a = {0}, float b = {1e12}, float c = {1}> { a40 = Range(a, b, c)",
    ],
    ids=["doubling", "fill", "range"],
)
def test_a_constant_too_large_to_fold_is_left_to_the_device(device, body):
    session = on_device(f"{SIGNATURE} {body} y = Add(a40, x) }}", device)
    with pytest.raises(rocm_ep.Error, match=r"(?i)out of memory"):
        session.run(None, ONE)


@pytest.mark.full
def test_a_long_chain_of_large_constants_is_not_folded_to_its_end(device):
    chain = " ".join(f"a{i + 1} = Neg(a{i})" for i in range(1000))
    body = f"<float a = {{0}}, float b = {{1e6}}, float c = {{1}}> {{ a0 = Range(a, b, c) {chain} y = Add(a1000, x) }}"
    (y,) = on_device(SIGNATURE + body, device).run(None, ONE)
    np.testing.assert_array_equal(y, np.arange(1, 1e6 + 1, dtype=np.float32))


def test_sizes_that_square_again_and_again_do_not_stall_the_compiler(device):
    steps = " ".join(f"c{i} = Add(b{i}, one) b{i + 1} = Mul(c{i}, b{i})" for i in range(30))
    model = f"g (float[n] x) => (int64[1] b30) <int64[1] one = {{1}}> {{ b0 = Shape(x) {steps} }}"
    assert_runs_as_reference(on_device(model, device), model, ONE)


def test_more_axes_than_a_provider_takes_go_to_the_cpu(device):
    model = f"g (float[1] x) => (y) <int64[40] axes = {{{str(list(range(40)))[1:-1]}}}> {{ y = Unsqueeze(x, axes) }}"
    session = on_device(model, device)
    assert [(item.provider, "more than 32 axes" in item.reason) for item in session.get_placement()] == [(CPU, True)]
    assert session.run(None, ONE)[0].shape == (1,) * 41


def test_a_host_out_of_memory_is_our_error(device, monkeypatch):
    monkeypatch.setattr(_compiler, "compile_partition", lambda *_, **__: np.empty(2**60, np.uint8))
    with pytest.raises(rocm_ep.Error, match="too little memory to compile the model"):
        rocm_ep.InferenceSession(encoded(WHOLE), providers=device.providers())
