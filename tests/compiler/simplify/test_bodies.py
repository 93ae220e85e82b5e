"""The rewrites reach into subgraphs, with the constants that those capture."""

import numpy as np
import pytest

from rocm_ep._compiler.simplify import simplify
from rocm_ep._graph.load import load_model
from rocm_ep._graph.splice import all_nodes, subgraphs
from tests.support.operators import Builder, noise
from tests.support.stages import texts

pytestmark = pytest.mark.host_code


def simplified(model, *outputs):
    return simplify(load_model(model.proto(*outputs).SerializeToString()).graph)


def normalised(builder, x, two, epsilon):
    centred = builder.Sub(x, builder.ReduceMean(x, [-1]))
    return builder.Div(centred, builder.Sqrt(builder.Add(builder.ReduceMean(builder.Pow(centred, two), [-1]), epsilon)))


def test_a_branch_within_a_loop_is_rewritten(device):
    model = Builder()
    x, flag = model.input(noise(3, 8)), model.input(np.array(True))
    two, epsilon = model._name(np.float32(2)), model._name(np.float32(0.1))
    body = model.body()
    _, proceeds, state = body.parameter(np.int64, ()), body.parameter(bool, ()), body.parameter(np.float32, (3, 8))
    then, otherwise = body.body(), body.body()
    chosen = body.If(
        flag,
        then_branch=then.graph(normalised(then, state, two, epsilon)),
        else_branch=otherwise.graph(normalised(otherwise, state, np.float32(4), epsilon)),
    )
    y = model.Loop(np.int64(2), np.True_, x, body=body.graph(proceeds, body.Add(chosen, x)))
    graph = simplified(model, y)
    assert [node.op_type for node in all_nodes(graph)].count("Standardize") == 1
    assert two not in graph.constants
    assert texts(model.proto(y))["4-schedule.txt"].count("Pow") == 2  # one is among those that Standardize stands for
    model.check(device, y, also=[(noise(3, 8), np.array(False))])


def test_products_merge_in_one_branch_while_the_other_keeps_the_outer_weights(device):
    model = Builder()
    x, flag = model.input(noise(3, 8)), model.input(np.array(True))
    first, second = (model._name(noise(8, 16, seed=seed)) for seed in range(2))
    clash = model.input(noise(3, 2, 8, seed=2))
    then, otherwise = model.body(), model.body()
    heads = [then.Reshape(then.MatMul(x, weights), [3, 2, 8]) for weights in (first, second)]
    y = model.If(
        flag,
        then_branch=then.graph(then.Add(then.Sub(*heads), clash)),
        else_branch=otherwise.graph(otherwise.Reshape(otherwise.MatMul(x, first), [3, 2, 8])),
    )
    # The name that the merged weights would get belongs to a value that the branch captures.
    taken = model.inputs[-1].name = f"{first}'"
    model.feeds[taken] = model.feeds.pop(clash)
    for attribute in model.nodes[-1].attribute:
        for node in attribute.g.node:
            node.input[:] = [taken if name == clash else name for name in node.input]
    graph = simplified(model, y)
    assert [node.op_type for node in all_nodes(graph)].count("MatMul") == 2
    assert set(graph.constants) == {first}
    assert not any(first in body.constants for body in subgraphs(graph.nodes[0]))
    model.check(device, y, also=[(noise(3, 8), np.array(False), noise(3, 2, 8))])
