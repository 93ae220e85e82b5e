"""What one variant guesses or decides must not refuse a run that another variant would take."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, noise

pytestmark = pytest.mark.host_code


def broadcasts(model, x):
    return model.Concat(model.Add(x, noise(3)), model.Add(x, noise(5)), axis=0)


def broadcast_then_reshape(model, x):
    return model.Concat(model.Add(x, noise(3)), model.Reshape(x, [1]), axis=0)


def broadcast_then_product(model, x):
    return model.Concat(model.Mul(x, noise(3)), model.MatMul(x, noise(1, 2)), axis=0)


def placeholders(model, x):
    empty = model.Expand(model.Unsqueeze(x, [1]), model.Mul(model.Shape(model.Unsqueeze(x, [0])), [1, 0]))
    joins = [model.Reshape(model.Concat(empty, noise(rows, 2), axis=1), [-1]) for rows in (3, 5)]
    return model.Concat(*joins, axis=0)


CONTRADICTIONS = [broadcasts, broadcast_then_reshape, broadcast_then_product, placeholders]


@pytest.mark.parametrize("work", CONTRADICTIONS)
def test_a_guess_that_a_later_node_contradicts(device, work):
    model = Builder()
    model.check(device, work(model, model.input(noise(1), free=True)))


@pytest.mark.parametrize("work", CONTRADICTIONS)
@pytest.mark.parametrize("chooser", ["a size", "data"])
def test_a_guess_that_is_contradicted_within_a_branch(device, work, chooser):
    model = Builder()
    x = model.input(np.float32([2]), free=True)
    then, otherwise = model.body(), model.body()
    total = model.Cast(model.Size(x), to=1) if chooser == "a size" else model.ReduceSum(x, keepdims=0)
    y = model.If(
        model.Less(total, 2.5), then_branch=then.graph(work(then, x)), else_branch=otherwise.graph(otherwise.Neg(x))
    )
    model.check(device, y, also=[[np.float32([1, 2, 3, 4])]])


def test_the_rules_of_a_branch_wait_for_the_data_that_chooses_it(device):
    """The branches differ in rank, so each has a variant of its own."""
    model = Builder()
    x = model.input(-np.ones(5, np.float32), free=True)
    then, otherwise = model.body(), model.body()
    y = model.If(
        model.Greater(model.ReduceSum(x, keepdims=0), 0.0),
        then_branch=then.graph(then.MatMul(x, noise(2, 3, 4))),
        else_branch=otherwise.graph(otherwise.MatMul(x, noise(5, 4))),
    )
    session = model.check(device, y, also=[[np.ones(3, np.float32)]])
    with pytest.raises(rocm_ep.Error, match=r"MatMul node .* differ"):
        session.run(None, {"x0": np.ones(5, np.float32)})
