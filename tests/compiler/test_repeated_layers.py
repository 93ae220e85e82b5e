"""What a layer repeats of the one before is worked out once."""

import numpy as np
import pytest

import rocm_ep
from rocm_ep._compiler.codegen.launch import GENERATORS
from rocm_ep._compiler.operators import slicing
from rocm_ep._compiler.primitives.tensor import Map
from tests.support.operators import Builder, noise
from tests.support.stages import draft

pytestmark = pytest.mark.host_code


def counted(function, calls):
    return lambda *arguments: calls.append(arguments) or function(*arguments)


def folded_in_two(builder, x):
    rows = builder.Slice(builder.Shape(x), [0], [1])
    return builder.Reshape(x, builder.Concat(builder.Div(rows, [2]), [-1], axis=0))


def test_arithmetic_on_sizes_is_lowered_once(device, monkeypatch):
    model = Builder()
    x = model.input(noise(4, 6), free=True)
    outputs = [folded_in_two(model, x := model.Tanh(x)) for _ in range(5)]
    joins = []
    monkeypatch.setattr(slicing, "tracked_join", counted(slicing.tracked_join, joins))
    draft(model.proto(*outputs))
    assert len(joins) == 2  # again once the first Reshape has shown two sizes to be equal
    model.check(device, *outputs, also=[(noise(6, 5),)])


def test_a_check_in_a_branch_does_not_cover_the_same_node_outside(device):
    model = Builder()
    flag, x = model.input(np.array(False)), model.input(noise(3), free=True)

    def third(builder, value):
        return builder.Gather(builder.Range(0, builder.Size(value), 1), 2)

    then, otherwise = model.body(), model.body()
    inner = model.If(flag, then_branch=then.graph(third(then, x)), else_branch=otherwise.graph(otherwise.Size(x)))
    session = model.check(device, inner, third(model, model.Neg(x)))
    with pytest.raises(rocm_ep.Error, match="out of range"):
        session.run(None, {flag: np.array(False), x: noise(2)})


@pytest.mark.parametrize(("groups", "generated"), [(32, 1), (2, 3)])
def test_layers_that_differ_in_each_groups_weights_share_their_launches(device, monkeypatch, groups, generated):
    """With few groups, a vector's lanes might fix which weight is read."""
    model, calls = Builder(), []
    inputs = [model.input(noise(2 * groups, seed=seed)) for seed in range(3)]
    spread = (model.Reshape(model.Expand(noise(groups, 1, seed=seed), [groups, 2]), [-1]) for seed in range(3))
    outputs = list(map(model.Mul, inputs, spread))
    monkeypatch.setitem(GENERATORS, Map, counted(GENERATORS[Map], calls))
    draft(model.proto(*outputs))
    assert len(calls) == generated
    model.check(device, *outputs)


def test_layers_that_share_their_launches_report_their_own_errors(device, monkeypatch):
    model, calls = Builder(), []
    outputs = [model.Gather(model.input(noise(5, 4)), model.input(np.int64([1, 4, 0]))) for _ in range(2)]
    monkeypatch.setitem(GENERATORS, Map, counted(GENERATORS[Map], calls))
    draft(model.proto(*outputs))
    assert len(calls) == 1
    session = model.check(device, *outputs)
    for node in model.nodes:
        with pytest.raises(rocm_ep.Error, match=f"Gather node '{node.name or node.output[0]}'"):
            session.run(None, {**model.feeds, node.input[1]: np.int64([1, 5, 0])})
