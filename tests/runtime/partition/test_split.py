import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rocm_ep._graph.load import load_model
from rocm_ep._graph.model import Graph, Node, ValueType
from rocm_ep._runtime.partition import CPU, Assignment, assign, place, split, without_dead_nodes
from tests.support.small_models import parse


def taking(*operators):
    return lambda graph: [None if node.op_type in operators else f"no {node.op_type}" for node in graph.nodes]


def partitions_of(text, *operators):
    graph = without_dead_nodes(load_model(parse(text)).graph)
    return split(graph, assign(graph, {"gpu": taking(*operators)}))


def operators_of(partition):
    return [node.op_type for node in partition.graph.nodes]


CHAIN = "g (float[3] x) => (float[3] y) { a = Relu(x) b = Neg(a) y = Abs(b) }"


def test_providers_are_asked_in_order_and_every_refusal_is_kept():
    assignments = assign(load_model(parse(CHAIN)).graph, {"one": taking("Relu"), "two": taking("Relu", "Neg")})
    assert assignments == (
        Assignment("one"),
        Assignment("two", "one: no Neg"),
        Assignment(CPU, "one: no Abs; two: no Abs"),
    )


def test_a_provider_is_not_asked_when_nothing_is_left():
    asked = []
    assign(load_model(parse(CHAIN)).graph, {"one": taking("Relu", "Neg", "Abs"), "two": asked.append})
    assert not asked


def test_a_prepared_weight_is_repeated_and_never_crosses():
    text = """g (float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> {
        prepared = Neg(w) a = Add(x, prepared) b = Abs(a) y = Add(b, prepared) }"""
    first, _, last = partitions_of(text, "Neg", "Add")
    assert operators_of(first) == operators_of(last) == ["Neg", "Add"]
    assert (first.graph.outputs, last.graph.inputs, list(last.graph.constants)) == (("a",), ("b",), ["w"])


def test_a_random_value_is_drawn_once():
    text = """g (float[3] x) => (float[3] y) {
        noise = RandomNormal<shape = [3]>() a = Add(x, noise) b = Abs(a) y = Add(b, noise) }"""
    assert partitions_of(text, "RandomNormal", "Add")[-1].graph.inputs == ("b", "noise")


def test_what_a_subgraph_captures_crosses():
    text = """g (float[3] x, bool c) => (float[3] y) <float[3] w = {1, 2, 3}> {
        a = Relu(x)
        y = If(c) <then_branch = t () => (r) { r = Add(a, w) }, else_branch = e () => (s) { s = Neg(x) }>
    }"""
    first, last = partitions_of(text, "Relu")
    assert (first.graph.outputs, last.graph.inputs, list(last.graph.constants)) == (("a",), ("x", "c", "a"), ["w"])


def test_every_node_of_the_file_is_placed():
    text = """g (float[3] x) => (float[3] y) {
        k = Constant<value_floats = [1.0]>() unused = Sin(x) a = Relu(x) b = Mul(a, k) y = local.Both(b) }
    <domain: "local", opset_import: ["": 21]> Both (p) => (q) { r = Relu(p) q = Abs(r) }"""
    model = load_model(parse(text))
    graph = without_dead_nodes(model.graph)
    placement = place(model.file_nodes, graph, assign(graph, {"gpu": taking("Relu")}), "gpu")
    assert [(item.op_type, item.provider) for item in placement] == [
        ("Constant", CPU),
        ("Sin", "gpu"),
        ("Relu", "gpu"),
        ("Mul", CPU),
        ("Both", CPU),
    ]
    assert all(bool(item.reason) == (item.provider == CPU) for item in placement)
    assert placement[-1].reason == "gpu: no Abs"


@st.composite
def owned_graphs(draw):
    names, nodes = ["x", "w"], []
    for index in range(draw(st.integers(1, 14))):
        inputs = tuple(draw(st.lists(st.sampled_from(names), min_size=1, max_size=2)))
        outputs = (f"v{index}", f"u{index}")[: draw(st.integers(1, 2))]
        nodes.append(Node("", draw(st.sampled_from("ABC")), "", 21, inputs, outputs, index=index))
        names += outputs
    outputs = tuple(draw(st.lists(st.sampled_from(names), min_size=1, max_size=4)))
    return Graph(tuple(nodes), ("x",), outputs, {"w": np.zeros(())}, dict.fromkeys(names, ValueType(None, None)))


def evaluate(graph, inputs):
    values = inputs | dict.fromkeys(graph.constants, 1)
    for node in graph.nodes:
        values |= {name: hash((name, *(values[source] for source in node.inputs))) for name in node.outputs}
    return {name: values[name] for name in graph.outputs}


@given(owned_graphs())
@settings(max_examples=200, deadline=None, database=None, derandomize=True)
def test_partitions_compute_the_graph_and_pass_only_what_is_needed(whole):
    graph = without_dead_nodes(whole)
    partitions = split(graph, assign(graph, {"A": taking("A"), "B": taking("B")}))
    values = {"x": 0, "w": 1}
    for number, partition in enumerate(partitions):
        part = partition.graph
        assert {node.op_type for node in part.nodes} == {"C" if partition.provider == CPU else partition.provider}
        later = {*graph.outputs, *(name for other in partitions[number + 1 :] for name in other.graph.inputs)}
        assert later.issuperset(part.outputs)
        assert part.outputs
        assert values.keys().isdisjoint(part.outputs)
        values |= evaluate(part, {name: values[name] for name in part.inputs})
    assert {name: values[name] for name in whole.outputs} == evaluate(whole, {"x": 0})
