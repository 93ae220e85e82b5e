import json
from dataclasses import asdict

import pytest

from rocm_ep._base.targets import find_target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._tools.explain.analysis import explain
from rocm_ep._tools.explain.report import Taken
from tests.support.small_models import CPU, encoded
from tests.tools.explain.models import DECIDED, DECLINED, NESTED


def fused(report):
    return [[node.op_type for node in report.fused_in(kernel)] for kernel in report.kernels]


def taken(report):
    return {subgraph.attribute: subgraph.taken for subgraph in report.subgraphs}


def test_inner_nodes_follow_the_outer_with_their_own_kernels_and_shapes(report_on):
    report = report_on(NESTED, x=(5, 8))
    holders = [(report.nodes[held.node].name, held.attribute) for held in report.subgraphs]
    assert [(node.name, None if node.subgraph is None else holders[node.subgraph]) for node in report.nodes] == [
        ("before", None),
        ("pick", None),
        ("first", ("pick", "then_branch")),
        ("repeat", ("pick", "then_branch")),
        ("first", ("pick", "else_branch")),
        ("#1/else_branch/2", ("pick", "else_branch")),
        *((f"#1/then_branch/1/body/{position}", ("repeat", "body")) for position in range(3)),
    ]
    assert report.partitions[0].nodes == 9
    # The Loop copies its first and last values, and the If its result.
    assert fused(report) == [["Softmax"], ["Exp", "Loop"], ["Mul", "Add"], ["Loop"], ["Exp", "Tanh"], ["If"]]
    assert set(report.nodes[2].kernels).isdisjoint(report.nodes[4].kernels)
    assert set(report.nodes[8].kernels) <= set(report.nodes[3].kernels) <= set(report.nodes[1].kernels)
    assert (report.nodes[4].outputs[0].type, report.nodes[4].outputs[0].shape) == ("float32", (5, 8))
    assert (report.nodes[7].inputs, report.subgraphs[2].arguments) == (("v",), ("turns", None, "t"))
    assert json.loads(json.dumps(asdict(report)))["subgraphs"][0]["taken"] == "possibly"


def test_a_declined_node_takes_those_around_it_to_the_cpu_and_is_blamed(report_on):
    report = report_on(DECLINED)
    culprit = next(position for position, node in enumerate(report.nodes) if node.name == "scale")
    assert {(node.provider, node.partition, node.cause) for node in report.nodes[1:]} == {(CPU, 1, culprit)}
    assert report.nodes[culprit].reason == "operator ai.onnx.ml.TreeEnsembleRegressor is not implemented"
    assert report.nodes[2].reason == "the If that holds it stays on the CPU"


def test_the_inner_node_that_an_option_names_is_blamed():
    model, options = load_model(encoded(NESTED)), CompileOptions(use_tf32=False)
    report = explain(model, "", find_target("gfx942"), options, {"cpu_op_types": "Tanh"}, {})
    assert report.nodes[report.nodes[1].cause].op_type == "Tanh"


def test_a_branch_that_is_never_taken(report_on):
    report = report_on(DECIDED)
    assert taken(report) == {"then_branch": Taken.POSSIBLY, "else_branch": Taken.NEVER}
    assert fused(report) == [["Exp"]]


RANKS = """g (float[n, 8] x) => (float[] y) <int64[1] one = {1}, int64[1] zero = {0}> {
    rows = Shape<end = 1>(x)
    c = Equal(rows, one)
    z = If(c) <
        then_branch = t () => (float[8] r) { s = Squeeze(x, zero)
            r = Exp(s) },
        else_branch = e () => (float[n, 8] r) { r = Tanh(x) }
    >
    y = Neg(z)
}"""


@pytest.mark.parametrize(
    ("shapes", "kernels", "untaken"),
    [
        ({}, [["Neg", "Squeeze", "Exp"], ["Neg", "Tanh"]], []),
        ({"x": (1, 8)}, [["Neg", "Squeeze", "Exp"]], ["else_branch"]),
        ({"x": (3, 8)}, [["Neg", "Tanh"]], ["then_branch"]),
    ],
)
def test_branches_of_different_ranks_are_compiled_apart(report_on, shapes, kernels, untaken):
    report = report_on(RANKS, **shapes)
    assert fused(report) == kernels
    unusual = {name: how for name, how in taken(report).items() if how is not Taken.POSSIBLY}
    assert unusual == dict.fromkeys(untaken, Taken.NOT_WITH_THESE_SHAPES)


def test_a_condition_is_no_part_of_the_kernels_that_it_chooses(report_on):
    report = report_on(NESTED.replace("[pick] y = If(c)", "d = Not(c)\n y = If(d)"))
    inner = {kernel for node in report.nodes if node.subgraph is not None for kernel in node.kernels}
    assert report.nodes[1].op_type == "Not"
    assert inner.isdisjoint(report.nodes[1].kernels)


def test_unnamed_nodes_of_an_inlined_function_are_told_apart(report_on):
    choose = "If(c) <then_branch = t () => (r) {{ r = Softmax({0}) }}, else_branch = e () => (r) {{ r = Exp({0}) }}>"
    report = report_on(f"""g (float[4, 8] x, bool c) => (float[4, 8] y) {{ y = local.twice(x, c) }}
    <domain: "local", opset_import: ["": 21]>
    twice (x, c) => (y) {{ h = {choose.format("x")}\n y = {choose.format("h")} }}""")
    assert [kernel for kernel in fused(report) if kernel != ["If"]] == [["Softmax"], ["Exp"]] * 2


def test_a_scan_has_its_body(report_on):
    report = report_on("""g (float[8] s, float[5, 8] x) => (float[8] last, float[5, 8] all) {
        last, all = Scan(s, x) <num_scan_inputs = 1, body = b (float[8] a, float[8] row) => (float[8] t, float[8] u) {
            t = Add(a, row)
            u = Softmax(t)
        }>
    }""")
    assert report.subgraphs[0].arguments == ("s", "x")
    assert [(node.op_type, bool(node.kernels)) for node in report.nodes[1:]] == [("Add", True), ("Softmax", True)]
